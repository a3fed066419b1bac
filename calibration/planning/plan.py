"""The choices that make a quantized model, and the parameters that follow from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np
from xdsl.ir import Operation

from qopt.calibration.planning.groups import Group, Range
from qopt.calibration.planning.layout import Layout
from qopt.calibration.preparation import integer_widths
from qopt.dialects.traits import FixedOutput, Linear, Weighted, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import activation_params
from qopt.passes.support.constants import float_values

# At 16 bits one is well spent on data that goes beyond what calibration saw.
_HEADROOM = {8: 1, 16: 2}
# Kernels fail, or XNNPACK declines them, once a result's steps are 256 times finer than their operands'.
_MOST_REFINEMENT = 128
_WEIGHT_LEVELS = {"int8": 127, "int4": 7}


@dataclass(frozen=True)
class Plan:
    """`ranges` overrides what was observed of a group, at one width. The groups that are not `wide` have 8 bits."""

    layout: Layout
    ranges: Mapping[tuple[Group, int], Range] = field(default_factory=dict)
    wide: frozenset[Group] = frozenset()
    narrow: frozenset[Group] = frozenset()
    """The groups whose ops stay at 8 bits even beside a wide one."""

    def with_ranges(self, ranges: Mapping[Group, Range], bits: int) -> "Plan":
        return replace(self, ranges={**self.ranges, **{(group, bits): range_ for group, range_ in ranges.items()}})

    def widened(self, groups: Iterable[Group]) -> "Plan":
        """With these groups wide too, and those that hold their integers: images, and packed state."""
        wide = {*self.wide, *groups} - self.narrow
        for group in self.layout.groups:
            if (group.image and group.image.leader in wide) or not wide.isdisjoint(group.parts):
                wide.add(group)
        return replace(self, wide=frozenset(wide - self.narrow))

    def range(self, group: Group, bits: int) -> Range:
        return self.ranges.get((group, bits)) or widest_range(group, bits)

    def bits(self, group: Group) -> int:
        return 16 if group in self.wide else 8

    def op_bits(self, op: Operation) -> int:
        return 16 if op in self._wide_ops else 8

    def params(self, group: Group, bits: int) -> QuantParams:
        params = self._unconstrained(group, bits)
        least = self._least_scales.get((group, bits), 0.0)
        return params._replace(scales=(least,)) if params.scale < least else params

    @cached_property
    def _wide_ops(self) -> set[Operation]:
        wanted = {op for group in self.wide for op in group.ops}
        wanted -= {op for group in self.narrow for op in group.ops}
        return {op for op in wanted if 16 in integer_widths(op, self.layout.options.target)}

    def _unconstrained(self, group: Group, bits: int) -> QuantParams:
        if group.fixed:
            return fixed_params(group.fixed, bits)
        if group.parts:
            return max((self._unconstrained(part, bits) for part in group.parts), key=lambda params: params.scale)
        if group.image and bits == 8:
            leader, (_, gain, offset) = self._unconstrained(group.image.leader, bits), group.image
            scale = leader.scale * abs(gain)
            zero_point = (leader.zero_point if gain > 0 else -1 - leader.zero_point) - round(offset / scale)
            return QuantParams(leader.storage, (scale,), (max(zero_point, leader.storage.min),))
        return range_params(self.range(group, bits), bits, group.symmetric)

    @cached_property
    def _least_scales(self) -> dict[tuple[Group, int], float]:
        """Result steps far finer than the operands' would hold nothing more, and kernels refuse them."""
        least: dict[tuple[Group, int], float] = {}
        for op in self.layout.ops:
            linear, weighted = trait(op, Linear), trait(op, Weighted)
            if not linear and not weighted:
                continue
            bits, scales = self.op_bits(op), []
            for index in (weighted.input, weighted.weights) if weighted else (0, 1):
                if group := self.layout.group_of.get(op.operands[index]):
                    scales.append(max(self._unconstrained(group, bits).scale, least.get((group, bits), 0)))
                elif (values := float_values(op.operands[index])) is not None:
                    levels = _WEIGHT_LEVELS[self.layout.options.weights] if weighted else 2 ** (bits - 1)
                    scales.append(_extent(values) / levels)
            key = self.layout.group_of[op.results[0]], bits
            step = max(scales) if linear and not linear.product else prod(scales)
            least[key] = max(least.get(key, 0), step / _MOST_REFINEMENT)
        return least


def widest_range(group: Group, bits: int) -> Range:
    return group.observed[0] * _HEADROOM[bits], group.observed[1] * _HEADROOM[bits]


def range_params(range_: Range, bits: int, symmetric: bool = False) -> QuantParams:
    """A tensor that was always zero is given the range -1 to 1, in case other data wakes it."""
    low, high = range_ if range_[1] - range_[0] > 1e-12 else (-1.0, 1.0)
    if symmetric and bits == 8:
        return QuantParams(Storage.of(8), (max(-low, high) / 127,), (0,))
    return activation_params(low, high, bits)


def fixed_params(fixed: FixedOutput, bits: int) -> QuantParams:
    scale, zero_point = (fixed.scale, fixed.zero_point) if bits == 8 else (fixed.scale16, 0)
    return QuantParams(Storage.of(bits), (scale,), (zero_point,))


def _extent(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))
