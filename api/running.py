"""Running any module or model on data: what `qopt-run` does, as one function."""

import io
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.api.quantization import Model, source_of
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import interface
from qopt.formats import files
from qopt.formats.destinations import check_destinations
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.states import STATE
from qopt.passes.simulation.execution import execute, runnable, simulated
from qopt.runtime.array_files import open_arrays
from qopt.runtime.data import Data
from qopt.runtime.engines import RUNTIME_NAMES
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime


def run(
    model: Model | ModuleOp,
    data: "Data | None" = None,
    output: files.Path | None = None,
    *,
    state: Mapping[str, str] | None = None,
    runtime: Runtime | None = None,
) -> dict[str, np.ndarray]:
    """The real values of each output of a module, file or bytes, which is stepped with its state and left as it was.

    `data` and `state` are as for `quantize`. With no `runtime`, the values are the IR's mathematical meaning, for any
    storage type. An array is [sequences, steps, *output], or [steps, *output] if the data is one stream. Sequences of
    different shapes get an array each, as `name/0`, and so do such steps. `output` is a `.npz` file to write.
    """
    if runtime is not None and runtime not in RUNTIME_NAMES:
        raise QoptError(f"there is no runtime '{runtime}'; choose from {', '.join(RUNTIME_NAMES)}")
    if output is not None and not os.fspath(output).lower().endswith(".npz"):
        raise QoptError("the outputs are written as a .npz file; end the name with that", place=os.fspath(output))
    check_destinations([output], [model, data])
    module = model if isinstance(model, ModuleOp) else files.to_module(*source_of(model, "model"))
    if data is None and any(function.args for function in entry_functions(module)):
        raise QoptError("the model has inputs, so it needs data; give --data")
    module = runnable(module) if runtime else simulated(module)
    with Workers() as workers:
        results = execute(module, data, state or {}, runtime, workers)
    arrays, is_one_stream = (
        {},
        all(len(found) == 1 for found in results.values()) and not _counts_sequences(data, module),
    )
    for name, sequences in results.items():
        arrays |= _stacked(name, sequences[0] if is_one_stream else sequences)
    if output is not None:
        files.write(output, [_archive(arrays)])
    return arrays


def _counts_sequences(data: "Data | None", module: ModuleOp) -> bool:
    """Whether the data is a folder, or arrays with an axis of sequences. `module` has its state pairs marked."""
    if isinstance(data, str | os.PathLike):
        if os.path.isdir(data):
            return True
        with open_arrays(Path(data)) as arrays:
            ranks = [len(array.shape) for array in arrays.values()]
    elif isinstance(data, Mapping):
        ranks = list(map(np.ndim, data.values()))
    else:
        ranks = [data.ndim] if isinstance(data, np.ndarray) else [0]
    inputs = [pair for f in entry_functions(module) for pair in zip(interface.inputs(f), f.args, strict=True)]
    fed = [len(shape_of(value.type) or ()) for port, value in inputs if STATE not in port.attributes]
    return max(ranks) == max(fed, default=0) + 2


def _stacked(name: str, parts: list | np.ndarray) -> dict[str, np.ndarray]:
    """Nested lists of arrays as one array or, if they are ragged, as one for each part."""
    try:
        return {name: np.array(parts)}
    except ValueError:
        return {key: array for i, part in enumerate(parts) for key, array in _stacked(f"{name}/{i}", part).items()}


def _archive(arrays: dict[str, np.ndarray]) -> bytes:
    """`np.savez` would take an output called `file` for its own argument."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()
