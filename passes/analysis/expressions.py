"""Several elementwise ops that together are a function of one tensor."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.traits import Pointwise, is_fused, is_unrounded, trait
from qopt.numerics.blocks import without_repeats
from qopt.passes.analysis.layers import is_plain
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

_MOST_OPS = 24


class Expression(NamedTuple):
    input: SSAValue
    ops: list[Operation]
    """In program order. The last gives the result."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        known: dict[SSAValue, np.ndarray] = {}

        def value_of(operand: SSAValue) -> np.ndarray:
            constant = compact_constant(operand)
            return known.get(operand, x) if constant is None else constant

        with np.errstate(all="ignore"):
            for op in self.ops:
                pointwise = op.get_trait(Pointwise)
                assert pointwise is not None
                known[op.results[0]] = pointwise.function(*map(value_of, op.operands))
        return known[self.ops[-1].results[0]]


def compact_constant(value: SSAValue) -> np.ndarray | None:
    """A float constant, as a scalar if its elements are all equal."""
    values = float_values(value)
    if values is None:
        return None
    distinct = without_repeats(values)
    return distinct.flat[0].astype(np.float64) if distinct.size and (distinct == distinct.flat[0]).all() else values


def scalar(value: SSAValue) -> float | None:
    constant = compact_constant(value)
    return None if constant is None or constant.ndim else float(constant)


def squared(op: Operation | None) -> SSAValue | None:
    """The tensor that `op` squares, however that is spelt."""
    if not isinstance(op, tfl.TflOp) or not is_plain(op) or not op.results or not is_float(op.results[0].type):
        return None
    is_product = isinstance(op, tfl.MulOp) and op.lhs is op.rhs
    is_power = isinstance(op, tfl.PowOp) and scalar(op.rhs) == 2
    return op.operands[0] if is_product or is_power or isinstance(op, tfl.SquareOp) else None


def longest_expression(last: Operation) -> Expression | None:
    return max(expressions_ending_at(last), key=lambda expression: len(expression.ops), default=None)


def expressions_ending_at(last: Operation, by_channel: bool = False) -> Iterator[Expression]:
    """Ever longer ones whose inner values have no other use. A square may have, as it is cheap to compute again.

    Their constants are scalars, or of any shape if `by_channel`.
    """
    if not _is_elementwise(last, by_channel):
        return
    ops = [last]
    while len(ops) <= _MOST_OPS:
        results = {op.results[0] for op in ops}
        operands = dict.fromkeys(value for op in ops for value in op.operands if float_values(value) is None)
        inputs = [value for value in operands if value not in results]
        if len(inputs) == 1:
            yield Expression(inputs[0], _in_order(last, set(ops).__contains__))
        earlier = [op for op in map(edit.producer, inputs) if op and op.parent is last.parent]
        earlier = [op for op in earlier if _is_elementwise(op, by_channel)]
        inner = next((op for op in earlier if squared(op) or set(edit.users(op.results[0])) <= set(ops)), None)
        if inner is None:
            break
        ops.append(inner)


def fused_expression(last: Operation) -> Expression | None:
    """The one that `-fuse-functions` marked, if `last` gives its result."""
    if not is_fused(last) or is_unrounded(last):
        return None
    ops = _in_order(last, is_unrounded)
    return Expression(next(value for value in ops[0].operands if float_values(value) is None), ops)


def result_of(op: Operation) -> SSAValue:
    """The result of `op`, or of the fused expression that it is a part of."""
    while is_unrounded(op):
        op = edit.users(op.results[0])[0]
    return op.results[0]


def _is_elementwise(op: Operation, by_channel: bool) -> bool:
    if not (isinstance(op, tfl.TflOp) and trait(op, Pointwise) and is_plain(op) and is_float(op.results[0].type)):
        return False
    constants = {value: compact_constant(value) for value in op.operands}
    shapes = {shape_of(value.type) for value, constant in constants.items() if constant is None}
    are_scalars = all(constant is None or constant.ndim == 0 for constant in constants.values())
    return shapes == {shape_of(op.results[0].type)} and (by_channel or are_scalars)


def _in_order(last: Operation, is_inner: Callable[[Operation], bool]) -> list[Operation]:
    ordered: dict[Operation, None] = {}

    def visit(op: Operation) -> None:
        for source in map(edit.producer, op.operands):
            if source and source not in ordered and is_inner(source):
                visit(source)
        ordered[op] = None

    visit(last)
    return list(ordered)
