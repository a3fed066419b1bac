"""`-fold-into-layers`: fewer ops around each layer, and so fewer tensors to round."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tfl import AddOp, TflOp
from qopt.passes.analysis.affine_ops import Affine, as_affine
from qopt.passes.analysis.layers import ACTIVATION, Layer, only_reshapes
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.keep_float import unmarked_ops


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
        elif isinstance(op, AddOp) and op.option(ACTIVATION) == "NONE":
            pending += [(operand, False) for operand in op.operands if operand.type == current.type]


def _period(affine: Affine) -> int:
    return max(affine.gain.size, affine.offset.size)


class _Fold(NamedTuple):
    """An affine op, and what a layer becomes by taking it in."""

    op: TflOp
    input: int
    layer: Layer
    activation: str
    gain: np.ndarray

    @property
    def weights(self) -> SSAValue:
        return self.layer.op.operands[self.layer.roles.weights]

    def apply(self) -> None:
        self.layer.store()
        self.layer.op.properties[ACTIVATION] = StringAttr(self.activation)
        edit.replace(self.op, self.op.operands[self.input])


def _backward(op: TflOp, affine: Affine) -> _Fold | None:
    """layer(x) * gain + offset  becomes  layer'(x)"""
    upstream = next(_layers_before(affine.input, _period(affine)), None)
    only_shifts = op.option(ACTIVATION) == "NONE" and np.all(affine.gain == 1)
    if upstream is None or not (upstream.only_source or only_shifts):
        return None
    count = len(upstream.layer.bias)
    layer = upstream.layer.with_outputs(np.resize(affine.gain, count), np.resize(affine.offset, count))
    return _Fold(op, op.operands.index(affine.input), layer, op.option(ACTIVATION), affine.gain)


def _forward(op: TflOp, affine: Affine) -> _Fold | None:
    """layer(x * gain + offset)  becomes  layer'(x)"""
    value = op.results[0]
    while (user := edit.sole_user(value)) and only_reshapes(user):
        value = user.results[0]
    layer = Layer.of(user)
    if not layer or not layer.is_dense or layer.input is not value or op.option(ACTIVATION) != "NONE":
        return None
    if (columns := layer.weights.shape[1]) % _period(affine):
        return None
    folded = layer.with_inputs(np.resize(affine.gain, columns), np.resize(affine.offset, columns))
    return _Fold(op, op.operands.index(affine.input), folded, layer.op.option(ACTIVATION), affine.gain)


def _fold_once(module: ModuleOp, find: Callable[[TflOp, Affine], _Fold | None]) -> bool:
    """Fold at most one op into each layer. Layers that share weights take a gain only if all take the same."""
    folds: dict[Operation, _Fold] = {}
    for op in unmarked_ops(module):
        if (affine := as_affine(op)) and (fold := find(op, affine)):
            folds.setdefault(fold.layer.op, fold)
    alike = Counter((fold.weights, fold.gain.tobytes()) for fold in folds.values())
    chosen = [
        fold
        for fold in folds.values()
        if np.all(fold.gain == 1) or alike[fold.weights, fold.gain.tobytes()] == len(edit.uses(fold.weights))
    ]
    for fold in chosen:
        fold.apply()
    return bool(chosen)


@dataclass(frozen=True)
class FoldIntoLayersPass(ModulePass):
    """Folds a sum, difference or product with a constant into the weights and bias of the layer before or after it.

    Expects float IR, and gives the same values but for float rounding. The constant is a scalar or runs along the last
    axis, and the layer is a convolution or a fully connected op with constant weights. Reshapes may stand between
    them, and a bias also passes through sums. Leaves alone a tensor that has another user, and a gain that would
    make shared weights differ.
    """

    name = "fold-into-layers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for find in (_backward, _forward):
            while _fold_once(op, find):
                erase_dead_ops(op)
                CsePass().apply(ctx, op)  # The copies of shared weights become one again.
