"""Arrays in scratch files, which any worker can read, so that memory does not grow with the data."""

import os
from math import prod
from tempfile import mkstemp
from typing import NamedTuple

import numpy as np


class Stored(NamedTuple):
    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def load(self) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            file.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    def view(self) -> np.ndarray:
        """The same, read-only. It takes memory only where it is used, and outlives its file."""
        if not prod(self.shape):
            return self.load()
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape))

    def rows(self, start: int, stop: int) -> "Stored":
        row = self.shape[1:]
        return self._replace(offset=self.offset + start * prod(row) * self.dtype.itemsize, shape=(stop - start, *row))

    def extended(self, other: "Stored") -> "Stored | None":
        """Both as one array, if `other` has rows like these and comes right after them."""
        joined = self._replace(shape=(self.shape[0] + other.shape[0], *self.shape[1:]))
        return joined if joined.rows(self.shape[0], joined.shape[0]) == other else None


class Spool:
    """A new file in `folder`, to which arrays are appended."""

    def __init__(self, folder: str) -> None:
        descriptor, self._path = mkstemp(dir=folder)
        os.close(descriptor)

    def put(self, array: np.ndarray) -> Stored:
        try:
            with open(self._path, "ab") as file:
                stored = Stored(self._path, file.tell(), array.shape, array.dtype)
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        except OSError as error:
            error.filename = self._path
            raise
        return stored
