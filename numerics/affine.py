"""The one affine arithmetic: q = clip(round(x / scale) + zero_point) and x = scale * (q - zero_point)."""

from functools import cache
from math import inf

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qopt.numerics.blocks import blocks
from qopt.numerics.rounding import ROUNDINGS


@np.errstate(over="ignore", invalid="ignore")
def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    *,
    dtype: DTypeLike = np.int8,
    axis: int | None = None,
    rounding: str = "nearest_even",
    limits: tuple[int, int] | None = None,
    zero_point_first: bool = False,
) -> np.ndarray:
    """Return clip(round(x / scale) + zero_point) as integers of `dtype`.

    `scale` and `zero_point` are each a scalar, or a vector with a value for each index along `axis`. The result
    saturates at `limits`, or else at the limits of `dtype`. Infinities saturate too, and NaN counts as zero.

    If `x` and `scale` are both float32 or float16, the exact quotient is rounded. Otherwise it is the float64
    quotient. `zero_point_first` adds the zero point to the float64 quotient before rounding, as LiteRT's converter
    does at 8 bits. Bad arguments raise ValueError.
    """
    x = _numbers("x", x, "fiu")
    if rounding not in ROUNDINGS:
        raise ValueError(f"rounding is {rounding!r}; use one of {', '.join(ROUNDINGS)}")
    round_ = ROUNDINGS[rounding]
    storage = _storage_limits(np.dtype(dtype))
    low, high = limits or storage
    if not storage[0] <= low <= high <= storage[1]:
        raise ValueError(f"limits are {limits}; they must be in order and within {storage}")
    scale = _numbers("scale", scale, "fiu")
    # A float64 quotient of two float32 values is too close to the exact one to round differently, up to 2^28.
    split = storage[1] > 1 << 16 and not zero_point_first and _is_single(x) and _is_single(scale)
    scales, zeros = _scales(scale, axis, x.shape), _zero_points(zero_point, axis, x.shape, storage)
    shifted = zeros.any() if isinstance(zeros, np.ndarray) else zeros

    result = np.empty(x.shape, dtype)
    for out, values, step, zero in blocks(result, x, scales, zeros):
        steps = np.array(values, np.float64, ndmin=1)
        offset = zero if shifted else 0.0
        if split:
            offset = offset + _take_even_steps(steps, step)
        steps /= step
        np.copyto(steps, 0.0, where=np.isnan(steps))
        if zero_point_first:
            steps, offset = np.add(steps, offset, out=steps), 0.0
        steps = round_(steps.clip(low - offset, high - offset, out=steps))
        out[...] = steps + offset if shifted or split else steps
        if high > 1 << 53:  # float64 cannot hold such limits exactly.
            np.copyto(out, low, where=(steps <= low - offset).reshape(out.shape))
            np.copyto(out, high, where=(steps >= high - offset).reshape(out.shape))
    return result


@np.errstate(over="ignore", invalid="ignore")
def dequantize(
    q: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """Return scale * (q - zero_point), in `dtype` or else the type of `scale`. Python numbers are float64.

    The difference never wraps around. The product is taken in float64 and rounded to the result's type; a float16
    result is the float32 one rounded again, as on hardware that only stores float16. Bad arguments raise ValueError.
    """
    q, scale = _numbers("q", q, "iu"), _numbers("scale", scale, "fiu")
    dtype = np.dtype(dtype if dtype is not None else scale.dtype if scale.dtype.kind == "f" else np.float64)
    if dtype.kind != "f":
        raise ValueError(f"dtype is {dtype}; use float16, float32 or float64")
    scales, zeros = _scales(scale, axis, q.shape), _zero_points(zero_point, axis, q.shape, _storage_limits(q.dtype))

    result = np.empty(q.shape, dtype)
    for out, stored, step, zero in blocks(result, q, scales, zeros):
        real = stored.astype(np.float64)
        real -= zero
        real *= step
        out[...] = real.astype(np.float32) if dtype.itemsize == 2 else real
    return result


def along_axis(values: ArrayLike, axis: int | None, rank: int) -> np.ndarray:
    """Shape per-axis parameters so that they broadcast against a tensor of the given rank."""
    return np.asarray(values).reshape(() if axis is None else [-1 if i == axis % rank else 1 for i in range(rank)])


def _take_even_steps(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Take an even number of steps out of `values`, exactly, and return it. The rest rounds as the whole would."""
    rest = np.where(np.abs(values) <= scale * 2.0**50, np.fmod(values, 2 * scale), values)
    even = np.nan_to_num(np.rint((values - rest) / scale))
    values[...] = rest
    return even


def _is_single(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and array.itemsize <= 4


@cache
def _storage_limits(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind not in "iu":
        raise ValueError(f"dtype is {dtype}; use an integer type, such as uint8, int8, int16 or int32")
    info = np.iinfo(dtype)
    return info.min, info.max


def _numbers(name: str, values: ArrayLike, kinds: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in kinds:
        raise ValueError(f"{name} must hold {'real numbers' if 'f' in kinds else 'integers'}, not {array.dtype}")
    return array


def _scales(scale: np.ndarray, axis: int | None, shape: tuple[int, ...]) -> np.ndarray | float:
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}; for rank {len(shape)} it must be in [{-len(shape)}, {len(shape)})")
    scales = _parameter("scale", scale, axis, shape)
    _require((scales > 0) & (scales < inf), scale, "scale must be positive and finite")
    return scales


def _zero_points(
    zero_point: ArrayLike, axis: int | None, shape: tuple[int, ...], storage: tuple[int, int]
) -> np.ndarray | float:
    zero_point = _numbers("zero_point", zero_point, "fiu")
    zeros = _parameter("zero_point", zero_point, axis, shape)
    if zero_point.dtype.kind == "f":
        _require(zeros % 1 == 0, zero_point, "zero_point must be a whole number")
    _require((zeros >= storage[0]) & (zeros <= storage[1]), zero_point, "zero_point must fit the storage type")
    return zeros


def _parameter(name: str, values: np.ndarray, axis: int | None, shape: tuple[int, ...]) -> np.ndarray | float:
    """One value as a Python float, which is much quicker to check than an array, or several ready to broadcast."""
    if values.ndim > 1:
        raise ValueError(f"{name} has shape {values.shape}; it must be a scalar or a vector")
    if values.ndim and axis is not None and values.size != shape[axis]:
        raise ValueError(f"{name} has {values.size} values, but axis {axis} has length {shape[axis]}")
    if values.size == 1:
        return float(values.item())
    if axis is None:
        raise ValueError(f"{name} has {values.size} values; give the axis that they run along")
    return along_axis(values.astype(np.float64), axis, len(shape))


def _require(valid: np.ndarray | bool, values: np.ndarray, rule: str) -> None:
    if valid is not True and not np.all(valid):
        raise ValueError(f"{rule}, not {values.flat[np.argmin(valid)]}")
