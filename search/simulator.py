"""Measures what rounding some tensors of the float model costs its outputs, for several choices in one run."""

from collections.abc import Sequence
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration.lanes import Lanes, in_lanes
from qopt.passes.calibration.simulation import Rounding, with_rounded_lanes
from qopt.runtime.evaluator import Errors, Evaluator, Trial
from qopt.runtime.workers import Pending

_MOST_LANES = 16
# Each run that waits holds a copy of the model.
_MOST_WAITING = 16
# Lanes pay if a second one adds no more than this to the time of a step.
_MOST_GROWTH = 1.4
_WORST_ERROR = 1e6


class Simulator:
    def __init__(self, module: ModuleOp, evaluator: Evaluator) -> None:
        self._module, self._evaluator = module, evaluator
        self._in_lanes = cache(partial(in_lanes, module))
        pair = self._in_lanes(2)
        self.has_lanes = bool(pair) and step_seconds(pair.module) < _MOST_GROWTH * step_seconds(module)
        self.capacity = _MOST_WAITING * (_MOST_LANES if self.has_lanes else 1)
        """How many roundings to start at once."""

    def start(self, roundings: Sequence[Rounding], trials: list[Trial]) -> list[Pending[float]]:
        """The error of each rounding."""
        runs = -(-len(roundings) // _MOST_LANES) if self.has_lanes else len(roundings)
        width = -(-len(roundings) // max(runs, 1))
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
