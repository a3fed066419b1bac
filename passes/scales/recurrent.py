"""Quantizes the weights, state and intermediates of fused recurrent ops, as their `Recurrent` trait says."""

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import CalibratedType, quantized_type
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense, element_type, tensor_type
from qopt.dialects.traits import Recurrent
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.scales.policy import Policy
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

_SYMMETRIC_16 = Storage.of(16, narrow=True)
# The integer LSTM kernels take a cell state within these bounds, and hold their gates at this scale.
_LEAST_CELL_BOUND, _MOST_CELL_BOUND, _GATE_SCALE = 1.0, 64.0, 2.0**-12
_WIDE_STATE_HEADROOM = 2


def prepare_recurrent(op: Operation, roles: Recurrent, policy: Policy) -> None:
    """The other operands are left to their statistics, and the biases to propagation."""
    single = policy.single
    _type_intermediates(op, roles, single)
    for index, storage in roles.weights:
        values = float_values(op.operands[index]) if index < len(op.operands) else None
        if values is not None and (params := ranges.weight_params(values, storage, single=single)):
            edit.set_operand(op, index, edit.make_pair(op.operands[index], params))

    if policy.op_bits(op) == 16 and (stats := _statistics(op, 0)):
        _settle(stats, _symmetric(*stats.bounds, _SYMMETRIC_16, single))
    if stats := _state_statistics(op, roles.output_state):
        _join_ranges(stats, edit.sole_user(op.results[0]))
    if stats := _state_statistics(op, roles.cell_state):
        extent = max(map(abs, stats.bounds))
        if policy.rules.follow_kernels:
            extent = min(max(extent, _LEAST_CELL_BOUND), _MOST_CELL_BOUND)
        _settle(stats, ranges.cell_params(0, extent))
    if stats := _state_statistics(op, roles.wide_state):
        extent = max(map(abs, stats.bounds)) * (_WIDE_STATE_HEADROOM if policy.plan else 1)
        _settle(stats, _symmetric(0, extent, _SYMMETRIC_16, single))
    if policy.plan:
        _assume_intermediates(op, roles, policy.plan.result_params(op, op.results[0]))


def _assume_intermediates(op: Operation, roles: Recurrent, hidden: QuantParams) -> None:
    """With no layer norm or projection, the kernels need the gates' types only to be there."""
    for name, storage in roles.intermediates:
        params = hidden if storage.bits == 8 else QuantParams(storage, (_GATE_SCALE,), (0,))
        op.properties[name] = quantized_type(tensor_type([0], f32), params)


def _type_intermediates(op: Operation, roles: Recurrent, single: bool) -> None:
    for name, storage in roles.intermediates:
        if name in op.properties and type(calibrated := element_type(op.properties[name])) is CalibratedType:
            if storage.min == -storage.max:
                params = _symmetric(*calibrated.data, storage, single)
            else:
                params = ranges.range_params(*calibrated.data, storage, single)
            op.properties[name] = quantized_type(op.properties[name], params)


def _symmetric(low: float, high: float, storage: Storage, single: bool) -> QuantParams:
    return ranges.range_params(*ranges.calibrated_range(low, high, symmetric=True), storage, single)


def _statistics(op: Operation, index: int) -> StatsOp | None:
    source = edit.producer(op.operands[index])
    return source if type(source) is StatsOp else None


def _state_statistics(op: Operation, index: int | None) -> StatsOp | None:
    stats = None if index is None or index >= len(op.operands) else _statistics(op, index)
    if stats and not stats.results[0].has_one_use():
        raise QoptError(f"operand {index} of {op.name} is state, but has other uses; give the op its own copy", op)
    return stats


def _settle(stats: Operation, params: QuantParams) -> None:
    edit.replace(stats, edit.make_pair(stats.operands[0], params, after=stats))


def _join_ranges(state: StatsOp, output: Operation | None) -> None:
    """The output is the next step's state, so one range must cover both."""
    if type(output) is StatsOp:
        lows, highs = zip(state.bounds, output.bounds, strict=True)
        joined = dense(np.array([min(lows), max(highs)], np.float32))
        state.properties["layerStats"] = output.properties["layerStats"] = joined
