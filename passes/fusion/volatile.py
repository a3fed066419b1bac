"""Removes roundings that a pass inferred and no op came to use."""

from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import DequantizeOp, QConstOp, QuantizeOp
from qopt.passes.support import edit
from qopt.passes.support.constants import dequantized_constant


def remove_volatile_pairs(function: Operation, keep_boundary: bool) -> bool:
    """Returns whether there were any. With `keep_boundary`, those on arguments and returned values stay."""
    changed = False
    for op in reversed(edit.ops_in(function)):
        while type(op) is DequantizeOp and op.parent and _bypass(op, keep_boundary):
            changed = True
    return changed


def _bypass(dequantize: DequantizeOp, keep_boundary: bool) -> bool:
    source = edit.producer(dequantize.input)
    if source is None or edit.VOLATILE not in source.attributes:
        return False
    user = edit.sole_user(dequantize.output)
    if keep_boundary and user and user.has_trait(IsTerminator, value_if_unregistered=False):
        return False
    if type(source) is QConstOp:
        type_ = dequantize.output.type
        if not is_float(type_) or shape_of(type_) != shape_of(source.output.type):
            return False
        edit.substitute(dequantize, dequantized_constant(source.output, type_))
        return True
    if type(source) is not QuantizeOp or (keep_boundary and edit.producer(source.input) is None):
        return False
    original = source.input
    if params_of(original.type):
        edit.set_operand(dequantize, 0, original)
    elif original.type == dequantize.output.type:
        edit.replace(dequantize, original)
    else:
        return False
    return True
