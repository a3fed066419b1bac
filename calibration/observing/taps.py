"""Makes a float model give its inner tensors as extra outputs.

Tensors are flattened side by side into rows, because one wide output is much cheaper to fetch than many small ones.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import prod
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import TflOp, interface
from qopt.dialects.traits import StateOperands, trait
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy
from qopt.passes.legalize import cells
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced

_RECENT_ELEMENTS, _MOST_RECENT_ROWS = 1 << 14, 8
UNUSED_ROW = np.float32(np.inf)


class Column(NamedTuple):
    """Where a value is in a row. A row holds `shape`: the whole value, or else its trailing static dimensions."""

    value: SSAValue
    shape: tuple[int, ...]
    only_extremes: bool = False


class Tap(NamedTuple):
    """Outputs that all give rows of these columns.

    A loop body or a branch runs any number of times in a step, so its tap `is_summary`: two rows with the least and
    the greatest of all, and then the last few rows as they were, or `UNUSED_ROW`.
    """

    outputs: list[str]
    columns: list[Column]
    is_summary: bool


class Tapped(NamedTuple):
    model: bytes
    taps: list[Tap]
    order_matters: bool
    """Whether taps read a fused op's state, so that a delegate must not reorder ops."""


def tap(module: ModuleOp, values: Iterable[SSAValue]) -> Tapped:
    """A value that is the state of a fused op stands for that state at every time step."""
    copy = Copy.of(module)
    blocks: dict[Block, list[tuple[SSAValue, SSAValue]]] = {}
    order_matters = False
    for value in values:
        copied = copy.values[value]
        if history := _state_history(copied):
            copied, order_matters = history, True
        block = copied.owner if isinstance(copied.owner, Block) else copied.owner.parent
        blocks.setdefault(cast(Block, block), []).append((value, copied))

    entries, taps = entry_functions(copy.module), []
    for block, pairs in blocks.items():
        trace, entry = Trace(cast(Operation, block.last_op), UnknownLoc()), block.parent_op()
        for rows, columns in _rows(trace, pairs, is_nested=entry not in entries):
            name = f"qopt/tap{len(taps)}"
            if entry in entries:
                taps.append(Tap([_expose(cast(FuncOp, entry), rows, name)], columns, False))
            else:
                taps.append(Tap(_summarize(rows, name, entries), columns, True))
    return Tapped(bytes(export_model(copy.module)), taps, order_matters)


def _state_history(value: SSAValue) -> SSAValue | None:
    """The kernel shows only the last time step, so the op is computed once more, in the open, just before it runs."""
    for use in edit.uses(value):
        op = cast(TflOp, use.operation)
        if trait(op, StateOperands) and use.index in (indices := cells.state_indices(op)):
            trace = Trace(op)
            if not cells.can_unroll(op):
                return (trace(value) * 1).value
            steps = cells.unroll(trace, op, [trace(op.operands[index]) for index in indices]).states
            return trace.pack([states[indices.index(use.index)] for states in steps], 0).value
    return None


def _rows(
    trace: Trace, pairs: list[tuple[SSAValue, SSAValue]], is_nested: bool
) -> Iterator[tuple[Traced, list[Column]]]:
    parts, columns = [], []
    for original, value in pairs:
        shape, tensor = shape_of(value.type), trace(value)
        if shape is not None and -1 not in shape:
            if prod(shape):
                parts.append(tensor.reshape([1, prod(shape)]))
                columns.append(Column(original, shape))
        elif is_nested:
            flat = trace.concatenate([tensor.reshape([1, -1]), trace.constant([[0]], np.float32)], 1)
            parts += [flat.reduce("reduce_min", 1), flat.reduce("reduce_max", 1)]
            columns.append(Column(original, (2,), only_extremes=True))
        else:
            static = tuple(takewhile(lambda size: size > 0, reversed(shape or ())))[::-1]
            yield tensor.reshape([-1, prod(static)]), [Column(original, static)]
    if parts:
        yield trace.concatenate(parts, 1), columns


def _expose(function: FuncOp, rows: Traced, name: str) -> str:
    interface.add_output(function, rows.value, interface.Port(name, (name,)))
    return name


def _summarize(row: Traced, name: str, entries: list[FuncOp]) -> list[str]:
    """Keep the summary in a variable, which each entry clears first and returns last."""
    width = row.dims[1]
    recent = min(max(_RECENT_ELEMENTS // width, 1), _MOST_RECENT_ROWS)
    empty = np.full((2 + recent, width), UNUSED_ROW)
    empty[:2] = 0

    outputs, summary_type = [], None
    for number, entry in enumerate(entries):
        start = Trace(cast(Operation, entry.body.block.first_op), UnknownLoc())
        start.variable(name).assign(cleared := start.constant(empty))
        summary_type = cleared.value.type
        end = Trace(cast(Operation, entry.body.block.last_op), UnknownLoc())
        outputs.append(_expose(entry, end.variable(name).read(summary_type), f"{name}/{number}"))

    assert summary_type
    variable = row.trace.variable(name)
    old = variable.read(summary_type)
    extremes = [old.part(0, 0, 1).at_most(row), old.part(0, 1, 2).at_least(row)]
    earlier = [old.part(0, 3, 2 + recent)] if recent > 1 else []
    variable.assign(row.trace.concatenate([*extremes, *earlier, row], 0))
    return outputs
