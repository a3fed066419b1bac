"""Scores qopt beside TensorFlow on public models that no choice of method was made on. Prints a Markdown table.

python benchmarks/holdout.py DTLN_AEC TINY      checkouts of breizhn/DTLN-aec and mlcommons/tiny
"""

import json
import shutil
import subprocess
import sys
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import SHARED, TOOLS, ZOO, print_header, print_row, require_shared
from numpy.lib.stride_tricks import sliding_window_view

SPLITS = "calibration", "evaluation"
STEPS = 160


class Case(NamedTuple):
    name: str
    model: Path
    data: list[dict[str, np.ndarray]]
    """For each split."""
    state: dict[str, str]


def spectra(recordings: list[Path], size: int, hop: int) -> np.ndarray:
    """The magnitudes of the first ten seconds of each, as [recordings, frames, bins]."""
    found = []
    for path in recordings:
        with wave.open(str(path)) as file:
            samples = np.frombuffer(file.readframes(160_000), np.int16) / 32768
        found.append(abs(np.fft.rfft(sliding_window_view(samples, size)[::hop])))
    return np.float32(found)


def alternate(frames: np.ndarray, steps: int, *shape: int) -> list[np.ndarray]:
    """Cuts recordings into sequences, which go to the two splits in turn."""
    sequences = frames[:, : frames.shape[1] // steps * steps].reshape(-1, steps, *shape)
    return [sequences[0::2], sequences[1::2]]


def stored(case: Path) -> list[np.ndarray]:
    return [np.float32(*np.load(case / f"{split}.npz").values()) for split in SPLITS]


def cases(aec: Path, tiny: Path) -> Iterator[Case]:
    microphone, loopback = (sorted(aec.glob(f"audio_samples/*_{end}.wav")) for end in ("mic", "lpb"))
    near, far = (alternate(spectra(files, 512, 128), STEPS, 1, 1, 257) for files in (microphone, loopback))
    data = [{"input_3": one, "input_4": other} for one, other in zip(near, far, strict=True)]
    yield Case("dtln_aec_128_1", aec / "pretrained_models/dtln_aec_128_1.tflite", data, {"input_5": "Identity_1"})

    def trained(name: str, data: list[np.ndarray], port: str = "input_1") -> Case:
        [model] = tiny.glob(f"benchmark/training/*/trained_models/{name}.tflite")
        return Case(name, model, [{port: part} for part in data], {})

    bands = (spectra(microphone, 1024, 512)[..., :512] ** 2).reshape(len(microphone), -1, 128, 4).mean(-1)
    windows = sliding_window_view(10 * np.log10(bands / 1024 + 1e-10), 5, 1).swapaxes(-1, -2)
    yield trained("ad01_fp32", alternate(windows, 30, 1, 640))
    yield trained("pretrainedResnet_large_float", stored(ZOO / "resnet8"), "input_5")
    photographs = [(part + 1) / 2 for part in stored(SHARED / "wild/face_detector")]
    corners = [(slice(y, y + 96), slice(x, x + 96)) for y in (0, 32) for x in (0, 32)]
    yield trained("vww_96_float", [np.concatenate([part[..., y, x, :] for y, x in corners]) for part in photographs])


def score(command: list[str | Path], case: Path, model: Path) -> float | str:
    """On the worst runtime."""
    if subprocess.run(command, capture_output=True).returncode:
        return "refused"
    row = json.loads(subprocess.run([TOOLS / "score", case, model], check=True, capture_output=True).stdout)
    figures = [figure for figure in row["sqnr_db"].values() if not isinstance(figure, str)]
    return min(figures, default="fails")


def scores(case: Case, folder: Path) -> Iterator[float | str]:
    shutil.copy(case.model, folder / "model.tflite")
    (folder / "case.json").write_text(json.dumps({"state": case.state}))
    for split, arrays in zip(SPLITS, case.data, strict=True):
        np.savez(folder / f"{split}.npz", **arrays)
    out = folder / "out.tflite"
    ours = ["qopt-quantize", case.model, "--data", folder / "calibration.npz", "-o", out]
    yield score(ours, folder, out)
    for bits in ("8", "16"):
        yield score([*ours, "--activations", f"int{bits}"], folder, out)
        yield score([TOOLS / "peer-tensorflow", folder, out, bits], folder, out)


if __name__ == "__main__":
    require_shared()
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print_header("Model", "No flags", "int8", "TensorFlow, int8", "int16", "TensorFlow, int16")
    for case in cases(*map(Path, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder:
            print_row(f"`{case.name}`", *scores(case, Path(folder)))
