"""Loops that count: how often they turn, and which tensors they fill a slice at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import SymbolTable

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, numpy_dtype, static_shape
from qopt.dialects.tfl import TflOp, WhileOp, constant_value
from qopt.passes.support import edit

MOST_TURNS = 2000

Known = dict[SSAValue, np.ndarray]
"""The values of plain integers and masks."""

_SAME_NAMES = "add maximum minimum less less_equal greater greater_equal equal not_equal logical_and logical_or"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"tfl.{name}": getattr(np, name) for name in _SAME_NAMES.split()},
    **dict.fromkeys(("tfl.reshape", "tfl.expand_dims", "tfl.squeeze", "tfl.cast"), lambda x, *_: x),
    **dict.fromkeys(("tfl.concatenation", "tfl.pack"), lambda *parts: np.concatenate([np.ravel(x) for x in parts])),
    "tfl.sub": np.subtract,
    "tfl.mul": np.multiply,
    "tfl.logical_not": np.logical_not,
}


class Collection(NamedTuple):
    """A carried tensor that each turn writes the next slice of, and that the loop does not read."""

    update: Operation
    axis: int


def _block_of(loop: Operation, region: int) -> Block:
    """A region's block, or that of the function to which it hands everything, as in an imported model."""
    block = loop.regions[region].block
    call = block.first_op
    if isinstance(call, CallOp) and tuple(call.operands) == block.args and yielded(block) == list(call.results):
        callee = SymbolTable.lookup_symbol(call, call.callee)
        if callee and call.next_op is block.last_op and callee.regions[0].blocks:
            return edit.entry_block(callee)
    return block


def condition_of(loop: Operation) -> Block:
    return _block_of(loop, 0)


def body_of(loop: Operation) -> Block:
    return _block_of(loop, 1)


def loop_around(op: Operation) -> Operation | None:
    """The loop in whose body `op` is, if nothing else runs that body."""
    owner, root = op.parent_op(), op.get_toplevel_object()
    if isinstance(owner, FuncOp) and isinstance(root, Operation):
        calls = [
            call for call in root.walk() if isinstance(call, CallOp) and call.callee.root_reference == owner.sym_name
        ]
        owner = calls[0].parent_op() if len(calls) == 1 else None
    return owner if isinstance(owner, WhileOp) and body_of(owner) is op.parent else None


def yielded(block: Block) -> list[SSAValue]:
    return list(cast(Operation, block.last_op).operands)


def _value(value: SSAValue, known: Known) -> np.ndarray | None:
    if value in known or params_of(value.type):
        return known.get(value)
    values = constant_value(value)
    return values if values is not None and values.dtype.kind in "ib" else None


def _run(block: Block, arguments: list[np.ndarray | None]) -> Known:
    known: Known = {
        argument: values for argument, values in zip(block.args, arguments, strict=True) if values is not None
    }
    for op in block.ops:
        if op.name not in _FUNCTIONS or cast(TflOp, op).option("fused_activation_function") not in (None, "NONE"):
            continue
        operands, result = [_value(operand, known) for operand in op.operands], op.results[0]
        shape = static_shape(result.type)
        if shape is None or len(shape) > 1 or params_of(result.type) or any(values is None for values in operands):
            continue
        if (dtype := numpy_dtype(element_type(result.type))).kind in "ib":
            known[result] = np.asarray(_FUNCTIONS[op.name](*operands), dtype).reshape(shape)
    return known


def turns(loop: Operation) -> list[Known] | None:
    """What is known in the body at each turn, if constants alone decide when the loop ends, and that is soon."""
    condition, carried, found = condition_of(loop), [_value(value, {}) for value in loop.operands], []
    while len(found) <= MOST_TURNS:
        goes_on = _value(yielded(condition)[0], _run(condition, carried))
        if goes_on is None or not goes_on.all():
            return None if goes_on is None else found
        found.append(known := _run(body_of(loop), carried))
        carried = [_value(value, known) for value in yielded(body_of(loop))]
    return None


def collections(loop: Operation, known: list[Known]) -> dict[int, Collection]:
    """By position among the carried values."""
    found, body = {}, body_of(loop)
    for index, (argument, result) in enumerate(zip(body.args, yielded(body), strict=True)):
        update = edit.sole_user(argument)
        if not update or update.name != "tfl.dynamic_update_slice" or update.operands[0] is not argument:
            continue
        whole, part = static_shape(argument.type), static_shape(update.operands[1].type)
        is_private = (
            result is update.results[0] and result.has_one_use() and not condition_of(loop).args[index].first_use
        )
        if not (is_private and whole and part):
            continue
        axis = int(np.argmax(np.subtract(whole, part)))
        expected = np.outer(np.arange(len(known)), np.eye(len(whole), dtype=int)[axis] * part[axis])
        starts = [_value(update.operands[2], turn) for turn in known]
        is_filled = whole == (*part[:axis], part[axis] * len(known), *part[axis + 1 :])
        if is_filled and all(
            start is not None and np.array_equal(start, at) for start, at in zip(starts, expected, strict=True)
        ):
            found[index] = Collection(update, axis)
    return found
