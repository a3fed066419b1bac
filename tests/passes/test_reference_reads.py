"""LiteRT's parser and verifier accept what the passes that it lacks print."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from rational import STORAGE_TYPES
from test_lower_qdq import NAMES, one_op
from test_quantize_constants import MODES, READERS, normal, returning

from qopt.api import load, parse, quantize, run_passes, to_text
from qopt.formats.flatbuffer import read_model


def lowered_qdq(_):
    for dtype, constants, real, axis in product(STORAGE_TYPES, [(), NAMES[1:]], [np.float16, np.float32], [None, 0]):
        shape = () if axis is None else 2
        x, q, scale, zero = (
            np.ones((2, 3), real),
            np.ones((2, 3), dtype),
            np.full(shape, 0.1, real),
            np.ones(shape, dtype),
        )
        for name, given, result in ("quantize", x, q), ("dequantize", q, x):
            module, _ = one_op(name, (given, scale, zero), result, constants, axis, rounding="nearest_toward_zero")
            yield run_passes(module, "lower-qdq")


def compressed_constants(_):
    for mode, bits in product(MODES, [1, 2, 3, 4, 8]):
        others = returning(normal(30, 1201).astype(np.float16), normal(1031).astype(np.float64), np.ones(2000, "f"))
        for module in others, parse(READERS["depthwise"][0]), parse(READERS["initial_value"][0]):
            yield run_passes(module, f"quantize-constants{{mode={mode} bits={bits} report=false}}")


def tables(_):
    source = Path(__file__).parents[1] / "lit" / "passes" / "lower-to-lookup.mlir"
    for passes in "lower-to-lookup", "lower-to-lookup,quantize{integer-only}":
        yield run_passes(load(source), passes)


def int8_models(shared):
    for case in "gru_while", "kv_cache", "mnist_lstm":
        folder = shared / "zoo" / case
        result = quantize(folder / "model.tflite", folder / "calibration.npz", activations="int8", effort="low")
        yield read_model(result.model)


@pytest.mark.parametrize("modules", [lowered_qdq, compressed_constants, tables, int8_models])
def test_the_reference_reads(shared, modules):
    if not shutil.which("uv"):
        pytest.skip("the reference needs uv")
    text = "// -----\n".join(map(to_text, modules(shared)))
    command = [shared / "tools" / "reference-opt", "-split-input-file"]
    run = subprocess.run(command, input=text, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[:2000]
    assert run.stdout.count("func.func") == text.count("func.func")
