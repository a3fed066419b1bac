"""Runs a model step by step, with its state carried along. Only workers should, as a runtime may crash."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.engines import RUNTIME_NAMES, Engine, LiteRT, Micro
from qopt.runtime.ports import Entry, Port, has_variable_ops, named_like, read_entries
from qopt.targets.target import Runtime

Stream = dict[str, np.ndarray]
"""Consecutive steps: for each input's name, an array shaped [steps, *input]."""
Outputs = dict[str, list[np.ndarray]]
"""Each output at each step, as stored."""

_ELEMENTS_AT_ONCE = 1 << 19
_MOST_STEPS_AT_ONCE = 4096


class Pair(NamedTuple):
    """State that the caller keeps: what the last of its `outputs` to run gave goes to each of its `inputs`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Schedule(NamedTuple):
    """How a model is meant to be run. It holds for the float model and for every quantized form of it."""

    entries: list[Entry]
    pairs: tuple[Pair, ...] = ()
    scored: tuple[str, ...] = ()
    """The outputs that are results, as opposed to state that only serves to compute them."""
    resets: frozenset[str] = frozenset()
    """The signatures that start a sequence. Any other runs at every step for which it has data."""
    has_variables: bool = True
    """False if no form of the model has any."""

    @property
    def state_ports(self) -> tuple[set[str], set[str]]:
        return {name for p in self.pairs for name in p.inputs}, {name for p in self.pairs for name in p.outputs}

    def steps_at_once(self, outputs: Iterable[Port] | None = None) -> int:
        """How many steps of the data and of these outputs, or else the scored ones, to hold in memory."""
        state_inputs, _ = self.state_ports
        if outputs is None:
            outputs = (port for entry in self.entries for port in entry.outputs if port.name in self.scored)
        ports = [*outputs, *(port for entry in self.entries for port in entry.inputs if port.name not in state_inputs)]
        return min(_ELEMENTS_AT_ONCE // max(sum(prod(port.shape) for port in ports), 1) + 1, _MOST_STEPS_AT_ONCE)


class RuntimeRefusal(QoptError):
    """A runtime would not load or run a model."""


class Runner:
    """Calls the inputs and outputs of `model` what the schedule calls those of the float model."""

    def __init__(self, model: bytes, schedule: Schedule, runtime: Runtime = "xnnpack", lanes: int = 1) -> None:
        """Each port may hold several `lanes` along its first axis, which all get the same data."""
        self._model, self._schedule, self._lanes = model, schedule, lanes
        self._runtime: Runtime = runtime
        original = schedule.entries if lanes == 1 else [entry.in_lanes() for entry in schedule.entries]
        entries = named_like(entries_of(model), original, *schedule.state_ports)
        self.entries = entries[:1] if runtime == "micro" else entries
        self.inputs = {port.name: port for entry in self.entries for port in entry.inputs}
        self.outputs = {port.name: port for entry in self.entries for port in entry.outputs}
        # A model that keeps its state in variables has lost the pairs.
        self.pairs = {name: pair for pair in schedule.pairs for name in pair.inputs if name in self.inputs}
        self._has_variables = schedule.has_variables and has_variable_ops(model)
        self._engine: Engine | None = None
        self._is_fresh = True
        self._state: dict[str, np.ndarray] = {}
        self._shapes: dict[tuple[int, int], tuple[int, ...]] = {}

    def reset(self) -> Engine:
        """Loads the model if need be, and goes back to its initial state."""
        with guarded(self._runtime):
            if self._engine is None or self._has_variables:  # Only a new interpreter resets variables.
                self._engine, self._shapes = self._load(), {}
            else:
                self._engine.reset_fused_state()
        self._state = {name: self.inputs[name].encode(np.zeros(self.inputs[name].shape)) for name in self.pairs}
        self._is_fresh = True
        return self._engine

    def results(self, stream: Stream) -> dict[str, np.ndarray]:
        """The real values of the scored outputs, as [steps, *output], or as one long step if their shapes vary."""
        results = {}
        for name, steps in self.run(stream, self._schedule.scored).items():
            is_uniform = len({step.shape for step in steps}) == 1
            stored = np.array(steps) if is_uniform else np.concatenate(steps, axis=None)[None]
            results[name] = self.outputs[name].decode(stored)
        return results

    def run(self, stream: Stream, outputs: Collection[str] | None = None) -> Outputs:
        """Runs these steps after those so far. Gives the named outputs, or all, of the signatures that ran."""
        feeds = {name: self.inputs[name].encode(steps) for name, steps in stream.items() if name in self.inputs}
        if self._lanes > 1:
            feeds = {name: np.concatenate([steps] * self._lanes, 1) for name, steps in feeds.items()}
        found: Outputs = {}
        engine = self._engine or self.reset()
        resets = [entry for entry in self.entries if entry.key in self._schedule.resets]
        ready = [entry for entry in self.entries if entry not in resets and self._is_fed(entry, feeds)]
        with guarded(self._runtime):
            if self._is_fresh:
                for entry in resets:
                    next(self._steps(engine, entry, feeds, outputs, found))
            self._is_fresh = False
            calls = [self._steps(engine, entry, feeds, outputs, found) for entry in ready]
            for _ in range(len(next(iter(stream.values())))):
                for call in calls:
                    next(call)
        return found

    def _is_fed(self, entry: Entry, feeds: Stream) -> bool:
        return all(port.name in feeds or port.name in self.pairs for port in entry.inputs)

    def _load(self) -> Engine:
        if self._runtime == "micro":
            return Micro(self._model, self.entries[0])
        engine = LiteRT(self._model, self._runtime)
        for entry in self.entries:
            if not _is_resizable(entry.inputs):  # The others wait for data, as they may not run at the declared size.
                engine.allocate(entry.subgraph, {})
        return engine

    def _steps(
        self, engine: Engine, entry: Entry, feeds: Stream, wanted: Collection[str] | None, found: Outputs
    ) -> Iterator[None]:
        """Runs one step of `entry` each time that it is advanced. This is the hot loop of every search."""
        put, invoke, get, subgraph, state = engine.put, engine.invoke, engine.get, entry.subgraph, self._state
        # A step of a scalar input has to be an array too.
        data = [(port.index, map(np.asarray, feeds[port.name])) for port in entry.inputs if port.name not in self.pairs]
        states = [port for port in entry.inputs if port.name in self.pairs]
        kept = [port for port in entry.outputs if wanted is None or port.name in wanted]
        results = [(port.index, found.setdefault(port.name, []).append) for port in kept]
        given = {port.name: port for port in entry.outputs}
        feedback = [
            (given[source], self.inputs[name], given[source].has_type_of(self.inputs[name]))
            for name, pair in self.pairs.items()
            for source in pair.outputs
            if source in given
        ]
        growing = [port for port in states if -1 in port.declared_shape]
        shapes = {port: feeds[port.name].shape[1:] for port in entry.inputs if port not in states}
        self._resize(engine, entry, shapes | {port: state[port.name].shape for port in growing})
        while True:
            if growing:
                self._resize(engine, entry, {port: state[port.name].shape for port in growing})
            for index, steps in data:
                put(index, next(steps), subgraph)
            for port in states:
                put(port.index, state[port.name], subgraph)
            invoke(subgraph)
            for index, append in results:
                append(get(index, subgraph))
            for source, target, is_copy in feedback:
                stored = get(source.index, subgraph)
                state[target.name] = stored if is_copy else target.encode(source.decode(stored))
            yield

    def _resize(self, engine: Engine, entry: Entry, shapes: Mapping[Port, tuple[int, ...]]) -> None:
        wanted = {(entry.subgraph, port.index): shape for port, shape in shapes.items()}
        if _is_resizable(entry.inputs) and not wanted.items() <= self._shapes.items():
            engine.allocate(entry.subgraph, {index: shape for (_, index), shape in wanted.items()})
            self._shapes |= wanted


def _is_resizable(ports: Iterable[Port]) -> bool:
    return any(-1 in port.declared_shape for port in ports)


def entries_of(model: bytes | str) -> list[Entry]:
    with guarded("builtin"):
        return read_entries(model)


@contextmanager
def guarded(runtime: Runtime) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        cause = " ".join((_logged_failure() if runtime == "micro" else "").split() or str(error).split())
        raise RuntimeRefusal(f"{RUNTIME_NAMES[runtime]} cannot run the model: {cause}") from None


def _logged_failure() -> str:
    """TFLite Micro names the op at fault only on standard error, which in a worker is a file."""
    try:
        log = os.pread(2, 1 << 12, max(os.fstat(2).st_size - (1 << 12), 0)).decode(errors="replace")
    except OSError:
        return ""
    failures = re.findall(r"(?:.*\n)?(?:Node \w+ \(number \w+\) failed.*|Didn't find op.*)", log)
    return failures[-1].replace("\n", "; ") if failures else ""
