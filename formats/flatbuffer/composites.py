"""The attributes of a composite, to and from a flexbuffer. Where the attributes lose anything, the bytes go along."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import to_array
from qopt.dialects.tfl.attributes import to_attribute, to_python
from qopt.formats.flatbuffer.layout import Chunk

_MAX_DECODED_BYTES = 1 << 12


def read_attributes(data: Chunk) -> Attribute | None:
    """The scalars and strings of a flexbuffer map, if it has any."""
    if len(data) > _MAX_DECODED_BYTES:
        return None
    try:
        root = flexbuffers.GetRoot(bytes(data)).AsMap
        if len(root) > len(data):
            return None
        items = ((root.Keys[index].AsKey, root.Values[index]) for index in range(len(root)))
        found = {key: item.Value for key, item in items if item.IsNumeric or item.IsBool or item.IsString}
        return to_attribute({key: to_attribute(value, 64) for key, value in found.items() if key}) if found else None
    except Exception:  # The reader checks nothing, so any error may come of bad bytes; they pass through unread.
        return None


def write_attributes(attributes: Attribute | None, original: str | bytes | None) -> bytes:
    """The bytes that the op came with, unless its attributes have been edited since."""
    original = original.encode() if isinstance(original, str) else original
    if original is not None and read_attributes(original) == attributes:
        return original
    return bytes(flexbuffers.Dumps(_plain(to_python(attributes) or {})))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, DenseIntOrFPElementsAttr):
        return np.ravel(to_array(value)).tolist()
    if isinstance(value, Attribute):
        raise QoptError(f"a model cannot hold the attribute {value}; use numbers, strings, arrays and dictionaries")
    return value
