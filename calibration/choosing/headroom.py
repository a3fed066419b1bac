"""How far beyond the calibration data a tensor is likely to go, judged by how its extremes vary within that data."""

from typing import NamedTuple

import numpy as np

from qopt.calibration.planning.groups import Group, Range
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.plan import widest_range

_USUAL_SHARE = 0.85
# With fewer folds than this, the spread of their extremes says nothing.
_LEAST_FOLDS, _BLIND_EXCESS = 3, 0.3


class Reach(NamedTuple):
    safe: Range
    """What other data will most likely stay within."""
    usual: Range
    """What most parts of the data go beyond."""


def reach_of(layout: Layout, group: Group, bits: int) -> Reach:
    watched = [layout.seen[value] for value in group.values if value in layout.seen]
    low, high = widest_range(group, bits)
    below = _one_side(-low, [-seen.least for seen in watched])
    above = _one_side(high, [seen.greatest for seen in watched])
    safe = (-below[0], above[0]) if layout.options.uses("headroom") else (low, high)
    return Reach(safe, (-below[1], above[1]))


def _one_side(edge: float, extremes: list[np.ndarray]) -> tuple[float, float]:
    seen = max((float(array.max()) for array in extremes), default=0)
    likely = max((float(likely_peaks(array).max()) for array in extremes), default=0)
    usual = max((_median(array.reshape(len(array), -1).max(1, initial=0)) for array in extremes), default=0)
    return edge + min(max(likely, 0) - max(seen, 0), edge), _USUAL_SHARE * float(usual)


def likely_peaks(greatest: np.ndarray) -> np.ndarray:
    """What each channel is likely to reach on new data, from `greatest`, which is [folds, ..., channels].

    With an exponential tail, new data passes the greatest so far by at most about what that passes the median by.
    """
    peaks = greatest.reshape(len(greatest), -1, greatest.shape[-1] if greatest.ndim > 1 else 1).max(1)
    top = peaks.max(0)
    return top + (top - _median(peaks) if len(peaks) >= _LEAST_FOLDS else _BLIND_EXCESS * abs(top))


def _median(folds: np.ndarray) -> np.ndarray:
    """NumPy's own takes longer to import its masked arrays than all of this takes to run."""
    ordered = np.sort(folds, 0)
    return (ordered[len(folds) // 2] + ordered[(len(folds) - 1) // 2]) / 2
