"""Tensor types and dense constants, seen as shapes and NumPy arrays."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import cast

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

from qopt.dialects.shortcuts import unchecked

AnyTensor = TensorType | UnrankedTensorType

_FLOAT32 = np.dtype(np.float32)
_FLOATS = {2: builtin.f16, 4: builtin.f32, 8: builtin.f64}


def element_type(type_: Attribute) -> Attribute:
    """The elements of a tensor type. Any other type is its own element."""
    return getattr(type_, "element_type", type_)


def shape_of(type_: Attribute) -> tuple[int, ...] | None:
    """The dimensions of a ranked tensor type, with -1 where one is dynamic."""
    if type(type_) is not TensorType:
        return None
    known = vars(type_.shape)  # Many types share a shape, and every verifier asks for it.
    if "dims" not in known:
        known["dims"] = tuple(-1 if dim.data == DYNAMIC_INDEX else dim.data for dim in type_.shape.data)
    return known["dims"]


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
    # The shape is known to be valid, and xDSL's constructor would spend ten times as long checking it again.
    copy = object.__new__(type(type_))
    vars(copy).update(vars(type_), element_type=element)
    return copy


def numpy_dtype(element: Attribute) -> np.dtype:
    """How a dense constant stores one element. Integers narrower than a byte take a whole one."""
    if type(element) is builtin.Float32Type:
        return _FLOAT32
    if isinstance(element, IntegerType):
        unsigned = element.signedness.data is Signedness.UNSIGNED
        return np.dtype(bool) if element.bitwidth == 1 else np.dtype(f"{'u' if unsigned else 'i'}{element.size}")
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
    return getattr(element, "size", 0)


def dense_from_bytes(type_: Attribute, data: bytes | memoryview) -> DenseIntOrFPElementsAttr:
    """A constant over `data`, which is not copied. One element's bytes stand for a splat."""
    return unchecked(DenseIntOrFPElementsAttr, type=type_, data=unchecked(BytesAttr, data=data))


def dense(array: np.ndarray, element: Attribute | None = None) -> DenseIntOrFPElementsAttr:
    """A constant that holds `array`, as `element` if the array's own type does not say enough."""
    return dense_from_bytes(tensor_type(array.shape, element or element_for(array.dtype)), array.tobytes())


def to_array(attr: DenseIntOrFPElementsAttr) -> np.ndarray:
    """A read-only view of a constant."""
    shape = shape_of(attr.type) or attr.type.get_shape()
    values = np.frombuffer(attr.data.data, numpy_dtype(attr.type.element_type))
    return values.reshape(shape) if values.size == prod(shape) else np.broadcast_to(values, shape)
