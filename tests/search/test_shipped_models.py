"""Models as converters and training leave them."""

import numpy as np
import pytest
from graphs import Variable, function, model, normal, op, quantized, run, weights

from qopt.api import QoptError, compare, quantize
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import constant_value
from qopt.dialects.tfl.sparsity import Dimension, Sparsity
from qopt.formats.flatbuffer import read_model
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.converted.sparse import densified
from qopt.passes.support import edit

DATA = {"x": normal(4, 24, 1, 48)}
UINT8 = QuantParams(Storage.of(8, signed=False), (0.02,), (100,))


def two_layers(x):
    return x.dense(weights(32, 48)).apply("relu").dense(weights(40, 32))


def layer_weights(source):
    layers = [
        found for found in edit.ops_in(read_model(source)) if found.name in ("tfl.fully_connected", "tfl.conv_2d")
    ]
    stored = [edit.dequantized(layer.operands[1]) or layer.operands[1] for layer in layers]
    return [(constant_value(value).ravel().tolist(), params_of(value.type).scales) for value in stored]


@pytest.mark.parametrize("activations", ["dynamic", "float"])
@pytest.mark.parametrize("width", ["int8", "int4"])
def test_integer_weights_are_kept_exactly(activations, width):
    shipped = quantize(model(function(two_layers, DATA)), activations=activations, weights=width).model
    outcome = quantized(shipped, DATA, effort="normal", target="litert")
    assert layer_weights(outcome.model) == layer_weights(shipped)
    assert not outcome.summary.float_operators and outcome.sqnr() > 30


@pytest.mark.parametrize("spelling", ["pair", "fake_quant"])
@pytest.mark.parametrize("effort", ["low", "normal"])
def test_trained_levels_are_kept(spelling, effort):
    state = Variable("h", np.zeros((1, 48), np.float32))

    def rounded(x):
        return x.rounded(UINT8) if spelling == "pair" else op("fake_quant", x, min=-2.0, max=3.1, num_bits=8)

    def compute(x):
        return state.assign(rounded(x * 2 + state.read(x.trace) * 0.5)).dense(weights(4, 48))

    outcome = run(compute, DATA, [state], effort=effort)
    [kept] = outcome.summary.states
    assert (kept.scale, kept.zero_point) == (pytest.approx(0.02), 100 - 128)
    assert not outcome.ops("maximum") and outcome.sqnr() > 30


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("bits", [4, 8])
def test_trained_levels_still_clip(activations, bits):
    outcome = run(lambda x: op("fake_quant", x, min=0.0, max=1.0, num_bits=bits) + x, DATA, activations=activations)
    assert outcome.sqnr() > 33


def test_only_what_is_left_gets_quantized():
    source = model(function(lambda x: two_layers(x).apply("tanh"), DATA))
    partly = quantize(source, DATA, keep_float="TANH", io="float32", activations="int8", target="litert").model
    outcome = quantized(partly, DATA, target="litert")
    assert layer_weights(outcome.model) == layer_weights(partly) and outcome.sqnr() > 30
    with pytest.raises(QoptError, match=r"already quantized .* nothing left"):
        quantize(outcome.model, DATA)


def test_block_sparse_weights():
    rows = Dimension("DENSE", 2, (), ())
    columns = Dimension("SPARSE_CSR", 0, (0, 1, 2), (1, 0))
    sparsity = Sparsity((0, 1, 2), (1,), (rows, columns, Dimension("DENSE", 2, (), ())))
    assert densified(np.arange(1, 5), sparsity, (2, 4)).tolist() == [[0, 0, 1, 2], [3, 4, 0, 0]]


def test_data_that_needs_int64_is_named():
    def compute(x, time):
        return x + time.astype(np.float32) * 2.0**-40

    data = {"x": normal(2, 16, 1, 4), "time": np.arange(32).reshape(2, 16, 1, 1) << 35}
    with pytest.raises(QoptError, match=r"'time'.* needs int64"):
        run(compute, data)


def test_int64_indices():
    def compute(x, token):
        row = x.trace.constant(weights(10, 48)).take(token + 1, 0)
        return {"y": row + x, "best": op("arg_max", x, 1, shape=(1,), dtype=np.int64)}

    ordered = np.float32(np.eye(48)[np.arange(96) % 48]).reshape(4, 24, 1, 48)
    assert run(compute, {"x": ordered, "token": np.arange(96).reshape(4, 24, 1) % 9}).sqnr() > 30


@pytest.mark.parametrize("slope", [0.1, -0.05, 1.5, np.linspace(0.1, 0.4, 6)[:, None]])
@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_spelt_out_leaky_relu_between_transposes(slope, activations):
    def compute(x):
        turned = x.reshape([1, 8, 6]).swapaxes(1, 2)
        return (turned.apply("relu") + (turned - abs(turned)) * (slope / 2)).swapaxes(1, 2)

    outcome = run(compute, DATA, activations=activations)
    assert not outcome.ops("transpose") and not outcome.ops("abs")
    assert outcome.sqnr() > 33


def test_moves_between_float_ops_stay_float():
    def compute(x):
        return (x * 20).apply("exp").reshape([48, 1]).apply("log") * 0.1

    outcome = run(compute, {"x": DATA["x"] / 2}, keep_float="EXP|LOG")
    assert "RESHAPE" in outcome.summary.float_operators and outcome.sqnr() > 30


def test_a_length_that_does_not_run_as_declared():
    def compute(x):
        options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
        return op("conv_2d", x, weights(4, 1, 5, 2), np.zeros(4), shape=(1, 1, -1, 4), **options)

    source = model(function(compute, {"x": (1, 1, -1, 2)}))
    sequences = [normal(16, 1, 1, length, 2) for length in (9, 20)]
    assert quantize(source, sequences, target="litert").summary.sqnr_db > 30


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_dense_layer_over_a_dynamic_batch_of_rows(activations):
    source = model(function(lambda x: x.dense(weights(4, 8)).apply("tanh"), {"x": (-1, 6, 8)}))
    assert quantized(source, {"x": normal(2, 16, 1, 6, 8)}, activations=activations).sqnr() > 30


def test_a_model_without_an_initializer_is_compared_from_zero():
    state = Variable("h", np.zeros((1, 48), np.float32))
    outcome = run(lambda x: state.assign(x + state.read(x.trace) * 0.5), DATA, [state], target="ethos-u85")
    assert compare(outcome.original, outcome.model, DATA).sqnr_db == pytest.approx(outcome.summary.sqnr_db, abs=1)
