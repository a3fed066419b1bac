"""What an op does under quantization. Passes ask for these and hold no lists of op names."""

from collections.abc import Callable
from functools import cache
from inspect import get_annotations
from typing import TYPE_CHECKING, NamedTuple, TypeVar, dataclass_transform

import numpy as np
from xdsl.ir import Operation
from xdsl.traits import OpTrait

from qopt.numerics.params import Storage

Trait = TypeVar("Trait", bound=OpTrait)

KEEP_FLOAT = "qopt.keep_float"
"""The attribute of an op that is to stay float, and its constants with it."""
FUSED, INNER, LAST = "qopt.fused", "inner", "last"
"""The attribute of the ops that are to become one table, and its values. Only the last op's result is rounded."""


@dataclass_transform(frozen_default=True)
class Record(OpTrait):
    """A trait with fields, as in a dataclass. Compiling a dataclass for each would slow every run by a thirtieth."""

    def __init__(self, *values: object, **named: object) -> None:
        names = _field_names(type(self))
        fields = {name: getattr(self, name) for name in names if hasattr(self, name)}
        fields.update(zip(names[: len(values)], values, strict=True), **named)
        if fields.keys() != set(names):
            raise TypeError(f"{type(self).__name__} has the fields {names}")
        vars(self).update(fields)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


@cache
def _field_names(kind: type) -> list[str]:
    return [name for base in reversed(kind.__mro__) for name in get_annotations(base)]


class QuantizationTrait(Record):
    """A trait that invites a pass to quantize or rewrite an op."""


def keeps_float(op: Operation | None) -> bool:
    return op is not None and KEEP_FLOAT in op.attributes


def is_fused(op: Operation | None) -> bool:
    return op is not None and FUSED in op.attributes


def is_unrounded(op: Operation | None) -> bool:
    return op is not None and getattr(op.attributes.get(FUSED), "data", None) == INNER


def trait(op: Operation, kind: type[Trait]) -> Trait | None:
    """The trait of this kind that `op` has, if any. Unlike `op.get_trait`, this takes constant time.

    An op marked `KEEP_FLOAT` or `FUSED` has no `QuantizationTrait`, which is how passes come to leave it alone.
    """
    if op.attributes and (keeps_float(op) or is_fused(op)) and issubclass(kind, QuantizationTrait):
        return None
    return class_trait(type(op), kind)


def class_trait(op_class: type[Operation], kind: type[Trait]) -> Trait | None:
    """`op_class.get_trait`, in constant time."""
    return op_class.get_trait(kind)


if not TYPE_CHECKING:  # The cache would hide the type of its result.
    class_trait = cache(class_trait)


class Quantizable(QuantizationTrait):
    """LiteRT's converter lets the op take and give quantized tensors. Whether a kernel exists is for `Kernels`."""


class Kernels(QuantizationTrait):
    """The widths of signed activations for which each runtime has a correct integer kernel.

    `float_on_micro` is false for an op that TFLite Micro lacks altogether, so that keeping it float gains nothing.
    """

    litert: tuple[int, ...] = (8, 16)
    micro: tuple[int, ...] = (8, 16)
    float_on_micro: bool = True


class SignedOnly(Record):
    """No kernel takes uint8."""


class SameScale(QuantizationTrait):
    """The kernel does not rescale: all real-valued operands and results share one scale and zero point.

    `in_converter` is false where the kernels need this but LiteRT's converter does not enforce it.
    `except_uint8` marks a kernel that does rescale that one type.
    `averages` marks an op whose results are not just some of its operands' elements.
    """

    in_converter: bool = True
    except_uint8: bool = False
    averages: bool = False


class Pads(Record):
    """The result holds values that the op brings in, zeros or a constant, beside those of its first operand."""


class Rearranges(Record):
    """The result is the first operand in another shape, or with its axes ordered by the operand `permutation`."""

    permutation: int | None = None


class InPlace(Record):
    """LiteRT may put the result in the memory of one of the first `operands`, which it `overwrites` or only views."""

    operands: int = 1
    overwrites: bool = True


class ShapedBy(Record):
    """The values of these operands, and not just their shapes, decide the shape of the result."""

    operands: tuple[int, ...]


class FixedOutput(QuantizationTrait):
    """The kernel dictates the result's parameters: these at int8, and `scale16` with zero point 0 at int16.

    `converter16` is the scale and zero point that LiteRT's converter gives at int16, where it departs from that.
    """

    scale: float
    zero_point: int
    scale16: float = 2**-15
    converter16: tuple[float, int] | None = None


class Weighted(QuantizationTrait):
    """The op sums products of two operands, and may add a bias whose scale is the product of theirs.

    `channel_axis` is the weights' axis of output channels, or None if they take one scale only.
    `in_converter` is false where LiteRT's converter quantizes the weights like any other constant.
    """

    input: int = 0
    weights: int = 1
    bias: int | None = 2
    channel_axis: int | None = 0
    in_converter: bool = True


class Coefficients(QuantizationTrait):
    """LiteRT's converter gives this constant operand the narrow range of weights, though nothing is summed."""

    operand: int


class Pointwise(QuantizationTrait):
    """The op applies `function` to its operands element by element.

    So a look-up table can stand in for it, and input range where the function is flat is wasted.
    """

    function: Callable[..., np.ndarray]


class FailsBelowZero(Record):
    """The integer kernel stops the whole model if it is given a negative input."""


class Compares(QuantizationTrait):
    """The op compares its two operands, so under one scale their stored integers give the same answer."""


class Linear(QuantizationTrait):
    """The op is linear in each of its two operands: it sums them, or else it is their `product`."""

    product: bool = False


class Homogeneous(QuantizationTrait):
    """Scaling each channel of the operands scales that of the results alike, if the last axis keeps its size."""


class IgnoresBelowPeak(Record):
    """An input more than `depth` below the greatest along the last axis might as well be lower still."""

    depth: float


class DynamicRange(QuantizationTrait):
    """These constant operands may be stored quantized; if `kernel`, the op takes them so beside float inputs.

    `always` marks an op that is handed its quantized weights in any kind of quantization, even of weights only.
    `all_or_none` marks a kernel that needs all of these operands to have one type. `int4` marks one that takes int4.
    """

    operands: tuple[int, ...]
    kernel: bool = True
    channel_axis: int | None = None
    always: bool = False
    all_or_none: bool = False
    int4: bool = False


class StateOperands(Record):
    """The kernel updates these operands in place, and they keep their values from one run to the next."""

    operands: tuple[int, ...]


class Bias(NamedTuple):
    """An operand whose scale is `gain` times the scales of `factors`: operands by index, intermediates by name."""

    operand: int
    factors: tuple[int | str, ...]
    gain: float = 1.0


class Recurrent(QuantizationTrait):
    """The roles of a fused recurrent op's operands. All weights are symmetric and have one scale.

    Of the `biases` listed for one operand, the first applies whose factors the op has. `output_state` has the result's
    parameters. `cell_state` is int16 with a power of two for a scale, and `wide_state` is symmetric int16.
    `intermediates` pairs each property that holds an inner tensor's type with its storage.
    """

    weights: tuple[tuple[int, Storage], ...]
    biases: tuple[Bias, ...]
    output_state: int | None = None
    cell_state: int | None = None
    wide_state: int | None = None
    intermediates: tuple[tuple[str, Storage], ...] = ()
