"""Spectral front ends, in the spellings that converters give them, on signals that span 60 dB."""

import numpy as np
import pytest
from graphs import function, model, op, quantized, run, weights

BINS = 32


def spectrum(seed):
    random = np.random.default_rng(seed)
    loudness = 10 ** random.uniform(-2, 0, (8, 40, 1, 1)) * np.logspace(0, -1, BINS)
    return {name: (random.normal(size=loudness.shape) * loudness).astype(np.float32) for name in ("re", "im")}


def power(re, im):
    return re * re + im * im


def filter_bank():
    centres = np.geomspace(1, BINS, 10)
    return np.array([np.interp(np.arange(BINS), centres[n : n + 3], [0, 1, 0]) for n in range(8)]) + np.eye(8, BINS)


def summed_parts(re, im):
    both = re.trace.pack([re, im], 2)
    return (op("sum", op("pow", both, 2.0), [-1], shape=(1, BINS), keep_dims=False) + 1e-9).apply("sqrt")


def compressed(re, im):
    return re * op("pow", (power(re, im) + 1e-8).apply("sqrt"), -0.7)


def rms_norm(re, im):
    return re / ((re * re).reduce("mean", 1) + 1e-6).apply("sqrt")


FRONT_ENDS = {
    "magnitude": (lambda re, im: power(re, im).apply("sqrt"), 58),
    "summed parts": (summed_parts, 58),
    "log of a square": (lambda re, im: (re.apply("square") + 1e-6).apply("log") + im, 38),
    "decibels": (lambda re, im: power(re, im).at_least(1e-7).apply("log") * 4.34, 42),
    "log after moves": (lambda re, im: ((power(re, im) / 4).reshape([BINS, 1]) + 1e-7).apply("log"), 42),
    "power law": (lambda re, im: op("pow", power(re, im) + 1e-9, 0.15), 42),
    "log mel": (lambda re, im: (power(re, im).dense(filter_bank()) + 1e-6).apply("log"), 38),
    "log mel with a bias": (lambda re, im: power(re, im).dense(filter_bank(), np.full(8, 1e-6)).apply("log"), 38),
    "log energy": (lambda re, im: (power(re, im).reduce("sum", 1) + 1e-6).apply("log"), 38),
    "compressed spectrum": (compressed, 30),
    "rms norm": (rms_norm, 30),
}


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_no_square_is_rounded(name):
    compute, least = FRONT_ENDS[name]
    outcome = run(compute, spectrum(0), activations="int16", effort="normal")
    assert outcome.sqnr(spectrum(1)) > least


@pytest.mark.parametrize("name", ["decibels", "log mel"])
def test_mixed_widths_find_what_needs_16_bits(name):
    def compute(re, im):
        return (FRONT_ENDS[name][0](re, im) * 0.05).reshape([-1, 8]).dense(weights(4, 8))

    source = model(function(compute, spectrum(0)))
    assert quantized(source, spectrum(0), activations="mixed", effort="normal").sqnr(spectrum(1)) > 20


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_function_of_several_ops_is_one_table(activations):
    def compute(re, im):
        return ((re * 3).apply("exp") + 1).apply("log") * im

    outcome = run(compute, {name: x.clip(-1, 1) for name, x in spectrum(0).items()}, activations=activations)
    assert len(outcome.ops("gather")) == (1 if activations == "int8" else 3)
    assert outcome.sqnr() > (20 if activations == "int8" else 55)


@pytest.mark.parametrize(("function_name", "reach", "least"), [("cos", 2000, 26), ("sin", 100, 48), ("floor", 50, 40)])
def test_tables_follow_a_function_over_a_long_range(function_name, reach, least):
    x = np.linspace(0, reach, 64 * 64, dtype=np.float32).reshape(1, 64, 1, 64)
    outcome = run(lambda x: x.apply(function_name), {"x": x}, activations="int16")
    assert outcome.sqnr() > least
    assert function_name != "cos" or outcome.sqnr({"x": np.zeros_like(x[:, :1])}) > 35


def test_a_small_layer_is_doubled_where_its_weights_set_the_error():
    def compute(re, im):
        return re.dense(weights(8, BINS)).apply("relu") + im.part(1, 0, 8)

    single, double = (
        run(compute, spectrum(0), activations="int16", effort="normal", without=without) for without in ({"double"}, ())
    )
    assert double.sqnr(spectrum(1)) > single.sqnr(spectrum(1)) + 6


@pytest.mark.parametrize("name", ["magnitude", "log mel"])
def test_a_dynamic_batch_and_a_filter_bank_as_a_product(name):
    def compute(re, im):
        if name == "magnitude":
            return power(re, im).apply("sqrt")
        return (op("batch_matmul", power(re, im), filter_bank().T, shape=(-1, 8)) + 1e-6).apply("log")

    source = model(function(compute, dict.fromkeys(("re", "im"), (-1, BINS))))
    assert quantized(source, spectrum(0), activations="int16").sqnr(spectrum(1)) > 38
