"""Ops in terms of others that have more integer kernels. A rule gives None where it does not apply."""

import operator
from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np
from xdsl.dialects.builtin import i1

from qopt.dialects.tensors import element_type, is_float, shape_of, static_shape
from qopt.dialects.tfl import TflOp, constant_value
from qopt.passes.support.builder import Traced

Rule = Callable[..., Traced | None]
"""Takes an op and its operands."""

_MOST_SUMMED, _MOST_PICKED = 1024, 64
_LEAST_SQUARED_NORM = 1e-12


def static_result(op: TflOp) -> tuple[int, ...] | None:
    """The shape of the result, if that and all the operands' shapes are static."""
    shapes = [static_shape(value.type) for value in (*op.operands, *op.results)]
    return None if None in shapes else shapes[-1]


def _squared_difference(op: TflOp, x: Traced, y: Traced) -> Traced:
    difference = x - y
    return difference * difference


def _div(op: TflOp, x: Traced, y: Traced) -> Traced | None:
    """A number over a tensor is left to a look-up table."""
    if (divisor := constant_value(y.value)) is not None:
        return x * (1 / divisor) if divisor.all() else None
    numerator = constant_value(x.value)
    if numerator is not None and numerator.size == 1 and y.shape == shape_of(op.results[0].type):
        return None
    return x * (1 / y)


def _pow(op: TflOp, x: Traced, y: Traced) -> Traced | None:
    exponent = constant_value(y.value)
    return x * x if exponent is not None and exponent.size == 1 and exponent.item() == 2 else None


def _prelu(op: TflOp, x: Traced, alpha: Traced) -> Traced:
    return x.at_least(0) + x.at_most(0) * alpha


def _select(op: TflOp, condition: Traced, x: Traced, y: Traced) -> Traced | None:
    if condition.shape is None or x.shape is None:
        return None
    if len(condition.shape) == 1 < len(x.shape):  # It picks whole rows.
        condition = condition.reshape([-1] + [1] * (len(x.shape) - 1))
    return x.where(condition, y)


def _cast(op: TflOp, x: Traced) -> Traced | None:
    if x.element == i1:
        return x.trace.constant(1, np.float32).where(x, 0)
    if element_type(op.results[0].type) == i1 and is_float(x.value.type):
        return x.trace.op("not_equal", [x, x.trace.constant(0, np.float32)], x.shape, i1)
    return x if x.value.type == op.results[0].type else None


def _one_hot(op: TflOp, indices: Traced, depth: Traced, on: Traced, off: Traced) -> Traced | None:
    if (shape := static_result(op)) is None:
        return None
    axis = op.option("axis") % len(shape)
    classes = np.arange(shape[axis]).reshape([-1] + [1] * (len(shape) - 1 - axis))
    return on.where(indices.reshape([*shape[:axis], 1, *shape[axis + 1 :]]) == classes, off)


def _l2_pool(op: TflOp, x: Traced) -> Traced:
    mean = x.trace.op("average_pool_2d", [x * x], shape_of(op.results[0].type), x.element, **op.properties)
    return mean.apply("sqrt")


def _l2_normalization(op: TflOp, x: Traced) -> Traced | None:
    return x * (x * x).reduce("sum", -1).at_least(_LEAST_SQUARED_NORM).apply("rsqrt") if x.shape else None


def _log_softmax(op: TflOp, x: Traced) -> Traced | None:
    if not x.shape:
        return None
    below_peak = x - x.reduce("reduce_max", -1)
    return below_peak - below_peak.apply("exp").reduce("sum", -1).apply("log")


def _reduce_max(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    """A max pool along each axis in turn."""
    shape, listed = static_result(op), constant_value(axes.value)
    if shape is None or listed is None:
        return None
    sizes = list(x.dims)
    for axis in {axis % len(sizes) for axis in listed.ravel().tolist()}:
        before, width, after = prod(sizes[:axis]), sizes[axis], prod(sizes[axis + 1 :])
        x = x.reshape([1, before, width, after]).row_maxima()
        sizes[axis] = 1
    return x.reshape(shape)


def _reduce_min(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    greatest = _reduce_max(op, x * -1, axes)
    return greatest and greatest * -1


def _reduce_prod(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    shape, listed = static_result(op), constant_value(axes.value)
    if shape is None or listed is None or max(x.dims[axis] for axis in listed.flat) > _MOST_PICKED:
        return None
    for axis in {axis % len(x.dims) for axis in listed.ravel().tolist()}:
        x = reduce(operator.mul, (x.part(axis, index, index + 1) for index in range(x.dims[axis])))
    return x.reshape(shape)


def _cumsum(op: TflOp, x: Traced, axis: Traced) -> Traced | None:
    """A triangle of ones, applied along the axis."""
    along = constant_value(axis.value)
    if along is None or static_result(op) is None or (size := x.dims[along.item()]) > _MOST_SUMMED:
        return None
    triangle = np.tri(size, k=-1 if op.option("exclusive") else 0, dtype=np.float32)
    moved = x.swapaxes(along.item(), -1).dense(triangle.T if op.option("reverse") else triangle)
    return moved.swapaxes(along.item(), -1)


def tile(op: TflOp, x: Traced, multiples: Traced) -> Traced | None:
    counts = constant_value(multiples.value)
    if counts is None or x.shape is None or not counts.all():
        return None
    for axis, count in enumerate(counts.tolist()):
        x = x.trace.concatenate([x] * count, axis)
    return x


def gather(op: TflOp, x: Traced, indices: Traced) -> Traced | None:
    """A slice for one run-time index, or for each of a few constant ones."""
    if (shape := static_result(op)) is None or op.option("batch_dims"):
        return None
    axis, places = op.option("axis") % len(x.dims), constant_value(indices.value)
    if places is not None and 0 < places.size <= _MOST_PICKED:
        return x.picked(axis, places.ravel().tolist()).reshape(shape)
    if prod(indices.dims) != 1:
        return None
    begin = indices.astype(np.int32).reshape([1]) * np.eye(len(x.dims))[axis]
    return x.block(begin, [1 if position == axis else size for position, size in enumerate(x.dims)]).reshape(shape)


def _embedding_lookup(op: TflOp, indices: Traced, table: Traced) -> Traced | None:
    return table.take(indices, 0) if table.shape and indices.shape else None


def _mirror_pad(op: TflOp, x: Traced, margins: Traced) -> Traced | None:
    widths = constant_value(margins.value)
    if widths is None or static_result(op) is None or widths.max() > _MOST_PICKED:
        return None
    for axis, width in enumerate(widths.tolist()):
        x = x.picked(axis, np.pad(np.arange(x.dims[axis]), width, op.option("mode").lower()).tolist())
    return x


def _fill(op: TflOp, dims: Traced, value: Traced) -> Traced:
    return value.trace.op("broadcast_to", [value, dims], shape_of(op.results[0].type), value.element)


def _space_to_depth(op: TflOp, x: Traced) -> Traced | None:
    if (shape := static_result(op)) is None:
        return None
    (batch, height, width, depth), block = shape, op.option("block_size")
    return x.reshape([batch * height, block, width, depth // block]).swapaxes(1, 2).reshape(shape)


def _depth_to_space(op: TflOp, x: Traced) -> Traced | None:
    if (shape := static_result(op)) is None:
        return None
    (batch, height, width, depth), block = x.dims, op.option("block_size")
    return x.reshape([batch * height, width, block, depth // block]).swapaxes(1, 2).reshape(shape)


CHEAP: dict[str, Rule] = {
    "tfl.square": lambda op, x: x * x,
    "tfl.squared_difference": _squared_difference,
    "tfl.neg": lambda op, x: x * -1,
    "tfl.zeros_like": lambda op, x: x * 0,
    "tfl.add_n": lambda op, *terms: reduce(operator.add, terms),
    "tfl.relu_n1_to_1": lambda op, x: x.clip(-1, 1),
    "tfl.relu_0_to_1": lambda op, x: x.clip(0, 1),
    "tfl.div": _div,
    "tfl.pow": _pow,
    "tfl.prelu": _prelu,
    "tfl.select": _select,
    "tfl.cast": _cast,
    "tfl.one_hot": _one_hot,
    "tfl.l2_pool_2d": _l2_pool,
    "tfl.reduce_max": _reduce_max,
    "tfl.cumsum": _cumsum,
    "tfl.tile": tile,
    "tfl.gather": gather,
    "tfl.fill": _fill,
    "tfl.space_to_depth": _space_to_depth,
    "tfl.depth_to_space": _depth_to_space,
}
"""Worth using as soon as one of the widths that the op may get has no kernel."""

COSTLY: dict[str, Rule] = {
    "tfl.l2_normalization": _l2_normalization,
    "tfl.log_softmax": _log_softmax,
    "tfl.reduce_min": _reduce_min,
    "tfl.reduce_prod": _reduce_prod,
    "tfl.embedding_lookup": _embedding_lookup,
    "tfl.mirror_pad": _mirror_pad,
}
"""Slower than the op's own kernel, or coarser at 8 bits, and so only for when no width has one."""
