"""Compares two forms of a language model, or of one that has a driver, without ever loading the float one whole."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.compare.names import readable
from qopt.compare.report import Comparison, Depth, OutputError
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import interface
from qopt.formats.files import save_in
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.calibration.schedule import has_variables
from qopt.passes.staging.cuts import bottlenecks
from qopt.passes.staging.job import DrivenJob, Driving, mark_pairs, open_driven_job, signatures_of
from qopt.passes.staging.stages import Stages
from qopt.passes.staging.sweep import Sweep, Wanted
from qopt.passes.support import edit
from qopt.runtime.judging import Prediction, TokenReport, judge
from qopt.runtime.objective import Objective, decibels, energies, relative_error
from qopt.runtime.progress import Progress
from qopt.runtime.scripts import Script
from qopt.runtime.verdicts import MetricReport
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime

_MOST_TOKENS, _MOST_DECODED, _SPANS, _SCRIPTS_BY_LAYER = 1 << 15, 2048, 8, 4

_Layers = dict[tuple[str, str, tuple[int, ...] | None], SSAValue]
"""Tensors by signature, name and shape."""


def compare_driven(
    original: ModuleOp,
    quantized: ModuleOp,
    path: str | None,
    driving: Driving,
    runtime: Runtime,
    objective: Objective,
    workers: Workers,
    progress: Progress,
) -> Comparison:
    """`path` is the file that `quantized` came from, if it can be run as it is."""
    if runtime == "micro":
        raise QoptError("TFLite Micro runs only one signature; use --runtime xnnpack or builtin")
    job = open_driven_job(original, driving, _MOST_TOKENS, _MOST_DECODED, holds_out=False)
    scripts = list(filter(job.is_scored, job.scripts))
    if not scripts:
        raise QoptError("the models gave no output on this data, so there is nothing to compare")
    notes = list(_check_interfaces(job, quantized))
    objective = objective.bound_to(job.entries, tuple(name for _, name in job.scored))
    layers, others = _layer_results(original, job), _named_results(quantized)
    layers = {key: value for key, value in layers.items() if key in others}

    stages = Stages(original, scripts)
    progress.start("running the first model", len(stages))
    exact = Sweep(stages, [], scripts, Wanted([*job.scored, *layers.values()]), workers, progress)
    references = {output: exact.files_of(output) for output in job.scored}
    arguments = runtime, has_variables(quantized), scripts, references, objective
    judgement = workers.run(judge, path or save_in(workers.folder, quantized), *arguments)

    mark_pairs(quantized, job.pairs)
    depths = _depths(exact, layers, others, quantized, scripts[:_SCRIPTS_BY_LAYER], runtime, workers, progress)
    if not depths:
        notes.append("the models' tensors have different names, so the error cannot be shown by layer")

    verdicts, types = judgement.verdicts(objective), _output_types(quantized)
    outputs = [
        OutputError(name, types[name], each.sqnr_db, judgement.largest(name), None, [])
        for name, each in verdicts.items()
    ]
    worst = min(each.sqnr_db for each in outputs)
    report = Comparison(runtime, len(scripts), sum(map(len, scripts)), worst, outputs, [], [])
    report.depths, report.notes = depths, notes
    if judgement.predictions:
        report.tokens, report.positions = TokenReport.of(judgement.predictions), _by_position(judgement.predictions)
    if objective.metric:
        report.metric = MetricReport.of(objective.metric, verdicts, {name: name for name in verdicts})
    return report


def _depths(
    exact: Sweep,
    layers: _Layers,
    twins: _Layers,
    quantized: ModuleOp,
    scripts: list[Script],
    runtime: Runtime,
    workers: Workers,
    progress: Progress,
) -> list[Depth]:
    """The error in each of the first model's `layers`, which `exact` has saved, against its twin in the second."""
    if not layers:
        return []
    stages = Stages(quantized, scripts)
    progress.start("comparing layers", len(stages))
    rounded = Sweep(stages, [], scripts, Wanted([twins[key] for key in layers]), workers, progress, runtime)
    depths, short_names = [], readable([name for _, name, _ in layers])
    for key, value in layers.items():
        sums = np.zeros(2)
        for wanted, got in zip(exact.files_of(value), rounded.files_of(twins[key]), strict=False):
            if wanted and got:
                sums += energies(np.load(wanted), np.load(got))
        depths.append(Depth(short_names[key[1]], key[1], decibels(relative_error(*sums))))
    return depths


def _check_interfaces(job: DrivenJob, quantized: ModuleOp) -> Iterator[str]:
    """Gives a note on any state that an application could not copy as bytes."""
    entries = {entry.key: entry for entry in signatures_of(quantized)}
    for key in dict.fromkeys(call.signature for script in job.scripts for call in script):
        first = next(entry for entry in job.entries if entry.key == key)
        wanted = {(port.name, port.shape) for port in first.inputs}
        found = {(port.name, port.shape) for port in entries[key].inputs} if key in entries else None
        if found is None or not found <= wanted or any(name not in job.pairs for name, _ in wanted - found):
            raise QoptError(f"the models differ in signature '{key}'; give two forms of one model")
    ends = [port for entry in entries.values() for port in (*entry.inputs, *entry.outputs)]
    types = {name: [port for port in ends if port.name in (name, source)] for name, source in job.pairs.items()}
    if untied := [name for name, ports in types.items() if not all(port.has_type_of(ports[0]) for port in ports)]:
        yield f"the ends of {len(untied)} states, such as '{untied[0]}', differ in type, so values were converted"


def _layer_results(module: ModuleOp, job: DrivenJob) -> _Layers:
    """What each layer hands to the next, in the signatures that give results."""
    narrow = {op.results[0] for function in entry_functions(module) for op in bottlenecks(function)}
    scored = {signature for signature, _ in job.scored}
    return {key: value for key, value in _named_results(module).items() if value in narrow and key[0] in scored}


def _named_results(module: ModuleOp) -> _Layers:
    return {
        (key, name, shape_of(value.type)): value
        for function in entry_functions(module)
        for key in interface.signature_keys(function)[:1]
        for op in function.body.block.ops
        for name, value in zip(interface.result_names(op), op.results, strict=False)
        if op.operands and edit.users(value)
    }


def _output_types(module: ModuleOp) -> dict[str, str]:
    return {port.name: port.dtype.name for entry in signatures_of(module) for port in entry.outputs}


def _by_position(predictions: list[Prediction]) -> list[TokenReport]:
    ordered = sorted(predictions)
    first, count = ordered[0].position, ordered[-1].position - ordered[0].position + 1
    spans = groupby(ordered, lambda each: (each.position - first) * _SPANS // count)
    return [TokenReport.of(list(span)) for _, span in spans]
