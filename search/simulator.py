"""Measures what rounding some tensors of the float model costs its outputs, for several choices in one run."""

from collections.abc import Sequence
from functools import cache, partial
from math import ceil

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration.lanes import Lanes, in_lanes
from qopt.passes.calibration.simulation import Rounding, with_rounded_lanes
from qopt.runtime.evaluator import Errors, Evaluator, Trial
from qopt.runtime.workers import Pending

_MOST_LANES = 16
# Each run that waits holds a copy of the model.
_MOST_WAITING = 16
# What one more lane adds to the time of a step: if lanes are to pay at all, and if they are to cost little.
_MOST_EXTRA, _SLIGHT_EXTRA = 0.4, 0.3
_WORST_ERROR = 1e6


class Simulator:
    def __init__(self, module: ModuleOp, evaluator: Evaluator) -> None:
        self._module, self._evaluator = module, evaluator
        self._in_lanes = cache(partial(in_lanes, module))
        four = self._in_lanes(4)
        extra = (step_seconds(four.module) / step_seconds(module) - 1) / 3 if four else 1
        self.has_lanes = extra < _MOST_EXTRA
        self.cheap_lanes = 4 if extra < _SLIGHT_EXTRA else 2
        """How many roundings are worth a lane even if some may not be needed."""
        self.capacity = _MOST_WAITING * (_MOST_LANES if self.has_lanes else 1)
        """How many roundings to start at once."""

    def start(self, roundings: Sequence[Rounding], trials: list[Trial]) -> list[Pending[float]]:
        """The error of each rounding."""
        width = ceil(len(roundings) / ceil(len(roundings) / _MOST_LANES)) if self.has_lanes and roundings else 1
        width = max(width, self.cheap_lanes) if width > 1 else 1  # Each new width would take a copy of the module.
        lanes = (width > 1 and self._in_lanes(width)) or Lanes(self._module, 1, {})
        workers = self._evaluator.workers.count if self.has_lanes else 1
        errors = []
        for first in range(0, len(roundings), lanes.width):
            batch = roundings[first : first + lanes.width]
            pending = cache(
                self._evaluator.start_lanes(with_rounded_lanes(lanes, batch), lanes.width, trials, workers=workers)
            )
            errors += [partial(_total, pending, lane) for lane in range(len(batch))]
        return errors


def _total(pending: Pending[list[list[Errors]]], lane: int) -> float:
    """The outputs' errors are summed, which follows the worst of them but, unlike it, moves with all."""
    by_trial = pending()[lane]
    return min(sum(sum(errors.values()) for errors in by_trial) / len(by_trial), _WORST_ERROR)
