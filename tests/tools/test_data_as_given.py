"""Data in the forms that people have it, and state that nobody declares."""

from types import SimpleNamespace

import numpy as np
import pytest
from graphs import function, model, normal, op, quantized, weights

from qopt.api import load, run_passes, to_text
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import read_model
from qopt.passes.calibration.schedule import open_job
from qopt.runtime.layouts import find_layout, other_reading
from qopt.runtime.ports import Port
from qopt.runtime.state_names import are_named_as_pair
from qopt.runtime.workers import Workers

X, ROW = normal(3, 20, 1, 4), (1, 4)


@pytest.fixture(scope="module")
def opened():
    """Gives the pairs by signature name, each input's steps, and the notes."""
    with Workers() as workers:

        def open_(compute, inputs, data, **state):
            job = open_job(read_model(model(function(compute, inputs))), data, state, workers)
            [entry] = job.schedule.entries
            labels, pieces = {port.name: port.label for port in entry.inputs + entry.outputs}, list(job.pieces)
            return SimpleNamespace(
                pairs={labels[name]: labels[source] for name, source in job.pairs.items()},
                steps={labels[name]: np.concatenate([p.stream[name] for p in pieces]) for name in pieces[0].stream},
                notes=" ".join(job.notes),
            )

        yield open_


def port(name="x", declared=ROW):
    return Port(name, None, 0, tuple(map(abs, declared)), declared, np.dtype(np.float32), 0, 0)


@pytest.mark.parametrize(
    ("declared", "shape", "reading"),
    [
        ((1, 10, 20), (100, 10, 20), (1, 100, (1, 10, 20))),
        ((1, 10, 20), (5, 100, 10, 20), (5, 100, (1, 10, 20))),
        ((1, 10, 20), (100, 1, 10, 20), (1, 100, (1, 10, 20))),
        ((1, 1, 20), (5, 100, 20), (5, 100, (1, 1, 20))),
        ((1, 1, 20), (100, 20), (1, 100, (1, 1, 20))),
        ((-1, 8), (100, 8), (1, 100, (1, 8))),
        ((-1, -1, 4), (100, 20, 4), (1, 100, (1, 20, 4))),
        ((1,), (5, 100), (5, 100, (1,))),
        ((1,), (), (1, 1, (1,))),
        ((-1,), (100,), (1, 1, (100,))),
        ((2, 8), (100, 8), None),
        ((1, 8), (), None),
    ],
)
def test_layouts(declared, shape, reading):
    layout = find_layout(port(declared=declared), shape)
    assert (layout and layout[:3]) == reading


@pytest.mark.parametrize(("declared", "axis"), [((-1, 8), "batch"), ((1, -1, 8), "length")])
def test_a_resizable_axis_could_count_steps(declared, axis):
    target, shape = port(declared=declared), (16, 200, 8)
    assert f"steps with a {axis} of 200" in other_reading(target, shape, find_layout(target, shape))


@pytest.mark.parametrize(
    "names",
    [
        "x_in=x_out",
        "state=stateN",
        "h=h",
        "in_cache0=out_cache0",
        "state_in_2=state_out_2",
        "cache=new_cache",
        "prevState=nextState",
        "h0=hn",
        "c_0=c_n",
        "past_key_values.3.key=present.3.key",
        "serving_default_h_in:0=h_out",
        "状態_in=状態_out",
    ],
)
def test_names_that_pair(names):
    assert are_named_as_pair(*map(port, names.split("=")))


@pytest.mark.parametrize(
    "names",
    ["input_1=output_1", "input=output", "a_in=b_out", "cache_1=cache_10", "h0=cn", "x_out=x_in", "args_1=output_1"],
)
def test_names_that_do_not(names):
    assert not are_named_as_pair(*map(port, names.split("=")))


def dense(x, seed=1):
    return x.dense(weights(4, 4, seed=seed))


def head(x):
    return x.dense(weights(2, 4))


def gru(x, h):
    gate = op("logistic", dense(x) + dense(h, 2))
    return gate * h + (1 - gate) * op("tanh", dense(x, 3) + dense(h, 4))


def lstm(x, h, c):
    gate, update = op("logistic", dense(x) + dense(h, 2)), op("tanh", dense(x, 3) + dense(h, 4))
    c = gate * c + update
    return gate * op("tanh", c), c


def shifted(cache, x):
    window = op("concatenation", cache, head(x), shape=(1, 6), axis=1, fused_activation_function="NONE")
    return op("slice", window, [0, 2], [1, 4], shape=ROW)


def two_lstms(x, p, q, r, s):
    h1, c1 = lstm(x, s, q)
    h2, c2 = lstm(h1, p, r)
    return {"o0": c2, "o1": h1, "o2": head(h2), "o3": h2, "o4": c1}


def two_caches(x, p, q):
    first = shifted(q, x)
    second = shifted(p, dense(first))
    return {"o0": dense(second), "o1": first, "o2": second}


def gru_and_result(x, p):
    h = gru(x, p)
    return {"o0": dense(h), "o1": h}


@pytest.mark.parametrize(
    ("compute", "pairs"),
    [
        (two_lstms, {"p": "o3", "q": "o4", "r": "o0", "s": "o1"}),
        (two_caches, {"p": "o2", "q": "o1"}),
        (gru_and_result, {"p": "o1"}),
    ],
)
def test_pairs_by_dataflow(opened, compute, pairs):
    assert opened(compute, dict.fromkeys(("x", *pairs), ROW), {"x": X}).pairs == pairs


def delays(x, p, q):
    return {"o0": head(x + p + q), "o1": dense(x), "o2": p * 1.5}


def recursive_filter(x, p, q):
    y = x + 0.5 * p - 0.25 * q
    return {"o0": head(y), "o1": y, "o2": op("reshape", p, list(ROW))}


UNSURE = {
    "overlap-add": (lambda x, p: {"o0": p + dense(x), "o1": dense(x, 2)}, "p"),
    "pre-emphasis": (lambda x, p: {"o0": x - 0.97 * p, "o1": dense(x), "o2": head(x - 0.97 * p)}, "p"),
    "plain recurrence": (lambda x, p: {"o0": dense(x + p), "o1": dense(x + p, 2)}, "p"),
    "delays": (delays, "pq"),
    "recursive filter": (recursive_filter, "pq"),
}


@pytest.mark.parametrize("case", UNSURE)
def test_unclear_dataflow_is_refused(opened, case):
    compute, states = UNSURE[case]
    with pytest.raises(QoptError, match="choose with --state"):
        opened(compute, dict.fromkeys(("x", *states), ROW), {"x": X})


def named_delays(x, a, b):
    return {"y": x + a + b, "b_out": a + x, "a_out": dense(x)}


DELAYS = dict.fromkeys(("x", "a_in", "b_in"), ROW)


def test_names_come_before_dataflow_and_leave_one_input_for_an_unnamed_array(opened):
    found = opened(named_delays, DELAYS, X)
    assert found.pairs == {"a_in": "a_out", "b_in": "b_out"} and list(found.steps) == ["x"]


def test_an_unnamed_array_goes_to_the_input_that_is_not_state(opened):
    assert opened(gru_and_result, {"x": ROW, "p": ROW}, X).pairs == {"p": "o1"}
    with pytest.raises(QoptError, match="without a name could be for any of"):
        opened(lambda mic, far: mic - far, {"mic": ROW, "far": ROW}, X)


def test_a_missing_input_does_not_take_the_result_of_another(opened):
    inputs = {"mic_in": ROW, "far_in": ROW}
    with pytest.raises(QoptError, match=r"far_in.* has no data"):
        opened(lambda mic, far: {"mic_out": mic - far, "vad": head(mic - far)}, inputs, {"mic_in": X})


def test_state_that_comes_out_transposed_is_named(opened):
    with pytest.raises(QoptError, match=r"\('o1'\), which is float32\[4, 1\].*one layout"):
        opened(lambda x, p: {"o0": head(x + p), "o1": (x + p).reshape((4, 1))}, {"x": ROW, "p": ROW}, {"x": X})


def test_patterns(opened):
    def compute(x, a, b):
        return {"y": x + a + b, "to[b]": a + x, "to[a]": dense(x)}

    assert opened(compute, DELAYS, X, **{"*_in": "to[*]"}).pairs == {"a_in": "to[a]", "b_in": "to[b]"}
    for state, message in [
        ({"*_in": "y"}, r"as many '\*' on each side"),
        ({"cache*": "to*"}, "no input matches"),
        ({"*_in": "*_out"}, "no output 'a_out'"),
        ({"*_in": "to[*]", "a*": "b*"}, "two patterns give input 'a_in'"),
    ]:
        with pytest.raises(QoptError, match=message):
            opened(compute, DELAYS, X, **state)


def test_calibrate_takes_patterns(tmp_path):
    (tmp_path / "m.tflite").write_bytes(model(function(named_delays, DELAYS)))
    np.save(tmp_path / "x.npy", X)
    module = run_passes(load(tmp_path / "m.tflite"), f"calibrate{{data={tmp_path}/x.npy state=*_in=*_out}}")
    assert to_text(module).count("qopt.state") == 4


def test_patterns_need_no_data():
    source = model(function(named_delays, DELAYS))
    result = quantized(source, None, activations="dynamic", state={"*_in": "*_out"}, state_as_variables=True)
    assert [state.kind for state in result.summary.states] == ["variable", "variable"]


RATE = np.full((3, 20, 1), 16000, np.int32)
WITH_RATE = lambda x, rate: x * op("cast", rate, dtype=np.float32), {"x": ROW, "sr": RATE}


@pytest.mark.parametrize("rate", [16000, np.array([16000]), RATE[..., 0]], ids=["scalar", "input's shape", "steps"])
def test_a_constant_is_given_once(opened, rate, tmp_path):
    np.savez(tmp_path / "d.npz", x=X, sr=rate)
    for data in ({"x": X, "sr": rate}, tmp_path / "d.npz"):
        steps = opened(*WITH_RATE, data).steps
        assert np.array_equal(steps["sr"], RATE.reshape(-1, 1)) and np.array_equal(steps["x"], X.reshape(-1, *ROW))


def test_an_initial_state_is_not_taken_for_a_constant(opened):
    with pytest.raises(QoptError, match=r"'a_in'.* is given once.* named like state"):
        opened(named_delays, DELAYS, {"x": X, "a_in": X[0, 0]})


@pytest.mark.parametrize(
    "sample",
    [lambda x: [x, 16000], lambda x: {"x": x, "sr": 16000}, lambda x: ("serving_default", {"x": x, "sr": [16000]})],
    ids=["list", "dictionary", "signature"],
)
def test_a_representative_dataset(opened, sample):
    def dataset():
        yield from map(sample, X[0])

    for data in (dataset, SimpleNamespace(input_gen=dataset)):
        steps = opened(*WITH_RATE, data).steps
        assert np.array_equal(steps["x"], X[0]) and np.array_equal(steps["sr"], RATE[0])


def test_a_list_may_leave_out_state_or_hold_it(opened):
    inputs = dict.fromkeys(("mic", "h_in", "far"), ROW)

    def compute(mic, h, far):
        return {"y": head(gru(mic - far, h)), "h_out": gru(mic - far, h)}

    found = opened(compute, inputs, lambda: ([x, 2 * x] for x in X[0]))
    assert found.pairs == {"h_in": "h_out"} and np.array_equal(found.steps["far"], 2 * X[0])
    found = opened(compute, inputs, lambda: ([x, x, x] for x in X[0]))
    assert not found.pairs and "looks like state, but has data" in found.notes


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_minus_infinity_in_a_mask(activations):
    mask = np.where(normal(3, 20, 1, 4, seed=5) > 0.3, -np.inf, 0).astype(np.float32)
    mask[..., 0] = 0
    data = {"x": X, "mask": mask}
    source = model(function(lambda x, mask: op("softmax", dense(x) + mask, beta=1.0), data))
    assert quantized(source, data, activations=activations, effort="normal").sqnr() > 30
    with pytest.raises(QoptError, match="only a mask that is added before a softmax may hold -inf"):
        quantized(model(function(lambda x, mask: x + mask, data)), data)
