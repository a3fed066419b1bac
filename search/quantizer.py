"""A float model and data in; an integer model that reaches its target, and its summary, out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.verify import verify
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.states import find_states
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.preparation import float_ops
from qopt.passes.legalize.expand_for_integer import loses_state
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support import edit
from qopt.passes.support.keep_float import operator_name
from qopt.runtime.data import Data
from qopt.runtime.engines import is_installed
from qopt.runtime.evaluator import Trial, whole
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search import verification
from qopt.search.budgets import Budget
from qopt.search.deployment import Deployment
from qopt.search.finishing import Finished
from qopt.search.misses import explain_miss
from qopt.search.options import Options
from qopt.search.pins import check_pins
from qopt.search.summary import OnStage, Summary, summarize
from qopt.search.tuning import Candidate, Search
from qopt.search.verification import Accuracy


class _Checked(NamedTuple):
    search: Search
    candidate: Candidate
    finished: Finished
    trial: Trial
    accuracy: Accuracy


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
    _check_interface(module, options)
    attempts = []
    if options.limits:
        attempts += [_check(*choice) for choice in Budget(options).choices(module, calibration)]
    else:
        for attempt in _attempts(module, calibration, options):
            attempts.append(attempt)
            if attempt.accuracy.worst >= options.floor and not _is_marginal(attempt, options):
                break
    best = max(attempts, key=lambda attempt: attempt.accuracy.worst)
    search, candidate, finished, trial, accuracy = best
    if accuracy.worst < options.floor:
        raise explain_miss(accuracy, search.shares(candidate), calibration.schedule, options)

    if target.check:  # Unrolling may have added variables.
        target.check(finished.module)
    if "micro" in target.runtimes:
        verification.check_on_micro(finished.runnable, trial, calibration.evaluator.plain)
    if on_stage:
        on_stage("expanded", search.expanded)
        Finished(candidate.builder.build(candidate.plan, on_stage), target, finished.compact, on_stage)
    deployment = Deployment.of(target, calibration.schedule, calibration.sequences[0])
    return finished.model, _summary(best, module, size, options), deployment


def _check_interface(module: ModuleOp, options: Options) -> None:
    """Refuses a model that the target has no use for, before any time goes into it."""
    if options.device.check:
        copy = Copy.of(module).module
        if options.state_as_variables:
            StateAsVariablesPass().apply(make_context(), copy)
        options.device.check(copy)


def _attempts(module: ModuleOp, calibration: Calibration, options: Options) -> Iterator[_Checked]:
    """The search's choice, run on all the data. Should that fall short, mixed widths have two more to offer."""
    search = Search(module, calibration, options)
    first = _check(search, search.best(options.floor))
    yield first
    if options.activations == "mixed":
        promised = search.score(first.candidate)
        if promised >= options.floor:  # The sample, or the one runtime that the search uses, was too kind.
            yield _check(search, search.best(promised + options.floor - first.accuracy.worst))
        search = Search(module, calibration, replace(options, activations="int16"))
        yield _check(search, search.best(options.floor))


def _is_marginal(checked: _Checked, options: Options) -> bool:
    """Whether the search gave up short of its goal for a metric's stand-in, so that a better model is worth a try."""
    return options.objective.metric is not None and checked.search.score(checked.candidate) < options.floor


def _check(search: Search, candidate: Candidate, finished: Finished | None = None) -> _Checked:
    for op in float_ops(candidate.module):
        if not isinstance(op, QuantizeOp | DequantizeOp):
            message = f"this form of {operator_name(op)} cannot be made integer; leave it float with --keep-float"
            raise QoptError(message, op)
    finished = finished or Finished(candidate.module, search.options.device)
    verify(finished.module)
    calibration, options, observed = search.calibration, search.options, search.observed
    calibration.progress.start("checking", 1)
    episodes, is_wide = [*observed.seen, *observed.held_out], bool(candidate.plan.wide)
    if calibration.evaluator.objective.needs_sequences:  # Holding steps out may have cut them.
        episodes = calibration.sequences
    trial = verification.affordable(search.expanded, episodes, is_wide, options.config.checking_seconds)
    return _Checked(search, candidate, finished, trial, _measure(search, finished, trial))


def _measure(search: Search, finished: Finished, trial: Trial) -> Accuracy:
    return verification.measure(finished.runnable, trial, search.options.device, search.calibration.judge)


def _summary(checked: _Checked, original: ModuleOp, size: int, options: Options) -> Summary:
    search, candidate, finished, trial, accuracy = checked
    calibration, long_stream = search.calibration, search.observed.long_stream
    summary = summarize(finished.module, finished.model, size)
    summary.target, summary.estimates = options.target, finished.estimates
    summary.add_accuracy(accuracy, calibration.schedule, calibration.sequences, options)
    summary.state_pairs = calibration.pairs
    is_whole = accuracy.steps == summary.steps
    held_out = [episode for episode in search.observed.held_out if episode in trial or is_whole]
    if held_out and candidate.builder.variant.config.methods:  # Minimum and maximum saw all the data.
        summary.add_held_out(_measure(search, finished, whole(held_out)))
    if long_stream and long_stream.is_covered:
        verdict = _measure(search, finished, whole([long_stream.episode])).overall
        summary.long_stream_sqnr_db = round(verdict.sqnr_db, 2)
    summary.notes += [*calibration.notes, *_notes(checked, original, summary), *finished.notes]
    return summary


def _notes(checked: _Checked, original: ModuleOp, summary: Summary) -> Iterator[str]:
    search, plan = checked.search, checked.candidate.plan
    if (long_stream := search.observed.long_stream) and long_stream.unsettled:
        names = ", ".join(f"'{name}'" for name in long_stream.unsettled)
        reach = f"{long_stream.episode.steps:,} steps" if long_stream.is_covered else "streams as long as the data's"
        yield f"state {names} never stops growing; its range holds for {reach}, so reset it by then"
    if narrow := sorted({operator_name(op) for group in plan.wide for op in group.ops if plan.op_bits(op) == 8}):
        yield f"{', '.join(narrow)} stayed int8, by a pin or for lack of a 16-bit kernel on the target"
    if summary.float_operators:
        yield f"{', '.join(summary.float_operators)} stayed float"
    if _count_fused(search.expanded) < _count_fused(original):
        yield (
            "a recurrent op was unrolled, as the target has no such integer kernel or one that forgets its state; "
            "that is now in variables, "
            "which LiteRT's reset_all_variables() leaves alone; make a new interpreter there instead"
        )
    if any(loses_state(op, search.options.device) for op in edit.ops_in(checked.finished.module)):
        yield "the LSTM stayed fused, as each sequence has one step; CMSIS-NN restarts its state at every invocation"
    if plan.weight_bits == 4 and not search.options.fixed_weights:
        yield "weights are int4, as no model with int8 weights fits"
    if not all(map(is_installed, search.options.device.runtimes)):
        yield "the model was not run on TFLite Micro; `pip install tflite-micro` adds that check"


def _count_fused(module: ModuleOp) -> int:
    return sum(state.kind == "fused" for state in find_states(module))
