"""Makes xDSL's `arith.constant`, the one op of its dialect that models hold."""

from xdsl.dialects.arith import ConstantOp as ConstantOp
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, LocationAttr

from qopt.dialects.operation import create_op


def constant(value: DenseIntOrFPElementsAttr, location: LocationAttr | None = None) -> ConstantOp:
    return create_op(ConstantOp, (), [value.type], {"value": value}, {}, location)
