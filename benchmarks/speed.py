"""Times every feature, on the command line and from Python, beside its peer. Prints Markdown tables.

python benchmarks/speed.py [SECTION...] [--repeats N]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import TOOLS, ZOO, Command, call_seconds, in_turn, print_header, print_row, require_shared

REFERENCE = TOOLS / "reference-opt"
SIX_PASSES = [
    "tfl-prepare-quantize=quantize-signed=true post-training-quantize=true",
    *["tfl-quantize", "tfl-post-quantize", "tfl-quantize-variables", "tfl-quantize", "tfl-post-quantize"],
]
# Layers and channels. The seed is not that of the shared checks, on which the code was profiled.
SIZES = {"small": (2, 4), "typical": (30, 32), "22,000 ops": (2000, 4), "100 MB": (32, 512)}
SEED = "7"


class Job(NamedTuple):
    name: str
    command: Command
    statement: str
    """The same job from Python."""
    peer: Command | None = None


class Inputs:
    """Generated networks of ring buffers and convolutions, made when first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.out = folder, folder / "out.tflite"

    def text(self, layers: int, channels: int) -> Path:
        path = self.folder / f"{layers}x{channels}.mlir"
        if not path.exists():
            path.write_bytes(subprocess.check_output([TOOLS / "streaming-mlir", str(layers), str(channels), SEED]))
        return path

    def model(self, layers: int, channels: int) -> Path:
        path = self.text(layers, channels).with_suffix(".tflite")
        if not path.exists():
            subprocess.run([REFERENCE, path.with_suffix(".mlir"), "-o", path], check=True, capture_output=True)
        return path

    def data(self, channels: int, sequences: int) -> Path:
        path = self.folder / f"{channels}x{sequences}.npy"
        np.save(path, np.random.default_rng(0).standard_normal((sequences, 200, 1, 1, 1, channels), np.float32))
        return path


def quantize_job(name: str, model: Path, data: Path | None, out: Path, peer: Command | None, **options: str) -> Job:
    flags = [f"--{key}={value}" for key, value in options.items()] + ([f"--data={data}"] if data else [])
    statement = f"api.quantize({str(model)!r}, {data and str(data)!r}, {str(out)!r}, **{options})"
    return Job(name, ["qopt-quantize", model, *flags, "-o", out], statement, peer)


def opt_job(name: str, source: Path, passes: list[str], out: Path, has_peer: bool = True) -> Job:
    arguments = [source, *(f"-{step}" for step in passes), "-o", out]
    pipeline = ",".join(step.replace("=", "{", 1) + "}" * ("=" in step) for step in passes)
    statement = f"api.save(api.run_passes(api.load({str(source)!r}), {[pipeline] * bool(passes)}), {str(out)!r})"
    return Job(name, ["qopt", *arguments], statement, [REFERENCE, *arguments] if has_peer else None)


def text(inputs: Inputs) -> Iterator[Job]:
    """Six passes on text, beside LiteRT's C++"""
    for name, size in SIZES.items():
        yield opt_job(name, inputs.text(*size), SIX_PASSES, inputs.folder / "out.mlir")


def models(inputs: Inputs) -> Iterator[Job]:
    """Models in and out, beside LiteRT's C++"""
    for name in ("small", "100 MB"):
        model = inputs.model(*SIZES[name])
        yield opt_job(f"{name}, to a model", model, [], inputs.out)
        yield opt_job(f"{name}, to text", model, [], inputs.folder / "out.mlir")
        yield opt_job(f"{name}, `-quantize-constants`", model, ["quantize-constants"], inputs.out, has_peer=False)


def zoo(inputs: Inputs) -> Iterator[Job]:
    """Calibration, beside TensorFlow"""
    for case in sorted(ZOO.iterdir()):
        files, peer = (case / "model.tflite", case / "calibration.npz"), [TOOLS / "peer-tensorflow", case, inputs.out]
        yield quantize_job(f"`{case.name}`, int8", *files, inputs.out, peer, activations="int8")
        if case.name.startswith("dtln"):
            yield quantize_job(f"`{case.name}`, no flags", *files, inputs.out, peer)
            yield quantize_job(f"`{case.name}`, int16", *files, inputs.out, [*peer, "16"], activations="int16")


def quick(inputs: Inputs) -> Iterator[Job]:
    """Minimum and maximum, and no data, beside litert-quantizer"""
    case, out = ZOO / "resnet8", inputs.out
    files, peer = (case / "model.tflite", case / "calibration.npz"), [TOOLS / "peer-litert-quantizer", case, out]
    yield quantize_job("`resnet8`, int8 at low effort", *files, out, peer, activations="int8", effort="low")
    script = Path(__file__).with_name("peer_weights_only.py")
    for name, model in (("`resnet8`", files[0]), ("100 MB", inputs.model(*SIZES["100 MB"]))):
        for activations, recipe in (("dynamic", "dynamic_wi8_afp32"), ("float", "weight_only_wi8_afp32")):
            peer = ["uv", "run", "--quiet", script, model, out, recipe]
            yield quantize_job(f"{name}, {activations}", model, None, out, peer, activations=activations)


def compare(inputs: Inputs) -> Iterator[Job]:
    """`qopt-compare`"""
    for case in (ZOO / "gru", ZOO / "dtln_2"):
        model, data, out = str(case / "model.tflite"), str(case / "calibration.npz"), str(inputs.out)
        subprocess.run(["qopt-quantize", model, "--data", data, "-o", out], check=True, capture_output=True)
        command = ["qopt-compare", model, out, "--data", data]
        yield Job(f"`{case.name}`", command, f"api.compare({model!r}, {out!r}, {data!r})")


def scaling(inputs: Inputs) -> Iterator[Job]:
    """int8 at ten times the size"""
    sizes = {
        "20 layers of 64 channels, 2,000 steps": (20, 64, 10),
        "10 times the ops and variables": (200, 64, 10),
        "10 times the weights": (20, 202, 10),
        "10 times the steps": (20, 64, 100),
        "100 times the steps": (20, 64, 1000),
    }
    for name, (layers, channels, sequences) in sizes.items():
        model, data = inputs.model(layers, channels), inputs.data(channels, sequences)
        yield quantize_job(name, model, data, inputs.out, None, activations="int8")


SECTIONS: dict[str, Callable[[Inputs], Iterator[Job]]] = {
    section.__name__: section for section in (text, models, zoo, quick, compare, scaling)
}


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.005 else "under 0.01 s"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        for section in (SECTIONS[name] for name in arguments.sections or SECTIONS):
            print_header(str(section.__doc__), "Command", "Python call", "Peer", "Times faster")
            for name, command, statement, peer in section(Inputs(Path(folder))):
                ours, *peers = in_turn([command, peer] if peer else [command], arguments.repeats)
                theirs = peers[0] or "fails" if peers else ""
                ratio = f"{peers[0].seconds / ours.seconds:.1f}" if ours and peers and peers[0] else ""
                print_row(name, ours or "fails", shown(call_seconds(statement)), theirs, ratio)


if __name__ == "__main__":
    main()
