"""What `-canonicalize` knows of single ops. Each rule is a trait, for an op's row in the catalogue."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.traits import OpTrait

from qopt.dialects.tensors import shape_of

Constants = list[np.ndarray | None]
Folded = SSAValue | np.ndarray | None

_LARGEST_RESULT = 1 << 20


class Folds(OpTrait):
    """Given the op and its operands' values where they are constant, `fold` gives what can stand for its result."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, fold: Callable[[Any, Constants], Folded]) -> None:
        self.fold = fold


def _unchanged(op: Operation, _: Constants) -> Folded:
    # reshape(x : T) : T  ->  x
    value = op.operands[0]
    return value if value.type == op.results[0].type and _static_shape(op) is not None else None


def _reshaped(op: Operation, constants: Constants) -> Folded:
    values, shape = constants[0], _static_shape(op)
    if values is not None and shape is not None and values.size == prod(shape) <= _LARGEST_RESULT:
        return values.reshape(shape)
    return _unchanged(op, constants)


def computes(function: np.ufunc) -> Folds:
    """The op is this function of two tensors, followed by its fused activation."""

    def fold(op: Any, constants: Constants) -> Folded:
        (left, right), shape = constants, _static_shape(op)
        if left is None or right is None or shape is None or prod(shape) > _LARGEST_RESULT:
            return None
        if op.option("fused_activation_function") not in (None, "NONE") or left.dtype not in (np.float32, np.int32):
            return None
        with np.errstate(all="ignore"):
            return np.asarray(function(left, right))

    return Folds(fold)


def _static_shape(op: Operation) -> tuple[int, ...] | None:
    shape = shape_of(op.results[0].type)
    return None if shape is None or -1 in shape else shape


RESHAPES = Folds(_reshaped)
CONVERTS = Folds(_unchanged)
