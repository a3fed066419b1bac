"""`-prepare-quantize`: from statistics to a quantize and dequantize pair on each tensor."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.arith import ConstantOp
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import is_float, shape_of, to_array
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.tfl.interface import PortType
from qopt.dialects.traits import Recurrent, trait
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.flow import function_name
from qopt.passes.cleanup.tidy import respelled, tidy, use_arith_constants
from qopt.passes.scales.biases import add_wide_bias
from qopt.passes.scales.constraints import spanning
from qopt.passes.scales.pairs import write_scales
from qopt.passes.scales.policy import Policy
from qopt.passes.scales.propagation import Propagation, has_own_range
from qopt.passes.scales.recurrent import prepare_recurrent
from qopt.passes.scales.statistics import overruled_statistics
from qopt.passes.support import edit
from qopt.passes.support.constants import float_attr
from qopt.passes.support.options import QdqMode
from qopt.passes.support.rules import rules_of
from qopt.passes.support.tolerance import Tolerance


def _drop_overruled_statistics(statistics: list[StatsOp], policy: Policy) -> None:
    for stats in statistics:
        quantizes = [user for user in edit.users(stats.results[0]) if type(user) is QuantizeOp]
        for quantize in quantizes:
            edit.set_operand(quantize, 0, stats.operands[0])
        if quantizes and edit.is_unused(stats):
            edit.erase(stats)
    for stats in overruled_statistics([stats for stats in statistics if stats.parent], policy):
        edit.replace(stats, stats.operands[0])


def _require_finite(stats: StatsOp) -> None:
    for name in ("layerStats", "axisStats"):
        if name in stats.properties:
            for bound in to_array(cast(Any, stats.properties[name])).ravel().tolist():
                if not math.isfinite(bound):
                    raise QoptError(f"{name} holds {bound}, which has no scale; calibrate on finite data", stats)


def _statistics_params(stats: StatsOp, policy: Policy) -> QuantParams:
    if "axisStats" not in stats.properties:
        return policy.activation_params(*stats.bounds)
    properties = cast(dict[str, Any], stats.properties)
    axis, shape = properties["axis"].value.data, shape_of(stats.results[0].type)
    # There is a range for each index up to the axis, but there can only be a scale for each index along it.
    slices = to_array(properties["axisStats"])
    slices = slices.reshape(-1, shape[axis] if shape and shape[axis] > 0 else len(slices), 2)
    each = list(map(policy.activation_params, slices[..., 0].min(0).tolist(), slices[..., 1].max(0).tolist()))
    return QuantParams(policy.storage, tuple(p.scale for p in each), tuple(p.zero_point for p in each), axis)


def _adopt(quantize: Operation, signed: bool) -> None:
    """A quantize op that came with the input is no longer volatile, and becomes signed if all are to be."""
    value = quantize.results[0]
    quantize.attributes.pop(edit.VOLATILE, None)
    quantize.properties["qtype"] = value.type
    params = params_of(value.type)
    only_dequantized = all(type(user) is DequantizeOp for user in edit.users(value))
    if signed and params and not params.storage.signed and only_dequantized:
        bits, _, low, high = params.storage
        shift = 1 << bits - 1
        storage = Storage(bits, True, low - shift, high - shift)
        shifted = params._replace(storage=storage, zero_points=tuple(zero - shift for zero in params.zero_points))
        edit.retype(value, quantized_type(value.type, shifted))


def _return_restored_values(function: Operation) -> None:
    """A value that is both returned and quantized is returned dequantized, so that its producer can be fused."""
    end = cast(Operation, edit.entry_block(function).last_op)
    for index, value in enumerate(end.operands):
        others = [user for user in edit.users(value) if user is not end]
        if edit.producer(value) and len(others) == 1 and type(others[0]) is QuantizeOp:
            restore = edit.sole_user(others[0].results[0])
            if type(restore) is DequantizeOp and restore.parent is end.parent and restore.results[0].type == value.type:
                edit.set_operand(end, index, restore.results[0])


def _prepare_constants(function: Operation, policy: Policy) -> None:
    """Copy a shared constant for each user that takes its scale from other tensors, or needs another type."""
    for op in edit.ops_in(function):
        if policy.rules.follow_kernels and policy.op_bits(op) == 16 and policy.quantizes(op):
            add_wide_bias(op)
        if type(op) is ConstantOp and op.results[0].has_more_than_one_use() and float_attr(op.results[0]):
            uses = edit.uses(op.results[0])
            roles = {
                use: policy.constant_role(use.operation, use.index)
                for use in uses
                if has_own_range(use.operation, use.index, policy)
            }
            kept = next(iter(roles.values()), None)
            for use in uses:
                if use not in roles or (policy.rules.follow_kernels and roles[use] != kept):
                    copy = respelled(op, type(op))
                    edit.insert_before(op, copy)
                    edit.set_operand(use.operation, use.index, copy.results[0])


@dataclass(frozen=True)
class PrepareQuantizePass(ModulePass):
    """Decides each tensor's parameters, and records them as a `tfl.quantize` and `tfl.dequantize` pair.

    Expects float ops, with `quantfork.stats` or such pairs on some tensors. Statistics become pairs. Parameters then
    spread across ops that do not rescale, and come from an op's fixed output, from a constant's values, and for a
    bias from its input and weights. Where two demands on one tensor differ, a requantize joins them. The pairs that
    it adds are marked `volatile`. Every op stays float, and a tensor that nothing decides gets no pair.

    With a `target`, every activation needs statistics, as from `-calibrate`. Those of all tensors that share a scale
    are then pooled first, across variables, state pairs, loops and calls, so that no conversion stands between them.
    A tensor whose statistics say `qopt.bits = 16` is wide, and so are the ops beside it.
    """

    name = "prepare-quantize"
    tolerance = Tolerance(moves_roundings=True, adds_roundings=True, constant_bits=8)

    quantize_signed: bool = field(default=False, metadata={"help": "Use signed integers, and symmetric weights."})
    post_training_quantize: bool = field(
        default=False,
        metadata={"help": "Let ops' constraints overrule statistics, and prepare fused LSTM and SVDF ops if signed."},
    )
    activation_number_of_bits: Literal[8, 16] = field(default=8, metadata={"help": "The width of activations."})
    disable_per_channel: bool = field(default=False, metadata={"help": "Give weights one scale in all."})
    legacy_float_scale: bool = field(default=False, metadata={"help": "Compute scales in float32."})
    quantize_allowlist: tuple[str, ...] = field(
        default=(), metadata={"help": "Functions whose float arguments get the range 0 to 255 if they have none."}
    )
    disable_set_input_nodes_quantization_params: bool = field(
        default=False, metadata={"help": "Give no argument that range."}
    )
    qdq_conversion_mode: QdqMode = field(
        default="NONE",
        metadata={"help": "For IR that has its pairs: Static or Dynamic fixes no op's output, Strict infers nothing."},
    )

    target: str = field(default="", metadata={"help": "Plan the whole model for this runtime's signed kernels."})
    weight_number_of_bits: Literal[8, 4] = field(
        default=8, metadata={"help": "With a target: the width of the weights of 8-bit layers."}
    )
    io: PortType | None = field(
        default=None, metadata={"help": "With a target: the type of inputs and outputs, if not the target's."}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = edit.functions(op)
        for function in functions:
            use_arith_constants(function)
        planned = self._plan_activations(op) if self.target else None
        for function in functions:
            policy = planned or self._policy(function)
            if not planned:
                self._review_ranges(function, policy)
            tidy(function)
            self._convert_statistics(function, policy)
            if not planned:
                _return_restored_values(function)
            if self.qdq_conversion_mode != "Strict":
                _prepare_constants(function, policy)
                write_scales(function, Propagation(function, policy))

    def _plan_activations(self, module: ModuleOp) -> Policy:
        from qopt.passes.scales.annotation import annotate_from_statistics  # Most runs have no target.

        bits = self.activation_number_of_bits, self.weight_number_of_bits
        plan = annotate_from_statistics(module, self.target, self.io, *bits)
        return Policy.of_plan(plan, per_channel=not self.disable_per_channel)

    def _review_ranges(self, function: Operation, policy: Policy) -> None:
        ops = edit.ops_in(function)
        for quantize in (op for op in ops if type(op) is QuantizeOp):
            _adopt(quantize, self.quantize_signed)
        if self.post_training_quantize:
            _drop_overruled_statistics([op for op in ops if type(op) is StatsOp], policy)
        elif function_name(function) in self.quantize_allowlist:
            self._give_arguments_ranges(function, policy)

    def _policy(self, function: Operation) -> Policy:
        """With no option that asks for quantization, and no pair to show it, a function's constants stay float."""
        asked = self.post_training_quantize or self.quantize_signed or bool(self.quantize_allowlist)
        infer = asked or any(type(op) is DequantizeOp for op in edit.entry_block(function).ops)
        rules, bits = rules_of(self), self.activation_number_of_bits
        return Policy(
            rules,
            # No kernel takes uint16.
            storage=Storage.of(bits, signed=self.quantize_signed or (bits == 16 and rules.follow_kernels)),
            per_channel=not self.disable_per_channel,
            single=self.legacy_float_scale,
            constants=infer,
            fixed_outputs=infer and self.qdq_conversion_mode == "NONE",
        )

    def _give_arguments_ranges(self, function: Operation, policy: Policy) -> None:
        if self.disable_set_input_nodes_quantization_params:
            return
        params = spanning(0, 255, policy.storage)
        if not policy.rules.follow_kernels:
            params = ranges.range_params(0, 255, policy.storage)
        for argument in reversed(edit.entry_block(function).args):
            if is_float(argument.type) and type(edit.sole_user(argument)) not in (QuantizeOp, StatsOp):
                edit.add_pair(argument, params)

    def _convert_statistics(self, function: Operation, policy: Policy) -> None:
        ops = edit.ops_in(function)
        statistics = [op for op in ops if type(op) is StatsOp]
        for stats in statistics:
            _require_finite(stats)
        untidy = False
        prepares_recurrent = policy.plan or (self.quantize_signed and self.post_training_quantize)
        for op in ops:
            if prepares_recurrent and (roles := trait(op, Recurrent)) and policy.quantizes(op):
                prepare_recurrent(op, roles, policy)
                untidy = True
        for stats in statistics:
            if stats.parent and is_float(stats.results[0].type):
                untidy |= edit.is_unused(stats)
                params = _statistics_params(stats, policy)
                edit.replace(stats, edit.make_pair(stats.operands[0], params, after=stats, volatile=True))
        if untidy:
            tidy(function)
