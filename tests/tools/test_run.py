"""The `qopt-run` command, and the shapes that `api.run` gives."""

from pathlib import Path

import numpy as np
import pytest

from qopt import api
from qopt.tools import console, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "streaming.mlir"
FRAMES = np.float32([[[1, 0]], [[2, 0]], [[3, 0]]])
SCORES = [0.75, 1.5, 2.375]


@pytest.fixture
def qopt_run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", FRAMES)
    return lambda *words: (console.status_of("qopt-run", lambda: run.run(list(map(str, words)))), *capfd.readouterr())


@pytest.mark.parametrize("flags", [[], ["--runtime", "xnnpack"], ["--runtime", "builtin"]])
def test_outputs_are_written(qopt_run, flags):
    assert qopt_run(EXAMPLE, "--data", "x.npy", "-o", "y.npz", *flags) == (0, "", "")
    assert np.load("y.npz")["output0"].tolist() == [[[score]] for score in SCORES]


def test_a_module_with_no_inputs_runs_once_and_is_printed(qopt_run):
    Path("in.mlir").write_text(
        "func.func @main() -> tensor<2xf32> {\n"
        "%0 = arith.constant dense<1.5> : tensor<2xf32>\nreturn %0 : tensor<2xf32>}"
    )
    assert qopt_run("in.mlir") == (0, "output0: float32[1, 2]\n[[1.5 1.5]]\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "it needs data"),
        (["--data", "x.npy", "-o", "y.tflite"], "written as a .npz file"),
        (["--data", "x.npz", "-o", "x.npz"], "also an input"),
        (["--data", "x.npy", "--state", "a=b"], "no input 'a'"),
    ],
)
def test_each_mistake_gets_one_line(qopt_run, arguments, message):
    np.savez("x.npz", arg0=FRAMES)
    status, out, err = qopt_run(EXAMPLE, *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err


def test_results_have_the_form_of_the_data_and_each_sequence_starts_afresh():
    module = api.load(EXAMPLE)
    text = api.to_text(module)
    assert api.run(module, FRAMES[None])["output0"].shape == (1, 3, 1, 1)
    assert api.run(module, np.stack([FRAMES, FRAMES]))["output0"][1].ravel().tolist() == SCORES
    ragged = api.run(module, [FRAMES, FRAMES[:2]])
    assert {name: y.ravel().tolist() for name, y in ragged.items()} == {"output0/0": SCORES, "output0/1": SCORES[:2]}
    assert api.to_text(module) == text
