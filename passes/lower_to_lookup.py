"""`-lower-to-lookup`: a table for each elementwise function that has no integer kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tfl import DequantizeOp, QConstOp
from qopt.dialects.traits import Targets, kernel_widths
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.affine_ops import as_unary
from qopt.passes.support import edit
from qopt.passes.support.fusion import quantized_source
from qopt.passes.support.tidy import erase_dead_ops
from qopt.passes.support.tracing import Trace, Traced

_Function = Callable[[np.ndarray], np.ndarray]


def _levels(params: QuantParams) -> np.ndarray:
    """The real value of every stored one."""
    return params.scale * (np.arange(params.storage.min, params.storage.max + 1.0) - params.zero_point)


def _positions(x: Traced) -> Traced:
    """Indices into a table of 256 entries, from a value that is dequantized from int8."""
    return x.trace(cast(SSAValue, quantized_source(x.value))).astype(np.int32) + 128


def _look_up(positions: Traced, entries: np.ndarray, params: QuantParams) -> Traced:
    trace = positions.trace
    table = trace.insert(QConstOp.of(params.quantize(entries), params, trace.location))
    found = trace.op("gather", [table, positions], positions.shape, UniformType(params), axis=0)
    return trace.insert(DequantizeOp.of(found.value, trace.location))


def _interpolate(x: Traced, function: _Function, given: QuantParams, wanted: QuantParams) -> Traced:
    """An int16 function as 256 straight lines. TFLite Micro gathers only int8, so a line's height takes two tables."""
    inputs = _levels(given)
    if np.isnan(function(inputs[inputs < 0])).all():
        inputs, cell = inputs[inputs >= 0], QuantParams(Storage.of(8), (128 * given.scale,), (-128,))
    else:
        cell = QuantParams(Storage.of(8), (256 * given.scale,), (0,))
    outputs = np.nan_to_num(function(inputs)).clip(*wanted.bounds)
    cells = cell.quantize(inputs).astype(int) + 128
    offsets = inputs - _levels(cell)[cells]
    slopes, heights = np.array([np.polyfit(offsets[cells == n], outputs[cells == n], 1) for n in range(256)]).T

    nearest = x.rounded(cell)
    positions = _positions(nearest)

    def table(entries: np.ndarray) -> tuple[Traced, np.ndarray]:
        params = activation_params(entries.min(), entries.max())
        found = _look_up(positions, entries, params).rounded(activation_params(*params.bounds, 16))
        return found, entries - params.dequantize(params.quantize(entries))

    offset = (x - nearest.rounded(given)).rounded(activation_params(0, 2 * cell.scale, 16))
    coarse, remainder = table(heights)
    small = activation_params(0, max(2 * cell.scale * abs(slopes).max() + abs(remainder).max(), wanted.scale), 16)
    rise = (table(slopes)[0] * offset).rounded(small)
    return coarse + (rise + table(remainder)[0]).rounded(small)


@dataclass(frozen=True)
class LowerToLookupPass(ModulePass):
    """Replaces an elementwise function that the target cannot compute in integers by a look-up in a table.

    Expects the op between a dequantize and a quantize op of one signed width, as `-quantize` does, which must follow.
    At 8 bits the result is exact. At 16 it follows 256 straight lines, as LiteRT's own kernels do. Leaves alone an op
    that has a kernel, and one with a second run-time operand.
    """

    name = "lower-to-lookup"

    target: Targets = field(default="all", metadata={"help": "The runtime whose kernels may be used."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            unary = None if edit.KEEP_FLOAT in inner.attributes else as_unary(inner)
            source, result = (
                (quantized_source(unary.input), edit.quantized(inner.results[0])) if unary else (None, None)
            )
            given, wanted = source and params_of(source.type), result and params_of(result.type)
            if not (unary and given and wanted) or given.storage.bits in kernel_widths(inner, self.target):
                continue
            x = Trace(inner)(unary.input)
            with np.errstate(all="ignore"):
                if given.storage == Storage.of(8) and given.axis is None:
                    edit.replace(inner, _look_up(_positions(x), unary.function(_levels(given)), wanted).value)
                elif given.storage == Storage.of(16) and given.axis is None:
                    edit.replace(inner, _interpolate(x, unary.function, given, wanted).value)
        erase_dead_ops(op)
