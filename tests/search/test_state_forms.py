"""State in each of its forms becomes integer, and stays right on the real runtimes."""

import numpy as np
import pytest
from graphs import Variable, branch, function, loop, model, normal, op, quantized, run, weights

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import constant_value
from qopt.runtime.runner import entries_of

X = normal(4, 12, 1, 6)
ZEROS = np.zeros((1, 6), np.float32)
SETTINGS = [("int8", "normal", 20), ("int16", "low", 35)]


@pytest.fixture(params=SETTINGS, ids=lambda setting: "-".join(setting[:2]))
def check(request):
    """Quantizes at each width and effort, and checks the error and that no state or op stays float."""
    activations, effort, floor = request.param

    def quantize_and_check(compute, inputs, variables=(), **options):
        options |= {"activations": activations, "effort": effort}
        found = (
            run(compute, inputs, variables, **options) if callable(compute) else quantized(compute, inputs, **options)
        )
        assert found.sqnr() > floor
        assert not found.summary.float_operators
        assert {state.type for state in found.summary.states} <= {activations, "int32"}
        assert options.get("io") == "float32" or not found.ops("dequantize")
        return found

    return quantize_and_check


def lstm_cell(x, hidden, cell):
    gates = x.dense(weights(24, 6), normal(24)) + hidden.dense(weights(24, 6, seed=2))
    admit, forget, candidate, emit = op("split", 1, gates, shape=(1, 6), results=4, num_splits=4)
    cell = forget.apply("logistic") * cell + admit.apply("logistic") * candidate.apply("tanh")
    return emit.apply("logistic") * cell.apply("tanh"), cell


def with_row(rows, i, row):
    """As TensorFlow writes to a TensorArray."""
    trace = rows.trace
    size, begin = (
        trace.concatenate([first.reshape([1]), trace.constant([rest] * 2, np.int32)], 0)
        for first, rest in ((i, -1), (i + 1, 0))
    )
    head, tail = (op("slice", rows, *bounds, shape=(-1, 1, 6)) for bounds in (([0] * 3, size), (begin, [-1] * 3)))
    return op("concatenation", head, row.reshape([1, 1, 6]), tail, shape=rows.shape, axis=0)


def test_lstm_in_a_loop_with_a_pass_through_value(check):
    states = Variable("h", ZEROS), Variable("c", ZEROS)

    def step(i, frames, outputs, hidden, cell):
        hidden, cell = lstm_cell(frames.take(i, 0), hidden, cell)
        return frames, with_row(outputs, i, hidden), hidden, cell

    def compute(x):
        empty = x.trace.constant(np.zeros(x.shape, np.float32))
        frames, outputs, *last = loop(3, step, x, empty, *(state.read(x.trace) for state in states))
        for state, value in zip(states, last, strict=True):
            state.assign(value)
        return outputs + frames * 0.1

    found = check(compute, {"x": normal(4, 6, 3, 1, 6)}, states)
    [while_op] = found.ops("while")
    assert all(params_of(value.type) for value in while_op.results[1:])


def test_a_loop_is_seen_at_every_turn(check):
    """The value is largest in the middle of the loop."""
    gains = np.float32([8, 1, 1 / 8])
    check(lambda x: loop(3, lambda i, y: [y * x.trace.constant(gains).take(i, 0)], x)[0] + x, {"x": X})


def test_accumulator_written_in_both_arms(check):
    total = Variable("total", ZEROS)

    def compute(x, flag):
        old = total.read(x.trace)
        new = branch(flag, x, lambda: total.assign(old * 0.9 + x), lambda: total.assign(old * 0.5 - x * 3))
        return new + total.read(x.trace)

    found = check(compute, {"x": X, "flag": normal(4, 12) > 0}, [total])
    assert len({assign.operands[1].type for assign in found.ops("assign_variable")}) == 1


def test_variable_shared_by_two_signatures(check):
    memory = Variable("memory", ZEROS)
    write = function(lambda a: memory.assign(memory.read(a.trace) * 0.5 + a * 4), {"a": X}, "write")
    read = function(lambda b: memory.read(b.trace) * b, {"b": X}, "read")
    found = check(model(write, read, variables=[memory]), {"a": X, "b": normal(4, 12, 1, 6, seed=1)})
    assert [entry.key for entry in entries_of(found.model)] == ["write", "read"]
    assert len({read.results[0].type for read in found.ops("read_variable")}) == 1


def test_initial_state_beyond_all_later_values(check):
    decaying = Variable("decaying", ZEROS + 20)
    found = check(lambda x: decaying.assign(decaying.read(x.trace) * 0.5 + x), {"x": X}, [decaying])
    assert found.summary.states[0].range[1] > 19.9
    assert any("non-zero initial value" in note for note in found.summary.notes)


def test_variables_that_are_only_written_only_read_or_always_zero(check):
    log, gain, idle = Variable("log", ZEROS), Variable("gain", normal(1, 6)), Variable("idle", ZEROS)

    def compute(x):
        log.assign(x * 7)
        return x * gain.read(x.trace) + idle.assign(idle.read(x.trace) * 0.5)

    found = check(compute, {"x": X}, [log, gain, idle])
    assert {state.name for state in found.summary.states} == {"log", "gain", "idle"}


def test_variable_without_an_initializer():
    last = Variable("last", ZEROS)
    bare, with_zeros = (
        model(function(lambda x: last.read(x.trace) + last.assign(x), {"x": X}), variables=variables)
        for variables in ([], [last])
    )
    assert quantized(bare, {"x": X})._replace(original=with_zeros).sqnr() > 30


def test_a_read_keeps_its_value_past_an_assign(check):
    """XNNPACK would let the assigns overwrite what was read, and would crash on the square."""
    first, second, third = variables = [Variable(name, ZEROS) for name in "abc"]

    def compute(x):
        doubled = x * 2
        older, oldest, squared = (variable.read(x.trace) for variable in variables)
        first.assign(doubled), second.assign(older), third.assign(x)
        return oldest + squared * squared

    assert check(compute, {"x": X}, variables).summary.sqnr_db > 20


def test_counter_picks_a_slot(check):
    count, cache = Variable("count", np.int32([0, 0])), Variable("cache", np.zeros((12, 6), np.float32))

    def compute(x):
        place = count.read(x.trace)
        count.assign(place + np.int32([1, 0]))
        return cache.assign(op("dynamic_update_slice", cache.read(x.trace), x, place))

    found = check(compute, {"x": X}, [count, cache])
    assert {state.name: state.type for state in found.summary.states}["count"] == "int32"


def test_counter_cast_to_float(check):
    count, mean = Variable("count", np.int32([0])), Variable("mean", ZEROS)

    def compute(x):
        steps, old = count.assign(count.read(x.trace) + 1).astype(np.float32), mean.read(x.trace)
        return mean.assign(old + (x - old) / steps)

    found = check(compute, {"x": X + 2}, [count, mean])
    assert found.sqnr({"x": normal(1, 600, 1, 6) + 2}) > 8  # The count saturates, and does not wrap.


def test_ring_buffer_is_never_requantized(check):
    ring = Variable("ring", np.zeros((4, 6), np.float32))

    def compute(x):
        window = x.trace.concatenate([ring.read(x.trace), x.dense(weights(6, 6)).apply("relu")], 0)
        ring.assign(window.part(0, 1, 5))
        return window.reshape([1, 30]).dense(weights(3, 30))

    assert not check(compute, {"x": X}, [ring]).ops("quantize")


def three_pairs(x, h, c, total):
    h, c = lstm_cell(x, h, c)
    total = total * 0.8 + h.dense(weights(2, 6))
    return {"y": h + total.dense(weights(6, 2)), "h_next": h, "c_next": c, "total_next": total}


PAIRS = {"x": X, "h": (1, 6), "c": (1, 6), "total": (1, 2)}
DECLARED = {"h": "h_next", "c": "c_next"}


@pytest.mark.parametrize("io", ["integer", "uint8", "float32"])
def test_three_pairs_have_equal_ends(check, io):
    found = (
        run(three_pairs, PAIRS, state=DECLARED, io=io) if io != "integer" else check(three_pairs, PAIRS, state=DECLARED)
    )
    [entry] = entries_of(found.model)
    ports = {port.alias: (port.dtype, port.scale, port.zero_point) for port in (*entry.inputs, *entry.outputs)}
    assert all(ports[name] == ports[f"{name}_next"] for name in ("h", "c", "total"))
    assert io == "integer" or {dtype.name for dtype, *_ in ports.values()} == {io}
    assert found.sqnr() > 20


@pytest.mark.parametrize("io", ["integer", "uint8", "float32"])
def test_pairs_become_integer_variables(check, io):
    found = check(three_pairs, PAIRS, state=DECLARED, state_as_variables=True, io=io)
    [entry] = entries_of(found.model)
    assert [port.alias for port in (*entry.inputs, *entry.outputs)] == ["x", "y"]
    assert found.summary.variable_count == 3
    assert found.summary.sqnr_db > 20


@pytest.mark.parametrize("options", [{}, {"state_as_variables": True}, {"io": "float32"}], ids=str)
def test_packed_state(options):
    def compute(x, packed):
        small, large = packed.unpack(0)
        small, large = (x + small * 0.5).apply("tanh"), large * 0.9 + x * 40
        return {"y": (small + large * 0.01).reshape([6]), "next": x.trace.pack([small, large], 0)}

    assert (
        run(
            compute, {"x": X, "packed": (2, 1, 6)}, effort="normal", activations="mixed", target_sqnr=25, **options
        ).sqnr()
        > 25
    )


def test_shared_weights_are_stored_once_with_a_bias_for_each_scale(check):
    matrix, bias = weights(64, 64), normal(64)
    found = check(
        lambda x: (x.dense(matrix, bias) * 20).apply("tanh").dense(matrix, bias) * 0.1 + x,
        {"x": normal(2, 8, 1, 64) / 9},
    )
    layers = found.ops("conv_2d")
    assert len(layers) == 2
    for layer in layers:
        given, kernel, added = (params_of(value.type) for value in layer.operands)
        np.testing.assert_allclose(added.scales, given.scale * np.array(kernel.scales), rtol=1e-5)
    assert found.model.count(constant_value(layers[0].operands[1]).tobytes()) == 1
    assert len(found.model) < 2 * matrix.size + 4000
