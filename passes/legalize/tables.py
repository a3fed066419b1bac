"""Any function of a quantized tensor, as look-ups in int8 tables, which are all that TFLite Micro gathers."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from xdsl.ir import SSAValue

from qopt.dialects.errors import op_error
from qopt.dialects.quant import UniformType
from qopt.dialects.tfl import DequantizeOp, QConstOp
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import activation_params
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.support.builder import Traced

Function = Callable[[np.ndarray], np.ndarray]

_ENTRIES = 256
# A function of positive numbers may be too steep for lines below this level.
_FIRST_SMOOTH_LEVEL = 192
# Lines may stray by this share of the function's span, or of what one level of input changes it by.
_SPAN_SHARE, _LEVEL_SHARE = 1 / 1000, 1 / 8


def tabulate(x: Traced, function: Function, given: QuantParams, wanted: QuantParams) -> Traced:
    """`function(x)`, where `x` is dequantized from `given`, and the result is about to be rounded to `wanted`."""
    if given.storage.bits == 16 and given.storage.max - given.zero_point < _ENTRIES:
        raise op_error(x.trace.anchor, f"reads int16 with zero point {given.zero_point}; a table needs one near 0")
    inputs = _levels(given)
    with np.errstate(all="ignore"):
        outputs = function(inputs).astype(np.float64)
        if not np.isfinite(outputs[zero := inputs == 0]).all():  # This level stands for all that rounds to it.
            outputs[zero] = function(np.array([given.scale / 4]))
    is_defined = ~np.isnan(outputs)
    outputs = outputs.clip(*wanted.bounds)
    outputs = np.interp(inputs, inputs[is_defined], outputs[is_defined]) if is_defined.any() else np.zeros_like(inputs)
    if given.storage.bits == wanted.storage.bits == 8:
        return _look_up(_positions(x, given.storage.min), outputs, wanted)

    wide = wanted if wanted.storage.bits == 16 else activation_params(*wanted.bounds, 16)
    if given.storage.bits == 8:
        result = _exact(_positions(x, given.storage.min), outputs)
    elif abs(outputs - abs(inputs).clip(*wanted.bounds)).max() < wanted.scale / 2:  # A magnitude with a tiny floor.
        result = abs(x)
    else:
        kept = inputs >= 0 if not is_defined[inputs < -_ENTRIES * given.scale].any() else slice(None)
        result = _interpolate(x, inputs[kept], outputs[kept], given, wide)
    return result if wide is wanted else result.rounded(wide)


def _levels(params: QuantParams) -> np.ndarray:
    """The real value of every stored one."""
    return params.scale * (np.arange(params.storage.min, params.storage.max + 1.0) - params.zero_point)


def _positions(x: Traced, first: int) -> Traced:
    """Indices into a table whose first entry is for the stored value `first`."""
    stored = x.trace(cast(SSAValue, quantized_source(x.value))).astype(np.int32)
    return stored + -first if first else stored


def _look_up(positions: Traced, entries: np.ndarray, params: QuantParams) -> Traced:
    trace = positions.trace
    table = trace.insert(QConstOp.of(params.quantize(entries), params, trace.location))
    found = trace.op("gather", [table, positions], positions.shape, UniformType(params), axis=0)
    return trace.insert(DequantizeOp.of(found.value, trace.location))


def _rough_table(positions: Traced, entries: np.ndarray) -> tuple[Traced, np.ndarray]:
    """An int16 value from an int8 table. Also returns what the entries lose."""
    params = activation_params(entries.min(), entries.max())
    found = _look_up(positions, entries, params).rounded(activation_params(*params.bounds, 16))
    return found, entries - params.dequantize(params.quantize(entries))


def _exact(positions: Traced, entries: np.ndarray) -> Traced:
    coarse, remainder = _rough_table(positions, entries)
    return coarse + _rough_table(positions, remainder)[0]


class _Lines(NamedTuple):
    """The best straight line through each of some equal cells of the inputs."""

    cell: QuantParams
    """Rounds an input to its cell."""
    first: int
    heights: np.ndarray
    slopes: np.ndarray
    errors: np.ndarray
    """At each input."""

    @staticmethod
    def fit(inputs: np.ndarray, outputs: np.ndarray, given: QuantParams, stride: int) -> "_Lines":
        is_short = len(inputs) // stride <= _ENTRIES
        cell = _window(given, stride, inputs) if is_short else given._replace(scales=(stride * given.scale,))
        stored = cell.quantize(inputs)
        cells, offsets = stored.astype(int) - stored[0], inputs - cell.dequantize(stored)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, values) / np.bincount(cells)

        centred = offsets - mean(offsets)[cells]
        slopes = mean(centred * outputs) / np.maximum(mean(centred**2), (given.scale / 8) ** 2)
        heights = mean(outputs) - slopes * mean(offsets)
        return _Lines(cell, int(stored[0]), heights, slopes, heights[cells] + slopes[cells] * offsets - outputs)

    def follow(self, x: Traced, given: QuantParams, wanted: QuantParams) -> Traced:
        if self.cell.storage.bits == 16 and self.first == 0:  # Only int8 saturates at the table's first entry.
            x = x.at_least(x.trace.dequantized_constant(np.zeros((), np.int16), given)).rounded(given)
        nearest = x.rounded(self.cell)
        positions = _positions(nearest, self.first)
        # Runtimes may round a tie into the next cell.
        heights, slopes = (
            np.pad(part, (0, self.cell.storage.bits // 16), "edge") for part in (self.heights, self.slopes)
        )
        offset = (x - nearest.rounded(given)).rounded(activation_params(0, 2 * self.cell.scale, 16))
        coarse, remainder = _rough_table(positions, heights)
        most = 2 * self.cell.scale * abs(slopes).max() + abs(remainder).max()
        small = activation_params(0, max(most, wanted.scale), 16)
        rise = (_rough_table(positions, slopes)[0] * offset).rounded(small)
        return coarse + (rise + _rough_table(positions, remainder)[0]).rounded(small)


def _window(given: QuantParams, stride: int, inputs: np.ndarray) -> QuantParams:
    """int8 parameters for every `stride`th level of `given`, from zero up if the inputs are, or else around it."""
    return QuantParams(Storage.of(8), (stride * given.scale,), (-128 if inputs[0] == 0 else 0,))


def _interpolate(x: Traced, inputs: np.ndarray, outputs: np.ndarray, given: QuantParams, wanted: QuantParams) -> Traced:
    """Takes as few lines as follow the function closely, with an entry for each level near zero if that helps."""
    window = _window(given, 1, inputs)
    near = np.searchsorted(inputs, _levels(window) - given.scale / 2)
    smooth = outputs.copy()
    if inputs[0] == 0:
        smooth[:_FIRST_SMOOTH_LEVEL] = outputs[_FIRST_SMOOTH_LEVEL]
    else:
        smooth[near] = np.linspace(outputs[near[0]], outputs[near[-1]], len(near))

    def size(errors: np.ndarray) -> float:
        """Each octave counts alike, since small inputs are the common ones."""
        return float(np.sqrt(np.average(errors**2, weights=1 / (abs(inputs) + 16 * given.scale))))

    tolerance = max(_SPAN_SHARE * np.ptp(outputs), _LEVEL_SHARE * size(np.gradient(smooth)), wanted.scale)
    stride = len(inputs) // _ENTRIES
    while stride > 1:
        if size((lines := _Lines.fit(inputs, outputs, given, stride)).errors) <= tolerance:
            return lines.follow(x, given, wanted)
        if size((lines := _Lines.fit(inputs, smooth, given, stride)).errors) <= tolerance:
            positions = _positions(x.rounded(window), window.storage.min)
            coarse, remainder = _rough_table(positions, (outputs - smooth)[near])
            rest = lines.follow(x, given, wanted).rounded(wanted) + _rough_table(positions, remainder)[0]
            return coarse + rest.rounded(wanted)
        stride //= 2
    return _exact(_positions(x, given.storage.min), np.interp(_levels(given), inputs, outputs))
