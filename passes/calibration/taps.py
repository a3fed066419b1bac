"""Makes a float model give its inner tensors as extra outputs.

Tensors are flattened side by side into rows, because one wide output is much cheaper to fetch than many small ones.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import takewhile
from math import prod
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp, interface
from qopt.dialects.traits import IgnoresBelowPeak, Linear, Pointwise, Recurrent, StateOperands, Weighted, trait
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy, activations, is_conduit, is_mover
from qopt.passes.analysis.layers import Layer
from qopt.passes.analysis.states import find_states
from qopt.passes.legalize import cells
from qopt.passes.scales.recorded import Range, union
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.runtime.dataset import Episode
from qopt.runtime.observer import UNUSED_ROW, Column, Observer, Statistics, Tap, TapRecord
from qopt.runtime.ports import ADDED_PREFIX
from qopt.runtime.workers import Pending
from qopt.targets.target import Runtime

_RECENT_ELEMENTS, _MOST_RECENT_ROWS = 1 << 14, 8
# Only a digest of a larger tensor leaves the model. A sampled one loses rows by that, so it may be larger still.
_MOST_ELEMENTS, _MOST_SAMPLED_ELEMENTS, _LEAST_ROWS = 1 << 15, 1 << 19, 16

Observations = dict[SSAValue, Statistics]


class Tapped:
    """A copy of `module` that gives its inner tensors too. The state of a fused op is given for every time step."""

    def __init__(self, module: ModuleOp, for_search: bool, only: Collection[SSAValue] = ()) -> None:
        """If there are `only` some values to watch, the reads of state are watched too."""
        self.module, states = module, find_states(module)
        fused = [state.reads[0] for state in states if state.kind == "fused"]
        wanted = {*only, *(read for state in states for read in state.reads)}
        watched = [v for v in activations(module) if (v in wanted if only else _is_worth_watching(v, for_search))]
        watched += [value for value in fused if is_float(value.type)]
        self._sampled = set(filter(_is_worth_sampling, watched)) if for_search else set()
        self._whole = {value for state in states for value in state.values} | set(filter(_is_image, self._sampled))
        self._taps: list[Tap] = []
        self._values: list[list[SSAValue]] = []

        copy = Copy.of(module)
        blocks: dict[Block, dict[SSAValue, SSAValue]] = defaultdict(dict)
        histories = _state_histories(copy.module, {copy.values[value] for value in watched})
        for value in sorted(watched, key=lambda value: value not in self._sampled):
            copied = histories.get(copy.values[value], copy.values[value])
            block = copied.owner if isinstance(copied.owner, Block) else copied.owner.parent
            blocks[cast(Block, block)][value] = copied
        for block, copies in blocks.items():
            self._tap_block(block, copies, entry_functions(copy.module))
        self._model = bytes(export_model(copy.module))
        # A delegate may reorder the ops that read a fused op's state.
        self._runtime: Runtime = "builtin" if fused else "xnnpack"

    def start(self, observer: Observer, *parts: list[Episode]) -> Pending[list[Observations]]:
        """What it shows on each part of the data."""
        records = observer.start(self._model, self._runtime, self._taps, parts)
        return lambda: list(map(self._by_value, records()))

    def _by_value(self, records: list[TapRecord]) -> Observations:
        found = {}
        for tap, values, record in zip(self._taps, self._values, records, strict=True):
            found.update(zip(values, record.statistics(tap), strict=True))
        return found

    def _shrink(self, value: SSAValue, tensor: Traced) -> Traced:
        return tensor if value in self._whole else _digest(tensor, value in self._sampled)

    def _tap_block(self, block: Block, copies: dict[SSAValue, SSAValue], entries: list[FuncOp]) -> None:
        trace, owner = Trace(cast(Operation, block.last_op), UnknownLoc()), block.parent_op()
        entry = owner if isinstance(owner, FuncOp) and owner in entries else None
        for rows, columns in _rows(trace, copies, self._shrink, is_nested=entry is None):
            name = f"{ADDED_PREFIX}tap{len(self._taps)}"
            outputs = [_expose(entry, rows, name)] if entry else _summarize(rows, name, entries)
            marked = [column._replace(is_sampled=value in self._sampled) for value, column in columns.items()]
            self._taps.append(Tap(outputs, marked, is_summary=entry is None))
            self._values.append(list(columns))


def ranges_of(module: ModuleOp, statistics: Observations) -> dict[SSAValue, Range]:
    """A range for every activation. One that was not watched is moved, so it has no more than its operands do."""
    ranges = {value: found.range for value, found in statistics.items()}
    for op in filter(is_mover, edit.ops_in(module)):
        moved = union(ranges[value] for value in op.operands if value in ranges)
        ranges |= {result: moved for result in op.results if result not in ranges and is_float(result.type)}
    return ranges


def _is_worth_watching(value: SSAValue, for_search: bool) -> bool:
    """A search also needs the channels of moved values that are joined, or that a layer reads."""
    op = edit.producer(value)
    if op is None or not is_mover(op):
        return True
    readers = [user for user in edit.users(value) if not is_mover(user) and not is_conduit(user)]
    if for_search:
        return bool(readers) or sum(is_float(operand.type) for operand in op.operands) > 1
    return not all(trait(reader, Weighted) for reader in readers)


def _is_worth_sampling(value: SSAValue) -> bool:
    kinds = Weighted, Recurrent, IgnoresBelowPeak, Pointwise
    is_needed = any(trait(user, kind) and not trait(user, Linear) for user in edit.users(value) for kind in kinds)
    return is_needed or edit.producer(value) is None


def _is_image(value: SSAValue) -> bool:
    """Whether a convolution reads it, so that its rows have to stay beside each other."""
    layers = filter(None, map(Layer.of, edit.users(value)))
    return any(layer.weights.ndim > 2 for layer in layers)


def _state_histories(module: ModuleOp, watched: Collection[SSAValue]) -> dict[SSAValue, SSAValue]:
    """The kernel shows only the last time step, so the op is computed once more, in the open, just before it runs."""
    histories: dict[SSAValue, SSAValue] = {}
    for op in edit.ops_in(module):
        if not (isinstance(op, TflOp) and trait(op, StateOperands)):
            continue
        trace = Trace(op, UnknownLoc())
        states = [trace(op.operands[index]) for index in cells.state_indices(op)]
        wanted = {index: state for index, state in enumerate(states) if state.value in watched}
        steps = cells.unroll(trace, op, states).states if wanted and cells.can_unroll(op) else None
        for index, state in wanted.items():
            history = trace.pack([step[index] for step in steps], 0) if steps else state * 1
            histories[state.value] = history.value
    return histories


def _rows(
    trace: Trace, copies: dict[SSAValue, SSAValue], shrink: Callable[[SSAValue, Traced], Traced], is_nested: bool
) -> Iterator[tuple[Traced, dict[SSAValue, Column]]]:
    parts, columns = [], {}
    for original, value in copies.items():
        shape, tensor = shape_of(value.type), trace(value)
        if shape is not None and -1 not in shape:
            kept = shrink(original, tensor)
            if prod(shape):
                parts.append(kept.reshape([1, prod(kept.dims)]))
                columns[original] = Column(kept.dims, is_digest=kept is not tensor)
        elif is_nested:
            flat = trace.concatenate([tensor.reshape([1, -1]), trace.constant([[0]], np.float32)], 1)
            parts += [flat.reduce("reduce_min", 1), flat.reduce("reduce_max", 1)]
            columns[original] = Column((2,), only_extremes=True)
        else:
            static = tuple(takewhile(lambda size: size > 0, reversed(shape or ())))[::-1]
            yield tensor.reshape([-1, prod(static)]), {original: Column(static)}
    if parts:
        yield trace.concatenate(parts, 1), columns


def _digest(tensor: Traced, is_sampled: bool) -> Traced:
    """Of a large tensor, each channel's extremes and, to sample, evenly spaced rows. Else the tensor itself."""
    size = prod(tensor.dims)
    if size <= (_MOST_SAMPLED_ELEMENTS if is_sampled else _MOST_ELEMENTS) or size < 2 * _LEAST_ROWS * tensor.dims[-1]:
        return tensor
    count, channels = size // tensor.dims[-1], tensor.dims[-1]
    rows = tensor.reshape([count, channels])
    parts = [rows.reduce("reduce_min", 0), rows.reduce("reduce_max", 0)]
    if is_sampled:
        parts.append(rows.take(np.linspace(0, count - 1, max(_MOST_ELEMENTS // channels, _LEAST_ROWS)).round(), 0))
    return tensor.trace.concatenate(parts, 0)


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
