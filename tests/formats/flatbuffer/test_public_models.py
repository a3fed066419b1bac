"""Public models, where they are at hand."""

import numpy as np
import pytest
from model_files import export, text_of, unpack


def test_models_keep_their_operators_and_size(shared):
    for path in sorted(shared.glob("*/*/*.tflite")):
        original = path.read_bytes()
        copy = export(original)
        assert export(copy) == copy, path.name
        assert len(copy) < 1.02 * len(original) + 128, path.name  # Aligning buffers adds a few bytes.
        counts = [[len(graph.operators) for graph in unpack(data).subgraphs] for data in (original, copy)]
        assert counts[0] == counts[1], path.name


@pytest.mark.parametrize("name", ["alexa_v1", "okay_nabu", "vad"])
def test_wake_word_streams_are_bit_equal_on_micro(shared, name):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")

    def stream(data):
        interpreter, rng = runtime.Interpreter.from_bytes(data, arena_size=1 << 20), np.random.default_rng(0)
        for _ in range(100):
            interpreter.set_input(rng.integers(-128, 128, interpreter.get_input_details(0)["shape"], np.int8), 0)
            interpreter.invoke()
            yield interpreter.get_output(0).tolist()

    original = (shared / "models" / "micro-wake-word" / f"{name}.tflite").read_bytes()
    assert list(stream(export(text_of(original)))) == list(stream(original))
