"""`-condition-arithmetic`: of two ways to compute one thing, the one that rounding hurts less."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import FixedOutput, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine, as_unary
from qopt.passes.analysis.layers import is_plain, made_by
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.legalize.identities import static_result
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values
from qopt.passes.support.keep_float import unmarked_ops

_ONE_WINDOW = {"padding": "VALID", "depth_multiplier": 1, "stride_h": 1, "stride_w": 1}


def _factors(value: SSAValue) -> list[tuple[SSAValue, SSAValue]]:
    """The operands, both ways round, of the product that gives `value`, if nothing else uses it."""
    product = made_by(value, tfl.MulOp, used_once=True)
    return [(product.lhs, product.rhs), (product.rhs, product.lhs)] if product else []


def _is_complement(value: SSAValue, gate: SSAValue) -> bool:
    """Whether `value` is `1 - gate`."""
    affine = (op := made_by(value, TflOp)) and as_affine(op)
    return bool(affine and affine.input is gate and np.all(affine.gain == -1) and np.all(affine.offset == 1))


def _is_candidate(value: SSAValue) -> bool:
    """Whether `value` is newly computed by a layer or its activation, as a GRU's candidate is, and not old state."""
    op = edit.producer(value)
    return bool(op and (trait(op, FixedOutput) or trait(op, Weighted) or isinstance(op, tfl.ReluOp)))


def _as_increment(add: tfl.AddOp) -> Traced | None:
    """z * h + (1 - z) * n  and  n + z * (h - n)  become  h + (1 - z) * (n - h)"""
    trace = Trace(add)
    for first, second in ((add.lhs, add.rhs), (add.rhs, add.lhs)):
        for keep, old in _factors(first):
            for rate, new in _factors(second):
                is_blend = _is_complement(rate, keep) or _is_complement(keep, rate)
                if is_blend and _is_candidate(new) and not _is_candidate(old):
                    return trace(old) + trace(rate) * (trace(new) - trace(old))
            change = made_by(old, tfl.SubOp, used_once=True)
            if change and change.rhs is second and _is_candidate(second) and not _is_candidate(change.lhs):
                return trace(change.lhs) + (1 - trace(keep)) * (trace(second) - trace(change.lhs))
    return None


def _as_mean(pool: tfl.AveragePool2DOp) -> Traced | None:
    """A pool keeps its input's scale, though the mean of a whole image spans much less. MEAN rescales."""
    x, window = Trace(pool)(pool.input), (pool.option("filter_height"), pool.option("filter_width"))
    if x.shape is None or x.shape[1:3] != window or pool.option("padding") != "VALID":
        return None
    axes = x.trace.constant([1, 2], np.int32)
    return x.trace.op("mean", [x, axes], shape_of(pool.output.type), x.element, keep_dims=True)


def _as_filter(total: tfl.SumOp) -> Traced | None:
    """sum(x * taps) along one of the last two axes  becomes  a depthwise convolution, which rounds no product"""
    shape, axes = static_result(total), constant_value(total.axes)
    for signal, factor in _factors(total.input):
        x, taps = Trace(total)(signal), float_values(factor)
        if shape is None or axes is None or axes.size != 1 or taps is None or signal.type != total.input.type:
            continue
        axis = axes.item() % len(x.dims) - len(x.dims)
        if len(x.dims) < 2 or axis < -2 or taps.shape[-2:] != x.dims[-2:] or taps.size != prod(x.dims[-2:]):
            continue
        x, taps = x.swapaxes(axis, -2), taps.swapaxes(axis, -2)
        batch, (length, depth) = prod(x.dims[:-2]), x.dims[-2:]
        constants = (x.trace.constant(c, np.float32) for c in (taps.reshape(1, length, 1, depth), np.zeros(depth)))
        operands = [x.reshape([batch, length, 1, depth]), *constants]
        return x.trace.op("depthwise_conv_2d", operands, [batch, 1, 1, depth], x.element, **_ONE_WINDOW).reshape(shape)
    return None


def _as_power(value: SSAValue) -> tuple[SSAValue, float] | None:
    """The base and exponent, if `value` is used once and is a power of something that cannot be negative."""
    if root := made_by(value, tfl.SqrtOp, used_once=True):
        return root.x, 0.5
    power = made_by(value, tfl.PowOp, used_once=True)
    exponent = float_values(power.rhs) if power and as_unary(power) else None
    return (power.lhs, exponent.item()) if power and exponent is not None and exponent.item() % 1 else None


def _quotients(op: tfl.DivOp | tfl.MulOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    """The numerator and denominator of `x / y` or `x * (1 / y)`."""
    if isinstance(op, tfl.DivOp):
        yield op.lhs, op.rhs
        return
    for x, factor in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        if (reciprocal := made_by(factor, tfl.DivOp, used_once=True)) and np.all(float_values(reciprocal.lhs) == 1):
            yield x, reciprocal.rhs


def _over_power(op: tfl.DivOp | tfl.MulOp) -> Traced | None:
    """x / y ** p  becomes  x * rsqrt(y), or  x * y ** (-p / 2) * y ** (-p / 2), whose factor spans half the decibels"""
    for numerator, denominator in _quotients(op):
        if float_values(numerator) is None and (power := _as_power(denominator)):
            trace = Trace(op)
            x, y, exponent = trace(numerator), trace(power[0]), power[1]
            if exponent == 0.5:
                return x * y.apply("rsqrt")
            gain = trace.op("pow", [y, trace.constant(-exponent / 2, np.float32)], y.shape, y.element)
            return x * gain * gain
    return None


_RULES: dict[type[TflOp], Callable[..., Traced | None]] = {
    tfl.AddOp: _as_increment,
    tfl.AveragePool2DOp: _as_mean,
    tfl.SumOp: _as_filter,
    tfl.MulOp: _over_power,
    tfl.DivOp: _over_power,
}


@dataclass(frozen=True)
class ConditionArithmeticPass(ModulePass):
    """Rewrites float ops into forms that give the same values but lose less once they are integer.

    A gated update, as in a GRU, becomes an increment to the old state, so that the state is rounded once a step and
    not three times. An average pool over a whole image becomes a mean, and a sum of products with constant taps a
    depthwise convolution. A division by a root, as in a running normalization, becomes a product with a negative
    power. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "condition-arithmetic"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in unmarked_ops(op):
            if type(inner) in _RULES and is_plain(inner) and is_float(inner.results[0].type):
                better = _RULES[type(inner)](inner)
                if better is not None and better.value.type == inner.results[0].type:
                    edit.replace(inner, better.value)
        erase_dead_ops(op)
