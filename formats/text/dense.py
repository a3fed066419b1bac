"""The literal between the brackets of `dense<...>`, to and from a constant's bytes."""

import re
from binascii import a2b_hex
from collections.abc import Sequence
from math import isfinite, prod
from typing import Any, cast, get_args

from xdsl.dialects.builtin import AnyFloat, ComplexType, DenseIntOrFPElementsAttr, IndexType, IntegerType, Signedness
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.floats import FLOAT, bits_text, float_text
from qopt.dialects.tensors import dense_from_bytes, element_size, stored_bytes

MAX_CONSTANT_BYTES = 1 << 34
_MOST_LISTED = 100
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_NUMBERS = re.compile(rf"(?:(?:{FLOAT}(?!x)|-?0x[0-9A-Fa-f]++|true|false)(?:,|\Z))*+(?<!,)")
_NUMBER_TYPES = frozenset((IntegerType, IndexType, ComplexType, *get_args(AnyFloat)))
_BRACKETS = str.maketrans("", "", "[]()")


def holds_numbers(type_: Attribute) -> bool:
    return type(getattr(type_, "element_type", None)) in _NUMBER_TYPES


def parse_dense(literal: str, type_: Any) -> DenseIntOrFPElementsAttr:
    """The constant that a literal spells. A splat keeps the bytes of one element."""
    shape, element = type_.get_shape(), type_.element_type
    if shape and min(shape) < 0:
        raise VerifyException(f"a constant needs a static shape, not {type_}")
    count, size = prod(shape), element_size(element)
    if count * size > MAX_CONSTANT_BYTES:
        raise VerifyException(
            f"a constant of {count * size:,} bytes is over the limit of {MAX_CONSTANT_BYTES >> 30} GiB"
        )
    if literal.startswith('"'):
        data = _from_hex(literal, element)
        if len(data) not in (size, size * count):
            raise VerifyException(f"{type_} takes {size * count} bytes, but the hex string has {len(data)}")
    else:
        data = _from_items(_items(literal, shape, element), element)
    return dense_from_bytes(type_, data if count else b"")


def dense_text(attr: DenseIntOrFPElementsAttr) -> str:
    """One element if all are equal, nested lists up to a hundred elements, and hex beyond."""
    shape, element = attr.type.get_shape(), attr.type.element_type
    if not (count := prod(shape)):
        return ""
    item = "(%s,%s)" if isinstance(element, ComplexType) else "%s"
    data = compact_bytes(attr)
    if len(data) == element_size(element):
        return item % _to_items(data, element)
    if count <= _MOST_LISTED:
        return _layout(shape, item, ", ") % _to_items(data, element)
    if isinstance(element, IntegerType) and element.bitwidth < 8:
        data = bytes(data).translate(bytes(byte % (1 << element.bitwidth) for byte in range(256)))
    return f'"0x{data.hex().upper()}"'


def compact_bytes(attr: DenseIntOrFPElementsAttr) -> bytes:
    """A constant's bytes, cut to one element's if all are equal."""
    data, size = stored_bytes(attr), element_size(attr.type.element_type)
    first = bytes(data[:size])
    is_splat = data[-size:] == first == data[size : 2 * size] and bytes(data) == first * (len(data) // size)
    return first if is_splat else data


def _layout(shape: Sequence[int], item: str, comma: str) -> str:
    """Nested lists of this shape, with `item` for each element."""
    for length in reversed(shape):
        item = f"[{comma.join([item] * length)}]"
    return item


def _items(literal: str, shape: Sequence[int], element: Attribute) -> list[str]:
    """The numbers of a literal, once its brackets are found to fit the shape."""
    if re.search(r"[\w.]\s+[\w.]", literal):
        raise VerifyException("expected a comma between the elements of a constant")
    literal = "".join(literal.split())
    numbers = literal.translate(_BRACKETS)
    if not prod(shape) and not numbers.strip(","):
        return []
    if not numbers or not _NUMBERS.fullmatch(numbers):
        raise VerifyException("expected numbers, true or false, with commas between them, in a constant")
    items, found = numbers.split(","), re.sub(r"[^][(),]+", "0", literal)
    item = "(0,0)" if isinstance(element, ComplexType) else "0"
    if found != item and (len(items) != prod(shape) * item.count("0") or found != _layout(shape, item, ",")):
        raise VerifyException(f"the elements of this constant do not have its type's shape, {list(shape)}")
    return items


def _from_items(items: list[str], element: Any) -> bytes:
    if isinstance(element, ComplexType):
        return _from_items(items, element.element_type)
    if isinstance(element, IntegerType | IndexType):
        return _pack_integers(items, element)
    try:
        return element.pack(list(map(float, items)))
    except (ValueError, OverflowError):
        return b"".join([_pack_float(item, element) for item in items])


def _pack_float(item: str, element: AnyFloat) -> bytes:
    if item.startswith("0x") and int(item, 16).bit_length() <= element.bitwidth:
        return int(item, 16).to_bytes(element.compile_time_size, "little")
    if not re.fullmatch(FLOAT, item):
        raise VerifyException(f"{item} is not a value of {element}")
    return element.pack((element.round(float(item)),))


def _pack_integers(items: list[str], element: IntegerType | IndexType) -> bytes:
    bits, sign = (
        (64, Signedness.SIGNED) if isinstance(element, IndexType) else (element.bitwidth, element.signedness.data)
    )
    low = 0 if sign is Signedness.UNSIGNED else -(1 << bits - 1)
    end = 1 << bits - (sign is Signedness.SIGNED)
    words = {"true": 1, "false": 0} if bits == 1 else {}
    size, data = element_size(element), bytearray()
    for item in items:
        try:
            value = words[item] if item in words else int(item, 16 if "x" in item else 10)
        except ValueError:
            value = end
        if not low <= value < end:
            raise VerifyException(f"{item} is not a value of {element}")
        value = value & 1 if bits == 1 else (value - low) % (1 << bits) + low
        data += value.to_bytes(size, "little", signed=value < 0)
    return bytes(data)


def _from_hex(literal: str, element: Attribute) -> bytes:
    try:
        if not literal.startswith('"0x'):
            raise ValueError
        data = a2b_hex(literal[3:-1])
    except ValueError:
        raise VerifyException('expected "0x" and pairs of hex digits in a constant') from None
    if isinstance(element, IntegerType) and (bits := element.bitwidth) < 8:
        # MLIR leaves the spare bits of a narrow integer clear; here they repeat its sign, so NumPy can read it.
        half = 0 if bits == 1 or element.signedness.data is Signedness.UNSIGNED else 1 << bits - 1
        return data.translate(bytes(((byte + half) % (1 << bits) - half) % 256 for byte in range(256)))
    return data


def _to_items(data: bytes, element: Any) -> tuple[object, ...]:
    if isinstance(element, ComplexType):
        return _to_items(data, element.element_type)
    size = element_size(element)
    if isinstance(element, IntegerType | IndexType):
        if isinstance(element, IntegerType) and element.bitwidth == 1:
            return tuple(["true" if byte else "false" for byte in data])
        unsigned = isinstance(element, IntegerType) and element.signedness.data is Signedness.UNSIGNED
        code = _INTEGER_CODES[size]
        return tuple(memoryview(data).cast(cast(Any, code.upper() if unsigned else code)))
    # A NaN's payload would not survive the trip through a Python float.
    return tuple(
        [
            float_text(value, element) if isfinite(value) else bits_text(data[index * size : (index + 1) * size])
            for index, value in enumerate(element.iter_unpack(data))
        ]
    )
