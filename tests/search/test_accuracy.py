"""Each way of gaining accuracy pays on a model that needs it, judged on data that calibration never saw."""

import os

import numpy as np
import pytest
from graphs import Variable, function, model, normal, op, quantized, weights

SEQUENCES, STEPS, SIZE = 8, 40, 16


def signal(seed, sequences=SEQUENCES, steps=STEPS, mean=0.0):
    return {"x": normal(sequences, steps, 1, SIZE, seed=seed) + np.float32(mean)}


def build(compute, *variables, **state):
    return model(function(compute, signal(0) | state), variables=variables)


def on_new_data(original, data=None, new=None, **options):
    return quantized(original, data or signal(0), **{"effort": "normal"} | options).sqnr(new or signal(1))


def lstm_step(x, h, c):
    gates = x.dense(weights(4 * SIZE, SIZE)) + h.dense(weights(4 * SIZE, SIZE, seed=2))
    # Half the cells only ever count upwards, as some do in trained models.
    gates = gates + np.float32([[2, 0], [12, 0], [30, 0], [0, 0]])[:, None].repeat(SIZE // 2, 1).ravel()
    admit, forget, new, emit = (gates.part(1, n * SIZE, (n + 1) * SIZE) for n in range(4))
    c = forget.apply("logistic") * c + admit.apply("logistic") * new.apply("tanh")
    return emit.apply("logistic") * c.apply("tanh"), c


def packed_lstm():
    def compute(x, state):
        h, c = lstm_step(x, *state.unpack(0))
        return {"y": h.dense(weights(SIZE, SIZE, seed=3)), "next": x.trace.pack([h, c], 0)}

    return build(compute, state=(2, 1, SIZE))


def large_beside_small():
    def compute(x, state):
        large, small = state.unpack(0)
        small = (x + small * 0.01).apply("tanh")
        return {
            "y": small.dense(weights(4, SIZE)) + large.dense(weights(4, SIZE) / 100),
            "next": x.trace.pack([large * 0.5 + x * 10, small], 0),
        }

    return build(compute, state=(2, 1, SIZE))


def gru():
    def compute(x, h):
        keep, new = (x.dense(weights(SIZE, SIZE, seed=n)) + h.dense(weights(SIZE, SIZE, seed=n + 1)) for n in (1, 3))
        keep = (keep + 3).apply("logistic")
        h = keep * h + (1 - keep) * new.apply("tanh")
        return {"y": h.dense(weights(4, SIZE)), "next": h}

    return build(compute, h=(1, SIZE))


def uneven_ring_buffer():
    gains = np.logspace(0, 1.5, SIZE, dtype=np.float32)
    ring = Variable("ring", np.zeros((2, SIZE), np.float32))

    def compute(x):
        window = x.trace.concatenate([ring.read(x.trace), x.dense(weights(SIZE, SIZE) * gains[:, None])], 0)
        ring.assign(window.part(0, 1, 3))
        return window.reshape([1, 3 * SIZE]).dense(weights(8, 3 * SIZE) / np.tile(gains, 3))

    return build(compute, ring)


def saturating():
    return build(lambda x: (x * x * x).apply("tanh"))


def opposed_terms():
    """Two large terms of which only the small difference matters."""
    big = 10 * weights(SIZE, SIZE)
    return build(lambda x: x.dense(big) + x.apply("abs").dense(weights(SIZE, SIZE, seed=2) - big))


def filter_bank():
    ring = Variable("ring", np.zeros((16, SIZE), np.float32))

    def compute(x):
        window = ring.assign(x.trace.concatenate([ring.read(x.trace).part(0, 1, 16), x], 0))
        return (window * weights(16, SIZE) ** 3).reduce("sum", 0)

    return build(compute, ring)


def integrator(leak):
    total = Variable("total", np.zeros((1, SIZE), np.float32))
    return build(lambda x: total.assign(total.read(x.trace) * leak + x).dense(weights(4, SIZE)), total)


@pytest.mark.parametrize(
    ("make", "methods", "gain"),
    [
        (large_beside_small, {"unpack"}, 6),
        (packed_lstm, {"ranges", "search"}, 3),
        (gru, {"restructure", "align"}, 2),
        (uneven_ring_buffer, {"equalize"}, 2),
        (saturating, {"ranges", "search"}, 3),
        (filter_bank, {"restructure"}, 2),
    ],
)
def test_method_pays(make, methods, gain):
    assert on_new_data(make()) > on_new_data(make(), without=methods) + gain


def test_merged_layers_round_only_their_sum():
    data, new = ({"x": abs(signal(seed)["x"])} for seed in (0, 1))
    outcome = quantized(opposed_terms(), data, effort="normal")
    assert len(outcome.ops("conv_2d")) == 1
    assert outcome.sqnr(new) > on_new_data(opposed_terms(), data, new, without={"merge"}) + 2


def test_careful_rounding_pays_on_correlated_inputs():
    data, new = ({"x": signal(seed)["x"].cumsum(-1) + 3} for seed in (0, 1))
    layer = build(lambda x: x.dense(weights(SIZE, SIZE), np.ones(SIZE)))
    plain = on_new_data(layer, data, new, activations="int16", without={"rounding", "double"})
    assert on_new_data(layer, data, new, activations="int16", without={"double"}) > plain + 4


def test_dividing_by_a_power_holds_loud_and_quiet():
    data, new = ({"x": np.exp(1.5 * signal(seed)["x"].clip(-3, 3))} for seed in (0, 1))
    gain_control = model(function(lambda x: x / op("pow", (x + x.picked(1, [*range(1, SIZE), 0])), 0.9), data))
    plain = on_new_data(gain_control, data, new, activations="int16", without={"restructure"})
    assert on_new_data(gain_control, data, new, activations="int16") > plain + 3


def test_pixels_are_held_exactly():
    pixels = {"x": np.random.default_rng(0).integers(3, 250, (4, 8, 1, SIZE)).astype(np.float32)}
    outcome = quantized(build(lambda x: x.reshape([SIZE, 1])), pixels, effort="normal")
    assert outcome.sqnr({"x": np.arange(256, dtype=np.float32).reshape(1, -1, 1, SIZE)}) > 100


@pytest.mark.parametrize("make", [packed_lstm, gru, uneven_ring_buffer, saturating, opposed_terms])
@pytest.mark.parametrize("shape", [(SEQUENCES, STEPS), (1, 100), (6, 3)])
def test_never_below_minimum_and_maximum(make, shape):
    low, normal_ = (quantized(make(), signal(0, *shape), effort=effort) for effort in ("low", "normal"))
    assert normal_.sqnr() > low.sqnr() - 1


@pytest.mark.parametrize(("leak", "activations"), [(0.98, "int8"), (0.998, "mixed"), (1.0, "mixed"), (1.0, "int16")])
def test_error_stays_flat_on_a_stream_fifty_times_as_long(leak, activations):
    outcome = quantized(integrator(leak), signal(0, steps=20, mean=1), effort="normal", activations=activations)
    short, long = (outcome.sqnr(signal(1, 1, steps, mean=1)) for steps in (20, 1000))
    assert min(short, long) > 18
    assert long > short - 3
    assert ("never stops growing" in str(outcome.summary)) == (leak > 0.99)


def test_eight_bits_are_not_spent_on_state_that_never_settles():
    outcome = quantized(integrator(1.0), signal(0, mean=1), effort="normal")
    assert outcome.sqnr(signal(1, mean=1)) > 25
    assert "never stops growing" in str(outcome.summary)


def test_a_model_that_meets_the_target_stays_int8():
    summary = quantized(gru(), signal(0), activations="mixed", effort="normal").summary
    assert (summary.target_met, summary.int16_arithmetic_share, summary.int16_state_share) == (True, 0, 0)


@pytest.mark.parametrize("effort", ["low", "normal", "high"])
def test_only_what_needs_16_bits_gets_them(effort):
    slow, fast = (Variable(name, np.zeros((1, SIZE), np.float32)) for name in ("slow", "fast"))

    def compute(x):
        x = x.dense(weights(256, SIZE)).apply("relu").dense(weights(SIZE, 256))
        mean = slow.assign(slow.read(x.trace) * 0.999 + x * 0.001)
        before = fast.read(x.trace)
        return mean * 10 + before * 0.01 - fast.assign(x) * 0.01

    data, new = (signal(seed, steps=400) for seed in (0, 1))
    outcome = quantized(build(compute, slow, fast), data, activations="mixed", target_sqnr=30, effort=effort)
    assert {state.name: state.type for state in outcome.summary.states} == {"slow": "int16", "fast": "int8"}
    assert outcome.summary.int16_arithmetic_share < 0.1
    assert outcome.sqnr(new) > 27


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cannot choose the number of cores")
def test_results_do_not_depend_on_the_number_of_cores():
    cores = os.sched_getaffinity(0)
    on_all = quantized(packed_lstm(), signal(0), effort="normal").model
    try:
        os.sched_setaffinity(0, {min(cores)})
        assert quantized(packed_lstm(), signal(0), effort="normal").model == on_all
    finally:
        os.sched_setaffinity(0, cores)


def test_a_global_pool_gets_a_range_of_its_own():
    def compute(x):
        window = {"filter_height": 8, "filter_width": 8, "stride_h": 8, "stride_w": 8}
        return op("average_pool_2d", x, shape=[1, 1, 1, 4], padding="VALID", **window)

    data, new = ({"x": normal(1, 100, 1, 8, 8, 4, seed=seed)} for seed in (0, 1))
    pool = model(function(compute, data))
    assert on_new_data(pool, data, new) > on_new_data(pool, data, new, effort="low") + 6


def test_sixteen_bits_do_not_pay_for_equalizing():
    gains = np.where(np.arange(64) < 4, 1, 0.05).astype(np.float32)[:, None]
    layers = build(lambda x: x.dense(weights(64, SIZE) * gains).dense(weights(SIZE, 64, seed=2)))
    assert (
        on_new_data(layers, activations="int16") > on_new_data(layers, without={"equalize"}, activations="int16") - 0.5
    )
