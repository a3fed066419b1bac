"""Gives a quantized type to one end of a value that is only handed on, converting for the ops beside that end."""

from typing import cast

from xdsl.ir import Operation, SSAValue, Use

from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.numerics.params import QuantParams
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.support import edit


def receive_as(value: SSAValue, params: QuantParams) -> None:
    """The users of `value` still get the type that it had."""
    old, location = value.type, edit.location_of(value)
    if params_of(old) == params:
        return
    edit.retype(value, quantized_type(old, params))
    restore = QuantizeOp.of(value, old, location) if params_of(old) else DequantizeOp.of(value, location)
    edit.insert_after(value.owner, restore)
    edit.replace_uses(value, restore.results[0], but=restore)


def send_as(use: Use, params: QuantParams) -> None:
    given = edit.value_of(use)
    value = quantized_source(given) or given
    if params_of(value.type) != params:
        convert = QuantizeOp.of(value, quantized_type(value.type, params), use.operation.location)
        edit.insert_before(use.operation, convert)
        value = convert.results[0]
    edit.set_operand(use.operation, use.index, value)
    if given.first_use is None:
        edit.erase(cast(Operation, given.owner))
