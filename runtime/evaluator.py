"""Measures the error in each output of a model against the float model, each running on its own state."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.dataset import Episode
from qopt.runtime.objective import Objective
from qopt.runtime.runner import Runner, Schedule
from qopt.runtime.storage import Spool, Stored
from qopt.runtime.verdicts import Verdict
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.targets.target import Runtime

Trial = Mapping[Episode, float]
"""Some episodes, each with the weight that it has in the error."""
Errors = dict[str, float]
"""The relative error of each output that ran."""

_Sums = dict[str, np.ndarray]


class _Wanted(NamedTuple):
    """What the float model gives on an episode."""

    streams: list[dict[str, Stored]]
    baselines: dict[str, list[float]]


def whole(episodes: Iterable[Episode]) -> Trial:
    return dict.fromkeys(episodes, 1.0)


class Evaluator:
    """Runs no model twice on the same episode and runtime."""

    def __init__(
        self, workers: Workers, reference: bytes, schedule: Schedule, objective: Objective, runtime: Runtime = "xnnpack"
    ) -> None:
        """`runtime` is what runs the reference."""
        self.workers, self._reference, self.schedule = workers, reference, schedule
        self._runtime: Runtime = runtime
        self.objective = objective.bound_to(schedule.entries, schedule.scored)
        self._wanted: dict[Episode, _Wanted] = {}
        self._sums: dict[tuple[bytes, Runtime], dict[Episode, _Sums]] = {}

    @cached_property
    def plain(self) -> "Evaluator":
        """One that goes by signal to error, for checks that have nothing to do with the user's metric."""
        if not self.objective.metric:
            return self
        return Evaluator(self.workers, self._reference, self.schedule, Objective(), self._runtime)

    def errors(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack") -> Errors:
        return self.start(model, trial, runtime, self.workers.count)()

    def start(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack", workers: int = 1) -> Pending[Errors]:
        errors = self.start_all(model, [trial], runtime, workers)
        return lambda: errors()[0]

    def start_all(
        self, model: bytes, trials: Sequence[Trial], runtime: Runtime = "xnnpack", workers: int = 1
    ) -> Pending[list[Errors]]:
        pending, error = self._start(model, trials, runtime, workers), self.objective.error
        return lambda: [{name: error(name, sums) for name, sums in totals.items()} for totals in pending()]

    def start_verdicts(self, model: bytes, trial: Trial, runtime: Runtime) -> Pending[dict[str, Verdict]]:
        """The true figures, where `start` may give a stand-in."""
        pending = self._start(model, [trial], runtime, self.workers.count)
        return lambda: {name: self.objective.verdict(name, sums) for name, sums in pending()[0].items()}

    def _start(self, model: bytes, trials: Sequence[Trial], runtime: Runtime, workers: int) -> Pending[list[_Sums]]:
        """Shares the episodes out among so many workers, which changes nothing in the result."""
        episodes = dict.fromkeys(episode for trial in trials for episode in trial)
        self._run_reference([episode for episode in episodes if episode not in self._wanted])
        known = self._sums.setdefault((sha256(model).digest(), runtime), {})
        shares = _shared_out([episode for episode in episodes if episode not in known], workers)
        cases = [{episode: self._wanted[episode] for episode in share} for share in shares]
        pending = [self.workers.start(_measure, model, self.schedule, runtime, self.objective, c) for c in cases]

        def wait() -> list[_Sums]:
            for share, sums in zip(shares, wait_all(pending), strict=True):
                known.update(zip(share, sums, strict=True))
            return [_totals(trial, known) for trial in trials]

        return wait

    def _run_reference(self, episodes: list[Episode]) -> None:
        workers, shares = self.workers, _shared_out(episodes, self.workers.count)
        job = self._reference, self.schedule, self._runtime, self.objective, workers.folder
        pending = (workers.start(_record, *job, share) for share in shares)
        for share, outputs in zip(shares, wait_all(pending), strict=True):
            self._wanted.update(zip(share, outputs, strict=True))


def _totals(trial: Trial, known: Mapping[Episode, _Sums]) -> _Sums:
    totals: _Sums = {}
    for episode, weight in trial.items():
        for name, sums in known[episode].items():
            _add(totals, name, weight * sums)
    return totals


def _add(totals: _Sums, name: str, sums: np.ndarray) -> None:
    """An output with no elements at some steps has none of a metric's sums there, and adds nothing."""
    if name not in totals or len(sums) > len(totals[name]):
        totals[name] = sums
    elif len(sums) == len(totals[name]):
        totals[name] = totals[name] + sums


def _shared_out(episodes: list[Episode], count: int) -> list[list[Episode]]:
    """Each goes to the share with the fewest steps so far, the longest first."""
    shares, steps = [[] for _ in episodes[:count]], np.zeros(min(count, len(episodes)))
    for episode in sorted(episodes, key=lambda episode: -episode.steps):
        shares[steps.argmin()].append(episode)
        steps[steps.argmin()] += episode.steps
    return shares


def _record(
    model: bytes, schedule: Schedule, runtime: Runtime, objective: Objective, folder: str, episodes: Sequence[Episode]
) -> list[_Wanted]:
    runner, spool = Runner(model, schedule, runtime), Spool(folder)
    recorded: list[_Wanted] = []
    for episode in episodes:
        recorded.append(wanted := _Wanted([], {}))
        for results in _results(runner, schedule, objective, episode):
            for name, values in results.items():
                if not np.isfinite(values).all():
                    raise QoptError(
                        f"the float model gives NaN or infinity in output {runner.outputs[name]} on this data; "
                        "give data that it is meant for"
                    )
                with _judging(runner, name):
                    wanted.baselines[name] = objective.baseline(name, values.astype(np.float64))
            wanted.streams.append({name: spool.put(values) for name, values in results.items()})
    return recorded


@np.errstate(all="ignore")  # A quantized model may give anything.
def _measure(
    model: bytes, schedule: Schedule, runtime: Runtime, objective: Objective, cases: Mapping[Episode, _Wanted]
) -> list[_Sums]:
    runner = Runner(model, schedule, runtime)
    measured: list[_Sums] = []
    for episode, (streams, baselines) in cases.items():
        measured.append(totals := {})
        for results, stored in zip(_results(runner, schedule, objective, episode), streams, strict=True):
            for name, got in results.items():
                wanted = stored[name].load().astype(np.float64)
                # An output whose shape depends on the values can differ in size: that counts as losing all of it.
                got = got.astype(np.float64) if got.shape == wanted.shape else np.zeros_like(wanted)
                with _judging(runner, name):
                    _add(totals, name, objective.measure(name, wanted, got, baselines[name]))
    return measured


def _results(
    runner: Runner, schedule: Schedule, objective: Objective, episode: Episode
) -> Iterable[dict[str, np.ndarray]]:
    """A piece at a time, so that an episode's length does not matter, unless the objective needs all of it."""
    pieces = map(runner.results, episode.played(runner, schedule.steps_at_once()))
    if not objective.needs_sequences:
        return pieces
    parts: dict[str, list[np.ndarray]] = {}
    for piece in pieces:
        for name, values in piece.items():
            parts.setdefault(name, []).append(values)
    return [{name: _joined(arrays) for name, arrays in parts.items()}]


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """As `Runner.results` does, this makes steps of varying shapes into one long step."""
    is_uniform = len({array.shape[1:] for array in arrays}) == 1
    return np.concatenate(arrays) if is_uniform else np.concatenate(arrays, axis=None)[None]


@contextmanager
def _judging(runner: Runner, output: str) -> Iterator[None]:
    try:
        yield
    except QoptError as error:
        raise QoptError(
            f"the metric cannot judge output {runner.outputs[output]}: {error.message}; "
            "change --metric, or name the outputs that it is for with --metric-output"
        ) from None
