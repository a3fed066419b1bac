"""A search for the ranges that give the least error, one measurement at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from qopt.calibration.choosing.headroom import Reach
from qopt.calibration.planning.groups import Range

Ranges = tuple[Range, ...]

# Which edges to move, and whether outwards. A symmetric range has only the first two.
_MOVES = (((0, 1), -1), ((0, 1), 1), ((0,), -1), ((1,), -1), ((0,), 1), ((1,), 1))
_HALVINGS = 4
_WORTHWHILE = 0.98
_DISCOURAGEMENT = 0.5


class Space(NamedTuple):
    """How some ranges may change together. `stride` is the first step, in octaves."""

    reaches: Sequence[Reach]
    symmetric: bool
    stride: float


class Position(NamedTuple):
    """The best ranges so far, and how far the search has got. A move that pays is repeated, with a longer step."""

    ranges: Ranges
    error: float
    move: int = 0
    streak: int = 0
    failures: int = 0
    tried: frozenset[str] = frozenset()

    @property
    def promise(self) -> float:
        """How much the next measurement can be hoped to gain."""
        return self.error * _DISCOURAGEMENT**self.failures if self.ranges and self.move >= 0 else 0


def advance(at: Position, space: Space, measure: Callable[[Ranges], float]) -> Position:
    """Measure once. The first time, that is to learn the error of the starting point by this measure."""
    if not at.tried:
        return at._replace(error=measure(at.ranges), tried=frozenset([_key(at.ranges)]))
    moves = _MOVES[:2] if space.symmetric else _MOVES
    while 0 <= at.move < _HALVINGS * len(moves):
        halvings, (sides, direction) = at.move // len(moves), moves[at.move % len(moves)]
        factor = 2 ** (direction * space.stride * 1.5**at.streak / 2**halvings)
        ranges = tuple(_moved(*pair, sides, factor) for pair in zip(at.ranges, space.reaches, strict=True))
        if _key(ranges) not in at.tried:
            at = at._replace(tried=at.tried | {_key(ranges)})
            if (error := measure(ranges)) < _WORTHWHILE * at.error:
                return at._replace(ranges=ranges, error=error, streak=at.streak + 1, failures=0)
            return at._replace(move=at.move + 1, streak=0, failures=at.failures + 1)
        at = at._replace(move=at.move + 1, streak=0)
    return at._replace(move=-1)


def _moved(edges: Range, reach: Reach, sides: tuple[int, ...], factor: float) -> Range:
    """An edge that little of the data passes cannot be judged on a sample of it, so a cut goes at least to `usual`."""
    limits = reach.usual if factor < 1 else reach.safe
    low, high = (min(edge * factor, limits[i], key=abs) if i in sides else edge for i, edge in enumerate(edges))
    return (low, high) if low < high else edges


def _key(ranges: Ranges) -> str:
    return " ".join(f"{edge:.3g}" for range_ in ranges for edge in range_)
