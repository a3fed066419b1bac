"""`-protect-buffers`: a copy of each tensor that LiteRT would overwrite while it is still needed."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.passes import ModulePass

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import constant_value
from qopt.dialects.traits import InPlace, trait
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace


def _reusable(op: Operation | None) -> list[Use]:
    """The operands whose memory LiteRT may give to the result."""
    in_place = op and trait(op, InPlace)
    if not (op and in_place):
        return []
    uses = [use for use in edit.operand_uses(op)[: in_place.operands] if _is_in_arena(edit.value_of(use))]
    return [use for use in uses if edit.value_of(use).has_one_use() or not in_place.overwrites]


def _is_in_arena(value: SSAValue) -> bool:
    return edit.producer(value) is not None and constant_value(value) is None


def _is_view(op: Operation | None) -> bool:
    in_place = op and trait(op, InPlace)
    return bool(in_place and not in_place.overwrites)


def _is_still_needed(value: SSAValue, writer: Operation, order: dict[Operation, int]) -> bool:
    """Whether `value` is a view of a tensor that has a later reader, and that LiteRT does not count the readers of."""
    while (view := edit.producer(value)) and _is_view(view):
        value = view.operands[0]
        others = [user for user in edit.users(value) if user is not view]
        if _reusable(edit.producer(value)) and any(order[user] >= order[writer] or _is_view(user) for user in others):
            return True
    return False


@dataclass(frozen=True)
class ProtectBuffersPass(ModulePass):
    """Copies a reshaped tensor before an op that LiteRT's own kernels would run in its memory, if it has other readers.

    LiteRT lets a chain of reshapes and arithmetic share one buffer. Before an op overwrites that, it counts the readers
    of the chain's two ends, but not of the tensors between them. The copy is a slice of everything, so this must come
    after any pass that folds those.
    """

    name = "protect-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        order = {inner: position for position, inner in enumerate(edit.ops_in(op))}
        uses = [use for inner in order if not _is_view(inner) for use in _reusable(inner)]
        for use in [use for use in uses if _is_still_needed(edit.value_of(use), use.operation, order)]:
            value = edit.value_of(use)
            if shape := shape_of(value.type):
                edit.set_operand(use.operation, use.index, Trace(use.operation)(value).part(0, 0, shape[0]).value)
