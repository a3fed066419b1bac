"""The small forms of a float constant, each as the `tfl` ops that give its values back in float32."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32

from qopt.numerics.affine import along_axis
from qopt.numerics.grid import fit_grid
from qopt.numerics.kmeans import fit_table
from qopt.numerics.packing import pack, unpack
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.support.builder import Trace, Traced

_TENSOR_WIDTHS = 2, 4, 8
"""The widths of integer tensor that a flatbuffer has."""
_UNPACKING_BYTES = 4096
"""More than the ops that unpack another width take in a flatbuffer."""


class Encoded(NamedTuple):
    tensor: Traced
    form: str
    squared_error: float


def as_fill(trace: Trace, values: np.ndarray) -> Encoded:
    """One value, for `values` that are all equal."""
    value = float(values.flat[0])
    operands = trace.constant(values.shape, np.int32), trace.constant(value, np.float32)
    error = float(np.float32(value)) - value if np.isfinite(value) else 0.0
    return Encoded(trace.op("fill", operands, values.shape, f32), "fill", error * error * values.size)


def as_grid(trace: Trace, values: np.ndarray, bits: int, symmetric: bool, axis: int | None, micro: bool) -> Encoded:
    """Evenly spaced levels for finite values: one set in all, or one for each index along `axis`."""
    channels_first = values[None] if axis is None else np.moveaxis(values, axis, 0)
    grid, codes, error = fit_grid(channels_first.reshape(len(channels_first), -1), bits, symmetric)
    codes = codes.reshape(values.shape) if axis is None else np.moveaxis(codes.reshape(channels_first.shape), 0, axis)

    params = QuantParams(Storage.of(bits), grid.scales, grid.zero_points, axis)
    tensor, width = _dequantized(trace, codes, params, micro)
    if grid.offsets.any():
        tensor = tensor + along_axis(grid.offsets, axis, values.ndim)
    form = "symmetric" if symmetric else "linear"
    return Encoded(tensor, f"{form}, {width}" + ("" if axis is None else f", axis {axis}"), error)


def as_table(trace: Trace, values: np.ndarray, bits: int) -> Encoded | None:
    """Indices into a table. None if the non-finite values alone need every entry."""
    fitted = fit_table(values, 1 << bits)
    if fitted is None:
        return None
    table, indices, error = fitted
    storage = Storage.of(max(1, (len(table) - 1).bit_length()))
    indices -= -storage.min
    tensor, width = _dequantized(trace, indices.view(np.int8), QuantParams(storage, (1.0,), (storage.min,)))
    return Encoded(
        trace.constant(table).take(tensor.astype(np.int32), axis=0), f"table of {len(table)}, {width}", error
    )


def _dequantized(trace: Trace, codes: np.ndarray, params: QuantParams, micro: bool = True) -> tuple[Traced, str]:
    """Signed `codes` stored in whichever way is smaller, then dequantized; and how they are stored."""
    bits, low = params.storage.bits, params.storage.min
    width = next(width for width in _TENSOR_WIDTHS if width >= bits)
    if codes.size * (width - bits) > 8 * _UNPACKING_BYTES:
        packed = trace.constant(pack((codes - low).view(np.uint8), bits))
        return _scaled(unpack(packed, bits, codes.size).reshape(codes.shape), params, low), f"{bits}-bit packed"
    if micro and width == 8 and params.axis is not None:
        # TFLite Micro's DEQUANTIZE would give every channel the first scale. It refuses the narrower types.
        return _scaled(trace.dequantized_constant(codes, QuantParams(Storage.of(8), (1.0,), (0,))), params, 0), "int8"
    return trace.dequantized_constant(codes, params._replace(storage=Storage.of(width))), f"int{width}"


def _scaled(levels: Traced, params: QuantParams, origin: int) -> Traced:
    """The real values of codes that are given as floats, counted from `origin`."""
    scales, zero_points = params.broadcast(levels.dims)
    if np.any(zero_points != origin):
        levels = levels - (zero_points - origin)
    return levels if np.all(scales == 1) else levels * scales
