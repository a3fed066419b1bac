"""What makes one quantized model better than another, and what makes it good enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.metrics import Metric
from qopt.runtime.ports import Entry, output_labels
from qopt.runtime.verdicts import Verdict

STRICT_DB, LENIENT_DB = 20.0, 10.0
"""The default floor where widths may be chosen to reach it, and where they are fixed."""
# Of the plain error, the share that steers the search where a metric is blind, as it is far from a cutoff.
_TIE_BREAKER = 0.01


@dataclass(frozen=True)
class Objective:
    """Each output's signal to error ratio or, for those that `metric` applies to, that instead.

    A search knows only errors, which add up, and a floor in dB. So a metric's loss is scaled to be as far from the
    floor as its figure is from its target.
    """

    floor: float = STRICT_DB
    metric: Metric | None = None
    target: float | None = None
    """In the metric's unit. None is its default."""
    is_strict: bool = True
    """Which default that is."""
    outputs: Sequence[str] = ()
    """Those that the metric applies to, if not all."""
    keeps_floor: bool = False
    """Whether they need their signal to error ratio to reach the floor as well, whatever the metric."""

    def __post_init__(self) -> None:
        if isinstance(self.outputs, str):
            object.__setattr__(self, "outputs", (self.outputs,))
        if self.metric is None and (self.target is not None or self.outputs):
            raise QoptError(
                "--metric-target and --metric-output need a --metric other than sqnr, whose floor is "
                "--target-sqnr when quantizing and --min-sqnr when comparing"
            )
        if self.metric and self.target is not None:
            low, high = self.metric.bounds
            if not (math.isfinite(self.target) and low <= self.target <= high):
                wanted = "a finite number" if math.isinf(low) else f"a number from {low:g} to {high:g}"
                raise QoptError(f"the target for {self.metric.name} cannot be {self.target:g}; give {wanted}")

    @property
    def needs_sequences(self) -> bool:
        return self.metric is not None and self.metric.needs_sequences

    @property
    def needs_floor(self) -> bool:
        """Whether the signal to error ratio of every output has to reach the floor."""
        return self.metric is None or self.keeps_floor or self.metric.keeps_floor

    def bound_to(self, entries: list[Entry], scored: tuple[str, ...]) -> "Objective":
        """With `outputs` under their tensors' names."""
        ports = [port for entry in entries for port in entry.outputs if port.name in scored]
        for name in self.outputs:
            if not any(name in (port.name, port.alias) for port in ports):
                labels = [output_labels(entries)[port.name] for port in ports]
                hint = suggestion(name, labels) or f"; use {' or '.join(map(repr, labels))}"
                raise QoptError(f"the model has no result '{name}' for the metric{hint}")
        return replace(self, outputs=tuple(port.name for port in ports if {port.name, port.alias} & {*self.outputs}))

    def metric_of(self, output: str) -> Metric | None:
        return self.metric if not self.outputs or output in self.outputs else None

    def baseline(self, output: str, wanted: np.ndarray) -> list[float]:
        metric = self.metric_of(output)
        return metric.baseline(wanted) if metric and wanted.size else []

    def measure(self, output: str, wanted: np.ndarray, got: np.ndarray, baseline: list[float]) -> np.ndarray:
        """Sums that add up over the data: the energies of the error and the signal, and then the metric's."""
        sums = energies(wanted, got)
        if (metric := self.metric_of(output)) and wanted.size:
            # The sum of energies is NaN if any value is, which `error` and `verdict` count as the worst.
            return np.array([*sums, *metric.settle(metric.measure(wanted, np.nan_to_num(got)), baseline)])
        return np.array(sums)

    def error(self, output: str, sums: np.ndarray) -> float:
        """What a search makes small."""
        plain, metric, own = relative_error(*sums[:2]), self.metric_of(output), sums[2:]
        if metric is None or not own.size:
            return plain
        if not np.isfinite(sums).all():
            return relative_error(math.nan, 1)
        scaled = metric.smooth_excess(own, self._target(metric, own)) * 10 ** (-self.floor / 10)
        return relative_error(scaled + (1 if self.needs_floor else _TIE_BREAKER) * plain, 1)

    def verdict(self, output: str, sums: np.ndarray) -> Verdict:
        sqnr, metric, own = decibels(relative_error(*sums[:2])), self.metric_of(output), sums[2:]
        if metric and not np.isfinite(sums).all():
            return Verdict(sqnr, sqnr, margin=-math.inf)
        if metric is None or not own.size or (figure := metric.figure(own)) is None:
            return Verdict(sqnr, sqnr)
        target = self._target(metric, own)
        margin = decibels(relative_error(metric.excess(own, figure, target), 1))
        margin = max(margin, 0) if metric.reaches(own, figure, target) else min(margin, -0.01)
        score = min(self.floor + margin, sqnr) if self.needs_floor else self.floor + margin
        return Verdict(score, sqnr, figure, target, margin)

    def _target(self, metric: Metric, sums: np.ndarray) -> float:
        return metric.default_target(sums, self.is_strict) if self.target is None else self.target


def energies(wanted: np.ndarray, got: np.ndarray) -> tuple[float, float]:
    """Of the error, and of the signal."""
    return float(np.square(got - wanted).sum()), float(np.square(wanted).sum())


def relative_error(loss: float, size: float) -> float:
    """It stays within 200 dB of one, so that JSON can hold it. NaN counts as the worst."""
    ratio = float(loss) / max(float(size), 1e-30)
    return 1e20 if math.isnan(ratio) else min(max(ratio, 1e-20), 1e20)


def decibels(error: float) -> float:
    """Higher is better."""
    return -10 * math.log10(error)
