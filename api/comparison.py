"""Comparing a quantized model with its float model: what `qopt-compare` does, as one function."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from qopt.api.quantization import Model, source_of
from qopt.compare.comparer import Subject, compare_models
from qopt.compare.report import Comparison
from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.formats.flatbuffer import TFLITE_IDENTIFIER, export_model, read_model
from qopt.passes.calibration.preparation import make_runnable, quantized_op
from qopt.runtime.data import Data
from qopt.runtime.engines import RUNTIME_NAMES
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime


def compare(
    original: Model,
    quantized: Model,
    data: Data,
    *,
    state: Mapping[str, str] | None = None,
    runtime: Runtime = "xnnpack",
    progress: bool = False,
) -> Comparison:
    """Run a float model and a quantized form of it, from any tool, each on its own state, and say where they differ.

    Models are files or bytes. `data` and `state` are as for `quantize`, under the float model's names. `runtime` is
    the one that runs the quantized model. Raises `QoptError` if the input is at fault.
    """
    if runtime not in RUNTIME_NAMES:
        raise QoptError(f"there is no runtime '{runtime}'; choose from {', '.join(RUNTIME_NAMES)}")

    with Progress(progress) as meter, Workers() as workers:
        return compare_models(
            _float_model(original, workers), _subject(quantized), data, state or {}, runtime, workers, meter
        )


def _float_model(model: Model, workers: Workers) -> ModuleOp:
    source, name = source_of(model, "float model")
    module = files.to_module(source, name)
    if quantized_op(module):
        raise QoptError("this model is quantized; give the float model first", place=name)
    make_runnable(module, workers)
    return module


def _subject(model: Model) -> Subject:
    """A `.tflite` file is run just as it is."""
    source, name = source_of(model, "quantized model")
    module = files.to_module(source, name)
    if not isinstance(source, str) and source[4:8] == TFLITE_IDENTIFIER:
        return Subject(module, bytes(source))
    exported = bytes(export_model(module))
    return Subject(read_model(exported), exported)
