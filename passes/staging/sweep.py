"""Runs scripts through all the stages of a model in turn, and gathers what is seen on the way."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from tempfile import mkdtemp
from typing import NamedTuple, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from qopt.formats.files import save_in
from qopt.numerics.moments import SavedMoments
from qopt.passes.staging.stages import Stages
from qopt.runtime.language import gives_logits
from qopt.runtime.playback import Values
from qopt.runtime.progress import Progress
from qopt.runtime.scripts import Output, Script, hand_overs
from qopt.runtime.survey import Extremes, Findings, Run, Watch, only, saved_path, survey, widen
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.targets.target import Runtime

# Not the number of cores, as sums would then differ from machine to machine.
_SHARES = 2

Prepared = TypeVar("Prepared")


def in_turn(count: int, prepare: Callable[[int], Prepared], start: Callable[[Prepared], Pending[None]]) -> None:
    """Runs so many stages, and prepares each while the workers are busy with the one before."""
    prepared = prepare(0)
    for following in range(1, count + 1):
        finish = start(prepared)
        if following < count:
            prepared = prepare(following)
        finish()


class Wanted(NamedTuple):
    saved: Collection[Output | SSAValue]
    """Of the scripts that are judged. The rest are of those that are watched."""
    ranged: Sequence[SSAValue] = ()
    pooled: Mapping[SSAValue, int] = {}
    """The inputs of layers, each with the number of the moments that it counts towards."""


class _Prepared(NamedTuple):
    judged_path: str
    watched_path: str
    """The stage without the results that only judged scripts need. A language model's head is much of its time."""
    watch: Watch
    scripts: list[Script]


class Sweep:
    """Runs when it is made. It takes statistics of the `watched` scripts, and saves what the `judged` ones give."""

    def __init__(
        self,
        stages: Stages,
        watched: list[Script],
        judged: list[Script],
        wanted: Wanted,
        workers: Workers,
        progress: Progress,
        runtime: Runtime = "xnnpack",
    ) -> None:
        self._stages, self._wanted, self._workers, self._progress = stages, wanted, workers, progress
        self._runtime: Runtime = runtime
        self._scripts, self._judged = [*judged, *watched], len(judged)
        self._carried: list[Values] = [{} for _ in self._scripts]
        self._handed_over = {output for output, _ in hand_overs(self._scripts)}
        self._folder = mkdtemp(dir=workers.folder)
        self._saved = {item: os.path.join(self._folder, str(number)) for number, item in enumerate(wanted.saved)}
        self._numbers = {value: number for number, value in enumerate(wanted.ranged)}
        self._extremes: Extremes = {}
        self.moments: dict[int, SavedMoments] = {}
        in_turn(len(stages), self._prepare, self._start)

    @property
    def extremes(self) -> dict[SSAValue, tuple[np.ndarray, np.ndarray]]:
        """The least and the greatest that each element of a value was."""
        return {self._wanted.ranged[number]: ends for number, ends in self._extremes.items()}

    def files_of(self, item: Output | SSAValue) -> list[str | None]:
        """For each judged script, the array of what an output or a value was at each call, if there was one."""
        paths = (saved_path(self._saved[item], number) for number in range(self._judged))
        return [path if os.path.exists(path) else None for path in paths]

    def _prepare(self, number: int) -> _Prepared:
        pooled = self._wanted.pooled
        stage = self._stages.extract(number, {*pooled, *self._numbers, *self._saved})
        given = {output: output for output in stage.outputs} | stage.taps
        watch = Watch(
            stage.handed_on,
            {output: pooled[value] for output, value in stage.taps.items() if value in pooled},
            {output: self._numbers[value] for output, value in stage.taps.items() if value in self._numbers},
            {output: self._saved[item] for output, item in given.items() if item in self._saved},
        )
        judged_path = watched_path = save_in(self._workers.folder, stage.module)
        results = {output for output in stage.outputs if output in watch.saved or gives_logits(output[1])}
        unread = results - {*stage.taps, *self._handed_over}
        if unread and len(self._scripts) > self._judged:
            watched_path = save_in(self._workers.folder, stage.without(unread))
        return _Prepared(judged_path, watched_path, watch, list(map(stage.part_of, self._scripts)))

    def _start(self, prepared: _Prepared) -> Pending[None]:
        judged_path, watched_path, watch, scripts = prepared
        shares: dict[tuple[str, int], dict[int, Run]] = defaultdict(dict)
        for at, script in enumerate(scripts):
            is_watched = at >= self._judged
            path = watched_path if is_watched else judged_path
            shares[path, at % _SHARES][at] = Run(script, self._carried[at], is_watched)
        pending = [self._workers.start(survey, path, self._runtime, runs, watch) for (path, _), runs in shares.items()]

        def finish() -> None:
            self._gather(wait_all(pending), watch)
            for path in {judged_path, watched_path}:
                os.unlink(path)
            self._progress.advance(1)

        return finish

    def _gather(self, shares: list[Findings], watch: Watch) -> None:
        moments = {pool: self.moments[pool].load() for pool in watch.moments.values() if pool in self.moments}
        for findings in shares:
            for at, carried in findings.carried.items():
                self._carried[at] = only(self._carried[at] | carried, self._scripts[at], watch.handed_on)
            for number, (low, high) in findings.extremes.items():
                widen(self._extremes, number, low, high)
            moments |= {pool: found.merged(moments.get(pool)) for pool, found in findings.moments.items()}
        self.moments |= {pool: found.save(f"{self._folder}/moments-{pool}.npy") for pool, found in moments.items()}
