"""Quicker forms of xDSL's calls. Only this module, `operation.py` and the text format use its private names."""

from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue, Use

A = TypeVar("A", bound=Attribute)


def unchecked(kind: type[A], **parameters: object) -> A:
    """`kind(*parameters)`, for parameters that are known to be valid. Checking takes ten times as long."""
    attribute = object.__new__(kind)
    vars(attribute).update(parameters)
    return attribute


def changed(attribute: A, **parameters: object) -> A:
    """A copy of an attribute with some other parameters, which are known to be valid."""
    copy = object.__new__(type(attribute))
    vars(copy).update(vars(attribute), **parameters)
    return copy


def dimensions(shape: ArrayAttr[IntAttr]) -> tuple[int, ...]:
    """A shape's numbers, with -1 for a dynamic one. They are kept on it, since every verifier asks for them."""
    dims = getattr(shape, "dims", None)
    if dims is None:
        dims = vars(shape)["dims"] = tuple(-1 if dim.data == DYNAMIC_INDEX else dim.data for dim in shape.data)
    return dims


def set_type(value: SSAValue, type_: Attribute) -> None:
    """`Rewriter.replace_value_with_new_type`, but in place, so that analyses which hold the value stay true."""
    value._type = type_


def operand_uses(op: Operation) -> tuple[Use, ...]:
    """The use that each operand of `op` is, with no search of the operand's `uses`."""
    return op._operand_uses


def uses(value: SSAValue) -> list[Use]:
    """`list(value.uses)`, which has the newest first."""
    found, use = [], value.first_use
    while use is not None:
        found.append(use)
        use = use._next_use
    return found


def link(block: Block, before: Operation | None, op: Operation, after: Operation | None) -> None:
    """`block.insert_op_after`, for an op that is in no block and does not hold this one."""
    op.parent, op._prev_op, op._next_op = block, before, after
    if before is None:
        block._first_op = op
    else:
        before._next_op = op
    if after is None:
        block._last_op = op
    else:
        after._prev_op = op


def ops_in(root: Operation) -> list[Operation]:
    """`root.walk()` less the root. It is a list, so the caller may edit as it goes."""
    found: list[Operation] = []
    pending = _first_ops(root)
    while pending:
        op = pending.pop()
        while op is not None:
            found.append(op)
            if op.regions:
                pending += [op._next_op, *_first_ops(op)]
                break
            op = op._next_op
    return found


def _first_ops(op: Operation) -> list[Operation | None]:
    return [block.first_op for region in op.regions for block in region.blocks][::-1]
