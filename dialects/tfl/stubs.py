"""Writes the dialect's generated files. Run it after a change to the catalogue.

`__init__.pyi` shows editors and type checkers the classes of the ops, and `schema_table.py` shortens start-up.
"""

from collections.abc import Iterator
from pathlib import Path

import ai_edge_litert

from qopt.dialects.tfl import schema
from qopt.dialects.tfl.attributes import EnumAttr
from qopt.dialects.tfl.base import CatalogOp, Part
from qopt.dialects.tfl.builtins import OPTION_UNIONS
from qopt.dialects.tfl.classes import WRITTEN_OUT, op_class, op_names
from qopt.dialects.tfl.properties import ENUMS

_NOTICE = "# Written by `python -m qopt.dialects.tfl.stubs`. Do not edit.\n# ruff: noqa\n# fmt: off"
_HEAD = """\
# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, LocationAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, OpResult, SSAValue

from qopt.dialects.tfl.attributes import EnumAttr
from qopt.dialects.tfl.base import CatalogOp, TflOp as TflOp
from qopt.dialects.tfl.classes import op_class as op_class, op_names as op_names
from qopt.dialects.tfl.core import constant_value as constant_value"""
_BUILD = "cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None"
# By the type of a property's default: the attribute that holds it, and what `build` takes in its place.
_TYPES = {
    bool: ("IntegerAttr", "bool"),
    int: ("IntegerAttr", "int"),
    float: ("FloatAttr", "float"),
    str: ("StringAttr", "str"),
}


def stub_text() -> str:
    lines = [_NOTICE, _HEAD]
    lines += [f"from {cls.__module__} import {cls.__name__} as {cls.__name__}" for cls in WRITTEN_OUT.values()]
    lines.append("\nATTRIBUTES: list[type[Attribute]]")
    for cls in map(op_class, sorted(set(op_names()) - set(WRITTEN_OUT))):
        assert issubclass(cls, CatalogOp)
        lines += _class_lines(cls)
    return "\n".join(lines) + "\n"


def _class_lines(cls: type[CatalogOp]) -> Iterator[str]:
    yield f'\nclass {cls.__name__}(CatalogOp):\n    """`{cls.name}`"""'
    for name, part in cls.parts().items():
        yield f"    {name}: {_annotation(cls, part)}"
    options = "".join(f", {name}: {_types(cls, name)[1]} | Attribute = ..." for name in cls.property_specs())
    if options:
        yield f"    @classmethod\n    def build({_BUILD}, *{options}) -> Self: ..."


def _annotation(cls: type[CatalogOp], part: Part) -> str:
    if part.among == "properties":
        attribute = _types(cls, part.key)[0]
        return attribute if cls.property_specs()[part.key].required else f"{attribute} | None"
    value = "SSAValue" if part.among == "operands" else "OpResult"
    return f"Sequence[{value}]" if isinstance(part.key, slice) else value


def _types(cls: type[CatalogOp], name: str) -> tuple[str, str]:
    spec = cls.property_specs()[name]
    if spec.holds == "symbol" and spec.required:
        return "SymbolRefAttr", "str"
    if spec.enum and isinstance(spec.attribute(spec.default), EnumAttr):
        return "EnumAttr", "str"
    return _TYPES.get(type(spec.default), ("Attribute", "Any"))


def table_text() -> str:
    unions = OPTION_UNIONS.values()
    lines = [_NOTICE, f"VERSION = {ai_edge_litert.__version__!r}", "ENUMS = {"]
    for enum in ("BuiltinOperator", "DimensionType", *unions, *ENUMS.values()):
        lines.append(f"    {enum!r}: {schema.enum_values(enum)},")
    lines.append("}\nTABLES: dict[str, tuple] = {")
    for table in (table for union in unions for table in schema.enum_values(union) if table != "NONE"):
        lines.append(f"    {table!r}: {tuple(map(tuple, schema.fields(table).values()))},")
    return "\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    Path(__file__).with_name("__init__.pyi").write_text(stub_text(), encoding="utf-8")
    Path(__file__).with_name("schema_table.py").write_text(table_text(), encoding="utf-8")
