"""Nested dictionaries to flatbuffer bytes.

`flatbuffers.Builder` would copy every weight, twice, and spend microseconds on each field. Like it, this writes back
to front, as offsets must point forward; so a place is known by its distance from the end of the file.
"""

from itertools import groupby
from struct import Struct, calcsize, pack
from typing import Any, NamedTuple

from qopt.dialects.tfl.schema import Field
from qopt.formats.flatbuffer.layout import Chunk, Layout, Table

ALIGNMENT = 16
_COPIED_UP_TO = 1 << 14


class _Plan(NamedTuple):
    """How to write the tables that have the same fields present."""

    vtable: int
    struct: Struct
    alignment: int
    order: list[tuple[int, int]]
    """For each field as laid out: its position among the values, and its offset if it is a pointer, else 0."""


def encode(model: Table, layout: Layout) -> list[Chunk]:
    """A file whose length is a multiple of ALIGNMENT. Defaults and None are left out; a shared table is stored once."""
    encoder = _Encoder(layout)
    root = encoder.table("Model", model)
    encoder.align(8, ALIGNMENT)
    encoder.prepend(pack("<I", encoder.size + 8 - root) + layout.identifier)
    runs = groupby(reversed(encoder.chunks), lambda chunk: len(chunk) <= _COPIED_UP_TO)
    return [chunk for small, run in runs for chunk in ([b"".join(run)] if small else run)]


class _Encoder:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.chunks: list[Chunk] = []
        self.size = 0
        self.plans: dict[tuple[str, ...], _Plan] = {}
        self.vtables: dict[bytes, int] = {}
        self.vectors: dict[bytes, int] = {}
        self.tables: dict[int, int] = {}
        self.empty_vector = self.prepend(bytes(4))

    def prepend(self, chunk: Chunk) -> int:
        self.chunks.append(chunk)
        self.size += len(chunk)
        return self.size

    def align(self, length: int, alignment: int) -> None:
        """Pads, so that the next `length` bytes will start on a multiple of `alignment`."""
        if padding := -(self.size + length) % alignment:
            self.prepend(bytes(padding))

    def table(self, kind: str, table: Table) -> int:
        if id(table) in self.tables:
            return self.tables[id(table)]
        fields, key, values = self.layout.fields(kind), [kind], []
        for name, value in table.items():
            if value is None:
                continue
            field = fields[name]
            if field.kind != "scalar":
                value = self._pointee(field, value, table)
            elif value == field.default:
                continue
            key.append(name)
            values.append(value)
        vtable, inline, alignment, order = self.plans.get(tuple(key)) or self._plan(*key)
        if alignment > 4:
            self.align(inline.size - 4, alignment)
        start = self.tables[id(table)] = self.size + inline.size
        return self.prepend(
            inline.pack(vtable - start, *[start - at - values[i] if at else values[i] for i, at in order])
        )

    def _pointee(self, field: Field, value: Any, parent: Table) -> int:
        name, _, kind, element, _ = field
        if kind == "table":
            return self.table(element, value)
        if kind == "union":
            return self.table(self.layout.union_members(element)[parent[name + "_type"]], value)
        if kind == "string":
            text = value.encode() if isinstance(value, str) else value
            return self.prepend(pack("<I", len(text)) + text + bytes(4 - len(text) % 4))
        count = len(value)
        if not count:
            return self.empty_vector
        if kind == "bytes":
            self.align(count, ALIGNMENT)
            self.prepend(value)
            return self.prepend(pack("<I", count))
        if kind == "tables":
            places = [self.table(element, table) for table in value]
            first = self.size + 4 * count
            value, element = [first - 4 * i - place for i, place in enumerate(places)], "I"
        vector = pack(f"<I{count}{element}", count, *value)
        # Offsets depend on their place, and TFLite Micro may write to a shape.
        return self.prepend(vector) if element in "Ii" else self._shared(vector, calcsize(element))

    def _shared(self, vector: bytes, element_size: int) -> int:
        """Equal vectors are stored once: the zero points of weights would be a fifth of a small model."""
        if vector not in self.vectors:
            self.align(len(vector) - 4, max(4, element_size))
            self.vectors[vector] = self.prepend(vector)
        return self.vectors[vector]

    def _plan(self, kind: str, *names: str) -> _Plan:
        fields = [self.layout.fields(kind)[name] for name in names]
        sizes = [calcsize(field.inline_format) for field in fields]
        offsets = [0] * max((field.slot + 1 for field in fields), default=0)
        codes, end, order = "<i", 4, []
        for index in sorted(range(len(fields)), key=lambda index: -sizes[index]):
            field = fields[index]
            offsets[field.slot] = end
            order.append((index, 0 if field.kind == "scalar" else end))
            codes, end = codes + field.inline_format, end + sizes[index]
        vtable = pack(f"<{len(offsets) + 2}H{len(offsets) % 2 * 2}x", 2 * len(offsets) + 4, end, *offsets)
        if vtable not in self.vtables:
            self.vtables[vtable] = self.prepend(vtable)
        plan = _Plan(self.vtables[vtable], Struct(f"{codes}{-end % 4}x"), max(sizes, default=4), order)
        return self.plans.setdefault((kind, *names), plan)
