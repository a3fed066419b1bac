"""A bounded, evenly spread part of the data, kept so that choices can be tried on it again and again."""

from collections.abc import Sequence

import numpy as np

from qopt.calibration.running.data import Piece
from qopt.calibration.running.runner import Stream

_MOST_BYTES, _MOST_STEPS = 1 << 24, 1 << 14
_LEAST_WINDOWS = 4


def length(stream: Stream) -> int:
    return max(map(len, stream.values()))


def cut(stream: Stream, start: int, stop: int) -> Stream:
    return {name: steps[start:stop] for name, steps in stream.items()}


def joined(streams: Sequence[Stream]) -> Stream:
    """One after the other, with no reset between them."""
    names = dict.fromkeys(name for stream in streams for name in stream)
    return {name: np.concatenate([stream[name] for stream in streams if name in stream]) for name in names}


class Recording:
    """Keeps whole sequences, or windows of those that are too long; every second, fourth and so on as they pile up."""

    def __init__(self) -> None:
        self.sequences = 0
        self.steps = 0
        self._windows: list[list[Stream]] = []
        self._sizes: list[float] = []
        self._total = 0.0
        self._count, self._stride = 0, 1
        self._open_size, self._open_shapes = 0.0, {}

    def add(self, piece: Piece) -> None:
        self.sequences += piece.start == 0
        self.steps += piece.steps
        size = max(sum(steps.nbytes for steps in piece.stream.values()) / _MOST_BYTES, piece.steps / _MOST_STEPS)
        shapes = {name: steps.shape[1:] for name, steps in piece.stream.items()}
        reshaped = any(self._open_shapes.get(name, shape) != shape for name, shape in shapes.items())
        if piece.start == 0 or reshaped or self._open_size >= 1 / _LEAST_WINDOWS:
            self._start_window()
        self._open_size += size
        self._open_shapes = shapes
        if (self._count - 1) % self._stride == 0:
            self._windows[-1].append(piece.stream)
            self._sizes[-1] += size
            self._total += size

    def _start_window(self) -> None:
        if self._total > 1 and len(self._windows) >= _LEAST_WINDOWS:
            self._windows, self._sizes, self._stride = self._windows[::2], self._sizes[::2], 2 * self._stride
            self._total = sum(self._sizes)
        if self._count % self._stride == 0:
            self._windows.append([])
            self._sizes.append(0.0)
        self._count += 1
        self._open_size = 0.0

    def streams(self) -> list[Stream]:
        return [joined(window) for window in self._windows]
