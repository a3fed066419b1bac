"""Rules for the rows of the catalogue that hold for whole families of ops. `shapes.py` has those of single ops.

A rule takes an op that has the right number of operands and results, and raises VerifyException if they do not agree.
It refuses only what LiteRT's verifiers or kernels refuse, and what is unknown agrees with anything.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any

from xdsl.dialects.builtin import (
    BFloat16Type,
    ComplexType,
    Float16Type,
    Float32Type,
    Float64Type,
    IntegerType,
    NoneType,
    i1,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, shape_of
from qopt.dialects.traits import SameScale, trait

Rule = Callable[[Any], None]
Shape = Sequence[int]

_KNOWN_KINDS = {BFloat16Type, Float16Type, Float32Type, Float64Type, IntegerType, UniformType}


def all_of(*rules: Rule) -> Rule:
    def rule(op: Operation) -> None:
        for each in rules:
            each(op)

    return rule


def clash(first: Shape | None, second: Shape | None) -> bool:
    """Whether no tensor could have both shapes."""
    if first is None or second is None or first == second:
        return False
    return len(first) != len(second) or any(a != b and min(a, b) >= 0 for a, b in zip(first, second, strict=True))


def broadcast(lhs: Shape, rhs: Shape) -> list[int]:
    pairs = list(zip_longest(reversed(lhs), reversed(rhs), fillvalue=1))
    if any(a != b and min(a, b) >= 0 and 1 not in (a, b) for a, b in pairs):
        raise VerifyException(f"operands don't have broadcast-compatible shapes: {list(lhs)} and {list(rhs)}")
    return [-1 if -1 in (a, b) else b if a == 1 else a for a, b in reversed(pairs)]


def _kinds_differ(first: Attribute, second: Attribute) -> bool:
    """Compares element types. A quantized type goes with any other, and with integers."""
    if first is second:
        return False
    if isinstance(first, IntegerType) and isinstance(second, IntegerType):
        return first.bitwidth != second.bitwidth
    kinds = {type(first), type(second)}
    return len(kinds) == 2 and kinds <= _KNOWN_KINDS and kinds != {UniformType, IntegerType}


def has_rank(index: int, rank: str) -> Rule:
    """An operand has a rank such as `2` or `2+`."""
    least, or_more = int(rank.rstrip("+")), rank.endswith("+")

    def rule(op: Any) -> None:
        shape = shape_of(type_ := op.operands[index].type)
        if shape is not None and len(shape) != least and not (or_more and len(shape) > least):
            name, wanted = op.spec.operands[index].rstrip("?"), rank.replace("+", " or more")
            raise VerifyException(f"needs rank {wanted} for its operand '{name}', not {type_}")

    return rule


def gives_elements_of(*indices: int) -> Rule:
    """The first result has the element type of these operands."""

    def rule(op: Operation) -> None:
        result = element_type(op.results[0].type)
        for index in indices:
            if _kinds_differ(given := element_type(op.operands[index].type), result):
                raise VerifyException(f"must keep the element type of its operand, {given}, but gives {result}")

    return rule


keeps_elements = gives_elements_of(0)


def keeps_shape(op: Operation) -> None:
    given, result = op.operands[0].type, op.results[0].type
    if clash(shape_of(given), shape_of(result)):
        raise VerifyException(f"must keep the shape of its operand, {given}, but gives {result}")


def operands_agree(op: Operation) -> None:
    """The last two operands have one element type."""
    lhs, rhs = map(element_type, op.operand_types[-2:])
    if _kinds_differ(lhs, rhs):
        raise VerifyException(f"needs operands of one element type, not {lhs} and {rhs}")


def broadcasts(op: Operation) -> None:
    shapes = [shape for shape in map(shape_of, op.operand_types) if shape is not None]
    result = shape_of(op.results[0].type)
    if len(shapes) < 2 or all(shape == result for shape in shapes):
        return
    joint = reduce(broadcast, shapes)
    if result is not None and joint and clash(joint, result[-len(joint) :]):
        raise VerifyException(f"must give the shape that its operands broadcast to, {joint}, not {list(result)}")


def takes(index: int, what: str, holds: Callable[[Attribute], bool]) -> Rule:
    """The elements of one operand are of a kind."""

    def rule(op: Any) -> None:
        if not holds(element_type(type_ := op.operands[index].type)):
            raise VerifyException(f"needs {what} for its operand '{op.spec.operands[index]}', not {type_}")

    return rule


def indexed_by(index: int) -> Rule:
    return takes(index, "integers", lambda element: isinstance(element, IntegerType))


def _is_real(element: Attribute) -> bool:
    """Narrow integers may be quantized values that have lost their parameters."""
    return not isinstance(element, IntegerType) or element.bitwidth < 32


takes_reals = takes(0, "floats or quantized values", _is_real)
takes_complex = takes(0, "complex numbers", lambda element: isinstance(element, ComplexType))
takes_condition = takes(0, "i1", lambda element: element == i1)

elementwise = all_of(keeps_shape, keeps_elements)
real_function = all_of(elementwise, takes_reals)
arithmetic = all_of(operands_agree, broadcasts)
selects = all_of(takes_condition, operands_agree, gives_elements_of(1))


def keeps_scale(op: Operation) -> None:
    """Comes with the trait `SameScale`."""
    first = None
    for type_ in (*op.operand_types, *op.result_types):
        if (params := params_of(type_)) is None or params.axis is not None:
            continue
        first = first or params
        if params.scales != first.scales or params.zero_points != first.zero_points:
            same_scale = trait(op, SameScale)
            if not (same_scale and same_scale.except_uint8 and not params.storage.signed):
                raise VerifyException(
                    f"quantization parameters violate the same scale constraint: {UniformType(first)} vs. "
                    f"{UniformType(params)}; put a tfl.quantize before or after it"
                )


def gives_none(op: Operation) -> None:
    if [type(result) for result in op.result_types] != [NoneType]:
        raise VerifyException("must give one result, of type none")


def loops(op: Operation) -> None:
    if len(op.operands) != len(op.results):
        raise VerifyException(f"must give a result for each of its {len(op.operands)} operands, not {len(op.results)}")
    if any(len(region.blocks) != 1 for region in op.regions):
        raise VerifyException("needs one block in each region")
    cond, body = (region.block.arg_types for region in op.regions)
    if len(cond) != len(body):
        raise VerifyException(
            f"needs as many arguments in its condition as in its body, not {len(cond)} and {len(body)}"
        )
    for first, second in zip(cond, body, strict=True):
        if clash(shape_of(first), shape_of(second)):
            raise VerifyException(f"has a condition that takes {first} where its body takes {second}")


def branches(op: Operation) -> None:
    if len(op.regions[0].blocks) != 1 or len(op.regions[1].blocks) > 1:
        raise VerifyException("needs one block in its first region, and at most one in its second")
    if any(block.args for region in op.regions for block in region.blocks):
        raise VerifyException("has regions that take no arguments; they may use outer values")
