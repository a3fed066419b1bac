"""Models that stand in for another in a search, such as the float one with only some tensors rounded."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import is_absent, shape_of, tensor_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import Weighted, trait
from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.graph import Copy, is_constant, real_constant
from qopt.passes.calibration.lanes import Lanes
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced, traced_after

Rounding = Mapping[SSAValue, QuantParams]


def with_rounding(module: ModuleOp, rounding: Rounding) -> bytes:
    """The file of `module` with these values quantized and dequantized. The module is left as it was."""
    return with_rounded_lanes(Lanes(module, 1, {}), [rounding])


def with_rounded_lanes(lanes: Lanes, roundings: Sequence[Rounding]) -> bytes:
    by_value: dict[SSAValue, dict[int, QuantParams]] = {}
    for lane, rounding in enumerate(roundings):
        for value, params in rounding.items():
            by_value.setdefault(lanes.values.get(value, value), {})[lane] = params
    changes = [(value, edit.uses(value), traced_after(value).trace) for value in by_value]
    try:
        for value, uses, trace in changes:
            edit.redirect(uses, _rounded(trace(value), by_value[value], lanes.width).value)
        return bytes(export_model(lanes.module))
    finally:
        for value, uses, trace in changes:
            edit.redirect(uses, value)
            for op in reversed(trace.ops):
                edit.erase(op)


def _rounded(tensor: Traced, by_lane: Mapping[int, QuantParams], width: int) -> Traced:
    trace, parts = tensor.trace, []
    for start, stop in pairwise(sorted({0, width, *by_lane, *(lane + 1 for lane in by_lane)})):
        part = tensor if width == 1 else tensor.part(0, *(lane * tensor.dims[0] // width for lane in (start, stop)))
        if start in by_lane:
            stored = trace.insert(
                QuantizeOp.of(part.value, quantized_type(part.value.type, by_lane[start]), trace.location)
            )
            part = trace.insert(DequantizeOp.of(stored.value, trace.location))
        parts.append(part)
    return trace.concatenate(parts, 0)


def with_clipping(module: ModuleOp, ranges: Mapping[SSAValue, tuple[float, float]]) -> bytes:
    """The file of `module` with these values kept within their ranges, and not rounded."""
    copy = Copy.of(module)
    for original, (low, high) in ranges.items():
        value = copy.values[original]
        edit.redirect(edit.uses(value), traced_after(value).clip(low, high).value)
    return bytes(export_model(copy.module))


def with_fast_layers(module: ModuleOp) -> bytes:
    """The file of an integer `module` whose 16-bit layers compute in float, as their own kernels are far slower."""
    if layers := list(filter(_is_wide_layer, edit.ops_in(module))):
        module, _, copies = Copy.of(module)
        for op in layers:
            _compute_in_float(copies[op])
    return bytes(export_model(module))


def _is_wide_layer(op: Operation) -> bool:
    roles = trait(op, Weighted)
    if roles is None or roles.bias is None or not all(map(is_constant, _parameters(op, roles))):
        return False
    ends = params_of(op.operands[roles.input].type), params_of(op.results[0].type)
    return all(params and params.storage.bits == 16 for params in ends)


def _parameters(op: Operation, roles: Weighted) -> list[SSAValue]:
    return [value for index, value in enumerate(op.operands) if index != roles.input and not is_absent(value)]


def _compute_in_float(op: Operation) -> None:
    """layer(x)  becomes  quantize(layer(dequantize(x)))"""
    trace, result = Trace(op), op.results[0]
    for index, value in enumerate(op.operands):
        if (params := params_of(value.type)) and params.storage.bits in (8, 16):
            edit.set_operand(op, index, trace.insert(DequantizeOp.of(value, op.location)).value)
        elif params:
            edit.set_operand(op, index, trace.constant(real_constant(value), np.float32).value)
    op.properties.pop("quantized_bias_type", None)
    stored, uses = result.type, edit.uses(result)
    edit.retype(result, tensor_type(shape_of(result.type), f32))
    quantize = QuantizeOp.of(result, stored, op.location)
    edit.insert_after(op, quantize)
    edit.redirect(uses, quantize.results[0])
