"""Tries other forms of an op, and keeps the one that suits a target best."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation

from qopt.dialects.tensors import is_absent, static_shape
from qopt.dialects.tfl import TflOp, interface
from qopt.passes.cleanup.tidy import is_pure
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.targets import Target
from qopt.targets.workload import workload

_NOISE = 0.03

Rule = Callable[..., Traced | list[Traced] | None]
"""Takes an op and its operands, and builds values equal to its results. Gives None where it does not apply."""


class Proposal(NamedTuple):
    """New ops that stand before the old one, and as yet have no users."""

    ops: list[Operation]
    results: list[Traced]


def is_static(op: Operation) -> bool:
    values = (*op.operands, *op.results)
    return all(is_absent(value) or ((shape := static_shape(value.type)) is not None and all(shape)) for value in values)


def costs(ops: Iterable[Operation], target: Target) -> np.ndarray:
    """What these ops cost together on each of the target's processors."""
    workloads = [workload(op) for op in ops if isinstance(op, TflOp) and op.builtin_name()]
    return np.array([sum(map(processor.cost_of, workloads)) for processor in target.processors])


def is_cheaper(new: np.ndarray, old: np.ndarray) -> bool:
    """On the processors together, and on none dearer by more than the figures' error."""
    changes = (new - old) / np.maximum(old, 1)
    return bool((changes <= _NOISE).all() and changes.sum() < 0)


def pays(new: np.ndarray, old: np.ndarray, target: Target) -> bool:
    """Whether it is cheaper by the margin that each processor's figures ask for."""
    return is_cheaper(new * [1 + processor.margin for processor in target.processors], old)


def discard(ops: Sequence[Operation]) -> None:
    for op in reversed(ops):
        edit.erase(op)


def replace_by_best(op: TflOp, rules: Iterable[Rule], target: Target) -> list[Operation]:
    """Replaces `op` by the cheapest other form, at any price, and returns the new ops.

    A form with an operator that the target lacks is the last resort, and is none for an op that it lacks already.
    """
    proposals = [proposal for rule in rules if (proposal := _propose(op, rule))]
    allowed = [proposal for proposal in proposals if all(map(target.has_operator, proposal.ops))]
    choices = allowed or (proposals if target.has_operator(op) else [])
    # Processors count in different units, so it is their ratios that are weighed.
    best = min(choices, key=lambda proposal: np.log1p(costs(proposal.ops, target)).sum(), default=None)
    for proposal in proposals:
        if proposal is not best:
            discard(proposal.ops)
    if best:
        _accept(op, best)
    return best.ops if best else []


def replace_if_cheaper(op: TflOp, rules: Iterable[Rule], target: Target, is_safe: Callable[[Operation], bool]) -> bool:
    """Replaces `op` by the form that saves most, of those that are `is_safe` and lose time on no processor."""
    savings: dict[Rule, float] = {}
    for rule in rules:
        if proposal := _propose(op, rule):
            kept = {result.value.owner for result in proposal.results}
            new, old = costs(proposal.ops, target), costs(_freed_by(op, kept), target)
            if pays(new, old, target) and all(map(is_safe, proposal.ops)):
                savings[rule] = float((old - new).sum())
            discard(proposal.ops)
    if savings:
        _accept(op, cast(Proposal, _propose(op, max(savings, key=savings.__getitem__))))
    return bool(savings)


def _propose(op: TflOp, rule: Rule) -> Proposal | None:
    # Names take room in the file, so only the results have them.
    trace = Trace(op, UnknownLoc())
    results = rule(op, *map(trace, op.operands))
    if results is None:
        discard(trace.ops)
        return None
    return Proposal(trace.ops, results if isinstance(results, list) else [results])


def _freed_by(op: Operation, kept: Container[object]) -> list[Operation]:
    """`op`, and the ops that nothing else needs."""
    freed = [op]
    for gone in freed:
        for source in map(edit.producer, gone.operands):
            if source is None or source in freed or source in kept or not is_pure(type(source)):
                continue
            if all(user in freed for result in source.results for user in edit.users(result)):
                freed.append(source)
    return freed


def _accept(op: Operation, proposal: Proposal) -> None:
    names = interface.result_names(op)
    for index, (old, new) in enumerate(zip(op.results, proposal.results, strict=True)):
        made = edit.producer(new.value)
        if made and made.name == "tfl.reshape" and edit.producer(made.operands[0]) in proposal.ops:
            made = edit.producer(made.operands[0])
        if made and made in proposal.ops:
            is_whole = len(made.results) == len(op.results)
            made.location = op.location if is_whole else interface.name_location(*names[index : index + 1])
        edit.replace_uses(old, new.value)
    for gone in _freed_by(op, ()):
        edit.erase(gone)
