"""`arith.constant`, the one op of its dialect that models hold. Loading xDSL's `arith` would slow every run."""

from typing import Any, Self

from xdsl.dialects.builtin import LocationAttr, Signedness, SignednessAttr
from xdsl.ir import Attribute, OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.operation import PlainOp
from qopt.dialects.tensors import element_type

_SIGNLESS = SignednessAttr(Signedness.SIGNLESS)


class ConstantOp(PlainOp):
    """`%cst = arith.constant dense<1.0> : tensor<4xf32>`"""

    name = "arith.constant"
    traits = OpTraits(lambda: (Pure(),))

    @classmethod
    def of(cls, value: Any, location: LocationAttr | None = None) -> Self:
        """The op that gives `value`, a number or dense constant."""
        return cls.create(result_types=[value.type], properties={"value": value}, location=location)

    @staticmethod
    def can_give(type_: Attribute) -> bool:
        """Whether MLIR allows this type. It takes only signless integers, so passes must make no others."""
        return getattr(element_type(type_), "signedness", _SIGNLESS).data is Signedness.SIGNLESS

    @classmethod
    def inherent_names(cls) -> frozenset[str]:
        return frozenset(("value",))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        value = parser.parse_attribute()
        if _type_of(value) is None:
            parser.raise_error("expected a number, or a dense constant of numbers", start)
        op = cls.of(value)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.properties["value"])

    def verify_(self) -> None:
        if self._operands or self.regions or len(self.results) != 1:
            raise VerifyException("takes no operands or regions, and gives one result")
        held, given = _type_of(self.properties.get("value")), self.results[0].type
        if held is not given and held != given:
            raise VerifyException(f"needs a 'value' of its result's type, {given}")


def _type_of(value: Attribute | None) -> Attribute | None:
    return getattr(value, "type", None)
