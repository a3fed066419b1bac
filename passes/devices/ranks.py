"""Ops in terms of ops on fewer axes: four at most."""

from itertools import groupby
from math import prod

import numpy as np

from qopt.dialects.tfl import TflOp, constant_value
from qopt.passes.devices.integers import again, bits, reshaped, size
from qopt.passes.support.builder import Traced

_MOST_INDICES = 256


def transpose(op: TflOp, x: Traced, permutation: Traced) -> Traced | None:
    """Brings one run of axes into place at a time."""
    listed = constant_value(permutation.value)
    if listed is None:
        return None
    sizes = x.dims
    wanted = [axis for axis in (listed % len(sizes)).tolist() if sizes[axis] > 1]
    order = sorted(wanted)
    for place in range(len(wanted)):
        start = stop = order.index(wanted[place])
        if start == place:
            continue
        while stop < len(order) and order[stop] == wanted[place + stop - start]:
            stop += 1
        runs = order[:place], order[place:start], order[start:stop], order[stop:]
        x = reshaped(x, [prod(sizes[axis] for axis in run) for run in runs]).swapaxes(1, 2)
        order = runs[0] + runs[2] + runs[1] + runs[3]
    return reshaped(x, x.trace(op.results[0]).dims)


def transpose_as_gather(op: TflOp, x: Traced, permutation: Traced) -> Traced | None:
    """A small tensor's elements are picked one by one sooner than several ops start."""
    listed, count = constant_value(permutation.value), prod(x.dims)
    if listed is None or bits(x) != 8 or count > _MOST_INDICES:
        return None
    return x.reshape([count]).take(np.arange(count).reshape(x.dims).transpose(listed), 0)


def pad(op: TflOp, x: Traced, margins: Traced, *value: Traced) -> Traced | None:
    """Pads one axis at a time."""
    widths, sizes = constant_value(margins.value), list(x.dims)
    if widths is None:
        return None
    for axis, (before, after) in enumerate(widths.tolist()):
        if before or after:
            x = reshaped(x, [prod(sizes[:axis]), sizes[axis], prod(sizes[axis + 1 :])])
            sizes[axis] += before + after
            middle = x.trace.constant([[0, 0], [before, after], [0, 0]], np.int32)
            x = again(op, [x, middle, *value], [x.dims[0], sizes[axis], x.dims[2]])
    return reshaped(x, sizes)


def _repeated(x: Traced, dims: tuple[int, ...], leading: tuple[int, ...]) -> Traced:
    """`x`, of shape `dims`, broadcast along its leading axes, one at a time."""
    for axis, count in enumerate(leading):
        if count != dims[axis]:
            before, after = prod(leading[:axis]), prod(dims[axis + 1 :])
            operands = [reshaped(x, [before, 1, after]), x.trace.constant([before, count, after], np.int32)]
            x = x.trace.op("broadcast_to", operands, [before, count, after], x.element)
    return x


def _merged(x: Traced, y: Traced, shape: tuple[int, ...], kept: int, most: int) -> list[Traced]:
    """Both operands, with at most `most` axes before the last `kept`. Neighbours that broadcast alike become one."""
    count = len(shape) - kept
    padded = [(1,) * (len(shape) - len(z.dims)) + z.dims for z in (x, y)]
    axes = [axis for axis in range(count) if shape[axis] > 1]
    runs = [list(run) for _, run in groupby(axes, lambda axis: np.sign(padded[0][axis] - padded[1][axis]))]
    operands = []
    for z, dims in zip((x, y), padded, strict=True):
        if len(runs) <= most:
            operands.append(reshaped(z, [*(prod(dims[axis] for axis in run) for run in runs), *dims[count:]]))
        else:
            operands.append(reshaped(_repeated(z, dims, shape[:count]), [prod(shape[:count]), *dims[count:]]))
    return operands


def elementwise(op: TflOp, x: Traced, y: Traced) -> Traced:
    shape = x.trace(op.results[0]).dims
    x, y = _merged(x, y, shape, kept=0, most=4)
    return reshaped(again(op, [x, y], np.broadcast_shapes(x.dims, y.dims)), shape)


def softmax(op: TflOp, x: Traced) -> Traced:
    return reshaped(again(op, [rows := x.reshape([size(x.dims[:-1]), x.dims[-1]])], rows.dims), x.dims)


def batch_matmul(op: TflOp, x: Traced, y: Traced) -> Traced:
    shape = x.trace(op.results[0]).dims
    x, y = _merged(x, y, shape, kept=2, most=2)
    return reshaped(again(op, [x, y], [*np.broadcast_shapes(x.dims[:-2], y.dims[:-2]), *shape[-2:]]), shape)
