"""`stablehlo.composite`: an op that a runtime may know by name, with a function that does the same."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DictionaryAttr, StringAttr, SymbolRefAttr
from xdsl.ir import OpResult, SSAValue
from xdsl.parser import Parser

from qopt.dialects.tfl.base import CatalogOp, OpSpec


class CompositeOp(CatalogOp):
    spec = OpSpec("stablehlo.composite", "inputs*", results=None, effects=None, properties="composite_attributes?")
    inputs: Sequence[SSAValue]
    outputs: Sequence[OpResult]
    decomposition: SymbolRefAttr
    composite_attributes: DictionaryAttr | None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`stablehlo.composite "name" %a, %b {decomposition = @f} : (types) -> types`"""
        given = {"name": StringAttr(parser.parse_str_literal())}
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        given = parser.parse_optional_attr_dict() | given
        parser.parse_punctuation(":")
        start, type_ = parser.pos, parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands or [], type_.inputs.data, start),
            result_types=type_.outputs.data,
            properties={name: value for name, value in given.items() if name in cls.inherent_names()},
            attributes={name: value for name, value in given.items() if name not in cls.inherent_names()},
        )
