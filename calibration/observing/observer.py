"""Watches a float model's tensors as it runs, in memory that does not grow with the data."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.calibration.observing.taps import UNUSED_ROW, Tap, tap
from qopt.calibration.running.runner import Protocol, Runner, Stream

_ELEMENTS_AT_ONCE = 1 << 19
_FOLDS, _MOST_FOLDED_ELEMENTS = 8, 1 << 23
_SAMPLED_ELEMENTS, _MOST_SAMPLES = 1 << 23, 4096


@dataclass
class Seen:
    """What a tensor held: each element's extremes in each of a few folds of the data, and perhaps some whole values."""

    least: np.ndarray
    greatest: np.ndarray
    samples: np.ndarray | None = None

    @property
    def range(self) -> tuple[float, float]:
        """From the least to the greatest of all, widened to hold zero."""
        return float(self.least.min(initial=0)), float(self.greatest.max(initial=0))

    def mapped(self, centre: np.ndarray, gain: np.ndarray) -> "Seen":
        """What would have been seen of `(x - centre) * gain`, for a positive gain."""
        if not centre.any() and (gain == 1).all():
            return self
        samples = None if self.samples is None else (self.samples - centre) * gain
        return Seen((self.least - centre) * gain, (self.greatest - centre) * gain, samples)


Observations = dict[SSAValue, Seen]


class _Accumulator:
    """The extremes of all rows, and the sampled columns, which come first, of evenly spaced ones."""

    def __init__(self, source: Tap, sampled: Collection[SSAValue], capacity: int, folds: int) -> None:
        self.tap, self._sampled = source, sampled
        self._least, self._greatest = (np.full((folds, _width(source)), end, np.float32) for end in (np.inf, -np.inf))
        self._samples = np.empty((capacity, _width(source, sampled)), np.float32)
        self._kept, self._stride, self._count = 0, 1, 0

    def add(self, steps: list[np.ndarray], fold: int) -> None:
        rows = extremes = np.concatenate(steps)
        if self.tap.is_summary:
            summaries = rows.reshape(len(steps), -1, rows.shape[1])
            extremes = summaries[:, :2].reshape(-1, rows.shape[1])
            rows = summaries[:, 2:][summaries[:, 2:, 0] != UNUSED_ROW]
        if len(extremes):
            self._widen(extremes, fold % len(self._least))
        if self._samples.size:
            self._sample(rows[:, : self._samples.shape[1]])

    def _widen(self, rows: np.ndarray, fold: int) -> None:
        least, greatest = rows.min(0), rows.max(0)
        if not np.isfinite([least.min(), greatest.max()]).all():  # A mask may hold -inf, which no range can.
            return self._widen(np.where(np.isfinite(rows), rows, 0), fold)
        np.minimum(self._least[fold], least, out=self._least[fold])
        np.maximum(self._greatest[fold], greatest, out=self._greatest[fold])

    def _sample(self, rows: np.ndarray) -> None:
        while self._kept + len(chosen := rows[-self._count % self._stride :: self._stride]) > len(self._samples):
            # Thinning by three keeps clear of the periods that models have, such as a loop of four steps.
            thinned = self._samples[: self._kept : 3].copy()
            self._samples[: len(thinned)], self._kept, self._stride = thinned, len(thinned), 3 * self._stride
        self._samples[self._kept : self._kept + len(chosen)] = chosen
        self._kept += len(chosen)
        self._count += len(rows)

    def observations(self) -> Observations:
        used = np.isfinite(self._least[:, 0])
        # A branch that was never taken counts as zero.
        extremes = [side[used] if used.any() else np.zeros_like(side[:1]) for side in (self._least, self._greatest)]
        found, start = {}, 0
        for value, shape, only_extremes in self.tap.columns:
            span = slice(start, start := start + prod(shape))
            least, greatest = (side[:, span].reshape(-1, *shape) for side in extremes)
            if only_extremes:
                found[value] = Seen(least.min(1), greatest.max(1))
            else:
                samples = self._samples[: self._kept, span] if value in self._sampled and self._kept else None
                found[value] = Seen(least, greatest, None if samples is None else samples.reshape(-1, *shape))
        return found


class Observer:
    """Runs `module` and notes the extremes of `values`, and samples of those in `sampled`."""

    def __init__(
        self, module: ModuleOp, protocol: Protocol, values: Iterable[SSAValue], sampled: Collection[SSAValue] = ()
    ) -> None:
        tapped = tap(module, sorted(values, key=lambda value: value not in sampled))
        has_variables = protocol.has_variables or any(source.is_summary for source in tapped.taps)
        runtime = "builtin" if tapped.order_matters else "xnnpack"
        self._runner = Runner(tapped.model, protocol._replace(has_variables=has_variables), runtime)
        sampled_width = sum(_width(source, sampled) for source in tapped.taps)
        capacity = min(max(_SAMPLED_ELEMENTS // max(sampled_width, 1), 3), _MOST_SAMPLES)
        width = max(sum(map(_width, tapped.taps)), 1)
        folds = min(max(_MOST_FOLDED_ELEMENTS // width, 1), _FOLDS) if sampled else 1
        self._accumulators = [_Accumulator(source, sampled, capacity, folds) for source in tapped.taps]
        self._steps_at_once = max(_ELEMENTS_AT_ONCE // width, 1)
        self._sequences, self._fold = 0, 0

    def watch(self, stream: Stream, *, fresh: bool) -> None:
        """Run these steps, from the initial state if `fresh`."""
        self._sequences += fresh
        for start in range(0, max(map(len, stream.values())), self._steps_at_once):
            part = {name: steps[start : start + self._steps_at_once] for name, steps in stream.items()}
            outputs = self._runner.run(part, fresh=fresh and not start)
            # A fold is made of whole sequences, or of stretches if there may be only one.
            self._fold += (fresh and not start) or self._sequences == 1
            for accumulator in self._accumulators:
                for name in accumulator.tap.outputs:
                    if outputs.get(name):
                        accumulator.add(outputs[name], self._fold)

    def observations(self) -> Observations:
        return {value: seen for part in self._accumulators for value, seen in part.observations().items()}


def _width(source: Tap, among: Collection[SSAValue] | None = None) -> int:
    return sum(prod(column.shape) for column in source.columns if among is None or column.value in among)
