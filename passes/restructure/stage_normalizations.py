"""`-stage-normalizations`: layer and RMS norms in two stages, each of which spans half as many decibels."""

import math
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import TflOp
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced


def _made_by(value: SSAValue, name: str) -> TflOp | None:
    op = cast(TflOp | None, edit.producer(value))
    if op is None or op.name != name or edit.KEEP_FLOAT in op.attributes:
        return None
    return op if op.option(ACTIVATION) in (None, "NONE") else None


def _mean_and_epsilon(factor: SSAValue, x: SSAValue) -> tuple[TflOp, float] | None:
    """The parts of `factor`, if it is rsqrt(mean(x * x) + epsilon) and is used once."""
    root = _made_by(factor, "tfl.rsqrt") if factor.has_one_use() else None
    shift = root and _made_by(root.operands[0], "tfl.add")
    affine = shift and as_affine(shift)
    if not affine or affine.offset.size > 1 or affine.offset <= 0:
        return None
    mean = _made_by(affine.input, "tfl.mean")
    square = _made_by(mean.operands[0], "tfl.mul") if mean and mean.option("keep_dims") else None
    return (mean, float(affine.offset)) if mean and square and tuple(square.operands) == (x, x) else None


def _in_two_stages(x: Traced, mean: TflOp, epsilon: float) -> Traced:
    """This holds for any `gain`, so how that is rounded does not matter."""

    def mean_of(values: Traced) -> Traced:
        operands = [values, x.trace(mean.operands[1])]
        return x.trace.op("mean", operands, shape_of(mean.results[0].type), x.element, keep_dims=True)

    gain = (mean_of(abs(x)) + math.sqrt(epsilon)).apply("rsqrt")
    tamed = x * gain
    return tamed * (mean_of(tamed * tamed) + gain * gain * epsilon).apply("rsqrt")


@dataclass(frozen=True)
class StageNormalizationsPass(ModulePass):
    """Makes `x * rsqrt(mean(x * x) + epsilon)` first divide `x` by the root of its mean size, and then normalize that.

    Expects float IR, and gives the same values but for float rounding. Between loud and quiet audio a variance spans
    more than 16 bits can hold, but its root does not. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "stage-normalizations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product in edit.ops_in(op):
            if not product.results or not _made_by(product.results[0], "tfl.mul"):
                continue
            for x, factor in (product.operands, product.operands[::-1]):
                if parts := _mean_and_epsilon(factor, x):
                    edit.replace(product, _in_two_stages(Trace(product)(x), *parts).value)
        erase_dead_ops(op)
