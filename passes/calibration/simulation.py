"""Models that stand in for another in a search, such as the float one with only some tensors rounded."""

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent, shape_of, tensor_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import Weighted, trait
from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.graph import Copy, is_constant, real_constant
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace


def with_rounding(module: ModuleOp, rounded: Mapping[SSAValue, QuantParams]) -> bytes:
    """The file of `module` with these values quantized and dequantized. The module is left as it was."""
    stored = [edit.add_pair(value, params) for value, params in rounded.items()]
    try:
        return bytes(export_model(module))
    finally:
        _remove_pairs(stored)


def with_clipping(module: ModuleOp, ranges: Mapping[SSAValue, tuple[float, float]]) -> bytes:
    """The file of `module` with these values kept within their ranges, and not rounded."""
    copy = Copy.of(module)
    for original, (low, high) in ranges.items():
        value = copy.values[original]
        uses, owner = edit.uses(value), value.owner
        clipped = Trace(cast(Operation, owner.first_op if isinstance(owner, Block) else owner.next_op))(value).clip(
            low, high
        )
        for use in uses:
            edit.set_operand(use.operation, use.index, clipped.value)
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
    for use in uses:
        edit.set_operand(use.operation, use.index, quantize.results[0])


def _remove_pairs(stored: Iterable[SSAValue]) -> None:
    for value in stored:
        quantize = cast(Operation, value.owner)
        edit.replace(cast(Operation, edit.sole_user(value)), quantize.operands[0])
        edit.erase(quantize)
