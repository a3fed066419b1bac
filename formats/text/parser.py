"""A cache in front of the grammar.

Real files hold one op a line, and repeat a few types and attributes. So a line is cut into pieces where MLIR's
printer puts its separators, and each distinct piece is parsed once. A wrong cut leaves a piece that does not parse.
Such a line, and any line with an error, goes to the grammar whole.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from qopt.dialects.errors import QoptError
from qopt.dialects.operation import PlainOp, create_op
from qopt.dialects.quant import checked_tensor
from qopt.dialects.shortcuts import unchecked
from qopt.dialects.tensors import tensor_type
from qopt.dialects.tfl.interface import name_location
from qopt.formats.text.dense import holds_numbers, parse_dense
from qopt.formats.text.lexer import GAP, IDENTIFIER, SUFFIX
from qopt.formats.text.names import CONSTANT
from qopt.formats.text.op_parser import OpParser

_LONGEST_LINE = 1 << 15
_VALUES = r"%[\w$.#-]++(?:, %[\w$.#-]++)*+"
_HEAD = re.compile(
    rf'{GAP}(?:%({SUFFIX})(?::([1-9]))? = )?("\w+\.[\w.]+"|tfl\.\w++|arith\.constant)'
    rf"(?:\(({_VALUES})?\)| ({_VALUES}))?",
    re.ASCII,
)
_CONTINUATION = re.compile(rf"{GAP}(?:loc\b|[-<:])")
_DICTIONARIES = re.compile(r"(?: <\{([^}]*+|.*?)\}>)?(?: \{(.*)\})?")
_ENTRY_BREAK = re.compile(r", (?=\w+ = )")
_TYPE_BREAK = re.compile(r", (?=[a-z!])")
_PLAIN_STRING = r'"([^"\\]*)"'
_ENTRY = re.compile(rf'({IDENTIFIER}) = (?:{_PLAIN_STRING}|dense<("[^"]*+"|[^>"]*+)> : (tensor<.*))', re.ASCII)
_TENSOR = re.compile(r"tensor<((?:[0-9]{1,18}x)*+)([a-z!].*)>")

T = TypeVar("T")


class _Unusual(Exception):
    """The line is not one that the cache can answer for."""


class _Template(NamedTuple):
    """All of an op but its operands and its location."""

    op_class: type[Operation]
    properties: dict[str, Attribute]
    attributes: dict[str, Attribute]
    operand_types: list[Attribute]
    result_types: list[Attribute]


def parse_text(context: Context, text: str, name: str = "<string>", first_line: int = 1) -> ModuleOp:
    """The module that `text` spells, not yet verified. `name` and `first_line` place it for locations and errors."""
    try:
        return CachingParser(context, text, name, first_line).parse_file()
    except ParseError as error:
        place = error.span.get_location()
        message = error.msg[:1].lower() + error.msg[1:].rstrip(".!")
        raise QoptError(message, place=place._replace(line=place.line + first_line - 1)) from None


class CachingParser(OpParser):
    def __init__(self, context: Context, text: str, name: str, first_line: int = 1) -> None:
        super().__init__(context, text, name, first_line)
        self._template = cache(self._read_template)
        self._signature = cache(self._read_signature)
        self._entry = cache(self._read_entry)
        self._type = cache(self._read_type)
        self._location = cache(self._read_location)

    def _parse_block_body(self, block: Block) -> None:
        while True:
            position = start = self.pos
            while end := self._take_line(position, block):
                position = end
            if position != start:
                self._resume_from(position)
            if (op := self.parse_optional_operation()) is None:
                return
            block.add_op(op)

    def _take_line(self, position: int, block: Block) -> int | None:
        """Adds the op at `position` to the block and returns its end, unless it needs the grammar."""
        text = self.source.content
        if not (head := _HEAD.match(text, position)):
            return None
        end = text.find("\n", head.end(), head.end() + _LONGEST_LINE)
        if end < 0 or _CONTINUATION.match(text, end):
            return None
        result, count, name, listed, bare = head.groups()
        tail, has_location, location = text[head.end() : end].rstrip(" \t").partition(" loc(")
        try:
            form = "short" if bare else "generic" if text[head.end() - 1] == ")" else "constant"
            op_class, properties, attributes, operand_types, result_types = self._template(name, form, tail)
            operands = self._operands(listed or bare, operand_types)
            written = self._location(location) if has_location else None
        except (_Unusual, ParseError, VerifyException):
            return None
        if result and (
            int(count or 1) != len(result_types) or result in self.ssa_values or result in self.forward_ssa_references
        ):
            return None
        place = self.location_at(head.start(3))
        op = create_op(op_class, operands, result_types, properties.copy(), attributes.copy(), written or place)
        if written:
            vars(op)["written_at"] = place
        if result:
            self.ssa_values[result] = tuple(op.results)
        block.add_op(op)
        return end

    def _operands(self, text: str | None, types: list[Attribute]) -> list[SSAValue]:
        names = text[1:].split(", %") if text else ()
        if len(names) != len(types):
            raise _Unusual
        operands = []
        for name, type_ in zip(names, types, strict=False):
            values = self.ssa_values.get(name)
            value = values[0] if values else self._numbered_result(name)
            if value._type is not type_ and value._type != type_:
                raise _Unusual
            operands.append(value)
        return operands

    def _numbered_result(self, text: str) -> SSAValue:
        name, _, index = text.partition("#")
        values = self.ssa_values.get(name, ())
        if not index.isdigit() or int(index) >= len(values):
            raise _Unusual
        return values[int(index)]

    def _read_template(self, name: str, form: str, tail: str) -> _Template:
        op_class = self.ctx.get_optional_op(name.strip('"'))
        if op_class is None or "//" in tail:
            raise _Unusual
        if form == "constant" and name == CONSTANT and tail.startswith(" dense<"):
            value: Any = self._entry(f"value ={tail}")[1]
            if not hasattr(value, "type"):
                raise _Unusual
            return _Template(op_class, {"value": value}, {}, [], [value.type])
        if not issubclass(op_class, PlainOp):
            raise _Unusual
        if form == "short" and op_class.SHORT_FORM and name[0] != '"' and not tail.startswith(" <"):
            front, colon, type_ = tail.rpartition(" : ")
            types = [self._type(type_)] * 2, [self._type(type_)]
        elif form == "generic" and (name[0] == '"' or op_class.SHORT_FORM):
            front, colon, signature = tail.rpartition(" : (")
            types = self._signature(signature)
        else:
            raise _Unusual
        if not colon or not (dictionaries := _DICTIONARIES.fullmatch(front)):
            raise _Unusual
        properties, attributes = map(self._read_dictionary, dictionaries.groups())
        return _Template(op_class, *op_class.sort_out(properties, attributes), *types)

    def _read_signature(self, text: str) -> tuple[list[Attribute], list[Attribute]]:
        inputs, _, outputs = text.partition(") -> ")
        if not outputs.startswith("("):
            return self._read_types(inputs), [self._type(outputs)]
        if not outputs.endswith(")"):
            raise _Unusual
        return self._read_types(inputs), self._read_types(outputs[1:-1])

    def _read_types(self, text: str) -> list[Attribute]:
        return list(map(self._type, _TYPE_BREAK.split(text))) if text else []

    def _read_type(self, text: str) -> Attribute:
        if not (match := _TENSOR.fullmatch(text)) or "tensor<" in match[2]:
            return self._read_piece(text, self.parse_type)
        return checked_tensor(tensor_type(list(map(int, match[1].split("x")[:-1])), self._type(match[2])))

    def _read_dictionary(self, text: str | None) -> dict[str, Attribute]:
        if not text:
            return {}
        try:
            entries = list(map(self._entry, _ENTRY_BREAK.split(text)))
        except (_Unusual, ParseError):
            return self._read_piece(f"{{{text}}}", self.parse_optional_attr_dict)
        if len(dictionary := dict(entries)) < len(entries):
            raise _Unusual
        return dictionary

    def _read_entry(self, text: str) -> tuple[str, Attribute]:
        if match := _ENTRY.fullmatch(text):
            name, string, literal, type_ = match.groups()
            if string is not None:
                return name, unchecked(StringAttr, data=string)
            if holds_numbers(self._type(type_)) and "*" not in type_:
                return name, parse_dense(literal, self._type(type_))
        return self._read_piece(text, self._parse_attribute_entry)

    def _read_location(self, text: str) -> LocationAttr | None:
        if match := re.fullmatch(rf"{_PLAIN_STRING}\)", text):
            return name_location(match[1])
        return self._read_piece(f"loc({text}", self.parse_optional_location)

    def _read_piece(self, text: str, parse: Callable[[], T]) -> T:
        """What the grammar makes of `text`, if it takes all of it."""

        def parse_all() -> T:
            found = parse()
            if self._current_token.kind is not MLIRTokenKind.EOF:
                raise _Unusual
            return found

        return self.parse_elsewhere(Input(text, self.source.name), 0, parse_all)
