"""Gives a quantized type to one end of a value that is only handed on, converting for the ops beside that end."""

from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue, Use

from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.numerics.params import QuantParams
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.scales.kernels import can_requantize
from qopt.passes.support import edit
from qopt.passes.support.rules import SAFE, Rules


def receive_as(value: SSAValue, params: QuantParams) -> None:
    """The users of `value` still get the type that it had."""
    old, location = value.type, edit.location_of(value)
    if params_of(old) == params:
        return
    edit.retype(value, quantized_type(old, params))
    uses, restored = edit.uses(value), value
    if _needs_float(params, old):
        edit.insert_after(value.owner, dequantize := DequantizeOp.of(value, location))
        restored = dequantize.output
    if params_of(old):
        edit.insert_after(restored.owner, quantize := QuantizeOp.of(restored, old, location))
        restored = quantize.output
    edit.redirect(uses, restored)


def send_as(use: Use, params: QuantParams, rules: Rules = SAFE) -> None:
    """The op of `use` gets its operand with these parameters."""
    user, given = use.operation, edit.value_of(use)
    value = quantized_source(given) or given
    held, wanted = params_of(value.type), quantized_type(value.type, params)
    if held != params:
        if held and rules.follow_kernels and _needs_float(held, wanted):
            value = given if given is not value else _inserted_before(user, DequantizeOp.of(value, user.location))
        value = _inserted_before(user, QuantizeOp.of(value, wanted, user.location))
    edit.set_operand(user, use.index, value)
    if given.first_use is None:
        edit.erase(cast(Operation, given.owner))


def _needs_float(params: QuantParams, wanted: Attribute) -> bool:
    """Whether the way from `params` to a type starts with a dequantize."""
    target = params_of(wanted)
    return target is None or not can_requantize(params, target)


def _inserted_before(anchor: Operation, op: Operation) -> SSAValue:
    edit.insert_before(anchor, op)
    return op.results[0]
