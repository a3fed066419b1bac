"""What an op does under quantization. Passes ask for these and hold no lists of op names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeVar, cast

import numpy as np
from xdsl.ir import Operation
from xdsl.traits import OpTrait

Trait = TypeVar("Trait", bound=OpTrait)
Target = Literal["litert", "micro"]


def trait(op: Operation, kind: type[Trait]) -> Trait | None:
    """The trait of this kind that `op` has, if any. Unlike `op.get_trait`, this takes constant time."""
    return cast(Trait | None, _class_trait(type(op), kind))


@cache
def _class_trait(op_class: type[Operation], kind: type[OpTrait]) -> OpTrait | None:
    return op_class.get_trait(kind)


@dataclass(frozen=True)
class Quantizable(OpTrait):
    """LiteRT's converter lets the op take and give quantized tensors."""


@dataclass(frozen=True)
class Kernels(OpTrait):
    """The widths of signed activations for which each runtime has a correct integer kernel."""

    litert: tuple[int, ...] = (8, 16)
    micro: tuple[int, ...] = (8, 16)

    def on(self, target: Target) -> tuple[int, ...]:
        return getattr(self, target)


@dataclass(frozen=True)
class SameScale(OpTrait):
    """The kernel does not rescale: all real-valued operands and results share one scale and zero point.

    `in_converter` is false where the kernels need this but LiteRT's converter does not enforce it.
    """

    in_converter: bool = True


@dataclass(frozen=True)
class FixedOutput(OpTrait):
    """The kernel dictates the result's parameters: these at int8, and `scale16` with zero point 0 at int16."""

    scale: float
    zero_point: int
    scale16: float = 2**-15


@dataclass(frozen=True)
class Weighted(OpTrait):
    """The op sums products of two operands, and may add a bias whose scale is the product of theirs.

    `channel_axis` is the weights' axis of output channels, or None if they take one scale only.
    """

    input: int = 0
    weights: int = 1
    bias: int | None = 2
    channel_axis: int | None = 0


@dataclass(frozen=True)
class Pointwise(OpTrait):
    """The op applies `function` to each element, so a look-up table can stand in for it."""

    function: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Saturates(OpTrait):
    """The result is flat, or approaches flatness, outside these inputs, so range beyond them is wasted."""

    low: float
    high: float


@dataclass(frozen=True)
class DynamicRange(OpTrait):
    """These constant operands may be stored quantized; if `kernel`, the op takes them so beside float inputs."""

    operands: tuple[int, ...]
    kernel: bool = True


@dataclass(frozen=True)
class StateOperands(OpTrait):
    """The kernel updates these operands in place, and they keep their values from one run to the next."""

    operands: tuple[int, ...]
