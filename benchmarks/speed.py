"""Times every feature, on the command line and from Python, beside its peer. Prints Markdown tables.

python benchmarks/speed.py [SECTION...] [--repeats N]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from inputs import REFERENCE, Inputs
from measure import SHARED, TOOLS, ZOO, Command, Usage, call_seconds, in_turn, print_header, print_row, require_shared

SIX_PASSES = [
    "tfl-prepare-quantize=quantize-signed=true post-training-quantize=true",
    *["tfl-quantize", "tfl-post-quantize", "tfl-quantize-variables", "tfl-quantize", "tfl-post-quantize"],
]
SIZES = {"small": (2, 4), "typical": (30, 32), "22,000 ops": (2000, 4), "100 MB": (32, 512)}
"""Layers and channels."""
# The peers write a model however poor it is, and generated models are not meant to be accurate.
NO_FLOOR = -100


class Job(NamedTuple):
    name: str
    command: Command
    statement: str
    """The same job from Python."""
    peer: Command | None = None


def quantize_job(
    name: str, model: Path, data: Path | None, out: Path, peer: Command | None = None, **options: object
) -> Job:
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    flags += [f"--data={data}"] if data else []
    statement = f"api.quantize({str(model)!r}, {data and str(data)!r}, {str(out)!r}, **{options})"
    return Job(name, ["qopt-quantize", model, *flags, "-o", out], statement, peer)


def opt_job(name: str, source: Path, passes: list[str], out: Path, has_peer: bool = True) -> Job:
    arguments = [source, *(f"-{step}" for step in passes), "-o", out]
    pipeline = ",".join(step.replace("=", "{", 1) + "}" * ("=" in step) for step in passes)
    statement = f"api.save(api.run_passes(api.load({str(source)!r}), {[pipeline] * bool(passes)}), {str(out)!r})"
    return Job(name, ["qopt", *arguments], statement, [REFERENCE, *arguments] if has_peer else None)


def files_of(case: Path) -> tuple[Path, Path]:
    return case / "model.tflite", case / "calibration.npz"


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.005 else "under 0.01 s"


def times_faster(ours: Usage | None, theirs: Usage | None) -> str:
    return f"{theirs.seconds / ours.seconds:.1f}" if ours and theirs else ""


def print_jobs(title: str, jobs: Iterable[Job], repeats: int) -> None:
    jobs = list(jobs)
    has_peers = any(job.peer for job in jobs)
    print_header(title, "Command", "Python call", *(["Peer", "Times faster"] if has_peers else []))
    for name, command, statement, peer in jobs:
        ours, *peers = in_turn([command, peer] if peer else [command], repeats)
        cells = [ours, shown(call_seconds(statement))] if ours else ["fails", ""]
        if has_peers:
            cells += [peers[0] or "fails", times_faster(ours, peers[0])] if peers else ["", ""]
        print_row(name, *cells)


def text(inputs: Inputs, repeats: int) -> None:
    out = inputs.folder / "out.mlir"
    jobs = (opt_job(name, inputs.text(*size), SIX_PASSES, out) for name, size in SIZES.items())
    print_jobs("Six passes on text, beside LiteRT's C++", jobs, repeats)


def models(inputs: Inputs, repeats: int) -> None:
    jobs = []
    for name in ("small", "100 MB"):
        model = inputs.model(*SIZES[name])
        jobs += [
            opt_job(f"{name}, to a model", model, [], inputs.out),
            opt_job(f"{name}, to text", model, [], inputs.folder / "out.mlir"),
            opt_job(f"{name}, `-quantize-constants`", model, ["quantize-constants"], inputs.out, has_peer=False),
        ]
    print_jobs("Models in and out, beside LiteRT's C++", jobs, repeats)


def zoo(inputs: Inputs, repeats: int) -> None:
    print_header("Whole processes, beside TensorFlow", "No flags", "int8", "Peer", "Times faster", "At int8")
    leads, calls = [], {}
    for case in sorted(ZOO.iterdir()):
        job = *files_of(case), inputs.out
        commands = [quantize_job("", *job).command, quantize_job("", *job, activations="int8").command]
        mixed, int8, peer = in_turn([*commands, [TOOLS / "peer-tensorflow", case, inputs.out]], repeats + 1)
        ratios = times_faster(mixed, peer), times_faster(int8, peer)
        print_row(f"`{case.name}`", *(each or "fails" for each in (mixed, int8, peer)), *ratios)
        if mixed and int8 and peer:
            leads.append((peer.seconds / mixed.seconds, peer.seconds / int8.seconds))
            low = quantize_job("", *job, activations="int8", effort="low", target_sqnr=NO_FLOOR)
            calls[case.name] = call_seconds(low.statement), float(peer.output)
    print_row("Geometric mean", "", "", "", *(f"{geometric_mean(each):.1f}" for each in zip(*leads, strict=True)))

    print_header("int8 at low effort, beside TensorFlow after its imports", "Python call", "Peer", "Times faster")
    calls = {f"`{name}`": pair for name, pair in calls.items()}
    calls["Geometric mean"] = tuple(map(geometric_mean, zip(*calls.values(), strict=True)))
    for name, (ours, theirs) in calls.items():
        print_row(name, shown(ours), shown(theirs), f"{theirs / ours:.1f}")


def quick(inputs: Inputs, repeats: int) -> None:
    case, out = ZOO / "resnet8", inputs.out
    files, peer = files_of(case), [TOOLS / "peer-litert-quantizer", case, out]
    jobs = [quantize_job("`resnet8`, int8 at low effort", *files, out, peer, activations="int8", effort="low")]
    script = Path(__file__).with_name("peer_weights_only.py")
    for name, model in (("`resnet8`", files[0]), ("100 MB", inputs.model(*SIZES["100 MB"]))):
        for activations, recipe in (("dynamic", "dynamic_wi8_afp32"), ("float", "weight_only_wi8_afp32")):
            peer = ["uv", "run", "--quiet", script, model, out, recipe]
            jobs.append(quantize_job(f"{name}, {activations}", model, None, out, peer, activations=activations))
    print_jobs("Minimum and maximum, and no data, beside litert-quantizer", jobs, repeats)


def feature_jobs(inputs: Inputs) -> Iterator[Job]:
    wake, denoiser, out = files_of(ZOO / "wake_okay_nabu"), files_of(ZOO / "gru"), inputs.out
    for target in ("cmsis-nn", "esphome", "ethos-u55"):
        yield quantize_job(f"`wake_okay_nabu`, `--target {target}`", *wake, out, target=target)
    yield quantize_job("`wake_okay_nabu`, as firmware", *wake, out.with_suffix(".cc"))
    yield quantize_job("`wake_okay_nabu`, `--metric detections`", *wake, out, metric="detections")
    yield quantize_job("`gru`, `--metric segmental`", *denoiser, out, metric="segmental")
    yield quantize_job("`gru`, `--max-size 50000`", *denoiser, out, max_size=50_000)
    yield quantize_job("`gru`, `--activations int16`", *denoiser, out, activations="int16")
    for name in ("kws_crnn", "silero_vad"):
        yield quantize_job(f"`{name}`, no flags", *files_of(SHARED / "wild" / name), out)
    for name in ("gru", "dtln_2"):
        model, data = map(str, files_of(ZOO / name))
        quantized, arrays = (str(inputs.folder / f"{name}.{suffix}") for suffix in ("tflite", "npz"))
        command = ["qopt-quantize", model, "--data", data, "--activations=int8", "-o", quantized]
        subprocess.run(command, check=True, capture_output=True)
        command = ["qopt-compare", model, quantized, "--data", data]
        yield Job(f"`{name}`, `qopt-compare`", command, f"api.compare({model!r}, {quantized!r}, {data!r})")
        command = ["qopt-run", quantized, "--data", data, "-o", arrays]
        yield Job(f"`{name}`, `qopt-run`", command, f"api.run({quantized!r}, {data!r}, {arrays!r})")


def features(inputs: Inputs, repeats: int) -> None:
    print_jobs("Other features", feature_jobs(inputs), repeats)


def scaling(inputs: Inputs, repeats: int) -> None:
    def buffers(layers: int = 20, channels: int = 32, sequences: int = 10) -> tuple[Path, Path]:
        return inputs.model(layers, channels), inputs.data(sequences, 100, 1, 1, 1, channels)

    def cells(count: int = 2, rows: int = 1) -> tuple[Path, Path]:
        return inputs.cells(count, rows, 32), inputs.data(8, 32, 1, rows, 32)

    pairs = {
        "Ops and variables, from 20 layers": (buffers(), buffers(layers=200)),
        "Weights, from 250,000": (buffers(channels=64), buffers(channels=202)),
        "Steps, from 10,000": (buffers(sequences=100), buffers(sequences=1000)),
        "State pairs, from 20": (cells(count=20), cells(count=200)),
        "Activations, from 6,400 values each": (cells(rows=200), cells(rows=2000)),
    }
    print_header("int8 at ten times the size", "Before", "After", "Times the time", "Times the memory")
    for name, sizes in pairs.items():
        jobs = [quantize_job("", *files, inputs.out, activations="int8", target_sqnr=NO_FLOOR) for files in sizes]
        before, after = in_turn([job.command for job in jobs], repeats)
        memory = f"{after.megabytes / before.megabytes:.1f}" if before and after else ""
        print_row(name, before or "fails", after or "fails", times_faster(before, after), memory)


SECTIONS: dict[str, Callable[[Inputs, int], None]] = {
    section.__name__: section for section in (text, models, zoo, quick, features, scaling)
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--repeats", type=int, default=1, help="runs of each command; the zoo gets one more")
    arguments = parser.parse_args()
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](Inputs(Path(folder)), arguments.repeats)


if __name__ == "__main__":
    main()
