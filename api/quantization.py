"""Quantizing a model: what `qopt-quantize` does, as one function."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from qopt.api.threads import one_blas_thread
from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.formats.destinations import check_destinations
from qopt.formats.firmware import firmware_paths
from qopt.formats.flatbuffer import read_model
from qopt.passes.staging.job import Driving, is_driven
from qopt.runtime.data import Data
from qopt.runtime.progress import Progress
from qopt.runtime.scripts import Driver
from qopt.runtime.workers import Workers
from qopt.search.deployment import Deployment, check_firmware_target
from qopt.search.dynamic.defaults import with_defaults
from qopt.search.options import Options
from qopt.search.summary import Summary
from qopt.search.verification import preload_micro
from qopt.targets import Target, add_target, find_target

Model = files.Path | bytes


@dataclass
class Quantized:
    model: bytes
    """The `.tflite` file."""
    summary: Summary
    deployment: Deployment | None = field(default=None, compare=False, repr=False)
    """What firmware files need besides. A model with float activations has none."""

    def save(self, path: files.Path) -> None:
        """Write the model whole or not at all: as `.circle`, as MLIR text, or as C and a header if `path` ends so.

        Any files that the target wants beside a `.tflite` file are written too.
        """
        if _needs_conversion(path):
            return files.save(read_model(self.model), path, debuginfo=True)
        contents: dict[files.Path, bytes] = {}
        if firmware_paths(Path(path)):
            check_firmware_target(self.deployment and self.deployment.target)
            contents.update(cast(Deployment, self.deployment).firmware(self.model, self.summary, Path(path)).items())
        else:
            files.check_extension(path, is_flatbuffer=True)
            contents[path] = self.model
            if self.deployment and Path(path).suffix == ".tflite":
                contents.update(self.deployment.companions(self.summary, Path(path)).items())
        check_destinations(contents, [])
        for destination, content in contents.items():
            files.write(destination, [content])


def quantize(
    model: Model,
    data: Data | None = None,
    output: files.Path | None = None,
    *,
    target: str | Target = "all",
    operators: Iterable[str] | None = None,
    driver: Driver | None = None,
    tokenizer: files.Path | None = None,
    dump_ir: files.Path | None = None,
    progress: bool = False,
    **options: Any,
) -> Quantized:
    """Quantize a float model, given as a file or as bytes, and write it to `output` if there is one.

    `data` is a file or folder, arrays by input name, or any iterable of sequences or of steps, which is read once.
    `options` are those of `qopt-quantize`, with underscores; `state`, `pin` and `port` are dictionaries. `target` is
    a name or a `Target`, and `operators` the only ones that it may use. `dump_ir` is a folder for the IR of each stage.
    For a language model, `data` is tokens, or text for `tokenizer`. With a `driver`, it is that function's examples.
    Raises `QoptError`, having written nothing, if the input is at fault or the result misses its target.
    """
    device = find_target(_target_name(target, operators))
    check_destinations(destinations(output, device), [model, data, tokenizer])
    if output is not None and not firmware_paths(Path(output)) and not _needs_conversion(output):
        files.check_extension(output, is_flatbuffer=True)
    stages = None if dump_ir is None else _Stages(Path(dump_ir), [model, output])
    source, name = source_of(model, "model")
    module, size = files.to_module(source, name), len(source)
    driving, data = driving_of(model, module, data, options.get("state") or {}, driver, tokenizer)
    settled = with_defaults(options, module, size, driving is not None, device)
    chosen = Options(**settled, target=device.name)
    _check_needs(chosen, data, output)
    if chosen.max_size and not chosen.needs_data and not driving:
        raise QoptError("with float activations, --max-size is for a language model with tokens, or one with a driver")
    if stages:
        stages.add("imported", module)
    on_stage = stages and stages.add
    lingers = chosen.needs_data and not driving and not chosen.objective.metric
    with Progress(progress) as meter, Workers(lingers) as workers, one_blas_thread():
        # Each way imports only what it needs: start-up is much of a small model's time.
        if driving:
            from qopt.search.dynamic.driven import DrivenQuantizer

            result = Quantized(*DrivenQuantizer(module, driving, chosen, workers, meter).run(size, on_stage))
        elif data is None:
            from qopt.search.weights_only import compress

            result = Quantized(*compress(module, source, chosen, workers, on_stage))
        elif chosen.needs_data:
            preload_micro(device, workers)
            from qopt.search.quantizer import calibrate_and_quantize

            result = Quantized(*calibrate_and_quantize(module, size, data, chosen, workers, meter, on_stage))
        else:
            from qopt.search.dynamic.stepped import compress_on_steps

            result = Quantized(*compress_on_steps(module, size, data, chosen, workers, meter, on_stage))
    if not chosen.needs_data:
        _check_operators(result.summary.operators, device)
    if stages:
        stages.write()
    if output is not None:
        result.save(output)
    return result


def _check_needs(options: Options, data: Data | None, output: files.Path | None) -> None:
    if data is None and options.objective.metric:
        raise QoptError("a metric needs data to judge the model on; give --data")
    if data is None and options.needs_data:
        raise QoptError("integer activations need calibration data; give --data, or use --activations dynamic")
    if data is None and options.state_bits:
        raise QoptError("integer state needs data to find its range; give --data")
    if output is not None and firmware_paths(Path(output)):
        check_firmware_target(options.device if options.needs_data else None)


def _check_operators(used: list[str], target: Target) -> None:
    """With float activations, no op is rewritten to suit the target."""
    if target.operators is not None and (others := sorted(set(used) - target.operators)):
        raise QoptError(f"nothing was written, as the model needs {', '.join(others)}; add them to --operators")


def driving_of(
    model: object,
    module: ModuleOp,
    data: Any,
    state: Mapping[str, str],
    driver: Driver | None,
    tokenizer: files.Path | None,
) -> tuple[Driving | None, Any]:
    """How to run the model, unless its data is steps for its inputs; and the data, none of it used up."""
    has_driver, data = is_driven(module, data, driver)
    if tokenizer is not None and (driver or not has_driver):
        raise QoptError("--tokenizer is for a language model whose --data is text; leave it out")
    if tokenizer is not None and not Path(tokenizer).is_file():
        raise QoptError("there is no such file; give the model's tokenizer.json", place=str(tokenizer))
    if tokenizer is None and isinstance(model, str | os.PathLike):
        tokenizer = Path(model).with_name("tokenizer.json")
    return Driving(data, state, driver, Path(tokenizer) if tokenizer else None) if has_driver else None, data


def _target_name(target: str | Target, operators: Iterable[str] | None) -> str:
    if isinstance(target, Target):
        add_target(target)
    named = find_target(target.name if isinstance(target, Target) else target)
    return named.name if operators is None else named.restricted_to(operators).name


def destinations(output: files.Path | None, target: Target) -> list[files.Path]:
    """All the files that asking for `output` writes."""
    if output is None:
        return []
    path = Path(output)
    if target.companions and path.suffix == ".tflite":
        return [output, *target.companions(path, 0)]
    return [*firmware_paths(path)] or [output]


def source_of(model: Model, name_if_bytes: str) -> tuple[str | bytes | memoryview, str]:
    """A model's contents, and the name by which errors refer to it."""
    if isinstance(model, bytes):
        return model, name_if_bytes
    return files.read_source(model), files.display_name(model)


def _needs_conversion(path: files.Path) -> bool:
    return os.fspath(path).lower().endswith((".circle", ".mlir"))


class _Stages:
    """The IR after each stage, kept until the run has succeeded."""

    def __init__(self, folder: Path, other_files: list[Model | None]) -> None:
        self._folder, self._texts = folder, dict[str, list[files.Buffer]]()
        if folder.exists() and not folder.is_dir():
            raise QoptError("this is a file; give --dump-ir a folder", place=str(folder))
        stages = [path for path in folder.glob("*.mlir") if re.match(r"\d+-", path.name)]
        for path in (Path(file) for file in other_files if isinstance(file, str | os.PathLike)):
            is_named_alike = path.resolve().parent == folder.resolve() and re.fullmatch(r"\d+-.*\.mlir", path.name)
            if is_named_alike or (path.exists() and any(map(path.samefile, stages))):
                raise QoptError("--dump-ir could overwrite this file; dump into another folder", place=str(path))

    def add(self, stage: str, module: ModuleOp) -> None:
        name = f"{len(self._texts)}-{stage}.mlir"
        self._texts[name] = list(files.serialize(module, name, debuginfo=True))

    def write(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, text in self._texts.items():
            files.write(self._folder / name, text)
