"""`-simulate-quantization`: quantized types as float arithmetic that rounds and clamps."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import interface
from qopt.dialects.traits import Rearranges
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.legalize import cells
from qopt.passes.qdq.lower_qdq import lower_to_arithmetic
from qopt.passes.simulation.float_form import FloatForm, Types, round_uses, rounded
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance


@dataclass(frozen=True)
class SimulateQuantizationPass(ModulePass):
    """Turns each quantized tensor into the float32 values that it stands for, so that float kernels give its meaning.

    An op computes on real values. Its result, like an input, is then rounded to the nearest level of its type, ties
    away from zero, and clamped to the storage range. That holds for any width, range, axis or blocks, in variables,
    loops and calls too; beyond 24 bits, float32 itself rounds more. `qdq` ops become exact arithmetic. A fused
    recurrent op is spelled out, and rounds its state at each time step but not its gates. A cast still sees the stored
    integers, and a custom op keeps its types. Inputs and outputs become float32, and statistics are dropped.
    """

    name = "simulate-quantization"
    tolerance = Tolerance(moves_roundings=True)

    rounding: bool = field(
        default=True, metadata={"help": "If false, nothing is rounded or clamped but quantized constants."}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            if isinstance(inner, tfl.FakeQuantOp) and not self.rounding:
                edit.replace(inner, inner.input)
        types = FloatForm(op, rounds_constants=self.rounding).types
        if self.rounding:
            _unroll_cells(op, types)
            for value in [value for value in types if _needs_rounding(value, types)]:
                round_uses(value, types[value])
        lower_to_arithmetic(op)
        erase_dead_ops(op)


def _needs_rounding(value: SSAValue, types: Types) -> bool:
    """Constants are on their levels already, and so is what only changes its shape."""
    if value.first_use is None or tfl.constant_value(value) is not None:
        return False
    op, params = edit.producer(value), types[value]
    if isinstance(op, tfl.DequantizeOp):
        return False
    return not (op and op.has_trait(Rearranges) and params.axis is None and types.get(op.operands[0]) == params)


def _unroll_cells(module: ModuleOp, types: Types) -> None:
    """A float kernel would keep a fused op's state unrounded, so the state moves into variables."""
    fused = [op for op in edit.ops_in(module) if isinstance(op, tfl.TflOp) and cells.can_unroll(op)]
    initial_state = InitialState(module)
    for op in fused:
        operands = [op.operands[index] for index in cells.state_indices(op)]
        if all(value in types for value in operands) and is_float(op.results[0].type):
            names = [initial_state.new_variable(interface.tensor_name(x) or "state", x.type) for x in operands]
            result = _unroll(op, dict(zip(names, operands, strict=True)), types).value
            if op.results[0] in types:
                types[result] = types.pop(op.results[0])
            edit.replace(op, result)


def _unroll(op: tfl.TflOp, operands: dict[str, SSAValue], types: Types) -> Traced:
    trace = Trace(op)
    variables = [trace.variable(name) for name in operands]
    states = [variable.read(value.type) for variable, value in zip(variables, operands.values(), strict=True)]
    x, time_axis, outputs = trace(op.operands[0]), 0 if op.option("time_major") else 1, []
    for frame in x.unpack(time_axis) if len(x.dims) == 3 else [x]:
        edit.set_operand(op, 0, frame.value)
        output, [states] = cells.unroll(trace, op, states)
        states = [rounded(state, types[value]) for state, value in zip(states, operands.values(), strict=True)]
        outputs.append(output)
    for variable, state in zip(variables, states, strict=True):
        variable.assign(state)
    return trace.pack(outputs, time_axis) if len(x.dims) == 3 else outputs[0]
