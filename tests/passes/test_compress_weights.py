"""Compressed weights have the error that their width implies on LiteRT. TFLite Micro agrees with it, or refuses."""

import numpy as np
import pytest
from on_litert import constant, flatbuffer, run_on_litert, run_on_micro, type_of

from qopt.api import parse, run_passes, to_text
from qopt.passes.weights.compress_weights import CompressWeightsPass

RANDOM = np.random.default_rng(0)
IMAGE, ROWS = RANDOM.normal(size=(1, 4, 4, 64)).astype(np.float32), RANDOM.normal(size=(1, 8, 64)).astype(np.float32)
INDICES = np.int32([5, 0, 63, 17])
WINDOW = 'fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32'
DILATED = f"dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, {WINDOW}"
DENSE = 'fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"'
LSTM = 'fused_activation_function = "TANH", cell_clip = 10.0 : f32, proj_clip = 0.0 : f32, time_major = false'
# Each has its operands, its input, the shapes of its weights and its result, and its properties.
LAYERS = {
    "conv_2d": ("x w b", IMAGE, (64, 1, 1, 64), IMAGE.shape, DILATED),
    "depthwise_conv_2d": ("x w b", IMAGE, (1, 5, 5, 64), IMAGE.shape, f"depth_multiplier = 1 : i32, {DILATED}"),
    "transpose_conv": ("shape w x b", IMAGE, (64, 1, 1, 64), IMAGE.shape, WINDOW),
    "fully_connected": ("x w b", ROWS, (64, 64), ROWS.shape, DENSE),
    "batch_matmul": ("x w", ROWS, (64, 64), ROWS.shape, "adj_x = false, adj_y = false"),
    "embedding_lookup": ("x w", INDICES, (64, 64), (4, 64), ""),
    "gather": ("w x", INDICES, (64, 64), (4, 64), "axis = 0 : i32, batch_dims = 0 : i32"),
    "svdf": ("x w w b memory", ROWS[0, :1], (64, 64), (1, 64), 'fused_activation_function = "NONE", rank = 1 : i32'),
    "unidirectional_sequence_lstm": (
        f"x {'w ' * 8} none none none b b b b none none state state none none none none",
        *(ROWS, (64, 64), ROWS.shape, LSTM),
    ),
}
MODES = [
    ("dynamic", "int8", 36),
    ("float", "int8", 40),
    ("dynamic", "int4", 16),
    ("float", "int4", 16),
    ("float", "float16", 65),
]


def layer(name, weights=None):
    operands, x, shape, result, properties = LAYERS[name]
    if weights is None:  # Channels differ, so one scale for all would be wrong.
        weights = np.random.default_rng(1).uniform(-0.2, 0.2, shape)
        weights *= (
            np.linspace(0.5, 1, 64) if shape[0] == 1 else np.linspace(0.5, 1, 64).reshape(-1, *[1] * (len(shape) - 1))
        )
    arrays = {
        "w": weights.astype(np.float32),
        "b": np.zeros(64, np.float32),
        "shape": np.int32(result),
    }
    states = {"state": "tensor<1x64xf32>", "memory": "tensor<1x4096xf32>"}
    types = {"x": type_of(x), "none": "none", **states, **{key: type_of(array) for key, array in arrays.items()}}
    names, given = operands.split(), type_of(np.zeros(result, np.float32))
    state = '%{0} = "tfl.pseudo_const"() <{{value = dense<0.0> : {1}}}> {{tfl.is_variable}} : () -> {1}\n'
    values = [f"{name}{i}" if name in states else name for i, name in enumerate(names)]
    return parse(f"""func.func @main(%x: {types["x"]}) -> {given} {{
        {"".join(constant(*item) for item in arrays.items())}
        {"".join(state.format(value, states[key]) for value, key in zip(values, names, strict=True) if key in states)}
        %none = "tfl.no_value"() <{{value}}> : () -> none
        %y = "tfl.{name}"({", ".join(f"%{value}" for value in values)}) {{{properties}}}
            : ({", ".join(map(types.get, names))}) -> {given} loc("last_layer")
        return %y : {given}
    }}""")


def decibels(exact, result):
    return 20 * np.log10(np.linalg.norm(exact) / (np.linalg.norm(result - exact) + 1e-30))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("activations", "weights", "least"), MODES)
def test_each_runtime_is_right_or_refuses(name, activations, weights, least):
    module, x = layer(name), LAYERS[name][1]
    size, (exact,) = len(flatbuffer(module)), next(run_on_litert(module, x))
    run_passes(module, [CompressWeightsPass(activations, weights)])
    assert len(flatbuffer(module)) < 0.85 * size
    for (result,) in run_on_litert(module, x):
        assert decibels(exact, result) > least
    on_micro = run_on_micro(module, x)
    assert on_micro is None or decibels(exact, on_micro) > least


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("options", ["", "target=litert", "bits=4", "bits=5", "mode=kmeans"])
def test_compressed_constants_are_right_on_micro_or_refused(name, options):
    module, x = layer(name), LAYERS[name][1]
    run_passes(module, f"quantize-constants{{report=false {options}}}")
    (own,), (xnnpack,) = run_on_litert(module, x)
    assert decibels(own, xnnpack) > 80
    on_micro = run_on_micro(module, x)
    assert on_micro is not None or options
    assert on_micro is None or decibels(own, on_micro) > 80


@pytest.mark.parametrize("pattern", ["^last_", "tfl.fully_connected", "FULLY_CONNECTED"])
@pytest.mark.parametrize(("activations", "weights"), [mode[:2] for mode in MODES])
def test_keep_float(pattern, activations, weights):
    module = run_passes(layer("fully_connected"), [CompressWeightsPass(activations, weights, keep_float=pattern)])
    assert "quant" not in to_text(module)


def test_weights_that_were_int8_stay_exact():
    steps = np.random.default_rng(2).integers(-127, 128, (64, 64))
    steps[:, 0] = 127
    module = layer("fully_connected", steps / 64)
    (exact,) = next(run_on_litert(module, ROWS))
    run_passes(module, [CompressWeightsPass("float")])
    np.testing.assert_allclose(next(run_on_litert(module, ROWS))[0], exact, atol=1e-4)
