"""Straight lines from each element of a state to the float model's, which undo qopt's rescaling of that state."""

import numpy as np

from qopt.compare.tally import Steps

_LEAST_STEPS = 8
_FLAT = 1e-9


class GainFit:
    """The sums from which any such lines can be fitted or judged."""

    def __init__(self) -> None:
        self._sums = np.zeros((5, 0))
        self._steps, self._has_one_size = 0, True

    def add(self, wanted: Steps, got: Steps) -> None:
        size = self._sums.shape[1] or int(wanted.sizes[0])
        self._has_one_size &= bool(size and (wanted.sizes == size).all())
        if self._has_one_size:
            x, y = got.real.reshape(-1, size), wanted.real.reshape(-1, size)
            products = [np.einsum("se,se->e", *factors) for factors in ((x, x), (x, y), (y, y))]
            self._sums = np.array([x.sum(0), y.sum(0), *products]) + (self._sums if self._steps else 0)
            self._steps += len(x)

    @property
    def is_usable(self) -> bool:
        return self._has_one_size and self._steps >= _LEAST_STEPS

    def lines(self) -> np.ndarray:
        """The best gain and offset for each element. They are NaN for one that never varied."""
        x, y, xx, xy, _ = self._sums / self._steps
        gains = np.divide(xy - x * y, xx - x * x, out=np.full_like(x, np.nan), where=xx - x * x > _FLAT * xx)
        return np.array([gains, y - gains * x])

    def noise(self, lines: np.ndarray) -> float:
        """The error's energy under `lines`. An element that has none gets its own best, or else its mean."""
        x, y, xx, xy, yy = self._sums
        for fallback in (self.lines(), np.array([np.zeros_like(y), y / self._steps])):
            lines = np.where(np.isnan(lines), fallback, lines)
        a, b = lines
        return float(np.maximum(a * a * xx + 2 * a * (b * x - xy) + b * (b * self._steps - 2 * y) + yy, 0).sum())
