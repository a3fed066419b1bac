"""`-quantize-constants`: smaller float constants, with no calibration data."""

import sys
from dataclasses import dataclass, field
from math import inf, isfinite, log10, prod
from typing import Literal, NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f16, f32, f64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import qdq, tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type
from qopt.dialects.traits import StateOperands, Weighted, trait
from qopt.formats.flatbuffer import extras
from qopt.numerics.blocks import without_repeats
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.weights.constant_report import Ledger, Outcome, file_size, format_report
from qopt.passes.weights.encodings import Encoded, as_fill, as_grid, as_table
from qopt.targets import Form, find_target

# A channel's scale and zero point take 12 bytes. Weights repay that sooner, as their channels differ most.
_VALUES_PER_WEIGHT_CHANNEL = 8
_BYTES_PER_OTHER_CHANNEL = 64
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class QuantizeConstantsPass(ModulePass):
    """Store each large float constant in a few bits a value, followed by ops that expand it again at run time.

    Any op may read the constant, and all its users share one expansion; they still compute in float. Weights get
    parameters for each output channel, and other constants for each row if their rows are long.

    A constant of equal values becomes an exact `tfl.fill`. One with infinities or NaN gets a look-up table in every
    mode, in which they stay exact. Left alone are a constant that would not get smaller, the state of a fused
    recurrent op, and the scales of quantized values.
    """

    name = "quantize-constants"

    bits: int = field(default=8, metadata={"help": "Bits for each value, from 1 to 8."})
    mode: Literal["linear", "symmetric", "kmeans"] = field(
        default="linear",
        metadata={"help": "Even levels from least to greatest, even levels around zero, or a k-means look-up table."},
    )
    min_size: int = field(default=1024, metadata={"help": "Leave constants with fewer elements alone."})
    per_axis: bool = field(default=True, metadata={"help": "Allow a scale for each channel."})
    target: str = field(
        default="all",
        metadata={"help": "With litert, channels are scaled once and not at each step, which TFLite Micro refuses."},
    )
    report: bool = field(
        default=True, metadata={"help": "Print each constant's PSNR and the bytes saved to standard error."}
    )

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= 8:
            raise QoptError(f"{self.name}: bits must be from 1 to 8, not {self.bits}")
        if self.mode not in ("linear", "symmetric", "kmeans"):
            raise QoptError(f"{self.name}: mode must be linear, symmetric or kmeans, not '{self.mode}'")
        if self.min_size < 0:
            raise QoptError(f"{self.name}: min-size must be 0 or more, not {self.min_size}")

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(constant_bits=self.bits)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = file_size(op) if self.report else None
        outcomes = self.compress(op)
        if self.report:
            print(format_report(outcomes, before, file_size(op) if before else None), file=sys.stderr)

    def compress(self, module: ModuleOp) -> list[Outcome]:
        """Rewrite `module`, and return what became of each float constant of at least `min_size` elements."""
        ledger = Ledger()
        for op in edit.ops_in(module):
            values = _float_constant(op) if op.parent else None
            if values is not None and values.size >= max(self.min_size, 1):
                self._compress(op, values, ledger)
        return ledger.outcomes

    def _compress(self, op: Operation, values: np.ndarray, ledger: Ledger) -> None:
        trace, extent = Trace(op), _Extent.of(values)
        if reason := _reason_to_keep(op, extent):
            ledger.kept(op, values, reason)
        elif (encoded := self._encode(trace, op.results[0], values, extent)) is None:
            ledger.kept(op, values, "too few bits for its non-finite values")
        elif ledger.accepts(op, values, trace.ops, encoded.form, extent.psnr(encoded.squared_error / values.size)):
            _replace(op, encoded.tensor, values.dtype)
        else:
            for unused in reversed(trace.ops):
                edit.erase(unused)

    def _encode(self, trace: Trace, constant: SSAValue, values: np.ndarray, extent: "_Extent") -> Encoded | None:
        if extent.uniform:
            return as_fill(trace, values)
        # Near the end of float32, a grid's last level could overflow.
        if self.mode == "kmeans" or not extent.finite or extent.peak > _FLOAT32_MAX / 4:
            return as_table(trace, values, self.bits)
        axis = self._channel_axis(constant, values.shape) if self.per_axis else None
        micro = Form.PER_AXIS_DEQUANTIZE in find_target(self.target).avoids
        return as_grid(trace, values, self.bits, self.mode == "symmetric", axis, micro=micro)

    def _channel_axis(self, constant: SSAValue, shape: tuple[int, ...]) -> int | None:
        size = prod(shape)
        axes = {axis for axis in _weight_axes(constant) if axis < len(shape)}
        if len(axes) == 1:
            axis = axes.pop()
            return axis if 1 < shape[axis] <= size // _VALUES_PER_WEIGHT_CHANNEL else None
        axis = next(axis for axis, length in enumerate(shape) if length > 1)
        return axis if size // shape[axis] * self.bits >= 8 * _BYTES_PER_OTHER_CHANNEL else None


class _Extent(NamedTuple):
    """A constant's greatest finite magnitude, whether all its values are finite, and whether all are equal."""

    peak: float
    finite: bool
    uniform: bool

    @staticmethod
    def of(values: np.ndarray) -> "_Extent":
        values = without_repeats(values)
        low, high = float(values.min()), float(values.max())
        if isfinite(low) and isfinite(high):
            return _Extent(max(-low, high), True, low == high)
        peak = float(np.abs(values).max(where=np.isfinite(values), initial=0))
        return _Extent(peak, False, low == high or bool(np.isnan(values).all()))

    def psnr(self, mean_squared_error: float) -> float:
        return 20 * log10(self.peak) - 10 * log10(mean_squared_error) if mean_squared_error else inf


def _float_constant(op: Operation) -> np.ndarray | None:
    if len(op.results) != 1 or edit.is_unused(op) or element_type(op.results[0].type) not in (f32, f16, f64):
        return None
    return tfl.constant_value(op.results[0])


def _reason_to_keep(op: Operation, extent: _Extent) -> str | None:
    if extent.peak > _FLOAT32_MAX:
        return "beyond the range of float32"
    if extras.IS_VARIABLE in op.attributes:
        return "an op updates it in place"
    for use in op.results[0].uses:
        state = trait(use.operation, StateOperands)
        if state and use.index in state.operands:
            return "an op updates it in place"
        if isinstance(use.operation, qdq.AffineOp) and use.index == 1:
            return "it holds scales"
    return "it holds scales" if extras.RESULTS in op.attributes else None


def _weight_axes(constant: SSAValue) -> list[int]:
    """The axis of output channels for each op that reads `constant` as its weights, be it through a widening."""
    axes = []
    for use in constant.uses:
        weighted = trait(use.operation, Weighted)
        if isinstance(use.operation, tfl.DequantizeOp):
            axes += _weight_axes(use.operation.results[0])
        elif weighted and use.index == weighted.weights and weighted.channel_axis is not None:
            axes.append(weighted.channel_axis)
    return axes


def _replace(op: Operation, tensor: Traced, dtype: np.dtype) -> None:
    # A float16 constant is usually widened at once, and the expansion is float32 already.
    for user in edit.users(op.results[0]):
        if isinstance(user, tfl.DequantizeOp):
            edit.replace(user, tensor.standing_in_for(user.results[0]))
    if not edit.is_unused(op):
        edit.replace_uses(op.results[0], tensor.astype(dtype).standing_in_for(op.results[0]))
    edit.erase(op)
