"""Sums of a tensor's error by step, in memory that does not grow with the data."""

from typing import NamedTuple

import numpy as np

from qopt.compare.report import Span
from qopt.runtime.objective import decibels, relative_error
from qopt.runtime.ports import Port

_MOST_SPANS = 64


class Steps(NamedTuple):
    """A tensor's elements at consecutive steps, one after the other, and how many each step has."""

    real: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of(port: Port, steps: list[np.ndarray]) -> "Steps":
        stored = np.concatenate(steps, axis=None)
        return Steps(port.decode(stored).astype(np.float64), np.array([step.size for step in steps]))

    def is_like(self, other: "Steps") -> bool:
        return np.array_equal(self.sizes, other.sizes)


class Tally:
    """The energies of signal and error in spans of steps, which double in width as sequences get longer."""

    def __init__(self) -> None:
        self.largest, self.differing, self.count = 0.0, 0, 0
        self._energies = np.zeros((2, _MOST_SPANS))
        self._width, self._steps = 1, 0

    def add(self, start: int, wanted: Steps, got: Steps) -> None:
        """A tensor whose shape depends on its values can differ in size: that counts as losing all of it."""
        error = np.abs(got.real - wanted.real if got.is_like(wanted) else wanted.real)
        error[np.isnan(error)] = np.inf
        self.largest = max(self.largest, float(error.max(initial=0)))
        self.differing += np.count_nonzero(error)
        self.count += error.size
        self._reach(start + len(wanted.sizes))
        filled = np.flatnonzero(wanted.sizes)
        firsts = (wanted.sizes.cumsum() - wanted.sizes)[filled]
        self._add_at(start + filled, np.array([np.add.reduceat(part * part, firsts) for part in (error, wanted.real)]))

    def _reach(self, steps: int) -> None:
        self._steps = max(self._steps, steps)
        while self._steps > self._width * _MOST_SPANS:
            halved = self._energies.reshape(2, -1, 2).sum(2)
            self._energies, self._width = np.hstack([halved, np.zeros_like(halved)]), 2 * self._width

    def _add_at(self, steps: np.ndarray, energies: np.ndarray) -> None:
        for sums, amounts in zip(self._energies, energies, strict=True):
            sums += np.bincount(steps // self._width, amounts, _MOST_SPANS)

    @property
    def noise(self) -> float:
        return float(self._energies[0].sum())

    @property
    def signal(self) -> float:
        return float(self._energies[1].sum())

    @property
    def sqnr(self) -> float:
        return rounded_decibels(self.noise, self.signal)

    def spans(self) -> list[Span]:
        return [
            Span(first, min(first + self._width, self._steps) - 1, rounded_decibels(*both) if any(both) else None)
            for first, both in zip(range(0, self._steps, self._width), self._energies.T.tolist(), strict=False)
        ]


def rounded_decibels(noise: float, signal: float) -> float:
    return round(decibels(relative_error(noise, signal)), 2)
