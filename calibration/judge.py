"""Builds plans into integer models, and scores those on a real runtime."""

from hashlib import sha256
from typing import NamedTuple

from qopt.calibration.bench import Bench
from qopt.calibration.engines import Runtime
from qopt.calibration.layout import Layout
from qopt.calibration.lowering import lower
from qopt.calibration.plan import Plan
from qopt.calibration.processes import parallel_map
from qopt.calibration.trial import Trial, decibels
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

    def reaches(self, goal: "Score") -> bool:
        return all(own is None or wanted is None or own >= wanted for own, wanted in zip(self, goal, strict=True))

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
        self._noises: dict[tuple[bytes, Runtime], dict[Trial, float]] = {}

    def rounder(self, layout: Layout) -> WeightRounder:
        if layout not in self._rounders:
            self._rounders[layout] = WeightRounder(layout)
        return self._rounders[layout]

    def __call__(self, plan: Plan, long_stream: Trial | None = None) -> Candidate:
        """Score `plan`, on `long_stream` too if one is given."""
        model = bytes(export_model(lower(plan, self.rounder(plan.layout))))
        return Candidate(plan, self.score(model, self._runtime, long_stream))

    def score(self, model: bytes, runtime: Runtime, long_stream: Trial | None = None) -> Score:
        seen, held_out, long_stream = self.bench.seen, self.bench.held_out, long_stream or self.bench.long_stream
        known = self._noises.setdefault((sha256(model).digest(), runtime), {})
        trials = [trial for trial in (seen, long_stream, held_out) if trial and trial not in known]
        known.update(zip(trials, parallel_map(lambda trial: trial.noise(model, runtime), trials), strict=True))
        return Score(
            decibels(known[seen] + known[held_out], seen.signal + held_out.signal),
            decibels(known[held_out], held_out.signal),
            long_stream and decibels(known[long_stream], long_stream.signal),
        )
