"""Compressed weights run on LiteRT, with the error that their width implies."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from on_litert import constant, flatbuffer, run_on_litert, type_of

from qopt.api import load, parse, to_text, verify
from qopt.calibration.options import Options
from qopt.calibration.running.protocol import open_data
from qopt.calibration.running.recording import Recording
from qopt.calibration.running.trial import Trial
from qopt.calibration.weights_only import compress_weights

RANDOM = np.random.default_rng(0)
INPUT = RANDOM.normal(size=(1, 4, 4, 128)).astype(np.float32)
WINDOW = 'fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32'
DILATED = f"dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, {WINDOW}"
DENSE = 'fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"'
LAYERS = {
    "conv_2d": ("x w b", (128, 1, 1, 128), DILATED),
    "depthwise_conv_2d": ("x w b", (1, 3, 3, 128), f"depth_multiplier = 1 : i32, {DILATED}"),
    "transpose_conv": ("shape w x b", (128, 1, 1, 128), WINDOW),
    "fully_connected": ("x w b", (128, 128), DENSE),
    "batch_matmul": ("x w", (128, 128), "adj_x = false, adj_y = false"),
}


def layer(name, weights=None):
    operands, shape, properties = LAYERS[name]
    arrays = {
        "w": (np.random.default_rng(1).uniform(-1, 1, shape) if weights is None else weights).astype(np.float32),
        "b": np.zeros(128, np.float32),
        "shape": np.array(INPUT.shape, np.int32),
    }
    names = ", ".join(f"%{operand}" for operand in operands.split())
    types = ", ".join(type_of(arrays.get(operand, INPUT)) for operand in operands.split())
    return parse(f"""func.func @main(%x: {type_of(INPUT)}) -> {type_of(INPUT)} {{
        {"".join(constant(*item) for item in arrays.items())}
        %y = "tfl.{name}"({names}) {{{properties}}} : ({types}) -> {type_of(INPUT)} loc("last_layer")
        return %y : {type_of(INPUT)}
    }}""")


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("activations", "weights", "decibels"),
    [("dynamic", "int8", 40), ("float", "int8", 47), ("dynamic", "int4", 21), ("float", "float16", 70)],
)
def test_layers(name, activations, weights, decibels):
    module = layer(name)
    size, (exact,) = len(flatbuffer(module)), next(run_on_litert(module, INPUT))
    compress_weights(module, Options(activations, weights))
    verify(module)
    assert len(flatbuffer(module)) < 0.8 * size
    for (result,) in run_on_litert(module, INPUT):
        assert np.linalg.norm(result - exact) < 10 ** (-decibels / 20) * np.linalg.norm(exact)


@pytest.mark.parametrize("pattern", ["^last_", "fully_connected"])
def test_keep_float(pattern):
    module = layer("fully_connected")
    compress_weights(module, Options("dynamic", keep_float=pattern))
    assert "quant" not in to_text(module)


def test_weights_that_were_int8_stay_exact():
    steps = np.random.default_rng(2).integers(-127, 128, (128, 128))
    steps[:, 0] = 127
    module = layer("fully_connected", steps / 64)
    (exact,) = next(run_on_litert(module, INPUT))
    compress_weights(module, Options("float"))
    np.testing.assert_allclose(next(run_on_litert(module, INPUT))[0], exact, atol=1e-4)


@pytest.mark.parametrize(
    ("activations", "recipe"), [("dynamic", "dynamic_wi8_afp32"), ("float", "weight_only_wi8_afp32")]
)
@pytest.mark.parametrize("case", ["dtln_2", "gru", "kv_cache", "mnist_lstm"])
def test_no_more_error_than_litert_quantizer(shared, tmp_path, case, activations, recipe):
    if not shutil.which("uv"):
        pytest.skip("the peer needs uv")
    folder, source, peer = shared / "zoo" / case, tmp_path / "float.tflite", tmp_path / "peer.tflite"
    module = load(folder / "model.tflite")
    source.write_bytes(original := flatbuffer(module))  # The peer passes over the operator codes of old files.
    script = Path(__file__).parents[2] / "benchmarks" / "peer_weights_only.py"
    subprocess.run(["uv", "run", "--quiet", script, source, peer, recipe], check=True, capture_output=True)
    state = json.loads((folder / "case.json").read_text()).get("state", {})
    protocol, pieces = open_data(module, original, folder / "calibration.npz", state)
    recording = Recording()
    for piece in pieces:
        recording.add(piece)
    trial = Trial.of(original, protocol, recording.streams())
    compress_weights(module, Options(activations))
    for runtime in "builtin", "xnnpack":
        assert trial.sqnr(flatbuffer(module), runtime) >= trial.sqnr(peer.read_bytes(), runtime)
