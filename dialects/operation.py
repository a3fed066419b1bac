"""The base of qopt's own ops. It makes xDSL's public names quick, by way of the private ones behind them."""

from abc import ABCMeta
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.parser import Parser

Op = TypeVar("Op", bound=Operation)

_NOTHING: Mapping[str, Attribute] = {}
_type_of = attrgetter("_type")


class _Values(SSAValues[Any]):
    """Indexed at a tuple's speed. A slice is a plain tuple."""

    __getitem__: Any = tuple.__getitem__


class _Operands(_Values):
    """An op's operands as they were when asked for. Assigning to an item changes the op."""

    op: Operation

    def __setitem__(self, index: int, value: SSAValue) -> None:
        set_operand(self.op, index, value)


def set_operand(op: Operation, index: int, value: SSAValue) -> None:
    """`op.operands[index] = value`, for any op."""
    values, use = list(op._operands), op._operand_uses[index]
    values[index].remove_use(use)
    value.add_use(use)
    values[index] = value
    if type(op._operands) is _Operands:
        op._operands = operands = _Operands(values)
        operands.op = op
    else:
        op._operands = SSAValues(values)


def _set_operands(op: Operation, values: Sequence[SSAValue]) -> None:
    for value, use in zip(op._operands, op._operand_uses, strict=False):
        value.remove_use(use)
    _link_operands(op, values)


def _link_operands(op: Operation, values: Sequence[SSAValue]) -> None:
    op._operands = operands = _Operands(values)
    operands.op = op
    uses: list[Use] = []
    for value in operands:
        uses.append(use := Use(op, len(uses), None, value.first_use))
        if value.first_use is not None:
            value.first_use._prev_use = use
        value.first_use = use
    op._operand_uses = tuple(uses)


def create_op(
    op_class: type[Op],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: dict[str, Attribute],
    attributes: dict[str, Attribute],
    location: LocationAttr | None,
) -> Op:
    """`op_class.create` in a third of the time. The op takes the two dictionaries for its own."""
    op = object.__new__(op_class)
    op.parent = op._prev_op = op._next_op = None
    op.properties, op.attributes, op.location = properties, attributes, location or UNKNOWN_LOC
    _link_operands(op, operands)
    results: list[OpResult] = []
    for type_ in result_types:
        results.append(OpResult(type_, op, len(results)))
    op.results = _Values(results)
    return op


class _OpClass(ABCMeta):
    """No op has virtual subclasses, so `isinstance` need not look for them."""

    __instancecheck__ = type.__instancecheck__


class PlainOp(Operation, metaclass=_OpClass):
    """An op that is quick to make and to read: the passes make several for each op of a model."""

    SHORT_FORM: ClassVar[bool] = False
    """Whether the name goes without quotes, as in `tfl.add %a, %b {...} : type` where all types are the same."""

    if not TYPE_CHECKING:
        operands = property(attrgetter("_operands"), _set_operands)
        operand_types = property(lambda self: tuple(map(_type_of, self._operands)))
        next_op, prev_op = property(attrgetter("_next_op")), property(attrgetter("_prev_op"))
        result_types = property(lambda self: tuple(map(_type_of, self.results)))
        __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def inherent_names(cls) -> frozenset[str]:
        """The attributes that are properties of the op, in whichever dictionary they are given."""
        return frozenset()

    @classmethod
    def default_properties(cls) -> Mapping[str, Attribute]:
        """The properties that the op has even if they are not given."""
        return _NOTHING

    @classmethod
    def sort_out(
        cls, properties: Mapping[str, Attribute], attributes: Mapping[str, Attribute]
    ) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
        """The properties and attributes of an op that is given these."""
        own, others = {**cls.default_properties(), **properties}, {**attributes}
        for name in attributes:
            if name not in properties and name in cls.inherent_names():
                own[name] = others.pop(name)
        return own, others

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not cls.SHORT_FORM:
            parser.raise_error(f"'{cls.name}' has no short form; write \"{cls.name}\"(operands) : (types) -> types")
        if parser._current_token.text == "(":
            return parser._parse_generic_operation(cls)  # pyright: ignore[reportReturnType]
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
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
        """As xDSL's `create`, with the properties sorted out."""
        own, others = cls.sort_out(properties, attributes)
        op = create_op(cls, operands, result_types, own, others, location)
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        return op
