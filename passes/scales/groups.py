"""Gathers a float model's tensors into groups that have one scale and zero point."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import FakeQuantOp, TflOp
from qopt.dialects.tfl.interface import PortType
from qopt.dialects.traits import FixedOutput, Pointwise, SameScale, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import is_activation, is_conduit, is_probability_output, real_constant
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.analysis.states import State, find_states
from qopt.passes.analysis.trained import int8_range
from qopt.passes.legalize.masks import INFINITE
from qopt.passes.scales.recorded import Range, Recorded, union
from qopt.passes.scales.sharing import End, shared_ends
from qopt.passes.support import edit
from qopt.passes.support.keep_float import keeps_float

_CERTAIN_LOGIT = 4.6
"""Gives a probability of 0.99, which a detector must be able to reach whatever its calibration data did."""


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
    required: Range
    """What any range of the group has to hold, such as the constants that are joined to it."""
    sources: list[SSAValue]
    """The values that bring new numbers in, and do not just move the group's own."""
    has_constants: bool
    symmetric: bool = False
    fixed: FixedOutput | None = None
    image: Image | None = None
    trained: Range | None = None
    """The 8-bit range that the model came with."""
    ops: list[Operation] = field(default_factory=list)
    """The ops that must run at 16 bits for this group to have that precision."""
    states: list[State] = field(default_factory=list)


class ScaleGroups:
    """The groups of a float module. `of` lacks the values that stay float.

    An operand in `needs` has to be converted to that group's parameters, whichever its value has.
    """

    def __init__(
        self,
        module: ModuleOp,
        recorded: Mapping[SSAValue, Recorded],
        io: PortType,
        ties: Iterable[Sequence[SSAValue]] = (),
    ) -> None:
        self.module, self.recorded, self.io = module, recorded, io
        self.ops = [op for op in edit.ops_in(module) if becomes_integer(op)]
        self.entries = entry_functions(module)
        self.states = [state for state in find_states(module) if is_float(state.values[0].type)]
        self._fed_back = {read for state in self.states for read in state.reads}
        self._extents: dict[SSAValue, float] = {}
        self.of: dict[SSAValue, Group] = {}
        self.needs: dict[Use, Group] = {}
        parts = shared_ends(module, self.ops, (s for s in self.states if not s.keeps_float), recorded, ties)
        self.all = [self._add_group(part) for part in parts if not self._stays_float(part)]

        for op in self.ops:
            self._describe_op(op)
        for state in self.states:
            if group := self.of_state(state):
                group.states.append(state)
        for group in self.all:
            self._find_dictated_params(group)

    def touched_by(self, op: Operation) -> list[Group]:
        groups = [self.needs.get(use) or self.of.get(edit.value_of(use)) for use in edit.operand_uses(op)]
        groups += map(self.of.get, op.results)
        return list(dict.fromkeys(filter(None, groups)))

    def of_state(self, state: State) -> Group | None:
        uses = edit.uses(state.reads[0]) if state.kind == "fused" else state.writes
        groups = [*map(self.of.get, state.reads), *map(self.needs.get, uses)]
        return None if state.keeps_float else next(filter(None, groups), None)

    def extent(self, constant: SSAValue) -> float:
        """The greatest magnitude in a constant."""
        if constant not in self._extents:
            values = real_constant(constant)
            self._extents[constant] = 0.0 if values is None else max(map(abs, finite_range(values)))
        return self._extents[constant]

    def _stays_float(self, part: list[End]) -> bool:
        """Whether only float ops touch these values. The model's own inputs and outputs follow `io`."""
        values = [end for end in part if isinstance(end, SSAValue)]
        touching = [op for value in values for op in (edit.producer(value), *edit.users(value)) if op]
        touching += [end.operation for end in part if isinstance(end, Use)]
        if not any(map(keeps_float, touching)) or any(map(becomes_integer, touching)):
            return False
        return self.io == "float32" or not any(map(self._is_port, values))

    def _is_port(self, value: SSAValue) -> bool:
        is_end = edit.producer(value) is None or any(type(user) is ReturnOp for user in edit.users(value))
        return is_end and value.owner.parent_op() in self.entries

    def _is_source(self, value: SSAValue) -> bool:
        op = edit.producer(value)
        if value in self._fed_back:
            return False
        return not (is_conduit(op) or trait(op, SameScale)) if op else value.owner.parent_op() in self.entries

    def _add_group(self, part: list[End]) -> Group:
        values = [end for end in part if isinstance(end, SSAValue)]
        uses = [end for end in part if isinstance(end, Use)]
        members, sources = set(values), list(filter(self._is_source, values))
        required, has_constants = [], False
        for use in uses:
            value = edit.value_of(use)
            if (constant := real_constant(value)) is not None:
                has_constants |= bool(constant.any())
                # The bound of a maximum or a minimum may be clipped like the values that it bounds.
                required += [] if trait(use.operation, Pointwise) else [finite_range(constant)]
            elif value not in members:
                sources.append(value)
        if any(is_probability_output(user, self.entries) for value in values for user in edit.users(value)):
            required.append((0.0, _CERTAIN_LOGIT))
        observed = union([*required, *(self.recorded[value].range for value in values if value in self.recorded)])
        group = Group(values, observed, union(required), sources, has_constants)
        self.of.update(dict.fromkeys(values, group))
        self.needs.update(dict.fromkeys(uses, group))
        return group

    def _describe_op(self, op: Operation) -> None:
        for group in self.touched_by(op):
            group.ops.append(op)
        roles = trait(op, Weighted)
        if roles and roles.channel_axis is not None and op.operands[roles.weights] in self.of:
            self.of[op.operands[roles.weights]].symmetric = True

    def _find_dictated_params(self, group: Group) -> None:
        producers = [op for op in map(edit.producer, group.sources) if op]
        roundings = [op for op in map(edit.producer, group.values) if isinstance(op, FakeQuantOp)]
        if trained := [int8_range(op) for op in roundings if op.option("num_bits") <= 8]:
            group.trained = union(trained)
        if group.has_constants or group.symmetric or not producers or len(producers) < len(group.sources):
            return
        if len(fixed := {trait(op, FixedOutput) for op in producers}) == 1:
            group.fixed = fixed.pop()
        if len(producers) == 1 and not group.states and not group.trained:
            group.image = self._image(producers[0])

    def _image(self, op: Operation) -> Image | None:
        affine = as_affine(op)
        if affine is None or affine.gain.size > 1 or affine.offset.size > 1 or affine.input not in self.of:
            return None
        leader, gain, offset = self.of[affine.input], float(affine.gain), float(affine.offset)
        complements_gate = leader.fixed and leader.fixed.zero_point == -128 and (gain, offset) == (-1, 1)
        is_exact = (offset == 0 and 1e-12 < abs(gain) < 1e12) or complements_gate
        is_linear = isinstance(op, TflOp) and op.option(ACTIVATION) == "NONE"
        return Image(leader, gain, offset) if is_exact and is_linear and leader is not self.of[op.results[0]] else None


def becomes_integer(op: Operation) -> bool:
    if is_conduit(op) or keeps_float(op):
        return False
    return any(map(is_activation, op.results)) or any(is_float(value.type) for value in op.operands)


def finite_range(constant: np.ndarray) -> Range:
    """A constant's range, widened to hold zero. Masks and padding use huge values for infinity, which do not count."""
    ordinary = abs(constant) < np.float32(INFINITE)
    return float(constant.min(initial=0, where=ordinary)), float(constant.max(initial=0, where=ordinary))
