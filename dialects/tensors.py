"""Tensor types and dense constants, seen as shapes and NumPy arrays."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerType,
    Signedness,
    TensorType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, SSAValue

from qopt.dialects.shortcuts import changed, dimensions, unchecked

AnyTensor = TensorType | UnrankedTensorType

MOST_WRITTEN_OUT = 1 << 28
"""The bytes of the largest splat that xDSL gets as `bytes`. Before Python 3.12 it can unpack nothing else."""

_SIZES = {builtin.Float32Type: 4, builtin.IndexType: 8}
_FLOAT32 = np.dtype(np.float32)
_FLOATS = {2: builtin.f16, 4: builtin.f32, 8: builtin.f64}


def element_type(type_: Attribute) -> Attribute:
    """The elements of a tensor type. Any other type is its own element."""
    return getattr(type_, "element_type", type_)


def shape_of(type_: Attribute) -> tuple[int, ...] | None:
    """The dimensions of a ranked tensor type, with -1 where one is dynamic."""
    return dimensions(type_.shape) if type(type_) is TensorType else None


def static_shape(type_: Attribute) -> tuple[int, ...] | None:
    """The dimensions of a tensor type, if all are known."""
    shape = shape_of(type_)
    return None if shape is None or -1 in shape else shape


def is_absent(value: SSAValue) -> bool:
    """Whether this stands for an optional operand that is left out."""
    return type(value.type) is builtin.NoneType


def is_float(type_: Attribute) -> bool:
    """Whether this is a tensor of float32, the only kind that gets quantized."""
    return type(element_type(type_)) is builtin.Float32Type


def is_signless(type_: Attribute) -> bool:
    """Whether an `arith.constant` may have this type: MLIR gives it no signed or unsigned integers."""
    element = element_type(type_)
    return not isinstance(element, IntegerType) or element.signedness.data is Signedness.SIGNLESS


def tensor_type(shape: Sequence[int] | None, element: Attribute) -> Attribute:
    """The inverse of `shape_of` and `element_type`."""
    if shape is None:
        return UnrankedTensorType(element)
    return with_element_type(_float_tensor(tuple(shape)), element)


@cache
def _float_tensor(shape: tuple[int, ...]) -> Attribute:
    return TensorType(builtin.f32, [DYNAMIC_INDEX if dim < 0 else int(dim) for dim in shape])


def with_element_type(type_: Attribute, element: Attribute) -> Attribute:
    """A tensor type like `type_`, of other elements."""
    return changed(type_, element_type=element)


def numpy_dtype(element: Attribute) -> np.dtype:
    """How a dense constant stores one element. Integers narrower than a byte take a whole one."""
    if type(element) is builtin.Float32Type:
        return _FLOAT32
    if isinstance(element, IntegerType):
        kind = "u" if element.signedness.data is Signedness.UNSIGNED else "i"
        return np.dtype(bool) if element.bitwidth == 1 else np.dtype(f"{kind}{element_size(element)}")
    if isinstance(element, builtin.ComplexType):
        return np.dtype(f"c{element.size}")
    return np.dtype(f"f{cast(builtin.AnyFloat, element).size}")


@cache
def element_for(dtype: np.dtype) -> Attribute:
    """The inverse of `numpy_dtype`."""
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]
    if dtype.kind == "c":
        return builtin.ComplexType(_FLOATS[dtype.itemsize // 2])
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    return IntegerType(bits, Signedness.UNSIGNED if dtype.kind == "u" else Signedness.SIGNLESS)


def element_size(element: Attribute) -> int:
    """The bytes that a dense constant takes for one element; 0 for what is not a number."""
    if type(element) is IntegerType and 16 < element.bitwidth < 64:
        return 4 if element.bitwidth <= 32 else 8  # NumPy has no integers of 3, 5, 6 or 7 bytes.
    return _SIZES.get(type(element)) or getattr(element, "size", 0)


class _Unwritten:
    """Stands for the bytes of a splat that may take gigabytes. Even `if attr:` asks xDSL for their length."""

    def __init__(self, element: bytes, count: int) -> None:
        self.element, self.count = element, count

    def __len__(self) -> int:
        return len(self.element) * self.count

    def __bytes__(self) -> bytes:
        return self.element * self.count

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(bytes(self))


@BytesAttr.register
class _Repeated(_Unwritten):
    """The `BytesAttr` of a splat. It writes out its `data` only when xDSL's accessors ask."""

    @property
    def data(self) -> bytes | _Unwritten:
        return bytes(self) if len(self) <= MOST_WRITTEN_OUT else _Unwritten(self.element, self.count)

    def __eq__(self, other: object) -> bool:
        if type(other) is _Repeated:
            return (self.element, self.count) == (other.element, other.count)
        return type(other) is BytesAttr and len(other.data) == len(self) and other.data == bytes(self)

    def __hash__(self) -> int:
        return hash(BytesAttr(bytes(self)) if len(self) <= MOST_WRITTEN_OUT else self.element)


def dense_from_bytes(type_: Any, data: bytes | memoryview) -> DenseIntOrFPElementsAttr:
    """A constant over `data`, which is not copied. One element's bytes stand for a splat."""
    if len(data) == element_size(type_.element_type) and (count := prod(shape_of(type_) or type_.get_shape())) != 1:
        return unchecked(DenseIntOrFPElementsAttr, type=type_, data=_Repeated(bytes(data), count))
    return unchecked(DenseIntOrFPElementsAttr, type=type_, data=unchecked(BytesAttr, data=data))


def stored_bytes(attr: DenseIntOrFPElementsAttr) -> bytes:
    """The inverse of `dense_from_bytes`: of a splat, only one element."""
    data: Any = attr.data
    return data.element if type(data) is _Repeated else data.data


def dense(array: np.ndarray, element: Attribute | None = None) -> DenseIntOrFPElementsAttr:
    """A constant that holds `array`, as `element` if the array's own type does not say enough."""
    return dense_from_bytes(tensor_type(array.shape, element or element_for(array.dtype)), array.tobytes())


def to_array(attr: DenseIntOrFPElementsAttr) -> np.ndarray:
    """A read-only view of a constant."""
    shape = shape_of(attr.type) or attr.type.get_shape()
    values = np.frombuffer(stored_bytes(attr), numpy_dtype(attr.type.element_type))
    return values.reshape(shape) if values.size == prod(shape) else np.broadcast_to(values, shape)
