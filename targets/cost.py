"""The size of an op's work, counted from its shapes."""

from math import prod

from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import shape_of
from qopt.dialects.traits import Kernels, Pointwise, Recurrent, SameScale, Weighted, class_trait


def elements(value: SSAValue) -> int:
    """A dynamic dimension counts as one."""
    return abs(prod(shape_of(value.type) or ()))


def arithmetic(op: Operation) -> int:
    """How many products, or else results, `op` computes. Moving and converting count for nothing."""
    kind, outputs = type(op), sum(map(elements, op.results))
    if roles := class_trait(kind, Weighted):
        if roles.channel_axis is None:
            return outputs * abs((shape_of(op.operands[roles.input].type) or (1,))[-1])
        weights = op.operands[roles.weights]
        return outputs * elements(weights) // max((shape_of(weights.type) or (1,) * 4)[roles.channel_axis], 1)
    if cell := class_trait(kind, Recurrent):
        steps = abs(prod((shape_of(op.operands[0].type) or ())[:-1]))
        return steps * sum(elements(op.operands[index]) for index, _ in cell.weights if index < len(op.operands))
    computes = class_trait(kind, Pointwise) or (class_trait(kind, Kernels) and not class_trait(kind, SameScale))
    return max([outputs, *map(elements, op.operands)]) if computes else 0


def relative_cost(op: Operation, bits: int) -> float:
    """For a target that has not been measured: twice the bits cost twice as much."""
    return arithmetic(op) * bits / 8
