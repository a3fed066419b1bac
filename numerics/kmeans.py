"""Fits a look-up table to an array by k-means, with no randomness."""

import heapq

import numpy as np

from qopt.numerics.blocks import blocks

_CELLS = 4096
_ITERATIONS = 200


@np.errstate(invalid="ignore")
def fit_table(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, float] | None:
    """A float32 table of at most `size` <= 256 entries, each value's index in it, and the summed squared error.

    Infinities and NaN get entries of their own. The result is None if they leave none for the other values.
    """
    ordered = np.sort(values, axis=None)
    ends = np.array([-np.inf, np.inf, np.nan], values.dtype)
    first, after = np.searchsorted(ordered, ends, "left"), np.searchsorted(ordered, ends, "right")
    special, finite = ends[after > first], ordered[after[0] : first[1]]
    if len(special) + bool(finite.size) > size:
        return None
    centres = _centres(*_cells(finite), size - len(special)) if finite.size else np.zeros(0, np.float32)
    del ordered, finite

    table = np.concatenate([centres, special], dtype=np.float32)
    indices, error = np.empty(values.shape, np.uint8), 0.0
    bounds = _search_tree(centres, values.dtype)
    for real, index in blocks(values, indices):
        nearest = _count_below(bounds, real)
        for position, value in enumerate(special, len(centres)):
            nearest[np.isnan(real) if np.isnan(value) else real == value] = position
        index[...] = nearest
        errors = np.subtract(table.take(nearest), real, dtype=np.float64)[nearest < len(centres)]
        error += np.einsum("i,i", errors, errors)
    return table, indices, float(error)


def _cells(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and counts of a few thousand runs of sorted values, which stand in for them all."""
    changes = ordered[1:] != ordered[:-1]
    if np.count_nonzero(changes) < 2 * _CELLS:
        starts = np.append(0, np.flatnonzero(changes) + 1)
    else:
        # Cuts at equal counts resolve the bulk of the values, and cuts at equal distances resolve the outliers.
        by_distance = np.linspace(float(ordered[0]), float(ordered[-1]), _CELLS).astype(ordered.dtype)
        starts = np.unique(np.searchsorted(ordered, np.append(ordered[:: len(ordered) // _CELLS], by_distance)))
    counts = np.diff(starts, append=len(ordered))
    # A cell's middle value is as good as its mean, and needs no pass over the data.
    return ordered[starts + counts // 2].astype(np.float64), counts


def _centres(points: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Lloyd's iteration. In one dimension a cluster is a run of the sorted points, known by where it starts."""
    sums, starts = points * counts, _split(points, counts, size)
    for _ in range(_ITERATIONS):
        centres = np.add.reduceat(sums, starts) / np.add.reduceat(counts, starts)
        previous, starts = starts, np.unique(np.append(0, np.searchsorted(points, (centres[1:] + centres[:-1]) / 2)))
        if np.array_equal(previous, starts):
            break
    return centres.astype(np.float32)  # pyright: ignore[reportPossiblyUnboundVariable]


def _split(points: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """The starts of `size` clusters, made by repeatedly taking the cut that lowers the error most."""
    starts, cuts = [0], []

    def offer(start: int, end: int) -> None:
        if end - start > 1:
            weights = counts[start:end].cumsum(dtype=np.float64)
            sums = ((points[start:end] - points[start]) * counts[start:end]).cumsum()
            left, total = weights[:-1], weights[-1]
            gains = (sums[:-1] - left * (sums[-1] / total)) ** 2 * total / (left * (total - left))
            best = int(gains.argmax())
            heapq.heappush(cuts, (-gains[best], start, start + best + 1, end))

    offer(0, len(points))
    while cuts and len(starts) < size:
        _, start, cut, end = heapq.heappop(cuts)
        starts.append(cut)
        offer(start, cut)
        offer(cut, end)
    return np.sort(starts)


def _search_tree(centres: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The greatest value that is nearest to each centre, padded with infinity to a power of two."""
    bounds = np.full(1 << len(centres[1:]).bit_length(), np.inf, dtype)
    middles = ((centres[1:].astype(np.float64) + centres[:-1]) / 2).astype(dtype)
    # Between adjacent floats, the middle can round up to the next centre.
    bounds[: len(middles)] = np.where(middles < centres[1:], middles, centres[:-1])
    return bounds


def _count_below(bounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.searchsorted`, bisecting for all values at once, which avoids its mispredicted branches."""
    found, step = np.zeros(values.shape, np.uint8), len(bounds) // 2
    while step:
        found += (bounds[step - 1 :].take(found) < values).view(np.uint8) * np.uint8(step)
        step //= 2
    return found
