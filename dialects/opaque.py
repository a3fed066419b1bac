"""Ops, types and attributes that qopt carries along without knowing what they mean."""

from functools import cache
from typing import Any

from xdsl.ir import Attribute, BuiltinAttribute, Data, OpTraits, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from qopt.dialects.operation import PlainOp


class OpaqueAttr(Data[str], BuiltinAttribute):
    """An attribute kept as its whole text, such as `#tfl<const_bytes : "0x01">`."""

    name = "qopt.opaque"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)

    print_builtin = print_parameter


class OpaqueConstant(OpaqueAttr):
    """A constant whose elements are not at hand as numbers: strings, a sparse literal, or a missing resource."""

    type: Attribute

    @staticmethod
    def of(literal: str, type_: Attribute) -> "OpaqueConstant":
        constant = OpaqueConstant(f"{literal} : {type_}")
        constant.type = type_
        return constant


class OpaqueType(OpaqueAttr, TypeAttribute):
    """A type kept as its whole text, such as `!tf_type.string`."""


class OpaqueOp(PlainOp):
    """An op of an unknown dialect. It may have any effect, and may end a block."""

    traits = OpTraits(tuple)

    @classmethod
    def has_trait(cls, trait: Any, *, value_if_unregistered: bool = True) -> bool:
        return value_if_unregistered and trait in (IsTerminator, NoTerminator)


@cache
def opaque_op_class(name: str) -> type[OpaqueOp]:
    return type("OpaqueOp", (OpaqueOp,), {"name": name})
