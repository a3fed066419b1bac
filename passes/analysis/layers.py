"""Layers: ops that sum the products of an input and constant weights, seen as arrays."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.tensors import is_absent, shape_of
from qopt.dialects.tfl import ConstOp, TflOp, constant_value
from qopt.dialects.traits import Weighted, keeps_float, trait
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

ACTIVATION = "fused_activation_function"
Op = TypeVar("Op", bound=TflOp)


class Layer(NamedTuple):
    op: TflOp
    roles: Weighted
    weights: np.ndarray
    """The last axis runs over input channels."""
    bias: np.ndarray
    """Zeros if the op has none."""

    @staticmethod
    def of(op: Operation | None) -> "Layer | None":
        """`op` as a layer, if it has constant float weights with an axis of output channels, and may be changed."""
        if not isinstance(op, TflOp) or (roles := trait(op, Weighted)) is None:
            return None
        if roles.channel_axis is None or len(op.results) != 1:
            return None
        weights = float_values(op.operands[roles.weights])
        if weights is None or weights.ndim <= max(roles.channel_axis, 1):
            return None
        given = bias_operand(op)
        bias = np.zeros(weights.shape[roles.channel_axis], np.float32) if given is None else float_values(given)
        return None if bias is None else Layer(op, roles, weights, bias.ravel())

    @property
    def input(self) -> SSAValue:
        return self.op.operands[self.roles.input]

    @property
    def result(self) -> SSAValue:
        return self.op.results[0]

    @property
    def is_dense(self) -> bool:
        """Whether it is a matrix applied to the last axis of its input, and so has no padding to mind."""
        return self.weights.ndim == 2 and channels(self.input) == self.weights.shape[1]

    @property
    def is_linear(self) -> bool:
        return self.op.option(ACTIVATION) == "NONE"

    def with_outputs(self, gain: np.ndarray | float = 1.0, offset: np.ndarray | float = 0.0) -> "Layer":
        """The layer that gives `gain * output + offset`, by channel, before any activation."""
        shape = [-1 if axis == self.roles.channel_axis else 1 for axis in range(self.weights.ndim)]
        weights = self.weights if np.all(gain == 1) else self.weights * np.reshape(gain, shape)
        return self._replace(weights=weights, bias=self.bias * gain + offset)

    def with_inputs(self, gain: np.ndarray | float = 1.0, offset: np.ndarray | float = 0.0) -> "Layer":
        """The layer that treats its input as this one treats `gain * input + offset`. An offset needs no padding."""
        others = tuple(axis for axis in range(self.weights.ndim) if axis != self.roles.channel_axis)
        bias = self.bias + (self.weights * offset).sum(others) if np.any(offset) else self.bias
        return self._replace(weights=self.weights if np.all(gain == 1) else self.weights * gain, bias=bias)

    def store(self) -> None:
        """Give the op these weights and this bias."""
        set_constant(self.op, self.roles.weights, self.weights)
        if self.bias.any() or bias_operand(self.op) is not None:
            set_constant(self.op, cast(int, self.roles.bias), self.bias)


def is_plain(op: TflOp) -> bool:
    """Whether a rewrite may take `op` at face value: it has no fused activation, and is not to stay float."""
    return op.option(ACTIVATION) in (None, "NONE") and not keeps_float(op)


def made_by(value: SSAValue, op_class: type[Op], used_once: bool = False) -> Op | None:
    """The op that gives `value`, if it is a plain one of this class."""
    op = edit.producer(value)
    return op if isinstance(op, op_class) and is_plain(op) and (value.has_one_use() or not used_once) else None


def bias_operand(op: Operation) -> SSAValue | None:
    roles = trait(op, Weighted)
    if roles is None or roles.bias is None or roles.bias >= len(op.operands):
        return None
    return None if is_absent(op.operands[roles.bias]) else op.operands[roles.bias]


def set_constant(op: Operation, index: int, values: np.ndarray) -> None:
    """Make an operand, which may be one past the last, a float constant. Other users of the old one keep it."""
    old = op.operands[index] if index < len(op.operands) else None
    current = old and float_values(old)
    if current is not None and current.shape == values.shape and np.array_equal(current, values):
        return
    constant = ConstOp.of(values.astype(np.float32), None if old is None or current is None else edit.location_of(old))
    edit.insert_before(op, constant)
    op.operands = [*op.operands[:index], constant.results[0], *op.operands[index + 1 :]]


def channels(value: SSAValue) -> int | None:
    """The size of the last axis, if that is known."""
    shape = shape_of(value.type)
    return shape[-1] if shape and shape[-1] > 0 else None


def only_reshapes(op: Operation) -> bool:
    """Whether `op` hands on the elements of its first operand, in their order, under another shape."""
    if isinstance(op, tfl.PackOp | tfl.UnpackOp):  # With one part, these only add or drop an axis.
        return len(op.operands) == len(op.results) == 1
    return isinstance(op, tfl.ReshapeOp | tfl.SqueezeOp | tfl.ExpandDimsOp)


def channel_runs(op: Operation, value: SSAValue) -> Iterator[tuple[SSAValue, slice]]:
    """Each result of `op` with the run of channels of `value` that it is. Nothing if it is not such a run."""
    shape = shape_of(value.type)
    if not shape or not all((part := shape_of(result.type)) and part[:-1] == shape[:-1] for result in op.results):
        return
    sizes = [channels(result) or 0 for result in op.results]
    if isinstance(op, tfl.SplitOp | tfl.SplitVOp):
        start = 0
    elif isinstance(op, tfl.SliceOp | tfl.StridedSliceOp) and -1 not in shape:
        start = _first_channel(op, shape)
    else:
        return
    if start is not None and all(sizes) and start + sum(sizes) <= shape[-1]:  # A declared shape may be stale.
        edges = pairwise(accumulate(sizes, initial=start))
        yield from ((result, slice(*edge)) for result, edge in zip(op.results, edges, strict=True))


def _first_channel(op: tfl.SliceOp | tfl.StridedSliceOp, shape: tuple[int, ...]) -> int | None:
    begin = constant_value(op.begin)
    if begin is None or len(begin) != len(shape):
        return None
    if isinstance(op, tfl.StridedSliceOp):
        strides = constant_value(op.strides)
        reshapes = any(op.option(f"{kind}_mask") for kind in ("ellipsis", "new_axis", "shrink_axis"))
        if strides is None or (strides != 1).any() or reshapes:
            return None
        if op.option("begin_mask") >> len(shape) - 1 & 1:
            return 0
    return slice(int(begin[-1]), None).indices(shape[-1])[0]
