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
    likely: Range
    """What the tensor as a whole will stay within, were its channels alike, with no spare bit at 16."""


def reach_of(variant: Variant, group: Group, bits: int) -> Reach:
    watched = [variant.statistics[value] for value in group.values if value in variant.statistics]
    (low, high), (least, greatest) = widest_range(group, bits), group.observed
    below = _one_side(-low, -least, [-found.least for found in watched], variant.config)
    above = _one_side(high, greatest, [found.greatest for found in watched], variant.config)
    safe, usual, likely = ((-down, up) for down, up in zip(below, above, strict=True))
    return Reach(safe if variant.config.uses("headroom") else (low, high), usual, likely if bits == 16 else safe)


def _one_side(edge: float, observed: float, extremes: list[np.ndarray], config: SearchConfig) -> tuple[float, ...]:
    def excess(arrays: list[np.ndarray]) -> float:
        seen = max((float(array.max(initial=0)) for array in arrays), default=0)
        return max([0, *(float(likely_peaks(array, config).max()) for array in arrays)]) - seen

    peaks = [array.reshape(len(array), -1).max(1, initial=0) for array in extremes]
    usual = config.usual_share * float(max(map(_median, peaks), default=0))
    return edge + min(excess(extremes), edge), usual, observed + min(excess(peaks), observed)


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
