"""Questions about a float model's graph that several steps of calibration ask."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import AssignVariableOp, IfOp, ReadVariableOp, WhileOp, YieldOp
from qopt.dialects.traits import Pointwise, SameScale, trait
from qopt.passes.cleanup.tidy import CONSTANTS
from qopt.passes.support import edit
from qopt.passes.support.constants import float_attr

_CONDUITS = AssignVariableOp, ReadVariableOp, WhileOp, IfOp, YieldOp


def is_conduit(op: Operation) -> bool:
    """Whether `op` only hands values on, to a variable, a region or a function, and so takes any type."""
    return isinstance(op, _CONDUITS) or op.name.startswith("func.") or op.name == "tf.If"


def is_mover(op: Operation | None) -> bool:
    """Whether the results of `op` are its operands' elements, or means of them, in other places."""
    return op is not None and trait(op, SameScale) is not None and trait(op, Pointwise) is None


def is_activation(value: SSAValue) -> bool:
    """Whether `value` is float32 and computed at run time."""
    return is_float(value.type) and float_attr(value) is None


def defined_by(op: Operation) -> Iterator[SSAValue]:
    """The activations among an op's results and its regions' arguments."""
    arguments = (argument for region in op.regions for block in region.blocks for argument in block.args)
    return (value for value in (*op.results, *arguments) if is_float(value.type) and op.name not in CONSTANTS)


def activations(module: ModuleOp) -> list[SSAValue]:
    return [value for op in edit.ops_in(module) for value in defined_by(op)]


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
