"""Ways to judge an output against the float model's, each in its own unit."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qopt.dialects.errors import QoptError

_MOST_COUNTED = 1 << 31
_TINY = 1e-30


class Metric(ABC):
    """Gives sums for any part of the data, and from their totals a figure.

    `wanted` and `got` are the float and the quantized model's real values, as [steps, *output].
    """

    unit: ClassVar[str] = ""
    needs_sequences: ClassVar[bool] = False
    """Whether it has to be shown consecutive steps together, and not a piece at a time."""
    higher_is_better: ClassVar[bool] = True
    bounds: ClassVar[tuple[float, float]] = -math.inf, math.inf
    """Of its figures."""
    targets: ClassVar[tuple[float, float]]
    """The default where widths may be chosen to reach it, and where they are fixed."""
    keeps_floor: ClassVar[bool] = False
    """Whether the plain signal to error ratio always has to reach its floor too."""
    no_evidence: ClassVar[str] = "it is always empty or zero"
    """What it means if there is no figure."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        """Four sums: of the figure and its weight, and of a smooth stand-in for the loss and its weight."""

    def loss(self, figure: float) -> float:
        """Zero for a perfect figure, and about twice as much for two independent errors as for one."""
        return 1 - figure

    def baseline(self, wanted: np.ndarray) -> list[float]:
        """Further sums, which need only the float model and so are taken once."""
        return []

    def settle(self, sums: list[float], baseline: list[float]) -> list[float]:
        """All the sums of some steps, from those of `measure` and `baseline`."""
        return sums

    def figure(self, sums: np.ndarray) -> float | None:
        return float(sums[0] / sums[1]) if sums[1] else None

    def default_target(self, sums: np.ndarray, is_strict: bool) -> float:
        return self.targets[0 if is_strict else 1]

    def reaches(self, sums: np.ndarray, figure: float, target: float) -> bool:
        return figure >= target if self.higher_is_better else figure <= target

    def excess(self, sums: np.ndarray, figure: float, target: float) -> float:
        """How many times the loss at `figure` is that at `target`."""
        return self.loss(figure) / max(self.loss(target), 1e-6)

    def smooth_excess(self, sums: np.ndarray, target: float) -> float:
        """The same for the stand-in, which moves with every change to the model where the figure may move in jumps."""
        return float(sums[2] / max(sums[3], _TINY)) / max(self.loss(target), 1e-6)


@dataclass(frozen=True)
class Segmental(Metric):
    """The mean over segments of each one's signal to error ratio in dB, held between -10 and 35 as is usual.

    A segment is a step, or so many consecutive values of one. Those in which the float model gives only zeros have no
    ratio, and are left out.
    """

    length: int | None = None

    unit = "dB"
    bounds = -10.0, 35.0
    targets = 25.0, 10.0
    keeps_floor = True  # A few loud steps that are clipped would hardly move it.

    def __post_init__(self) -> None:
        if self.length is not None and not 1 <= self.length <= _MOST_COUNTED:
            raise QoptError(f"a segment's length cannot be {self.length}; give a whole number above zero, to 2^31")

    @property
    def name(self) -> str:
        return "segmental signal to error"

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        signal, noise = self._energies(wanted), self._energies(got - wanted)
        errors = noise[signal > 0] / signal[signal > 0]
        ratios = -10 * np.log10(errors + _TINY)
        # A mean of decibels would let a search give up some segments for the rest. A mean of errors does not.
        return [ratios.clip(*self.bounds).sum(), ratios.size, np.minimum(errors, 1).sum(), errors.size]

    def loss(self, figure: float) -> float:
        return 10 ** (-figure / 10)

    def _energies(self, values: np.ndarray) -> np.ndarray:
        squares = np.square(values).reshape(len(values), -1)
        return np.add.reduceat(squares, np.arange(0, squares.shape[1], self.length or squares.shape[1]), axis=1)


@dataclass(frozen=True)
class TopOne(Metric):
    """How often both models give their highest score, along the last axis, to the same class.

    If the quantized model ties that class with others, it counts as the first of them, as `argmax` does.
    """

    bounds = 0.0, 1.0
    targets = 0.99, 0.9

    @property
    def name(self) -> str:
        return "top-1 agreement"

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        wanted, got = _classes(wanted), _classes(got)
        if wanted.shape[1] < 2:
            raise QoptError("it has one value at each step, so there are no classes to rank")
        agreed = np.take_along_axis(wanted, got.argmax(1)[:, None], 1)[:, 0] == wanted.max(1)
        # How far a soft choice moves estimates how often the hard one flips, from the near misses as well.
        runner_up, best = np.partition(wanted, -2)[:, -2:].T
        softness = max((best - runner_up).mean() / 8, _TINY)
        moved = abs(_softmax(got / softness) - _softmax(wanted / softness)).sum() / 2
        return [agreed.sum(), len(agreed), moved, len(agreed)]


@dataclass(frozen=True)
class Divergence(Metric):
    """The mean Kullback-Leibler divergence of the quantized model's distribution from the float model's.

    Values between 0 and 1 are probabilities: of one distribution if they sum to one along the last axis, and else each
    of its own event. Others are logits.
    """

    unit = "nats"
    higher_is_better = False
    bounds = 0.0, math.inf
    targets = 0.01, 0.1

    @property
    def name(self) -> str:
        return "KL divergence"

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        wanted, got = _classes(wanted), _classes(got)
        are_logits = wanted.min() < 0 or wanted.max() > 1
        if are_logits:
            if wanted.shape[1] == 1:
                wanted, got = (np.hstack([logit, np.zeros_like(logit)]) for logit in (wanted, got))
            wanted, got = _softmax(wanted), _softmax(got)
        else:
            if wanted.shape[1] == 1 or not np.allclose(wanted.sum(1), 1, atol=1e-3):
                wanted, got = (np.stack([p.ravel(), 1 - p.ravel()], 1) for p in (wanted, got))
            # Eight bits store anything under 1/512 as zero, which would make the divergence infinite.
            got = np.where(got > 0, got, np.minimum(wanted, 1 / 512))
            wanted, got = (p / p.sum(1, keepdims=True) for p in (wanted, got))
        total = np.maximum((wanted * np.log((wanted + _TINY) / (got + _TINY))).sum(1), 0).sum()
        return [total, len(wanted), total, len(wanted)]

    def loss(self, figure: float) -> float:
        return figure


@dataclass(frozen=True)
class Detections(Metric):
    """Of both models' detections, the share that the other model also makes, give or take `window` steps.

    A detection lasts while the mean of a value over its last `window` steps is above `cutoff`. Each value of the output
    is a detector of its own.
    """

    cutoff: float = 0.5
    window: int = 1

    needs_sequences = True
    bounds = 0.0, 1.0
    targets = 0.95, 0.8
    no_evidence = "neither model ever passes the cutoff"

    def __post_init__(self) -> None:
        if not 1 <= self.window <= _MOST_COUNTED or not math.isfinite(self.cutoff):
            raise QoptError("detections need a finite cutoff, and a window of one step or more, to 2^31")

    @property
    def name(self) -> str:
        return f"agreement of detections at {self.cutoff:g} over {self.window} step{'' if self.window == 1 else 's'}"

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        means = [_window_sums(each.reshape(len(each), -1), self.window, 0) / self.window for each in (wanted, got)]
        first, second = (mean > self.cutoff for mean in means)
        matched, made = np.add(self._matches(first, second), self._matches(second, first))
        # The stand-in is the time for which just one model fires, over that for which the float one does, or nearly.
        softness = min(self.cutoff, 1 - self.cutoff) / 4 if 0 < self.cutoff < 1 else wanted.std() / 8 + _TINY
        soft_wanted, soft_got = ((1 + np.tanh((mean - self.cutoff) / softness / 2)) / 2 for mean in means)
        return [matched, made, abs(soft_got - soft_wanted).sum(), soft_wanted.sum() + len(wanted) / 100]

    def _matches(self, firing: np.ndarray, other: np.ndarray) -> tuple[int, int]:
        """How many of the detections in `firing` have one in `other` near them, and how many there are."""
        starts = np.diff(firing, axis=0, prepend=False) & firing
        numbers = starts.T.cumsum().reshape(starts.T.shape).T
        is_near = _window_sums(other, self.window + 1, self.window) > 0
        return len(np.unique(numbers[firing & is_near])), int(starts.sum())


def _window_sums(values: np.ndarray, back: int, ahead: int) -> np.ndarray:
    """For each step, the sum of the last `back` steps up to it, and of the next `ahead`."""
    totals = np.vstack([np.zeros_like(values[:1], float), values.cumsum(0)])
    ends = np.arange(1, len(values) + 1)
    return totals[np.minimum(ends + ahead, len(values))] - totals[np.maximum(ends - back, 0)]


def _classes(values: np.ndarray) -> np.ndarray:
    """As [choices, classes]. Axes of size one after the classes, as a convolution leaves, are dropped."""
    return values.reshape(-1, next((size for size in reversed(values.shape[1:]) if size > 1), 1))


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
