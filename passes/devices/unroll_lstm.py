"""`-unroll-lstm`: an int8 fused LSTM as int16 ops, with its four gates in one layer."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import UniformType
from qopt.dialects.tensors import is_absent, tensor_type
from qopt.dialects.tfl import UnidirectionalSequenceLSTMOp, interface
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.devices import integers, slices
from qopt.passes.devices.integers import bits, params, stored
from qopt.passes.devices.layers import WHOLE_WINDOW
from qopt.passes.devices.rewriting import is_static
from qopt.passes.legalize import cells
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance

_GATES = {0: 0.5, 1: 0.5, 3: 0.5, 2: 1.0}
"""Input, forget, output and cell, by the op's numbering, each with the factor that it takes before a tanh.

As logistic(x) is (tanh(x / 2) + 1) / 2, one tanh serves all four, and an NPU has one table to load.
"""
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = 1, 5, 12
"""The first of four operands."""
_SUM, _UNIT = (QuantParams(Storage.of(16), (2.0**-fraction,), (0,)) for fraction in (12, 15))
"""How the fused kernel holds a gate, before and after its activation."""


class _Gates:
    """One 1x1 convolution, for what the four gates take from the input or from the hidden state."""

    def __init__(self, operands: list[Traced], first: int, input_scale: float) -> None:
        weights, scales, offsets = [], [], []
        for gate, factor in _GATES.items():
            matrix, bias = operands[first + gate], operands[_BIASES + gate]
            weights.append(stored(matrix))
            scales.append(factor * np.broadcast_to(params(matrix).scales, matrix.dims[0]))
            offsets.append(factor * params(bias).dequantize(cast(np.ndarray, stored(bias))))
        trace, scale = operands[0].trace, np.concatenate(scales)
        offset = np.concatenate(offsets) if first == _INPUT_WEIGHTS else np.zeros(len(scale))
        of_weights = QuantParams(params(operands[first]).storage, tuple(scale.tolist()), (0,) * len(scale), 0)
        of_bias = of_weights._replace(storage=Storage.of(64), scales=tuple((input_scale * scale).tolist()))
        self._weights = integers.constant(trace, np.concatenate(weights)[:, None, None], of_weights)
        self._bias = integers.constant(trace, of_bias.quantize(offset), of_bias)

    def __call__(self, x: Traced) -> Traced:
        operands, shape = [x, self._weights, self._bias], (*x.dims[:3], self._weights.dims[0])
        return x.trace.op("conv_2d", operands, shape, UniformType(_SUM), **WHOLE_WINDOW)


class _Cell:
    """A time step, whose constants all steps share."""

    def __init__(self, op: UnidirectionalSequenceLSTMOp, trace: Trace) -> None:
        self._recurrent = _Gates(list(map(trace, op.operands)), _RECURRENT_WEIGHTS, _UNIT.scale)
        self._half = integers.constant(trace, _UNIT.quantize(np.array(0.5)), _UNIT)
        limit, of_cell = op.option("cell_clip"), params(trace(op.cell_state))
        ends = (-limit, limit) if 0 < limit < of_cell.bounds[1] else ()
        self._bounds = [integers.constant(trace, of_cell.quantize(np.array(end)), of_cell) for end in ends]

    def __call__(self, from_input: Traced, hidden: Traced, cell: Traced) -> tuple[Traced, Traced]:
        size, activated = cell.dims[3], _tanh(from_input + self._recurrent(hidden))
        gates = slices.along(activated, 3, 0, 3 * size) * self._half + self._half
        admit, forget, output = (slices.along(gates, 3, start, start + size) for start in range(0, 3 * size, size))
        candidate = slices.along(activated, 3, 3 * size, 4 * size)
        cell = cell * forget + cell.trace.op("mul", [admit, candidate], cell.shape, cell.element)
        if self._bounds:
            cell = cell.at_least(self._bounds[0]).at_most(self._bounds[1])
        return output * _tanh(cell), cell


def _tanh(x: Traced) -> Traced:
    return x.trace.op("tanh", [x], x.shape, UniformType(_UNIT))


def _can_unroll(op: UnidirectionalSequenceLSTMOp) -> bool:
    trace = Trace(op)
    present = [index for index, value in enumerate(op.operands) if not is_absent(value)]
    constants = [*range(_INPUT_WEIGHTS, _RECURRENT_WEIGHTS + 4), *range(_BIASES, _BIASES + 4)]
    if present != [0, *constants, *cells.state_indices(op)] or op.option(ACTIVATION) != "TANH" or not is_static(op):
        return False
    x, widths = trace(op.input), [bits(trace(value)) for value in (op.input, op.output, op.output_state, op.cell_state)]
    if widths != [8, 8, 8, 16] or len(x.dims) != 3 or max(x.dims[:2]) > cells.MOST_STEPS:
        return False
    is_known = all(bits(z) and stored(z) is not None for z in (trace(op.operands[index]) for index in constants))
    return is_known and all(edit.sole_user(state) for state in (op.output_state, op.cell_state))


def _unroll(op: UnidirectionalSequenceLSTMOp, initial_state: InitialState) -> None:
    """Tensors gain a leading axis, as a convolution wants four."""
    trace, time_axis = Trace(op, UnknownLoc()), 1 if op.option("time_major") else 2
    x, y = trace(op.input), trace(op.results[0])
    x = integers.widened(x).reshape([1, *x.dims])
    from_input, step = _Gates(list(map(trace, op.operands)), _INPUT_WEIGHTS, params(x).scale)(x), _Cell(op, trace)

    shape = [1, *y.dims]
    shape[time_axis] = 1
    states = op.output_state, op.cell_state
    types = [tensor_type(shape, trace(state).element) for state in states]
    of_hidden, of_cell = map(trace.variable, map(initial_state.new_variable, map(_name, states), types))
    hidden, cell, outputs = integers.requantized(of_hidden.read(types[0]), _UNIT), of_cell.read(types[1]), []
    for time in range(x.dims[time_axis]):
        hidden, cell = step(slices.along(from_input, time_axis, time, time + 1), hidden, cell)
        outputs.append(hidden)
    of_hidden.assign(integers.requantized(hidden, params(trace(op.output_state))))
    of_cell.assign(cell)

    result = integers.requantized(integers.joined(outputs, time_axis), params(y))
    edit.replace(op, Trace(op)(result.value).reshape(y.dims).value)


def _name(state: SSAValue) -> str:
    return interface.tensor_name(state) or "state"


@dataclass(frozen=True)
class UnrollLstmPass(ModulePass):
    """Replaces each int8 `tfl.unidirectional_sequence_lstm` of up to 2,000 steps by int16 ops, which suits an NPU.

    Vela would fetch eight sets of weights at each step. Here one layer takes the inputs of all steps at once, and each
    step has one more. The values stay the same but for rounding. The state keeps its types, and moves into
    variables. Leaves alone an LSTM that lacks a gate or has peepholes, a projection or layer norms.
    """

    name = "unroll-lstm"
    tolerance = Tolerance(moves_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fused = [inner for inner in edit.ops_in(op) if isinstance(inner, UnidirectionalSequenceLSTMOp)]
        if chosen := list(filter(_can_unroll, fused)):
            initial_state = InitialState(op)
            for lstm in chosen:
                _unroll(lstm, initial_state)
            erase_dead_ops(op)
