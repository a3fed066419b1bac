"""From ranges of real values to quantization parameters, digit for digit as LiteRT's converter finds them."""

import math

import numpy as np

from qopt.numerics.blocks import without_repeats
from qopt.numerics.params import QuantParams, Storage

# A range narrower than this counts as empty, and is widened so that its scale is not zero.
_TINY = 1e-6


def range_params(low: float, high: float, storage: Storage, single: bool = False) -> QuantParams:
    """The parameters that spread `low` to `high`, which hold zero between them, over `storage`.

    With `single`, the arithmetic is float32, as in LiteRT's older quantizer.
    """
    if single:
        scale = float((np.float32(high) - np.float32(low)) / np.float32(storage.max - storage.min))
        zero = float(np.float32(storage.min - low / scale))
    else:
        scale = (high - low) / (storage.max - storage.min)
        # Measure from the end at which rounding loses less.
        from_low = abs(storage.min) + abs(low / scale) < abs(storage.max) + abs(high / scale)
        zero = storage.min - low / scale if from_low else storage.max - high / scale
    nearest = math.trunc(2 * zero) - math.trunc(zero)
    return QuantParams(storage, (scale,), (min(max(nearest, storage.min), storage.max),))


def calibrated_range(low: float, high: float, symmetric: bool = False) -> tuple[float, float]:
    """An observed range, widened to hold zero and not to be empty."""
    low, high = min(low, 0.0), max(high, 0.0)
    if symmetric:
        high = max(-low, high)
        low = -high
    return (low - _TINY, high + _TINY) if high - low < _TINY else (low, high)


def activation_params(low: float, high: float, bits: int = 8) -> QuantParams:
    """Signed parameters for an observed range that the kernels accept: above 8 bits the zero point is 0."""
    low, high = calibrated_range(low, high, symmetric=bits > 8)
    storage = Storage.of(bits)
    return QuantParams(storage, (high / storage.max,), (0,)) if bits > 8 else range_params(low, high, storage)


def covering_params(parts: list[QuantParams]) -> QuantParams:
    """Parameters like the first of `parts` whose range covers those of all."""
    lows, highs = zip(*(part.bounds for part in parts), strict=True)
    params = range_params(min(lows), max(highs), parts[0].storage)
    # Here alone LiteRT's converter rounds the zero point down.
    return params._replace(zero_points=(params.storage.min + int(-min(lows) / params.scale),))


def cell_params(low: float, high: float) -> QuantParams:
    """int16 parameters for an observed range, with the least power of two that covers it for a scale."""
    bound = 2.0 ** math.ceil(math.log2(calibrated_range(low, high, symmetric=True)[1]))
    return QuantParams(Storage.of(16), (bound / 2**15,), (0,))


def constant_params(values: np.ndarray, storage: Storage, single: bool = False) -> QuantParams | None:
    """Per-tensor parameters that cover `values`, or None if one of them is not finite."""
    values = without_repeats(values)
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if not math.isfinite(high - low):
        return None
    if high - low <= _TINY:
        low, high = min(low, -_TINY / 2), max(high, _TINY / 2)
    return range_params(low, high, storage, single)


def weight_params(
    values: np.ndarray, storage: Storage, axis: int | None = None, single: bool = False
) -> QuantParams | None:
    """Symmetric parameters for `values`, or for each slice along `axis`. None if a value is not finite."""
    bounds = _magnitudes(without_repeats(values), axis)
    if not math.isfinite(bounds.sum()):
        return None
    if axis is not None and len(bounds) == 1:
        bounds = bounds.repeat(values.shape[axis])
    return _symmetric(storage, np.maximum(bounds, _TINY / 2) / storage.max, axis, single)


def bias_params(
    factors: list[QuantParams], axis: int = 0, bits: int = 32, gain: float = 1.0, single: bool = False
) -> QuantParams | None:
    """The parameters of a sum of products of `factors`. None if they differ in their number of channels."""
    scales = np.array([gain])
    for factor in factors:
        if factor.blocks or (len(scales) != 1 and factor.shape[0] not in (1, len(scales))):
            return None
        scales = scales * factor.scale_array
    return _symmetric(Storage.of(bits), scales, axis if len(scales) > 1 else None, single)


def make_room_for_bias(
    values: np.ndarray, bias: QuantParams, input_scale: float, weights: QuantParams
) -> tuple[QuantParams, QuantParams]:
    """The parameters of a bias and its weights, coarsened where `values` would fill over half of the accumulator."""
    limit = bias.storage.max // 2
    bounds = _magnitudes(values, bias.axis)
    if not bounds.shape == bias.shape == weights.shape or not math.isfinite(bounds.sum()):
        return bias, weights
    overflows = bounds / bias.scale_array > limit
    if not overflows.any():
        return bias, weights
    return (
        bias._replace(scales=np.where(overflows, bounds / limit, bias.scale_array)),
        weights._replace(scales=np.where(overflows, bounds / limit / input_scale, weights.scale_array)),
    )


def _symmetric(storage: Storage, scales: np.ndarray, axis: int | None, single: bool) -> QuantParams:
    return QuantParams(storage, scales.astype(np.float32) if single else scales, np.zeros(len(scales), int), axis)


def _magnitudes(values: np.ndarray, axis: int | None) -> np.ndarray:
    """The greatest absolute value in all of `values`, or in each slice along `axis`, with no full-size copy."""
    others = tuple([i for i in range(values.ndim) if i != axis])
    if values.size < 1 << 16:
        return np.abs(values).max(others, initial=0).ravel().astype(np.float64)
    return np.maximum(values.max(others), -values.min(others)).ravel().astype(np.float64)
