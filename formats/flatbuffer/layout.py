"""What the decoder and the encoder know of a file format."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer import TFLITE_IDENTIFIER

Table = dict[str, Any]
"""A flatbuffer table, by field name. Vectors are sequences, and vectors of bytes are buffers."""

Chunk = bytes | memoryview


class Layout(NamedTuple):
    identifier: bytes
    fields: Callable[[str], dict[str, schema.Field]]
    union_members: Callable[[str], dict[int, str]]


TFLITE = Layout(TFLITE_IDENTIFIER, schema.fields, schema.enum_names)
