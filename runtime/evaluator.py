"""Measures the error in each output of a model against the float model, each running on its own state."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from hashlib import sha256
from typing import NamedTuple, TypeVar

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.dataset import Episode, chained, total_steps
from qopt.runtime.objective import Objective
from qopt.runtime.pool import Queue
from qopt.runtime.runner import Runner, Schedule
from qopt.runtime.storage import Spool, Stored
from qopt.runtime.verdicts import Verdict
from qopt.runtime.workers import Pending, Workers
from qopt.targets.target import Runtime

Trial = Mapping[Episode, float]
"""Some episodes, each with the weight that it has in the error."""
Errors = dict[str, float]
"""The relative error of each output that ran."""

_Sums = dict[str, np.ndarray]
_Known = dict[Episode, Pending[list[_Sums]]]
"""A model's sums on each episode, by lane."""
_Result = TypeVar("_Result")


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
        self._wanted: dict[Episode, Pending[_Wanted]] = {}
        self._sums: dict[tuple[bytes, Runtime], _Known] = {}

    @cached_property
    def plain(self) -> "Evaluator":
        """One that goes by signal to error, for checks that have nothing to do with the user's metric."""
        if not self.objective.metric:
            return self
        return Evaluator(self.workers, self._reference, self.schedule, Objective(), self._runtime)

    def prepare(self, episodes: Iterable[Episode], queue: Queue = Queue.ANY_WORKER) -> None:
        """Starts to run the reference on these episodes ahead of need, and leaves a core to the caller."""
        self._start_reference(episodes, max(self.workers.count - 1, 1), queue)

    def errors(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack") -> Errors:
        return self.start(model, trial, runtime, self.workers.count)()

    def start(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack", workers: int = 1) -> Pending[Errors]:
        errors = self.start_all(model, [trial], runtime, workers)
        return lambda: errors()[0]

    def start_all(
        self, model: bytes, trials: Sequence[Trial], runtime: Runtime = "xnnpack", workers: int = 1
    ) -> Pending[list[Errors]]:
        errors = self.start_lanes(model, 1, trials, runtime, workers)
        return lambda: errors()[0]

    def start_lanes(
        self, model: bytes, lanes: int, trials: Sequence[Trial], runtime: Runtime = "xnnpack", workers: int = 1
    ) -> Pending[list[list[Errors]]]:
        """For each lane, the errors on each trial. Each port of `model` holds so many tensors along its first axis."""
        known, error = self._start(model, lanes, trials, runtime, workers), self.objective.error
        return lambda: [
            [{name: error(name, sums) for name, sums in _totals(trial, known, lane).items()} for trial in trials]
            for lane in range(lanes)
        ]

    def start_verdicts(self, model: bytes, trial: Trial, runtime: Runtime) -> Pending[dict[str, Verdict]]:
        """The true figures, where `start` may give a stand-in."""
        known = self._start(model, 1, [trial], runtime, self.workers.count)
        return lambda: {name: self.objective.verdict(name, sums) for name, sums in _totals(trial, known, 0).items()}

    def _start(self, model: bytes, lanes: int, trials: Sequence[Trial], runtime: Runtime, workers: int) -> _Known:
        """Shares the episodes out among so many workers, which changes nothing in the result."""
        episodes = [episode for trial in trials for episode in trial]
        self._start_reference(episodes, self.workers.count, Queue.ANY_WORKER)

        def start(share: list[Episode]) -> Pending[list[list[_Sums]]]:
            cases = {episode: self._wanted[episode]() for episode in share}
            queue = Queue.FIRST_WORKER if runtime == "micro" else Queue.ANY_WORKER
            return self.workers.start_in(queue, _measure, model, lanes, self.schedule, runtime, self.objective, cases)

        known = self._sums.setdefault((sha256(model).digest(), runtime), {})
        _start_missing(known, episodes, workers, start)
        return known

    def _start_reference(self, episodes: Iterable[Episode], workers: int, queue: Queue) -> None:
        job = _record, self._reference, self.schedule, self._runtime, self.objective, self.workers.folder
        _start_missing(self._wanted, episodes, workers, lambda share: self.workers.start_in(queue, *job, share))


def _start_missing(
    known: dict[Episode, Pending[_Result]],
    episodes: Iterable[Episode],
    workers: int,
    start: Callable[[list[Episode]], Pending[list[_Result]]],
) -> None:
    """Adds the episodes that are not `known`. `start` takes a share of them, and gives a result for each."""
    for share in _shared_out([episode for episode in dict.fromkeys(episodes) if episode not in known], workers):
        pending = start(share)
        known |= {episode: partial(_nth, pending, index) for index, episode in enumerate(share)}


def _nth(pending: Pending[list[_Result]], index: int) -> _Result:
    return pending()[index]


def _totals(trial: Trial, known: _Known, lane: int) -> _Sums:
    totals: _Sums = {}
    for episode, weight in trial.items():
        for name, sums in known[episode]()[lane].items():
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
    chains = sorted(chained(episodes), key=total_steps, reverse=True)
    shares, steps = [[] for _ in chains[:count]], np.zeros(min(count, len(chains)))
    for chain in chains:
        shares[steps.argmin()] += chain
        steps[steps.argmin()] += total_steps(chain)
    return shares


def _record(
    model: bytes, schedule: Schedule, runtime: Runtime, objective: Objective, folder: str, episodes: Sequence[Episode]
) -> list[_Wanted]:
    runner, spool = Runner(model, schedule, runtime), Spool(folder)
    recorded: list[_Wanted] = []
    for last, episode in zip([None, *episodes], episodes, strict=False):
        recorded.append(wanted := _Wanted([], {}))
        for results in _results(runner, schedule, objective, episode, last):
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
    model: bytes, lanes: int, schedule: Schedule, runtime: Runtime, objective: Objective, cases: dict[Episode, _Wanted]
) -> list[list[_Sums]]:
    runner = Runner(model, schedule, runtime, lanes)
    measured: list[list[_Sums]] = []
    for last, (episode, (streams, baselines)) in zip([None, *cases], cases.items(), strict=False):
        measured.append([{} for _ in range(lanes)])
        for results, stored in zip(_results(runner, schedule, objective, episode, last), streams, strict=True):
            for name, values in results.items():
                wanted = stored[name].load().astype(np.float64)
                by_lane = np.split(values, lanes, 1) if lanes > 1 else [values]
                with _judging(runner, name):
                    for totals, got in zip(measured[-1], by_lane, strict=True):
                        # An output whose shape depends on the values can differ in size: that loses all of it.
                        got = got.astype(np.float64) if got.shape == wanted.shape else np.zeros_like(wanted)
                        _add(totals, name, objective.measure(name, wanted, got, baselines[name]))
    return measured


def _results(
    runner: Runner, schedule: Schedule, objective: Objective, episode: Episode, last: Episode | None
) -> Iterable[dict[str, np.ndarray]]:
    """A piece at a time, so that an episode's length does not matter, unless the objective needs all of it."""
    pieces = map(runner.results, episode.played(runner, schedule.steps_at_once(), last))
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
