"""Quantizing a model: what `qopt-quantize` does, as one function."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from threadpoolctl import threadpool_limits
from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.options import Options
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.relay import isolated_on
from qopt.calibration.summary import Summary
from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.formats.destinations import check_destinations
from qopt.formats.flatbuffer import read_model

if TYPE_CHECKING:
    from qopt.calibration.lowering.pipeline import OnStage
    from qopt.calibration.running.data import Data

Model = files.Path | bytes


@dataclass
class Quantized:
    model: bytes
    """The `.tflite` file."""
    summary: Summary

    def save(self, path: files.Path) -> None:
        """Write the model whole or not at all: as `.circle` or as MLIR text if `path` ends so."""
        if os.fspath(path).lower().endswith((".circle", ".mlir")):
            files.save(read_model(self.model), path, debuginfo=True)
        else:
            files.write(path, [self.model])


def quantize(
    model: Model,
    data: "Data | None" = None,
    output: files.Path | None = None,
    *,
    dump_ir: files.Path | None = None,
    progress: bool = False,
    **options: Any,
) -> Quantized:
    """Quantize a float model, given as a file or as bytes, and write it to `output` if there is one.

    `data` is a file or folder, arrays by input name, or any iterable of sequences or of steps, which is read once.
    `options` are those of `qopt-quantize`, with underscores; `state` and `pin` are dictionaries. `dump_ir` is a folder
    for the IR of each stage. Raises `QoptError`, having written nothing, if the input is at fault.
    """
    chosen = Options(**options)
    if data is None and chosen.needs_data:
        raise QoptError("integer activations need calibration data; give --data, or use --activations dynamic")
    check_destinations([output], [model, data])
    source, name = source_of(model, "model")
    module, size = files.to_module(source, name), len(source)
    on_stage = _dumper(dump_ir)
    on_stage("imported", module)
    # Searches already keep every core busy, and results must not depend on how many there are.
    with Progress(progress) as meter, threadpool_limits(1, "blas"):
        # Each way imports only what it needs: start-up is much of a small model's time.
        if chosen.needs_data:
            from qopt.calibration.quantizer import calibrate_and_quantize

            work = partial(calibrate_and_quantize, module, size, options=chosen, progress=meter, on_stage=on_stage)
        else:
            from qopt.calibration.weights_only import compress

            work = partial(compress, module, size, options=chosen, on_stage=on_stage)
        # With no data nothing is run, so there is no crash to keep away.
        result = Quantized(*(work(cast(Any, None)) if data is None else isolated_on(data, work)))
    if output is not None:
        result.save(output)
    return result


def source_of(model: Model, name_if_bytes: str) -> tuple[str | bytes | memoryview, str]:
    """A model's contents, and the name by which errors refer to it."""
    if isinstance(model, bytes):
        return model, name_if_bytes
    return files.read_source(model), files.display_name(model)


def _dumper(folder: files.Path | None) -> "OnStage":
    numbers = count()

    def dump(stage: str, module: ModuleOp) -> None:
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
            files.save(module, Path(folder, f"{next(numbers)}-{stage}.mlir"), debuginfo=True)

    return dump
