"""`-split-layers`: a layer for each gate, so that each gets a range of its own."""

from dataclasses import dataclass
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import shape_of, tensor_type
from qopt.dialects.tfl import AddOp
from qopt.passes.analysis.layers import Layer, channel_runs
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit

_MOST_PARTS = 8
_MOST_TERMS = 4


def _terms(value: SSAValue) -> list[Operation] | None:
    """The dense layers and sums, in order, that make `value` and nothing else. None if anything else has a part."""
    ops, pending = [], [value]
    while pending and len(ops) < 2 * _MOST_TERMS:
        op = edit.producer(pending.pop())
        if isinstance(op, AddOp) and all(x.has_one_use() and x.type == value.type for x in op.operands):
            pending += op.operands
        elif op is None or not ((layer := Layer.of(op)) and layer.is_dense):
            return None
        ops.append(op)
    return None if pending else ops[::-1]


def _narrowed(ops: list[Operation], part: slice) -> SSAValue:
    """Copies of `ops` that compute only some channels."""
    copies: dict[SSAValue, SSAValue] = {}
    for op in ops:
        copy = op.clone(copies)
        edit.insert_before(op, copy)
        leading = (shape_of(op.results[0].type) or ())[:-1]
        edit.retype(copy.results[0], tensor_type((*leading, part.stop - part.start), f32))
        if layer := Layer.of(copy):
            layer._replace(weights=layer.weights[part], bias=layer.bias[part]).store()
    return copies[ops[-1].results[0]]


@dataclass(frozen=True)
class SplitLayersPass(ModulePass):
    """Replaces a fully connected op whose result is only cut into runs of channels by one such op for each run.

    Expects float IR, and gives the same values. Recurrent cells compute their gates in one op, or in a sum of them,
    and one range would then have to serve a logistic and a tanh. Leaves alone a result that is also used whole, whose
    runs overlap, or that has more than eight.
    """

    name = "split-layers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for value in [inner.results[0] for inner in edit.ops_in(op) if len(inner.results) == 1]:
            if value.first_use is None or (ops := _terms(value)) is None:
                continue
            taken = [list(channel_runs(user, value)) for user in edit.users(value)]
            parts = sorted((part for parts in taken for part in parts), key=lambda part: part[1].start)
            disjoint = all(first.stop <= second.start for (_, first), (_, second) in pairwise(parts))
            if all(taken) and disjoint and 1 < len(parts) <= _MOST_PARTS:
                for result, part in parts:
                    edit.replace_uses(result, _narrowed(ops, part))
        erase_dead_ops(op)
