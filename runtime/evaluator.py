"""Measures the error in each output of a model against the float model, each running on its own state."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.dataset import Episode
from qopt.runtime.objective import Objective, relative_error
from qopt.runtime.runner import Runner, Schedule
from qopt.runtime.storage import Spool, Stored
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.targets.target import Runtime

Trial = Mapping[Episode, float]
"""Some episodes, each with the weight that it has in the error."""
Errors = dict[str, float]
"""The relative error of each output that ran."""

_Outputs = list[dict[str, Stored]]
"""What the float model gives for each stream of an episode."""
_Losses = dict[str, np.ndarray]


def whole(episodes: Iterable[Episode]) -> Trial:
    return dict.fromkeys(episodes, 1.0)


class Evaluator:
    """Runs no model twice on the same episode and runtime."""

    def __init__(self, workers: Workers, reference: bytes, schedule: Schedule, objective: Objective) -> None:
        self.workers, self._reference, self.schedule, self._objective = workers, reference, schedule, objective
        self._wanted: dict[Episode, _Outputs] = {}
        self._losses: dict[tuple[bytes, Runtime], dict[Episode, _Losses]] = {}

    def errors(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack") -> Errors:
        return self.start(model, trial, runtime, self.workers.count)()

    def start(self, model: bytes, trial: Trial, runtime: Runtime = "xnnpack", workers: int = 1) -> Pending[Errors]:
        errors = self.start_all(model, [trial], runtime, workers)
        return lambda: errors()[0]

    def start_all(
        self, model: bytes, trials: Sequence[Trial], runtime: Runtime = "xnnpack", workers: int = 1
    ) -> Pending[list[Errors]]:
        """Shares the episodes out among so many workers, which changes nothing in the result."""
        episodes = dict.fromkeys(episode for trial in trials for episode in trial)
        self._run_reference([episode for episode in episodes if episode not in self._wanted])
        known = self._losses.setdefault((sha256(model).digest(), runtime), {})
        shares = _shared_out([episode for episode in episodes if episode not in known], workers)
        cases = [{episode: self._wanted[episode] for episode in share} for share in shares]
        pending = [self.workers.start(_measure, model, self.schedule, runtime, self._objective, c) for c in cases]

        def wait() -> list[Errors]:
            for share, losses in zip(shares, wait_all(pending), strict=True):
                known.update(zip(share, losses, strict=True))
            return [_errors(trial, known) for trial in trials]

        return wait

    def _run_reference(self, episodes: list[Episode]) -> None:
        workers, shares = self.workers, _shared_out(episodes, self.workers.count)
        pending = (workers.start(_record, self._reference, self.schedule, share, workers.folder) for share in shares)
        for share, outputs in zip(shares, wait_all(pending), strict=True):
            self._wanted.update(zip(share, outputs, strict=True))


def _errors(trial: Trial, losses: Mapping[Episode, _Losses]) -> Errors:
    totals: _Losses = {}
    for episode, weight in trial.items():
        for name, sums in losses[episode].items():
            totals[name] = totals.get(name, 0) + weight * sums
    return {name: relative_error(*sums.tolist()) for name, sums in totals.items()}


def _shared_out(episodes: list[Episode], count: int) -> list[list[Episode]]:
    """Each goes to the share with the fewest steps so far, the longest first."""
    shares, steps = [[] for _ in episodes[:count]], np.zeros(min(count, len(episodes)))
    for episode in sorted(episodes, key=lambda episode: -episode.steps):
        shares[steps.argmin()].append(episode)
        steps[steps.argmin()] += episode.steps
    return shares


def _record(model: bytes, schedule: Schedule, episodes: Sequence[Episode], folder: str) -> list[_Outputs]:
    runner, spool = Runner(model, schedule), Spool(folder)
    recorded: list[_Outputs] = []
    for episode in episodes:
        recorded.append([])
        for stream in episode.played(runner, schedule.steps_at_once()):
            results = runner.results(stream)
            for name, values in results.items():
                if not np.isfinite(values).all():
                    raise QoptError(
                        f"the float model gives NaN or infinity in output {runner.outputs[name]} on this data; "
                        "give data that it is meant for"
                    )
            recorded[-1].append({name: spool.put(values) for name, values in results.items()})
    return recorded


@np.errstate(all="ignore")  # A quantized model may give anything.
def _measure(
    model: bytes, schedule: Schedule, runtime: Runtime, objective: Objective, cases: Mapping[Episode, _Outputs]
) -> list[_Losses]:
    runner = Runner(model, schedule, runtime)
    measured: list[_Losses] = []
    for episode, outputs in cases.items():
        measured.append(losses := {})
        for stream, stored in zip(episode.played(runner, schedule.steps_at_once()), outputs, strict=True):
            for name, got in runner.results(stream).items():
                wanted = stored[name].load().astype(np.float64)
                # An output whose shape depends on the values can differ in size: that counts as losing all of it.
                got = got.astype(np.float64) if got.shape == wanted.shape else np.zeros_like(wanted)
                losses[name] = losses.get(name, 0) + np.array(objective.measure(wanted, got))
    return measured
