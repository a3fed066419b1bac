"""The one weight quantizer: choose symmetric scales, then round to nearest or by GPTQ."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from qopt.numerics.gptq import gptq
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import weight_params

_SCALE_TRIALS = 16
_CLIPPING_LIMIT = 7
"""Up to this many levels on each side of zero, clipping the largest weights can lower the error."""
_QUICK_BLOCK, _NEAR_TIE = 1 << 16, 0.4999
_HALF = np.finfo(np.float16)


def quantize_weights(
    values: np.ndarray,
    storage: Storage,
    axis: int | None = None,
    *,
    block: int | None = None,
    least_scales: ArrayLike | None = None,
    covariance: np.ndarray | None = None,
    fit_scales: bool = False,
) -> tuple[np.ndarray, QuantParams]:
    """The integers that stand for `values`, and their parameters. Raises ValueError if a value is not finite.

    There is one scale, or one for each index along `axis`, or one for each run of `block` values along the last axis.
    A scale spans its values; with `fit_scales` it is the nearby one with the least squared error. None is under
    `least_scales`, which is how a bias is made to fit. `covariance` is as for `round_weights`.
    """
    if block is not None and (block < 1 or values.shape[-1] % block):
        raise ValueError(f"blocks of {block} do not divide rows of {values.shape[-1]}")
    groups = values.reshape(-1, block) if block else values
    spanning = weight_params(groups, storage, 0 if block else axis, single=True)
    if spanning is None:
        raise ValueError("the weights hold NaN or infinity, which no integer can")
    scales = spanning.scale_array
    if fit_scales:
        scales = fitted_scales(_rows(groups, spanning.axis).reshape(len(scales), -1), scales, storage)
    if block:
        scales = scales.reshape(*values.shape[:-1], -1)
    if least_scales is not None:
        least = np.asarray(least_scales)
        scales = np.maximum(scales, least[..., None] if block else least, dtype=np.float32)
    blocks = ()
    if block:
        scales, blocks = _block_scales(scales), row_blocks(values.ndim, block)
    params = QuantParams(storage, scales, np.zeros(scales.shape, int), axis, blocks=blocks)
    return round_weights(values, params, covariance), params


def round_weights(
    values: np.ndarray, params: QuantParams, covariance: np.ndarray | None = None, *, legacy: bool = False
) -> np.ndarray:
    """The integers for `values` under given parameters: the nearest, with ties broken as by LiteRT's converter.

    Given the `covariance` of a layer's input, GPTQ rounds them instead. A row is then all that lies at one index of
    the parameters' axis, or of the first. `legacy` multiplies by a float32 reciprocal, like LiteRT's older quantizer.
    """
    if covariance is not None:
        axis = params.axis or 0
        if not params.blocks:
            scales = np.broadcast_to(params.scale_array, values.shape[axis])
        elif params.blocks == row_blocks(values.ndim, params.blocks[-1][1]):
            scales = params.scale_array
        else:
            scales = _rows(np.broadcast_to(params.broadcast(values.shape)[0], values.shape), axis)
        stored = gptq(_rows(values, axis), scales, covariance, params.storage.max, params.storage.min)
        return np.ascontiguousarray(np.moveaxis(stored.reshape(np.moveaxis(values, axis, 0).shape), 0, axis))
    if legacy:
        values = values * (1 / params.broadcast(values.shape)[0]).astype(np.float32)
        params = params._replace(scales=np.ones(params.shape))
    is_large = values.size >= _QUICK_BLOCK and values.dtype == np.float32 and values.flags.c_contiguous
    if is_large and params.axis == 0 and params.storage.dtype == np.int8 and not any(params.zero_points):
        return _round_rows(values.reshape(len(values), -1), params).reshape(values.shape)
    return params.quantize(values, zero_point_first=params.storage.bits == 8)


@np.errstate(all="ignore")
def _round_rows(rows: np.ndarray, params: QuantParams) -> np.ndarray:
    """The same, three times as fast: float32 settles all values but the few that are near a tie, or not finite."""
    stored, doubtful = np.empty(rows.shape, np.int8), []
    reciprocals = (1 / params.scale_array[:, None]).astype(np.float32)
    for part in _runs_of(rows):
        steps = rows[part] * reciprocals[part]
        levels = np.rint(steps)
        steps -= levels
        is_sure = np.abs(steps, out=steps) < _NEAR_TIE
        doubtful.append(part.start * rows.shape[1] + np.flatnonzero(~is_sure))
        stored[part] = levels.clip(params.storage.min, params.storage.max, out=levels)
    if (places := np.concatenate(doubtful)).size:
        scales = params.scale_array[places // rows.shape[1]]
        own = QuantParams(params.storage, scales, np.zeros(len(scales), int), 0)
        stored.flat[places] = own.quantize(rows.flat[places], zero_point_first=params.storage.bits == 8)
    return stored


def row_blocks(rank: int, length: int) -> tuple[tuple[int, int], ...]:
    """The blocks that are runs of `length` values along the last axis, which are those that runtimes have."""
    return *((axis, 1) for axis in range(rank - 1)), (rank - 1, length)


def fitted_scales(rows: np.ndarray, spanning: np.ndarray, storage: Storage) -> np.ndarray:
    """For each row, the scale among `spanning` and a few near it whose levels lie nearest to its values."""
    trials, limit = np.arange(_SCALE_TRIALS), storage.max
    # The level at which each trial puts a row's largest value.
    peaks = limit * (1 + (trials - 2) / 40) if limit <= _CLIPPING_LIMIT else limit - trials / 4
    candidates = np.outer(limit / peaks, spanning).astype(np.float32)
    errors = np.empty(candidates.shape, np.result_type(rows, candidates))
    for part in _runs_of(rows):
        for scales, error in zip(candidates[:, part], errors[:, part], strict=True):
            steps = rows[part] / scales[:, None]
            levels = np.rint(steps)
            steps -= levels.clip(storage.min, limit, out=levels)
            error[:] = np.sqrt(np.einsum("ij,ij->i", steps, steps)) * scales
    return candidates[errors.argmin(0), np.arange(len(rows))]


def _runs_of(rows: np.ndarray) -> Iterator[slice]:
    """Runs of rows that stay in the processor's cache."""
    count = max(_QUICK_BLOCK // max(rows.shape[1], 1), 1)
    return (slice(start, start + count) for start in range(0, len(rows), count))


def _block_scales(scales: np.ndarray) -> np.ndarray:
    """Scales rounded up to be exact both in float16, as a model stores them, and in bfloat16, as XNNPACK uses them."""
    if scales.max() > _HALF.max / 2:
        raise ValueError("the weights are too large for blocks, whose scales are float16")
    units = np.maximum(np.ldexp(1.0, np.frexp(scales)[1] - 8), float(_HALF.smallest_subnormal))
    return np.ceil(scales / units) * units


def _rows(values: np.ndarray, axis: int | None) -> np.ndarray:
    """A matrix with a row for each index along `axis`, or else one row."""
    return values.reshape(1, -1) if axis is None else np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
