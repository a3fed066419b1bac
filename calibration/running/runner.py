"""Runs a model over sequences, step by step, with its state carried along."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from qopt.calibration.running.engines import RUNTIME_NAMES, Engine, LiteRT, Micro, Runtime, hushed
from qopt.calibration.running.ports import Entry, Port, named_like, read_entries
from qopt.calibration.running.processes import isolated
from qopt.dialects.errors import QoptError

Stream = dict[str, np.ndarray]
"""Consecutive steps: for each input's name, an array shaped [steps, *input]."""


class Protocol(NamedTuple):
    """How a model is meant to be run. It holds for the float model and for every quantized form of it."""

    entries: list[Entry]
    pairs: Mapping[str, str]
    """The output that feeds each state input at the next step."""
    resets: frozenset[str] = frozenset()
    """The signatures that start a sequence. Any other runs at every step for which there is data."""
    has_variables: bool = True
    inferred: tuple[str, ...] = ()
    """The state inputs that the user did not declare."""


class RuntimeRefusal(QoptError):
    """A runtime would not load or run a model."""


class Runner:
    def __init__(
        self, model: bytes, protocol: Protocol, runtime: Runtime = "xnnpack", *, renamed: bool = False
    ) -> None:
        """`renamed` says that the model's inputs and outputs may not have the protocol's names."""
        self._model, self._protocol = model, protocol
        self._runtime: Runtime = runtime
        entries = entries_of(model)
        self.entries = named_like(entries, protocol.entries, protocol.pairs) if renamed else entries
        self.inputs = {port.name: port for entry in self.entries for port in entry.inputs}
        self.outputs = {port.name: port for entry in self.entries for port in entry.outputs}
        # A model that keeps its state in variables has lost the pairs.
        self.pairs = {state: source for state, source in protocol.pairs.items() if state in self.inputs}
        self._engine: Engine | None = None
        self._state: dict[str, np.ndarray] = {}
        self._shapes: dict[tuple[int, int], tuple[int, ...]] = {}

    def results(self, stream: Stream) -> np.ndarray:
        """Run one sequence from the initial state. Return its outputs, state aside, as one vector of real values."""
        outputs = self.run(stream, fresh=True)
        names = sorted(name for name in outputs if name not in self._protocol.pairs.values())
        real = [name for name in names if self.outputs[name].is_real]
        parts = [
            self.outputs[name].decode(np.concatenate(outputs[name], axis=None)) for name in real or names or outputs
        ]
        return np.concatenate([np.zeros(0), *parts])

    def run(self, stream: Stream, *, fresh: bool) -> dict[str, list[np.ndarray]]:
        """Run the steps of `stream`, from the initial state if `fresh`. Return each output at each step, as stored."""
        feeds = {name: self.inputs[name].encode(steps) for name, steps in stream.items()}
        longest = max(map(len, feeds.values()))
        outputs: dict[str, list[np.ndarray]] = {}
        with _guarded(self._runtime):
            engine = self._restart() if fresh or self._engine is None else self._engine
            calls = []
            for entry in sorted(self.entries, key=lambda entry: entry.key not in self._protocol.resets):
                fed = [port for port in entry.inputs if port.name not in self.pairs]
                steps = min((len(feeds.get(port.name, ())) for port in fed), default=longest)
                if steps := int(fresh) if entry.key in self._protocol.resets else steps:
                    calls.append((steps, self._bind(engine, entry, feeds, outputs)))
            for step in range(longest):
                for steps, call in calls:
                    if step < steps:
                        next(call)
        return outputs

    def load(self) -> None:
        """Only load the model and allocate its tensors."""
        with _guarded(self._runtime):
            self._restart()

    def _restart(self) -> Engine:
        if self._engine is None or self._protocol.has_variables:  # Only a new interpreter resets resource variables.
            self._engine, self._shapes = self._load(), {}
        else:
            self._engine.reset_fused_state()
        self._state = {name: (port := self.inputs[name]).encode(np.zeros(port.shape)) for name in self.pairs}
        return self._engine

    def _load(self) -> Engine:
        if self._runtime != "micro":
            engine = LiteRT(self._model, self._runtime)
            for entry in self.entries:
                engine.allocate(entry.subgraph, {})
            return engine
        self.entries = [main] = self.entries[:1]
        return Micro(self._model, [port.index for port in main.inputs], [port.index for port in main.outputs])

    def _bind(
        self, engine: Engine, entry: Entry, feeds: Stream, outputs: dict[str, list[np.ndarray]]
    ) -> Iterator[None]:
        """Run one step of `entry` each time the result is advanced. This is the hot loop of every search."""
        put, invoke, get, subgraph, state = engine.put, engine.invoke, engine.get, entry.subgraph, self._state
        data = [(port.index, iter(feeds[port.name][:, None])) for port in entry.inputs if port.name not in self.pairs]
        states = [port for port in entry.inputs if port.name in self.pairs]
        results = [(port.index, outputs.setdefault(port.name, []).append) for port in entry.outputs]
        feedback = [
            (name, outputs[port.name], port, self.inputs[name])
            for name, source in self.pairs.items()
            for port in entry.outputs
            if port.name == source
        ]
        growing = [port for port in states if -1 in port.declared_shape]
        self._resize(engine, entry, {port: feeds[port.name].shape[1:] for port in entry.inputs if port not in states})
        while True:
            if growing:
                self._resize(engine, entry, {port: state[port.name].shape for port in growing})
            for index, steps in data:
                put(index, next(steps).squeeze(0), subgraph)
            for port in states:
                put(port.index, state[port.name], subgraph)
            invoke(subgraph)
            for index, append in results:
                append(get(index, subgraph))
            for name, history, source, target in feedback:
                same = source.scale == target.scale and source.zero_point == target.zero_point
                state[name] = history[-1] if same else target.encode(source.decode(history[-1]))
            yield

    def _resize(self, engine: Engine, entry: Entry, shapes: dict[Port, tuple[int, ...]]) -> None:
        wanted = {(entry.subgraph, port.index): shape for port, shape in shapes.items()}
        if any(self._shapes.get((entry.subgraph, port.index), port.shape) != shape for port, shape in shapes.items()):
            engine.allocate(entry.subgraph, {index: shape for (_, index), shape in wanted.items()})
            self._shapes |= wanted


def entries_of(model: bytes) -> list[Entry]:
    with _guarded("builtin"):
        return read_entries(model)


def check_loads(model: bytes) -> None:
    isolated(lambda: Runner(model, Protocol(entries_of(model), {}), "builtin").load())


@contextmanager
def _guarded(runtime: Runtime) -> Iterator[None]:
    try:
        with hushed():
            yield
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise RuntimeRefusal(f"{RUNTIME_NAMES[runtime]} cannot run the model: {cause}") from None
