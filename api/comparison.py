"""Comparing a quantized model with its float model: what `qopt-compare` does, as one function."""

from collections.abc import Mapping

from qopt.api.quantization import Model, source_of
from qopt.calibration.comparison.comparer import Subject, compare_models
from qopt.calibration.comparison.report import Comparison
from qopt.calibration.preparation import make_runnable
from qopt.calibration.running.data import Data
from qopt.calibration.running.engines import RUNTIME_NAMES, Runtime
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.relay import isolated_on
from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.formats.flatbuffer import TFLITE_IDENTIFIER, export_model, read_model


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

    def work(data: Data) -> Comparison:
        subjects = _load(original, is_float=True), _load(quantized, is_float=False)
        return compare_models(*subjects, data, state or {}, runtime, meter)

    with Progress(progress) as meter:
        return isolated_on(data, work)


def _load(model: Model, is_float: bool) -> Subject:
    """A quantized `.tflite` file is run just as it is."""
    source, name = source_of(model, "float model" if is_float else "quantized model")
    module = files.to_module(source, name)
    if is_float:
        try:
            make_runnable(module)
        except QoptError:
            raise QoptError("this model is quantized; give the float model first", place=name) from None
    elif not isinstance(source, str) and source[4:8] == TFLITE_IDENTIFIER:
        return Subject(module, bytes(source))
    exported = bytes(export_model(module))
    return Subject(read_model(exported), exported)
