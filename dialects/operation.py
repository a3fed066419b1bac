"""The base of qopt's own ops."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.parser import Parser

_NOTHING: Mapping[str, Attribute] = {}


class _Values(SSAValues[Any]):
    """Indexed at a tuple's speed. A slice is a plain tuple."""

    __getitem__: Any = tuple.__getitem__


class PlainOp(Operation):
    """An op that is quick to make: the passes make several for each op of a model."""

    SHORT_FORM: ClassVar[bool] = False
    """Whether the name goes without quotes, as in `tfl.add %a, %b {...} : type` where all types are the same."""

    @classmethod
    def inherent_names(cls) -> frozenset[str]:
        """The attributes that are properties of the op, in whichever dictionary they are given."""
        return frozenset()

    @classmethod
    def default_properties(cls) -> Mapping[str, Attribute]:
        """The properties that the op has even if they are not given."""
        return _NOTHING

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not cls.SHORT_FORM:
            parser.raise_error(f"'{cls.name}' has no short form; write \"{cls.name}\"(operands) : (types) -> types")
        if parser._current_token.text == "(":
            return cast(Self, parser._parse_generic_operation(cls))
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes, type_ = parser.parse_optional_attr_dict(), parser._parse_attribute_type()
        values = [parser.resolve_operand(operand, type_) for operand in operands]
        return cls.create(operands=values, result_types=[type_], attributes=attributes)

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = _NOTHING,
        attributes: Mapping[str, Attribute] = _NOTHING,
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """Does what xDSL's `create` does in a third of the time, and sorts out the properties."""
        op = object.__new__(cls)
        op.parent = op._prev_op = op._next_op = None
        op.properties, op.attributes = {**cls.default_properties(), **properties}, {**attributes}
        for name in attributes:
            if name not in properties and name in cls.inherent_names():
                op.properties[name] = op.attributes.pop(name)
        op.location = location or UNKNOWN_LOC
        op._operands = values = _Values(operands)
        uses: list[Use] = []
        results: list[Any] = []
        for value in values:
            uses.append(use := Use(op, len(uses), None, value.first_use))
            if value.first_use is not None:
                value.first_use._prev_use = use
            value.first_use = use
        for type_ in result_types:
            results.append(OpResult(type_, op, len(results)))
        op._operand_uses, op.results = tuple(uses), _Values(results)
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        return op
