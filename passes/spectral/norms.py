"""Roots of sums of squares, from ops whose results span no more than the root does."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from qopt.passes.support.builder import Traced

# Tangents, in 127ths so that int8 weights hold them exactly, of directions spread over half a right angle.
_GAP = math.pi / 32
_TANGENTS = np.rint(127 * np.tan(_GAP * (np.arange(8) + 0.5)))

_SCALES, _RATIO = 4, 4
_STEP = 2.0**-14
"""Of an int16 tensor that reaches 1, with its bit of headroom."""


def hypot(a: Traced, b: Traced) -> Traced:
    """The length of (a, b), as its greatest projection on a few directions. It is within 0.1%."""
    directions = np.stack([np.full_like(_TANGENTS, 127), _TANGENTS], 1)
    # Projections fall short by up to the cosine of half a gap, so half of that is made up.
    weights = directions / np.linalg.norm(directions, axis=1, keepdims=True) * 2 / (1 + math.cos(_GAP / 2))
    # Joined, the two get one scale, so that nothing is rounded before the projections.
    both = abs(a.trace.concatenate([side.reshape([*_flat(a), 1]) for side in (a, b)], -1))
    first, second = both.part(-1, 0, 1), both.part(-1, 1, 2)
    sorted_ = a.trace.concatenate([first.at_least(second), first.at_most(second)], -1)
    batch, length = [1, *_flat(a)][-2:]
    return sorted_.dense(weights).reshape([batch, length, len(weights), 1]).row_maxima().reshape(a.dims)


def root_mean_square(x: Traced, peak: float, average: Callable[[Traced], Traced]) -> Traced:
    """`sqrt(average(x * x))` for any weighted average, where `x` runs from zero to about `peak`.

    It is found at several scales. A fine one clips loud values, and a coarse one has a step taken off, so that its
    rounding cannot add anything. Each therefore falls short, and the greatest is the best.
    """
    limits = [peak / _RATIO**scale for scale in range(_SCALES)]
    powers = []
    for limit in limits:
        unit = (x if limit == peak else x.at_most(limit)) * (1 / limit)
        power = average(unit * unit)
        powers.append(power if limit == limits[-1] else power - _STEP)
    stacked = x.trace.concatenate([power.reshape([1, *_flat(power)]) for power in powers], 0)
    roots = stacked.at_least(0).apply("sqrt") * np.reshape(limits, (-1, *[1] * len(stacked.dims[1:])))
    return reduce(Traced.at_least, roots.unpack(0)).reshape(powers[0].dims)


def _flat(x: Traced) -> list[int]:
    """A dynamic axis stays apart, since TFLite Micro takes its size to be 1."""
    known = abs(math.prod(x.dims))
    return [-1, known] if -1 in x.dims else [known]
