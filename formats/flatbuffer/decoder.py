"""Flatbuffer bytes to nested dictionaries, with every offset checked.

The generated accessors spend microseconds on each field. Here all tables that share a vtable share one `Struct`.
"""

import struct
from collections.abc import Sequence
from struct import Struct, unpack_from
from typing import Any, NamedTuple, TypeVar

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl.schema import Field
from qopt.formats.flatbuffer.layout import Layout, Table

Item = TypeVar("Item")

_unsigned = Struct("<I").unpack_from
_signed = Struct("<i").unpack_from

# Tables may be shared, so a small file can describe a vast tree. Work is counted in elements of vectors.
_WORK_PER_TABLE = 32
_WORK_PER_BYTE = 16


class CorruptModel(QoptError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the model is truncated or corrupt: {cause}; copy or convert it again")


def item_at(items: Sequence[Item], index: int, what: str) -> Item:
    """What an index in the file refers to."""
    if not 0 <= index < len(items):
        raise CorruptModel(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


class _Plan(NamedTuple):
    """How to read the tables that share a vtable."""

    defaults: Table
    struct: Struct
    names: list[str]
    pointers: list[tuple[Field, int]]


def decode(data: memoryview, layout: Layout) -> Table:
    """The model, with every field present: a missing vector is empty, and a missing string or table is None."""
    try:
        return _Decoder(data, layout).table("Model", _unsigned(data, 0)[0])
    except struct.error:
        raise CorruptModel(f"it points outside its {len(data)} bytes") from None


class _Decoder:
    def __init__(self, data: memoryview, layout: Layout) -> None:
        self.data = data
        self.layout = layout
        self.plans: dict[tuple[str, int], _Plan] = {}
        self.work_left = _WORK_PER_BYTE * len(data) + 1_000_000

    def table(self, kind: str, start: int) -> Table:
        self.work_left -= _WORK_PER_TABLE
        if self.work_left < 0:
            raise CorruptModel("it describes far more than a file of its size can hold")
        vtable = start - _signed(self.data, start)[0]
        defaults, inline, names, pointers = self.plans.get((kind, vtable)) or self._plan(kind, vtable)
        table = defaults.copy()
        table.update(zip(names, inline.unpack_from(self.data, start), strict=True))
        for field, offset in pointers:
            table[field.name] = self._follow(field, start + offset + table[field.name], table)
        return table

    def _follow(self, field: Field, start: int, parent: Table) -> Any:
        name, _, kind, element, _ = field
        if kind == "table":
            return self.table(element, start)
        if kind == "union":
            tag = parent[name + "_type"]
            member = self.layout.union_members(element).get(tag)
            return self.table(member, start) if tag and member else None
        (count,) = _unsigned(self.data, start)
        start += 4
        if start + count > len(self.data):
            raise struct.error
        if name != "data":  # Weights are only viewed.
            self.work_left -= count
        if kind == "bytes":
            return self.data[start : start + count]
        if kind == "vector":
            return unpack_from(f"<{count}{element}", self.data, start)
        if kind == "string":
            return str(self.data[start : start + count], "utf-8", "backslashreplace")
        places = range(start, start + 4 * count, 4)
        return [self.table(element, place + _unsigned(self.data, place)[0]) for place in places]

    def _plan(self, kind: str, vtable: int) -> _Plan:
        if vtable < 0:
            raise struct.error
        fields = self.layout.fields(kind).values()
        slots = unpack_from("<H", self.data, vtable)[0] // 2 - 2
        offsets = [unpack_from("<H", self.data, vtable + 4 + 2 * f.slot)[0] if f.slot < slots else 0 for f in fields]
        present = sorted((offset, field) for offset, field in zip(offsets, fields, strict=True) if offset)
        codes, end = "<4x", 4
        for offset, field in present:
            if offset < end:
                raise CorruptModel(f"the fields of a {kind} table overlap")
            codes += f"{offset - end}x{field.inline_format}"
            end = offset + struct.calcsize(field.inline_format)
        plan = self.plans[kind, vtable] = _Plan(
            {field.name: field.default for field in fields},
            Struct(codes),
            [field.name for _, field in present],
            [(field, offset) for offset, field in present if field.kind != "scalar"],
        )
        return plan
