"""What makes one quantized model better than another."""

import math
from typing import Protocol

import numpy as np


class Objective(Protocol):
    """Judges one output against the float model's. Searches maximise it, and the target applies to it."""

    name: str

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> tuple[float, float]:
        """A loss and the size that it is relative to, for real values shaped [steps, ...].

        Both are summed over the data. Their ratio is the output's error, and figures are that in decibels.
        """
        ...


class SignalToError:
    name = "signal to error"

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> tuple[float, float]:
        error = got - wanted
        return float(np.square(error).sum()), float(np.square(wanted).sum())


def relative_error(loss: float, size: float) -> float:
    """It stays within 200 dB of one, so that JSON can hold it. NaN counts as the worst."""
    ratio = loss / max(size, 1e-30)
    return 1e20 if math.isnan(ratio) else min(max(ratio, 1e-20), 1e20)


def decibels(error: float) -> float:
    """Higher is better."""
    return -10 * math.log10(error)
