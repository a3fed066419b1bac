"""`-condition-arithmetic`: of two ways to compute one thing, the one that rounding hurts less."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import FixedOutput, Weighted, trait
from qopt.passes.analysis.affine_ops import as_affine, as_unary
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.legalize.identities import static_result
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values

_ONE_WINDOW = {"padding": "VALID", "depth_multiplier": 1, "stride_h": 1, "stride_w": 1}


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
                is_blend = _is_complement(rate, keep) or _is_complement(keep, rate)
                if is_blend and _is_candidate(new) > _is_candidate(old):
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


def _as_filter(total: TflOp) -> Traced | None:
    """sum(x * taps) along one of the last two axes  becomes  a depthwise convolution, which rounds no product"""
    shape, axes = static_result(total), constant_value(total.operands[1])
    for signal, factor in _operands(total.operands[0], "tfl.mul"):
        x, taps = Trace(total)(signal), float_values(factor)
        if shape is None or axes is None or axes.size != 1 or taps is None or signal.type != total.operands[0].type:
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
    op = edit.producer(value)
    if op is None or not value.has_one_use() or not _is_plain(op):
        return None
    if op.name == "tfl.sqrt":
        return op.operands[0], 0.5
    exponent = float_values(op.operands[1]) if op.name == "tfl.pow" and as_unary(op) else None
    return (op.operands[0], exponent.item()) if exponent is not None and exponent.item() % 1 else None


def _over_power(op: TflOp) -> Traced | None:
    """x / y ** p  becomes  x * rsqrt(y), or  x * y ** (-p / 2) * y ** (-p / 2), whose factor spans half the decibels"""
    quotients = [(op.operands[0], op.operands[1])] if op.name == "tfl.div" else []
    for x, factor in (op.operands, op.operands[::-1]) if op.name == "tfl.mul" else ():
        quotients += [(x, y) for one, y in islice(_operands(factor, "tfl.div"), 1) if np.all(float_values(one) == 1)]
    for numerator, denominator in quotients:
        if float_values(numerator) is None and (power := _as_power(denominator)):
            trace = Trace(op)
            x, y, exponent = trace(numerator), trace(power[0]), power[1]
            if exponent == 0.5:
                return x * y.apply("rsqrt")
            gain = trace.op("pow", [y, trace.constant(-exponent / 2, np.float32)], y.shape, y.element)
            return x * gain * gain
    return None


_RULES = {
    "tfl.add": _as_increment,
    "tfl.average_pool_2d": _as_mean,
    "tfl.sum": _as_filter,
    "tfl.mul": _over_power,
    "tfl.div": _over_power,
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
        for inner in edit.ops_in(op):
            if inner.name in _RULES and _is_plain(inner) and is_float(inner.results[0].type):
                better = _RULES[inner.name](cast(TflOp, inner))
                if better is not None and better.value.type == inner.results[0].type:
                    edit.replace(inner, better.value)
        erase_dead_ops(op)
