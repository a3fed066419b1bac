"""What goes into firmware files."""

import re
from math import prod
from typing import NamedTuple

import numpy as np


class Port(NamedTuple):
    """An input or output. real = scale * (stored - zero_point); both are None unless it is quantized."""

    name: str
    type: str
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def c_type(self) -> str:
        return {"float32": "float", "bool": "uint8_t"}.get(self.type, f"{self.type}_t")


class Step(NamedTuple):
    """The stored values of one invocation, by position."""

    inputs: list[np.ndarray]
    outputs: list[np.ndarray]


class Firmware(NamedTuple):
    model: bytes
    arena_bytes: int
    operators: list[str]
    variable_count: int
    inputs: list[Port]
    outputs: list[Port]
    state: dict[int, int]
    """For each input that is state, the output that feeds it."""
    golden: list[Step]
    """The first steps from a fresh start."""

    @property
    def fed(self) -> list[int]:
        return [index for index in range(len(self.inputs)) if index not in self.state]

    @property
    def checked(self) -> list[int]:
        """The outputs that are not state, or else all."""
        indices = range(len(self.outputs))
        return [index for index in indices if index not in self.state.values()] or list(indices)


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def literal(value: float) -> str:
    """A number as C spells it."""
    if isinstance(value, float):
        return f"{np.float32(np.nan_to_num(np.float32(value))):.8e}f"
    return str(value)
