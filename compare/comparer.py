"""Two models and data in; a comparison out."""

import math
from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp

from qopt.compare.layers import Attribution, attribute, sample_for
from qopt.compare.names import type_name
from qopt.compare.report import SIMULATION, Comparison, OutputError, StateError
from qopt.compare.subjects import Declared, Subject
from qopt.compare.tally import Tally
from qopt.compare.twin import Twin
from qopt.compare.watching import gains_of, inner_runtime, watch
from qopt.dialects.errors import QoptError
from qopt.numerics.params import QuantParams
from qopt.passes.calibration.schedule import has_variables, open_job
from qopt.runtime.data import Data
from qopt.runtime.dataset import read_sequences, total_steps
from qopt.runtime.evaluator import Evaluator, whole
from qopt.runtime.objective import Objective
from qopt.runtime.ports import Port, output_labels
from qopt.runtime.progress import Progress
from qopt.runtime.verdicts import MetricReport
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime

_FAR_WORSE_DB, _CLIPPED_SHARE = 12, 0.01


def compare_models(
    original: ModuleOp,
    quantized: Subject,
    data: Data,
    state: Mapping[str, str],
    runtime: Runtime,
    objective: Objective,
    workers: Workers,
    progress: Progress,
) -> Comparison:
    reference, schedule, pieces, _, notes = open_job(original, data, state, workers)
    schedule = schedule._replace(has_variables=schedule.has_variables or has_variables(quantized.module))
    sequences = read_sequences(pieces, workers.folder, progress)
    progress.start("comparing", 1)
    evaluator = Evaluator(workers, reference, schedule, objective)
    declared = Declared.of(quantized.module)
    watched = workers.run(watch, reference, quantized.model, declared, schedule, runtime, sequences)
    if not watched.tallies:
        raise QoptError("the models gave no output on this data, so there is nothing to compare")
    worst_port, worst = min(watched.tallies.items(), key=lambda item: item[1].sqnr)

    gains, attribution = {}, Attribution({}, [])
    try:
        twin = Twin(quantized.module, watched.fed_back)
        sample = sample_for(twin, sequences)
        if watched.states:
            gains = workers.run(gains_of, reference, twin.rounding([]), schedule, sample)
        models = reference, quantized.model
        worst_only = schedule._replace(scored=(worst_port.name,))
        attribution = attribute(twin, *models, inner_runtime(runtime), worst_only, sample, workers, progress)
    except QoptError as error:
        watched.notes.append(f"the error could not be shared out among the layers: {error.message}")

    labels = output_labels(schedule.entries)
    report = Comparison(
        SIMULATION if quantized.why_simulated else runtime,
        len(sequences),
        total_steps(sequences),
        worst.sqnr,
        [
            _output_error(labels[port.name], port, watched.types.get(port.name), tally)
            for port, tally in watched.tallies.items()
        ],
        worst.spans(),
        [state.result(worst.sqnr, gains.get(state.name)) for state in watched.states],
        *attribution,
    )
    if objective.metric:
        verdicts = evaluator.start_verdicts(quantized.model, whole(sequences), runtime)()
        report.metric = MetricReport.of(objective.metric, verdicts, labels)
    report.notes = [*notes, *_remarks(report), *watched.notes]
    if quantized.why_simulated:
        report.notes.append(f"the second model's types were simulated in float, as {quantized.why_simulated}")
    if runtime == "micro" and len(schedule.entries) > 1:
        report.notes.append("TFLite Micro runs only the first signature, so the others' outputs are left out")
    return report


def _output_error(name: str, port: Port, params: QuantParams | None, tally: Tally) -> OutputError:
    largest = tally.largest if math.isfinite(tally.largest) else None
    mismatch_share = None if port.is_real else tally.differing / tally.count
    type_ = type_name(params.storage) if params else port.dtype.name
    return OutputError(name, type_, tally.sqnr, largest, mismatch_share, tally.spans())


def _remarks(report: Comparison) -> Iterator[str]:
    if any(state.gains_fitted for state in report.states):
        yield "a state marked (fitted) is stored under a gain and an offset per element; its error leaves them out"
    for state in report.states:
        if _is_clipped(state) and (state.sqnr_db or 0) < report.sqnr_db - _FAR_WORSE_DB:
            yield f"state '{state.name}' is clipped at its range, but the outputs suffer far less than it does"
    if "kernels" in report.shares:
        yield "'kernels' is error within ops, as when a fused LSTM or a dynamic-range op rounds its own values"


def _is_clipped(state: StateError) -> bool:
    return state.sqnr_db is not None and (state.saturated_share or 0) > _CLIPPED_SHARE
