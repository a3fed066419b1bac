"""Writes the weights, biases, state and inner types of a fused recurrent op into an annotated model."""

from typing import cast

from xdsl.ir import Operation, SSAValue

from qopt.calibration.lowering.layer_operands import stored_bias, stored_weights
from qopt.calibration.lowering.weights import WeightRounder
from qopt.calibration.observing.observer import Seen
from qopt.calibration.planning.plan import Plan, range_params
from qopt.dialects.quant import quantized_type
from qopt.dialects.tensors import tensor_type
from qopt.dialects.traits import Recurrent, trait
from qopt.numerics.params import QuantParams
from qopt.numerics.ranges import cell_params
from qopt.passes.analysis.graph import Copy
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values

# The integer LSTM kernels take a cell state within these bounds, and hold their gates at this scale.
_LEAST_CELL_BOUND, _MOST_CELL_BOUND, _GATE_SCALE = 1.0, 64.0, 2.0**-12
_SVDF_HEADROOM = 2


def recurrent_operands(
    op: Operation, input_params: QuantParams, plan: Plan, rounder: WeightRounder, copy: Copy
) -> dict[int, SSAValue]:
    """What the copy of `op` is to take in place of its constants, by operand."""
    roles, bits, trace = cast(Recurrent, trait(op, Recurrent)), plan.op_bits(op), Trace(copy.ops[op])
    constants = {index: values for index, x in enumerate(op.operands) if (values := float_values(x)) is not None}
    params: dict[int | str, QuantParams] = {0: input_params}
    operands = {}
    for index, storage in roles.weights:
        if index in constants:
            on_input = roles.output_state is None or any((0, index) == bias.factors for bias in roles.biases)
            applied_to = op.operands[0 if on_input else cast(int, roles.output_state)]
            rounded = rounder.matrix(op.operands[index], constants[index], storage, applied_to)
            params[index], operands[index] = rounded.params, stored_weights(trace, op.operands[index], rounded)
    for index in filter(None, (roles.cell_state, roles.wide_state)):
        params[index] = _state_params(plan.layout.seen[op.operands[index]], is_cell=index == roles.cell_state)
        operands[index] = edit.make_pair(copy.values[op.operands[index]], params[index])
    for index, factors, _ in roles.biases:
        if index in constants and all(factor in params for factor in factors):
            operands[index] = stored_bias(trace, constants[index], [params[factor] for factor in factors], bits)
    hidden = plan.params(plan.layout.group_of[op.results[0]], bits)
    for name, storage in roles.intermediates:
        inner = hidden if storage.bits == 8 else QuantParams(storage, (_GATE_SCALE,), (0,))
        trace.anchor.properties[name] = quantized_type(tensor_type([0], op.results[0].type), inner)
    return operands


def _state_params(seen: Seen, is_cell: bool) -> QuantParams:
    extent = max(map(abs, seen.range))
    if is_cell:
        return cell_params(0, min(max(extent, _LEAST_CELL_BOUND), _MOST_CELL_BOUND))
    return range_params((0, _SVDF_HEADROOM * extent), 16)
