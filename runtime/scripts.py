"""The calls that an application makes of a model, written down to be replayed on any form or part of it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.ports import Entry, Port

Output = tuple[str, str]
"""A signature, and one of its outputs."""


class Result(NamedTuple):
    """Stands for an output of one of a script's calls."""

    call: int
    name: str


class Call(NamedTuple):
    signature: str
    inputs: Mapping[str, np.ndarray | Result]
    """State that no call has given yet is left out, and starts at zero."""


Script = list[Call]
"""Calls that follow each other from the initial state."""


class Session:
    """Takes the place of the model for a driver. Nothing runs yet, so a result can only be handed to a later call."""

    def __init__(self, entries: list[Entry], pairs: Mapping[str, str]) -> None:
        self.script: Script = []
        self._entries = {entry.key or "": entry for entry in entries}
        self._pairs = pairs
        self._latest: dict[str, Result] = {}

    def run(self, signature: str, /, **inputs: ArrayLike | Result) -> dict[str, Result]:
        """Calls a signature. State may be left out: it is then what the last call gave, or at first zero."""
        if signature not in self._entries:
            known = suggestion(signature, list(self._entries)) or f"; it has {', '.join(self._entries)}"
            raise QoptError(f"the model has no signature '{signature}'{known}")
        entry, fed = self._entries[signature], {}
        names = [port.name for port in entry.inputs]
        if unknown := inputs.keys() - set(names):
            raise QoptError(f"signature '{signature}' has no input '{min(unknown)}'; it has {', '.join(names)}")
        for port in entry.inputs:
            if port.name in inputs:
                fed[port.name] = self._checked(inputs[port.name], port, signature)
            elif port.name not in self._pairs:
                raise QoptError(f"input '{port.name}' of '{signature}' has no value; give one, or name it as state")
            elif self._pairs[port.name] in self._latest:
                fed[port.name] = self._latest[self._pairs[port.name]]
        results = {port.name: Result(len(self.script), port.name) for port in entry.outputs}
        self.script.append(Call(signature, fed))
        self._latest |= results
        return results

    def _checked(self, value: ArrayLike | Result, port: Port, signature: str) -> np.ndarray | Result:
        where = f"input '{port.name}' of '{signature}'"
        if isinstance(value, Result):
            outputs = self._entries[self.script[value.call].signature].outputs
            shape = next(output.shape for output in outputs if output.name == value.name)
        else:
            value = np.array(value, order="C")
            if not np.can_cast(value.dtype, np.float32 if port.is_real else port.dtype, "same_kind"):
                raise QoptError(f"{where} holds {port.dtype}, but is given {value.dtype}; convert the values")
            if np.isnan(value).any():
                raise QoptError(f"{where} is given NaN; leave that example out")
            value, shape = value.astype(np.float32 if port.is_real else port.dtype), value.shape
        sizes = zip(shape, port.declared_shape, strict=False)
        if len(shape) != len(port.shape) or any(declared not in (size, -1) for size, declared in sizes):
            raise QoptError(f"{where} is {list(port.declared_shape)}, but is given {list(shape)}; reshape the values")
        return value


Driver = Callable[[Session, Any], object]
"""Makes the calls that an application would make for one example of the data."""


def record(driver: Driver, example: Any, entries: list[Entry], pairs: Mapping[str, str]) -> Script:
    session = Session(entries, pairs)
    driver(session, example)
    return session.script


def hand_overs(scripts: list[Script]) -> list[tuple[Output, tuple[str, str]]]:
    """Each output that is given to an input, with that input's signature and name, in the order of first use."""
    found = {
        ((script[source.call].signature, source.name), (call.signature, name)): None
        for script in scripts
        for call in script
        for name, source in call.inputs.items()
        if isinstance(source, Result)
    }
    return list(found)
