"""The second moments of a layer's input, summed a batch of rows at a time."""

from typing import NamedTuple

import numpy as np

_BATCH = 1024
# A transformer's first token can be ten thousand times larger than the rest. It must count, but not drown them.
_MOST_NORM = 8


class Moments(NamedTuple):
    sums: np.ndarray
    """Of the products of each two channels."""
    rows: int

    def merged(self, other: "Moments | None") -> "Moments":
        return self if other is None else Moments(self.sums + other.sums, self.rows + other.rows)

    def save(self, path: str) -> "SavedMoments":
        np.save(path, self.sums)
        return SavedMoments(path, self.rows)


class SavedMoments(NamedTuple):
    """Those of all of a model's layers can take as much memory as its weights, so they wait in files."""

    path: str
    rows: int

    def load(self) -> Moments:
        return Moments(np.load(self.path), self.rows)


class Rows:
    def __init__(self) -> None:
        self._waiting: list[np.ndarray] = []
        self._moments: Moments | None = None

    def add(self, arrays: list[np.ndarray]) -> None:
        """The last axis of each is that of the channels."""
        self._waiting += [array.reshape(-1, array.shape[-1]) for array in arrays]
        if sum(map(len, self._waiting)) >= _BATCH:
            self._reduce()

    def moments(self) -> Moments | None:
        if self._waiting:
            self._reduce()
        return self._moments

    def _reduce(self) -> None:
        rows, self._waiting = np.concatenate(self._waiting), []
        norms = np.linalg.norm(rows, axis=1)
        if norms.any():
            most = _MOST_NORM * np.median(norms[norms > 0])
            rows *= (most / np.maximum(norms, most))[:, None]
        self._moments = Moments(rows.T @ rows, len(rows)).merged(self._moments)
