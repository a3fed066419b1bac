"""`-lower-to-levels`: comparisons and casts work on the stored integers themselves."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, is_float, numpy_dtype
from qopt.dialects.tfl import CastOp, DequantizeOp, FakeQuantOp, QuantizeOp
from qopt.dialects.traits import Compares, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.trained import trained_params
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values
from qopt.passes.support.keep_float import unmarked_ops
from qopt.passes.support.tolerance import Tolerance

# The int8 kernels compare real values in steps of 1/256, and abort on a scale of 1 or more.
_LEAST_SCALE, _MOST_SCALE = 2.0**-7, 0.99


def is_integer_to_float(op: Operation) -> bool:
    source = element_type(op.input.type) if isinstance(op, CastOp) else None
    return isinstance(source, IntegerType) and source.bitwidth >= 8 and is_float(op.results[0].type)


def _compare_levels(op: Operation) -> None:
    """compare(dequantize(a), dequantize(b))  becomes  compare(int32(a), int32(b))"""
    sources = [source for value in op.operands if (source := quantized_source(value))]
    params = {params_of(source.type) for source in sources}
    if len(sources) < 2 or len(params) > 1 or (shared := params.pop()) is None or shared.axis is not None:
        return
    if shared.storage.bits > 8 or not _LEAST_SCALE <= shared.scale <= _MOST_SCALE:
        op.operands = [_levels(Trace(op), source, shared).value for source in sources]


def _levels(trace: Trace, source: SSAValue, params: QuantParams) -> Traced:
    rounding = edit.producer(source)
    constant = float_values(rounding.input) if isinstance(rounding, QuantizeOp) else None
    if constant is None:
        return trace(source).astype(np.int32)
    return trace.constant(params.quantize(constant, zero_point_first=params.storage.bits == 8), np.int32)


def _rescale_integers(op: Operation, wanted: QuantParams) -> None:
    """An integer is a quantized value already, of scale 1. It is clipped first, so that rescaling cannot overflow."""
    x = Trace(op)(op.operands[0])
    if numpy_dtype(x.element) == np.uint8:  # TFLite Micro converts this to nothing but int8.
        whole = _as_quantized(x, Storage.of(8, signed=False)).rounded(QuantParams(Storage.of(8), (1.0,), (-128,)))
    else:
        low, high = np.clip(wanted.bounds, -(2**31), 2**31 - 1)
        whole = _as_quantized(x.astype(np.int32).clip(math.floor(low), math.ceil(high)), Storage.of(32))
    edit.replace(op, whole.value)


def _as_quantized(x: Traced, storage: Storage) -> Traced:
    trace, element = x.trace, UniformType(QuantParams(storage, (1.0,), (0,)))
    if storage.signed:
        typed = trace.op("cast", [x], x.shape, element)
    else:
        typed = trace.op("reshape", [x, trace.constant(x.dims, np.int32)], x.shape, element)
    return trace.insert(DequantizeOp.of(typed.value, trace.location))


def _drop_rounding(op: FakeQuantOp, given: QuantParams) -> None:
    """Its rounding gives way to that of the integers which hold the tensor. Only a limit within theirs remains."""
    x, (low, high) = Trace(op)(op.input), trained_params(op).bounds

    def limit(bound: float) -> Traced:
        return x.trace.dequantized_constant(given.quantize(np.array(bound)), given)

    if low > given.bounds[0] + given.scale / 2:
        x = x.at_least(limit(low)).rounded(given)
    if high < given.bounds[1] - given.scale / 2:
        x = x.at_most(limit(high)).rounded(given)
    result = edit.quantized(op.output)
    if result and params_of(result.type) == given:
        edit.replace(cast(Operation, result.owner), cast(SSAValue, quantized_source(x.value)))
    edit.replace(op, x.value)


@dataclass(frozen=True)
class LowerToLevelsPass(ModulePass):
    """Compares quantized values by their stored integers, and makes a cast from integers to float a requantization.

    Expects dequantize ops of one type before a comparison, and a quantize op after a cast; `-quantize=integer-only`
    must follow. A `tfl.fake_quant` of a quantized value goes, but for any clipping that it still does. Leaves alone a
    comparison that the int8 kernels get right, and an op marked `qopt.keep_float`.
    """

    name = "lower-to-levels"
    tolerance = Tolerance(moves_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in unmarked_ops(op):
            if trait(inner, Compares):
                _compare_levels(inner)
            elif is_integer_to_float(inner) and (result := edit.quantized(inner.results[0])):
                _rescale_integers(inner, cast(QuantParams, params_of(result.type)))
            elif isinstance(inner, FakeQuantOp) and (source := quantized_source(inner.input)):
                _drop_rounding(inner, cast(QuantParams, params_of(source.type)))
        erase_dead_ops(op)
