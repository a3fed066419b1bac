"""Types and attributes as MLIR prints them. Each is spelled once, however often it is used."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    NoneAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute
from xdsl.printer import Printer

from qopt.dialects.floats import float_text
from qopt.dialects.quant import UniformType, params_text
from qopt.dialects.tensors import shape_of
from qopt.formats.text.dense import dense_text
from qopt.formats.text.lexer import IDENTIFIER, quote

_LONGEST_KEPT = 1 << 16


@cache
def name_text(name: str) -> str:
    """An attribute's or symbol's name, in quotes if it needs them."""
    return name if re.fullmatch(IDENTIFIER, name, re.ASCII) else quote(name)


@cache
def _shape_text(shape: tuple[int, ...]) -> str:
    return "".join([f"{dim}x" if dim >= 0 else "?x" for dim in shape])


class AttributePrinter(Printer):
    """Gathers text in `pieces`, so that the `print` methods of xDSL's ops and attributes work as they are."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        # Keyed by identity, since xDSL's hashes are slow. The attribute is held so that its id is not reused.
        self._spelled: dict[int, tuple[str, Attribute]] = {}

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        self.pieces.append(text)

    def print_attribute(self, attribute: Attribute) -> None:
        self.pieces.append(self._spell(attribute) if self.printing_location else self.text(attribute))

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        self.pieces.append(self.dictionary_text(attr_dict))

    def print_float(self, value: float, type: AnyFloat) -> None:
        self.pieces.append(float_text(value, type))

    def print_bytes_literal(self, bytestring: bytes) -> None:
        self.pieces.append(quote(bytestring))

    def text(self, attribute: Attribute) -> str:
        if known := self._spelled.get(id(attribute)):
            return known[0]
        text = self._spell(attribute)
        if len(text) < _LONGEST_KEPT:
            self._spelled[id(attribute)] = text, attribute
        return text

    def dictionary_text(self, entries: Mapping[str, Attribute]) -> str:
        texts = [
            name_text(name) if type(value := entries[name]) is UnitAttr else f"{name_text(name)} = {self.text(value)}"
            for name in sorted(entries)
        ]
        return f"{{{', '.join(texts)}}}"

    def _spell(self, attribute: Any) -> str:
        kind = type(attribute)
        if kind is TensorType and type(attribute.encoding) is NoneAttr:
            return f"tensor<{_shape_text(shape_of(attribute))}{self.text(attribute.element_type)}>"
        if kind is UniformType:
            return f"!{UniformType.name}{params_text(attribute.data)}"
        if kind is DenseIntOrFPElementsAttr:
            return f"dense<{dense_text(attribute)}> : {self.text(attribute.type)}"
        if kind is StringAttr:
            return quote(attribute.data)
        if kind is DictionaryAttr:
            return self.dictionary_text(attribute.data)
        if kind is ArrayAttr and not self.printing_location:
            return f"[{', '.join(map(self._item_text, attribute.data))}]"
        start = len(self.pieces)
        super().print_attribute(attribute)
        text = "".join(self.pieces[start:])
        del self.pieces[start:]
        return text

    def _item_text(self, item: Attribute) -> str:
        """In an array, a number of the default type goes without it."""
        text = self.text(item)
        is_default = isinstance(item, IntegerAttr | FloatAttr) and item.type in (i64, f64) and "x" not in text
        return text.partition(" : ")[0] if is_default else text
