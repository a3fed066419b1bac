"""The flatbuffer schema's tables, unions and enums, read off the Python module that LiteRT generates from it."""

import re
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

_FORMATS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i", "Uint32": "I",
    "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip


class Field(NamedTuple):
    """A field of a table. `kind` is scalar, string, bytes, vector, table, tables or union.

    `type` is the `struct` format of a scalar or of a vector's elements, or else the name of the table or union.
    """

    name: str
    slot: int
    kind: str
    type: str
    default: Any = None

    @property
    def inline_format(self) -> str:
        """The `struct` format of what the table itself holds: a scalar, or an offset."""
        return self.type if self.kind == "scalar" else "I"


@cache
def _generated() -> ModuleType:
    from ai_edge_litert import schema_py_generated  # Not at the top: a run that asks nothing saves its import.

    return schema_py_generated


@cache
def enum_values(name: str) -> dict[str, int]:
    """The members of an enum or union."""
    return {member: value for member, value in vars(getattr(_generated(), name)).items() if member[0] != "_"}


@cache
def enum_names(name: str) -> dict[int, str]:
    return {value: member for member, value in enum_values(name).items()}


@cache
def fields(table: str) -> dict[str, Field]:
    """The fields of a table by name, in the order of their slots."""
    members = vars(getattr(_generated(), table + "T")())
    return {field.name: field for field in (_field(table, member) for member in members)}


class _SlotRecorder:
    """Stands in for a `flatbuffers.Builder`, to hear what a generated `<Table>Add<Field>` asks of one."""

    heard: tuple[str | None, int, Any]

    def __getattr__(self, method: str) -> Any:
        def record(slot: int, _: Any, default: Any) -> None:
            self.heard = _FORMATS.get(method.removeprefix("Prepend").removesuffix("Slot")), slot, default

        return record


def _field(table: str, member: str) -> Field:
    module, accessor, builder = _generated(), member[0].upper() + member[1:], _SlotRecorder()
    name = re.sub(r"(?<=[a-zA-Z0-9])(?=[A-Z])", "_", member).lower()
    getattr(module, f"{table}Add{accessor}")(builder, 0)
    scalar, slot, default = builder.heard
    if scalar:
        return Field(name, slot, "scalar", scalar, bool(default) if scalar == "?" else default)
    # What an offset points to shows only in the names that the code which reads it uses.
    reader = getattr(module, table)
    used = getattr(reader, accessor).__code__.co_names
    if "String" in used:
        return Field(name, slot, "string", "s")
    if "Union" in used:
        unpacking = getattr(module, table + "T")._UnPack.__code__.co_names
        return Field(name, slot, "union", _union_after(accessor + "Type", unpacking))
    if "Indirect" in used:
        target = used[used.index("Init") - 1]
        return Field(name, slot, "tables", target, ()) if "Vector" in used else Field(name, slot, "table", target)
    element = next(code for flags, code in _FORMATS.items() if flags + "Flags" in used)
    return Field(name, slot, "bytes", element, b"") if element == "B" else Field(name, slot, "vector", element, ())


def _union_after(tag: str, names: tuple[str, ...]) -> str:
    """The union that a tag selects from. A name is listed at its first use only, so it may stand before the tag."""
    start = names.index(tag)
    return next(name for name in names[start:] + names[:start] if name.endswith("Creator")).removesuffix("Creator")
