"""Works out how a model is to be run on some data."""

from collections.abc import Iterator, Mapping
from itertools import chain

from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.running.data import Data, DataReader, Piece
from qopt.calibration.running.ports import Entry
from qopt.calibration.running.runner import Protocol, entries_of
from qopt.calibration.running.state_pairs import declared_pairs, inferred_pairs
from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import AssignVariableOp, ReadVariableOp, VarHandleOp, interface
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.support import edit


def open_data(module: ModuleOp, model: bytes, data: Data, state: Mapping[str, str]) -> tuple[Protocol, Iterator[Piece]]:
    """The protocol for `model`, which is `module` as a file, and the data to run it on, which is read only once."""
    entries = entries_of(model)
    declared = declared_pairs(entries, state)
    pieces = DataReader(entries, declared).pieces(data)
    first = next(pieces)
    inferred = inferred_pairs(entries, declared, first.stream)
    protocol = Protocol(entries, declared | inferred, _resets(module), has_variables(module), tuple(inferred))
    return protocol, _checked(chain([first], pieces), protocol)


def has_variables(module: ModuleOp) -> bool:
    return any(type(op) is VarHandleOp for op in edit.ops_in(module))


def _resets(module: ModuleOp) -> frozenset[str]:
    """The signatures that take nothing, and assign variables without reading any."""
    keys = set()
    for function in entry_functions(module):
        kinds = set() if function.args else {type(op) for op in reachable_ops(module, [function])}
        if AssignVariableOp in kinds and ReadVariableOp not in kinds:
            keys.update(interface.signature_keys(function))
    return frozenset(keys)


def _checked(pieces: Iterator[Piece], protocol: Protocol) -> Iterator[Piece]:
    """A sequence may leave out a whole signature, but not a part of one, and some sequence has to run each."""

    def missing(entry: Entry, fed: set[str]) -> list[str]:
        return [str(port) for port in entry.inputs if port.name not in fed and port.name not in protocol.pairs]

    ever_fed: set[str] = set()
    for piece in pieces:
        fed = set(piece.stream)
        where = f"sequence {piece.sequence}, step {piece.start}"
        if fed_state := fed.intersection(protocol.pairs):
            raise QoptError(
                f"input '{min(fed_state)}', {where}: there is data, but none before; give it for all or none"
            )
        for entry in protocol.entries:
            if any(port.name in fed for port in entry.inputs) and (absent := missing(entry, fed)):
                raise QoptError(f"input {absent[0]}, {where}: there is no data; give it for every step")
        ever_fed |= fed
        yield piece
    for entry in protocol.entries:
        if absent := missing(entry, ever_fed):
            raise QoptError(f"input {absent[0]} of signature '{entry.key}' has no data; add an array for it")
