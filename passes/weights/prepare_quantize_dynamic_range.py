"""`-prepare-quantize-dynamic-range`: narrower weights, with no calibration data."""

from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, ModuleOp, f16
from xdsl.ir import Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from qopt.dialects import arith
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense_from_bytes, is_absent, with_element_type
from qopt.dialects.tfl import DequantizeOp, TflOp
from qopt.dialects.traits import DynamicRange, trait
from qopt.formats import files
from qopt.numerics import ranges
from qopt.numerics.blocks import without_repeats
from qopt.numerics.params import Storage
from qopt.passes.cleanup.equality import is_storage
from qopt.passes.cleanup.tidy import tidy, use_arith_constants
from qopt.passes.scales.constraints import custom_code
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.keep_float import keeps_float, matching_ops
from qopt.passes.support.options import custom_op_operands
from qopt.passes.support.rules import rules_of
from qopt.passes.support.tolerance import Tolerance

_Customs = dict[str, tuple[int, ...]]
"""The operands that are weights, by the name of a custom op."""
_ASYMMETRIC = "asymmetric_quantize_inputs"
_HALF_MAX = float(np.finfo(np.float16).max)


def _overflows_half(values: np.ndarray) -> bool:
    values = without_repeats(values)
    return values.max(initial=0) > _HALF_MAX or values.min(initial=0) < -_HALF_MAX


def _store_as_half(constant: SSAValue, values: np.ndarray, uses: list[Use]) -> None:
    """Values beyond float16's range saturate."""
    source = cast(Operation, constant.owner)
    values = without_repeats(values)
    halves = values.clip(-_HALF_MAX, _HALF_MAX, out=np.empty(values.shape, np.float16))
    half = arith.constant(dense_from_bytes(with_element_type(constant.type, f16), halves.tobytes()), source.location)
    half.attributes.update(source.attributes)
    dequantize = DequantizeOp.of(half.results[0], source.location)
    edit.insert_after(source, half)
    edit.insert_after(half, dequantize)
    edit.redirect(uses, dequantize.results[0])


@dataclass(frozen=True)
class PrepareQuantizeDynamicRangePass(ModulePass):
    """Gives large constant weights a quantize and dequantize pair, or stores every float constant as float16.

    Integer weights are symmetric, with a scale for each channel if the op can take that. An op that can is told to
    quantize its inputs asymmetrically when it runs. Statistics are dropped. Leaves alone activations, the state of
    fused ops, constants that are only returned and those that are not finite, and in integers, biases too. A constant
    beyond the range of float16 stays float32, but under the name `-tfl-prepare-quantize-dynamic-range` it saturates.
    """

    name = "prepare-quantize-dynamic-range"

    min_elements_for_weights: int = field(default=1024, metadata={"help": "Smaller weights do not become integers."})
    weight_number_of_bits: Literal[8, 4] = field(default=8, metadata={"help": "The width of integer weights."})
    enable_float16_quantization: bool = field(default=False, metadata={"help": "Use float16 and not integers."})
    enable_dynamic_range_per_channel_quantization: bool = field(
        default=True, metadata={"help": "Give each output channel its own scale."}
    )
    enable_dynamic_range_per_channel_quantization_for_dense_layers: bool = field(
        default=True, metadata={"help": "Do so for matrices too."}
    )
    enable_custom_op_quantization: tuple[str, ...] = field(
        default=(), metadata={"help": "The operands of custom ops that are weights: MyOp=1-3 for operands 1 and 3."}
    )
    keep_float: str = field(
        default="", metadata={"help": "Leave the weights of ops whose kind or name matches this regex."}
    )

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(constant_bits=11 if self.enable_float16_quantization else self.weight_number_of_bits)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        customs = custom_op_operands(self, "enable_custom_op_quantization")
        for function in edit.functions(op):
            for stats in edit.ops_in(function):
                if type(stats) is StatsOp:
                    edit.replace(stats, stats.operands[0])
            use_arith_constants(function)
            tidy(function)
        kept = set(matching_ops(op, self.keep_float))
        for function in edit.functions(op):
            constants = [inner.result for inner in edit.ops_in(function) if isinstance(inner, arith.ConstantOp)]
            plans = [(constant, self._uses_to_narrow(constant, customs, kept)) for constant in constants]
            narrow = _store_as_half if self.enable_float16_quantization else self._store_as_integers
            for constant, uses in plans:
                if uses:
                    narrow(constant, cast(np.ndarray, float_values(constant)), uses)
                files.release(float_values(constant))
            # LiteRT gathers the constants again unless each op that it changed takes asymmetric inputs.
            changed = [use.operation for _, uses in plans for use in uses]
            if self.enable_float16_quantization or not all(_ASYMMETRIC in user.properties for user in changed):
                tidy(function)

    def _uses_to_narrow(self, constant: SSAValue, customs: _Customs, kept: set[Operation]) -> list[Use]:
        values = float_values(constant)
        if values is None or is_storage(cast(Operation, constant.owner)):
            return []
        uses = [use for use in edit.uses(constant) if use.operation not in kept and not keeps_float(use.operation)]
        if self.enable_float16_quantization:
            if rules_of(self).protect_ranges and _overflows_half(values):
                return []
            return [use for use in uses if not use.operation.has_trait(IsTerminator, value_if_unregistered=False)]
        return [use for use in uses if use.index in self._weights_of(use.operation, customs)]

    def _weights_of(self, op: Operation, customs: _Customs) -> list[int]:
        """The operands of `op` that are to be integers."""
        roles = trait(op, DynamicRange)
        indices = roles.operands if roles else customs.get(custom_code(op) or "", ())
        present = [i for i in indices if i < len(op.operands) and not is_absent(op.operands[i])]
        large = [
            index
            for index in present
            if (values := float_values(op.operands[index])) is not None and values.size >= self.min_elements_for_weights
        ]
        return [] if roles and roles.all_or_none and large != present else large

    def _store_as_integers(self, constant: SSAValue, values: np.ndarray, uses: list[Use]) -> None:
        restored: dict[int | None, SSAValue | None] = {}
        for use in uses:
            op, axis = use.operation, self._channel_axis(use.operation, values)
            if axis not in restored:
                params = ranges.weight_params(values, Storage.of(self.weight_number_of_bits, narrow=True), axis)
                restored[axis] = params and edit.make_pair(constant, params)
            if value := restored[axis]:
                edit.set_operand(op, use.index, value)
                if isinstance(op, TflOp) and _ASYMMETRIC in op.inherent_names():
                    op.properties[_ASYMMETRIC] = BoolAttr.from_bool(True)

    def _channel_axis(self, op: Operation, values: np.ndarray) -> int | None:
        roles = trait(op, DynamicRange)
        if roles is None or roles.channel_axis is None or roles.channel_axis >= values.ndim:
            return None
        is_dense = values.ndim == 2 and not roles.always
        if is_dense and not self.enable_dynamic_range_per_channel_quantization_for_dense_layers:
            return None
        return roles.channel_axis if self.enable_dynamic_range_per_channel_quantization else None
