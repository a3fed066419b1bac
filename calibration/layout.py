"""Decides which tensors must, or had better, share one scale and zero point."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.graph import activations, is_activation, is_conduit, is_mover
from qopt.calibration.observer import Observations
from qopt.calibration.options import Options
from qopt.calibration.packed_state import Packing, find_packings
from qopt.calibration.states import PairEnds, State, find_states
from qopt.calibration.sums import Sum, find_sums
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import FixedOutput, Recurrent, SameScale, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.flow import find_flows
from qopt.passes.analysis.partition import Partition
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.initial_state import entry_functions
from qopt.passes.support.layers import ACTIVATION
from qopt.passes.support.tidy import CONSTANTS

Range = tuple[float, float]

# A constant this large stands for infinity: the padding of a max pool, or a mask.
_HUGE = 1e30
_GRID_SLACK = 1.6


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


class Layout:
    """The groups of a float model. `group_of` lacks the values that stay float.

    An operand in `needs` has to be converted to that group's parameters, whichever its value has.
    """

    def __init__(self, module: ModuleOp, pairs: Sequence[PairEnds], seen: Observations, options: Options) -> None:
        self.module, self.pairs, self.seen, self.options = module, pairs, seen, options
        self.ops = [cast(TflOp, op) for op in edit.ops_in(module) if _becomes_integer(op)]
        self.entries = entry_functions(module)
        self.states = [state for state in find_states(module, pairs) if is_float(state.values[0].type)]
        kept = re.compile(options.keep_float) if options.keep_float else None
        self.float_states = [s for s in self.states if kept and s.kind == "variable" and kept.search(s.name)]
        self.sums = find_sums(self.ops, seen) if options.uses("merge") else []
        self.packings = find_packings(self.states, seen) if options.uses("unpack") else []

        self._sharing = Partition[SSAValue | Use]()
        self._share()
        self.group_of: dict[SSAValue, Group] = {}
        self.needs: dict[Use, Group] = {}
        self.groups = [self._group(part) for part in self._sharing.parts() if not self._stays_float(part)]
        self._describe_groups()

    def under(self, options: Options) -> "Layout":
        return Layout(self.module, self.pairs, self.seen, options)

    def _share(self) -> None:
        sharing = self._sharing
        for value in activations(self.module):
            sharing.join(value)
        for use, receivers in find_flows(self.module).items():
            if is_float(receivers[0].type):
                sharing.join(*receivers, use)
        for state in self.states:
            if state.kind != "fused" and state not in self.float_states:
                sharing.join(*state.reads, *state.writes)
        unpacked = {sink for packing in self.packings for part in packing.parts for sink in part.sinks}
        merged: list[Use] = []
        for op in self.ops:
            if inputs := list(_operands_of_one_scale(op)):
                results = [result for result in op.results if is_float(result.type) and result not in unpacked]
                sharing.join(*results, *inputs)
                merged += inputs if len(inputs) > 1 else []

        packed = {source for packing in self.packings for part in packing.parts for source in part.sources}
        for part in sharing.parts():
            for use in part:
                if isinstance(use, Use) and use not in packed and use not in merged and is_activation(_value(use)):
                    sharing.join(use, _value(use))
        for packing in self.packings:
            for part in packing.parts:
                sharing.join(*map(_value, part.sources), *part.sinks)
        for use in merged:
            if use not in packed and is_activation(_value(use)) and not self._deserves_own_range(use):
                sharing.join(use, _value(use))
        for values in _tied_inputs(self.sums):
            sharing.join(*values)
        for op in self.ops if self.options.uses("align") else ():
            sharing.join(*self._on_one_grid(op))

    def _on_one_grid(self, op: TflOp) -> list[SSAValue]:
        """The tensors of a gated update, `f * c + y` or `h + z * y`, that are about as large as its result.

        With one scale, what the update keeps of the old state is not rounded again on its way through.
        """
        if op.name != "tfl.add" or not any(gated := [_gated_value(term) for term in op.operands]):
            return []
        result, found = op.results[0], []
        for term, kept in zip(op.operands, gated, strict=True):
            if term in self.seen and _alike(self._observed([term]), self._observed([result]), _GRID_SLACK):
                is_carried = kept in self.seen and not _is_bounded(cast(SSAValue, kept))
                alike = is_carried and _alike(self._observed([kept]), self._observed([result]), _GRID_SLACK)
                found += [term, kept] if alike else [term]
        return [result, *found]

    def _deserves_own_range(self, use: Use) -> bool:
        """Whether an operand that meets much larger ones is also read by an op that would suffer from their scale."""
        own = [end for end in self._sharing[_value(use)] if not isinstance(end, Use)]
        others = (user for value in own for user in edit.users(value) if user is not use.operation)
        if self.options.effort == "low" or all(is_mover(user) or is_conduit(user) for user in others):
            return False
        return 2 * span(self._observed(own)) < span(self._observed([*own, *use.operation.results]))

    def _stays_float(self, part: list[SSAValue | Use]) -> bool:
        """Whether only float ops touch these values. The model's own inputs and outputs follow `io`."""
        values = [end for end in part if not isinstance(end, Use)]
        touching = [op for value in values for op in (edit.producer(value), *edit.users(value)) if op]
        touching += [end.operation for end in part if isinstance(end, Use)]
        is_interface = any(value.owner.parent_op() in self.entries and _is_interface(value) for value in values)
        if (is_interface and self.options.io != "float32") or any(map(_becomes_integer, touching)):
            return False
        return any(edit.KEEP_FLOAT in op.attributes for op in touching)

    def _observed(self, ends: Sequence[SSAValue | Use]) -> Range:
        ranges = [(0.0, 0.0)]
        for end in ends:
            if (seen := self.seen.get(cast(SSAValue, _value(end) if isinstance(end, Use) else end))) is not None:
                ranges.append(seen.range)
            elif isinstance(end, Use) and (constant := float_values(_value(end))) is not None:
                ordinary = abs(constant) < _HUGE
                ranges.append(
                    (float(constant.min(initial=0, where=ordinary)), float(constant.max(initial=0, where=ordinary)))
                )
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    def _group(self, part: list[SSAValue | Use]) -> Group:
        values = [end for end in part if not isinstance(end, Use)]
        uses = [end for end in part if isinstance(end, Use)]
        members, fed_back = set(values), {read for state in self.states for read in state.reads}
        sources = [value for value in values if _is_source(value, self.entries) and value not in fed_back]
        sources += [_value(use) for use in uses if is_activation(_value(use)) and _value(use) not in members]
        constants = [float_values(_value(use)) for use in uses]
        group = Group(values, self._observed(part), sources, any(c is not None and c.any() for c in constants))
        self.group_of.update(dict.fromkeys(values, group))
        self.needs.update(dict.fromkeys(uses, group))
        return group

    def _describe_groups(self) -> None:
        for op in self.ops:
            for group in self._groups_touched(op):
                group.ops.append(op)
            if (roles := trait(op, Weighted)) and roles.channel_axis is not None:
                if weights := self.group_of.get(op.operands[roles.weights]):
                    weights.symmetric = True
        for state in self.states:
            if group := self.group_of_state(state):
                group.states.append(state)
        for total in self.sums:
            self._describe_sum(total)
        for packing in self.packings:
            self._describe_packing(packing)
        for group in self.groups:
            self._find_dictated_params(group)

    def _groups_touched(self, op: Operation) -> list[Group]:
        groups = [self.needs.get(use) or self.group_of.get(_value(use)) for use in op._operand_uses]
        groups += map(self.group_of.get, op.results)
        return list(dict.fromkeys(filter(None, groups)))

    def group_of_state(self, state: State) -> Group | None:
        uses = [*state.writes, *(edit.uses(state.reads[0]) if state.kind == "fused" else ())]
        groups = [*map(self.group_of.get, state.reads), *map(self.needs.get, uses)]
        return None if state in self.float_states else next(filter(None, groups), None)

    def _describe_sum(self, total: Sum) -> None:
        ops = [total.add, *(layer.op for layer in total.layers)]
        for layer in total.layers:
            self.group_of[layer.result].is_partial_sum = True
        for group in {group for op in ops for group in self._groups_touched(op)}:
            group.ops += [op for op in ops if op not in group.ops]

    def _describe_packing(self, packing: Packing) -> None:
        carrier = self.needs[packing.parts[0].sources[0]]
        carrier.parts = [self.group_of[_value(part.sources[0])] for part in packing.parts]
        for group in (carrier, *carrier.parts):
            group.symmetric = True  # All must agree on how zero, the initial state, is stored.

    def _find_dictated_params(self, group: Group) -> None:
        producers = [edit.producer(source) for source in group.sources]
        if group.has_constants or group.symmetric or not producers or None in producers:
            return
        producers = cast(list[TflOp], producers)
        if len(fixed := {trait(op, FixedOutput) if _becomes_integer(op) else None for op in producers}) == 1:
            group.fixed = fixed.pop()
        if len(producers) == 1 and not group.states and self.options.uses("ranges"):
            group.image = self._image(producers[0])

    def _image(self, op: TflOp) -> Image | None:
        affine = as_affine(op)
        if affine is None or affine.gain.size > 1 or affine.offset.size > 1 or op.option(ACTIVATION) != "NONE":
            return None
        leader, gain, offset = self.group_of[affine.input], float(affine.gain), float(affine.offset)
        complements_gate = leader.fixed and leader.fixed.zero_point == -128 and (gain, offset) == (-1, 1)
        is_exact = (offset == 0 and 1e-12 < abs(gain) < 1e12) or complements_gate
        return Image(leader, gain, offset) if is_exact and leader is not self.group_of[op.results[0]] else None


def span(range_: Range) -> float:
    return range_[1] - range_[0]


def _alike(first: Range, second: Range, slack: float) -> bool:
    """Whether a range that covers both is at most `slack` times as wide as either."""
    return max(first[1], second[1]) - min(first[0], second[0]) <= slack * min(span(first), span(second))


def _is_bounded(value: SSAValue) -> bool:
    op = edit.producer(value)
    return bool(op and (trait(op, FixedOutput) or op.name == "tfl.sub"))


def _gated_value(value: SSAValue) -> SSAValue | None:
    """x, if `value` is x times a logistic or its complement."""
    product = edit.producer(value)
    for gate, other in (product.operands, product.operands[::-1]) if product and product.name == "tfl.mul" else ():
        affine = (op := edit.producer(gate)) and as_affine(op)
        if (op := edit.producer(affine.input if affine else gate)) and op.name == "tfl.logistic":
            return other
    return None


def _value(use: Use) -> SSAValue:
    return use.operation.operands[use.index]


def _becomes_integer(op: Operation) -> bool:
    if is_conduit(op) or op.name in CONSTANTS or edit.KEEP_FLOAT in op.attributes:
        return False
    return any(is_float(value.type) for value in (*op.operands, *op.results))


def _operands_of_one_scale(op: Operation) -> Iterator[Use]:
    """The operands that must have the parameters of each other, and of any real-valued result."""
    uses = [use for use in op._operand_uses if is_float(_value(use).type)]
    compares = len(uses) > 1 and not any(is_float(result.type) for result in op.results)
    if trait(op, SameScale) or compares:
        yield from uses
    elif (roles := trait(op, Recurrent)) and roles.output_state:
        yield op._operand_uses[roles.output_state]


def _is_source(value: SSAValue, entries: Sequence[Operation]) -> bool:
    op = edit.producer(value)
    if op is None:
        return value.owner.parent_op() in entries
    return edit.KEEP_FLOAT in op.attributes or not (is_conduit(op) or trait(op, SameScale))


def _is_interface(value: SSAValue) -> bool:
    return edit.producer(value) is None or any(user.name == "func.return" for user in edit.users(value))


def _tied_inputs(sums: list[Sum]) -> Iterator[list[SSAValue]]:
    """Unrolled steps can share their merged weights only if their inputs have the same scales."""
    by_weights: dict[tuple[SSAValue, ...], list[Sum]] = {}
    for total in sums:
        by_weights.setdefault(total.weights, []).append(total)
    for sharing in by_weights.values():
        for side in (0, 1):
            yield [total.layers[side].input for total in sharing]
