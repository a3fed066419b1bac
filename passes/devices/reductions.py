"""Quantized sums and means in terms of pools and layers."""

from math import prod

import numpy as np

from qopt.dialects.tfl import TflOp, constant_value
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.devices import integers
from qopt.passes.devices.integers import bits, params, reshaped
from qopt.passes.devices.layers import MOST_NEW_WEIGHTS, WHOLE_WINDOW
from qopt.passes.support.builder import Traced

_COLUMNS = 4
_MOST_LINES = 64
"""Vela leaves a higher filter to the CPU."""
_GREATEST_GAIN = 127
"""Kernels shift a 64-bit sum left by seven bits at most."""


def _reduced_run(x: Traced, axes: Traced) -> tuple[int, int, int] | None:
    """The sizes before, of and after the reduced axes of a quantized tensor, if those are neighbours."""
    listed = constant_value(axes.value)
    if listed is None or not listed.size or not x.dims or not bits(x):
        return None
    reduced = {axis % len(x.dims) for axis in listed.ravel().tolist()}
    first, last = min(reduced), max(reduced) + 1
    count = prod(x.dims[axis] for axis in reduced)
    return (prod(x.dims[:first]), count, prod(x.dims[last:])) if count == prod(x.dims[first:last]) else None


def _as_image(x: Traced, before: int, count: int, after: int) -> Traced:
    is_image = len(x.dims) == 4 and (x.dims[0], x.dims[3]) == (before, after)
    return x if is_image else x.reshape([before, count, 1, after])


def mean_as_pool(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    """A pool keeps its input's scale, so for a finer result it runs at 16 bits."""
    y, run = x.trace(op.results[0]), _reduced_run(x, axes)
    if run is None or run[1] >= 2**16 or (bits(x) == 16 and x.element != y.element):
        return None
    image = _as_image(x, *run)
    if x.element != y.element:
        image = integers.widened(image)
    window = WHOLE_WINDOW | {"filter_height": image.dims[1], "filter_width": image.dims[2]}
    mean = x.trace.op("average_pool_2d", [image], [run[0], 1, 1, run[2]], image.element, **window)
    return reshaped(mean if mean.element == y.element else integers.requantized(mean, params(y)), y.dims)


def _weight(op: TflOp, count: int) -> float:
    return 1 / count if op.name == "tfl.mean" else 1.0


def _layer_run(op: TflOp, x: Traced, axes: Traced) -> tuple[int, int, int] | None:
    """The reduced run, unless the result is so fine that a layer could not rescale to it."""
    run, y = _reduced_run(x, axes), x.trace(op.results[0])
    return run if run and params(x).scale * _weight(op, run[1]) < _GREATEST_GAIN * params(y).scale else None


def _ones(op: TflOp, x: Traced, shape: tuple[int, ...], count: int) -> Traced:
    unit = QuantParams(Storage.of(8, narrow=True), (_weight(op, count),), (0,))
    return integers.constant(x.trace, np.ones(shape), unit)


def _filtered(op: TflOp, image: Traced, width: int) -> Traced:
    """The reduction of each window that is as high as the image."""
    y, (batch, height, columns, channels) = image.trace(op.results[0]), image.dims
    ones = _ones(op, image, (1, height, width, channels), height * width)
    operands, shape = (
        [image, ones, integers.zero_bias(image, ones, channels)],
        [batch, 1, columns - width + 1, channels],
    )
    sums = image.trace.op("depthwise_conv_2d", operands, shape, y.element, depth_multiplier=1, **WHOLE_WINDOW)
    return reshaped(sums, y.dims)


def as_layer(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    """A sum or a mean is a layer whose weights are all ones."""
    y, run = x.trace(op.results[0]), _layer_run(op, x, axes)
    if run is None or run[1] * run[2] > MOST_NEW_WEIGHTS:
        return None
    before, count, after = run
    if after > 1:
        image = _as_image(x, *run)
        return _filtered(op, image, image.dims[2])
    ones = _ones(op, x, (1, count), count)
    operands = [x, ones, integers.zero_bias(x, ones, 1)]
    return reshaped(x.trace.op("fully_connected", operands, [before, 1], y.element), y.dims)


def in_columns(op: TflOp, x: Traced, axes: Traced) -> Traced | None:
    """Kernels filter several pixels at once, so the channels are dealt out to columns that share one short filter."""
    if (run := _layer_run(op, x, axes)) is None:
        return None
    before, count, after = run
    channels, left_over = divmod(after, _COLUMNS)
    if left_over or channels < 2 or count > _MOST_LINES or count * channels > MOST_NEW_WEIGHTS:
        return None
    return _filtered(op, reshaped(x, [before, count, _COLUMNS, channels]), 1)
