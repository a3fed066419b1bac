"""The many ops that take a part of a tensor, seen alike, and the forms that such a part can take."""

from functools import lru_cache
from math import prod
from typing import NamedTuple, cast

import numpy as np
from xdsl.ir import OpResult, SSAValue

from qopt.dialects.tensors import static_shape, tensor_type
from qopt.dialects.tfl import TflOp, constant_value, op_class
from qopt.passes.devices import integers
from qopt.passes.support.builder import Trace, Traced

SLICING = ("tfl.slice", "tfl.strided_slice", "tfl.split", "tfl.split_v", "tfl.unpack", "tfl.reverse_v2", "tfl.gather")


class Part(NamedTuple):
    """Some indices along each axis of a tensor."""

    whole: SSAValue
    ranges: tuple[range, ...]

    @property
    def dims(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], static_shape(self.whole.type))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    @property
    def cut_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.dims) if self.ranges[axis] != range(size)]

    def flat(self) -> range | None:
        """Its indices in the flattened tensor, if they rise in equal steps."""
        return _flat(self.ranges, self.dims)


@lru_cache(1024)
def _flat(ranges: tuple[range, ...], dims: tuple[int, ...]) -> range | None:
    indices = np.ravel_multi_index(np.ix_(*ranges), dims).ravel()
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    is_even = step > 0 and (np.diff(indices) == step).all()
    return range(int(indices[0]), int(indices[-1]) + 1, step) if is_even else None


def part_of(value: SSAValue) -> Part | None:
    """`value` as a fixed part of its op's operand. The two have the same elements, but may differ in shape."""
    if not isinstance(value, OpResult) or (op := cast(TflOp, value.op)).name not in SLICING:
        return None
    whole = op.operands[op.name == "tfl.split"]
    dims, shape = static_shape(whole.type), static_shape(value.type)
    constants = [constant_value(operand) for operand in op.operands if operand is not whole]
    if not dims or shape is None or any(values is None for values in constants):
        return None
    cuts = _cuts(op, value.index, dims, *(cast(np.ndarray, values).ravel().tolist() for values in constants))
    if cuts is None:
        return None
    part = Part(whole, tuple(range(size)[cuts.get(axis, slice(None))] for axis, size in enumerate(dims)))
    return part if 0 < prod(part.shape) == prod(shape) else None


def _cuts(op: TflOp, index: int, dims: tuple[int, ...], *operands: list[int]) -> dict[int, slice] | None:
    match op.name.removeprefix("tfl."), operands:
        case "slice", (begin, sizes):
            return {
                axis: slice(start, None if sizes[axis] < 0 else start + sizes[axis]) for axis, start in enumerate(begin)
            }
        case "strided_slice", _ if not any(map(op.option, ("ellipsis_mask", "new_axis_mask", "offset"))):
            return {axis: _strided_cut(op, axis, *bounds) for axis, bounds in enumerate(zip(*operands, strict=True))}
        case "split" | "split_v", (*_, [axis]):
            sizes = [(static_shape(result.type) or dims)[axis] for result in op.results]
            return {axis % len(dims): slice(sum(sizes[:index]), sum(sizes[: index + 1]))}
        case "unpack", _:
            return {op.option("axis") % len(dims): slice(index, index + 1)}
        case "gather", ([first, *rest],) if not op.option("batch_dims"):
            is_run = rest == list(range(first + 1, first + 1 + len(rest)))
            return {op.option("axis") % len(dims): slice(first, first + 1 + len(rest))} if is_run else None
        case "reverse_v2", (axes,):
            return {axis % len(dims): slice(None, None, -1) for axis in axes}
    return None


def _strided_cut(op: TflOp, axis: int, begin: int, end: int, stride: int) -> slice:
    from_start, to_end, is_index = (op.option(f"{name}_mask") >> axis & 1 for name in ("begin", "end", "shrink_axis"))
    if is_index:
        start = 0 if from_start else begin
        return slice(start, start + 1 or None)
    return slice(None if from_start else begin, None if to_end else end, stride or None)


def origin_of(value: SSAValue) -> Part:
    """`value` as a part of the earliest tensor of its rank from which it is cut."""
    shape = cast(tuple[int, ...], static_shape(value.type))
    part = part_of(value)
    if part is None or part.shape != shape:
        return Part(value, tuple(map(range, shape)))
    outer = origin_of(part.whole)
    pairs = zip(outer.ranges, part.ranges, strict=True)
    return Part(outer.whole, tuple(a[b.start : b.stop if b.stop >= 0 else None : b.step] for a, b in pairs))


def strided(x: Traced, ranges: tuple[range, ...]) -> Traced:
    shape = tuple(map(len, ranges))
    if ranges == tuple(map(range, x.dims)):
        return x
    # A negative end would count from the back, so a run down to index 0 leaves its end open.
    open_ends = sum(1 << axis for axis, run in enumerate(ranges) if run.stop < 0)
    bounds = [[run.start for run in ranges], [max(run.stop, 0) for run in ranges], [run.step for run in ranges]]
    operands = [x, *(x.trace.constant(values, np.int32) for values in bounds)]
    return x.trace.op("strided_slice", operands, shape, x.element, end_mask=open_ends)


def along(x: Traced, axis: int, start: int, stop: int) -> Traced:
    return strided(x, tuple(range(start, stop) if at == axis else range(size) for at, size in enumerate(x.dims)))


def _parts(op: TflOp, trace: Trace) -> list[tuple[Part, Traced]]:
    """Each result's part with the result, or nothing unless all are parts."""
    parts = [(part, trace(result)) for result in op.results if (part := part_of(result))]
    return parts if len(parts) == len(op.results) else []


def as_strided_slices(op: TflOp, first: Traced, *_: Traced) -> list[Traced] | None:
    parts = _parts(op, first.trace)
    return [integers.reshaped(strided(y.trace(part.whole), part.ranges), y.dims) for part, y in parts] or None


def as_flat_slices(op: TflOp, first: Traced, *_: Traced) -> list[Traced] | None:
    """STRIDED_SLICE copies a row at a time, so it does best with one long row."""
    parts = _parts(op, first.trace)
    runs = [run for part, _ in parts if (run := part.flat())]
    if not parts or len(runs) < len(parts):
        return None
    flat = integers.reshaped(first.trace(parts[0][0].whole), [prod(parts[0][0].dims)])
    return [integers.reshaped(strided(flat, (run,)), y.dims) for run, (_, y) in zip(runs, parts, strict=True)]


def as_gathers(op: TflOp, first: Traced, *_: Traced) -> list[Traced] | None:
    """GATHER starts sooner, and copies all that lies within an index at once."""
    parts, results = _parts(op, first.trace), []
    for part, y in parts:
        if len(part.cut_axes) != 1 or integers.bits(y) != 8:
            return None
        [axis] = part.cut_axes
        is_dropped = y.dims == part.shape[:axis] + part.shape[axis + 1 :]
        indices = part.ranges[axis][0] if is_dropped else list(part.ranges[axis])
        results.append(integers.reshaped(y.trace(part.whole).take(indices, axis), y.dims))
    return results or None


def as_split(op: TflOp, x: Traced) -> list[Traced]:
    """unpack(x)  becomes  reshape(split(x))"""
    axis, count = op.option("axis") % len(x.dims), len(op.results)
    parts = split(x, axis, [1] * count) if count > 1 else [x]
    return [integers.reshaped(part, x.trace(result).dims) for part, result in zip(parts, op.results, strict=True)]


def split(x: Traced, axis: int, sizes: list[int]) -> list[Traced]:
    types = [tensor_type([*x.dims[:axis], size, *x.dims[axis + 1 :]], x.element) for size in sizes]
    operands = [x.value, x.trace.constant(sizes, np.int32).value, x.trace.constant(axis, np.int32).value]
    x.trace.insert(made := op_class("tfl.split_v").build(operands, types, num_splits=len(sizes)))
    return list(map(x.trace, made.results))


def as_concatenation(op: TflOp, *parts: Traced) -> Traced:
    """pack(x, y)  becomes  concatenation(reshape(x), reshape(y))"""
    shape = parts[0].trace(op.results[0]).dims
    axis = op.option("axis") % len(shape)
    return integers.joined([integers.reshaped(x, (*shape[:axis], 1, *shape[axis + 1 :])) for x in parts], axis)
