"""Measures a model's output error against the float model, each running on its own state."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qopt.calibration.running.engines import Runtime
from qopt.calibration.running.recording import length
from qopt.calibration.running.runner import Protocol, Runner, Stream
from qopt.dialects.errors import QoptError

_FLOOR = 1e-30


def decibels(noise: float, signal: float) -> float:
    """The signal to error ratio of two energies. It stays within 200 dB of zero, so JSON can hold it."""
    ratio = max(signal, _FLOOR) / noise if noise > 0 else math.inf
    return 10 * math.log10(min(max(ratio, 1e-20), 1e20))


class _Case(NamedTuple):
    stream: Stream
    wanted: np.ndarray
    weight: float = 1.0


class Trial:
    """Some streams, and what the float model makes of them."""

    def __init__(self, protocol: Protocol, cases: Sequence[_Case]) -> None:
        self.protocol, self._cases = protocol, cases
        self.streams = [case.stream for case in cases]
        self.steps = sum(map(length, self.streams))
        self.signal = sum(weight * float(wanted @ wanted) for _, wanted, weight in cases)

    @staticmethod
    def of(model: bytes, protocol: Protocol, streams: Sequence[Stream]) -> "Trial":
        runner = Runner(model, protocol)
        cases = [_Case(stream, runner.results(stream)) for stream in streams]
        if not all(np.isfinite(case.wanted).all() for case in cases):
            raise QoptError("the float model gives NaN or infinity on this data; give data that it is meant for")
        return Trial(protocol, cases)

    def weighted(self, signal: float) -> "Trial":
        """This trial, counted as if its outputs had this much energy."""
        factor = signal / self.signal if signal and self.signal else 1.0
        return Trial(self.protocol, [case._replace(weight=case.weight * factor) for case in self._cases])

    def __add__(self, other: "Trial") -> "Trial":
        return Trial(self.protocol, [*self._cases, *other._cases])

    def noise(self, model: bytes, runtime: Runtime = "xnnpack") -> float:
        """The energy of the error in the outputs of `model`."""
        runner, total = Runner(model, self.protocol, runtime), 0.0
        for stream, wanted, weight in self._cases:
            got = runner.results(stream)
            # An output whose shape depends on the values can differ in size: that counts as losing all of it.
            error = got - wanted if got.shape == wanted.shape else wanted
            total += weight * float(error @ error)
        return total if math.isfinite(total) else math.inf

    def sqnr(self, model: bytes, runtime: Runtime = "xnnpack") -> float:
        return decibels(self.noise(model, runtime), self.signal)
