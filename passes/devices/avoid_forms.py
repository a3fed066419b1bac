"""`-avoid-forms`: nothing that a vendor's kernels refuse or get wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, emit, op_error
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, is_absent, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.devices import elementwise, layers, older_ops, ranks, reductions, slices
from qopt.passes.devices.fix_shapes import FixShapesPass
from qopt.passes.devices.integers import reshaped
from qopt.passes.devices.rewriting import Rule, replace_by_best
from qopt.passes.support import edit
from qopt.targets import Form, Target, find_target
from qopt.targets.cost import elements
from qopt.targets.workload import dims


class _Remedy(NamedTuple):
    form: Form
    operators: str
    applies: Callable[[TflOp], bool]
    rule: Rule


def _bits(op: TflOp) -> int | None:
    params = params_of(op.results[0].type)
    return params and params.storage.bits


def _is_per_channel(op: TflOp) -> bool:
    params = params_of(op.operands[1].type)
    return params is not None and len(params.scales) > 1


def _has_bad_rank(op: TflOp) -> bool:
    rank = len(dims(op.results[0]))
    return rank not in (2, 3, 4) or (rank > 2 and _bits(op) == 8 and not _is_per_channel(op))


def _has_high_rank(op: TflOp) -> bool:
    return len(dims(op.results[0])) > 4


def _order(op: TflOp) -> list[int]:
    """A TRANSPOSE's, or nothing if it is not constant."""
    order = constant_value(op.operands[1])
    return [] if order is None else order.tolist()


def _is_idle(op: TflOp) -> bool:
    return _order(op) == list(range(len(dims(op.results[0]))))


def _is_long(op: TflOp) -> bool:
    """Helium gathers from eight rows at once."""
    return _order(op) in ([1, 0], [0, 1, 3, 2]) and 7 * dims(op.operands[0])[-1] >= 2**16


def _is_twice_broadcast(op: TflOp) -> bool:
    has_rows = (1, 1, *dims(op.results[0]))[-2] > 1
    return has_rows and any(dims(operand)[-2:] == (1, 1) and elements(operand) > 1 for operand in op.operands)


def _is_grouped(op: TflOp) -> bool:
    given, filters, result = dims(op.operands[0]), dims(op.operands[1]), dims(op.results[0])
    if given[3] == filters[3]:
        return False
    groups = given[3] // max(filters[3], 1)
    if 0 in (groups, *filters) or groups * filters[3] != given[3] or filters[0] % groups or result[3:] != filters[:1]:
        shapes = f"from {list(given)} to {list(result)} with filters of {list(filters)}"
        raise op_error(op, f"cannot go {shapes}, as the channels do not fall into equal groups; correct the types")
    return True


def _is_fused(op: TflOp) -> bool:
    return bool(_bits(op)) and (op.option(ACTIVATION) != "NONE" or is_absent(op.operands[3]))


def _is_uneven(op: TflOp) -> bool:
    (_, height, width, _), (_, lines, columns, _), (_, *sizes, _) = map(dims, (*op.operands[1:3], op.results[0]))
    stride_h, stride_w = op.option("stride_h"), op.option("stride_w")
    whole_height, whole_width = (lines - 1) * stride_h + max(height, stride_h), (columns - 1) * stride_w + width
    is_covered = lines * stride_h <= sizes[0] <= whole_height and sizes[1] <= whole_width
    return width < stride_w or not is_covered or (whole_height - sizes[0]) // 2 > lines * stride_h


def _has_int4_weights(op: TflOp) -> bool:
    params = params_of(op.operands[1].type)
    return params is not None and params.storage.bits <= 4


def _is_bad_row(op: TflOp) -> bool:
    (_, lines, columns, channels), (_, height, width, _) = map(dims, op.operands[:2])
    if (lines, height) != (1, 1) or width == 1:
        return False
    if op.name == "tfl.depthwise_conv_2d":
        return channels == 1
    stride = op.option("stride_w")
    return _has_int4_weights(op) or (stride > 1 and (dims(op.results[0])[2] - 1) * stride + width != columns)


def _may_overflow(op: TflOp) -> bool:
    """Whether a result that is within eight times its range, or its bias, may take a sum of over 32 bits."""
    (_, lines, columns, _), weights, bias = dims(op.results[0]), *map(constant_value, op.operands[1:])
    given, filters, result = (params_of(value.type) for value in (*op.operands[:2], op.results[0]))
    if lines * columns % 2 == 0 or weights is None or bias is None or not (given and filters and result):
        return False
    likely = 8 * result.bounds[1] / (given.scale * filters.scale_array) + np.abs(bias)
    return bool((np.minimum(likely, layers.greatest_sums(weights)) >= 2**31).any())


def _always(op: TflOp) -> bool:
    return True


def _at(bits: int, test: Callable[[TflOp], bool] = _always) -> Callable[[TflOp], bool]:
    return lambda op: _bits(op) == bits and test(op)


_REMEDIES = (
    _Remedy(Form.PER_CHANNEL_INT8_DENSE, "fully_connected", _at(8, _is_per_channel), layers.dense_as_convolution),
    _Remedy(Form.PER_CHANNEL_INT16_DENSE, "fully_connected", _at(16, _is_per_channel), layers.dense_as_convolution),
    _Remedy(Form.DENSE_RANKS, "fully_connected", _has_bad_rank, layers.dense_of_matrix),
    _Remedy(Form.HIGH_RANKS, "transpose", _has_high_rank, ranks.transpose),
    _Remedy(Form.HIGH_RANKS, "transpose", _has_high_rank, ranks.transpose_as_gather),
    _Remedy(Form.HIGH_RANKS, "pad padv2", _has_high_rank, ranks.pad),
    _Remedy(Form.HIGH_RANKS, "maximum minimum", _has_high_rank, ranks.elementwise),
    _Remedy(Form.HIGH_RANKS, "batch_matmul", _has_high_rank, ranks.batch_matmul),
    _Remedy(Form.IDLE_TRANSPOSE, "transpose", _at(8, _is_idle), ranks.transpose),
    _Remedy(Form.LONG_TRANSPOSE, "transpose", _at(8, _is_long), ranks.transpose),
    _Remedy(Form.TWICE_BROADCAST_EXTREMES, "maximum minimum", _at(8, _is_twice_broadcast), ranks.elementwise),
    _Remedy(Form.GROUPED_INT8_CONVOLUTION, "conv_2d", _at(8, _is_grouped), layers.ungrouped),
    _Remedy(Form.GROUPED_INT8_CONVOLUTION, "conv_2d", _at(8, _is_grouped), layers.with_whole_filters),
    _Remedy(Form.GROUPED_INT16_CONVOLUTION, "conv_2d", _at(16, _is_grouped), layers.ungrouped),
    _Remedy(Form.GROUPED_INT16_CONVOLUTION, "conv_2d", _at(16, _is_grouped), layers.with_whole_filters),
    _Remedy(Form.FUSED_TRANSPOSE_CONV, "transpose_conv", _is_fused, layers.unfused_transpose_conv),
    _Remedy(Form.UNEVEN_TRANSPOSE_CONV, "transpose_conv", _at(8, _is_uneven), layers.cropped_transpose_conv),
    _Remedy(Form.ROW_CONVOLUTION, "conv_2d depthwise_conv_2d", _at(8, _is_bad_row), layers.as_column),
    _Remedy(Form.LONG_INT16_SUMS, "conv_2d", _at(16, _may_overflow), layers.with_even_pixels),
    _Remedy(Form.INT4_DEPTHWISE, "depthwise_conv_2d", _has_int4_weights, layers.with_int8_weights),
    _Remedy(Form.SOFTMAX_RANKS, "softmax", _at(8, lambda op: len(dims(op.results[0])) != 2), ranks.softmax),
    _Remedy(
        Form.SOFTMAX_OF_ONE, "softmax", _at(16, lambda op: dims(op.results[0])[-1:] == (1,)), elementwise.softmax_of_one
    ),
    _Remedy(Form.RECENT_KERNELS, "dynamic_update_slice", _always, older_ops.update_slice),
    _Remedy(Form.RECENT_KERNELS, "reverse_v2", _always, slices.as_strided_slices),
    _Remedy(Form.RECENT_KERNELS, "reduce_min", _always, older_ops.reduce_min),
    _Remedy(Form.RECENT_KERNELS, "reduce_all", _always, older_ops.reduce_all),
    _Remedy(Form.RECENT_KERNELS, "pack", _at(16), slices.as_concatenation),
    _Remedy(Form.RECENT_KERNELS, "unpack", _at(16), slices.as_split),
    _Remedy(Form.RECENT_KERNELS, "relu", _at(16), elementwise.as_product),
    _Remedy(Form.RECENT_KERNELS, "sub", lambda op: element_type(op.results[0].type) == i32, elementwise.sub_as_add),
)

_STAND_INS: dict[str, tuple[Rule, ...]] = {
    "slice split split_v unpack reverse_v2 gather": (slices.as_strided_slices,),
    "pack": (slices.as_concatenation,),
    "squeeze expand_dims": (lambda op, x, *_: reshaped(x, dims(op.results[0])),),
    "fully_connected": (layers.dense_as_convolution,),
    "mean": (reductions.mean_as_pool, reductions.as_layer),
    "sum": (reductions.as_layer,),
    "sub": (elementwise.sub_as_add,),
    "quantize relu relu6": (elementwise.as_product,),
    "tanh": (elementwise.tanh_as_logistic, elementwise.as_table),
    "logistic abs elu hard_swish rsqrt": (elementwise.as_table,),
    "dynamic_update_slice": (older_ops.update_slice,),
}
"""For operators that a target lacks."""


_FOLLOW_A_BATCH = {
    elementwise.as_product,
    elementwise.sub_as_add,
    layers.as_column,
    layers.dense_as_convolution,
    layers.dense_of_matrix,
    layers.unfused_transpose_conv,
    layers.with_int8_weights,
    ranks.softmax,
    slices.as_concatenation,
    slices.as_split,
}
"""The rules that can do with one dynamic dimension in each tensor."""


@cache
def _remedies_for(name: str) -> list[_Remedy]:
    return [remedy for remedy in _REMEDIES if name.removeprefix("tfl.") in remedy.operators.split()]


def _remedies(op: Operation, target: Target) -> list[Rule]:
    """The ways out of the first avoided form that `op` has."""
    listed = _remedies_for(op.name)
    if not listed or not isinstance(op, TflOp):
        return []
    if not all(is_absent(x) or shape_of(x.type) is not None for x in op.operands):
        return []
    needed = [remedy for remedy in listed if remedy.form in target.avoids and remedy.applies(op)]
    return [remedy.rule for remedy in needed if remedy.form is needed[0].form]


def _rules(op: TflOp, target: Target) -> list[Rule]:
    rules = _remedies(op, target)
    if not target.has_operator(op):
        name = op.name.removeprefix("tfl.")
        rules += [rule for names, listed in _STAND_INS.items() if name in names.split() for rule in listed]
    return rules


def _needs_fixed_shapes(op: TflOp, rules: list[Rule]) -> bool:
    most = max((shape_of(value.type) or ()).count(-1) for value in (*op.operands, *op.results))
    return most > _FOLLOW_A_BATCH.issuperset(rules)


def suits(op: Operation, target: Target) -> bool:
    """Whether the target has this op's operator, and runs this form of it."""
    return target.has_operator(op) and not _remedies(op, target)


@dataclass(frozen=True)
class AvoidFormsPass(ModulePass):
    """Rewrites each op whose form the target's kernels refuse or get wrong, or whose operator it lacks.

    Expects a finished integer model. A dense layer with a scale for each channel becomes a 1x1 convolution, a grouped
    convolution a plain one or one for each group, and an op of rank 5 ops of lower rank. Kernels that are newer than
    2024 give way to older ones. The values stay the same but for rounding. Where a rewrite cannot follow a dynamic
    dimension, all are fixed as by `-fix-shapes`, with a warning. It is an error if an operator that the target lacks
    remains.
    """

    name = "avoid-forms"

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, pending = find_target(self.target), edit.ops_in(op)
        for inner in pending:
            if inner.parent is None or not isinstance(inner, TflOp) or not (rules := _rules(inner, target)):
                continue
            if _needs_fixed_shapes(inner, rules):
                emit(
                    "warning", f"shapes were fixed as declared, to rewrite {inner.builtin_name()} for the target", inner
                )
                FixShapesPass().apply(ctx, op)
            pending += replace_by_best(inner, rules, target)
        lacking = [inner for inner in edit.ops_in(op) if isinstance(inner, TflOp) and not target.has_operator(inner)]
        if lacking:
            names = ", ".join(sorted({str(inner.builtin_name()) for inner in lacking}))
            message = f"the model needs {names}, which the target lacks; change the model, or allow more operators"
            raise QoptError(message, lacking[0])
