"""Smaller weights, or state, for a model whose activations stay float.

Data, if there is any, serves to check the result, and gives the ranges of state.
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.stores import loop_states
from qopt.passes.calibration import growth
from qopt.passes.calibration.schedule import open_job
from qopt.passes.calibration.taps import Tapped
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support.keep_float import mark_float, matching_ops
from qopt.runtime.data import Data
from qopt.runtime.dataset import Episode, read_sequences
from qopt.runtime.evaluator import Evaluator
from qopt.runtime.observer import Observer
from qopt.runtime.progress import Progress
from qopt.runtime.runner import RuntimeRefusal, run_on_blanks
from qopt.runtime.workers import Workers, wait_all
from qopt.search import verification
from qopt.search.dynamic.lowering import lower
from qopt.search.dynamic.state import Extremes, record_ranges, watched_values
from qopt.search.misses import explain_miss
from qopt.search.options import Options
from qopt.search.summary import OnStage, Summary, summarize
from qopt.targets import LITERT


def compress(
    module: ModuleOp,
    size: int,
    data: Data | None,
    options: Options,
    workers: Workers,
    progress: Progress,
    on_stage: OnStage | None,
) -> tuple[bytes, Summary]:
    """`module` came from a file of `size` bytes, and is used up."""
    if options.max_size:
        raise QoptError("with float activations, --max-size is for a language model with tokens, or one with a driver")
    context = make_context()
    for step in (InitializeVariablesPass(), SeparateAccessesPass()):
        step.apply(context, module)
    if data is None:
        original = export_model(module)
        if options.state_as_variables:
            StateAsVariablesPass(tuple(map("=".join, options.state.items()))).apply(context, module)
        model, summary = _finish(module, size, options, on_stage)
        if refusal := _refusal(model, workers):
            if not _refusal(bytes(original), workers):
                raise QoptError(f"nothing was written, as {refusal}; leave the op at fault to --keep-float")
            summary.notes.append(f"the model was not checked, as even its float form fails: {refusal}")
        return model, summary

    job = open_job(module, data, options.state, workers)
    schedule = job.schedule._replace(has_variables=job.schedule.has_variables or options.state_as_variables)
    sequences = read_sequences(job.pieces, workers.folder, progress)
    evaluator = Evaluator(workers, job.model, schedule, options.objective)
    if options.state_as_variables:
        StateAsVariablesPass().apply(context, module)
    if options.state_bits:
        mark_float(matching_ops(module, options.keep_float or ""))
        record_ranges(module, _extremes(module, sequences, evaluator, options.state_bits), options.config)
    model, summary = _finish(module, size, options, on_stage)
    trial = verification.affordable(module, sequences, False, options.config.checking_seconds)
    accuracy = verification.measure(model, trial, LITERT, evaluator)
    if accuracy.worst < options.floor:
        raise explain_miss(accuracy, {}, schedule, options)
    summary.add_accuracy(accuracy, schedule, sequences, options)
    if not options.state_bits:
        summary.add_held_out(accuracy)
    summary.state_pairs = job.pairs
    summary.notes += job.notes
    return model, summary


def _finish(module: ModuleOp, size: int, options: Options, on_stage: OnStage | None) -> tuple[bytes, Summary]:
    lower(module, options, on_stage)
    model = bytes(export_model(module))
    summary = summarize(module, model, size, loop_states(module) if options.state_bits else ())
    summary.notes.append("activations are float, so this model is for LiteRT and not for TFLite Micro")
    return model, summary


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
    seen = {value: [run[value] for run in runs] for value in wanted if value in runs[0]}
    return {
        value: (np.min([s.least.min(0) for s in each], 0), np.max([s.greatest.max(0) for s in each], 0))
        for value, each in seen.items()
    }


def _refusal(model: bytes, workers: Workers) -> str | None:
    try:
        wait_all(workers.start(run_on_blanks, model, runtime) for runtime in LITERT.runtimes)
    except RuntimeRefusal as refusal:
        return refusal.message
    return None
