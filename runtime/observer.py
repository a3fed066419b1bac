"""Gathers statistics from the extra outputs of a tapped model, in memory that does not grow with the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from qopt.runtime.dataset import Episode
from qopt.runtime.runner import Runner, Schedule
from qopt.runtime.storage import Spool, Stored
from qopt.targets.target import Runtime

UNUSED_ROW = np.float32(np.inf)
_FOLDS, _MOST_FOLDED_ELEMENTS = 8, 1 << 23
_SAMPLED_ELEMENTS, _MOST_SAMPLES = 1 << 23, 4096


class Column(NamedTuple):
    """A tensor's part of a row. `shape` is the whole tensor's, or else its trailing static dimensions."""

    shape: tuple[int, ...]
    is_sampled: bool = False
    only_extremes: bool = False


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
        found, start, samples = [], 0, self.samples.load()
        for column, peak in zip(tap.columns, self.peaks, strict=True):
            part = slice(start, start + prod(column.shape))
            start = part.stop
            least, greatest = (side[:, part].reshape(-1, *column.shape) for side in (self.least, self.greatest))
            if column.only_extremes:
                found.append(Statistics(least.min(1), greatest.max(1), None, peak))
            elif column.is_sampled and len(samples):
                found.append(Statistics(least, greatest, samples[:, part].reshape(-1, *column.shape), peak))
            else:
                found.append(Statistics(least, greatest, None, peak))
        return found


def observe(
    model: bytes, schedule: Schedule, runtime: Runtime, taps: list[Tap], episodes: Sequence[Episode], folder: str
) -> list[TapRecord]:
    sampled_width, width = sum(tap.sampled_width for tap in taps), max(sum(tap.width for tap in taps), 1)
    capacity = min(max(_SAMPLED_ELEMENTS // max(sampled_width, 1), 3), _MOST_SAMPLES)
    folds = min(max(_MOST_FOLDED_ELEMENTS // width, 1), _FOLDS) if sampled_width else 1
    accumulators = [_Accumulator(tap, capacity, folds) for tap in taps]
    runner, names = Runner(model, schedule, runtime), {name for tap in taps for name in tap.outputs}
    ports, fold = [runner.outputs[name] for name in names], 0
    for episode in episodes:
        step = 0
        # A fold is made of whole episodes, or of stretches if there is only one.
        most_steps = episode.steps if len(episodes) > 1 else episode.steps // _FOLDS + 1
        for stream in episode.played(runner, min(schedule.steps_at_once(ports), most_steps)):
            outputs, steps = runner.run(stream, names), len(next(iter(stream.values())))
            fold += step == 0 or len(episodes) == 1
            for accumulator in accumulators:
                for name in accumulator.tap.outputs:
                    if name in outputs:
                        accumulator.add(outputs[name], fold % folds, episode, step)
            step += steps
    spool = Spool(folder)
    return [accumulator.record(spool) for accumulator in accumulators]


class _Accumulator:
    """The extremes of all rows, where each column peaks, and the sampled columns of evenly spaced rows."""

    def __init__(self, tap: Tap, capacity: int, folds: int) -> None:
        self.tap = tap
        self._least = np.full((folds, tap.width), np.inf, np.float32)
        self._greatest = np.full((folds, tap.width), -np.inf, np.float32)
        self._samples = np.empty((capacity, tap.sampled_width), np.float32)
        self._kept, self._stride, self._count = 0, 1, 0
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
            # Thinning by three keeps clear of the periods that models have, such as a loop of four steps.
            thinned = self._samples[: self._kept : 3].copy()
            self._samples[: len(thinned)], self._kept, self._stride = thinned, len(thinned), 3 * self._stride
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
