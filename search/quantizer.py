"""A float model and data in; an integer model that reaches its target, and its summary, out."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.passes.analysis.graph import Copy
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.runtime.data import Data
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search.attempts import Attempt
from qopt.search.budgets import Budget
from qopt.search.deployment import Deployment
from qopt.search.finishing import Finished
from qopt.search.misses import explain_miss
from qopt.search.options import Options
from qopt.search.pins import check_pins
from qopt.search.summary import OnStage, Summary
from qopt.search.tuning import Search


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A search makes IR all the time, and by default Python would walk all of it again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 300_000) if thresholds[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_rarely()
def calibrate_and_quantize(
    module: ModuleOp,
    size: int,
    data: Data,
    options: Options,
    workers: Workers,
    progress: Progress,
    on_stage: OnStage | None,
) -> tuple[bytes, Summary, Deployment]:
    """`module` came from a file of `size` bytes, and is used up."""
    check_pins(module, list(options.pin))
    target = options.device
    calibration = Calibration(module, data, options.state, target, options.objective, workers, progress, options.port)
    if not calibration.schedule.scored:
        raise QoptError("the model has no output, so nothing would show whether it is right; export it with one")
    _check_interface(module, options)
    calibration.start_judge(options.config.early_judging_seconds, holds_out=bool(options.config.methods))
    attempts = []
    if options.limits:
        attempts += [Attempt(*choice) for choice in Budget(options).choices(module, calibration)]
    else:
        for attempt in _attempts(module, calibration, options):
            attempts.append(attempt)
            if attempt.accuracy.worst >= options.floor and not _is_marginal(attempt, options):
                break
    best = max(attempts, key=lambda attempt: attempt.accuracy.worst)
    search, candidate, finished = best.search, best.candidate, best.finished
    if best.accuracy.worst < options.floor:
        raise explain_miss(best.accuracy, search.shares(candidate), calibration.schedule, options)

    summary = best.accept(module, size, options)
    if on_stage:
        on_stage("expanded", search.expanded)
        Finished(candidate.builder.build(candidate.plan, on_stage), target, finished.compact, on_stage)
    deployment = Deployment.of(target, calibration.schedule, calibration.sequences[0])
    return finished.model, summary, deployment


def _check_interface(module: ModuleOp, options: Options) -> None:
    """Refuses a model that the target has no use for, before any time goes into it."""
    if options.device.check:
        copy = Copy.of(module).module
        if options.state_as_variables:
            StateAsVariablesPass().apply(make_context(), copy)
        options.device.check(copy)


def _attempts(module: ModuleOp, calibration: Calibration, options: Options) -> Iterator[Attempt]:
    """The search's choice, run on all the data. Should that fall short, mixed widths have two more to offer."""
    search = Search(module, calibration, options)
    first = Attempt(search, search.best(options.floor))
    yield first
    if options.activations == "mixed":
        promised = search.score(first.candidate)
        if promised >= options.floor:  # The sample, or the one runtime that the search uses, was too kind.
            yield Attempt(search, search.best(promised + options.floor - first.accuracy.worst))
        search = Search(module, calibration, replace(options, activations="int16"))
        yield Attempt(search, search.best(options.floor))


def _is_marginal(attempt: Attempt, options: Options) -> bool:
    """Whether the search gave up short of its goal for a metric's stand-in, so that a better model is worth a try."""
    return options.objective.metric is not None and attempt.search.score(attempt.candidate) < options.floor
