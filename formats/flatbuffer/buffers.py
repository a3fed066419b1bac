"""The data of constant tensors, to and from dense attributes."""

import hashlib
from collections.abc import Sequence
from math import prod

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, Signedness
from xdsl.ir import Attribute

from qopt.dialects.errors import QoptError
from qopt.dialects.opaque import OpaqueAttr
from qopt.dialects.tensors import dense_from_bytes, element_size, numpy_dtype, stored_bytes, tensor_type
from qopt.dialects.tf_type import STRING
from qopt.formats.flatbuffer.decoder import CorruptModel, item_at
from qopt.formats.flatbuffer.layout import Chunk, Table
from qopt.formats.flatbuffer.strings import read_strings, strings_in, write_strings
from qopt.formats.flatbuffer.tensor_types import concrete_shape, element_of

MAX_SPLAT_BYTES = 1 << 33
"""How much the splats of one module may take, once written out."""
_SMALL = 1024


def _packed_bits(element: Attribute) -> int:
    """The width of integers that share a byte in a file, though not in a dense attribute; 0 for other types."""
    return element.bitwidth if type(element) is IntegerType and element.bitwidth in (2, 4) else 0


class BufferReader:
    """Any number of tensors may share a buffer, so what is worked out from one is kept."""

    def __init__(self, buffers: Sequence[Table]) -> None:
        self.buffers = buffers
        self.unpacked: dict[tuple[int, Attribute], Chunk] = {}
        self.strings: dict[tuple[int, ...], Attribute] = {}
        self.lowest: dict[tuple[int, Attribute], int] = {}

    def data(self, index: int) -> Chunk:
        """Buffer 0 stands for no data, whatever it holds."""
        return item_at(self.buffers, index, "buffer")["data"] if index else b""

    def is_narrow(self, tensor: Table) -> bool:
        """Whether these are 8-bit weights that never take their type's lowest value."""
        key = index, element = tensor["buffer"], element_of(tensor["type"])
        if (
            type(element) is not IntegerType
            or element.bitwidth != 8
            or not tensor["quantization"]
            or not self.data(index)
        ):
            return False
        dtype = numpy_dtype(element)
        if key not in self.lowest:
            self.lowest[key] = int(np.frombuffer(self.data(index), dtype).min())
        return self.lowest[key] != (-128 if dtype.kind == "i" else 0)

    def dense(self, tensor: Table, shape: Sequence[int] | None, element: Attribute) -> Attribute:
        """The tensor's data as an attribute of `element`s. With no `shape`, it is all of the buffer in a row."""
        index, stored = tensor["buffer"], element_of(tensor["type"])
        if stored is STRING:
            key = index, *tensor["shape"]
            if key not in self.strings:
                self.strings[key] = read_strings(self.data(index), concrete_shape(tensor["shape"]), tensor["name"])
            return self.strings[key]
        data, size = self.data(index), element_size(stored)
        if not size:
            raise CorruptModel(f"tensor '{tensor['name']}' has data, though it is a {stored}")
        if _packed_bits(stored):
            if (index, stored) not in self.unpacked:
                self.unpacked[index, stored] = _unpack(data, stored)
            data = self.unpacked[index, stored]
        shape = (len(data) // size,) if shape is None else shape
        needed = size * prod(shape)
        if needed > len(data):
            raise CorruptModel(f"tensor '{tensor['name']}' has too little data for its shape, {list(shape)}")
        data = data if needed == len(data) else data[:needed]
        return dense_from_bytes(tensor_type(shape, element), bytes(data) if needed <= _SMALL else data)


def _unpack(data: Chunk, element: Attribute) -> Chunk:
    """Each byte holds its lowest bits' value first."""
    assert isinstance(element, IntegerType)
    bits, dtype = element.bitwidth, np.uint8 if element.signedness.data is Signedness.UNSIGNED else np.int8
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    values_of_byte = (np.arange(256, dtype=np.uint8)[:, None] << shifts).view(dtype) >> (8 - bits)
    return values_of_byte.view(f"u{len(shifts)}")[:, 0][np.frombuffer(data, np.uint8)].tobytes()


def _pack(data: Chunk, bits: int) -> Chunk:
    values, per_byte = np.frombuffer(data, np.uint8), 8 // bits
    packed = np.zeros(-(-len(values) // per_byte), np.uint8)
    for place in range(per_byte):
        part = values[place::per_byte]
        packed[: len(part)] |= (part & (1 << bits) - 1) << place * bits
    return packed.data


class BufferWriter:
    """Stores equal data once. Large data is hashed only if its ends match another's, so most pages stay unread."""

    def __init__(self) -> None:
        self.buffers: list[Table] = [{}]
        self.by_content: dict[object, int] = {}
        self.unhashed: dict[object, int | None] = {}
        self.splat_bytes = 0

    def add(self, data: Chunk) -> int:
        """A buffer of its own."""
        self.buffers.append({"data": data} if data else {})
        return len(self.buffers) - 1

    def share(self, data: Chunk) -> int:
        if len(data) <= _SMALL:
            key = bytes(data)
        else:
            sample = len(data), bytes(data[:256]), bytes(data[-256:])
            if sample not in self.unhashed:
                index = self.unhashed[sample] = self.add(data)
                return index
            if first := self.unhashed[sample]:
                if self.buffers[first]["data"] is data:
                    return first
                self.by_content[len(data), hashlib.sha256(self.buffers[first]["data"]).digest()] = first
                self.unhashed[sample] = None
            key = len(data), hashlib.sha256(data).digest()
        if key not in self.by_content:
            self.by_content[key] = self.add(data)
        return self.by_content[key]

    def contents(self, value: Attribute, tensor: Table) -> Chunk:
        """What the buffer of a constant `tensor` holds."""
        stored = element_of(tensor["type"])
        if stored is STRING and isinstance(value, OpaqueAttr):
            strings = strings_in(value)
            return write_strings(
                strings * self._repeats(len(strings), prod(tensor["shape"]), 64 + sum(map(len, strings)))
            )
        if not isinstance(value, DenseIntOrFPElementsAttr):
            raise QoptError("a constant in a model must be a dense tensor")
        data, given, size = stored_bytes(value), value.type.element_type, element_size(stored)
        if given is not stored and given != stored and not (type(given) is type(stored) is IntegerType):
            raise QoptError(f"the constant holds {given}, but its result is stored as {stored}; make them agree")
        if element_size(given) != size:
            data = np.frombuffer(data, numpy_dtype(given)).astype(numpy_dtype(stored)).tobytes()
        if type(stored) is IntegerType and stored.bitwidth == 1:
            data = (np.frombuffer(data, np.uint8) != 0).tobytes()
        count = prod(value.type.get_shape() if "sparsity" in tensor else tensor["shape"])
        if (repeats := self._repeats(len(data) // size, count, size)) != 1:
            data = bytes(data) * repeats if any(data) else bytes(size * repeats)  # Zeros take no memory until changed.
        return _pack(data, bits) if (bits := _packed_bits(stored)) else data

    def _repeats(self, given: int, count: int, size: int) -> int:
        if given == count:
            return 1
        if given != 1:
            raise QoptError(f"the constant holds {given} elements, but its result has {count}; make them agree")
        self.splat_bytes += count * size
        if self.splat_bytes > MAX_SPLAT_BYTES:
            raise QoptError(
                f"splat constants would take {self.splat_bytes:,} bytes in the model, over the limit of "
                f"{MAX_SPLAT_BYTES:,}; make the tensor at run time, with tfl.fill"
            )
        return count
