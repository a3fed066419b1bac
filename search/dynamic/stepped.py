"""Smaller weights, or state, for a model whose activations stay float and whose data is steps for its inputs.

The data gives the ranges of state, and serves to check the result.
"""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.stores import loop_states
from qopt.passes.calibration import growth
from qopt.passes.calibration.schedule import open_job
from qopt.passes.calibration.taps import Tapped
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support.keep_float import mark_float, matching_ops
from qopt.runtime.data import Data
from qopt.runtime.dataset import Episode, read_sequences
from qopt.runtime.evaluator import Evaluator
from qopt.runtime.objective import STRICT_DB
from qopt.runtime.observer import Observer
from qopt.runtime.ports import output_labels
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search import verification
from qopt.search.dynamic.lowering import lower, prepare
from qopt.search.dynamic.notes import input_notes, result_notes
from qopt.search.dynamic.state import Extremes, record_ranges, watched_values
from qopt.search.misses import explain_miss, shortfall_of
from qopt.search.options import Options
from qopt.search.summary import OnStage, Summary, summarize
from qopt.search.verification import Accuracy
from qopt.targets import LITERT

_HALVINGS, _WORTH_CLIPPING_DB = 8, 1


class _Candidate(NamedTuple):
    module: ModuleOp
    model: bytes
    accuracy: Accuracy
    ceiling: float
    """The greatest magnitude that state may hold."""


def compress_on_steps(
    module: ModuleOp,
    size: int,
    data: Data,
    options: Options,
    workers: Workers,
    progress: Progress,
    on_stage: OnStage | None,
) -> tuple[bytes, Summary]:
    """`module` came from a file of `size` bytes, and is used up."""
    notes = input_notes(module, options)
    prepare(module, options)
    job = open_job(module, data, options.state, workers)
    schedule = job.schedule._replace(has_variables=job.schedule.has_variables or options.state_as_variables)
    sequences = read_sequences(job.pieces, workers.folder, progress)
    evaluator = Evaluator(workers, job.model, schedule, options.objective)
    if options.state_as_variables:
        StateAsVariablesPass().apply(make_context(), module)
        mark_float(matching_ops(module, options.keep_float or ""))
    extremes = _extremes(module, sequences, evaluator, options.state_bits) if options.state_bits else {}
    trial = verification.affordable(module, sequences, False, options.config.checking_seconds)

    def attempt(ceiling: float) -> _Candidate:
        built = _build(module, extremes, ceiling, options, None)
        model = bytes(export_model(built))
        return _Candidate(built, model, verification.measure(model, trial, LITERT, evaluator), ceiling)

    best = attempt(np.inf)
    if extremes and options.config.uses("search") and best.accuracy.worst < max(options.floor, STRICT_DB):
        # An LSTM's cell can grow far past where its tanh saturates, and so leave the rest of the state no levels.
        peak = max(float(np.abs(ends).max(initial=0)) for ends in extremes.values())
        for halvings in range(1, _HALVINGS + 1):
            clipped = attempt(peak / 2**halvings)
            if clipped.accuracy.worst > best.accuracy.worst + _WORTH_CLIPPING_DB:
                best = clipped
    if best.accuracy.worst < options.floor and extremes:
        shortfall, flag = shortfall_of(best.accuracy, output_labels(schedule.entries), options)
        wider = "int16" if options.state_bits == 8 else "float32"
        raise QoptError(f"nothing was written, as {shortfall}; try --state-type {wider}, or accept that with {flag}")
    if best.accuracy.worst < options.floor:
        raise explain_miss(best.accuracy, {}, schedule, options)
    if on_stage:
        _build(module, extremes, best.ceiling, options, on_stage)

    summary = summarize(best.module, best.model, size, loop_states(best.module) if options.state_bits else ())
    summary.add_accuracy(best.accuracy, schedule, sequences, options)
    if not options.state_bits:
        summary.add_held_out(best.accuracy)
    summary.state_pairs = job.pairs
    summary.notes += [*notes, *result_notes(summary, options), *job.notes]
    return best.model, summary


def _build(module: ModuleOp, seen: Extremes, ceiling: float, options: Options, on_stage: OnStage | None) -> ModuleOp:
    copy = Copy.of(module)
    if options.state_bits:
        clipped = {
            copy.values[value]: (low.clip(-ceiling, ceiling), high.clip(-ceiling, ceiling))
            for value, (low, high) in seen.items()
        }
        record_ranges(copy.module, clipped, options.config)
        if on_stage:
            on_stage("calibrated", copy.module)
    lower(copy.module, options, on_stage)
    return copy.module


def _extremes(module: ModuleOp, sequences: list[Episode], evaluator: Evaluator, bits: int) -> Extremes:
    """Of what is written to state, on the data and, if state grows beyond that, on a long stream."""
    if not (wanted := watched_values(module)):
        return {}
    tapped, observer = Tapped(module, False, only=wanted), Observer(evaluator.workers, evaluator.schedule)
    runs = tapped.start(observer, sequences)()
    if any(sequence.steps > 1 for sequence in sequences):
        arguments = evaluator.plain, observer, tapped, runs[0], sequences, [bits], growth.LEAST_SECONDS
        if (long_stream := growth.start_long_stream(*arguments)()) and long_stream.is_covered:
            runs += tapped.start(observer, [long_stream.episode])()
    extremes = {}
    for value in (value for value in wanted if value in runs[0]):
        least = np.min([run[value].least.min(0) for run in runs], 0)
        greatest = np.max([run[value].greatest.max(0) for run in runs], 0)
        extremes[value] = least, greatest
    return extremes
