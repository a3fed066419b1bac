"""A search for the ranges that give the least error, one measurement at a time."""

from collections.abc import Sequence
from copy import copy
from itertools import dropwhile

from qopt.passes.scales.recorded import Range, span
from qopt.search.config import SearchConfig
from qopt.search.headroom import Reach

Ranges = tuple[Range, ...]

# Which edges to move, and whether outwards. A symmetric range has only the first two.
_MOVES = (((0, 1), -1), ((0, 1), 1), ((0,), -1), ((1,), -1), ((0,), 1), ((1,), 1))


class PatternSearch:
    """Moves some ranges together. A move that pays is repeated with a longer step; when none does, steps are halved.

    The caller measures `proposal`, and goes on with the search that comes `after` that, until there is no proposal.
    """

    def __init__(
        self, ranges: Ranges, error: float, reaches: Sequence[Reach], symmetric: bool, bits: int, config: SearchConfig
    ) -> None:
        self.ranges, self.error = ranges, error
        self._reaches, self._config, self._failures, self._tried = reaches, config, 0, frozenset[str]()
        strides = [config.first_strides[bits == 16] / 2**halving for halving in range(config.halvings)]
        moves = _MOVES[:2] if symmetric else _MOVES
        self._moves = [(sides, direction * stride) for stride in strides for sides, direction in moves]
        # Ranges that cost enough to be searched give up any spare bit.
        self.proposal = tuple(min(edges, reach.likely, key=span) for edges, reach in zip(ranges, reaches, strict=True))

    @property
    def promise(self) -> float:
        """How much the next measurement can be hoped to gain."""
        return self.error / 2**self._failures if self.proposal else 0

    def after(self, error: float) -> "PatternSearch":
        """The search once it knows the proposal's error. This one stays as it is."""
        search = copy(self)
        search._report(error)
        return search

    def _report(self, error: float) -> None:
        if not self._tried:  # The first error came from a smaller sample, so it cannot be compared with this one.
            self.ranges, self.error = self.proposal, error
        elif error < self._config.worthwhile * self.error:
            (sides, octaves), *others = self._moves
            self.ranges, self.error, self._failures = self.proposal, error, 0
            self._moves = [(sides, 1.5 * octaves), *others]
        else:
            self._failures, self._moves = self._failures + 1, self._moves[1:]
        self._tried |= {_key(self.proposal)}
        self._moves = list(dropwhile(lambda move: _key(self._moved(*move)) in self._tried, self._moves))
        self.proposal = self._moved(*self._moves[0]) if self._moves else ()

    def _moved(self, sides: tuple[int, ...], octaves: float) -> Ranges:
        """An edge that little of the data passes cannot be judged on a sample, so a cut goes at least to `usual`."""
        moved, factor = [], 2**octaves
        for edges, reach in zip(self.ranges, self._reaches, strict=True):
            limits = reach.usual if factor < 1 else reach.safe
            low, high = (min(edge * factor, limits[i], key=abs) if i in sides else edge for i, edge in enumerate(edges))
            moved.append((low, high) if low < high else edges)
        return tuple(moved)


def _key(ranges: Ranges) -> str:
    return " ".join(f"{edge:.3g}" for range_ in ranges for edge in range_)
