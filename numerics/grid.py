"""Fits evenly spaced levels to each row of a matrix."""

from typing import Any, NamedTuple

import numpy as np

from qopt.numerics.affine import quantize
from qopt.numerics.blocks import blocks
from qopt.numerics.params import Storage

_CLIPPING_BITS = 4
"""Up to this width, levels are so few that clipping the extremes can lower the error."""
_CLIPPING_RATIOS = 0.8 ** np.arange(1, 16)
_FLOAT32 = np.finfo(np.float32)


class Grid(NamedTuple):
    """real = scale * (code - zero_point) + offset. Each is a float32 column, with an entry for each row."""

    scales: np.ndarray
    zero_points: np.ndarray
    offsets: np.ndarray

    def encode(self, rows: np.ndarray, storage: Storage) -> np.ndarray:
        shifted, limits = rows - self.offsets if self.offsets.any() else rows, (storage.min, storage.max)
        return quantize(shifted, self.scales[:, 0], self.zero_points[:, 0], axis=0, limits=limits)

    def squared_errors(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """A column of each row's summed squared error."""
        errors = np.zeros(len(rows))
        for real, code, row, scale, zero_point, offset in blocks(rows, codes, np.arange(len(rows))[:, None], *self):
            error = ((code - zero_point) * scale + offset).astype(np.float64)
            error -= real
            errors[row[..., 0]] += np.einsum("...i,...i", error, error)
        return errors[:, None]


@np.errstate(over="ignore", invalid="ignore")
def fit_grid(rows: np.ndarray, bits: int, symmetric: bool) -> tuple[Grid, np.ndarray, float]:
    """A grid for rows of finite values, their signed codes, and the summed squared error.

    The levels span each row, so no value moves by more than half a step, except at a few bits where a narrower span
    gives a smaller error.
    """
    storage = Storage.of(bits, narrow=symmetric and bits > 1)
    low, high = (extreme(rows, axis=1, keepdims=True).astype(np.float64) for extreme in (np.min, np.max))
    if symmetric:
        high = np.maximum(high, -low)
        low = -high
    # A zero point keeps 0 exact and needs no addition at run time, but it makes 0 a level.
    spans_with_zero = np.maximum(high, 0) - np.minimum(low, 0)
    offset = bits == 1 or np.square(spans_with_zero).sum() > 2 * np.square(high - low).sum()

    grid = _spanning(low, high, storage, offset)
    codes = grid.encode(rows, storage)
    errors = grid.squared_errors(rows, codes)
    if bits <= _CLIPPING_BITS:
        centre = rows.mean(axis=1, keepdims=True, dtype=np.float64) if offset and not symmetric else 0
        for ratio in _CLIPPING_RATIOS:
            trial = _spanning(centre + ratio * (low - centre), centre + ratio * (high - centre), storage, offset)
            trial_codes = trial.encode(rows, storage)
            trial_errors = trial.squared_errors(rows, trial_codes)
            better, gain = trial_errors < errors, np.maximum(errors - trial_errors, 0).sum()
            grid = Grid(*(np.where(better, new, old) for new, old in zip(trial, grid, strict=True)))
            np.copyto(codes, trial_codes, where=better)
            errors = np.minimum(errors, trial_errors)
            if gain <= errors.sum() / 200:
                break
    return grid, codes, float(errors.sum())


def _spanning(low: Any, high: Any, storage: Storage, offset: bool) -> Grid:
    if not offset:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    # Runtimes may flush a subnormal scale to zero.
    scales = np.clip((high - low) / (storage.max - storage.min), _FLOAT32.tiny, _FLOAT32.max).astype(np.float32)
    zeros = np.zeros_like(scales)
    if offset:
        return Grid(scales, zeros, (low - storage.min * scales.astype(np.float64)).astype(np.float32))
    zero_points = np.rint((storage.min + storage.max - (low + high) / scales) / 2).clip(storage.min, storage.max)
    return Grid(scales, zero_points.astype(np.float32), zeros)
