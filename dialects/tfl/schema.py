"""The flatbuffer schema's tables, unions and enums, found by calling the module that LiteRT generates from it."""

import re
import struct
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

_FORMATS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i", "Uint32": "I",
    "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip
# The union that each such field selects from, which its accessor does not tell.
_UNIONS = {
    "builtin_options": "BuiltinOptions",
    "builtin_options2": "BuiltinOptions2",
    "details": "QuantizationDetails",
    "array_segments": "SparseIndexVector",
    "array_indices": "SparseIndexVector",
}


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
    if name in _UNIONS:
        return Field(name, slot, "union", _UNIONS[name])
    # What any other offset points to shows in what the reader makes of a sample.
    reader = getattr(module, table).GetRootAs(_sample(slot))
    if hasattr(reader, accessor + "AsNumpy"):
        element = _FORMATS[getattr(reader, accessor + "AsNumpy")().dtype.name.capitalize()]
        return Field(name, slot, "bytes", "B", b"") if element == "B" else Field(name, slot, "vector", element, ())
    if hasattr(reader, accessor + "Length"):
        return Field(name, slot, "tables", type(getattr(reader, accessor)(0)).__name__, ())
    value = getattr(reader, accessor)()
    return (
        Field(name, slot, "string", "s") if type(value) is bytes else Field(name, slot, "table", type(value).__name__)
    )


def _sample(slot: int) -> bytes:
    """A table whose every field up to `slot` points at zeros, which read as an empty string, vector or table."""
    count = (slot | 1) + 1
    vtable = struct.pack(f"<{count + 2}H", 2 * count + 4, 8, *[4] * count)
    return struct.pack("<I", 4 + len(vtable)) + vtable + struct.pack("<iI", len(vtable), 4) + bytes(16)
