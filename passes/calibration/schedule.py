"""Works out how a model is to be run on some data, and marks its state pairs in the IR."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import AssignVariableOp, ReadVariableOp, VarHandleOp, interface
from qopt.formats.flatbuffer import export_model
from qopt.formats.flatbuffer.exporter import Export
from qopt.passes.analysis.dataflow import unread_pairs
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.links import Links
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.analysis.states import STATE, find_states, returned_uses
from qopt.passes.legalize.masks import only_reaches_softmax
from qopt.passes.support import edit
from qopt.runtime.data import Data, DataReader, Piece
from qopt.runtime.ports import Entry
from qopt.runtime.runner import Pair, Schedule, entries_of
from qopt.runtime.state_pairs import CarriersOf, LinkOf, declared_pairs, inferred_pairs, shared_states, state_signs
from qopt.runtime.workers import Workers

_CLEAR_SIGNS = 2
_Places = dict[str, tuple[FuncOp, int]]
"""By a port's name, its function and its position among the inputs or the outputs."""


class Job(NamedTuple):
    """A model as a file, how to run it, and the data to run it on, which can be read once."""

    model: bytes
    schedule: Schedule
    pieces: Iterator[Piece]
    pairs: dict[str, str]
    """The output that feeds each state input."""
    notes: list[str]


def open_job(module: ModuleOp, data: Data, state: Mapping[str, str], workers: Workers) -> Job:
    """Reads only the first piece of the data. `state` adds to the pairs that `module` has marked already."""
    export = export_model(module)
    model = bytes(export)
    entries = workers.run(entries_of, model)
    inputs, outputs = _places(export, entries)
    declared = _marked_pairs(inputs, outputs) | declared_pairs(entries, state)
    arguments = {name: function.args[position] for name, (function, position) in inputs.items()}
    links, carriers = _links(module, arguments, outputs)
    signs = state_signs(entries, carriers)
    masks = [name for name, value in arguments.items() if is_float(value.type) and only_reaches_softmax(value)]
    reader = DataReader(entries, declared, signs, masks)
    pieces = reader.pieces(data)
    first = next(pieces)
    inferred = inferred_pairs(entries, declared, first.stream, links)
    pairs = shared_states(entries, declared | inferred)
    _mark(pairs, inputs, outputs)
    if reader.doubts and find_states(module):
        raise QoptError(min(reader.doubts))
    named = state_signs(entries, lambda _: ())
    if frozen := [port for port in reader.constants if named[port.name]]:
        raise QoptError(
            f"input {min(frozen)} is given once, as a constant is, but it is named like state; leave it out of the "
            "data to have it fed back from zero, or give it for every step"
        )

    schedule = Schedule(entries, pairs, _scored(module, outputs), _resets(module), has_variables(module))
    notes = [
        f"input '{name}' has no data, so it was paired as state with output '{inferred[name]}'" for name in inferred
    ]
    notes += [
        f"{', '.join(map(repr, pair.inputs))} are one state, as they have one name" for pair in pairs if pair.inputs[1:]
    ]
    notes += [
        f"input '{name}' looks like state, but has data, so no output was paired with it; leave that data out if one is"
        for name in first.stream
        if signs[name] >= _CLEAR_SIGNS
    ]
    notes += [f"input {port} is given once, so it has that value at every step" for port in sorted(reader.constants)]
    return Job(model, schedule, _checked(chain([first], pieces), schedule), declared | inferred, notes)


def has_variables(module: ModuleOp) -> bool:
    return any(type(op) is VarHandleOp for op in edit.ops_in(module))


def _places(export: Export, entries: list[Entry]) -> tuple[_Places, _Places]:
    functions = {subgraph: function for function, subgraph in export.subgraphs.items() if interface.is_entry(function)}
    inputs, outputs = {}, {}
    for entry in entries:
        function = functions.get(entry.subgraph) or next(iter(export.subgraphs))
        sides = (inputs, entry.inputs, function.args), (outputs, entry.outputs, interface.returned_values(function))
        for found, ports, values in sides:
            # The first subgraph's ports are in order. Other signatures sort theirs by name.
            positions = {export.tensors[value][1]: position for position, value in enumerate(values)}
            for position, port in enumerate(ports):
                found[port.name] = function, positions.get(port.index, position) if entry.subgraph else position
    return inputs, outputs


def _links(module: ModuleOp, arguments: Mapping[str, SSAValue], outputs: _Places) -> tuple[LinkOf, CarriersOf]:
    links = Links(module, list(arguments.values()))
    returned = {name: interface.returned_values(function)[at] for name, (function, at) in outputs.items()}
    names: dict[SSAValue, list[str]] = {}
    for name, value in returned.items():
        names.setdefault(value, []).append(name)
    return (
        lambda target, source: links.between(arguments[target.name], returned[source.name]),
        lambda target: [name for value in links.carriers(arguments[target.name]) for name in names.get(value, ())],
    )


def _marked_pairs(inputs: _Places, outputs: _Places) -> dict[str, str]:
    functions = {function for function, _ in outputs.values()} | {function for function, _ in inputs.values()}
    taken, given = {f: interface.inputs(f) for f in functions}, {f: interface.outputs(f) for f in functions}
    sources = {given[function][at].attributes.get(STATE): name for name, (function, at) in outputs.items()}
    marks = {name: taken[function][at].attributes.get(STATE) for name, (function, at) in inputs.items()}
    return {name: sources[mark] for name, mark in marks.items() if mark and mark in sources}


def _mark(pairs: tuple[Pair, ...], inputs: _Places, outputs: _Places) -> None:
    """An output that feeds several inputs is one state with all of them."""
    states: dict[str, str] = {}
    taken, given = {}, {}
    for pair in pairs:
        name = next((states[source] for source in pair.outputs if source in states), pair.inputs[0])
        states |= dict.fromkeys(pair.outputs, name)
        taken |= {inputs[port]: StringAttr(name) for port in pair.inputs}
        given |= {outputs[port]: StringAttr(name) for port in pair.outputs}
    sides = (taken, interface.inputs, interface.set_inputs), (given, interface.outputs, interface.set_outputs)
    for marks, get_ports, set_ports in sides:
        ports = {function: get_ports(function) for function in {function for function, _ in marks}}
        for (function, position), name in marks.items():
            ports[function][position].attributes[STATE] = name
        for function, marked in ports.items():
            set_ports(function, marked)


def _scored(module: ModuleOp, outputs: _Places) -> tuple[str, ...]:
    pairs = [state for state in find_states(module) if state.kind == "pair"]
    internal = {use for state in set(pairs) - unread_pairs(module, pairs) for use in state.writes}
    return tuple(name for name, (function, at) in outputs.items() if returned_uses(function)[at] not in internal)


def _resets(module: ModuleOp) -> frozenset[str]:
    """The signatures that take nothing, and assign variables without reading any."""
    keys = set()
    for function in entry_functions(module):
        kinds = set() if function.args else {type(op) for op in reachable_ops(module, [function])}
        if AssignVariableOp in kinds and ReadVariableOp not in kinds:
            keys.update(interface.signature_keys(function))
    return frozenset(keys)


def _checked(pieces: Iterator[Piece], schedule: Schedule) -> Iterator[Piece]:
    """A sequence may leave out a whole signature, but not a part of one, and some sequence has to run each."""
    state_inputs, _ = schedule.state_ports

    def missing(entry: Entry, fed: set[str]) -> list[str]:
        return [str(port) for port in entry.inputs if port.name not in fed and port.name not in state_inputs]

    ever_fed: set[str] = set()
    for piece in pieces:
        fed = set(piece.stream)
        where = f"sequence {piece.sequence}, step {piece.start}"
        if fed_state := fed & state_inputs:
            raise QoptError(
                f"input '{min(fed_state)}', {where}: there is data, but none before; give it for all or none"
            )
        for entry in schedule.entries:
            if any(port.name in fed for port in entry.inputs) and (absent := missing(entry, fed)):
                raise QoptError(f"input {absent[0]}, {where}: there is no data; give it for every step")
        ever_fed |= fed
        yield piece
    for entry in schedule.entries:
        if absent := missing(entry, ever_fed):
            raise QoptError(f"input {absent[0]} of signature '{entry.key}' has no data; add an array for it")
