"""The housekeeping that MLIR's rewrite driver does around every pass: constants gathered, dead ops removed."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import Commutative, ConstantLike, Pure

from qopt.dialects.arith import ConstantOp, constant
from qopt.dialects.operation import Op, create_op
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense, is_signless, stored_bytes
from qopt.dialects.tfl import ConstOp, IfOp, constant_value
from qopt.dialects.tfl.folds import Folds
from qopt.dialects.traits import trait
from qopt.formats import files
from qopt.passes.cleanup.equality import is_storage
from qopt.passes.support import edit

_SAMPLED_RUNS, _RUN_BYTES = 8, 512


def is_constant(op: Operation) -> bool:
    """Whether MLIR folds and merges the op as a constant. A quantized constant is not one."""
    return _is_constant(type(op))


@cache
def _is_constant(op_class: type[Operation]) -> bool:
    return op_class.has_trait(ConstantLike, value_if_unregistered=False)


def tidy(function: Operation) -> None:
    gather_constants(function)
    erase_dead_ops(function)


@cache
def is_pure(op_class: type[Operation]) -> bool:
    """Whether such an op can go once its results are unused."""
    return op_class.has_trait(Pure, value_if_unregistered=False)


def erase_dead_ops(function: Operation, harmless: Callable[[Operation], bool] = lambda _: False) -> None:
    """Remove the unused ops that are pure, or else `harmless`."""
    for op in reversed(edit.ops_in(function)):
        if op.results and edit.is_unused(op) and (is_pure(type(op)) or harmless(op)):
            edit.erase(op)


def gather_constants(function: Operation) -> None:
    """Fold what can be, merge equal constants, and move each to the top of its function or loop, in MLIR's order.

    A constant with attributes of its own, such as a fused op's state, is never merged.
    """
    known: dict[Any, list[Operation]] = {}
    placed: set[Operation | None] = {None}
    for op in _constants(function):
        home = _home(op)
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


def _constants(function: Operation) -> Iterator[Operation]:
    """Those that there are, and those that ops fold to."""
    for op in edit.ops_in(function):
        if _is_constant(type(op)):
            yield op
        elif _can_fold(type(op)) and (folded := fold(op)):
            yield folded


@cache
def _can_fold(op_class: type[Operation]) -> bool:
    return any(op_class.get_trait(kind) for kind in (Commutative, Folds))


def fold(op: Operation) -> Operation | None:
    """Put a commutative op's constant last, and apply the op's `Folds`. Returns the constant that it became, if any."""
    if trait(op, Commutative) and list(map(_is_plain_constant, op.operands)) == [True, False]:
        op.operands = op.operands[::-1]
    folds = trait(op, Folds)
    if folds is None:
        return None
    values = list(map(constant_value, op.operands)) if all(map(_is_plain_constant, op.operands)) else None
    folded = folds.fold(op, values)
    if isinstance(folded, np.ndarray):
        value = dense(folded)
        if value.type == op.results[0].type:
            new = constant(value, op.location) if is_signless(value.type) else ConstOp.of(folded, op.location)
            edit.substitute(op, new)
            return new
    elif folded is not None:
        edit.replace(op, folded)
    return None


def _is_plain_constant(value: SSAValue) -> bool:
    op = edit.producer(value)
    return op is not None and is_constant(op) and not is_storage(op) and not params_of(value.type)


def use_arith_constants(function: Operation) -> None:
    """Respell each `tfl.pseudo_const` as an `arith.constant`, if its type allows."""
    for op in edit.ops_in(function):
        if type(op) is not ConstOp or not is_signless(type_ := op.output.type):
            continue
        if type(op.value) is DenseIntOrFPElementsAttr and (op.value.type is type_ or op.value.type == type_):
            edit.substitute(op, respelled(op, ConstantOp))


def respelled(op: Operation, op_class: type[Op]) -> Op:
    """A copy of a constant, as an op of this class."""
    return create_op(op_class, (), [op.results[0].type], op.properties.copy(), op.attributes.copy(), op.location)


def _home(op: Operation) -> Block:
    """The first block of the region around `op`. Constants rise out of branches, but not out of loops."""
    while type(owner := op.parent_op()) is IfOp:
        op = owner
    return cast(Block, cast(Region, op.parent_region()).first_block)


def _fingerprint(op: Operation) -> Any:
    """Equal for equal constants, and seldom for others. Of large weights it reads only a sample."""
    value = op.properties.get("value")
    if type(value) is not DenseIntOrFPElementsAttr:
        return value
    data = stored_bytes(value)
    if len(data) <= _SAMPLED_RUNS * _RUN_BYTES:
        return bytes(data)
    sample = b"".join(data[start : start + _RUN_BYTES] for start in range(0, len(data), len(data) // _SAMPLED_RUNS))
    files.release(data)  # Reading a mapped file brings in many pages around each run.
    return sample


def _equal(op: Operation, other: Operation) -> bool:
    return op.results[0].type == other.results[0].type and op.properties == other.properties
