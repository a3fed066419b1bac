"""`-carry-remainders`: state that accumulates keeps what rounding takes from it, and adds that at the next step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import static_shape
from qopt.dialects.tfl import AddOp, LogisticOp, MulOp, SubOp
from qopt.dialects.traits import FixedOutput, trait
from qopt.passes.analysis.layers import is_plain, made_by
from qopt.passes.analysis.stores import Store, find_stores, moved_on
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values

_REMAINDER = "qopt.remainder"


class _Update(NamedTuple):
    """`kept * old + new`"""

    store: Store
    add: AddOp
    old: SSAValue
    kept: SSAValue | None
    new: SSAValue


def _updates(module: ModuleOp) -> list[_Update]:
    """Those that lead from a state's reads to its writes, in order. An unrolled loop has a chain of them."""
    stores = [store for store in find_stores(module) if all(state.kind != "pair" for state in store.states)]
    held = {value: store for store in stores for value in moved_on(store.reads)}
    found = []
    for op in edit.ops_in(module):
        if isinstance(op, AddOp) and (update := next(_readings(op, held), None)):
            found.append(update)
            held |= dict.fromkeys(moved_on([op.output]), update.store)
    needed = {(store, edit.value_of(use)) for store in stores for state in store.states for use in state.writes}
    kept = []
    for update in reversed(found):
        if any((update.store, value) in needed for value in moved_on([update.add.output])):
            kept.append(update)
            needed.add((update.store, update.old))
    return kept[::-1]


def _readings(add: AddOp, held: Mapping[SSAValue, Store]) -> Iterator[_Update]:
    """The ways to see a sum as an update of some state."""
    for term, new in ((add.lhs, add.rhs), (add.rhs, add.lhs)):
        product = made_by(term, MulOp, used_once=True)
        factors = [(product.lhs, product.rhs), (product.rhs, product.lhs)] if product else []
        for old, kept in [(term, None), *factors]:
            is_whole = old.type == new.type == add.output.type and static_shape(old.type)
            if old in held and is_whole and is_plain(add) and (kept is None or _is_share(kept)):
                yield _Update(held[old], add, old, kept, new)


def _is_share(value: SSAValue) -> bool:
    constant = float_values(value)
    return bool(made_by(value, LogisticOp) if constant is None else np.all((constant > 0.5) & (constant <= 1)))


def _carry(update: _Update, variable: str) -> SSAValue:
    trace = Trace(update.add)
    old, change, remainders = trace(update.old), trace(update.new), trace.variable(variable)
    if update.kept is not None:
        constant = float_values(update.kept)
        change = change - old * (1 - trace(update.kept) if constant is None else 1 - constant)
    wanted = change + remainders.read(update.old.type)
    state = old + wanted
    remainder = wanted - (state - old)
    trace.ops[-1].attributes[_REMAINDER] = UnitAttr()
    remainders.assign(remainder)
    # A function that saturates needs less of the range than the state does, so it gets a finer sum of its own.
    for use in edit.uses(update.add.output):
        if trait(use.operation, FixedOutput):
            edit.set_operand(use.operation, use.index, (state + remainder).value)
    edit.replace(update.add, state.value)
    return state.value


def remainder_terms(module: ModuleOp) -> list[list[SSAValue]]:
    """For each remainder, the tensors that it is reckoned from. In float it is zero, so it needs their scale."""
    found = [op for op in edit.ops_in(module) if isinstance(op, SubOp) and _REMAINDER in op.attributes]
    return [[op.output, op.lhs, op.rhs] for op in found]


@dataclass(frozen=True)
class CarryRemaindersPass(ModulePass):
    """Gives each sum that accumulates into a variable or a loop's value a second variable, as in Kahan's summation.

    `s = f * s + y`, where `f` is a gate, a constant or absent, becomes `t = y - (1 - f) * s + r`, `s' = s + t` and
    `r = t - (s' - s)`. In float `r` stays zero. In integers it holds what rounding the state lost, so that those errors
    no longer add up. Leaves alone state pairs, whose caller could not reset `r`, and ops marked `qopt.keep_float`.
    """

    name = "carry-remainders"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        initial_state, replaced = InitialState(op), dict[SSAValue, SSAValue]()
        for update in _updates(op):
            update = update._replace(old=replaced.get(update.old, update.old), new=replaced.get(update.new, update.new))
            variable = initial_state.new_variable(f"{update.store.states[0].name}/remainder", update.old.type)
            replaced[update.add.output] = _carry(update, variable)
        erase_dead_ops(op)
