"""Builds plans into integer models, and scores those on a real runtime."""

from hashlib import sha256
from typing import NamedTuple

from qopt.calibration.choosing.bench import Bench
from qopt.calibration.lowering.pipeline import lower
from qopt.calibration.lowering.weights import WeightRounder
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.plan import Plan
from qopt.calibration.running.engines import Runtime
from qopt.calibration.running.processes import parallel_map
from qopt.calibration.running.trial import Trial, decibels
from qopt.formats.flatbuffer import export_model

_CLOSE_DB = 2.5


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
    model: bytes
    score: Score


class Judge:
    """Plans are scored on the first of `runtimes`, which should be the fastest."""

    def __init__(self, bench: Bench, runtimes: list[Runtime]) -> None:
        self.bench, self._runtimes = bench, runtimes
        self._rounders: dict[Layout, WeightRounder] = {}
        self._noises: dict[tuple[bytes, Runtime], dict[Trial, float]] = {}

    def rounder(self, layout: Layout) -> WeightRounder:
        if layout not in self._rounders:
            self._rounders[layout] = WeightRounder(layout)
        return self._rounders[layout]

    def __call__(self, plan: Plan, long_stream: Trial | None = None) -> Candidate:
        """Score `plan`, on `long_stream` too if one is given."""
        model = bytes(export_model(lower(plan, self.rounder(plan.layout))))
        return Candidate(plan, model, self.score(model, self._runtimes[0], long_stream))

    def prefers(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether `candidate` is at least as good, on the worst of the runtimes if the two are close."""
        lead = candidate.score.assured - other.score.assured
        if 0 <= lead < _CLOSE_DB:
            own, theirs = (min(self.score(c.model, r).assured for r in self._runtimes) for c in (candidate, other))
            lead = own - theirs
        return lead >= 0 and candidate.score.merit >= other.score.merit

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
