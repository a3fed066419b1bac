"""Elementwise ops of one run-time tensor, seen as functions of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.traits import Linear, Pointwise, trait
from qopt.passes.support.constants import float_values


class Affine(NamedTuple):
    """`gain * input + offset`, before any fused activation. Each is a scalar, or a vector along the last axis."""

    input: SSAValue
    gain: np.ndarray
    offset: np.ndarray


class Unary(NamedTuple):
    input: SSAValue
    function: Callable[[np.ndarray], np.ndarray]


def as_affine(op: Operation) -> Affine | None:
    """`op` as an affine map, if it adds, subtracts or multiplies by a finite constant, and does not broadcast."""
    if not trait(op, Linear) or (unary := as_unary(op, vectors=True)) is None:
        return None
    offset = unary.function(np.zeros(()))
    gain = unary.function(np.ones(())) - offset
    if not np.isfinite(gain).all():
        return None
    return Affine(unary.input, gain.round(12) if np.any(offset) else gain, offset)


def as_unary(op: Operation, vectors: bool = False) -> Unary | None:
    """`op` as a function of each element of one tensor. Any other operand is a constant scalar, or else vector."""
    pointwise = trait(op, Pointwise)
    if pointwise is None or not is_float(op.results[0].type):
        return None
    constants = [float_values(operand) for operand in op.operands]
    inputs = [operand for operand, constant in zip(op.operands, constants, strict=True) if constant is None]
    if len(inputs) != 1 or shape_of(inputs[0].type) != shape_of(op.results[0].type):
        return None
    if any(c is not None and c.size != 1 and not (vectors and c.size == c.shape[-1]) for c in constants):
        return None
    return Unary(inputs[0], lambda x: pointwise.function(*(x if c is None else c.squeeze() for c in constants)))
