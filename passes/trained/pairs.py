"""Adds and simplifies the quantize and dequantize ops of an annotated model."""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from qopt.dialects import qdq
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import DequantizeOp, QuantizeOp, constant_value
from qopt.dialects.traits import FixedOutput, trait
from qopt.numerics.params import QuantParams
from qopt.passes.qdq.lower_qdq import constant_params
from qopt.passes.scales.constraints import covers, shares_scale
from qopt.passes.scales.kernels import can_requantize
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.rules import Rules

PROPAGATED = "propagated"
"""The mark of a quantize op that a pass added, as opposed to one that the model was trained with."""


def is_propagated(quantized: SSAValue) -> bool:
    source = edit.producer(quantized)
    return source is not None and PROPAGATED in source.attributes


def add_propagated_pair(value: SSAValue, params: QuantParams, only_for: Operation | None = None) -> list[Operation]:
    """Round `value` for one of its users, or for all. Returns the users whose operands changed."""
    uses = [use for use in edit.uses(value) if only_for in (None, use.operation)]
    restored = edit.make_pair(value, params)
    edit.users(value)[0].attributes[PROPAGATED] = UnitAttr()
    edit.redirect(uses, restored)
    return [use.operation for use in uses]


def adopt_qdq_pairs(function: Operation) -> None:
    """Respell as `tfl` ops each `qdq.dequantize` with constant parameters, of a constant or of a matching quantize."""
    for op in edit.ops_in(function):
        if not isinstance(op, qdq.DequantizeOp) or (params := constant_params(op)) is None:
            continue
        stored, quantize = constant_value(op.input), edit.producer(op.input)
        if isinstance(quantize, qdq.QuantizeOp) and constant_params(quantize) == params:
            if folded := quantize.folded():
                stored = constant_value(folded.output)
            elif quantize.rounding_name.startswith("nearest"):
                edit.replace(op, edit.make_pair(quantize.input, params, after=op))
        if stored is not None:
            edit.replace(op, Trace(op).dequantized_constant(stored, params).value)


def simplify_conversions(function: Operation, rules: Rules, skip_roundings: bool = True) -> None:
    """Join each quantize op with the conversion before it. `skip_roundings` lets it drop an earlier quantize."""
    for op in reversed(edit.ops_in(function)):
        while isinstance(op, QuantizeOp) and op.parent and _simplify(op, rules, skip_roundings):
            pass


def _simplify(quantize: QuantizeOp, rules: Rules, skip_roundings: bool) -> bool:
    if quantize.input.type == quantize.output.type:
        edit.replace(quantize, quantize.input)
        return True
    before = edit.producer(quantize.input)
    if not isinstance(before, QuantizeOp | DequantizeOp) or not before.output.has_one_use():
        return False
    source, wanted = params_of(before.input.type), params_of(quantize.output.type)
    if isinstance(before, DequantizeOp) and source is None:
        return False
    if isinstance(before, QuantizeOp) and not (skip_roundings and _can_skip(before, wanted, rules)):
        return False
    if rules.follow_kernels and source and wanted and source != wanted and not can_requantize(source, wanted):
        return False
    edit.set_operand(quantize, 0, before.input)
    edit.erase(before)
    quantize.attributes.clear()
    return True


def _can_skip(first: QuantizeOp, wanted: QuantParams | None, rules: Rules) -> bool:
    """Whether quantize(quantize(x)) may become quantize(x)."""
    source, skipped = edit.producer(first.input), params_of(first.output.type)
    if source and (shares_scale(source, rules) or (rules.follow_kernels and trait(source, FixedOutput))):
        return False  # The op needs the first type for its result.
    if not rules.protect_ranges or PROPAGATED in first.attributes:
        return True
    # Training may have put the clipping of the first to use, in place of an activation.
    return bool(skipped and wanted and skipped.axis is wanted.axis is None and covers(skipped, *wanted.bounds))
