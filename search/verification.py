"""Runs the finished model on all the data, and on every runtime that it is meant for, before it may be written."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.passes.analysis.timing import step_seconds
from qopt.runtime.blanks import run_on_blanks
from qopt.runtime.dataset import Episode, spread, total_steps
from qopt.runtime.engines import RUNTIME_NAMES, is_installed
from qopt.runtime.evaluator import Errors, Evaluator, Trial, whole
from qopt.runtime.objective import decibels
from qopt.runtime.pool import Queue
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.verdicts import Verdict
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.targets import LITERT, Target
from qopt.targets.target import Runtime

_MICRO_STEPS = 8
# Runtimes round differently, but only a kernel that is wrong for a model multiplies the energy of its error so.
_MOST_EXCESS, _NEGLIGIBLE = 8, 1e-4


class Accuracy(NamedTuple):
    """How each output did, on the runtime that is worst for it."""

    outputs: dict[str, Verdict]
    steps: int
    runtimes: list[Runtime]

    @property
    def worst(self) -> float:
        """The score that has to reach the floor."""
        return self.overall.score

    @property
    def overall(self) -> Verdict:
        return Verdict.worst(self.outputs.values())


def scoring_runtimes(target: Target) -> list[Runtime]:
    """TFLite Micro is slow, and rounds as LiteRT's own kernels do, so it is only checked against those."""
    return [runtime for runtime in target.runtimes if runtime != "micro"]


def affordable(module: ModuleOp, episodes: list[Episode], is_wide: bool, seconds: float) -> Trial:
    """All of the episodes, unless they would take longer than this."""
    steps = seconds / step_seconds(module, int16=is_wide)
    return whole(episodes if total_steps(episodes) <= steps else spread(episodes, steps))


def measure(model: bytes, trial: Trial, target: Target, evaluator: Evaluator) -> Accuracy:
    return start_measuring(model, trial, target, evaluator)()


def start_measuring(model: bytes, trial: Trial, target: Target, evaluator: Evaluator) -> Pending[Accuracy]:
    runtimes, remedy = scoring_runtimes(target), "leave the op at fault to --keep-float"
    with _refusing(remedy):
        # The slowest starts first, so that the workers end together.
        pending = [evaluator.start_verdicts(model, trial, runtime) for runtime in reversed(runtimes)][::-1]

    @cache
    def finish() -> Accuracy:
        with _refusing(remedy):
            verdicts = wait_all(pending)
        if not verdicts[0]:
            raise QoptError("the model gives no output on this data, so nothing shows whether it is right")
        outputs = {name: Verdict.worst([each[name] for each in verdicts]) for name in verdicts[0]}
        return Accuracy(outputs, total_steps(trial), runtimes)

    return finish


def uses_micro(target: Target) -> bool:
    return "micro" in target.runtimes and is_installed("micro")


def preload_micro(target: Target, workers: Workers) -> None:
    """Its import takes longer than its check, and at the start a core is idle."""
    if uses_micro(target):
        workers.start_in(Queue.FIRST_WORKER, _import_micro)


def _import_micro() -> None:
    import_module("tflite_micro.python.tflite_micro.runtime")


class MicroCheck:
    """On a few steps of `trial`, a model's error on TFLite Micro must be like that on LiteRT's own kernels."""

    def __init__(self, trial: Trial, evaluator: Evaluator) -> None:
        """Starts the float model on those steps, while the caller finishes the other."""
        first, entries = next(iter(trial)), evaluator.schedule.entries
        self._trial, self._evaluator, self._few = trial, evaluator, first.window(first.steps // 2, _MICRO_STEPS)
        shapes = {port.name: port.shape for port in entries[0].inputs}
        given = [(name, stored.shape[1:]) for segment in self._few.segments for name, stored in segment]
        # It runs only the first signature, at the declared shapes.
        self._takes_data = len(entries) == 1 and all(shapes.get(name) == shape for name, shape in given)
        if self._takes_data:
            evaluator.prepare([self._few])

    def start(self, model: bytes) -> Pending[None]:
        evaluator, remedy = self._evaluator, f"try --target {LITERT.name}"
        if not self._takes_data:
            return _refusing(remedy)(evaluator.workers.start_in(Queue.FIRST_WORKER, run_on_blanks, model, "micro"))
        with _refusing(remedy):
            pending = [evaluator.start(model, whole([self._few]), runtime) for runtime in ("micro", "builtin")]

        @_refusing(remedy)
        def finish() -> None:
            micro, litert = wait_all(pending)
            # These few steps may just have been lucky for LiteRT.
            if _is_worse(micro, litert) and _is_worse(micro, evaluator.errors(model, self._trial, "builtin")):
                reached = f"{decibels(max(micro.values())):.0f} dB"
                raise RuntimeRefusal(f"{RUNTIME_NAMES['micro']} gives other results than LiteRT, at only {reached}")

        return finish


@contextmanager
def _refusing(remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeRefusal as refusal:
        raise QoptError(f"nothing was written, as {refusal.message}; {remedy}") from None


def _is_worse(errors: Errors, others: Errors) -> bool:
    return any(error > _MOST_EXCESS * others[name] + _NEGLIGIBLE for name, error in errors.items())
