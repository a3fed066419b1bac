"""The `quant` dialect: quantized element types."""

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qopt.dialects.tensors import element_type, with_element_type
from qopt.numerics.params import QuantParams


@irdl_attr_definition
class UniformType(Data[QuantParams], TypeAttribute):
    """`!quant.uniform<i8:f32, 0.5:-3>`, or with an axis `!quant.uniform<i8:f32:0, {0.5, 0.25}>`."""

    name = "quant.uniform"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> QuantParams:
        raise NotImplementedError

    def print_parameter(self, printer: Printer) -> None:
        raise NotImplementedError


def params_of(type_: Attribute) -> QuantParams | None:
    """The quantization of a tensor type's elements, if they are quantized."""
    element = element_type(type_)
    return element.data if type(element) is UniformType else None


def quantized_type(like: Attribute, params: QuantParams) -> Attribute:
    """A tensor type with the shape of `like` and quantized elements."""
    return with_element_type(like, UniformType(params))
