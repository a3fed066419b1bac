"""Which kernel an op runs on, and how often that kernel's loops turn. Measured figures are polynomials in these."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_size, element_type, is_absent, is_float, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import Pointwise, Weighted
from qopt.targets.cost import elements

Counts = dict[str, int]


class Workload(NamedTuple):
    operator: str
    type: str
    """Of its activations: `i8`, `i16`, `i32` or `f32`."""
    variant: str
    """Names the path that kernels take for this form of the op. Empty if there is only one."""
    counts: Counts

    @property
    def kernel(self) -> str:
        return f"{self.operator} {self.type} {self.variant}".strip()


def workload(op: TflOp, bits: int | None = None) -> Workload:
    """`bits` is the width that the op's float tensors are going to have."""
    name = op.name.removeprefix("tfl.")
    data = _data(op, name)
    if data is None:
        return Workload(name, "i8", "", {})
    type_ = f"i{bits}" if bits and is_float(data.type) else _type_name(data)
    size = max(int(type_[1:]) // 8, 1)
    if _COUNTERS.get(name) is _binary or name == "select_v2":  # Any operand may be the one that is broadcast.
        data = op.results[0]
    tensors = [value for value in (*op.operands, *op.results) if not is_absent(value)]
    counts = {"tensors": len(tensors), "rank": len(dims(data)), "inputs": elements(data)}
    counts["outputs"] = sum(map(elements, op.results))
    variant, particular = _COUNTERS.get(name, _copies_all)(op, size)
    return Workload(name, type_, variant, counts | particular)


def dims(value: SSAValue) -> tuple[int, ...]:
    """A dynamic dimension counts as one."""
    return tuple(map(abs, shape_of(value.type) or ()))


def byte_size(value: SSAValue) -> int:
    params = params_of(value.type)
    return elements(value) * (params.storage.dtype.itemsize if params else element_size(element_type(value.type)))


def _data(op: Operation, name: str) -> SSAValue | None:
    if name in ("read_variable", "fill"):
        return op.results[0]
    position = {"split": 1, "assign_variable": 1, "select_v2": 1, "embedding_lookup": 1, "transpose_conv": 2}
    return op.operands[position.get(name, 0)] if op.operands else None


def _type_name(value: SSAValue) -> str:
    return "f32" if is_float(value.type) else f"i{8 * byte_size(value) // max(elements(value), 1) or 8}"


def _unrolled(name: str, count: int, *blocks: int) -> Counts:
    """A loop that takes the largest blocks first. `depth/4` counts its turns of four, and `depth%4` the leftovers."""
    counts, left = {name: count}, count
    for block in blocks:
        counts[f"{name}/{block}"], left = divmod(left, block)
        counts[f"{name}%{block}"] = left
    return counts


def _matrix(rows: int, channels: int, depth: int) -> Counts:
    vectors = {"vectors": -(-depth // 16), "half_vectors": -(-depth // 8), "channels%3": channels % 3}
    vectors["long_depth"] = max(depth - 512, 0)  # From there on, int16 sums take 64 bits.
    return (
        _unrolled("rows", rows, 4, 2) | _unrolled("channels", channels, 2) | _unrolled("depth", depth, 16, 4) | vectors
    )


def _runs(count: int, length: int) -> Counts:
    """So many calls of memcpy, of so many bytes each."""
    return {"runs": count} | _unrolled("bytes", length, 64, 16, 4) | {"unaligned": length % 4 != 0}


def _padded(value: SSAValue, rank: int = 4) -> tuple[int, ...]:
    return ((1,) * rank + dims(value))[-rank:]


def _with_weights(variant: str, weights: SSAValue) -> str:
    params = params_of(weights.type)
    return f"{variant} int4".strip() if params and params.storage.bits <= 4 else variant


def _fully_connected(op: TflOp, size: int) -> tuple[str, Counts]:
    (channels, depth), params = _padded(op.operands[1], 2), params_of(op.operands[1].type)
    variant = "as_convolution" if size == 1 and len(dims(op.results[0])) > 2 and depth % 4 == 0 else ""
    counts = _matrix(elements(op.results[0]) // max(channels, 1), channels, depth)
    return _with_weights(variant, op.operands[1]), counts | {"per_channel": not params or len(params.scales) > 1}


def _has_wide_bias(op: TflOp) -> bool:
    params = params_of(op.operands[-1].type)
    return params is not None and params.storage.bits == 64


def _conv_2d(op: TflOp, size: int) -> tuple[str, Counts]:
    channels, height, width, inner = _padded(op.operands[1])
    _, input_height, _, input_channels = _padded(op.operands[0])
    stride = op.option("stride_w")
    if height == width == 1 and inner == input_channels:
        variant = "pointwise" if stride == op.option("stride_h") == 1 else "strided"
    elif input_height == height == op.option("dilation_w_factor") == 1 and stride * inner % 4 == 0:
        variant = "row"
    else:
        variant = ""
    if size == 2:
        variant = "wide_bias" if _has_wide_bias(op) else ""
    elif inner != input_channels:
        variant = "grouped"
    counts = _matrix(elements(op.results[0]) // max(channels, 1), channels, height * width * inner)
    if variant == "strided":  # Each line of the image is a matrix of its own.
        batch, lines, columns, _ = _padded(op.results[0])
        counts |= {name: batch * lines * count for name, count in _unrolled("rows", columns, 4, 2).items()}
        counts["planes"] = batch * lines
    return _with_weights(variant, op.operands[1]), counts | _window(op, height, width) | {
        "tap_depth": inner,
        "groups": input_channels // max(inner, 1),
    }


def _window(op: TflOp, height: int, width: int) -> Counts:
    """`inside` counts the taps, of all positions together, that do not fall on padding; `inside_lines` their lines."""
    ends = (op.results[0], op.operands[2]) if op.name == "tfl.transpose_conv" else (op.operands[0], op.results[0])
    inside, (batch, *sizes, _), (_, *positions, _) = [], *map(_padded, ends)
    for axis, taps, size, count in zip("hw", (height, width), sizes, positions, strict=True):
        stride, dilation = op.option(f"stride_{axis}"), op.option(f"dilation_{axis}_factor") or 1
        inside.append(_taps_inside(size, count, stride, taps, dilation))
    counts = {"inside": batch * prod(inside), "inside_lines": batch * inside[0] * positions[1]}
    return counts | {"taps": height * width, "height": height}


@cache
def _taps_inside(size: int, positions: int, stride: int, taps: int, dilation: int) -> int:
    places = np.arange(positions)[:, None] * stride + np.arange(taps) * dilation
    places -= max(int(places.max(initial=0)) + 1 - size, 0) // 2
    return int(((places >= 0) & (places < size)).sum())


def _depthwise_conv_2d(op: TflOp, size: int) -> tuple[str, Counts]:
    _, height, width, channels = _padded(op.operands[1])
    batch, _, _, input_channels = _padded(op.operands[0])
    is_dilated = op.option("dilation_h_factor") * op.option("dilation_w_factor") > 1
    multiplier = channels // max(input_channels, 1)
    if size == 1 and multiplier > 1:
        in_quads = multiplier % 4 == 0 and batch == 1 and not is_dilated
        variant = ("one_input" if input_channels == 1 else "multiplied") + ("_quads" if in_quads else "")
    elif input_channels != channels or is_dilated or (batch > 1 and size == 1):
        variant = "general"
    else:
        variant = "3x3" if height == width == 3 and size == 1 else ""
    counts = _unrolled("rows", elements(op.results[0]) // max(channels, 1), 4) | _unrolled("channels", channels, 4)
    blocks = {"quads": -(-channels // 4), "vectors": -(-channels // 16), "blocks": -(-channels // 124)}
    return _with_weights(variant, op.operands[1]), counts | blocks | _window(op, height, width)


def _transpose_conv(op: TflOp, size: int) -> tuple[str, Counts]:
    channels, height, width, depth = _padded(op.operands[1])
    is_reversed = size == 1 and depth > 16 and max(op.option("stride_h"), op.option("stride_w")) <= 2
    pixels = {"rows": elements(op.operands[2]) // max(depth, 1), "pixels": elements(op.results[0]) // max(channels, 1)}
    stride_h, stride_w = op.option("stride_h"), op.option("stride_w")
    band = max(height, stride_h) * ((_padded(op.operands[2])[2] - 1) * stride_w + max(width, stride_w))
    window = _window(op, height, width) | {"band": band}
    counts = pixels | window | _unrolled("depth", depth, 4) | {"channels": channels, "vectors": -(-depth // 16)}
    return "as_convolution" if is_reversed else "", counts


def _batch_matmul(op: TflOp, size: int) -> tuple[str, Counts]:
    channels, depth = _padded(op.results[0])[-1], _padded(op.operands[0])[-2 if op.option("adj_x") else -1]
    left, right = (elements(value) for value in op.operands)
    copied = left * bool(op.option("adj_x")) + right * (not op.option("adj_y"))
    transposed = copied - right * (not op.option("adj_y") and constant_value(op.operands[1]) is not None)
    counts = _matrix(elements(op.results[0]) // max(channels, 1), channels, depth)
    return "", counts | {"copied": copied, "transposed": transposed}


def _pool(op: TflOp, size: int) -> tuple[str, Counts]:
    channels = _padded(op.results[0])[-1]
    counts = {"rows": elements(op.results[0]) // max(channels, 1), "quads": -(-channels // 4)}
    counts |= _unrolled("channels", channels, 4) | {"vectors": -(-channels // 16)}
    return "", counts | _window(op, op.option("filter_height"), op.option("filter_width"))


def _lstm(op: TflOp, size: int) -> tuple[str, Counts]:
    depth, channels = _padded(op.operands[0])[-1], _padded(op.results[0])[-1]
    counts = _matrix(elements(op.operands[0]) // max(depth, 1), channels, depth)
    return "", counts | {"state": elements(op.operands[18]), "hidden": channels, "hidden_vectors": -(-channels // 16)}


def _svdf(op: TflOp, size: int) -> tuple[str, Counts]:
    (filters, depth), memory = _padded(op.operands[1], 2), _padded(op.operands[2])[-1]
    return "", _matrix(_padded(op.operands[0], 2)[0], filters, depth) | {
        "memory": memory,
        "state": elements(op.operands[4]),
    }


def _binary(op: TflOp, size: int) -> tuple[str, Counts]:
    shapes = [_padded(value, 8) for value in op.operands]
    if shapes[0] == shapes[1]:
        is_alike = dims(op.operands[0]) == dims(op.operands[1])
        stored = sum(byte_size(value) for value in op.operands if constant_value(value) is not None)
        return "" if is_alike else "two_ranks", _unrolled("outputs", elements(op.results[0]), 4) | {"stored": stored}
    # The innermost loop spans the last axes that are broadcast alike.
    axes = [(max(a, b), np.sign(a - b)) for a, b in zip(*shapes, strict=True) if max(a, b) > 1][::-1]
    inner = 1
    for length, kind in axes:
        if kind != axes[0][1]:
            break
        inner *= length
    return "broadcast", {"rows": elements(op.results[0]) // inner}


def _by_rows(op: TflOp, size: int) -> tuple[str, Counts]:
    length = max(_padded(op.results[0])[-1], 1)
    return "", {"rows": elements(op.results[0]) // length} | _unrolled("length", length, 4)


def _copies_all(op: TflOp, size: int) -> tuple[str, Counts]:
    return "", _runs(1, size * elements((op.results or op.operands[-1:])[0]))


def _reshape(op: TflOp, size: int) -> tuple[str, Counts]:
    """An NPU writes what it computes in any shape, where other tensors have to be copied."""
    source = op.operands[0].owner
    is_computed = isinstance(source, TflOp) and (
        source.has_trait(Weighted) or source.has_trait(Pointwise) or source.name == "tfl.transpose"
    )
    return "of_result" if is_computed else "", _copies_all(op, size)[1]


def _joins(op: TflOp, size: int) -> tuple[str, Counts]:
    outer = prod(dims(op.results[0])[: op.option("axis")])
    runs = max(outer * len(op.operands), 1)
    return "", _runs(runs, size * elements(op.results[0]) // runs)


def _splits(op: TflOp, size: int) -> tuple[str, Counts]:
    whole, axis = op.operands[op.name == "tfl.split"], op.option("axis")
    if axis is None:
        changed = [a != b for a, b in zip(dims(whole), dims(op.results[0]), strict=False)]
        axis = changed.index(True) if any(changed) else 0
    return "", {"runs": prod(dims(whole)[:axis]) * len(op.results)}


def _strided_slice(op: TflOp, size: int) -> tuple[str, Counts]:
    rank, shrunk, kept = len(dims(op.operands[0])), op.option("shrink_axis_mask"), list(dims(op.results[0]))
    shape = [1 if shrunk >> axis & 1 or not kept else kept.pop(0) for axis in range(rank)]
    *outer, length = [1, 1, 1, *shape]
    strides = constant_value(op.operands[3])
    if strides is not None and len(strides) == rank and strides[-1] != 1:
        return "stepping", {"runs": prod(outer)}
    return "", _runs(prod(outer), size * length) | {"planes": prod(outer[:-1]), "cubes": prod(outer[:-2])}


def _nested(op: TflOp, size: int) -> tuple[str, Counts]:
    shape = _padded(op.results[0], 6)
    return "", {"rows": prod(shape[:-1]), "planes": prod(shape[:-2]), "cubes": prod(shape[:-3])}


def _select(op: TflOp, size: int) -> tuple[str, Counts]:
    return "" if len(set(map(dims, op.operands))) == 1 else "broadcast", _nested(op, size)[1]


def _transpose(op: TflOp, size: int) -> tuple[str, Counts]:
    order = constant_value(op.operands[1])
    variant = "" if order is None else {(1, 0): "matrix", (0, 1, 3, 2): "matrices"}.get(tuple(order.tolist()), "")
    given = {"input_rows": prod(dims(op.operands[0])[:-1]), "input_planes": prod(dims(op.operands[0])[:-2])}
    given["row_vectors"] = prod(dims(op.results[0])[:-1]) * -(-_padded(op.results[0])[-1] // 8)
    return variant, _nested(op, size)[1] | given


def _gathers(op: TflOp, size: int) -> tuple[str, Counts]:
    table = op.operands[op.name == "tfl.embedding_lookup"]
    indexed = _padded(op.operands[1])[-1] if op.name == "tfl.gather_nd" else 1
    axis = (op.option("axis") or 0) % max(len(dims(table)), 1)
    inner = max(prod(dims(table)[axis + indexed :]), 1)
    return "single" if inner == 1 else "", _runs(elements(op.results[0]) // inner, size * inner)


def _broadcast_to(op: TflOp, size: int) -> tuple[str, Counts]:
    given, wanted = _padded(op.operands[0], 8), _padded(op.results[0], 8)
    last = max((axis for axis in range(8) if given[axis] != wanted[axis]), default=0)
    counts = _runs(prod(given[:last]) * wanted[last], size * prod(wanted[last + 1 :]))
    return "", counts | {"rows": prod(given[:last]), "last": last}


def _reduces(op: TflOp, size: int) -> tuple[str, Counts]:
    axes = elements(op.operands[1])
    return "images" if axes == 2 else "", {"axes": axes}


def _loop(op: TflOp, size: int) -> tuple[str, Counts]:
    return "", {"carried": sum(map(byte_size, op.results))}


def _converts(op: TflOp, size: int) -> tuple[str, Counts]:
    return f"to_{_type_name(op.results[0])}", {}


_BINARY = "add sub mul maximum minimum squared_difference less less_equal greater greater_equal equal not_equal"
_FAMILIES: dict[str, Callable[[TflOp, int], tuple[str, Counts]]] = {
    "fully_connected": _fully_connected,
    "conv_2d": _conv_2d,
    "depthwise_conv_2d": _depthwise_conv_2d,
    "transpose_conv": _transpose_conv,
    "batch_matmul": _batch_matmul,
    "average_pool_2d max_pool_2d": _pool,
    "unidirectional_sequence_lstm": _lstm,
    "svdf": _svdf,
    _BINARY: _binary,
    "softmax log_softmax l2_normalization": _by_rows,
    "reshape": _reshape,
    "concatenation pack": _joins,
    "split split_v unpack": _splits,
    "strided_slice": _strided_slice,
    "slice pad padv2 prelu resize_nearest_neighbor resize_bilinear space_to_batch_nd batch_to_space_nd": _nested,
    "select_v2": _select,
    "transpose": _transpose,
    "gather gather_nd embedding_lookup": _gathers,
    "broadcast_to": _broadcast_to,
    "mean sum reduce_max reduce_min": _reduces,
    "quantize cast": _converts,
    "while": _loop,
}
_COUNTERS = {name: counter for names, counter in _FAMILIES.items() for name in names.split()}
