"""Builds ops on quantized tensors."""

from collections.abc import Sequence
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.ir import Attribute

from qopt.dialects import tfl
from qopt.dialects.quant import UniformType, params_of, quantized_type
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced

MOST_JOINED = 10
"""TFLite Micro's limit on the operands of CONCATENATION."""
LIMITS = {"NONE": (-np.inf, np.inf), "RELU": (0.0, np.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}
"""What each fused activation clips to."""


def bits(x: Traced) -> int | None:
    """The width of a tensor that is quantized to signed integers."""
    params = params_of(x.value.type)
    return params.storage.bits if params and params.storage.signed else None


def params(x: Traced) -> QuantParams:
    """Those of a tensor that is known to be quantized."""
    return cast(QuantParams, params_of(x.value.type))


def stored(x: Traced) -> np.ndarray | None:
    """A constant's values, as the file holds them."""
    source = edit.producer(x.value)
    return None if source is None or "tfl.is_variable" in source.attributes else tfl.constant_value(x.value)


def constant(trace: Trace, values: Any, quantization: QuantParams | None) -> Traced:
    if quantization is None:
        return trace.constant(values)
    return trace.insert(tfl.QConstOp.of(np.asarray(values).astype(quantization.storage.dtype), quantization))


def like(x: Traced, values: np.ndarray, quantization: QuantParams | None = None) -> Traced:
    """A constant with the name of `x`, and its parameters unless given others."""
    made = constant(x.trace, values, quantization or params_of(x.value.type))
    cast(tfl.TflOp, made.value.owner).location = edit.location_of(x.value)
    return made


def size(dims: Sequence[int]) -> int:
    """The product of these dimensions, or -1 if one is dynamic."""
    return -1 if -1 in dims else prod(dims)


def reshaped(x: Traced, shape: Sequence[int]) -> Traced:
    if x.dims == tuple(shape):
        return x
    values = stored(x)
    return x.reshape(shape) if values is None else like(x, values.reshape(shape))


def requantized(x: Traced, wanted: QuantParams) -> Traced:
    return x.trace.insert(tfl.QuantizeOp.of(x.value, quantized_type(x.value.type, wanted)))


def widened(x: Traced) -> Traced:
    """An int8 tensor's values, exactly, as int16."""
    return requantized(x, QuantParams(Storage.of(16), (params(x).scale / 128,), (0,)))


def mirrored(given: QuantParams) -> QuantParams:
    """Parameters that hold the negative of each value that these hold."""
    return given._replace(zero_points=(-1 - given.zero_point,)) if given.storage.bits == 8 else given


def negated(x: Traced) -> Traced:
    given, values = params_of(x.value.type), stored(x)
    if given is None:
        return x * -1 if values is None else like(x, -values)
    if values is not None:
        return like(x, mirrored(given).quantize(-given.dequantize(values)), mirrored(given))
    minus_one = constant(x.trace, -1, QuantParams(Storage.of(given.storage.bits), (1.0,), (0,)))
    return x.trace.op("mul", [x, minus_one], x.shape, UniformType(mirrored(given)))


def zero_bias(x: Traced, weights: Traced, channels: int) -> Traced:
    scales = tuple(params(x).scale * scale for scale in params(weights).scales)
    axis = None if params(weights).axis is None else 0
    storage = Storage.of(32 if bits(x) == 8 else 64)
    return constant(x.trace, np.zeros(channels), QuantParams(storage, scales, (0,) * len(scales), axis))


def joined(parts: list[Traced], axis: int) -> Traced:
    while len(parts) > 1:
        starts = range(0, len(parts), MOST_JOINED)
        parts = [parts[0].trace.concatenate(parts[start : start + MOST_JOINED], axis) for start in starts]
    return parts[0]


def again(
    op: tfl.TflOp,
    operands: Sequence[Traced],
    shape: Sequence[int] | None = None,
    element: Attribute | None = None,
    **options: Any,
) -> Traced:
    """An op like `op`, of other operands. The result's type and the options stay as they are unless given."""
    result = operands[0].trace(op.results[0])
    shape, name = result.dims if shape is None else shape, op.name.removeprefix("tfl.")
    if isinstance(op, tfl.QuantizeOp):
        return requantized(operands[0], params(result))
    return result.trace.op(name, operands, shape, element or result.element, **op.properties | options)
