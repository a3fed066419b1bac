"""Compressed weights are checked on the runtimes, and lose no more than the peer's."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graphs import Variable, function, model, normal, weights
from on_litert import flatbuffer

from qopt.api import QoptError, compare, load, quantize

DATA = {"x": normal(2, 16, 1, 64)}
LAYER = model(function(lambda x: x.dense(weights(64, 64)), DATA))


def test_a_result_that_misses_its_target_is_not_written(tmp_path):
    with pytest.raises(QoptError, match=r"output 'y' reaches only \d\d\.\d dB of the 35 dB wanted.*--weights int8"):
        quantize(LAYER, DATA, tmp_path / "out.tflite", activations="float", weights="int4", target_sqnr=35)
    assert not list(tmp_path.iterdir())
    summary = quantize(LAYER, DATA, activations="float", target_sqnr=35).summary
    assert summary.sqnr_db > 35 and summary.runtimes == ["xnnpack", "builtin"]


def test_float16_state_starts_at_zero():
    state = Variable("state", np.zeros((1, 64), np.float32))
    original = model(function(lambda x: state.assign(x + state.read(x.trace) * 0.5), DATA), variables=[state])
    summary = quantize(original, activations="float", weights="float16").summary
    assert summary.states[0].starts_at_zero and "non-zero" not in str(summary)


@pytest.mark.parametrize(
    ("activations", "recipe"), [("dynamic", "dynamic_wi8_afp32"), ("float", "weight_only_wi8_afp32")]
)
@pytest.mark.parametrize("case", ["dtln_2", "gru", "kv_cache", "mnist_lstm"])
def test_no_more_error_than_litert_quantizer(shared, tmp_path, case, activations, recipe):
    if not shutil.which("uv"):
        pytest.skip("the peer needs uv")
    folder, source, peer = shared / "zoo" / case, tmp_path / "float.tflite", tmp_path / "peer.tflite"
    source.write_bytes(flatbuffer(load(folder / "model.tflite")))  # The peer passes over old operator codes.
    script = Path(__file__).parents[2] / "benchmarks" / "peer_weights_only.py"
    subprocess.run(["uv", "run", "--quiet", script, source, peer, recipe], check=True, capture_output=True)
    state, data = json.loads((folder / "case.json").read_text()).get("state", {}), folder / "calibration.npz"
    peers = [compare(source, peer, data, state=state, runtime=name).sqnr_db for name in ("builtin", "xnnpack")]
    assert quantize(source, data, state=state, activations=activations).summary.sqnr_db >= min(peers)
