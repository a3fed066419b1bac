"""High effort's rewrites: each pays on a model that has its kind of error, on data that calibration did not see."""

import numpy as np
import pytest
from graphs import Variable, loop, normal, op, run, weights

STEPS, FRESH = normal(8, 120, 1, 16), normal(4, 120, 1, 16, seed=1)
STATE = Variable("state", np.zeros((1, 16), np.float32))
OFFSETS, LOUDNESS = 3 * normal(8, 1, 1, 16, seed=2), np.geomspace(0.06, 1, 120, dtype=np.float32)[:, None, None]


def running_mean(x):
    return STATE.assign(STATE.read(x.trace) * 0.98 + x * 0.02)


def cell(x, c):
    keep = op("logistic", x.dense(weights(16, 16) * 0.3, np.full(16, 3.5)))
    return keep * c + x.dense(weights(16, 16, seed=2)).apply("tanh") * 0.1


def unrolled_cell(x):
    return STATE.assign(cell(x, cell(x, STATE.read(x.trace))))


def looped_cell(x):
    return STATE.assign(loop(2, lambda _, c: [cell(x, c)], STATE.read(x.trace))[0])


def layer_norm(x):
    centred = x - x.reduce("mean", 1)
    return (centred * ((centred * centred).reduce("mean", 1) + 1e-7).apply("rsqrt")).dense(weights(16, 16))


def bottleneck(x):
    """The second layer takes the small differences of channels that are nearly alike."""
    first = weights(1, 16) + 0.1 * weights(4, 16, seed=2)
    wide = x.dense(first, np.zeros(4)).dense(np.linalg.pinv(first).T[:4, :4].T, np.zeros(4))
    return wide.dense(weights(128, 4), np.zeros(128)).apply("tanh").dense(weights(16, 128), np.zeros(16))


@pytest.mark.parametrize(
    ("compute", "method", "change", "gain"),
    [
        (running_mean, "carry", lambda x: x + OFFSETS[: len(x)], 6),
        (unrolled_cell, "carry", lambda x: x + OFFSETS[: len(x)], 2),
        (looped_cell, "carry", lambda x: x + OFFSETS[: len(x)], 2),
        (layer_norm, "norms", lambda x: x * LOUDNESS, 3),
        (bottleneck, "dither", lambda x: x, 1.5),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_a_rewrite_pays(compute, method, change, gain):
    variables = [STATE] if method == "carry" else []
    options = {"effort": "high", "target_sqnr": 0}
    refined = run(compute, {"x": change(STEPS)}, variables, **options)
    plain = run(compute, {"x": change(STEPS)}, variables, without=frozenset({method}), **options)
    assert refined.sqnr({"x": change(FRESH)}) > plain.sqnr({"x": change(FRESH)}) + gain
    assert {state.type for state in refined.summary.states} <= {"int8"} and not refined.summary.float_operators


def test_a_rewrite_keeps_to_the_operators_that_are_allowed():
    allowed = ["ADD", "MUL", "CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "QUANTIZE"]
    outcome = run(running_mean, {"x": STEPS + OFFSETS}, [STATE], effort="high", operators=allowed)
    assert set(outcome.summary.operators) <= set(allowed)
