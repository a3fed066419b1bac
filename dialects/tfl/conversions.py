"""The ops that convert between real values and quantized ones."""

from typing import get_args

from xdsl.dialects.builtin import AnyFloat, LocationAttr, TensorType, UnrankedTensorType, f32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import MessageConstraint, base, irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.opaque import OpaqueType
from qopt.dialects.quant import CalibratedType, UniformType
from qopt.dialects.tensors import AnyTensor, element_type, shape_of, with_element_type
from qopt.dialects.tfl.base import IRDLTflOp
from qopt.dialects.tfl.rules import clash

_REALS = frozenset((*get_args(AnyFloat), CalibratedType))


@irdl_op_definition
class QuantizeOp(IRDLTflOp):
    """Rounds floats, or values that are quantized already, to the type of its result."""

    name = "tfl.quantize"

    input = operand_def(AnyTensor)
    output = result_def(AnyTensor)
    qtype = prop_def(
        MessageConstraint(base(TensorType) | base(UnrankedTensorType), "attribute 'qtype' must be a tensor type")
    )

    traits = traits_def(Pure())

    @staticmethod
    def of(value: SSAValue, qtype: Attribute, location: LocationAttr | None = None) -> "QuantizeOp":
        return QuantizeOp.create(operands=[value], result_types=[qtype], properties={"qtype": qtype}, location=location)

    def verify_types(self) -> None:
        given, result = self.input.type, self.output.type
        if not (_is_real(given) or _is_quantized(given)):
            raise VerifyException(f"takes floats or quantized values, not {given}")
        if not _is_quantized(result):
            raise VerifyException(f"must give quantized values, not {result}")
        if clash(shape_of(given), shape_of(result)):
            raise VerifyException(f"must keep the shape of its operand, {given}, but gives {result}")


@irdl_op_definition
class DequantizeOp(IRDLTflOp):
    """Gives the floats that quantized values, or floats of fewer bits, stand for."""

    name = "tfl.dequantize"

    input = operand_def(AnyTensor)
    output = result_def(AnyTensor)

    traits = traits_def(Pure())

    @staticmethod
    def of(value: SSAValue, location: LocationAttr | None = None) -> "DequantizeOp":
        result = with_element_type(value.type, f32)
        return DequantizeOp.create(operands=[value], result_types=[result], location=location)

    def verify_types(self) -> None:
        given, result = self.input.type, self.output.type
        # Shapes are not compared: LiteRT's own tests let them differ, and its kernel resizes the result.
        if not (_is_quantized(given) or _is_short_float(given)):
            raise VerifyException(f"takes quantized values or floats of under 32 bits, not {given}")
        if not _is_real(result):
            raise VerifyException(f"must give floats, not {result}")


def _is_real(type_: Attribute) -> bool:
    return type(element_type(type_)) in _REALS


def _is_short_float(type_: Attribute) -> bool:
    return _is_real(type_) and getattr(element_type(type_), "bitwidth", 32) < 32


def _is_quantized(type_: Attribute) -> bool:
    element = element_type(type_)
    if type(element) is OpaqueType:
        return element.data.startswith(("!quant.", "!tf_type.q"))
    return type(element) is UniformType
