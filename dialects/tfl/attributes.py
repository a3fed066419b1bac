"""The attributes of the `tfl` dialect, and conversions between attributes and plain Python values."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, BytesAttr, DictionaryAttr, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qopt.dialects.tfl.builtins import members


class ConstBytesAttr(Data[bytes | memoryview], SpacedOpaqueSyntaxAttribute):
    """`#tfl<const_bytes : "0x00FF">`. A string that does not start with `0x` stands for its own bytes."""

    name = "tfl.const_bytes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        parser.parse_punctuation(":")
        start, text = parser.pos, parser.parse_optional_str_literal()
        if text is None:
            return parser.parse_bytes_literal()
        try:
            return bytes.fromhex(text[2:]) if text.startswith("0x") else text.encode()
        except ValueError:
            parser.raise_error('expected pairs of hex digits, as in "0x00FF"', start)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f': "0x{self.data.hex().upper()}"')


def parse_member(parser: AttrParser, enum: str) -> str:
    start, member = parser.pos, parser.parse_identifier()
    if member not in members(enum):
        parser.raise_error(f"expected one of {', '.join(members(enum))}", start)
    return member


class EnumAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    """A member of one of the schema's enums, as in `#tfl<mirror_pad_attr REFLECT>`."""

    enum: ClassVar[str]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parse_member(parser, cls.enum)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


class MirrorPadAttr(EnumAttr):
    name = "tfl.mirror_pad_attr"
    enum = "MirrorPadMode"


class KernelTypeAttr(EnumAttr):
    name = "tfl.lstm_kernel_type_attr"
    enum = "LSTMKernelType"


@cache
def _integer(value: int, bits: int) -> Attribute:
    return IntegerAttr(value, bits)


def to_attribute(value: Any, bits: int = 32) -> Attribute:
    """A Python value as an attribute. Integers get `bits` bits, and floats 32."""
    if isinstance(value, Attribute):
        return value
    if isinstance(value, int):
        return _integer(int(value), 1 if isinstance(value, bool) else bits)
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, float):
        return FloatAttr(value, builtin.f32)
    if isinstance(value, bytes | memoryview):
        return BytesAttr(bytes(value))
    if isinstance(value, Mapping):
        return DictionaryAttr({key: to_attribute(item, bits) for key, item in value.items()})
    return ArrayAttr([to_attribute(item, bits) for item in value])


def to_python(attr: Attribute | None) -> Any:
    """The inverse of `to_attribute`. A symbol gives its name; a type or a dense constant is left as it is."""
    if type(attr) is IntegerAttr:
        return bool(attr.value.data) if attr.type == builtin.i1 else attr.value.data
    if type(attr) is FloatAttr:
        return attr.value.data
    if isinstance(attr, StringAttr | BytesAttr | ConstBytesAttr | EnumAttr):
        return attr.data
    if type(attr) is ArrayAttr:
        return tuple(map(to_python, attr.data))
    if type(attr) is DictionaryAttr:
        return {key: to_python(item) for key, item in attr.data.items()}
    if type(attr) is builtin.DenseArrayBase:
        return tuple(cast(Any, attr).get_values())
    return attr.string_value() if isinstance(attr, builtin.SymbolRefAttr) else attr
