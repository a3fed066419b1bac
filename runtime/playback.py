"""Replays scripts on a model file, or on a stage of one. Only workers should, as a runtime may crash."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.engines import load_interpreter
from qopt.runtime.ports import ADDED_PREFIX, Port, ports_of
from qopt.runtime.runner import guarded
from qopt.runtime.scripts import Call, Output, Result, Script
from qopt.targets.target import Runtime

RESET = f"{ADDED_PREFIX}reset"
"""Starts the names of the signatures by which a stage gives its variables their first values."""


class Stored(NamedTuple):
    """What an output gave."""

    array: np.ndarray
    port: Port

    @property
    def real(self) -> np.ndarray:
        return self.port.decode(self.array)


Values = dict[Result, Stored]


class _Signature(NamedTuple):
    run: Any
    inputs: list[Port]
    outputs: list[Port]


class Player:
    """With `reloads`, each script gets a new interpreter, as nothing else resets a whole model's variables."""

    def __init__(self, path: str, runtime: Runtime = "xnnpack", reloads: bool = False) -> None:
        self._path, self._reloads = path, reloads
        self._runtime: Runtime = runtime
        self._signatures: dict[str, _Signature] = {}

    def play(
        self, script: Script, wanted: Collection[Output], carried: Values | None = None, **extra: np.ndarray
    ) -> Values:
        """The wanted outputs of each call. A stage takes what earlier ones gave from `carried`, and has only some of
        the signatures. `extra` has the same value of an added input for every call.
        """
        self._reset()
        values, found = dict(carried or {}), {}
        last_uses = {source: number for number, call in enumerate(script) for source in _results_in(call)}
        for number, call in enumerate(script):
            if call.signature not in self._signatures:
                continue
            run, inputs, outputs = self._signatures[call.signature]
            given = {**call.inputs, **extra}
            feeds = {port.name: _feed(port, given, values, number) for port in inputs}
            with guarded(self._runtime):
                arrays = run(**feeds)
            for source in _results_in(call):
                if last_uses[source] == number:
                    values.pop(source, None)
            for port in outputs:
                result, stored = Result(number, port.name), Stored(arrays[port.name], port)
                if result in last_uses:
                    values[result] = stored
                if (call.signature, port.name) in wanted:
                    found[result] = stored
        return found

    def run_on_blanks(self, but: Collection[str] = ()) -> None:
        self._reset()
        for key, (run, inputs, _) in self._signatures.items():
            if key not in but:
                with guarded(self._runtime):
                    run(**{port.name: np.zeros(port.shape, port.dtype) for port in inputs})

    def _reset(self) -> None:
        with guarded(self._runtime):
            if self._reloads or not self._signatures:
                self._signatures.clear()
                self._interpreter = load_interpreter(self._path, self._runtime)
                for key in self._interpreter.get_signature_list():
                    run = self._interpreter.get_signature_runner(key)
                    sides = run.get_input_details(), run.get_output_details()
                    self._signatures[key] = _Signature(run, *map(_named_ports, sides))
            self._interpreter.reset_all_variables()
            for key, signature in self._signatures.items():
                if key.startswith(RESET):
                    signature.run()


def _named_ports(details: dict[str, Any]) -> list[Port]:
    return [port._replace(name=name) for name, port in zip(details, ports_of(list(details.values())), strict=True)]


def _results_in(call: Call) -> list[Result]:
    return [source for source in call.inputs.values() if isinstance(source, Result)]


def _feed(port: Port, given: Mapping[str, np.ndarray | Result], values: Values, call: int) -> np.ndarray:
    source = given.get(port.name, Result(call, port.name) if port.name.startswith(ADDED_PREFIX) else None)
    if not isinstance(source, Result):
        return port.encode(np.zeros(port.shape) if source is None else source)
    if source not in values:
        raise QoptError(f"the model has no output '{source.name}' for input {port}; give two forms of one model")
    stored = values[source]
    return stored.array if stored.port.has_type_of(port) else port.encode(stored.real)
