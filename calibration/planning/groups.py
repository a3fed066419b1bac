"""Tensors that have one scale and zero point, and their ranges."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.observing.observer import Observations
from qopt.calibration.states import State
from qopt.dialects.traits import FixedOutput
from qopt.passes.legalize.masks import INFINITE
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

Range = tuple[float, float]
End = SSAValue | Use
"""A value as it is made, or as one op reads it."""


class Image(NamedTuple):
    """A group's values are `gain * leader + offset`, so the leader's levels, mapped likewise, hold them exactly."""

    leader: "Group"
    gain: float
    offset: float


@dataclass(eq=False)
class Group:
    """Tensors that have the same parameters."""

    values: list[SSAValue]
    observed: Range
    sources: list[SSAValue]
    """The values that bring new numbers in, and do not just move the group's own."""
    has_constants: bool
    symmetric: bool = False
    fixed: FixedOutput | None = None
    image: Image | None = None
    parts: list["Group"] = field(default_factory=list)
    """If this is packed state: the groups whose integers it holds side by side, each at its own scale."""
    is_partial_sum: bool = False
    """Whether at 8 bits it is never rounded, since it stays within a merged layer's accumulator."""
    ops: list[Operation] = field(default_factory=list)
    """The ops that must run at 16 bits for this group to have that precision."""
    states: list[State] = field(default_factory=list)


def span(range_: Range) -> float:
    return range_[1] - range_[0]


def finite_range(constant: np.ndarray) -> Range:
    """It holds zero, but not what stands for infinity: the padding of a max pool, or a mask."""
    ordinary = abs(constant) < INFINITE
    return float(constant.min(initial=0, where=ordinary)), float(constant.max(initial=0, where=ordinary))


def observed_range(ends: Iterable[End], seen: Observations) -> Range:
    ranges = [(0.0, 0.0)]
    for value in map(edit.value_of, ends):
        if value in seen:
            ranges.append(seen[value].range)
        elif (constant := float_values(value)) is not None:
            ranges.append(finite_range(constant))
    return min(low for low, _ in ranges), max(high for _, high in ranges)
