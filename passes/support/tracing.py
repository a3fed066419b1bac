"""Builds `tfl` ops from NumPy expressions: `np.floor(x / 2)` on a `Traced` tensor gives a div and a floor."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsTerminator

from qopt.dialects import tfl
from qopt.dialects.tensors import element_for, element_type, numpy_dtype, shape_of, tensor_type
from qopt.numerics.params import QuantParams
from qopt.passes.support import edit

_OP_NAMES = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "div",
    np.remainder: "floor_mod",
    np.minimum: "minimum",
    np.maximum: "maximum",
    np.equal: "equal",
    np.absolute: "abs",
    np.sign: "sign",
    np.floor: "floor",
    np.ceil: "ceil",
    np.rint: "round",
}

Shape = Sequence[int] | None


class Trace:
    """Inserts new ops before `anchor`, at its location, and lists them in `ops`."""

    def __init__(self, anchor: Operation) -> None:
        self.anchor = anchor
        self.location = anchor.location
        self.ops: list[Operation] = []
        self._scalars: dict[tuple[np.dtype, bytes], Traced] = {}

    def __call__(self, value: SSAValue) -> "Traced":
        return Traced(self, value)

    def insert(self, op: Operation) -> "Traced":
        edit.insert_before(self.anchor, op)
        self.ops.append(op)
        return self(op.results[0])

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> "Traced":
        array = np.asarray(values, dtype)
        if array.ndim:
            return self.insert(tfl.ConstOp.of(array, self.location))
        key = array.dtype, array.tobytes()
        if key not in self._scalars:
            self._scalars[key] = self.insert(tfl.ConstOp.of(array, self.location))
        return self._scalars[key]

    def dequantized_constant(self, stored: np.ndarray, params: QuantParams) -> "Traced":
        constant = self.insert(tfl.QConstOp.of(stored, params, self.location))
        return self.insert(tfl.DequantizeOp.of(constant.value, self.location))

    def op(self, name: str, operands: Sequence["Traced"], shape: Shape, element: Attribute, **options: Any) -> "Traced":
        values, result = [operand.value for operand in operands], tensor_type(shape, element)
        return self.insert(tfl.op_class(f"tfl.{name}").build(values, [result], self.location, **options))


class Traced(NDArrayOperatorsMixin):
    """A run-time tensor with some of an array's methods. Arrays and numbers that meet it take its element type."""

    def __init__(self, trace: Trace, value: SSAValue) -> None:
        self.trace = trace
        self.value = value
        self.shape = shape_of(value.type)
        self.element = element_type(value.type)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.trunc:
            return np.sign(inputs[0]) * np.floor(np.abs(inputs[0]))
        if method != "__call__" or options or ufunc not in _OP_NAMES:
            return NotImplemented
        operands = [self._operand(value) for value in inputs]
        element = element_for(np.dtype(bool)) if ufunc is np.equal else self.element
        return self.trace.op(_OP_NAMES[ufunc], operands, _broadcast([x.shape for x in operands]), element)

    def astype(self, dtype: DTypeLike) -> "Traced":
        element = element_for(np.dtype(dtype))
        return self if element == self.element else self.trace.op("cast", [self], self.shape, element)

    def view(self, dtype: DTypeLike) -> "Traced":
        return self.trace.op("bitcast", [self], self.shape, element_for(np.dtype(dtype)))

    def reshape(self, shape: Sequence[int]) -> "Traced":
        return self.trace.op("reshape", [self, self.trace.constant(shape, np.int32)], shape, self.element)

    def take(self, indices: Any, axis: int) -> "Traced":
        indices = indices if isinstance(indices, Traced) else self.trace.constant(indices, np.int32)
        assert self.shape is not None and indices.shape is not None
        shape = *self.shape[:axis], *indices.shape, *self.shape[axis + 1 :]
        return self.trace.op("gather", [self, indices], shape, self.element, axis=axis)

    def __getitem__(self, part: slice) -> "Traced":
        """A run of a vector's elements."""
        assert self.shape
        start, stop, _ = part.indices(self.shape[0])
        bounds = [self.trace.constant([bound], np.int32) for bound in (start, stop - start)]
        return self.trace.op("slice", [self, *bounds], [stop - start], self.element)

    def where(self, condition: "Traced", otherwise: Any) -> "Traced":
        return self.trace.op("select_v2", [condition, self, self._operand(otherwise)], self.shape, self.element)

    def standing_in_for(self, old: SSAValue) -> SSAValue:
        """The value to give the users of `old`. XNNPACK fails on a graph that returns a dequantized constant as is."""
        source = edit.dequantized(self.value)
        if source is not None and tfl.constant_value(source) is not None and is_returned(old):
            return self.reshape(self.shape or ()).value
        return self.value

    def _operand(self, value: Any) -> "Traced":
        return value if isinstance(value, Traced) else self.trace.constant(value, numpy_dtype(self.element))


def is_returned(value: SSAValue) -> bool:
    """Whether `value` is an output of its function or region."""
    return any(user.has_trait(IsTerminator) for user in edit.users(value))


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    """Like `np.broadcast_shapes`, for shapes that may be unranked or have dynamic dimensions."""
    reversed_shapes = [shape[::-1] for shape in shapes if shape is not None]
    if len(reversed_shapes) < len(shapes):
        return None
    columns = zip_longest(*reversed_shapes, fillvalue=1)
    return [max((dim for dim in dims if dim != 1), default=1) for dims in columns][::-1]
