"""Runs each signature of a model once on zeros, which shows whether a runtime takes it. Only workers should."""

import numpy as np

from qopt.runtime.engines import Engine, LiteRT, Micro
from qopt.runtime.ports import Entry
from qopt.runtime.runner import entries_of, guarded
from qopt.targets.target import Runtime

_Tensor = tuple[int, int]
"""A subgraph, and an index in it."""


def run_on_blanks(model: bytes | str, runtime: Runtime) -> None:
    """`model` is a file's contents or, for LiteRT, its path."""
    entries = entries_of(model)
    with guarded(runtime):
        if runtime == "micro":
            assert isinstance(model, bytes)
            _run(Micro(model, entries[0]), entries[:1])
        else:
            _run(LiteRT(model, runtime), entries)


def tensors_on_blanks(
    model: bytes, shaped: list[_Tensor], valued: list[_Tensor]
) -> tuple[list[tuple[int, ...]], list[np.ndarray]]:
    """The shapes of some tensors and the values of others, after such a run."""
    entries = entries_of(model)
    with guarded("builtin"):
        _run(engine := LiteRT(model, "builtin", keeps_tensors=True), entries)
        shapes = [engine.shape(index, subgraph) for subgraph, index in shaped]
        return shapes, [engine.get(index, subgraph) for subgraph, index in valued]


def _run(engine: Engine, entries: list[Entry]) -> None:
    for entry in entries:
        engine.allocate(entry.subgraph, {})
    for entry in entries:
        for port in entry.inputs:
            engine.put(port.index, port.encode(np.zeros(port.shape, np.float32)), entry.subgraph)
        engine.invoke(entry.subgraph)
