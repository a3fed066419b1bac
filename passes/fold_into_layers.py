"""`-fold-into-layers`: fewer ops around each layer, and so fewer tensors to round."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tfl import TflOp
from qopt.passes.analysis.affine_ops import Affine, as_affine
from qopt.passes.support import edit
from qopt.passes.support.layers import ACTIVATION, Layer, only_reshapes
from qopt.passes.support.tidy import erase_dead_ops


class _Upstream(NamedTuple):
    layer: Layer
    only_source: bool
    """False if other terms are added on the way."""


def _layers_before(value: SSAValue, period: int) -> Iterator[_Upstream]:
    """The linear layers whose result reaches `value`, and nothing else, through reshapes and sums.

    Their channels are a multiple of `period`, so that a constant of this length repeats along them.
    """
    pending = [(value, True)]
    while pending:
        current, only_source = pending.pop()
        op = edit.producer(current)
        if op is None or not current.has_one_use():
            continue
        if (layer := Layer.of(op)) and layer.is_linear and len(layer.bias) % period == 0:
            yield _Upstream(layer, only_source)
        elif only_reshapes(op):
            pending.append((op.operands[0], only_source))
        elif op.name == "tfl.add" and cast(TflOp, op).option(ACTIVATION) == "NONE":
            pending += [(operand, False) for operand in op.operands if operand.type == current.type]


def _period(affine: Affine) -> int:
    return max(affine.gain.size, affine.offset.size)


def _repeated(affine: Affine, length: int) -> tuple[np.ndarray, np.ndarray]:
    return np.resize(affine.gain, length), np.resize(affine.offset, length)


def _fold_backward(op: TflOp, affine: Affine) -> None:
    """layer(x) * gain + offset  becomes  layer'(x)"""
    upstream = next(_layers_before(affine.input, _period(affine)), None)
    only_shifts = op.option(ACTIVATION) == "NONE" and np.all(affine.gain == 1)
    if upstream is None or not (upstream.only_source or only_shifts):
        return
    upstream.layer.with_outputs(*_repeated(affine, len(upstream.layer.bias))).store()
    upstream.layer.op.properties[ACTIVATION] = StringAttr(op.option(ACTIVATION))
    edit.replace(op, affine.input)


def _fold_forward(op: TflOp, affine: Affine) -> None:
    """layer(x * gain + offset)  becomes  layer'(x)"""
    value = op.results[0]
    while (user := edit.sole_user(value)) and only_reshapes(user):
        value = user.results[0]
    layer = Layer.of(user)
    if not layer or not layer.is_dense or layer.input is not value or op.option(ACTIVATION) != "NONE":
        return
    if (columns := layer.weights.shape[1]) % _period(affine) == 0:
        layer.with_inputs(*_repeated(affine, columns)).store()
        edit.replace(op, affine.input)


@dataclass(frozen=True)
class FoldIntoLayersPass(ModulePass):
    """Folds a sum, difference or product with a constant into the weights and bias of the layer before or after it.

    Expects float IR, and gives the same values but for float rounding. The constant is a scalar or runs along the last
    axis, and the layer is a convolution or a fully connected op with constant weights. Reshapes may stand between
    them, and a bias also passes through sums. Leaves alone a tensor that has another user.
    """

    name = "fold-into-layers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops: list[Operation] = edit.ops_in(op)
        for inner in ops:
            if affine := as_affine(inner):
                _fold_backward(cast(TflOp, inner), affine)
        for inner in reversed(ops):
            if inner.parent and (affine := as_affine(inner)):
                _fold_forward(cast(TflOp, inner), affine)
        erase_dead_ops(op)
