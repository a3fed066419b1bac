"""Builds plans into integer models, and scores those on a real runtime."""

from hashlib import sha256
from typing import NamedTuple

from qopt.calibration.bench import Bench
from qopt.calibration.engines import Runtime
from qopt.calibration.layout import Layout
from qopt.calibration.lowering import lower
from qopt.calibration.plan import Plan
from qopt.calibration.trial import decibels
from qopt.calibration.weights import WeightRounder
from qopt.formats.flatbuffer import export_model


class Score(NamedTuple):
    """Output signal to error ratios, in dB."""

    overall: float
    held_out: float
    long_stream: float | None = None

    @property
    def assured(self) -> float:
        """What is set against the user's target."""
        return self.overall if self.long_stream is None else min(self.overall, self.long_stream)

    @property
    def worst(self) -> float:
        """What widths are chosen by. The cheapest that just reach the target would miss it on new data half the time."""
        return min(self.assured, self.held_out)

    @property
    def merit(self) -> float:
        """What plans are ranked by. Held-out data is honest but scarce, so it counts for half."""
        return (self.assured + self.held_out) / 2


class Candidate(NamedTuple):
    plan: Plan
    score: Score


class Judge:
    def __init__(self, bench: Bench, runtime: Runtime) -> None:
        self.bench, self._runtime = bench, runtime
        self._rounders: dict[Layout, WeightRounder] = {}
        self._scores: dict[tuple[bytes, Runtime], Score] = {}

    def rounder(self, layout: Layout) -> WeightRounder:
        if layout not in self._rounders:
            self._rounders[layout] = WeightRounder(layout)
        return self._rounders[layout]

    def __call__(self, plan: Plan) -> Candidate:
        return Candidate(plan, self.score(bytes(export_model(lower(plan, self.rounder(plan.layout)))), self._runtime))

    def score(self, model: bytes, runtime: Runtime) -> Score:
        if (key := (sha256(model).digest(), runtime)) not in self._scores:
            self._scores[key] = self._measure(model, runtime)
        return self._scores[key]

    def _measure(self, model: bytes, runtime: Runtime) -> Score:
        seen, held_out, long_stream = self.bench.seen, self.bench.held_out, self.bench.long_stream
        seen_noise, held_out_noise = seen.noise(model, runtime), held_out.noise(model, runtime)
        return Score(
            decibels(seen_noise + held_out_noise, seen.signal + held_out.signal),
            decibels(held_out_noise, held_out.signal),
            long_stream and long_stream.sqnr(model, runtime),
        )
