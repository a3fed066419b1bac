"""`qopt.numerics.quantize` and `dequantize`, value for value, in the float32 and integer ops that LiteRT has.

The input is a `Traced` tensor. A scale or zero point is one too, or an array if it is constant, so that NumPy does
the work that depends on constants alone.
"""

from typing import Any

import numpy as np

from qopt.numerics import ROUNDINGS

_FLOAT32_MAX = np.finfo(np.float32).max
_MANTISSA = 1 << 23
_HALF_WORD = 1 << 16


def whole_steps(x: Any, scale: Any, zero_point: Any, storage: np.dtype, rounding: str) -> Any:
    """round(x / scale) in float32, clipped so that with the zero point it fits a `storage` of 8 or 16 bits."""
    x = _numbers(x)
    quotient = x / scale if _divides_exactly(scale) else np.sign(x) * _quarter_steps(np.abs(x), scale)
    limits, zero_point = np.iinfo(storage.name), zero_point.astype(np.float32)
    return ROUNDINGS[rounding](_clip(quotient, limits.min - zero_point, limits.max - zero_point))


def quantize(x: Any, scale: Any, zero_point: Any, storage: np.dtype, rounding: str) -> Any:
    if storage.itemsize <= 2:
        return _plus(whole_steps(x, scale, zero_point, storage, rounding), zero_point, np.float32).astype(storage)
    # float32 cannot count to 2^31, so the two halves of the quotient meet in int64.
    x = _numbers(x)
    sign, limits = np.sign(x), np.iinfo(storage.name)
    high, rest = _divide(np.abs(x), scale * _HALF_WORD)
    high = sign * np.minimum(high, 2 * _HALF_WORD) * _HALF_WORD
    low = ROUNDINGS[rounding](sign * _quarter_steps(rest, scale))
    stored = _plus(high.astype(np.int64) + low.astype(np.int64), zero_point, np.int64)
    return _clip(stored, limits.min, limits.max).astype(storage)


def dequantize(q: Any, scale: Any, zero_point: Any, storage: np.dtype) -> Any:
    if storage.itemsize <= 2:
        return _plus(q.astype(np.float32), zero_point, np.float32, np.subtract) * scale
    # Converting 32 bits to float32 and then multiplying would round twice, so multiply by the mantissa in int64.
    bits = scale.view(np.int32)
    power = (bits - bits % _MANTISSA).view(np.float32)
    mantissa = (scale / power * _MANTISSA).astype(np.int64)
    product = _plus(q.astype(np.int64), zero_point, np.int64, np.subtract) * mantissa
    return product.astype(np.float32) * (power / _MANTISSA)


def is_power_of_two(scale: np.ndarray) -> bool:
    return bool(np.all(np.frexp(scale)[0] == 0.5))


def _divides_exactly(scale: Any) -> bool:
    # A scale above 1 could make the quotient of a tiny number underflow.
    return isinstance(scale, np.ndarray) and is_power_of_two(scale) and bool(np.all(scale <= 1))


def _quarter_steps(magnitude: Any, scale: Any) -> Any:
    """A float32 that every rounding treats like the exact quotient, which float32 division could move onto a tie.

    It is the whole part, plus 0 for no remainder, 1/4 for less than half a step, 1/2 for a tie and 3/4 for more.
    """
    whole, rest = _divide(magnitude, scale)
    return whole + (np.sign(rest) + np.sign(rest - (scale - rest)) + 1) * 0.25


def _divide(magnitude: Any, scale: Any) -> tuple[Any, Any]:
    """The whole quotient, exact up to 2^22, and the remainder, which floating point always gives exactly."""
    rest = np.minimum(magnitude, _FLOAT32_MAX) % scale
    return np.rint((magnitude - rest) / scale), rest


def _numbers(x: Any) -> Any:
    x = x.astype(np.float32)
    return x.where(np.equal(x, x), 0)


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _plus(x: Any, zero_point: Any, dtype: type, combine: np.ufunc = np.add) -> Any:
    return x if isinstance(zero_point, np.ndarray) and not zero_point.any() else combine(x, zero_point.astype(dtype))
