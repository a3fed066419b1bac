"""The `tf_type` dialect: handles of variables, and strings. Its other types and attributes pass through."""

from xdsl.dialects.builtin import TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Data, Dialect, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.opaque import OpaqueType

STRING = OpaqueType("!tf_type.string")


class ResourceType(Data[tuple[Attribute, ...]], TypeAttribute):
    """`!tf_type.resource`, or with the types of what it holds, `!tf_type.resource<tensor<4xf32>>`."""

    name = "tf_type.resource"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, ...]:
        return tuple(parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_type) or ())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_paramattr_parameters(self.data)

    def verify(self) -> None:
        for subtype in self.data:
            if type(subtype) not in (TensorType, UnrankedTensorType):
                raise VerifyException(f"a resource holds tensors, not {subtype}")


TF_TYPE = Dialect("tf_type", [], [ResourceType])
