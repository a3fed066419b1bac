"""Each group's range and width, and the parameters that follow from them under the kernels' constraints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import FakeQuantOp, FullyConnectedOp
from qopt.dialects.traits import Compares, DynamicRange, FixedOutput, Linear, Recurrent, Weighted, is_fused, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.affine_ops import as_unary
from qopt.passes.legalize.expand_for_integer import runs_fused
from qopt.passes.legalize.lower_to_levels import is_integer_to_float
from qopt.passes.scales.groups import Group, ScaleGroups, finite_range
from qopt.passes.scales.kernels import fixed_params
from qopt.passes.scales.recorded import Range, Recorded, union
from qopt.passes.support import edit
from qopt.passes.support.keep_float import is_real
from qopt.targets import Form, Target

# At 16 bits, one bit is well spent on data that goes beyond what calibration saw.
_HEADROOM = {8: 1, 16: 2}
# Kernels fail, or XNNPACK declines them, once a result's steps are 256 times finer than their operands'.
_MOST_REFINEMENT = 128


@dataclass(frozen=True)
class Plan:
    """`ranges` overrides what was observed of a group, at one width. The groups that are not `wide` have 8 bits."""

    groups: ScaleGroups
    target: Target
    weight_bits: int = 8
    ranges: Mapping[tuple[Group, int], Range] = field(default_factory=dict)
    wide: frozenset[Group] = frozenset()
    narrow: frozenset[Group] = frozenset()
    """The groups whose ops stay at 8 bits even beside a wide one."""

    @staticmethod
    def from_statistics(groups: ScaleGroups, target: Target, bits: int, weight_bits: int) -> "Plan":
        """The plan that the statistics spell. `bits` is the width of a tensor for which they name none."""
        ranges, wide, narrow = {}, [], []
        for group in groups.all:
            records = [groups.recorded[value] for value in group.values if value in groups.recorded]
            if group.sources and not (records or group.fixed):
                place = edit.producer(group.sources[0]) or group.sources[0].owner.parent_op()
                raise QoptError("a tensor here has no statistics, and so no range; run -calibrate first", place)
            if wide_ranges := [record.wide_range for record in records if record.wide_range]:
                ranges[group, 16] = union(wide_ranges)
            widths = {record.bits for record in records if record.bits}
            if max(widths or {bits}) == 16:
                wide.append(group)
            elif widths:
                narrow.append(group)
        return Plan(groups, target, weight_bits, ranges, narrow=frozenset(narrow)).widened(wide)

    def to_statistics(self) -> dict[SSAValue, Recorded]:
        """Statistics from which `from_statistics` finds this plan again."""
        recorded = dict(self.groups.recorded)
        for number, group in enumerate(self.groups.all):
            bits = 16 if group in self.wide else 8 if group in self.narrow else None
            recorded |= dict.fromkeys(group.values, Recorded(self.range(group, 8), self.range(group, 16), bits, number))
        return recorded

    def with_ranges(self, ranges: Mapping[Group, Range], bits: int) -> "Plan":
        return replace(self, ranges={**self.ranges, **{(group, bits): range_ for group, range_ in ranges.items()}})

    def widened(self, groups: Iterable[Group]) -> "Plan":
        """With these groups wide too, and their images."""
        wide = {*self.wide, *groups} - self.narrow
        for group in self.groups.all:
            if group.image and group.image.leader in wide:
                wide.add(group)
        return replace(self, wide=frozenset(wide - self.narrow))

    def range(self, group: Group, bits: int) -> Range:
        """In float32, as statistics hold it."""
        if bits == 8 and group.trained:
            return group.trained
        chosen = union([self.ranges.get((group, bits)) or widest_range(group, bits), group.required])
        return float(np.float32(chosen[0])), float(np.float32(chosen[1]))

    def bits(self, group: Group) -> int:
        return 16 if group in self.wide else 8

    def op_bits(self, op: Operation) -> int:
        return 16 if op in self._wide_ops else 8

    def params(self, group: Group, bits: int) -> QuantParams:
        params = self._unconstrained(group, bits)
        least = self._least_scales.get((group, bits), 0.0)
        return QuantParams(params.storage, (least,), (params.zero_point,)) if params.scale < least else params

    def result_params(self, op: Operation, value: SSAValue) -> QuantParams:
        """What an integer op gives. A kernel with a fixed output gives that, whatever the group's parameters are."""
        fixed, bits = trait(op, FixedOutput), self.op_bits(op)
        return fixed_params(fixed, Storage.of(bits)) if fixed else self.params(self.groups.of[value], bits)

    def operand_params(self, op: Operation, index: int) -> QuantParams:
        """What an op reads an activation as, if it is free to rescale: as that is given, where the widths agree."""
        value, roles, bits = op.operands[index], trait(op, Weighted), self.op_bits(op)
        if roles and index == roles.weights and roles.channel_axis is not None:
            bits = 8
        group, source = self.groups.of[value], edit.producer(value)
        if source and self.op_bits(source) == bits and not group.symmetric:
            return self.result_params(source, value)
        return self.params(group, bits)

    def weights_form(self, op: Operation, roles: Weighted) -> tuple[int | None, int]:
        """The axis along which a layer's weights have their scales, if any, and their width."""
        kernel = trait(op, DynamicRange)
        if self.weight_bits == 8 or self.op_bits(op) == 16 or not (kernel and kernel.int4):
            return roles.channel_axis, 8
        has_one_scale = type(op) is FullyConnectedOp and Form.PER_CHANNEL_INT4_DENSE in self.target.avoids
        return None if has_one_scale else roles.channel_axis, 4

    def constant_params(self, values: np.ndarray, bits: int) -> QuantParams:
        return range_params(finite_range(values), bits)

    @cached_property
    def _wide_ops(self) -> set[Operation]:
        wanted = {op for group in self.wide for op in group.ops}
        wanted -= {op for group in self.narrow for op in group.ops}
        return {op for op in wanted if 16 in integer_widths(op, self.target)}

    def _unconstrained(self, group: Group, bits: int) -> QuantParams:
        if group.fixed:
            return fixed_params(group.fixed, Storage.of(bits))
        if group.image and bits == 8 and group.required == (0, 0):
            leader, (_, gain, offset) = self._unconstrained(group.image.leader, bits), group.image
            scale = leader.scale * abs(gain)
            zero_point = (leader.zero_point if gain > 0 else -1 - leader.zero_point) - round(offset / scale)
            return QuantParams(leader.storage, (scale,), (max(zero_point, leader.storage.min),))
        return range_params(self.range(group, bits), bits, group.symmetric)

    @cached_property
    def _least_scales(self) -> dict[tuple[Group, int], float]:
        """Result steps far finer than the operands' would hold nothing more, and kernels refuse them."""
        least: dict[tuple[Group, int], float] = {}
        for op in self.groups.ops:
            linear, weighted = trait(op, Linear), trait(op, Weighted)
            if not (linear or weighted) or op.results[0] not in self.groups.of:
                continue
            bits, scales = self.op_bits(op), []
            for index in (weighted.input, weighted.weights) if weighted else (0, 1):
                if group := self.groups.of.get(op.operands[index]):
                    scales.append(max(self._unconstrained(group, bits).scale, least.get((group, bits), 0)))
                else:
                    levels = 2 ** ((self.weight_bits if weighted else bits) - 1)
                    scales.append(self.groups.extent(op.operands[index]) / levels)
            key = self.groups.of[op.results[0]], bits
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


def integer_widths(op: Operation, target: Target) -> tuple[int, ...]:
    """The activation widths at which `op` can run, by a kernel, by a look-up table or on its stored integers."""
    if not all(is_float(type_) for type_ in (*op.operand_types, *op.result_types) if is_real(type_)):
        return ()
    if trait(op, Recurrent) and not runs_fused(op):
        return ()
    if is_fused(op) or isinstance(op, FakeQuantOp):
        return 8, 16
    is_lowered = op.results and (as_unary(op) or trait(op, Compares) or is_integer_to_float(op))
    return (8, 16) if is_lowered else target.kernel_widths(op)
