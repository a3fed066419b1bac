"""`-lower-to-lookup`: a table for each elementwise function that has no integer kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tfl import DequantizeOp, QConstOp
from qopt.dialects.traits import FailsBelowZero, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.affine_ops import as_unary
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import Target, find_target

_Function = Callable[[np.ndarray], np.ndarray]
# A function of positive numbers is too steep for lines below this level, where its third cell begins.
_FIRST_SMOOTH_LEVEL = 192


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


def _rough_table(positions: Traced, entries: np.ndarray) -> tuple[Traced, np.ndarray]:
    """An int16 value from an int8 table, which is all that TFLite Micro gathers. Also returns what the entries lose."""
    params = activation_params(entries.min(), entries.max())
    found = _look_up(positions, entries, params).rounded(activation_params(*params.bounds, 16))
    return found, entries - params.dequantize(params.quantize(entries))


def _lines(x: Traced, inputs: np.ndarray, outputs: np.ndarray, given: QuantParams, wanted: QuantParams) -> Traced:
    """The best straight line through each of 256 equal cells of `inputs`. A line's height takes two tables."""
    cell = _window(given, len(inputs) // 256, is_one_sided=inputs[0] == 0)
    cells = cell.quantize(inputs).astype(int) + 128
    offsets = inputs - _levels(cell)[cells]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values) / np.bincount(cells)

    centred = offsets - mean(offsets)[cells]
    slopes = mean(centred * outputs) / mean(centred**2)
    nearest = x.rounded(cell)
    positions = _positions(nearest)
    offset = (x - nearest.rounded(given)).rounded(activation_params(0, 2 * cell.scale, 16))
    coarse, remainder = _rough_table(positions, mean(outputs) - slopes * mean(offsets))
    small = activation_params(0, max(2 * cell.scale * abs(slopes).max() + abs(remainder).max(), wanted.scale), 16)
    rise = (_rough_table(positions, slopes)[0] * offset).rounded(small)
    return coarse + (rise + _rough_table(positions, remainder)[0]).rounded(small)


def _window(given: QuantParams, stride: int, is_one_sided: bool) -> QuantParams:
    """int8 parameters for every `stride`th level of `given`, from zero up or around it."""
    return QuantParams(Storage.of(8), (stride * given.scale,), (-128 if is_one_sided else 0,))


def _interpolate(x: Traced, function: _Function, given: QuantParams, wanted: QuantParams) -> Traced:
    """Lines cannot follow a root, a logarithm or a reciprocal near zero, so there each level has its own entry."""
    inputs = _levels(given)
    is_one_sided = bool(np.isnan(function(inputs[inputs < 0])).all())
    inputs = inputs[inputs >= 0] if is_one_sided else inputs
    outputs = np.nan_to_num(function(inputs)).clip(*wanted.bounds)
    if not is_one_sided and np.isfinite(function(np.zeros(1))).all():
        return _lines(x, inputs, outputs, given, wanted)

    window = _window(given, 1, is_one_sided)
    near = np.searchsorted(inputs, _levels(window))
    smooth = outputs.copy()
    if is_one_sided:
        smooth[:_FIRST_SMOOTH_LEVEL] = outputs[_FIRST_SMOOTH_LEVEL]
    else:
        smooth[near] = np.linspace(outputs[near[0]], outputs[near[-1]], len(near))
    positions = _positions(x.rounded(window))
    coarse, remainder = _rough_table(positions, (outputs - smooth)[near])
    rest = _lines(x, inputs, smooth, given, wanted).rounded(wanted) + _rough_table(positions, remainder)[0]
    return coarse + rest.rounded(wanted)


def _has_kernel(op: Operation, given: QuantParams, target: Target) -> bool:
    may_fail = trait(op, FailsBelowZero) and given.bounds[0] < 0 and not target.has_own_kernel(op)
    return given.storage.bits in target.kernel_widths(op) and not may_fail


@dataclass(frozen=True)
class LowerToLookupPass(ModulePass):
    """Replaces an elementwise function that the target cannot compute in integers by a look-up in a table.

    Expects the op between a dequantize and a quantize op of one signed width, as `-quantize` does, which must follow.
    At 8 bits the result is exact. At 16 it follows 256 straight lines, as LiteRT's own kernels do. Leaves alone an op
    that has a kernel which no input can make fail, and one with a second run-time operand.
    """

    name = "lower-to-lookup"
    tolerance = Tolerance(moves_roundings=True)

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            if (unary := as_unary(inner)) is None:
                continue
            source, result = quantized_source(unary.input), edit.quantized(inner.results[0])
            given, wanted = source and params_of(source.type), result and params_of(result.type)
            if not (given and wanted) or _has_kernel(inner, given, find_target(self.target)):
                continue
            x = Trace(inner)(unary.input)
            with np.errstate(all="ignore"):
                if given.storage == Storage.of(8) and given.axis is None:
                    edit.replace(inner, _look_up(_positions(x), unary.function(_levels(given)), wanted).value)
                elif given.storage == Storage.of(16) and given.axis is None:
                    edit.replace(inner, _interpolate(x, unary.function, given, wanted).value)
        erase_dead_ops(op)
