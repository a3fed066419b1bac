"""Layers: ops that sum the products of an input and constant weights, seen as arrays."""

from math import prod
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import NoneType
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import ConstOp, TflOp
from qopt.dialects.traits import SameScale, Weighted, trait
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

ACTIVATION = "fused_activation_function"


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
        roles = op and trait(op, Weighted)
        if not roles or roles.channel_axis is None or len(op.results) != 1 or edit.KEEP_FLOAT in op.attributes:
            return None
        weights = float_values(op.operands[roles.weights])
        if weights is None or weights.ndim <= max(roles.channel_axis, 1):
            return None
        given = bias_operand(op)
        bias = np.zeros(weights.shape[roles.channel_axis], np.float32) if given is None else float_values(given)
        return None if bias is None else Layer(cast(TflOp, op), roles, weights, bias.ravel())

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
        """The layer that treats its input as this one treats `gain * input + offset`. An offset needs a dense one."""
        bias = self.bias + (self.weights * offset).sum(-1) if np.any(offset) else self.bias
        return self._replace(weights=self.weights * gain, bias=bias)

    def store(self) -> None:
        """Give the op these weights and this bias."""
        set_constant(self.op, self.roles.weights, self.weights)
        if self.bias.any() or bias_operand(self.op) is not None:
            set_constant(self.op, cast(int, self.roles.bias), self.bias)


def is_absent(operand: SSAValue) -> bool:
    return type(operand.type) is NoneType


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
    """Whether `op` hands on the channels of its first operand as they are, under other leading dimensions."""
    if not trait(op, SameScale) or len(op.results) != 1 or op.name not in _RESHAPING:
        return False
    before, after = shape_of(op.operands[0].type), shape_of(op.results[0].type)
    return bool(before and after and before[-1] == after[-1] > 0 and prod(before) == prod(after))


# A pack of one value, or an unpack into one, only adds or drops an axis.
_RESHAPING = frozenset(("tfl.reshape", "tfl.squeeze", "tfl.expand_dims", "tfl.pack", "tfl.unpack"))
