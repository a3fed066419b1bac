"""Quantized layers in terms of other layers, with the same integer sums."""

from math import prod
from typing import Any, cast

import numpy as np

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent
from qopt.dialects.tfl import TflOp
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.devices import integers, slices
from qopt.passes.devices.integers import again, bits, like, params, reshaped, stored
from qopt.passes.support import edit
from qopt.passes.support.builder import Traced

WHOLE_WINDOW: dict[str, Any] = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
MOST_NEW_WEIGHTS = 8192


def _bias(x: Traced, weights: Traced, given: Traced, channels: int) -> Traced:
    return integers.zero_bias(x, weights, channels) if is_absent(given.value) else given


def greatest_sums(weights: np.ndarray) -> np.ndarray:
    """For each output channel, the most that int16 inputs can give."""
    return np.abs(weights.reshape(len(weights), -1).astype(np.int64)).sum(1) * 2**15


def _narrowed(bias: Traced, weights: np.ndarray) -> Traced:
    """An int32 bias if no int16 input can overflow the sums. Convolutions then take a far faster path."""
    values = stored(bias)
    if values is None or bits(bias) != 64:
        return bias
    greatest = greatest_sums(weights) + np.abs(values)
    return like(bias, values, params(bias)._replace(storage=Storage.of(32))) if greatest.max() < 2**31 else bias


def _widened(bias: Traced) -> Traced:
    """The int64 bias that a depthwise convolution needs beside int16 inputs."""
    values = stored(bias)
    return bias if values is None else like(bias, values, params(bias)._replace(storage=Storage.of(64)))


def dense_as_convolution(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    values, y = stored(weights), x.trace(op.results[0])
    if values is None or not bits(x) or any(params(weights).zero_points):
        return None
    channels, depth = values.shape
    bias, rows = _narrowed(_bias(x, weights, bias, channels), values), abs(prod(y.dims[:-1]))
    # A dynamic axis stays apart from the others, since TFLite Micro takes its size to be 1.
    image = [1, 1, rows] if -1 not in y.dims else [1, 1, -1] if rows == 1 else [-1, 1, rows]
    operands = [reshaped(x, [*image, depth]), like(weights, values.reshape(channels, 1, 1, depth)), bias]
    options = WHOLE_WINDOW | {ACTIVATION: op.option(ACTIVATION)}
    return reshaped(x.trace.op("conv_2d", operands, [*image, channels], y.element, **options), y.dims)


def dense_of_matrix(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    """The op flattens its input anyway, so only the result needs a reshape."""
    shape = x.trace(op.results[0]).dims
    if len(shape) == 2:
        return None
    if -1 in shape and abs(prod(shape[:-1])) > 1:  # No matrix keeps the dynamic axis apart.
        return dense_as_convolution(op, x, weights, bias)
    return reshaped(
        again(op, [x, weights, bias], [integers.size(shape[:-1]), weights.dims[0]], keep_num_dims=False), shape
    )


def convolution_as_dense(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    """For a window of one pixel that skips none, or one window that covers the input."""
    values, y = stored(weights), x.trace(op.results[0])
    if values is None or bits(x) != 8 or bits(weights) != 8 or values.shape[3] != x.dims[3]:
        return None
    is_pointwise = values.shape[1:3] == (1, 1) and x.dims[:3] == y.dims[:3]
    if not (is_pointwise or (values.shape[1:] == x.dims[1:] and _has_one_window(op, y))):
        return None
    operands, shape = [x, like(weights, values.reshape(len(values), -1)), bias], [prod(y.dims[:3]), len(values)]
    options = {ACTIVATION: op.option(ACTIVATION)}
    return reshaped(x.trace.op("fully_connected", operands, shape, y.element, **options), y.dims)


def _has_one_window(op: TflOp, y: Traced) -> bool:
    is_dilated = op.option("dilation_h_factor") * op.option("dilation_w_factor") > 1
    return op.option("padding") == "VALID" and y.dims[1:3] == (1, 1) and not is_dilated


def _padded(op: TflOp, x: Traced, weights: Traced, y: Traced, more_columns: int) -> Traced:
    """A convolution's input with its padding spelled out, and some more on the right."""
    margins = np.zeros((4, 2), int)
    for axis, name in ((1, "h"), (2, "w")):
        window = (weights.dims[axis] - 1) * op.option(f"dilation_{name}_factor") + 1
        missing = (y.dims[axis] - 1) * op.option(f"stride_{name}") + window - x.dims[axis]
        before = max(missing, 0) // 2
        margins[axis] = before, max(missing - before + (more_columns if axis == 2 else 0), 0)
    return _with_margins(x, margins)


def _with_margins(x: Traced, margins: np.ndarray) -> Traced:
    if not margins.any():
        return x
    return x.trace.op("pad", [x, x.trace.constant(margins, np.int32)], (x.dims + margins.sum(1)).tolist(), x.element)


def with_even_pixels(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced:
    """Computes one more column, and drops it."""
    y = x.trace(op.results[0])
    batch, lines, columns, channels = y.dims
    operands = [_padded(op, x, weights, y, op.option("stride_w")), weights, bias]
    return slices.along(again(op, operands, [batch, lines, columns + 1, channels], padding="VALID"), 2, 0, columns)


def paired_pixels(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    """Takes two neighbouring pixels as one of twice the channels, which halves the windows that must be gathered."""
    values, offsets, y = stored(weights), stored(bias), x.trace(op.results[0])
    steps = map(op.option, ("stride_w", "dilation_w_factor", "dilation_h_factor"))
    if values is None or offsets is None or bits(x) != 8 or bits(weights) != 8 or set(steps) != {1}:
        return None
    (channels, height, width, depth), (batch, lines, columns, _) = values.shape, y.dims
    if width == 1 or columns % 2 or depth != x.dims[3] or 4 * values.size > MOST_NEW_WEIGHTS:
        return None
    span = width + 2 - width % 2
    shifted = [np.pad(values, [(0, 0), (0, 0), (shift, span - width - shift), (0, 0)]) for shift in (0, 1)]
    paired = np.concatenate(shifted).reshape(2 * channels, height, span // 2, 2 * depth)
    x = _padded(op, x, weights, y, span - width - 1)
    operands = [
        x.reshape([batch, x.dims[1], x.dims[2] // 2, 2 * depth]),
        like(weights, paired, _joined_params([weights, weights], 0)),
        like(bias, np.tile(offsets, 2), _joined_params([bias, bias], 0)),
    ]
    return again(op, operands, [batch, lines, columns // 2, 2 * channels], padding="VALID").reshape(y.dims)


def with_narrow_bias(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    values = stored(weights)
    if values is None or (narrow := _narrowed(bias, values)) is bias:
        return None
    return again(op, [x, weights, narrow])


def _channels(x: Traced, start: int, stop: int) -> Traced:
    """A run along the first axis of weights or of a bias."""
    values, given = stored(x), params_of(x.value.type)
    if values is None:
        return x if is_absent(x.value) else slices.along(x, 0, start, stop)
    if given and given.axis is not None:
        given = given._replace(scales=given.scales[start:stop], zero_points=given.zero_points[start:stop])
    return like(x, values[start:stop], given)


def ungrouped(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced:
    """A convolution for each group, or a depthwise one if each has one channel."""
    y, depth, values = x.trace(op.results[0]), weights.dims[3], stored(weights)
    shape, groups = y.dims, x.dims[3] // depth
    if depth == 1 and values is not None:
        filters = like(weights, values.transpose(3, 1, 2, 0), _joined_params([weights], 0)._replace(axis=3))
        options = {name: value for name, value in op.properties.items() if name != "quantized_bias_type"}
        operands = [x, filters, _widened(bias) if bits(x) == 16 else bias]
        return x.trace.op(
            "depthwise_conv_2d", operands, shape, y.element, depth_multiplier=shape[3] // groups, **options
        )
    size, results = shape[3] // groups, []
    for group in range(groups):
        constants = [_channels(operand, group * size, (group + 1) * size) for operand in (weights, bias)]
        results.append(
            again(op, [slices.along(x, 3, group * depth, (group + 1) * depth), *constants], [*shape[:3], size])
        )
    return integers.joined(results, 3)


def with_whole_filters(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    """A grouped convolution as a plain one, whose filters are zero outside their group."""
    values, (channels, *_, depth) = stored(weights), weights.dims
    groups = x.dims[3] // depth
    if values is None or groups * values.size > MOST_NEW_WEIGHTS:
        return None
    own_group = np.arange(channels) // (channels // groups)
    is_own = own_group.reshape(-1, 1, 1, 1) == np.arange(x.dims[3]) // depth
    return again(op, [x, like(weights, np.tile(values, groups) * is_own), bias])


def unfused_transpose_conv(op: TflOp, shape: Traced, weights: Traced, x: Traced, bias: Traced) -> Traced:
    y = again(op, [shape, weights, x, _bias(x, weights, bias, weights.dims[0])], None, None, **{ACTIVATION: "NONE"})
    low, high = params(y).quantize(np.array(integers.LIMITS[op.option(ACTIVATION)])).tolist()
    if low > params(y).storage.min:
        y = y.at_least(integers.constant(y.trace, low, params(y)))
    if high < params(y).storage.max:
        y = y.at_most(integers.constant(y.trace, high, params(y)))
    return y


def cropped_transpose_conv(op: TflOp, shape: Traced, weights: Traced, x: Traced, bias: Traced) -> Traced | None:
    """Computes the whole unpadded image, with zeros added to a filter that is too short, and cuts the result out."""
    values, (batch, *sizes, channels) = stored(weights), x.trace(op.results[0]).dims
    if values is None:
        return None
    whole, added, ranges = [], [], []
    for axis, (size, stride) in enumerate(zip(sizes, (op.option("stride_h"), op.option("stride_w")), strict=True), 1):
        last, taps = (x.dims[axis] - 1) * stride, weights.dims[axis]
        start = max(last + taps - size, 0) // 2
        whole.append(max(last + max(taps, stride), start + size))
        added.append((0, whole[-1] - last - taps))
        ranges.append(range(start, start + size))
    whole, longer = [batch, *whole, channels], like(weights, np.pad(values, [(0, 0), *added, (0, 0)]))
    image = again(op, [x.trace.constant(whole, np.int32), longer, x, bias], whole, padding="VALID")
    return slices.strided(image, (range(batch), *ranges, range(channels)))


def transpose_conv_by_phases(op: TflOp, shape: Traced, weights: Traced, x: Traced, bias: Traced) -> Traced | None:
    """A plain convolution with output channels for each place within a stride, which are then laid side by side."""
    values, (batch, *sizes, channels) = stored(weights), x.trace(op.results[0]).dims
    if values is None or not bits(x) or bits(weights) != 8:
        return None
    bias, strides = _bias(x, weights, bias, channels), (op.option("stride_h"), op.option("stride_w"))
    taps, margins, ranges = [], [], []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True), 1):
        start = max((x.dims[axis] - 1) * stride + weights.dims[axis] - size, 0) // 2
        taps.append(-(-weights.dims[axis] // stride))
        skipped = min(start // stride, taps[-1] - 1)
        margins.append((taps[-1] - 1 - skipped, max(-(-(start + size) // stride) - x.dims[axis], 0)))
        ranges.append(range(start - skipped * stride, start - skipped * stride + size))
    if (offsets := stored(bias)) is None:
        return None
    phases, (height, width) = prod(strides), taps
    added = [(0, count * stride - size) for count, stride, size in zip(taps, strides, weights.dims[1:3], strict=True)]
    filters = np.pad(values, [(0, 0), *added, (0, 0)]).reshape(channels, height, strides[0], width, strides[1], -1)
    filters = filters[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5).reshape(phases * channels, height, width, -1)
    bias = like(bias, np.tile(offsets, phases), _joined_params([bias] * phases, 0))
    x = _with_margins(x, np.array([(0, 0), *margins, (0, 0)]))
    operands = [x, like(weights, filters, _joined_params([weights] * phases, 0)), _narrowed(bias, filters)]
    lines, columns = x.dims[1] - height + 1, x.dims[2] - width + 1
    options, element = WHOLE_WINDOW | {ACTIVATION: op.option(ACTIVATION)}, x.trace(op.results[0]).element
    image = x.trace.op("conv_2d", operands, [batch, lines, columns, phases * channels], element, **options)
    if columns > 1 and strides[0] > 1:
        image = image.reshape([batch * lines, columns, strides[0], strides[1] * channels]).swapaxes(1, 2)
    image = reshaped(image, [batch, lines * strides[0], columns * strides[1], channels])
    return slices.strided(image, (range(batch), *ranges, range(channels)))


def as_column(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced:
    """A convolution along an image of one line, as one down an image of one column."""
    y = x.trace(op.results[0])
    x, weights = (reshaped(z, (z.dims[0], z.dims[2], 1, z.dims[3])) for z in (x, weights))
    options = {"stride_h": op.option("stride_w"), "dilation_h_factor": op.option("dilation_w_factor")}
    options |= {"stride_w": 1, "dilation_w_factor": 1}
    return reshaped(again(op, [x, weights, bias], (y.dims[0], y.dims[2], 1, y.dims[3]), None, **options), y.dims)


def with_int8_weights(op: TflOp, x: Traced, weights: Traced, bias: Traced) -> Traced | None:
    values, wide = stored(weights), params(weights)._replace(storage=Storage.of(8, narrow=True))
    return None if values is None else again(op, [x, like(weights, values, wide), bias])


def merged_depthwise(op: TflOp, *parts: Traced) -> Traced | None:
    """Depthwise filters of several lengths over runs of one tensor's channels become one, padded with zeros."""
    y, layers = parts[0].trace(op.results[0]), [cast(TflOp, edit.producer(part.value)) for part in parts]
    if len(y.dims) != 4 or op.option("axis") % 4 != 3 or not all(_is_one_window(layer, y) for layer in layers):
        return None
    windows = [slices.origin_of(layer.operands[0]) for layer in layers]
    x = y.trace(windows[0].whole)
    if {window.whole for window in windows} != {x.value} or len({layer.option(ACTIVATION) for layer in layers}) > 1:
        return None
    channels = [channel for window in windows for channel in window.ranges[3]]
    if channels != list(range(x.dims[3])) or x.dims[0] != 1 or x.dims[3] != y.dims[3]:
        return None
    filters, biases = ([y.trace(layer.operands[index]) for layer in layers] for index in (1, 2))
    merged = np.zeros(x.dims, np.int8)
    for window, weights in zip(windows, filters, strict=True):
        merged[np.ix_(*window.ranges)] = cast(np.ndarray, stored(weights))
    offsets = np.concatenate([cast(np.ndarray, stored(bias)) for bias in biases])
    constants = (
        like(filters[0], merged, _joined_params(filters, 3)),
        like(biases[0], offsets, _joined_params(biases, 0)),
    )
    return again(layers[0], [x, *constants], y.dims)


def _is_one_window(op: TflOp | None, y: Traced) -> bool:
    if op is None or op.name != "tfl.depthwise_conv_2d" or not _has_one_window(op, y):
        return False
    x, weights, bias = map(y.trace, op.operands)
    is_constant = stored(weights) is not None and stored(bias) is not None
    return is_constant and bool(bits(x)) and bits(weights) == 8 and x.shape == weights.shape


def _joined_params(constants: list[Traced], axis: int) -> QuantParams:
    scales = np.concatenate([np.broadcast_to(params(x).scales, x.dims[axis]) for x in constants])
    return QuantParams(params(constants[0]).storage, tuple(scales.tolist()), (0,) * len(scales), axis)
