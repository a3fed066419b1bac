"""Gathers a float model's tensors into groups, and works out what is special about each."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.observing.observer import Observations
from qopt.calibration.options import Options
from qopt.calibration.planning.groups import End, Group, Image, observed_range
from qopt.calibration.planning.masked_logits import without_masks
from qopt.calibration.planning.packed_state import Packing, find_packings
from qopt.calibration.planning.sharing import shared_ends
from qopt.calibration.planning.sums import Sum, find_sums
from qopt.calibration.states import PairEnds, State, find_states
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import FixedOutput, SameScale, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import is_activation, is_conduit
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.cleanup.tidy import CONSTANTS
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values


class Layout:
    """The groups of a float model. `group_of` lacks the values that stay float.

    An operand in `needs` has to be converted to that group's parameters, whichever its value has.
    """

    def __init__(self, module: ModuleOp, pairs: Sequence[PairEnds], seen: Observations, options: Options) -> None:
        self.module, self.pairs, self.options = module, pairs, options
        self.ops = [cast(TflOp, op) for op in edit.ops_in(module) if _becomes_integer(op)]
        self.seen = seen = without_masks(self.ops, seen)
        self.entries = entry_functions(module)
        self.states = [state for state in find_states(module, pairs) if is_float(state.values[0].type)]
        self.float_states = [state for state in self.states if state.keeps_float]
        self.sums = find_sums(self.ops, seen) if options.uses("merge") else []
        self.packings = find_packings(self.states, seen) if options.uses("unpack") else []

        integer_states = [state for state in self.states if state not in self.float_states]
        parts = shared_ends(module, self.ops, integer_states, self.sums, self.packings, seen, options)
        self._fed_back = {read for state in self.states for read in state.reads}
        self.group_of: dict[SSAValue, Group] = {}
        self.needs: dict[Use, Group] = {}
        self.groups = [self._group(part) for part in parts if not self._stays_float(part)]
        self._describe_groups()

    def under(self, options: Options) -> "Layout":
        return Layout(self.module, self.pairs, self.seen, options)

    def _stays_float(self, part: list[End]) -> bool:
        """Whether only float ops touch these values. The model's own inputs and outputs follow `io`."""
        values = [end for end in part if not isinstance(end, Use)]
        touching = [op for value in values for op in (edit.producer(value), *edit.users(value)) if op]
        touching += [end.operation for end in part if isinstance(end, Use)]
        is_interface = any(value.owner.parent_op() in self.entries and _is_interface(value) for value in values)
        if (is_interface and self.options.io != "float32") or any(map(_becomes_integer, touching)):
            return False
        return any(edit.KEEP_FLOAT in op.attributes for op in touching)

    def _group(self, part: list[End]) -> Group:
        values = [end for end in part if not isinstance(end, Use)]
        uses = [end for end in part if isinstance(end, Use)]
        members = set(values)
        sources = [value for value in values if _is_source(value, self.entries) and value not in self._fed_back]
        sources += [
            edit.value_of(use)
            for use in uses
            if is_activation(edit.value_of(use)) and edit.value_of(use) not in members
        ]
        constants = [float_values(edit.value_of(use)) for use in uses]
        group = Group(
            values, observed_range(part, self.seen), sources, any(c is not None and c.any() for c in constants)
        )
        self.group_of.update(dict.fromkeys(values, group))
        self.needs.update(dict.fromkeys(uses, group))
        return group

    def _describe_groups(self) -> None:
        for op in self.ops:
            for group in self._groups_touched(op):
                group.ops.append(op)
            roles = trait(op, Weighted)
            if roles and roles.channel_axis is not None and op.operands[roles.weights] in self.group_of:
                self.group_of[op.operands[roles.weights]].symmetric = True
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
        groups = [self.needs.get(use) or self.group_of.get(edit.value_of(use)) for use in edit.operand_uses(op)]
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
        carrier.parts = [self.group_of[edit.value_of(part.sources[0])] for part in packing.parts]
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


def _becomes_integer(op: Operation) -> bool:
    if is_conduit(op) or op.name in CONSTANTS or edit.KEEP_FLOAT in op.attributes:
        return False
    return any(is_float(value.type) for value in (*op.operands, *op.results))


def _is_source(value: SSAValue, entries: Sequence[Operation]) -> bool:
    op = edit.producer(value)
    if op is None:
        return value.owner.parent_op() in entries
    return edit.KEEP_FLOAT in op.attributes or not (is_conduit(op) or trait(op, SameScale))


def _is_interface(value: SSAValue) -> bool:
    return edit.producer(value) is None or any(type(user) is ReturnOp for user in edit.users(value))
