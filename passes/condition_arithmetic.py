"""`-condition-arithmetic`: of two ways to compute one thing, the one that rounding hurts less."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import FixedOutput, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.support import edit
from qopt.passes.support.layers import ACTIVATION
from qopt.passes.support.tidy import erase_dead_ops
from qopt.passes.support.tracing import Trace, Traced


def _operands(value: SSAValue, name: str) -> Iterator[tuple[SSAValue, SSAValue]]:
    """The operands, both ways round, of the op that gives `value`, if that has this name and nothing else uses it."""
    op = edit.producer(value)
    if op and op.name == name and value.has_one_use() and _is_plain(op):
        yield from ((op.operands[0], op.operands[1]), (op.operands[1], op.operands[0]))


def _is_plain(op: Operation) -> bool:
    return edit.KEEP_FLOAT not in op.attributes and cast(TflOp, op).option(ACTIVATION) in (None, "NONE")


def _is_complement(value: SSAValue, gate: SSAValue) -> bool:
    affine = (op := edit.producer(value)) and _is_plain(op) and as_affine(op)
    return bool(affine and affine.input is gate and np.all(affine.gain == -1) and np.all(affine.offset == 1))


def _is_candidate(value: SSAValue) -> bool:
    """Whether `value` is newly computed by a layer or its activation, as opposed to carried along."""
    op = edit.producer(value)
    return bool(op and (trait(op, FixedOutput) or trait(op, Weighted) or op.name == "tfl.relu"))


def _as_increment(add: TflOp) -> Traced | None:
    """z * h + (1 - z) * n  and  n + z * (h - n)  become  h + (1 - z) * (n - h)"""
    trace = Trace(add)
    for first, second in (add.operands, add.operands[::-1]):
        for keep, old in _operands(first, "tfl.mul"):
            for rate, new in _operands(second, "tfl.mul"):
                if (_is_complement(rate, keep) or _is_complement(keep, rate)) and _is_candidate(new) > _is_candidate(
                    old
                ):
                    return trace(old) + trace(rate) * (trace(new) - trace(old))
            old, new = next(_operands(old, "tfl.sub"), (None, None))
            if old and new is second and _is_candidate(second) > _is_candidate(old):
                return trace(old) + (1 - trace(keep)) * (trace(second) - trace(old))
    return None


def _as_mean(pool: TflOp) -> Traced | None:
    """A pool keeps its input's scale, though the mean of a whole image spans much less. MEAN rescales."""
    x, window = Trace(pool)(pool.operands[0]), (pool.option("filter_height"), pool.option("filter_width"))
    if x.shape is None or x.shape[1:3] != window or pool.option("padding") != "VALID":
        return None
    axes = x.trace.constant([1, 2], np.int32)
    return x.trace.op("mean", [x, axes], shape_of(pool.results[0].type), x.element, keep_dims=True)


_RULES = {"tfl.add": _as_increment, "tfl.average_pool_2d": _as_mean}


@dataclass(frozen=True)
class ConditionArithmeticPass(ModulePass):
    """Rewrites float ops into forms that give the same values but lose less once they are integer.

    A gated update, as in a GRU, becomes an increment to the old state, so that the state is rounded once a step and
    not three times. An average pool over a whole image becomes a mean. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "condition-arithmetic"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            if inner.name in _RULES and _is_plain(inner) and is_float(inner.results[0].type):
                better = _RULES[inner.name](cast(TflOp, inner))
                if better is not None and better.value.type == inner.results[0].type:
                    edit.replace(inner, better.value)
        erase_dead_ops(op)
