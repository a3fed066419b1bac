"""Ops that came to TFLite Micro lately, in terms of ops that it has had for years."""

import numpy as np
from xdsl.dialects.builtin import i1

from qopt.dialects.tensors import element_for
from qopt.dialects.tfl import TflOp, constant_value
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.devices import integers, loops, slices
from qopt.passes.support.builder import Traced


def update_slice(op: TflOp, x: Traced, update: Traced, start: Traced) -> Traced | None:
    if x.dims == update.dims:
        # Such an update serves as a copy that XNNPACK cannot see through. It leaves SPLIT_V alone too.
        return slices.split(update, 0, [x.dims[0]])[0] if x.dims and x.element != i1 else update
    if (axis := _collected_axis(op)) is not None:
        # By the last turn every slice has been shifted to its place.
        return x.trace.concatenate([slices.along(x, axis, update.dims[axis], x.dims[axis]), update], axis)
    room, fixed = np.subtract(x.dims, update.dims), constant_value(start.value)
    if fixed is not None:
        return _update_at(x, update, fixed.clip(0, room).tolist())
    if x.element in (i1, element_for(np.dtype(np.int32))) or start.element != element_for(np.dtype(np.int32)):
        return None
    # A window of the size of `x` slides over the update, padded on every side, and over a mask of it.
    margins = np.stack([room, room], 1)
    mask = np.pad(np.ones(np.where(room > 0, update.dims, 1), bool), margins)
    begin = (start * -1 + room).at_least(0).at_most(room)
    is_updated = x.trace.constant(mask).block(begin, np.where(room > 0, x.dims, 1).tolist())
    if any(size > 1 and spare for size, spare in zip(update.dims, room, strict=True)):
        shape = (update.dims + 2 * room).tolist()
        padded = x.trace.op("pad", [update, x.trace.constant(margins, np.int32)], shape, x.element)
        update = padded.block(begin, x.dims)
    return update.where(is_updated, x)


def _collected_axis(op: TflOp) -> int | None:
    loop = loops.loop_around(op)
    if loop is None or (turns := loops.turns(loop)) is None:
        return None
    return next((axis for update, axis in loops.collections(loop, turns).values() if update is op), None)


def _update_at(x: Traced, update: Traced, start: list[int], axis: int = 0) -> Traced:
    if x.dims == update.dims:
        return update
    first, last, size = start[axis], start[axis] + update.dims[axis], x.dims[axis]
    inner = [*x.dims[:axis], last - first, *x.dims[axis + 1 :]]
    is_whole = tuple(inner) == update.dims
    parts = [update if is_whole else _update_at(slices.along(x, axis, first, last), update, start, axis + 1)]
    if first:
        parts.insert(0, slices.along(x, axis, 0, first))
    if last < size:
        parts.append(slices.along(x, axis, last, size))
    return x.trace.concatenate(parts, axis)


def reduce_min(op: TflOp, x: Traced, axes: Traced) -> Traced:
    negative, shape = integers.negated(x), x.trace(op.results[0]).dims
    return integers.negated(x.trace.op("reduce_max", [negative, axes], shape, negative.element, **op.properties))


def reduce_all(op: TflOp, x: Traced, axes: Traced) -> Traced:
    """All hold if the greatest count of failures is zero."""
    trace, shape = x.trace, x.trace(op.results[0]).dims
    zero, one = (integers.constant(trace, n, QuantParams(Storage.of(8), (0.5,), (0,))) for n in (0, 1))
    failures = trace.op("reduce_max", [zero.where(x, one), axes], shape, zero.element, **op.properties)
    return trace.op("equal", [failures, zero], shape, i1)
