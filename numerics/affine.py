"""The one affine arithmetic: q = clip(round(x / scale) + zero_point) and x = scale * (q - zero_point)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nearest_even": np.rint,
    "nearest_away": lambda x: np.trunc(2 * x) - np.trunc(x),
}


def along_axis(values: ArrayLike, axis: int | None, rank: int) -> np.ndarray:
    """Shape per-axis parameters so that they broadcast against a tensor of the given rank."""
    values = np.asarray(values)
    if axis is None:
        return values.reshape(())
    return values.reshape([-1 if i == axis % rank else 1 for i in range(rank)])


def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    *,
    dtype: DTypeLike = np.int8,
    axis: int | None = None,
    rounding: str = "nearest_even",
    limits: tuple[int, int] | None = None,
) -> np.ndarray:
    """Quantize `x`, saturating at `limits` or else at the limits of `dtype`."""
    x = np.asarray(x)
    low, high = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    steps = ROUNDINGS[rounding](x / along_axis(scale, axis, x.ndim).astype(np.float64))
    return np.clip(steps + along_axis(zero_point, axis, x.ndim), low, high).astype(dtype)


def dequantize(q: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, *, axis: int | None = None) -> np.ndarray:
    """Return the real values that `q` stands for, in the type of `scale`."""
    q = np.asarray(q)
    scale = along_axis(scale, axis, q.ndim)
    return (scale * (q.astype(np.int64) - along_axis(zero_point, axis, q.ndim))).astype(scale.dtype)
