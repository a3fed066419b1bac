"""The meaning that `api.run` gives quantized types, against NumPy and against the real kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from on_litert import flatbuffer
from random_graphs import Graph

from qopt import api
from qopt.dialects.quant import UniformType
from qopt.numerics.params import QuantParams, Storage

SIX_PASSES = (
    "prepare-quantize{quantize-signed post-training-quantize},quantize,post-quantize,quantize-variables,quantize"
)


def only(results):
    [values] = results.values()
    return values


def decibels(wanted, got):
    return 10 * np.log10(np.square(wanted).sum() / (np.square(got - wanted).sum() + 1e-30))


def random_params(seed):
    """Of any width and range, for a 4 x 6 tensor: per tensor, along either axis, or in blocks."""
    random = np.random.default_rng(seed)
    whole = Storage.of(int(random.choice([2, 3, 4, 6, 8, 11, 16, 20, 32])), bool(random.integers(2)))
    storage = whole._replace(min=whole.min + int(random.integers(2)), max=whole.max - int(random.integers(2)))
    shape, layout = [((1,), {}), ((4,), {"axis": 0}), ((6,), {"axis": 1}), ((2, 2), {"blocks": ((0, 2), (1, 3))})][
        seed % 4
    ]
    scales = random.uniform(1, 4, shape) / 2**whole.bits
    return QuantParams(storage, scales, random.integers(storage.min, storage.max, shape), **layout)


@pytest.mark.parametrize("seed", range(24))
def test_a_variable_of_any_type_holds_what_numpy_rounds_to(seed):
    params = random_params(seed)
    module = api.parse(f"""!f = tensor<4x6xf32>
    !q = tensor<4x6x{UniformType(params)}>
    !h = tensor<*x!tf_type.resource>
    func.func @main(%x: !f) -> !q {{
      %h = "tfl.var_handle"() <{{shared_name = "last"}}> : () -> !h
      %last = "tfl.read_variable"(%h) : (!h) -> !q
      %q = "tfl.quantize"(%x) <{{qtype = !q}}> : (!f) -> !q
      "tfl.assign_variable"(%h, %q) : (!h, !q) -> ()
      return %last : !q
    }}""")
    x = np.random.default_rng(seed).normal(size=(5, 4, 6)).astype(np.float32)
    wanted = [params.dequantize(params.quantize(step)) for step in (np.zeros((4, 6)), *x[:-1])]
    assert_allclose(only(api.run(module, x)), wanted, atol=1e-6 if params.storage.bits < 16 else 1e-4)


def test_a_constant_of_twenty_bits():
    module = api.parse("""!q = tensor<2x!quant.uniform<i20:f32, 0.5>>
    func.func @main() -> !q {
      %c = "tfl.pseudo_qconst"() <{qtype = !q, value = dense<[-524288, 3]> : tensor<2xi20>}> : () -> !q
      return %c : !q
    }""")
    assert only(api.run(api.parse(api.to_text(module)))).tolist() == [[-262144, 1.5]]


def test_a_loop_rounds_at_each_trip():
    module = api.parse("""!q = tensor<1x!quant.uniform<i5:f32, 1.0>>
    !i = tensor<i32>
    func.func @main(%x: !q) -> !q {
      %zero = arith.constant dense<0> : !i
      %one = arith.constant dense<1> : !i
      %three = arith.constant dense<3> : !i
      %c = "tfl.pseudo_qconst"() <{qtype = tensor<1x!quant.uniform<i8:f32, 0.1>>, value = dense<14> : tensor<1xi8>}>
        : () -> tensor<1x!quant.uniform<i8:f32, 0.1>>
      %r:2 = "tfl.while"(%zero, %x) ({
      ^bb0(%i: !i, %y: !q):
        %go = tfl.less(%i, %three) : (!i, !i) -> tensor<i1>
        "tfl.yield"(%go) : (tensor<i1>) -> ()
      }, {
      ^bb0(%i: !i, %y: !q):
        %j = tfl.add %i, %one {fused_activation_function = "NONE"} : !i
        %z = tfl.mul(%y, %c) <{fused_activation_function = "NONE"}> : (!q, tensor<1x!quant.uniform<i8:f32, 0.1>>) -> !q
        "tfl.yield"(%j, %z) : (!i, !q) -> ()
      }) : (!i, !q) -> (!i, !q)
      return %r#1 : !q
    }""")
    assert only(api.run(module, np.float32([[1], [2], [9], [-9]]))).ravel().tolist() == [1, 6, 15, -16]


def test_a_cast_sees_stored_integers_unless_they_were_dequantized():
    module = api.parse("""!q = tensor<1x!quant.uniform<i8:f32, 0.5:3>>
    func.func @main(%x: !q) -> (tensor<1xi32>, tensor<1xi32>) {
      %real = "tfl.dequantize"(%x) : (!q) -> tensor<1xf32>
      %a = "tfl.cast"(%x) : (!q) -> tensor<1xi32>
      %b = "tfl.cast"(%real) : (tensor<1xf32>) -> tensor<1xi32>
      return %a, %b : tensor<1xi32>, tensor<1xi32>
    }""")
    for runtime in None, "builtin":
        assert [y.item() for y in api.run(module, np.float32([[4]]), runtime=runtime).values()] == [11, 4]


def test_the_casts_of_other_dialects_in_a_control_node():
    module = api.parse("""!q = tensor<1x!quant.uniform<i6:f32, 0.5:3>>
    func.func @main(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xi8>) {
      %q = "quantfork.qcast"(%x) : (tensor<1xf32>) -> !q
      %real = "quantfork.dcast"(%q) : (!q) -> tensor<1xf32>
      %y, %done = tfl.control_node controls "tfl.neg"(%real) : (tensor<1xf32>) -> tensor<1xf32>
      %stored = "quant.scast"(%q) : (!q) -> tensor<1xi8>
      return %y, %stored : tensor<1xf32>, tensor<1xi8>
    }""")
    assert [y.item() for y in api.run(module, np.float32([[99]])).values()] == [-14, 31]


def test_a_model_with_pinned_ops_is_exported_as_it_was():
    text = FORMS["variable"]
    plain, pinned = (api.run_passes(api.parse(text), passes) for passes in ("cse", "pin-ops-with-side-effects"))
    assert flatbuffer(pinned) == flatbuffer(plain)


def test_qdq_keeps_its_rounding_and_its_plain_integers():
    module = api.parse("""func.func @main(%x: tensor<2xf32>) -> tensor<2xi8> {
      %scale = arith.constant dense<0.5> : tensor<f32>
      %q = qdq.quantize %x, %scale {rounding = "down"} : (tensor<2xf32>, tensor<f32>) -> tensor<2xi8>
      return %q : tensor<2xi8>
    }""")
    assert only(api.run(module, np.float32([[1.4, -900]]))).tolist() == [[2, -128]]


def test_a_value_that_litert_would_overwrite_in_place_is_kept():
    module = api.parse("""!f = tensor<1x48xf32>
    !g = tensor<48xf32>
    func.func @main(%x: !f) -> (!g, !f) {
      %two = arith.constant dense<2.0> : tensor<f32>
      %shape = arith.constant dense<48> : tensor<1xi32>
      %a = "tfl.abs"(%x) : (!f) -> !f
      %b = tfl.mul(%a, %two) <{fused_activation_function = "NONE"}> : (!f, tensor<f32>) -> !f
      %c = "tfl.reshape"(%b, %shape) : (!f, tensor<1xi32>) -> !g
      %d = tfl.mul(%c, %two) <{fused_activation_function = "NONE"}> : (!g, tensor<f32>) -> !g
      %e = "tfl.abs"(%d) : (!g) -> !g
      %f = "tfl.abs"(%b) : (!f) -> !f
      return %e, %f : !g, !f
    }""")
    assert [y.flat[0] for y in api.run(module, np.ones((1, 1, 48))).values()] == [4, 2]


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_mean_what_the_kernels_compute(seed):
    graph = Graph(seed, 6, 1, ("unary", "another_unary", "binary", "another_binary", "selection"), largest_bias=1)
    module = api.run_passes(api.parse(graph.text), SIX_PASSES)
    data = dict(zip(("arg0", "arg1"), np.random.default_rng(seed).normal(size=(2, 16, 1, 2, 2, 3)), strict=True))
    real = api.run(module, data, runtime="builtin")
    for name, values in api.run(module, data).items():
        assert decibels(real[name], values) > 30


@pytest.mark.parametrize("case", ["gru_while", "mnist_lstm", "wake_vad"])
def test_the_error_is_that_of_the_real_kernels(shared, case):
    model, data = shared / "zoo" / case / "model.tflite", shared / "zoo" / case / "calibration.npz"
    quantized, wanted = api.quantize(model, data, activations="int8", effort="low").model, only(api.run(model, data))
    meant, real = (decibels(wanted, only(api.run(quantized, data, runtime=runtime))) for runtime in (None, "builtin"))
    assert abs(meant - real) < 1.5


AVERAGE = """!f = tensor<2xf32>
!h = tensor<*x!tf_type.resource>
func.func @main(%x: !f{argument}) -> (!f, !f) {{
  {read}
  %keep = arith.constant dense<0.98> : !f
  %kept = tfl.mul %old, %keep {{fused_activation_function = "NONE"}} : !f
  %new = tfl.add %kept, %x {{fused_activation_function = "NONE"}} : !f
  {write}
  return %kept, %new : !f, !f
}}"""
FORMS = {
    "variable": AVERAGE.format(
        argument="",
        read='%h = "tfl.var_handle"() : () -> !h\n%old = "tfl.read_variable"(%h) : (!h) -> !f',
        write='"tfl.assign_variable"(%h, %new) : (!h, !f) -> ()',
    ),
    "pair": AVERAGE.format(argument=", %old: !f", read="", write=""),
}


@pytest.fixture
def state_error(tmp_path):
    """A slow average, whose second channel is far quieter than its first: each channel's error in dB."""
    x = np.random.default_rng(0).normal(0.2, 0.1, (4, 400, 2)) * [1, 0.02]
    np.savez(path := tmp_path / "x.npz", arg0=x)

    def error(form, options):
        text = FORMS[form].replace(") {\n", ') attributes {tf.entry_function = {outputs = "y,next"}} {\n', 1)
        state = {"arg1": "next"} if form == "pair" else {}
        options += " state=arg1=next" if state else ""
        narrow = api.run_passes(api.parse(text), f"quantize-state{{data={path} {options}}},quantize-variables")
        wanted, got = api.run(api.parse(text), path, state=state)["y"], api.run(narrow, path)["y"]
        return np.array([decibels(wanted[..., channel], got[..., channel]) for channel in (0, 1)])

    return error


@pytest.mark.parametrize("form", FORMS)
def test_state_gains_from_bits_and_from_an_axis(state_error, form):
    narrow, wide, by_channel = (state_error(form, options) for options in ("bits=9", "bits=13", "bits=9 axis=-1"))
    assert wide[0] - narrow[0] == pytest.approx(24, abs=4)
    assert by_channel[1] > narrow[1] + 20


@pytest.mark.parametrize("form", FORMS)
def test_a_slow_state_gains_from_noise_and_more_from_feedback(state_error, form):
    kinds = "nearest", "stochastic", "error-feedback"
    nearest, stochastic, feedback = (state_error(form, f"bits=3 axis=0 rounding={kind}") for kind in kinds)
    assert (nearest < stochastic).all() and (stochastic + 5 < feedback).all()
