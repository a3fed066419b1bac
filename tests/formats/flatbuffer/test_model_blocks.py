"""Weights with a scale for each block, from text to the runtimes and back."""

import numpy as np
import pytest
from on_litert import flatbuffer, run_on_litert, run_on_micro

from qopt.api import QoptError, parse, to_text
from qopt.dialects.quant import UniformType
from qopt.formats.flatbuffer import read_model
from qopt.numerics.params import Storage
from qopt.numerics.weights import quantize_weights

RANDOM = np.random.default_rng(0)
WEIGHTS = (RANDOM.normal(size=(8, 64)) * np.repeat([1, 0.01], 32)).astype(np.float32)
X = RANDOM.normal(size=(1, 64)).astype(np.float32)
STORED, PARAMS = quantize_weights(WEIGHTS, Storage.of(4), block=32)
DENSE = '{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}'


def model(constant, weights_type, op="fully_connected"):
    x, y, use = {
        "fully_connected": ("1x64xf32", "1x8xf32", f"(%x, %w, %n) {DENSE} : (!x, !w, none)"),
        "embedding_lookup": ("2xi32", "2x64xf32", "(%x, %w) : (!x, !w)"),
    }[op]
    return parse(f"""!w = {weights_type}
    !x = tensor<{x}>
    func.func @main(%x: !x) -> tensor<{y}> {{
      %w = {constant} : () -> !w
      %n = "tfl.no_value"() <{{value}}> : () -> none
      %y = "tfl.{op}"{use} -> tensor<{y}>
      return %y : tensor<{y}>
    }}""")


def with_blocks(params=PARAMS, op="fully_connected"):
    value = f"dense<{STORED.tolist()}> : tensor<8x64xi{params.storage.bits}>"
    return model(f'"tfl.pseudo_qconst"() <{{qtype = !w, value = {value}}}>', f"tensor<8x64x{UniformType(params)}>", op)


def test_a_layer_runs_on_litert_and_not_on_micro():
    exact = X @ PARAMS.dequantize(STORED).T
    for (result,) in run_on_litert(with_blocks(), X):
        assert np.linalg.norm(result - exact) < 0.02 * np.linalg.norm(exact)
    assert run_on_micro(with_blocks(), X) is None


def test_a_table_runs_on_litert_and_not_on_micro():
    module, indices = with_blocks(op="embedding_lookup"), np.int32([7, 2])
    for (result,) in run_on_litert(module, indices):
        np.testing.assert_array_equal(result, PARAMS.dequantize(STORED)[indices])
    assert run_on_micro(module, indices) is None


def test_blocks_survive_a_model():
    data = flatbuffer(with_blocks())
    text = to_text(read_model(data), debuginfo=True)
    assert str(UniformType(PARAMS)) in text and "tfl.tensors" not in text
    assert flatbuffer(parse(text)) == data


def test_scales_in_an_attribute_give_the_same_results():
    scales = f"dense<{PARAMS.scale_array.tolist()}> : tensor<8x2xf16>"
    details = f'{{block_size = 32, scales = {scales}, scales_name = "s", zero_points = -1}}'
    attribute = f"tfl.tensors = [{{quantization = {{details = {details}, details_type = 2}}}}]"
    constant = f'"tfl.pseudo_const"() <{{value = dense<{STORED.tolist()}> : !w}}> {{{attribute}}}'
    module = model(constant, "tensor<8x64xi4>")
    np.testing.assert_array_equal(list(run_on_litert(module, X)), list(run_on_litert(with_blocks(), X)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"zero_points": np.ones(16, int)}, "no zero points"),
        ({"storage": Storage.of(8)}, "an i4 matrix"),
        ({"blocks": ((0, 2), (1, 16)), "scales": np.ones((4, 4))}, "along the rows"),
        ({"scales": np.full((8, 2), 1e-9)}, "as f16"),
    ],
)
def test_blocks_that_no_runtime_has(changes, message):
    with pytest.raises(QoptError, match=message):
        flatbuffer(with_blocks(PARAMS._replace(**changes)))
