"""Removes roundings that a pass inferred and no op came to use."""

from typing import cast

from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from qopt.dialects.arith import ConstantOp
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense, is_float
from qopt.dialects.tfl import DequantizeOp, QConstOp, QuantizeOp, constant_value
from qopt.passes.support import edit


def remove_volatile_pairs(function: Operation, keep_boundary: bool) -> bool:
    """Returns whether there were any. With `keep_boundary`, those on arguments and returned values stay."""
    changed = False
    for op in reversed(edit.ops_in(function)):
        while type(op) is DequantizeOp and op.parent and _bypass(op, keep_boundary):
            changed = True
    return changed


def _bypass(dequantize: Operation, keep_boundary: bool) -> bool:
    source = edit.producer(dequantize._operands[0])
    if source is None or edit.VOLATILE not in source.attributes:
        return False
    user = edit.sole_user(dequantize.results[0])
    if keep_boundary and user and user.has_trait(IsTerminator, value_if_unregistered=False):
        return False
    if type(source) is QConstOp:
        return _dequantize_constant(dequantize)
    if type(source) is not QuantizeOp or (keep_boundary and edit.producer(source.operands[0]) is None):
        return False
    original = source.operands[0]
    if params_of(original.type):
        edit.set_operand(dequantize, 0, original)
    elif original.type == dequantize.results[0].type:
        edit.replace(dequantize, original)
    else:
        return False
    return True


def _dequantize_constant(dequantize: Operation) -> bool:
    constant = dequantize.operands[0]
    stored, params = constant_value(constant), params_of(constant.type)
    if stored is None or params is None or not is_float(dequantize.results[0].type):
        return False
    value = dense(params.dequantize(stored))
    attributes = {
        name: attr for name, attr in cast(Operation, constant.owner).attributes.items() if name != edit.VOLATILE
    }
    restored = ConstantOp.create(
        result_types=[value.type], properties={"value": value}, attributes=attributes, location=dequantize.location
    )
    edit.substitute(dequantize, restored)
    return True
