"""Gathers statistics from the extra outputs of a tapped model, in memory that does not grow with the data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import accumulate, chain
from math import prod
from typing import NamedTuple

import numpy as np

from qopt.runtime.dataset import Episode, chained, total_steps
from qopt.runtime.runner import Outputs, Runner, Schedule
from qopt.runtime.storage import Spool, Stored
from qopt.runtime.workers import Pending, Workers
from qopt.targets.target import Runtime

UNUSED_ROW = np.float32(np.inf)
_FOLDS, _MOST_FOLDED_ELEMENTS = 8, 1 << 23
_SAMPLED_ELEMENTS, _MOST_SAMPLES = 1 << 23, 4096
# Three keeps clear of the periods that models have, such as a loop of four steps.
_THINNING = 3


class Column(NamedTuple):
    """A tensor's part of a row. `shape` is the whole tensor's, or else its trailing static dimensions."""

    shape: tuple[int, ...]
    is_sampled: bool = False
    only_extremes: bool = False
    is_digest: bool = False
    """Whether this is two rows with each channel's extremes, and then any of the tensor's own."""


class Tap(NamedTuple):
    """Outputs that all give rows of these columns, the sampled ones first.

    A loop body or a branch runs any number of times in a step, so its tap `is_summary`: two rows with the least and
    the greatest of all, and then the last few rows as they were, or `UNUSED_ROW`.
    """

    outputs: list[str]
    columns: list[Column]
    is_summary: bool

    @property
    def width(self) -> int:
        return sum(prod(column.shape) for column in self.columns)

    @property
    def sampled_width(self) -> int:
        return sum(prod(column.shape) for column in self.columns if column.is_sampled)


class Peak(NamedTuple):
    """Where a tensor was largest, and by what factor that passes its usual peak."""

    excess: float
    episode: Episode
    step: int


@dataclass
class Statistics:
    """What a tensor held: each element's extremes in each of a few folds of the data, and perhaps some whole values."""

    least: np.ndarray
    greatest: np.ndarray
    samples: np.ndarray | None = None
    peak: Peak | None = None
    """None if the tensor was never computed."""

    @property
    def range(self) -> tuple[float, float]:
        """From the least to the greatest of all, widened to hold zero."""
        return float(self.least.min(initial=0)), float(self.greatest.max(initial=0))

    def mapped(self, centre: np.ndarray, gain: np.ndarray) -> "Statistics":
        """Those of `(x - centre) * gain`, for a positive gain."""
        if not centre.any() and (gain == 1).all():
            return self
        samples = None if self.samples is None else (self.samples - centre) * gain
        return Statistics((self.least - centre) * gain, (self.greatest - centre) * gain, samples, self.peak)

    def merged(self, other: "Statistics") -> "Statistics":
        """With the extremes of more data, as one more fold. The samples stay these, if there are any."""
        if self.peak is None or other.peak is None:
            return self if self.peak else other
        least = np.concatenate([self.least, other.least.min(0, keepdims=True)])
        greatest = np.concatenate([self.greatest, other.greatest.max(0, keepdims=True)])
        own, theirs = (max(map(abs, part.range)) for part in (self, other))
        peak = self.peak if own >= theirs else other.peak._replace(excess=self.peak.excess * theirs / (own or theirs))
        return replace(self, least=least, greatest=greatest, peak=peak)


class TapRecord(NamedTuple):
    """What one tap showed, as it comes from a worker."""

    least: np.ndarray
    greatest: np.ndarray
    samples: Stored
    peaks: list[Peak | None]

    def statistics(self, tap: Tap) -> list[Statistics]:
        """For each column."""
        found, start, samples = [], 0, self.samples.view()
        for column, peak in zip(tap.columns, self.peaks, strict=True):
            part = slice(start, start + prod(column.shape))
            start = part.stop
            least, greatest = (side[:, part].reshape(-1, *column.shape) for side in (self.least, self.greatest))
            if column.only_extremes:
                found.append(Statistics(least.min(1), greatest.max(1), None, peak))
            elif column.is_sampled and len(samples):
                values = samples[:, part].reshape(-1, *column.shape)
                found.append(Statistics(least, greatest, values[:, 2:] if column.is_digest else values, peak))
            else:
                found.append(Statistics(least, greatest, None, peak))
        return found


class Observer:
    """Runs no tapped model twice on the same data, as a second search would have it do."""

    def __init__(self, workers: Workers, schedule: Schedule) -> None:
        self._workers, self._schedule = workers, schedule._replace(has_variables=True)  # The taps of loops use some.
        self._started: dict[Hashable, Pending[list[list[TapRecord]]]] = {}

    def start(
        self, model: bytes, runtime: Runtime, taps: list[Tap], parts: Sequence[list[Episode]]
    ) -> Pending[list[list[TapRecord]]]:
        """What each tap shows on each part of the data."""
        columns = tuple(tuple(tap.columns) for tap in taps)
        key = sha256(model).digest(), columns, *map(tuple, parts)
        if key not in self._started:
            schedule, workers = self._schedule, self._workers
            self._started[key] = workers.start(_observe, model, schedule, runtime, taps, parts, workers.folder)
        return self._started[key]


def _observe(
    model: bytes, schedule: Schedule, runtime: Runtime, taps: list[Tap], parts: Sequence[list[Episode]], folder: str
) -> list[list[TapRecord]]:
    runner, names = Runner(model, schedule, runtime), {name for tap in taps for name in tap.outputs}
    most_steps = schedule.steps_at_once([runner.outputs[name] for name in names])
    watchers = [_Watcher(taps, part, is_regular=len(schedule.entries) == 1) for part in parts]
    watcher_of = {episode: watcher for watcher, part in zip(watchers, parts, strict=True) for episode in part}
    last = None
    for episode in chain.from_iterable(chained(watcher_of)):
        watcher, step = watcher_of[episode], 0
        for stream in episode.played(runner, min(most_steps, watcher.longest_stretch), last):
            watcher.add(runner.run(stream, names), episode, step)
            step += len(next(iter(stream.values())))
        last = episode
    spool = Spool(folder)
    return [[accumulator.record(spool) for accumulator in watcher.accumulators] for watcher in watchers]


class _Watcher:
    """Deals some episodes into folds. A fold is made of whole episodes, or of stretches if there is only one."""

    def __init__(self, taps: list[Tap], episodes: list[Episode], is_regular: bool) -> None:
        """Every signature of a regular model runs at every step."""
        sampled_width, width = sum(tap.sampled_width for tap in taps), max(sum(tap.width for tap in taps), 1)
        capacity = min(max(_SAMPLED_ELEMENTS // max(sampled_width, 1), 3), _MOST_SAMPLES)
        self._folds = min(max(_MOST_FOLDED_ELEMENTS // width, 1), _FOLDS) if sampled_width else 1
        self._fold, self._is_alone, steps = 0, len(episodes) == 1, total_steps(episodes)
        self.longest_stretch = steps // _FOLDS + 1 if self._is_alone else steps
        self.accumulators = [
            _Accumulator(tap, capacity, self._folds, steps if is_regular and not tap.is_summary else 0) for tap in taps
        ]

    def add(self, outputs: Outputs, episode: Episode, first_step: int) -> None:
        self._fold += first_step == 0 or self._is_alone
        for accumulator in self.accumulators:
            for name in accumulator.tap.outputs:
                if name in outputs:
                    accumulator.add(outputs[name], self._fold % self._folds, episode, first_step)


class _Accumulator:
    """The extremes of all rows, where each column peaks, and the sampled columns of evenly spaced rows."""

    def __init__(self, tap: Tap, capacity: int, folds: int, least_rows: int) -> None:
        self.tap = tap
        self._least = np.full((folds, tap.width), np.inf, np.float32)
        self._greatest = np.full((folds, tap.width), -np.inf, np.float32)
        self._samples = np.empty((capacity, tap.sampled_width), np.float32)
        self._kept, self._stride, self._count = 0, 1, 0
        while least_rows > capacity * self._stride:  # These rows would only be thinned out later.
            self._stride *= _THINNING
        self._edges = list(accumulate((prod(column.shape) for column in tap.columns), initial=0))
        self._peaks, self._peak_sums = np.full(len(tap.columns), -1.0), np.zeros(len(tap.columns))
        self._places: dict[int, tuple[Episode, int]] = {}
        self._batches = 0

    def add(self, steps: list[np.ndarray], fold: int, episode: Episode, first_step: int) -> None:
        rows = extremes = np.concatenate(steps)
        if self.tap.is_summary:
            summaries = rows.reshape(len(steps), -1, rows.shape[1])
            extremes = summaries[:, :2].reshape(-1, rows.shape[1])
            rows = summaries[:, 2:][summaries[:, 2:, 0] != UNUSED_ROW]
        if not len(rows):
            return
        least, greatest = extremes.min(0), extremes.max(0)
        if not np.isfinite([least.min(), greatest.max()]).all():  # A mask may hold -inf, which no range can.
            extremes = np.where(np.isfinite(extremes), extremes, 0)
            least, greatest = extremes.min(0), extremes.max(0)
        np.minimum(self._least[fold], least, out=self._least[fold])
        np.maximum(self._greatest[fold], greatest, out=self._greatest[fold])

        sizes = np.maximum(-least, greatest)
        peaks = np.maximum.reduceat(sizes, self._edges[:-1])
        for column in np.flatnonzero(peaks > self._peaks).tolist():
            element = self._edges[column] + sizes[self._edges[column] : self._edges[column + 1]].argmax()
            row = int(abs(extremes[:, element]).argmax())
            self._places[column] = episode, first_step + row * len(steps) // len(extremes)
        self._peaks, self._peak_sums = np.maximum(self._peaks, peaks), self._peak_sums + peaks
        self._batches += 1
        if self._samples.size:
            self._sample(rows[:, : self._samples.shape[1]])

    def _sample(self, rows: np.ndarray) -> None:
        while self._kept + len(chosen := rows[-self._count % self._stride :: self._stride]) > len(self._samples):
            thinned = self._samples[: self._kept : _THINNING].copy()
            self._samples[: len(thinned)], self._kept, self._stride = thinned, len(thinned), _THINNING * self._stride
        self._samples[self._kept : self._kept + len(chosen)] = chosen
        self._kept += len(chosen)
        self._count += len(rows)

    def record(self, spool: Spool) -> TapRecord:
        samples = spool.put(self._samples[: self._kept])
        if not self._batches:
            zeros = np.zeros_like(self._least[:1])
            return TapRecord(zeros, zeros, samples, [None] * len(self.tap.columns))
        used = np.isfinite(self._least[:, 0])
        excesses = self._peaks * self._batches / np.maximum(self._peak_sums, 1e-30)
        peaks: list[Peak | None] = [Peak(excess, *self._places[n]) for n, excess in enumerate(excesses.tolist())]
        return TapRecord(self._least[used], self._greatest[used], samples, peaks)
