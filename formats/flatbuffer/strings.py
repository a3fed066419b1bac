"""Constant tensors of strings. A buffer holds their count, one offset more than that, and then their bytes."""

import re
import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

from qopt.dialects.opaque import OpaqueAttr
from qopt.dialects.tensors import tensor_type
from qopt.dialects.tf_type import STRING
from qopt.formats.flatbuffer.decoder import CorruptModel
from qopt.formats.flatbuffer.layout import Chunk
from qopt.formats.text import lexer


def read_strings(data: Chunk, shape: Sequence[int], name: str) -> OpaqueAttr:
    """`dense<["a", "b"]> : tensor<2x!tf_type.string>`"""
    count = prod(shape)
    fits = int.from_bytes(data[:4], "little") == count <= len(data) // 4 - 2
    spans = list(pairwise(struct.unpack_from(f"<{count + 1}I", data, 4))) if fits else []
    if len(spans) != count or not all(start <= end <= len(data) for start, end in spans):
        raise CorruptModel(f"tensor '{name}' does not hold {count} strings")
    items = [lexer.quote(bytes(data[start:end])) for start, end in spans]
    for size in reversed(shape if count > 1 else ()):
        items = [f"[{', '.join(items[start : start + size])}]" for start in range(0, len(items), size)]
    return OpaqueAttr(f"dense<{''.join(items)}> : {tensor_type(shape, STRING)}")


def strings_in(attr: OpaqueAttr) -> list[bytes]:
    """All the strings of a constant in a row, or the only one of a splat."""
    return [lexer.unescape(literal) for literal in re.findall(lexer.STRING, attr.data)]


def write_strings(strings: Sequence[bytes]) -> bytes:
    offsets = accumulate(map(len, strings), initial=4 * len(strings) + 8)
    return struct.pack(f"<{len(strings) + 2}I", len(strings), *offsets) + b"".join(strings)
