"""A change of basis between a layer and its input. It keeps their product, and makes both easier to round."""

from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

_STRENGTH, _QUIETEST = 0.5, 1e-4
_LONGEST_RUN = 64


class Basis(NamedTuple):
    """An input's channels are multiplied by `gains`, and then each `run` of them by a Hadamard matrix."""

    gains: np.ndarray
    run: int

    @staticmethod
    def balancing(input_energies: np.ndarray, weight_energies: np.ndarray) -> "Basis":
        """Gives each channel as much of the input's energy as of the weights', and spreads what still stands out.

        A rounding error is about as large in every channel, and meets the other factor, so this makes its effect least.
        """
        inputs, weights = (each / (each.mean() or 1) + _QUIETEST for each in (input_energies, weight_energies))
        gains = (weights / inputs) ** (_STRENGTH / 2)
        gains /= np.exp(np.log(gains).mean())
        return Basis(gains.astype(np.float32), gcd(len(gains), _LONGEST_RUN))

    def of_weights(self, rows: np.ndarray) -> np.ndarray:
        return self._mixed(rows / self.gains)

    def of_moments(self, sums: np.ndarray) -> np.ndarray:
        return self._mixed(self._mixed(sums * self.gains).T * self.gains)

    def _mixed(self, rows: np.ndarray) -> np.ndarray:
        return (rows.reshape(-1, self.run) @ hadamard(self.run)).reshape(rows.shape)


@cache
def hadamard(size: int) -> np.ndarray:
    """Sylvester's matrix for a power of two, scaled to be its own inverse."""
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return (matrix / np.sqrt(size)).astype(np.float32)
