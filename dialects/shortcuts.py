"""Quicker forms of what xDSL does, for all layers."""

from typing import Any

from xdsl.ir import Attribute, Operation


def unchecked(kind: type[Attribute], **parameters: object) -> Any:
    """An attribute whose parameters are known to be valid. xDSL's constructor would take ten times as long."""
    attribute: Any = object.__new__(kind)
    attribute.__dict__.update(parameters)
    return attribute


def ops_in(root: Operation) -> list[Operation]:
    """The ops nested in `root`, in the order of the text. It is a list, so the caller may edit as it goes."""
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
