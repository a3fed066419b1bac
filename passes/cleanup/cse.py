"""`-cse`: compute each thing once."""

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoMemoryEffect

from qopt.dialects.opaque import OpaqueOp
from qopt.dialects.traits import trait
from qopt.passes.cleanup.equality import OpKeys, is_storage
from qopt.passes.support import edit


def merge_in(block: Block, outer: ChainMap[Hashable, Operation], key_of: OpKeys) -> None:
    known = outer.new_child()
    for op in block.ops:
        if op.regions:
            is_closed = trait(op, IsolatedFromAbove) or isinstance(op, OpaqueOp)
            for region in op.regions:
                for inner in region.blocks:
                    merge_in(inner, ChainMap() if is_closed else known, key_of)
        elif trait(op, NoMemoryEffect) and not trait(op, IsTerminator):
            if edit.is_unused(op):
                edit.erase(op)
            elif not is_storage(op) and (first := known.setdefault(key_of(op), op)) is not op:
                for old, new in zip(op.results, first.results, strict=True):
                    edit.replace_uses(old, new)
                edit.erase(op)


@dataclass(frozen=True)
class CsePass(ModulePass):
    """Replace each op without side effects by an earlier one that is equal, and erase those that are unused.

    Handles, reads and assigns of variables, statistics, calls, ops of unknown dialects, and constants that hold
    the state of a fused LSTM or SVDF are never merged.
    """

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        merge_in(op.body.block, ChainMap(), OpKeys())
