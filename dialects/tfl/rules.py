"""How the types of an op's operands and results must agree. No rule is stricter than LiteRT's own verifier."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import prod
from typing import Any

from xdsl.dialects.builtin import Float32Type, IntegerType, NoneType
from xdsl.ir import Attribute, Operation
from xdsl.traits import OpTrait
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, shape_of, static_shape
from qopt.dialects.traits import SameScale, trait

Types = Sequence[Attribute]
Rule = Callable[[Any, Types, Types], None]
"""Takes an op, its operands' types and its results' types, and raises VerifyException if they do not agree."""


def clash(first: Sequence[int] | None, second: Sequence[int] | None) -> bool:
    """Whether no tensor could have both shapes."""
    if first is None or second is None or first == second:
        return False
    return len(first) != len(second) or any(a != b and a >= 0 <= b for a, b in zip(first, second, strict=True))


def _kinds_differ(first: Attribute, second: Attribute) -> bool:
    """A quantized type goes with any other, and with integers."""
    kinds = type(first), type(second)
    if UniformType in kinds:
        return Float32Type in kinds
    if isinstance(first, IntegerType) and isinstance(second, IntegerType):
        return first.bitwidth != second.bitwidth
    return IntegerType in kinds and Float32Type in kinds


def _static_size(type_: Attribute) -> int | None:
    shape = static_shape(type_)
    return None if shape is None else prod(shape)


def _keeps_shape(_: Operation, operands: Types, results: Types) -> None:
    if clash(shape_of(operands[0]), shape_of(results[0])):
        raise VerifyException(f"must keep the shape of its operand, {operands[0]}, but gives {results[0]}")


def _keeps_elements(_: Operation, operands: Types, results: Types) -> None:
    given, result = element_type(operands[0]), element_type(results[0])
    if given is not result and _kinds_differ(given, result):
        raise VerifyException(f"must keep the element type of its operand, {given}, but gives {result}")


def _operands_agree(_: Operation, operands: Types, results: Types) -> None:
    lhs, rhs = element_type(operands[0]), element_type(operands[1])
    if lhs is not rhs and _kinds_differ(lhs, rhs):
        raise VerifyException(f"needs operands of one element type, not {lhs} and {rhs}")


def _broadcasts(_: Operation, operands: Types, results: Types) -> None:
    lhs, rhs, result = shape_of(operands[0]), shape_of(operands[1]), shape_of(results[0])
    if lhs is None or rhs is None or lhs == rhs == result:
        return
    pairs = list(zip_longest(reversed(lhs), reversed(rhs), fillvalue=1))
    if any(a != b and min(a, b) >= 0 and 1 not in (a, b) for a, b in pairs):
        raise VerifyException(f"operands don't have broadcast-compatible shapes: {list(lhs)} and {list(rhs)}")
    joint = [-1 if -1 in (a, b) else b if a == 1 else a for a, b in reversed(pairs)]
    if result is not None and joint and clash(joint, result[-len(joint) :]):
        raise VerifyException(f"must give the shape that its operands broadcast to, {joint}, not {list(result)}")


def _keeps_scale(op: Operation, operands: Types, results: Types) -> None:
    first = None
    for type_ in (*operands, *results):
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


def _reshapes(op: Operation, operands: Types, results: Types) -> None:
    if shape_of(results[0]) is not None:
        _keeps_elements(op, operands, results)
    given, result = _static_size(operands[0]), _static_size(results[0])
    if given != result and None not in (given, result):
        raise VerifyException(f"must keep the number of elements, {given}, but gives {result}")


def _has_operands(_: Operation, operands: Types, results: Types) -> None:
    if not operands:
        raise VerifyException("needs at least one operand")


def _concatenates(op: Any, operands: Types, results: Types) -> None:
    if (result := shape_of(results[0])) is None:
        return
    axis, shapes = op.option("axis"), list(map(shape_of, operands))
    if not -len(result) <= axis < len(result):
        raise VerifyException(f"has axis {axis}, but its result has rank {len(result)}")
    axis %= len(result)
    across = (*result[:axis], -1, *result[axis + 1 :])
    for shape in shapes:
        if clash(shape, across):
            raise VerifyException(f"cannot join {list(shape or ())} along axis {axis} into {list(result)}")
    lengths = [shape[axis] if shape else -1 for shape in shapes]
    if min(lengths) >= 0 and result[axis] not in (-1, sum(lengths)):
        raise VerifyException(f"joins {sum(lengths)} elements along axis {axis}, but its result has {result[axis]}")


def _counts(option: str, what: str) -> Rule:
    def rule(op: Any, operands: Types, results: Types) -> None:
        if (count := len(operands if what == "operands" else results)) != op.option(option):
            raise VerifyException(f"has {count} {what}, but its '{option}' is {op.option(option)}")

    return rule


def _multiplies(_: Operation, operands: Types, results: Types) -> None:
    weights, size = shape_of(operands[1]), _static_size(operands[0])
    if weights is not None and len(weights) != 2:
        raise VerifyException(f"needs a filter of rank 2, not {operands[1]}")
    if weights and size is not None and min(weights) > 0 and size % weights[1]:
        raise VerifyException(f"cannot cut its input, {operands[0]}, into rows of {weights[1]} to match its filter")


def _convolves(op: Any, operands: Types, results: Types) -> None:
    ranks = [len(shape) for shape in map(shape_of, operands[:2]) if shape is not None]
    if len(ranks) == 2 and ranks != [4, 4]:
        raise VerifyException(f"needs an input and a filter of rank 4, not {ranks[0]} and {ranks[1]}")


def _takes(*counts: int) -> Rule:
    def rule(_: Operation, operands: Types, results: Types) -> None:
        if len(operands) not in counts:
            raise VerifyException(f"takes {' or '.join(map(str, counts))} operands, not {len(operands)}")

    return rule


def _gives_none(_: Operation, operands: Types, results: Types) -> None:
    if [type(result) for result in results] != [NoneType]:
        raise VerifyException("must give one result, of type none")


def _loops(op: Operation, operands: Types, results: Types) -> None:
    if len(operands) != len(results):
        raise VerifyException(f"must give a result for each of its {len(operands)} operands, not {len(results)}")
    if any(len(region.blocks) != 1 for region in op.regions):
        raise VerifyException("needs one block in each region")
    cond, body = (len(region.block.args) for region in op.regions)
    if cond != body:
        raise VerifyException(f"needs as many arguments in its condition as in its body, not {cond} and {body}")


def _branches(op: Operation, operands: Types, results: Types) -> None:
    if len(op.regions[0].blocks) != 1 or len(op.regions[1].blocks) > 1:
        raise VerifyException("needs one block in its first region, and at most one in its second")
    if any(block.args for region in op.regions for block in region.blocks):
        raise VerifyException("has regions that take no arguments; they may use outer values")


_ELEMENTWISE = (
    "ceil cos elu floor gelu hard_swish leaky_relu log_softmax logical_not logistic neg relu relu6 relu_0_to_1 "
    "relu_n1_to_1 round rsqrt sign sin softmax sqrt square tanh zeros_like"
)
_ARITHMETIC = (
    "bitwise_xor div equal floor_div floor_mod greater greater_equal less less_equal mul not_equal "
    "squared_difference sub"
)
_MOVING = (
    "batch_to_space_nd broadcast_to concatenation depth_to_space dynamic_update_slice expand_dims gather gather_nd "
    "max_pool_2d pack pad padv2 reduce_max reduce_min resize_bilinear resize_nearest_neighbor reverse_v2 slice "
    "space_to_batch_nd space_to_depth strided_slice tile topk_v2 transpose"
)
_USERS: list[tuple[Rule, str]] = [
    (_has_operands, "concatenation pack"),
    (_keeps_shape, f"{_ELEMENTWISE} abs cast complex_abs imag real"),
    (_keeps_elements, f"{_ELEMENTWISE} {_MOVING} cumsum exp log mean prelu reduce_prod sum"),
    (_operands_agree, f"{_ARITHMETIC} atan2 prelu right_shift"),
    (_broadcasts, f"{_ARITHMETIC} add logical_and logical_or maximum minimum pow prelu"),
    (_reshapes, "reshape"),
    (_concatenates, "concatenation"),
    (_counts("values_count", "operands"), "pack"),
    (_counts("num", "results"), "unpack"),
    (_counts("num_splits", "results"), "split split_v"),
    (_multiplies, "fully_connected"),
    (_convolves, "conv_2d"),
    (_takes(24), "lstm unidirectional_sequence_lstm"),
    (_gives_none, "no_value"),
    (_loops, "while"),
    (_branches, "if"),
]


def rules_for(op_name: str, traits: Sequence[OpTrait]) -> list[Rule]:
    rules = [rule for rule, users in _USERS if op_name.removeprefix("tfl.") in users.split()]
    return rules + [_keeps_scale for each in traits if isinstance(each, SameScale) and each.in_converter]
