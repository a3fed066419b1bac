"""A model's file: the flatbuffer, any data that lies beyond it, and the zip of associated files at the very end."""

import io
from collections.abc import Iterator

from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import CIRCLE_IDENTIFIER, is_model
from qopt.formats.flatbuffer.circle import CIRCLE, from_circle, to_circle
from qopt.formats.flatbuffer.decoder import CorruptModel, decode
from qopt.formats.flatbuffer.encoder import ALIGNMENT, encode
from qopt.formats.flatbuffer.layout import TFLITE, Chunk, Table

MAX_INLINE_BYTES = (1 << 31) - (1 << 27)
"""The most data that goes inside the flatbuffer, whose offsets reach 2 GiB. The rest is room for the graph."""
MAX_ASSOCIATED_BYTES = 1 << 28

_ZIP_END, _ZIP_END_SIZE = b"PK\x05\x06", 22


def read_file(data: Chunk) -> tuple[Table, dict[str, bytes]]:
    """The model, with outside data brought into its tables, and the associated files."""
    if not is_model(data):
        raise QoptError("this is not a model: its identifier is neither TFL3 (.tflite) nor CIR0 (.circle)")
    view = memoryview(data).toreadonly()
    circle = view[4:8] == CIRCLE_IDENTIFIER
    model = decode(view, CIRCLE if circle else TFLITE)
    if circle:
        from_circle(model)
    for table, field, offset, size in _data_holders(model):
        if table[offset] > 1:
            if table[offset] + table[size] > len(view):
                raise CorruptModel(f"it has data up to byte {table[offset] + table[size]}, but ends at {len(view)}")
            table[field] = view[table[offset] : table[offset] + table[size]]
    return model, _read_zip(view) if _ends_in_zip(view) else {}


def write_file(model: Table, files: dict[str, bytes], circle: bool, outside: bool) -> list[Chunk]:
    """`outside` puts tensor data and custom options after the flatbuffer."""
    if circle:
        to_circle(model)
    layout = CIRCLE if circle else TFLITE
    moved = _move_outside(model) if outside else []
    chunks = encode(model, layout)
    end = sum(map(len, chunks))
    if moved:
        tail: list[Chunk] = []
        for table, offset, data in moved:
            table[offset] = end
            tail += data, bytes(-len(data) % ALIGNMENT)
            end += len(data) + len(tail[-1])
        chunks = encode(model, layout) + tail  # Only offsets have changed, so its length is as before.
    return [*chunks, _write_zip(files, end)] if files else chunks


def is_too_big_for_inline(model: Table) -> bool:
    return sum(len(table.get(field) or b"") for table, field, _, _ in _data_holders(model)) > MAX_INLINE_BYTES


def _data_holders(model: Table) -> Iterator[tuple[Table, str, str, str]]:
    """Each table that may keep its data outside, with its fields for the data, the offset and the size."""
    for buffer in model["buffers"]:
        yield buffer, "data", "offset", "size"
    for subgraph in model["subgraphs"]:
        for operator in subgraph["operators"]:
            yield operator, "custom_options", "large_custom_options_offset", "large_custom_options_size"


def _move_outside(model: Table) -> list[tuple[Table, str, Chunk]]:
    metadata = {id(model["buffers"][entry["buffer"]]) for entry in model["metadata"] or ()}
    moved = []
    for table, field, offset, size in _data_holders(model):
        if table.get(field) and id(table) not in metadata:
            data = table.pop(field)
            table[offset], table[size] = 1, len(data)
            moved.append((table, offset, data))
    return moved


def _ends_in_zip(data: memoryview) -> bool:
    tail = bytes(data[-_ZIP_END_SIZE - 0xFFFF :])
    start = tail.rfind(_ZIP_END)
    comment_length = int.from_bytes(tail[start + _ZIP_END_SIZE - 2 : start + _ZIP_END_SIZE], "little")
    return start >= 0 and start + _ZIP_END_SIZE + comment_length == len(tail)


class _Tail(io.BytesIO):
    """The end of a file, from byte `start` on. A zip records its offsets from the start of the whole file."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self.start = start

    def tell(self) -> int:
        return self.start + super().tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.start + super().seek(offset - self.start if whence == io.SEEK_SET else offset, whence)


class _View(io.RawIOBase):
    """A file over memory which, unlike `BytesIO`, does not copy it."""

    def __init__(self, data: memoryview) -> None:
        self.data, self.position = data, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, len(self.data))[whence])
        return self.position

    def read(self, size: int = -1) -> bytes:
        data = bytes(self.data[self.position : None if size < 0 else self.position + size])
        self.position += len(data)
        return data


def _read_zip(data: memoryview) -> dict[str, bytes]:
    import zipfile  # Few models have a zip, and this import takes longer than reading one.

    try:
        with zipfile.ZipFile(_View(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) <= MAX_ASSOCIATED_BYTES:
                return {member.filename: archive.open(member).read(member.file_size) for member in members}
    except Exception as error:  # Each decompressor has errors of its own.
        raise CorruptModel(f"its zip of associated files cannot be read ({error})") from None
    raise QoptError(f"the model's associated files exceed {MAX_ASSOCIATED_BYTES >> 20} MiB; ship them apart from it")


def _write_zip(files: dict[str, bytes], start: int) -> bytes:
    import zipfile

    tail = _Tail(start)
    with zipfile.ZipFile(tail, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Stored, as runtimes map them, and with a fixed date.
    return tail.getvalue()
