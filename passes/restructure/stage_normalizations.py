"""`-stage-normalizations`: layer and RMS norms in two stages, each of which spans half as many decibels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import AddOp, MeanOp, MulOp, RsqrtOp, SquaredDifferenceOp, SubOp
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.layers import is_plain, made_by
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced


def _mean_and_epsilon(factor: SSAValue, x: SSAValue) -> tuple[MeanOp, float] | None:
    """The parts of `factor`, if it is rsqrt(mean(x * x) + epsilon) and is used once."""
    root = made_by(factor, RsqrtOp, used_once=True)
    shift = root and made_by(root.x, AddOp)
    affine = shift and as_affine(shift)
    if not affine or affine.offset.size > 1 or affine.offset <= 0:
        return None
    mean = made_by(affine.input, MeanOp)
    return (mean, float(affine.offset)) if mean and mean.option("keep_dims") and _is_square(mean.input, x) else None


def _is_square(value: SSAValue, x: SSAValue) -> bool:
    if product := made_by(value, MulOp):
        return product.lhs is product.rhs is x
    square, difference = made_by(value, SquaredDifferenceOp), made_by(x, SubOp)
    return bool(square and difference and set(square.operands) == set(difference.operands))


def find_normalizations(module: ModuleOp) -> Iterator[tuple[MulOp, SSAValue, MeanOp, float]]:
    """Each `x * rsqrt(mean(x * x) + epsilon)`, as its product, `x`, its mean and `epsilon`."""
    for product in edit.ops_in(module):
        if isinstance(product, MulOp) and is_plain(product):
            for x, factor in (product.operands, product.operands[::-1]):
                if parts := _mean_and_epsilon(factor, x):
                    yield product, x, *parts


def _in_two_stages(x: Traced, mean: MeanOp, epsilon: float) -> Traced:
    """The result is the same for any positive `gain`, so rounding that adds no error."""

    def mean_of(values: Traced) -> Traced:
        operands = [values, x.trace(mean.axis)]
        return x.trace.op("mean", operands, shape_of(mean.output.type), x.element, keep_dims=True)

    gain = (mean_of(abs(x)) + math.sqrt(epsilon)).apply("rsqrt")
    scaled = x * gain
    return scaled * (mean_of(scaled * scaled) + gain * gain * epsilon).apply("rsqrt")


@dataclass(frozen=True)
class StageNormalizationsPass(ModulePass):
    """Makes `x * rsqrt(mean(x * x) + epsilon)` first divide `x` by the root of its mean size, and then normalize that.

    Expects float IR, and gives the same values but for float rounding. Between loud and quiet audio a variance spans
    more than 16 bits can hold, but its root does not. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "stage-normalizations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product, x, mean, epsilon in find_normalizations(op):
            edit.replace(product, _in_two_stages(Trace(product)(x), mean, epsilon).value)
        erase_dead_ops(op)
