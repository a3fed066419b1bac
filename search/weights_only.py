"""Smaller weights for a model whose activations stay float. Data, if there is any, serves only to check the result."""

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import export_model
from qopt.passes.calibration.schedule import open_job
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.weights.compress_weights import CompressWeightsPass
from qopt.runtime.data import Data
from qopt.runtime.dataset import read_sequences
from qopt.runtime.evaluator import Evaluator
from qopt.runtime.progress import Progress
from qopt.runtime.runner import RuntimeRefusal, run_on_blanks
from qopt.runtime.workers import Workers, wait_all
from qopt.search import verification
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
    context = make_context()
    for step in (InitializeVariablesPass(), SeparateAccessesPass()):
        step.apply(context, module)
    original = export_model(module)
    job = None if data is None else open_job(module, data, options.state, workers)
    activations = "dynamic" if options.activations == "dynamic" else "float"
    steps = [
        CompressWeightsPass(activations, options.weights, options.config.uses("rounding"), options.keep_float or "")
    ]
    if options.state_as_variables:
        steps += [
            StateAsVariablesPass(() if job else tuple(map("=".join, options.state.items()))),
            SeparateAccessesPass(),
        ]
    for step in steps:
        step.apply(context, module)
        if on_stage:
            on_stage(step.name, module)

    model = bytes(export_model(module))
    summary = summarize(module, model, size)
    summary.notes.append("activations are float, so this model is for LiteRT and not for TFLite Micro")
    if job:
        schedule = job.schedule._replace(has_variables=job.schedule.has_variables or options.state_as_variables)
        sequences = read_sequences(job.pieces, workers.folder, progress)
        trial = verification.affordable(module, sequences, False, options.config.checking_seconds)
        evaluator = Evaluator(workers, job.model, schedule, options.objective)
        accuracy = verification.measure(model, trial, LITERT, evaluator)
        if accuracy.worst < options.floor:
            raise explain_miss(accuracy, {}, schedule, options)
        summary.add_accuracy(accuracy, schedule, sequences, options)
        summary.add_held_out(accuracy)
        summary.state_pairs = job.pairs
        summary.notes += job.notes
    elif refusal := _refusal(model, workers):
        if not _refusal(bytes(original), workers):
            raise QoptError(f"nothing was written, as {refusal}; leave the op at fault to --keep-float")
        summary.notes.append(f"the model was not checked, as even its float form fails: {refusal}")
    return model, summary


def _refusal(model: bytes, workers: Workers) -> str | None:
    try:
        wait_all(workers.start(run_on_blanks, model, runtime) for runtime in LITERT.runtimes)
    except RuntimeRefusal as refusal:
        return refusal.message
    return None
