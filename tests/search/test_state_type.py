"""`--state-type` on streaming models: state of every form is integer, and all else is as it was."""

import numpy as np
import pytest
from graphs import Variable, function, loop, model, normal, op, quantized, weights

from qopt.api import QoptError, quantize
from qopt.dialects.quant import params_of

DATA, FRESH = {"x": normal(8, 30, 1, 32)}, {"x": normal(4, 30, 1, 32, seed=1)}
HIDDEN, RING = Variable("h", np.full((1, 32), 0.25, np.float32)), Variable("ring", np.zeros((1, 3, 32), np.float32))
UNEVEN = np.geomspace(0.02, 1, 32, dtype=np.float32)


def cell(x, h):
    return (x.dense(weights(32, 32)) + h.dense(weights(32, 32, seed=2))).apply("tanh")


def pair(x, h):
    h = cell(x, h)
    return {"y": h.dense(weights(8, 32)), "h": h}


def variable(x):
    return HIDDEN.assign(cell(x, HIDDEN.read(x.trace)))


def variable_through_a_loop(x):
    [h] = loop(3, lambda _, h: [cell(x, h)], HIDDEN.read(x.trace))
    return HIDDEN.assign(h) * 2


def variable_within_a_loop(x):
    return loop(2, lambda *_: [HIDDEN.assign(cell(x, HIDDEN.read(x.trace)))], x * 0)[0]


def loop_alone(x):
    return loop(3, lambda _, h: [cell(x, h)], x.trace.constant(np.zeros((1, 32), np.float32)))[0]


def ring_buffer(x):
    new = x.dense(weights(32, 32) * UNEVEN[:, None]).reshape([1, 1, 32])
    window = x.trace.concatenate([RING.read(x.trace), new], 1)
    RING.assign(window.part(1, 1, 4))
    return window.dense(weights(8, 32) / UNEVEN)


def delay(x, last):
    return {"y": x - last, "last": x}


FORMS = {
    pair: ({"h": (1, 32)}, []),
    variable: ({}, [HIDDEN]),
    variable_through_a_loop: ({}, [HIDDEN]),
    variable_within_a_loop: ({}, [HIDDEN]),
    loop_alone: ({}, []),
    ring_buffer: ({}, [RING]),
    delay: ({"last": (1, 32)}, []),
}


def run(compute, **options):
    states, variables = FORMS[compute]
    original = model(function(compute, DATA | states), variables=variables)
    return quantized(original, DATA, **{"activations": "float", "effort": "normal", "target": "litert"} | options)


@pytest.mark.parametrize("compute", FORMS, ids=lambda compute: compute.__name__)
@pytest.mark.parametrize(("state_type", "least"), [("int8", 30), ("int16", 75)])
def test_only_state_is_quantized(compute, state_type, least):
    outcome = run(compute, state_type=state_type)
    assert least < outcome.sqnr(FRESH) < 120
    assert {state.type for state in outcome.summary.states} == {state_type}
    assert {port.type for port in outcome.summary.ports if port.name in ("x", "y")} == {"float32"}
    assert not any(params_of(value.type) for layer in outcome.ops("fully_connected") for value in layer.operands)


@pytest.mark.parametrize("compute", FORMS, ids=lambda compute: compute.__name__)
def test_state_beside_dynamic_weights(compute):
    outcome = run(compute, state_type="int8", activations="dynamic")
    assert outcome.sqnr(FRESH) > 20
    assert {state.type for state in outcome.summary.states} == {"int8"}
    assert compute is delay or any(params_of(layer.filter.type) for layer in outcome.ops("fully_connected"))


def test_a_ring_buffer_moves_integers_and_its_gains_are_folded():
    outcome, plain = run(ring_buffer, state_type="int8"), run(ring_buffer, state_type="int8", effort="low")
    assert all(params_of(found.results[0].type) for name in ("concatenation", "slice") for found in outcome.ops(name))
    assert not outcome.ops("mul")
    assert outcome.sqnr(FRESH) > plain.sqnr(FRESH) + 6


def test_what_a_loop_only_gathers_stays_float():
    def gather(x):
        def body(i, rows):
            return [op("dynamic_update_slice", rows, x * 2, x.trace.pack([i, i * 0], 0))]

        return loop(3, body, x.trace.constant(np.zeros((3, 32), np.float32)))[0]

    result = quantize(model(function(gather, DATA)), DATA, state_type="int8")
    assert result.summary.sqnr_db > 100 and not result.summary.states


def test_state_can_be_kept_float():
    assert [state.type for state in run(variable, state_type="int8", keep_float="^h$").summary.states] == ["float32"]


def test_a_state_type_is_not_for_integer_activations():
    with pytest.raises(QoptError, match="give state a --pin"):
        run(variable, state_type="int16", activations="int8")


def test_state_that_grows_past_saturation_is_clipped():
    def compute(x, c):
        c = c * 0.9 + x + np.where(np.arange(32) == 0, 40, 0)
        return {"y": (c * 0.5).apply("tanh"), "c": c}

    original, options = model(function(compute, DATA | {"c": (1, 32)})), {"activations": "float", "state_type": "int8"}
    with pytest.raises(QoptError, match="try --state-type int16"):
        quantize(original, DATA, effort="low", target_sqnr=20, **options)
    assert quantized(original, DATA, effort="normal", target="litert", **options).sqnr(FRESH) > 25
