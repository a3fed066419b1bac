"""Types, attributes, locations and aliases, where xDSL's grammar falls short of MLIR's."""

import re
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import FusedLoc, LocationAttr, NoneAttr
from xdsl.ir import Attribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from qopt.dialects.opaque import OpaqueAttr, OpaqueConstant, OpaqueType
from qopt.dialects.quant import checked_tensor
from qopt.formats.text.dense import holds_numbers, parse_dense
from qopt.formats.text.lexer import GAP, STRING, SUFFIX, Lexer

MAX_NESTING = 256
MAX_ALIAS_GROWTH = 1 << 22
METADATA = rf'\{{-#((?:[^"#/]++|{STRING}|//.*)*+)#-\}}'

_FRAMES_PER_LEVEL = 16
_DENSE = rf'{GAP}<{GAP}((?:[^>"/]++|"(?:[^"\\\n]++|\\.)*+"|//[^\n]*+)*+)>'
_BRACKET = rf'(?:[^][<>(){{}}"-]++|->?|{STRING})*+([][<>(){{}}])'
_STRINGS = rf"(?:[][,\s]|{STRING})*+"
_KEYWORD = re.compile(r"<\s*(\w+)")
_DIMENSIONS = MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION

T = TypeVar("T")


class _Extent(NamedTuple):
    """How deep and how long an alias is, with the aliases in it spelled out."""

    depth: int
    length: int


class AttributeParser(Parser):
    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        self.source = Input(text, name)
        self._parser_state = ParserState(Lexer(self.source))
        self._depth = self._deepest = self._growth = 0
        self._extents: dict[str, _Extent] = {}
        self._read_ahead: dict[int, int] = {}
        self._is_reading_ahead = False
        self._resources: dict[tuple[str, Attribute], Attribute] = {}

    def nested(self, parse: Callable[[], T]) -> T:
        """Parses one level down, and places any complaint of a verifier at the start of what was parsed."""
        start = self.pos
        self._depth += 1
        try:
            self._reach(self._depth)
            return parse()
        except VerifyException as error:
            self.raise_error(str(error), start)
        except (ValueError, OverflowError, NotImplementedError):
            self.raise_error("a number here is too long, or of a type that qopt cannot hold", start)
        finally:
            self._depth -= 1

    def parse_elsewhere(self, source: Input[str], position: int, parse: Callable[[], T]) -> T:
        """Parses at another place, then comes back."""
        state, lexer = self._parser_state, Lexer(source)
        lexer.pos = position
        try:
            self._parser_state = ParserState(lexer)
            return parse()
        finally:
            self._parser_state = state

    def parse_optional_attribute(self) -> Attribute | None:
        return self.nested(super().parse_optional_attribute)

    def parse_optional_type(self) -> Any:
        return self.nested(super().parse_optional_type)

    def _reach(self, depth: int) -> None:
        if depth <= self._deepest:
            return
        if depth > MAX_NESTING:
            self.raise_error(f"regions, types and attributes may nest at most {MAX_NESTING} deep")
        self._deepest = depth
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 2 * _FRAMES_PER_LEVEL * depth))

    def _parse_optional_integer_or_float_type(self) -> Any:
        type_ = super()._parse_optional_integer_or_float_type()
        if getattr(type_, "bitwidth", 1) not in range(1, 65):
            raise VerifyException(f"numbers may have 1 to 64 bits, so {type_} is not supported")
        return type_

    def parse_shape_dimension(self, allow_dynamic: bool = True) -> int:
        if (length := super().parse_shape_dimension(allow_dynamic)) >= 1 << 63:
            raise VerifyException(f"dimension {length} does not fit 64 bits")
        return length

    def parse_dimension_list(self) -> list[int]:
        """Leaves the last `x` unread, as xDSL does, but also where white space follows it."""
        dims = []
        while self._current_token.kind in _DIMENSIONS:
            dims.append(self.parse_shape_dimension())
            end = self.pos
            if self._parse_optional_shape_delimiter() is None or self._current_token.kind not in _DIMENSIONS:
                self._resume_from(end)
                break
        return dims

    def _parse_tensor_attrs(self) -> Any:
        return checked_tensor(super()._parse_tensor_attrs())

    def _parse_optional_builtin_parametrized_attr(self) -> Attribute | None:
        token = self._current_token
        if token.text == "dense":
            return self._parse_dense(token.span.end)
        if token.text == "sparse":
            self._consume_token()
            return OpaqueConstant.of(f"sparse{self._parse_opaque_body()}", self._parse_constant_type())
        if token.text == "dense_resource":
            return self._parse_dense_resource()
        return super()._parse_optional_builtin_parametrized_attr()

    def _parse_dense(self, start: int) -> Attribute:
        """Reads the literal as one piece: it may be a hundred megabytes long."""
        text = self.lexer.input.content
        end = text.find('"', start + 2) + 1 if text.startswith('<"0x', start) else 0
        if end and text.startswith(">", end):
            literal = text[start + 1 : end]
        elif match := re.compile(_DENSE).match(text, start):
            literal, end = re.sub(rf"({STRING})|//.*", r"\1", match[1]).strip(), match.end(1)
        else:
            self.raise_error("expected a literal between '<' and '>' after 'dense'")
        self._resume_from(end + 1)
        type_ = self._parse_constant_type()
        if holds_numbers(type_):
            return parse_dense(literal, type_)
        if not re.compile(_STRINGS).fullmatch(literal):
            raise VerifyException(f"expected strings in a constant of {type_}; numbers need an integer or float type")
        literal = re.sub(rf"({STRING})|(,)|\s", lambda found: ", " if found[2] else found[1] or "", literal)
        return OpaqueConstant.of(f"dense<{literal}>", type_)

    def _parse_constant_type(self) -> Attribute:
        type_ = self._parse_attribute_type()
        if not hasattr(type_, "get_shape"):
            raise VerifyException(f"a constant needs a ranked tensor type, not {type_}")
        return type_

    def _parse_dense_resource(self) -> Attribute:
        """A constant whose bytes are in the text becomes an ordinary one, so that passes can read it."""
        self._consume_token()
        with self.in_angle_brackets():
            name = self._consume_token().text
        type_ = self._parse_constant_type()
        blob = self._blobs.get(name.strip('"'))
        if blob is None or not holds_numbers(type_):
            return OpaqueConstant.of(f"dense_resource<{name}>", type_)
        if (name, type_) not in self._resources:
            self._resources[name, type_] = parse_dense(f'"0x{blob}"', type_)
        return self._resources[name, type_]

    @cached_property
    def _blobs(self) -> dict[str, str]:
        """The hex digits of each resource, less the four bytes that give its alignment."""
        sections = [found[1] for found in re.finditer(rf"{STRING}|//.*|{METADATA}", self.source.content) if found[1]]
        entries = re.finditer(r'//.*|"?([\w$.-]++)"?\s*+:\s*+"0x\w{8}(\w*+)"', "\n".join(sections))
        return {entry[1]: entry[2] for entry in entries if entry[1]}

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        name, sigil = attr_or_dialect_name, "!" if is_type else "#"
        has_body = self._current_token.kind is MLIRTokenKind.LESS
        if "." not in name and not has_body:
            return self._use_alias(sigil + name)
        source, find = self.lexer.input.content, self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
        keyword = _KEYWORD.match(source, self.pos)
        is_known = find(name if "." in name else f"{name}.{keyword[1] if keyword else ''}")
        if is_known:
            return super()._parse_extended_type_or_attribute(name, is_type)
        if name.startswith("quant.") and name != "quant.any":
            raise VerifyException(f"unknown quantized type '{sigil}{name}'; use !quant.uniform or !quant.calibrated")
        text = sigil + name + (self._parse_opaque_body() if has_body else "")
        if is_type:
            return OpaqueType(text)
        is_typed = self._current_token.kind is MLIRTokenKind.COLON
        return OpaqueAttr(f"{text} : {self._parse_attribute_type()}" if is_typed else text)

    def _parse_opaque_body(self) -> str:
        """The text from the `<` at hand to the `>` that closes it."""
        text, start = self.lexer.input.content, self.pos
        end, closers = start, []
        while closers or end == start:
            if not (match := re.compile(_BRACKET).match(text, end)):
                self.raise_error("this bracket is never closed", start)
            end = match.end()
            if (kind := "<([{".find(match[1])) >= 0:
                closers.append(">)]}"[kind])
            elif not closers or closers.pop() != match[1]:
                self.raise_error(f"unbalanced '{match[1]}'", end - 1)
        self._resume_from(end)
        return text[start:end]

    def _parse_location(self) -> LocationAttr:
        return self.nested(
            self._parse_fused_location if self._current_token.text == "fused" else self._parse_one_location
        )

    def _parse_one_location(self) -> LocationAttr:
        location = super()._parse_location()
        # A location may be a range, "file":1:2 to 3:4, of which only the start is kept.
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    def _parse_fused_location(self) -> LocationAttr:
        self._consume_token()
        [metadata] = self.parse_optional_comma_separated_list(self.Delimiter.ANGLE, self.parse_attribute) or [
            NoneAttr()
        ]
        return FusedLoc(tuple(self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)), metadata)

    def _parse_alias_def(self) -> None:
        start, name = self.pos, self._current_token.text
        if start in self._read_ahead:
            return self._resume_from(self._read_ahead[start])
        outer = self._deepest, self._growth
        self._deepest, self._growth = self._depth, 0
        super()._parse_alias_def()
        if self._growth > MAX_ALIAS_GROWTH:
            self.raise_error(f"the aliases within '{name}' spell out to over {MAX_ALIAS_GROWTH >> 20} MiB", start)
        # The levels that only wrap the value, `loc(...)` among them, do not count.
        wrapping = 3 if isinstance(self.attribute_aliases[name], LocationAttr) else 1
        self._extents[name] = _Extent(self._deepest - self._depth - wrapping, self.pos - start + self._growth)
        self._deepest, self._growth = outer
        self._read_ahead[start] = self.pos

    def _use_alias(self, name: str) -> Attribute:
        if name not in self.attribute_aliases:
            self._read_later_locations(name)
        self._reach(self._depth + self._extents[name].depth)
        self._growth += self._extents[name].length
        return self.attribute_aliases[name]

    def _read_later_locations(self, wanted: str) -> None:
        """MLIR defines locations after their uses. They are read in its order, in which each builds on earlier ones."""
        pending = self._location_aliases
        if wanted not in pending:
            raise VerifyException(f"undefined alias '{wanted}'")
        for name in [wanted] if self._is_reading_ahead else list(pending):
            if (position := pending.pop(name, None)) is not None and position not in self._read_ahead:
                self._is_reading_ahead = True
                self.parse_elsewhere(self.source, position, self._parse_alias_def)

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        """Where each is defined."""
        definitions = re.finditer(rf"^[ \t]*(#{SUFFIX})\s*=\s*loc\b", self.source.content, re.MULTILINE)
        return {match[1]: match.start(1) for match in definitions}
