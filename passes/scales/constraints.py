"""The scale constraints of each op, from its traits. Every pass that chooses or checks scales goes by them."""

from math import prod
from typing import cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import constant_value
from qopt.dialects.traits import Coefficients, Compares, Quantizable, Rearranges, Recurrent, SameScale, Weighted, trait
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.support.keep_float import keeps_float
from qopt.passes.support.rules import SAFE, Rules

_FULLY_QUANTIZABLE = StringAttr("fully_quantizable")


def is_quantizable(op: Operation) -> bool:
    """Whether LiteRT's converter gives `op` quantized tensors. An op that it does not know may ask by attribute."""
    if trait(op, Quantizable):
        return True
    asks = op.attributes and op.attributes.get("_tfl_quant_trait") == _FULLY_QUANTIZABLE
    return bool(asks) and not keeps_float(op) and not is_wrapped(op)


def is_wrapped(op: Operation) -> bool:
    """Whether `op` is the body of a `tfl.custom_tf`, which stands for it."""
    return isinstance(op.parent_op(), tfl.CustomTfOp)


def shares_scale(op: Operation, rules: Rules = SAFE) -> bool:
    """Whether all of the op's real operands and results get one scale."""
    same = trait(op, SameScale)
    return same is not None and (same.in_converter or rules.follow_kernels)


def tied_operands(op: Operation) -> list[int]:
    """The operands that need the parameters of each other, and of any real-valued result."""
    if trait(op, SameScale) or trait(op, Compares):
        return [index for index, operand in enumerate(op.operands) if is_float(operand.type)]
    roles = trait(op, Recurrent)
    return [roles.output_state] if roles and roles.output_state else []


def must_share(op: Operation, params: QuantParams, rules: Rules = SAFE) -> bool:
    """Whether the operands of `op` must have these parameters if its results do."""
    same = trait(op, SameScale)
    return same is not None and shares_scale(op, rules) and not (same.except_uint8 and params.storage[:2] == (8, False))


def covers(params: QuantParams, low: float, high: float) -> bool:
    """Whether per-tensor parameters hold this range, but for the step that rounding the zero point may cost."""
    least, greatest = params.bounds
    return least - params.scale <= low and high <= greatest + params.scale


def spanning(low: float, high: float, storage: Storage) -> QuantParams:
    """Parameters for this range that the kernels take."""
    if storage.signed and storage.bits > 8:
        return ranges.activation_params(low, high, storage.bits)
    return ranges.range_params(*ranges.calibrated_range(low, high), storage)


def custom_code(op: Operation) -> str | None:
    """The name of a custom operator."""
    code = op.properties.get("custom_code")
    return code.data if isinstance(code, StringAttr) else None


def weights_operand(op: Operation) -> tuple[int, int | None] | None:
    """The operand that LiteRT's converter quantizes as weights, and its channel axis."""
    if (weighted := trait(op, Weighted)) and weighted.in_converter and trait(op, Quantizable):
        return weighted.weights, weighted.channel_axis
    coefficients = trait(op, Coefficients)
    return (coefficients.operand, None) if coefficients else None


def permutation(op: Operation) -> list[int] | None:
    """The constant order of axes of an op that transposes."""
    index = cast(Rearranges, trait(op, Rearranges)).permutation
    order = None if index is None else constant_value(op.operands[index])
    return None if order is None else (order % max(order.size, 1)).tolist()


def rearranged_params(op: Operation, params: QuantParams) -> QuantParams | None:
    """Per-axis parameters of the operand of an op that `Rearranges`, for its result. None if the axis is broken up."""
    if params.blocks:
        return None
    axis = cast(int, params.axis)
    if cast(Rearranges, trait(op, Rearranges)).permutation is not None:
        order = permutation(op)
        return params._replace(axis=order.index(axis)) if order and axis in order else None
    old, new = shape_of(op.operands[0].type), shape_of(op.results[0].type)
    if old is None or new is None or -1 in old[axis:]:
        return None
    slices = old[axis], prod(old[axis + 1 :])
    matches = [i for i in range(len(new)) if (new[i], prod(new[i + 1 :])) == slices]
    return params._replace(axis=matches[-1]) if matches else None
