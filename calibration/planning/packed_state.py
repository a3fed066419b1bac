"""Finds state that packs unlike tensors into one, such as an LSTM's hidden and cell state.

One scale for all would spend nearly every level on the largest part. Instead each part keeps a scale of its own, and
the state holds the parts' integers side by side.
"""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.observing.observer import Observations
from qopt.calibration.running.runner import Protocol, Runner, entries_of
from qopt.calibration.states import State
from qopt.dialects.tensors import is_float, static_shape
from qopt.dialects.tfl import constant_value
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.graph import is_activation, is_mover
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

_LEAST_RATIO = 2


class Part(NamedTuple):
    sources: list[Use]
    """Where it is packed."""
    sinks: list[SSAValue]
    """What comes out of it, unmixed, at the next step."""


class Packing(NamedTuple):
    state: State
    parts: list[Part]


def find_packings(states: list[State], seen: Observations) -> list[Packing]:
    return [packing for state in states if (packing := _packing(state, seen))]


def _packing(state: State, seen: Observations) -> Packing | None:
    writes = [use for use in state.writes if use not in state.initial_writes]
    initial = [float_values(edit.value_of(use)) for use in state.initial_writes]
    if len(state.reads) != 1 or len(writes) != 1 or any(values is None or values.any() for values in initial):
        return None
    packers, sources = _packers(writes[0])
    unpackers = _unpackers(state.reads[0])
    values = [edit.value_of(use) for use in sources]
    if len(sources) < 2 or not all(value in seen and is_activation(value) for value in values):
        return None
    extents = [max(map(abs, seen[value].range)) for value in values]
    is_ring = any(value is state.reads[0] or value.owner in unpackers for value in values)
    if is_ring or max(extents) < _LEAST_RATIO * min(extents):
        return None

    labels = _follow_labels(sources, packers, state.reads[0], unpackers)
    parts = [Part([source], []) for source in sources]
    pending = [state.reads[0]]
    for value in pending:
        if (label := labels.get(value)) is not None:
            parts[label].sinks.append(value)
        elif all(user in unpackers for user in edit.users(value)):
            pending += [result for user in edit.users(value) for result in user.results]
        else:
            return None
    return Packing(state, parts)


def _only_moves(op: Operation | None) -> bool:
    """Whether `op` moves elements in the same way at every step."""
    if op is None or not is_mover(op) or edit.KEEP_FLOAT in op.attributes:
        return False
    reals = [value for value in (*op.operands, *op.results) if is_float(value.type)]
    places = [value for value in op.operands if not is_float(value.type)]
    is_static = all(static_shape(value.type) for value in reals)
    return is_static and all(map(is_activation, reals)) and all(constant_value(value) is not None for value in places)


def _packers(write: Use) -> tuple[list[Operation], list[Use]]:
    """The ops that do nothing but assemble the written value, in an order to run them in, and their operands."""
    ops, sources, pending = [], [], [write]
    for use in pending:
        value = edit.value_of(use)
        if _only_moves(op := edit.producer(value)) and op and len(op.results) == 1 and value.has_one_use():
            ops.append(op)
            pending += [inner for inner in edit.operand_uses(op) if is_float(op.operands[inner.index].type)]
        else:
            sources.append(use)
    return ops[::-1], sources


def _unpackers(read: SSAValue) -> list[Operation]:
    ops, pending = [], [read]
    for value in pending:
        for op in edit.users(value):
            if _only_moves(op) and sum(is_float(operand.type) for operand in op.operands) == 1:
                ops.append(op)
                pending += op.results
    return ops


def _follow_labels(
    sources: list[Use], packers: list[Operation], read: SSAValue, unpackers: list[Operation]
) -> dict[SSAValue, int]:
    """Fill each source with a label, and run just these ops. Returns the source of each result that has only one."""
    types = [edit.value_of(use).type for use in sources]
    function = FuncOp("main", (types, ()))
    block, copies = function.body.block, dict[SSAValue, SSAValue]()
    fed = dict(zip(sources, block.args, strict=True))
    for op in (*packers, *unpackers):
        for operand in op.operands:
            if not is_float(operand.type) and operand not in copies:
                block.add_op(operand.owner.clone(copies))  # pyright: ignore[reportAttributeAccessIssue, reportArgumentType]
        operands = [fed.get(use) or copies[op.operands[use.index]] for use in edit.operand_uses(op)]
        block.add_op(copy := op.clone_without_regions(copies, clone_operands=False))
        copy.operands = operands
        if op is packers[-1]:
            copies[read] = copy.results[0]
    results = [result for op in unpackers for result in op.results]
    block.add_op(ReturnOp(*(copies[result] for result in results)))
    function.update_function_type()

    model = bytes(export_model(ModuleOp([function])))
    [entry] = entries = entries_of(model)
    # No mean of different labels is a label.
    labels = np.exp(np.linspace(1, 2, len(sources), dtype=np.float32)).tolist()
    feeds = {port.name: np.full((1, *port.shape), label) for port, label in zip(entry.inputs, labels, strict=True)}
    outputs = Runner(model, Protocol(entries, {}), "builtin").run(feeds, fresh=True)
    found = {
        result: np.unique(outputs[port.name]).tolist() for result, port in zip(results, entry.outputs, strict=True)
    }
    return {result: labels.index(held[0]) for result, held in found.items() if len(held) == 1 and held[0] in labels}
