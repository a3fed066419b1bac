"""Questions about a float model's graph that several passes ask."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import AssignVariableOp, IfOp, ReadVariableOp, WhileOp, YieldOp, constant_value
from qopt.dialects.traits import FixedOutput, Pointwise, SameScale, is_unrounded, trait
from qopt.passes.support import edit

_CONDUITS = AssignVariableOp, ReadVariableOp, WhileOp, IfOp, YieldOp, CallOp, FuncOp, ReturnOp


def is_conduit(op: Operation) -> bool:
    """Whether `op` only hands values on, to a variable, a region or a function, and so takes any type."""
    return isinstance(op, _CONDUITS) or op.name == "tf.If"


def is_mover(op: Operation | None) -> bool:
    """Whether the results of `op` are its operands' elements, or means of them, in other places."""
    return op is not None and trait(op, SameScale) is not None and trait(op, Pointwise) is None


def is_constant(value: SSAValue) -> bool:
    """Whether `value` is a constant, perhaps dequantized from a narrower one."""
    return constant_value(edit.dequantized(value) or value) is not None


def real_constant(value: SSAValue) -> np.ndarray | None:
    """The real values of such a constant."""
    source = edit.dequantized(value) or value
    stored, params = constant_value(source), params_of(source.type)
    return params.dequantize(stored) if params and stored is not None else stored


def is_activation(value: SSAValue) -> bool:
    """Whether `value` is float32, computed at run time, and not within a fused function."""
    return is_float(value.type) and not is_constant(value) and not is_unrounded(edit.producer(value))


def is_probability_output(op: Operation, entries: Collection[Operation]) -> bool:
    """Whether `op` is a logistic whose result is only reshaped on its way out of one of these functions."""
    fixed = trait(op, FixedOutput)
    if not (fixed and fixed.zero_point == -128 and trait(op, Pointwise)):
        return False
    value = op.results[0]
    while (user := edit.sole_user(value)) and is_mover(user):
        value = user.results[0]
    return type(user) is ReturnOp and user.parent_op() in entries


def defined_by(op: Operation) -> Iterator[SSAValue]:
    """An op's results and its regions' arguments."""
    yield from op.results
    yield from (argument for region in op.regions for block in region.blocks for argument in block.args)


def activations(module: ModuleOp) -> list[SSAValue]:
    return [value for op in edit.ops_in(module) for value in defined_by(op) if is_activation(value)]


class Copy(NamedTuple):
    """A clone of a module, and what each of the original's values and ops is in it."""

    module: ModuleOp
    values: dict[SSAValue, SSAValue]
    ops: dict[Operation, Operation]

    @staticmethod
    def of(module: ModuleOp) -> "Copy":
        values: dict[SSAValue, SSAValue] = {}
        clone = module.clone(values, clone_name_hints=False)
        return Copy(clone, values, dict(zip(edit.ops_in(module), edit.ops_in(clone), strict=True)))
