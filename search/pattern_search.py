"""A search for the ranges that give the least error, one measurement at a time."""

from collections.abc import Generator, Sequence

from qopt.passes.scales.recorded import Range, span
from qopt.search.config import SearchConfig
from qopt.search.headroom import Reach

Ranges = tuple[Range, ...]

# Which edges to move, and whether outwards. A symmetric range has only the first two.
_MOVES = (((0, 1), -1), ((0, 1), 1), ((0,), -1), ((1,), -1), ((0,), 1), ((1,), 1))


class PatternSearch:
    """Moves some ranges together. A move that pays is repeated with a longer step; when none does, steps are halved.

    The caller measures `proposal`, and hands its error to `report`, until there is no proposal left.
    """

    def __init__(
        self, ranges: Ranges, error: float, reaches: Sequence[Reach], symmetric: bool, bits: int, config: SearchConfig
    ) -> None:
        self.ranges, self.error = ranges, error
        self._reaches, self._config, self._failures = reaches, config, 0
        self._proposals = self._propose(_MOVES[:2] if symmetric else _MOVES, config.first_strides[bits == 16])
        self.proposal: Ranges | None = next(self._proposals) if ranges else None

    @property
    def promise(self) -> float:
        """How much the next measurement can be hoped to gain."""
        return self.error / 2**self._failures if self.proposal else 0

    def report(self, error: float) -> None:
        try:
            self.proposal = self._proposals.send(error)
        except StopIteration:
            self.proposal = None

    def _propose(self, moves: Sequence[tuple[tuple[int, ...], int]], stride: float) -> Generator[Ranges, float, None]:
        # Ranges that cost enough to be searched give up any spare bit. The first error came from a smaller sample, so
        # it cannot be compared with those to come.
        pairs = zip(self.ranges, self._reaches, strict=True)
        likely = tuple(min(edges, reach.likely, key=span) for edges, reach in pairs)
        self.error = yield likely
        self.ranges, tried = likely, {_key(likely)}
        for halving in range(self._config.halvings):
            for sides, direction in moves:
                octaves = direction * stride / 2**halving
                while _key(ranges := self._moved(sides, 2**octaves)) not in tried:
                    tried.add(_key(ranges))
                    error = yield ranges
                    if error >= self._config.worthwhile * self.error:
                        self._failures += 1
                        break
                    self.ranges, self.error, self._failures = ranges, error, 0
                    octaves *= 1.5

    def _moved(self, sides: tuple[int, ...], factor: float) -> Ranges:
        """An edge that little of the data passes cannot be judged on a sample, so a cut goes at least to `usual`."""
        moved = []
        for edges, reach in zip(self.ranges, self._reaches, strict=True):
            limits = reach.usual if factor < 1 else reach.safe
            low, high = (min(edge * factor, limits[i], key=abs) if i in sides else edge for i, edge in enumerate(edges))
            moved.append((low, high) if low < high else edges)
        return tuple(moved)


def _key(ranges: Ranges) -> str:
    return " ".join(f"{edge:.3g}" for range_ in ranges for edge in range_)
