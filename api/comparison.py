"""Comparing two forms of a model: what `qopt-compare` does, as one function."""

import os
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from qopt.api.quantization import Model, driving_of, source_of
from qopt.api.threads import one_blas_thread
from qopt.compare.comparer import compare_models
from qopt.compare.driven import compare_driven
from qopt.compare.report import Comparison
from qopt.compare.subjects import Subject
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.qdq import AffineOp
from qopt.formats import files
from qopt.formats.flatbuffer import TFLITE_IDENTIFIER
from qopt.passes.calibration.preparation import make_runnable, quantized_op
from qopt.passes.simulation.execution import simulated, with_named_ports
from qopt.passes.staging.job import Driving
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support import edit
from qopt.runtime.data import Data
from qopt.runtime.engines import RUNTIME_NAMES
from qopt.runtime.objective import Objective
from qopt.runtime.progress import Progress
from qopt.runtime.scripts import Driver
from qopt.runtime.user_metrics import SIGNAL_TO_ERROR, Function, find_metric
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime


def compare(
    original: Model | ModuleOp,
    quantized: Model | ModuleOp,
    data: Data,
    *,
    state: Mapping[str, str] | None = None,
    runtime: Runtime | None = None,
    metric: str | Function = SIGNAL_TO_ERROR,
    metric_target: float | None = None,
    metric_output: Sequence[str] = (),
    driver: Driver | None = None,
    tokenizer: files.Path | None = None,
    progress: bool = False,
) -> Comparison:
    """Run two forms of a model, from any tool, each on its own state, and say where the second departs from the first.

    Models are modules, files or bytes, float or quantized. `data`, `state`, `driver` and `tokenizer` are as for
    `quantize`, under the first model's names.
    `runtime` runs the second. With none it is XNNPACK, or a simulation for IR whose types no runtime
    has. Raises `QoptError` if the input is at fault.

    With a `metric`, as for `quantize`, the result's `metric` has its figure and says whether that meets the target.
    """
    if runtime is not None and runtime not in RUNTIME_NAMES:
        raise QoptError(f"there is no runtime '{runtime}'; choose from {', '.join(RUNTIME_NAMES)}")
    reference, _ = _load(original, "first model")
    objective = Objective(metric=find_metric(metric), target=metric_target, outputs=metric_output)
    driving, data = driving_of(original, reference, data, state or {}, driver, tokenizer)
    if driving:
        return _compare_driven(reference, quantized, driving, runtime or "xnnpack", objective, progress)
    is_float = not quantized_op(reference) and not any(isinstance(op, AffineOp) for op in reference.walk())
    if not is_float:
        subject = Subject.of(reference, may_simulate=True)
        reference = simulated(reference) if subject.why_simulated else subject.module
    module, flatbuffer = _load(quantized, "second model")
    count = len(edit.ops_in(module))
    InitializeVariablesPass().apply(make_context(), module)  # A model for an NPU leaves that to TFLite Micro.
    # A model file is never simulated, so that one which does not run cannot pass for one that does.
    if flatbuffer is not None and flatbuffer[4:8] == TFLITE_IDENTIFIER and len(edit.ops_in(module)) == count:
        tested = Subject(module, bytes(flatbuffer))
    else:
        tested = Subject.of(module, may_simulate=flatbuffer is None and runtime is None)
    with Progress(progress) as meter, Workers() as workers:
        if is_float:
            make_runnable(reference, workers)
        report = compare_models(reference, tested, data, state or {}, runtime or "xnnpack", objective, workers, meter)
    if not is_float:
        report.notes.append("the first model is quantized, so its own error is counted among the second's causes")
    return report


def _compare_driven(
    reference: ModuleOp,
    quantized: Model | ModuleOp,
    driving: Driving,
    runtime: Runtime,
    objective: Objective,
    progress: bool,
) -> Comparison:
    module, flatbuffer = _load(quantized, "second model")
    is_file = isinstance(quantized, str | os.PathLike) and os.path.isfile(quantized)
    path = str(quantized) if is_file and flatbuffer is not None and flatbuffer[4:8] == TFLITE_IDENTIFIER else None
    for each in (reference, module):
        InitializeVariablesPass().apply(make_context(), each)
    SeparateAccessesPass().apply(make_context(), reference)
    with Progress(progress) as meter, Workers() as workers, one_blas_thread():
        return compare_driven(reference, module, path, driving, runtime, objective, workers, meter)


def _load(model: Model | ModuleOp, role: str) -> tuple[ModuleOp, files.Buffer | None]:
    """A module to edit, and the flatbuffer that it came from, if any."""
    if isinstance(model, ModuleOp):
        return with_named_ports(model), None
    source, name = source_of(model, role)
    return with_named_ports(files.to_module(source, name)), None if isinstance(source, str) else source
