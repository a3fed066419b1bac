"""The housekeeping that MLIR's rewrite driver does around every pass: constants gathered, dead ops removed."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation
from xdsl.traits import Pure

from qopt.dialects.arith import ConstantOp
from qopt.dialects.tfl import ConstOp, VarHandleOp, WhileOp
from qopt.passes.support import edit

CONSTANTS = frozenset(("arith.constant", "tfl.pseudo_const", "tfl.no_value"))


def tidy(function: Operation) -> None:
    gather_constants(function)
    erase_dead_ops(function)


@cache
def is_pure(op_class: type[Operation]) -> bool:
    """Whether such an op can go once its results are unused. A handle stays, for it declares its variable."""
    return op_class.name in CONSTANTS or (
        op_class is not VarHandleOp and op_class.has_trait(Pure, value_if_unregistered=False)
    )


def erase_dead_ops(function: Operation, harmless: Callable[[Operation], bool] = lambda _: False) -> None:
    """Remove the unused ops that are pure, or else `harmless`."""
    for op in reversed(edit.ops_in(function)):
        if op.results and edit.is_unused(op) and (is_pure(type(op)) or harmless(op)):
            edit.erase(op)


def gather_constants(function: Operation) -> None:
    """Merge equal constants, and move each to the top of its function or loop, in the order that MLIR gives.

    A constant with attributes of its own, such as a fused op's state, is never merged.
    """
    known: dict[Any, list[Operation]] = {}
    placed: set[Operation | None] = {None}
    for op in edit.ops_in(function):
        if op.name not in CONSTANTS:
            continue
        home = _home(op, function)
        if not op.attributes:
            similar = known.setdefault((home, op.name, _fingerprint(op)), [])
            if twin := next((other for other in similar if _equal(op, other)), None):
                edit.replace(op, twin.results[0])
                continue
            similar.append(op)
        if op.parent is not home or op.prev_op not in placed:
            op.detach()
            edit.insert_after(home, op)
        placed.add(op)


def use_arith_constants(function: Operation) -> None:
    """Respell each `tfl.pseudo_const` as an `arith.constant`."""
    for op in edit.ops_in(function):
        if type(op) is ConstOp and op.results[0].type == getattr(op.properties["value"], "type", None):
            edit.substitute(op, respelled(op, ConstantOp))


def respelled(constant: Operation, op_class: type[Operation]) -> Operation:
    """A copy of a constant, as an op of this class."""
    return op_class.create(
        result_types=[constant.results[0].type],
        properties=constant.properties,
        attributes=constant.attributes,
        location=constant.location,
    )


def _home(op: Operation, function: Operation) -> Block:
    region = cast(Any, op.parent).parent
    while (
        region.parent is not function and type(region.parent) is not WhileOp and region.parent.name != "tfl.custom_tf"
    ):
        region = region.parent.parent.parent
    return region.first_block


def _fingerprint(op: Operation) -> Any:
    """Equal for equal constants, and seldom for others. Of large weights it reads only a sample."""
    value = op.properties.get("value")
    if type(value) is not DenseIntOrFPElementsAttr:
        return value
    data = value.data.data
    return data if type(data) is bytes and len(data) < 1 << 16 else bytes(data[:: len(data) // 4096 | 1])


def _equal(op: Operation, other: Operation) -> bool:
    return op.results[0].type == other.results[0].type and op.properties == other.properties
