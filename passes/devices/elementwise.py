"""Quantized elementwise ops in terms of others."""

from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tfl import GatherOp, QuantizeOp, TflOp
from qopt.dialects.traits import Pointwise, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.devices import integers
from qopt.passes.devices.integers import again, bits, params, stored
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced

_LEVELS = np.arange(-128, 128)
_MOST_REPEATED = 2048
"""The elements to which a constant may grow."""
_LONGEST_SOFTMAX = 64
"""At int16 no exponential is less than 2^-15. So many of those add up to half a step of int8."""
_COARSEST_LOGITS = 64
"""Well under the step at which the int16 kernel's rescaled differences overflow."""


class _Table(NamedTuple):
    """An int8 tensor as a function of another."""

    input: Traced
    entries: np.ndarray


def _own_table(op: Operation | None, trace: Trace) -> _Table | None:
    """What `op` does to its only int8 operand that is not one constant number."""
    pointwise = op and trait(op, Pointwise)
    if not isinstance(op, TflOp) or not (pointwise or isinstance(op, QuantizeOp)):
        return None
    y, operands = trace(op.results[0]), list(map(trace, op.operands))
    inputs = {x.value: x for x in operands if (values := stored(x)) is None or values.min() != values.max()}
    if len(inputs) != 1 or any(bits(x) != 8 or params(x).axis is not None for x in (*operands, y)):
        return None
    [x] = inputs.values()
    if x.shape != y.shape or op.option("approximate") or (op.option(ACTIVATION) or "NONE") not in integers.LIMITS:
        return None
    levels = [_LEVELS if z.value is x.value else np.ravel(stored(z))[:1] for z in operands]  # pyright: ignore
    reals = [
        params(z).scale * (level.astype(float) - params(z).zero_point)
        for z, level in zip(operands, levels, strict=True)
    ]
    with np.errstate(all="ignore"):
        results = np.nan_to_num(pointwise.function(*reals) if pointwise else reals[0])
    clipped = results.clip(*integers.LIMITS[op.option(ACTIVATION) or "NONE"]).clip(*params(y).bounds)
    return _Table(x, params(y).quantize(clipped))


def _looked_up(entries: np.ndarray, positions: Traced, y: Traced) -> Traced:
    return integers.constant(y.trace, entries, params(y)).take(positions, 0)


def as_table(op: TflOp, first: Traced, *_: Traced) -> Traced | None:
    """One table stands for the op, and for the functions before it that have no other user."""
    trace, table = first.trace, _own_table(op, first.trace)
    if table is None or len(table.input.dims) > 4:  # Older kernels broadcast over four axes at most.
        return None
    while edit.sole_user(table.input.value) and (earlier := _own_table(edit.producer(table.input.value), trace)):
        table = _Table(earlier.input, table.entries[earlier.entries.astype(int) + 128])
    source = edit.producer(table.input.value)
    inner = stored(trace(source.params)) if isinstance(source, GatherOp) else None
    if source and inner is not None and inner.shape == _LEVELS.shape:
        return _looked_up(table.entries[inner.astype(int) + 128], trace(source.operands[1]), trace(op.results[0]))
    return _looked_up(table.entries, table.input.astype(np.int32) + 128, trace(op.results[0]))


def _repeated(x: Traced, shape: tuple[int, ...]) -> Traced:
    """A small constant in the shape to which it is broadcast."""
    values, given = stored(x), params_of(x.value.type)
    is_small = 0 < integers.size(shape) <= _MOST_REPEATED
    if values is None or x.dims == shape or not is_small or (given and given.axis is not None):
        return x
    return integers.like(x, np.broadcast_to(values, shape))


def _broadcast(x: Traced, shape: tuple[int, ...]) -> Traced:
    if prod(x.dims) == prod(shape):
        return integers.reshaped(x, shape)
    return x.trace.op("broadcast_to", [x, x.trace.constant(shape, np.int32)], shape, x.element)


def without_broadcast(op: TflOp, x: Traced, y: Traced) -> Traced | None:
    """Vendors' kernels take only operands of one shape."""
    shape = x.trace(op.results[0]).dims
    if x.dims == y.dims or not bits(x) or len(shape) > 4:
        return None
    return again(op, [_broadcast(_repeated(operand, shape), shape) for operand in (x, y)])


def _number(x: Traced, value: float) -> Traced:
    """A constant of the width of `x`."""
    scale = abs(value) or params(x).scale
    return integers.constant(x.trace, value / scale, QuantParams(Storage.of(params(x).storage.bits), (scale,), (0,)))


def _with_constant(name: str, x: Traced, value: float, result: QuantParams, **options: str) -> Traced:
    """`x` and a number, which no broadcast slows if it can be helped."""
    return x.trace.op(name, [x, _repeated(_number(x, value), x.dims)], x.shape, UniformType(result), **options)


def sub_as_add(op: TflOp, x: Traced, y: Traced) -> Traced:
    """x - y  becomes  x + y * -1"""
    result, given = x.trace(op.results[0]), params_of(y.value.type)
    if given is None or stored(y) is not None:
        negative = integers.negated(y)
    else:
        negative = _with_constant("mul", y, -1, integers.mirrored(given))
    operands = [_repeated(operand, result.dims) if given else operand for operand in (x, negative)]
    return x.trace.op("add", operands, result.dims, result.element, **{ACTIVATION: op.option(ACTIVATION)})


def as_product(op: TflOp, x: Traced) -> Traced | None:
    """A requantize or a rectifier is a product with ones, for which vendors have kernels."""
    y = x.trace(op.results[0])
    if not bits(x) or bits(x) != bits(y):
        return None
    activation = "NONE" if isinstance(op, QuantizeOp) else op.name.removeprefix("tfl.").upper()
    return _with_constant("mul", x, 1, params(y), **{ACTIVATION: activation})


def as_product_with_one(op: TflOp, x: Traced) -> Traced | None:
    """An NPU broadcasts for nothing, but has to fetch each element of a constant."""
    y = x.trace(op.results[0])
    if not bits(x) or bits(x) != bits(y) or len(x.dims) > 4:
        return None
    return x.trace.op("mul", [x, _number(x, 1)], x.shape, y.element)


def tanh_as_logistic(op: TflOp, x: Traced) -> Traced | None:
    """tanh(x)  becomes  2 * logistic(2 * x) - 1"""
    if bits(x) != 8:
        return None
    doubled = _with_constant("mul", x, 2, params(x)._replace(scales=(2 * params(x).scale,)))
    unit = QuantParams(Storage.of(8), (1 / 256,), (-128,))
    logistic = x.trace.op("logistic", [doubled], x.shape, UniformType(unit))
    twice = _with_constant("mul", logistic, 2, unit._replace(scales=(1 / 128,)))
    return _with_constant("add", twice, -1, params(x.trace(op.results[0])))


def softmax_of_one(op: TflOp, x: Traced) -> Traced:
    """It is 1 whatever the input."""
    result = params(x.trace(op.results[0]))
    return integers.requantized(x, result).at_least(integers.constant(x.trace, result.storage.max, result))


def softmax_at_16_bits(op: TflOp, x: Traced) -> Traced | None:
    """At int16 an exponential is looked up, where at int8 it is computed twice."""
    y = x.trace(op.results[0])
    if (bits(x), bits(y)) != (8, 8) or not 1 < x.dims[-1] <= _LONGEST_SOFTMAX:
        return None
    if params(x).scale * op.option("beta") > _COARSEST_LOGITS:
        return None
    unit = QuantParams(Storage.of(16), (2.0**-15,), (0,))
    return integers.requantized(again(op, [integers.widened(x)], element=UniformType(unit)), params(y))


def without_requantize(op: TflOp, x: Traced) -> Traced | None:
    """An op that rescales anyway, and has no other user, can give the wanted parameters itself."""
    y, source = x.trace(op.results[0]), edit.producer(x.value)
    if x.element == y.element:
        return x
    if not isinstance(source, TflOp) or source.name not in _RESCALING or not edit.sole_user(x.value):
        return None
    if not bits(x) or bits(x) != bits(y) or params(y).scale < params(x).scale:
        return None
    # A wider range would let through what the narrower one clipped, which is only nearer to the float model.
    return again(source, list(map(x.trace, source.operands)), element=y.element)


_RESCALING = ("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.fully_connected", "tfl.add", "tfl.sub", "tfl.mul")
