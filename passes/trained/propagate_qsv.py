"""`-propagate-qsv`: annotated scales spread across the ops that do not rescale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.traits import FixedOutput, Rearranges, SameScale, trait
from qopt.numerics.params import QuantParams
from qopt.passes.cleanup.tidy import erase_dead_ops, gather_constants
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.scales.constraints import covers, rearranged_params, shares_scale, spanning
from qopt.passes.scales.kernels import fixed_params, kernel_takes
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.rules import Rules, rules_of
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.trained.pairs import add_propagated_pair, adopt_qdq_pairs, is_propagated, simplify_conversions


def _params(quantized: SSAValue | None) -> QuantParams | None:
    return params_of(quantized.type) if quantized else None


def _deciding_params(op: Operation, rules: Rules) -> QuantParams | None:
    """What the model was trained with comes before what was propagated, and then results before operands."""
    results = [value for value in map(edit.quantized, op.results) if value]
    operands = [value for value in map(quantized_source, op.operands) if value]
    first = min(results + operands, key=is_propagated, default=None)
    params = _params(first)
    if first is None or params is None or params.axis is not None or not rules.protect_ranges:
        return params
    same = trait(op, SameScale)
    if same and same.averages:  # The range of a mean says nothing of its terms.
        return _params(operands[0]) if operands else None
    if len(op.results) > 1:
        return _covering(operands or results, [])
    return params if first in results else _covering([first, *operands], op.operands)


def _covering(quantized: list[SSAValue], others: Sequence[SSAValue]) -> QuantParams:
    """The first parameters of `quantized` that hold the rest and the constants in `others`, or else new ones."""
    known = [params for params in map(_params, quantized) if params]
    bounds = [bound for params in known for bound in params.bounds]
    for values in map(float_values, others):
        if values is not None and np.isfinite(values).all():
            bounds += [float(values.min(initial=0)), float(values.max(initial=0))]
    low, high = min(bounds), max(bounds)
    return next((params for params in known if covers(params, low, high)), spanning(low, high, known[0].storage))


def _share(op: Operation, rules: Rules) -> list[Operation]:
    """Give all of the op's real tensors one type. Returns the ops whose operands changed."""
    given = _params(quantized_source(op.operands[0]))
    if given and given.axis is not None and trait(op, Rearranges):
        moved = None if edit.quantized(op.results[0]) else rearranged_params(op, given)
        return add_propagated_pair(op.results[0], moved) if moved else []
    params = _deciding_params(op, rules)
    real = [value for value in (*op.operands, *op.results) if is_float(value.type)]
    if params is None or not all(params.fits(shape_of(value.type)) for value in real):
        return []
    if rules.follow_kernels and params.axis is not None:
        return []
    changed = []
    for index in range(len(op.operands)):
        if is_float((operand := op.operands[index]).type) and _params(quantized_source(operand)) != params:
            changed += add_propagated_pair(operand, params, only_for=op)
    for result in op.results:
        if is_float(result.type) and _params(edit.quantized(result)) != params:
            changed += add_propagated_pair(result, params)
    return changed


def _fix_output(op: Operation, fixed: FixedOutput) -> None:
    """A kernel that ignores its annotated result type gets its own, and a requantize follows."""
    given, wanted = _params(quantized_source(op.operands[0])), _params(edit.quantized(op.results[0]))
    if given and wanted and not kernel_takes(op, {0: given}, [wanted]):
        params = fixed_params(fixed, given.storage)
        if kernel_takes(op, {0: given}, [params]):
            add_propagated_pair(op.results[0], params)


def _propagate(function: Operation, rules: Rules) -> None:
    ops = [op for op in edit.ops_in(function) if shares_scale(op, rules)]
    # From first to last, an op knows all of its operands' ranges before it chooses. LiteRT goes from last to first.
    order = ops[::-1] if rules.protect_ranges else ops
    changed = True
    while changed:
        changed, pending = False, dict.fromkeys(order)
        while pending:
            users = _share(pending.popitem()[0], rules)
            pending |= dict.fromkeys(user for user in users if shares_scale(user, rules))
            changed |= bool(users)
        order = ops


@dataclass(frozen=True)
class PropagateQsvPass(ModulePass):
    """Gives one scale to all real operands and results of each op that cannot rescale, if one of them has a scale.

    Expects quantize and dequantize pairs, as `-lower-quant-annotations` leaves them, and marks those that it adds
    `propagated`. A result's annotation decides, or else one that covers all operands; a tensor that has another is
    requantized. Scales along an axis cross only a transpose or reshape. An op with a fixed output gets that. Unlike
    `-prepare-quantize` it measures nothing, and so leaves float the weights that have no annotation.
    """

    name = "propagate-qsv"
    tolerance = Tolerance(moves_roundings=True, adds_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = rules_of(self)
        for function in edit.functions(op):
            adopt_qdq_pairs(function)
            erase_dead_ops(function)
            _propagate(function, rules)
            for inner in edit.ops_in(function):
                if rules.follow_kernels and (fixed := trait(inner, FixedOutput)):
                    _fix_output(inner, fixed)
            erase_dead_ops(function)
            simplify_conversions(function, rules)
            gather_constants(function)
