"""A model's inputs and outputs, as LiteRT sees them."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table

from qopt.dialects.errors import QoptError
from qopt.numerics import dequantize, quantize

ADDED_PREFIX = "qopt/"
"""Starts the names of outputs that are added to look inside a model."""
# From LiteRT's schema: where two fields are in their vtables, and an operator.
_OPERATOR_CODES, _BUILTIN_CODE, _VAR_HANDLE = 6, 10, 142


class Port(NamedTuple):
    """An input or output. `name` is its tensor's, made unique; `alias` is its name in the signature."""

    name: str
    alias: str | None
    index: int  # pyright: ignore[reportIncompatibleMethodOverride]
    shape: tuple[int, ...]
    declared_shape: tuple[int, ...]
    """With -1 for a dimension that may be resized."""
    dtype: np.dtype
    scale: float
    """Zero unless quantized."""
    zero_point: int

    def encode(self, real: np.ndarray) -> np.ndarray:
        if self.scale:
            return quantize(real, np.float32(self.scale), self.zero_point, dtype=self.dtype)
        return real.astype(self.dtype, copy=False)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        return dequantize(stored, np.float32(self.scale), self.zero_point) if self.scale else stored

    def has_type_of(self, other: "Port") -> bool:
        return (self.dtype, self.scale, self.zero_point) == (other.dtype, other.scale, other.zero_point)

    @property
    def label(self) -> str:
        """The name that users know best."""
        return self.alias or self.name

    @property
    def is_real(self) -> bool:
        return bool(self.scale) or self.dtype.kind == "f"

    def __str__(self) -> str:
        return f"'{self.name}'" + (f" ('{self.alias}')" if self.alias not in (None, self.name) else "")


class Entry(NamedTuple):
    """A way to run the model: a signature, or else the first subgraph."""

    key: str | None
    subgraph: int
    inputs: list[Port]
    outputs: list[Port]

    def in_lanes(self) -> "Entry":
        """As it is declared once each port may hold any number of its tensors along the first axis."""
        inputs, outputs = (
            [port._replace(declared_shape=(-1, *port.declared_shape[1:])) for port in ports]
            for ports in (self.inputs, self.outputs)
        )
        return self._replace(inputs=inputs, outputs=outputs)


def read_entries(model: bytes | str) -> list[Entry]:
    """`model` is a file's contents or its path."""
    interpreter = Interpreter(model_path=model) if isinstance(model, str) else Interpreter(model_content=model)
    main = Entry(None, 0, ports_of(interpreter.get_input_details()), ports_of(interpreter.get_output_details()))
    entries = {0: main}
    for key in interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(key)
        sides = runner.get_input_details(), runner.get_output_details()
        inputs, outputs = (ports_of(list(side.values()), list(side)) for side in sides)
        if runner._subgraph_index == 0:  # Signatures sort their names, but this subgraph's own order matters.
            inputs, outputs = _aliased(main.inputs, inputs), _aliased(main.outputs, outputs)
        entries[runner._subgraph_index] = Entry(key, runner._subgraph_index, inputs, outputs)
    seen_inputs, seen_outputs = Counter[str](), Counter[str]()
    return [
        entry._replace(inputs=_unique(entry.inputs, seen_inputs), outputs=_unique(entry.outputs, seen_outputs))
        for _, entry in sorted(entries.items())
    ]


def has_variable_ops(model: bytes) -> bool:
    """LiteRT lists the ops of the first subgraph only, so this reads the file's table of operator codes."""
    root = Table(model, int.from_bytes(model[:4], "little"))
    field = root.Offset(_OPERATOR_CODES)
    places = [root.Vector(field) + 4 * index for index in range(root.VectorLen(field))] if field else []
    return any(Table(model, root.Indirect(at)).GetSlot(_BUILTIN_CODE, 0, Int32Flags) == _VAR_HANDLE for at in places)


def output_labels(entries: list[Entry]) -> dict[str, str]:
    """What to call each output: its name in the signature, unless another has that too."""
    ports = [port for entry in entries for port in entry.outputs]
    counts = Counter(port.label for port in ports)
    return {port.name: port.label if counts[port.label] == 1 else port.name for port in ports}


def named_like(
    entries: list[Entry], original: list[Entry], state_inputs: Collection[str], state_outputs: Collection[str]
) -> list[Entry]:
    """`entries` under the names that `original` uses. State may be missing, as it can move into variables."""
    if len(entries) != len(original):
        raise QoptError(f"the models have {len(original)} and {len(entries)} signatures; give two forms of one model")
    by_key = {entry.key: entry for entry in entries}
    if by_key.keys() == {entry.key for entry in original}:
        entries = [by_key[entry.key] for entry in original]
    return [
        Entry(
            other.key,
            entry.subgraph,
            _like(entry.inputs, other.inputs, state_inputs, "inputs"),
            _like(entry.outputs, other.outputs, state_outputs, "outputs"),
        )
        for entry, other in zip(entries, original, strict=True)
    ]


def _like(ports: list[Port], original: list[Port], optional: Collection[str], side: str) -> list[Port]:
    """Match by signature name, else by tensor name, else by position. A converter may shuffle numbered tensor names."""
    added = [port for port in ports if port.name.startswith(ADDED_PREFIX)]
    ports = [port for port in ports if not port.name.startswith(ADDED_PREFIX)]
    for field in ("alias", "name"):
        known = {getattr(port, field): port for port in original if getattr(port, field) is not None}
        if all(getattr(port, field) in known for port in ports):
            matches = [known[getattr(port, field)] for port in ports]
            break
    else:
        matches = [port for port in original if len(ports) == len(original) or port.name not in optional]
    is_whole = all(port in matches or port.name in optional for port in original)
    if not is_whole or len(ports) != len(matches) or not all(map(_may_be_one_shape, ports, matches)):
        first, second = (", ".join(f"{port} {list(port.shape)}" for port in both) for both in (original, ports))
        raise QoptError(f"the models' {side} differ: {first} against {second}; give two forms of one model")
    return [port._replace(name=match.name) for port, match in zip(ports, matches, strict=True)] + added


def _may_be_one_shape(port: Port, other: Port) -> bool:
    sizes = zip(port.declared_shape, other.declared_shape, strict=False)
    return len(port.shape) == len(other.shape) and all(one == two or -1 in (one, two) for one, two in sizes)


def ports_of(details: list[dict[str, Any]], aliases: list[str] | None = None) -> list[Port]:
    return [
        Port(
            detail["name"],
            alias,
            detail["index"],
            tuple(detail["shape"].tolist()),
            tuple(detail["shape_signature"].tolist()),
            np.dtype(detail["dtype"]),
            *_quantization(detail),
        )
        for detail, alias in zip(details, aliases or [None] * len(details), strict=True)
    ]


def _quantization(detail: dict[str, Any]) -> tuple[float, int]:
    return detail["quantization"] if np.dtype(detail["dtype"]).kind in "iu" else (0.0, 0)


def _aliased(ports: list[Port], in_signature: list[Port]) -> list[Port]:
    aliases = {port.index: port.alias for port in in_signature}
    return [port._replace(alias=aliases.get(port.index)) for port in ports]


def _unique(ports: list[Port], seen: Counter[str]) -> list[Port]:
    result = []
    for port in ports:
        seen[port.name] += 1
        result.append(port if seen[port.name] == 1 else port._replace(name=f"{port.name}#{seen[port.name]}"))
    return result
