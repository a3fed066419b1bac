"""Which ops are fused when annotations alone decide, as in `-fuse-qdq` and the Strict mode of `-quantize`."""

from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import CompositeOp, DequantizeOp, PadOp, QuantizeOp, ReshapeOp
from qopt.dialects.traits import DynamicRange, Weighted, trait
from qopt.numerics.params import QuantParams
from qopt.passes.fusion.fusion import Fusion, has_kernel, hybrid_fusion, quantized_source
from qopt.passes.scales.constraints import is_quantizable
from qopt.passes.support import edit
from qopt.passes.support.rules import Rules
from qopt.passes.trained.annotations import is_dynamic_range
from qopt.passes.trained.pairs import PROPAGATED


def strict_fusions(function: Operation, rules: Rules) -> set[Operation]:
    """The ops to fuse. First moves the marks of dynamic range up to the ops that they are meant for."""
    for op in edit.ops_in(function):
        if isinstance(op, CompositeOp) and is_dynamic_range(op):
            _sink_mark(op)
    fusable = {op for op in edit.ops_in(function) if strict_fusion(op, rules)}
    return fusable if rules.fuse_every_user else _reached_by_litert(function, fusable)


def strict_fusion(op: Operation, rules: Rules) -> Fusion | None:
    """An op after a mark of dynamic range takes quantized weights. Any other needs a pair on every real tensor."""
    if not is_quantizable(op) or not any(map(quantized_source, op.operands)):
        return None
    sources = map(edit.producer, op.operands)
    unmarked = {index: mark.operands[-1] for index, mark in enumerate(sources) if mark and is_dynamic_range(mark)}
    weights = trait(op, DynamicRange)
    is_table = weights is not None and weights.always and not trait(op, Weighted)
    if unmarked or is_table:
        hybrid = _hybrid(op, weights) if rules.follow_kernels else hybrid_fusion(op, range(len(op.operands)))
        return hybrid and Fusion(hybrid.operands | unmarked, {})

    operands = {index: quantized_source(value) for index, value in enumerate(op.operands) if is_float(value.type)}
    results = {index: _annotation(value, rules) for index, value in enumerate(op.results)}
    if None in operands.values() or None in results.values():
        return None
    fusion = Fusion(*({index: value for index, value in side.items() if value} for side in (operands, results)))
    return fusion if not rules.follow_kernels or has_kernel(op, fusion) else None


def erase_unused_marks(function: Operation) -> None:
    for op in edit.ops_in(function):
        if is_dynamic_range(op) and edit.is_unused(op):
            edit.erase(op)


def _sink_mark(mark: CompositeOp) -> None:
    """pad(mark(x))  becomes  mark(pad(x)), and likewise a reshape"""
    result = mark.outputs[0]
    while isinstance(user := edit.sole_user(result), PadOp | ReshapeOp):
        edit.set_operand(user, 0, mark.inputs[-1])
        edit.replace_uses(user.output, result)
        edit.set_operand(mark, len(mark.inputs) - 1, user.output)
        edit.retype(result, user.output.type)
        mark.detach()
        edit.insert_after(user, mark)


def _annotation(result: SSAValue, rules: Rules) -> SSAValue | None:
    """The quantized form of a result. Beside the one that it was trained with, it may have propagated ones."""
    users = edit.users(result)
    if not users or not all(type(user) is QuantizeOp for user in users):
        return None
    if len({user.results[0].type for user in users}) == 1:
        return users[0].results[0]
    # The others become requantizes of the trained one, and so would be clipped to its range.
    trained = [user for user in users if PROPAGATED not in user.attributes]
    return trained[0].results[0] if len(trained) == 1 and not rules.protect_ranges else None


def _hybrid(op: Operation, weights: DynamicRange | None) -> Fusion | None:
    """The fusion of the op's weights, if its kernel takes those beside float inputs."""
    fusion = weights and weights.kernel and hybrid_fusion(op, weights.operands, least_bits=4 if weights.int4 else 8)
    if not weights or not fusion:
        return None
    return fusion if all(_suits(params_of(value.type), weights) for value in fusion.operands.values()) else None


def _suits(params: QuantParams | None, weights: DynamicRange) -> bool:
    if params is None or params.storage.bits > 8 or not params.storage.signed or any(params.zero_points):
        return False
    # The one kernel whose channels do not come first, the depthwise one, is wrong with a single scale.
    return params.axis == weights.channel_axis or (params.axis is None and not weights.channel_axis)


def _reached_by_litert(function: Operation, fusable: set[Operation]) -> set[Operation]:
    """LiteRT goes through the users of each dequantize, the last first, and gives up at one that it cannot fuse."""
    reached: set[Operation] = set()
    for op in edit.ops_in(function):
        if type(op) is DequantizeOp:
            reached.update(takewhile(fusable.__contains__, edit.users(op.output)))
    return reached
