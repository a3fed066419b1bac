"""Ops in terms of others that have more integer kernels. A rule gives None where it does not apply."""

import operator
from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np
from xdsl.dialects.builtin import i1

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.passes.support.tracing import Traced

_MOST_SUMMED = 1024


def _squared(x: Traced) -> Traced:
    return x * x


def _div(op: TflOp, x: Traced, y: Traced) -> Traced | None:
    if (divisor := constant_value(y.value)) is not None:
        return x * (1 / divisor) if divisor.all() else None
    numerator = constant_value(x.value)
    return None if numerator is not None and numerator.size == 1 else x * (1 / y)


def _pow(op: TflOp, x: Traced, y: Traced) -> Traced | None:
    exponent = constant_value(y.value)
    return x * x if exponent is not None and exponent.size == 1 and exponent.item() == 2 else None


def _prelu(op: TflOp, x: Traced, alpha: Traced) -> Traced:
    return np.maximum(x, 0) + np.minimum(x, 0) * alpha


def _select(op: TflOp, condition: Traced, x: Traced, y: Traced) -> Traced | None:
    if condition.shape is None or x.shape is None:
        return None
    if len(condition.shape) == 1 < len(x.shape):  # It picks whole rows.
        condition = condition.reshape([-1] + [1] * (len(x.shape) - 1))
    return x.where(condition, y)


def _cast(op: TflOp, x: Traced) -> Traced | None:
    if x.element != i1:
        return x if x.value.type == op.results[0].type else None
    one, zero = (x.trace.constant(value, np.float32) for value in (1, 0))
    return x.trace.op("select_v2", [x, one, zero], x.shape, one.element)


def _zeros_like(op: TflOp, x: Traced) -> Traced:
    return x * 0


def _tile(op: TflOp, x: Traced, multiples: Traced) -> Traced | None:
    counts = constant_value(multiples.value)
    if counts is None or x.shape is None or not counts.all():
        return None
    for axis, count in enumerate(counts.tolist()):
        x = x.trace.concatenate([x] * count, axis)
    return x


def _gather(op: TflOp, x: Traced, index: Traced) -> Traced | None:
    """One index picks a slice."""
    shape = shape_of(op.results[0].type)
    if not x.shape or shape is None or -1 in x.shape or index.shape is None or prod(index.shape) != 1:
        return None
    axis, trace = op.option("axis") % len(x.shape), x.trace
    begin = index.astype(np.int32).reshape([1]) * np.eye(len(x.shape))[axis]
    size = [1 if position == axis else size for position, size in enumerate(x.shape)]
    return trace.op("slice", [x, begin, trace.constant(size, np.int32)], size, x.element).reshape(shape)


def _cumsum(op: TflOp, x: Traced, axis: Traced) -> Traced | None:
    """A triangle of ones, applied along the axis."""
    along = constant_value(axis.value)
    if along is None or not x.shape or -1 in x.shape or (size := x.shape[along.item()]) > _MOST_SUMMED:
        return None
    triangle = np.tri(size, k=-bool(op.option("exclusive")), dtype=np.float32)
    last = len(x.shape) - 1
    moved = x.swapaxes(along.item(), last).dense(triangle.T if op.option("reverse") else triangle)
    return moved.swapaxes(along.item(), last)


IDENTITIES: dict[str, Callable[..., Traced | None]] = {
    "tfl.square": lambda op, x: _squared(x),
    "tfl.squared_difference": lambda op, x, y: _squared(x - y),
    "tfl.neg": lambda op, x: x * -1,
    "tfl.add_n": lambda op, *terms: reduce(operator.add, terms),
    "tfl.relu_n1_to_1": lambda op, x: x.clip(-1, 1),
    "tfl.relu_0_to_1": lambda op, x: x.clip(0, 1),
    "tfl.div": _div,
    "tfl.pow": _pow,
    "tfl.prelu": _prelu,
    "tfl.select": _select,
    "tfl.cast": _cast,
    "tfl.zeros_like": _zeros_like,
    "tfl.tile": _tile,
    "tfl.gather": _gather,
    "tfl.cumsum": _cumsum,
}
