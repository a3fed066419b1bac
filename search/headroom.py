"""How far beyond the calibration data a tensor is likely to go, judged by how its extremes vary within that data."""

from typing import NamedTuple

import numpy as np

from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import widest_range
from qopt.passes.scales.recorded import Range
from qopt.search.config import SearchConfig
from qopt.search.variant import Variant

# With fewer folds than this, the spread of their extremes says nothing.
_LEAST_FOLDS = 3


class Reach(NamedTuple):
    safe: Range
    """What other data will most likely stay within."""
    usual: Range
    """What most parts of the data go beyond."""


def reach_of(variant: Variant, group: Group, bits: int) -> Reach:
    watched = [variant.statistics[value] for value in group.values if value in variant.statistics]
    low, high = widest_range(group, bits)
    below = _one_side(-low, [-found.least for found in watched], variant.config)
    above = _one_side(high, [found.greatest for found in watched], variant.config)
    safe = (-below[0], above[0]) if variant.config.uses("headroom") else (low, high)
    return Reach(safe, (-below[1], above[1]))


def _one_side(edge: float, extremes: list[np.ndarray], config: SearchConfig) -> tuple[float, float]:
    seen = max((float(array.max()) for array in extremes), default=0)
    likely = max((float(likely_peaks(array, config).max()) for array in extremes), default=0)
    usual = max((_median(array.reshape(len(array), -1).max(1, initial=0)) for array in extremes), default=0)
    return edge + min(max(likely, 0) - max(seen, 0), edge), config.usual_share * float(usual)


def likely_peaks(greatest: np.ndarray, config: SearchConfig) -> np.ndarray:
    """What each channel is likely to reach on new data, from `greatest`, which is [folds, ..., channels].

    With an exponential tail, new data passes the greatest so far by at most about what that passes the median by.
    """
    peaks = greatest.reshape(len(greatest), -1, greatest.shape[-1] if greatest.ndim > 1 else 1).max(1)
    top = peaks.max(0)
    return top + (top - _median(peaks) if len(peaks) >= _LEAST_FOLDS else config.blind_headroom * abs(top))


def _median(folds: np.ndarray) -> np.ndarray:
    """NumPy's own takes longer to import its masked arrays than all of this takes to run."""
    ordered = np.sort(folds, 0)
    return (ordered[len(folds) // 2] + ordered[(len(folds) - 1) // 2]) / 2
