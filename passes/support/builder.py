"""Builds `tfl` ops from NumPy expressions: `np.floor(x / 2)` on a `Traced` tensor gives a div and a floor."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from qopt.dialects import tfl
from qopt.dialects.tensors import element_for, element_type, numpy_dtype, shape_of, tensor_type
from qopt.dialects.tf_type import ResourceType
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

_ACTIVATIONS = {"RELU": "relu", "RELU6": "relu6", "RELU_N1_TO_1": "relu_n1_to_1", "TANH": "tanh"}

Shape = Sequence[int] | None


class Trace:
    """Inserts new ops before `anchor`, at its location unless given one, and lists them in `ops`."""

    def __init__(self, anchor: Operation, location: LocationAttr | None = None) -> None:
        self.anchor = anchor
        self.location = location or anchor.location
        self.ops: list[Operation] = []
        self._constants: dict[tuple[object, ...], Traced] = {}

    def __call__(self, value: SSAValue) -> "Traced":
        return Traced(self, value)

    def insert(self, op: Operation) -> "Traced":
        edit.insert_before(self.anchor, op)
        self.ops.append(op)
        return self(op.results[0])

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> "Traced":
        array = np.asarray(values, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            # Names make up much of a small model's file, so a constant does not repeat that of its op.
            self._constants[key] = self.insert(tfl.ConstOp.of(array))
        return self._constants[key]

    def no_value(self) -> "Traced":
        return self.insert(tfl.NoValueOp.of())

    def dequantized_constant(self, stored: np.ndarray, params: QuantParams) -> "Traced":
        constant = self.insert(tfl.QConstOp.of(stored, params, self.location))
        return self.insert(tfl.DequantizeOp.of(constant.value, self.location))

    def op(self, name: str, operands: Sequence["Traced"], shape: Shape, element: Attribute, **options: Any) -> "Traced":
        values, result = [operand.value for operand in operands], tensor_type(shape, element)
        return self.insert(tfl.op_class(f"tfl.{name}").build(values, [result], self.location, **options))

    def concatenate(self, parts: Sequence["Traced"], axis: int) -> "Traced":
        if len(parts) == 1:
            return parts[0]
        sizes = [part.dims[axis] for part in parts]
        shape = _with_size(parts[0].dims, axis, -1 if -1 in sizes else sum(sizes))
        return self.op("concatenation", parts, shape, parts[0].element, axis=axis % len(shape))

    def pack(self, parts: Sequence["Traced"], axis: int) -> "Traced":
        shape = *parts[0].dims[:axis], len(parts), *parts[0].dims[axis:]
        return self.op("pack", parts, shape, parts[0].element, axis=axis, values_count=len(parts))

    def variable(self, name: str, container: str = "") -> "Handle":
        handle_type = tensor_type(None, ResourceType(()))
        return Handle(self.insert(tfl.VarHandleOp.build([], [handle_type], container=container, shared_name=name)))


class Handle(NamedTuple):
    """A variable."""

    handle: "Traced"

    def read(self, type_: Attribute) -> "Traced":
        return self.handle.trace.insert(tfl.ReadVariableOp.build([self.handle.value], [type_]))

    def assign(self, value: "Traced") -> None:
        edit.insert_before(self.handle.trace.anchor, tfl.AssignVariableOp.build([self.handle.value, value.value], []))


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

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape of a tensor that is known to be ranked."""
        assert self.shape is not None
        return self.shape

    def apply(self, name: str) -> "Traced":
        """The op of this name, which keeps the type."""
        return self.trace.op(name, [self], self.shape, self.element)

    def activated(self, activation: str | None) -> "Traced":
        """What a fused activation would give."""
        return self if activation in (None, "NONE") else self.apply(_ACTIVATIONS[activation])

    def clip(self, low: float, high: float) -> "Traced":
        return self.at_least(low).at_most(high)

    def at_least(self, bound: Any) -> "Traced":
        return self.__array_ufunc__(np.maximum, "__call__", self, bound)

    def at_most(self, bound: Any) -> "Traced":
        return self.__array_ufunc__(np.minimum, "__call__", self, bound)

    def rounded(self, params: QuantParams) -> "Traced":
        """This value, quantized and dequantized."""
        return self.trace(edit.make_pair(self.value, params))

    def reduce(self, name: str, axis: int) -> "Traced":
        """The reduction of this name, which leaves `axis` one element."""
        operands = [self, self.trace.constant([axis], np.int32)]
        return self.trace.op(name, operands, _with_size(self.dims, axis, 1), self.element, keep_dims=True)

    def row_maxima(self) -> "Traced":
        """Of an image, by a max pool, which has more integer kernels than a reduction."""
        window = {"filter_height": 1, "filter_width": self.dims[2], "stride_h": 1, "stride_w": 1, "padding": "VALID"}
        return self.trace.op("max_pool_2d", [self], _with_size(self.dims, 2, 1), self.element, **window)

    def dense(self, weights: np.ndarray, bias: np.ndarray | None = None) -> "Traced":
        """`self @ weights.T + bias`"""
        given = self.trace.no_value() if bias is None else self.trace.constant(bias, np.float32)
        operands, shape = [self, self.trace.constant(weights, np.float32), given], (*self.dims[:-1], len(weights))
        return self.trace.op("fully_connected", operands, shape, self.element, keep_num_dims=len(shape) != 2)

    def swapaxes(self, first: int, second: int) -> "Traced":
        order = list(range(len(self.dims)))
        order[first], order[second] = order[second], order[first]
        if order == sorted(order):
            return self
        operands = [self, self.trace.constant(order, np.int32)]
        return self.trace.op("transpose", operands, [self.dims[axis] for axis in order], self.element)

    def unpack(self, axis: int) -> list["Traced"]:
        count, type_ = self.dims[axis], tensor_type(self.dims[:axis] + self.dims[axis + 1 :], self.element)
        op = tfl.UnpackOp.build([self.value], [type_] * count, self.trace.location, axis=axis, num=count)
        self.trace.insert(op)
        return [self.trace(result) for result in op.results]

    def part(self, axis: int, start: int, stop: int) -> "Traced":
        """A run of the indices along one axis."""
        begin = self.trace.constant(_with_size([0] * len(self.dims), axis, start), np.int32)
        return self.block(begin, _with_size(self.dims, axis, stop - start))

    def block(self, begin: "Traced", shape: Sequence[int]) -> "Traced":
        return self.trace.op("slice", [self, begin, self.trace.constant(shape, np.int32)], shape, self.element)

    def picked(self, axis: int, indices: list[int]) -> "Traced":
        """These indices along one axis, by a slice for each run of them."""
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        if len(runs) == 1 and len(indices) == self.dims[axis]:
            return self
        return self.trace.concatenate([self.part(axis, int(run[0]), int(run[-1]) + 1) for run in runs], axis)

    def astype(self, dtype: DTypeLike) -> "Traced":
        element = element_for(np.dtype(dtype))
        return self if element == self.element else self.trace.op("cast", [self], self.shape, element)

    def view(self, dtype: DTypeLike) -> "Traced":
        return self.trace.op("bitcast", [self], self.shape, element_for(np.dtype(dtype)))

    def reshape(self, shape: Sequence[int]) -> "Traced":
        return self.trace.op("reshape", [self, self.trace.constant(shape, np.int32)], shape, self.element)

    def take(self, indices: Any, axis: int) -> "Traced":
        indices = indices if isinstance(indices, Traced) else self.trace.constant(indices, np.int32)
        shape = *self.dims[:axis], *indices.dims, *self.dims[axis + 1 :]
        return self.trace.op("gather", [self, indices], shape, self.element, axis=axis)

    def __getitem__(self, part: slice) -> "Traced":
        """A run of a vector's elements."""
        return self.part(0, *part.indices(self.dims[0])[:2])

    def where(self, condition: "Traced", otherwise: Any) -> "Traced":
        operands = [condition, self, self._operand(otherwise)]
        return self.trace.op("select_v2", operands, _broadcast([x.shape for x in operands]), self.element)

    def standing_in_for(self, old: SSAValue) -> SSAValue:
        """The value to give the users of `old`. XNNPACK fails on a graph that returns a dequantized constant as is."""
        source = edit.dequantized(self.value)
        if source is not None and tfl.constant_value(source) is not None and is_returned(old):
            return self.reshape(self.shape or ()).value
        return self.value

    def _operand(self, value: Any) -> "Traced":
        return value if isinstance(value, Traced) else self.trace.constant(value, numpy_dtype(self.element))


def traced_after(value: SSAValue) -> Traced:
    """New ops go straight after `value`. They get no names, which would cost a large model megabytes."""
    following = value.owner.first_op if isinstance(value.owner, Block) else value.owner.next_op
    return Trace(cast(Operation, following), UnknownLoc())(value)


def is_returned(value: SSAValue) -> bool:
    """Whether `value` is an output of its function or region."""
    return any(user.has_trait(IsTerminator) for user in edit.users(value))


def _with_size(shape: Sequence[int], axis: int, size: int) -> list[int]:
    return [size if position == axis % len(shape) else old for position, old in enumerate(shape)]


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    """Like `np.broadcast_shapes`, for shapes that may be unranked or have dynamic dimensions."""
    reversed_shapes = [shape[::-1] for shape in shapes if shape is not None]
    if len(reversed_shapes) < len(shapes):
        return None
    columns = zip_longest(*reversed_shapes, fillvalue=1)
    return [max((dim for dim in dims if dim != 1), default=1) for dims in columns][::-1]
