"""Targets, ports and budgets, from a float model to a finished one."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from graphs import Variable, function, loop, model, normal, op, weights
from op_cases import lstm

from qopt import api
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.devices.avoid_forms import suits
from qopt.targets import MICRO, TARGETS, Form
from qopt.tools import quantize as tool

DATA = {"x": normal(8, 24, 1, 32)}


def cell(x, h):
    new = (x.dense(weights(48, 32), normal(48)) + h.dense(weights(48, 48) / 2)).apply("tanh")
    return {"y": new.dense(weights(16, 48)).apply("logistic"), "h_out": new}


CELL = model(function(cell, DATA | {"h": (1, 48)}))


def run(original=CELL, data=DATA, **options):
    return api.quantize(original, data, **{"effort": "low"} | options)


def ports(result):
    return {port.name: (port.type, port.scale, port.zero_point) for port in result.summary.ports}


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("name", sorted(TARGETS.keys() - {"esphome"}))
def test_every_target_is_as_accurate_and_writes_only_its_forms(name, activations):
    result = run(target=name, activations=activations)
    assert result.summary.sqnr_db > run(target="litert", activations=activations).summary.sqnr_db - 0.5
    assert all(suits(found, TARGETS[name]) for found in read_model(result.model).walk())
    assert result.summary.estimates and all(estimate.cost > 0 for estimate in result.summary.estimates)


def test_the_passes_give_the_same_bytes_for_a_device(tmp_path):
    np.savez(data := tmp_path / "data.npz", **DATA)
    module = read_model(CELL)
    api.run_passes(
        module, f"calibrate{{data={data} target=cmsis-nn ports=x=uint8}},integer-pipeline{{target=cmsis-nn}}"
    )
    api.save(module, tmp_path / "passes.tflite")
    wanted = run(target="cmsis-nn", activations="int8", port={"x": "uint8"}).model
    assert (tmp_path / "passes.tflite").read_bytes() == wanted


def test_a_fused_lstm_is_unrolled_only_if_its_state_carries_over():
    compute, [steps], _ = lstm()
    original, fused = model(function(compute, {"x": steps})), "UNIDIRECTIONAL_SEQUENCE_LSTM"
    assert fused not in run(original, {"x": steps}, activations="int8").summary.operators
    assert fused in run(original, {"x": steps}, activations="int8", target="esp-nn").summary.operators
    summary = run(original, {"x": steps.reshape(16, 1, *steps.shape[2:])}, activations="int8").summary
    assert fused in summary.operators and "restarts its state" in str(summary)
    assert run(original, {"x": steps.reshape(16, 1, *steps.shape[2:])}, activations="int16").summary.sqnr_db > 35


@pytest.mark.parametrize("options", [{}, {"time_major": True}, {"cell_clip": 0.3}, {"shape": (1, 1, 5)}])
def test_an_unrolled_integer_lstm_carries_its_state_and_is_as_accurate(options):
    compute, [steps], _ = lstm(**options)
    original, data = model(function(compute, {"x": steps})), {"x": steps}
    fused = run(original, data, activations="int8", target="esp-nn")
    unrolled = api.run_passes(read_model(fused.model), "unroll-lstm")
    assert "sequence_lstm" not in api.to_text(unrolled)
    assert api.compare(original, bytes(export_model(unrolled)), data).sqnr_db > fused.summary.sqnr_db - 1


def test_an_npu_gets_no_fused_lstm():
    compute, [steps], _ = lstm()
    one_step_each = {"x": steps.reshape(16, 1, *steps.shape[2:])}
    summary = run(model(function(compute, {"x": steps})), one_step_each, activations="int8", target="ethos-u55").summary
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in summary.operators and "is now in variables" in str(summary)
    assert summary.sqnr_db > 25 and [state.type for state in summary.states] == ["int8", "int16"]


def streaming(x):
    """A running mean of a wake word's features, and a probability."""
    memory = MEMORY.assign(0.5 * MEMORY.read(x.trace) + 0.5 * x.reshape([1, 40]))
    return (memory - 13).dense(weights(1, 40) / 4).apply("logistic")


MEMORY = Variable("memory", np.zeros((1, 40), np.float32))
FEATURES = {"x": np.random.default_rng(0).integers(0, 200, (8, 24, 1, 1, 40)).astype(np.float32) * 26 / 256}
WAKE_WORD = model(function(streaming, FEATURES), variables=[MEMORY])


def test_esphome_gets_its_interface_its_operators_and_a_manifest(tmp_path):
    (manifest := tmp_path / "hey.json").write_text(json.dumps({"version": 2, "micro": {"probability_cutoff": 0.6}}))
    result = run(WAKE_WORD, FEATURES, output=tmp_path / "hey.tflite", target="esphome", activations="int8")
    assert ports(result) == {"x": ("int8", 26 / 256, -128), "y": ("uint8", 1 / 256, 0)}
    assert set(result.summary.operators) <= TARGETS["esphome"].operators
    assert not read_model(result.model).body.block.first_op.args[0].first_use.operation.name.endswith("quantize")
    written = json.loads(manifest.read_text())
    assert (written["model"], written["wake_word"], written["micro"]["probability_cutoff"]) == (
        "hey.tflite",
        "hey",
        0.6,
    )
    assert written["micro"]["tensor_arena_size"] > result.summary.estimates[0].arena_bytes


def test_esphome_refuses_what_it_cannot_load(tmp_path):
    with pytest.raises(api.QoptError, match=r"needs one input of shape \[1, frames, 40\]"):
        run(target="esphome")
    with pytest.raises(api.QoptError, match="'x' cannot be int16"):
        run(WAKE_WORD, FEATURES, target="esphome", port={"x": "int16"})
    (tmp_path / "hey.json").write_text("[1]")
    with pytest.raises(api.QoptError, match="which is not one"):
        run(WAKE_WORD, FEATURES, output=tmp_path / "hey.tflite", target="esphome")
    assert [path.name for path in tmp_path.iterdir()] == ["hey.json"]

    delays = [Variable(f"delay{index}", np.zeros((1, 1, 40), np.float32)) for index in range(21)]

    def delayed(x):
        total = x
        for delay in delays:
            total = delay.assign(delay.read(x.trace) / 2 + total / 2)
        return total.reshape([1, 40]).dense(weights(1, 40))

    with pytest.raises(api.QoptError, match="room for 20 variables, but the model has 21"):
        run(model(function(delayed, FEATURES), variables=delays), FEATURES, target="esphome")


@pytest.mark.parametrize("target", ["ethos-u55", "ethos-u85"])
def test_ethos_u_gets_straight_native_code(target):
    def compute(x):
        [y] = loop(3, lambda i, h: [op("gelu", h.dense(weights(40, 40)))], x.reshape([1, 40]) / 10)
        return MEMORY.assign(y + 0.5 * MEMORY.read(x.trace))

    original = model(function(compute, FEATURES), variables=[MEMORY])
    result = run(original, FEATURES, target=target)
    summary, restored = result.summary, read_model(result.model)
    api.run_passes(restored, "initialize-variables")
    assert api.compare(original, bytes(export_model(restored)), FEATURES).sqnr_db > 20
    assert "GELU" in summary.operators and not {"WHILE", "CALL_ONCE", "GATHER"} & set(summary.operators)
    with pytest.raises(api.QoptError, match="does not take int4"):
        run(original, FEATURES, target=target, weights="int4")
    pytest.importorskip("ethosu")
    assert "Vela" in summary.estimates[0].processor and "to the CPU" not in str(summary)


def test_a_target_of_ones_own(tmp_path, capsys):
    assert (
        "CONV_2D"
        not in run(
            target=replace(MICRO, name="mine", avoids=MICRO.avoids - {Form.PER_CHANNEL_INT8_DENSE})
        ).summary.operators
    )
    with pytest.raises(api.QoptError, match="already a target called 'micro'"):
        run(target=replace(MICRO, avoids=frozenset()))

    (tmp_path / "board.py").write_text(
        "from dataclasses import replace\nfrom qopt.targets import MICRO, add_target\n"
        "add_target(replace(MICRO, name='board', io='float32'))\n"
    )
    (tmp_path / "cell.tflite").write_bytes(CELL)
    np.savez(tmp_path / "data.npz", **DATA)
    files = f"{tmp_path}/cell.tflite --data {tmp_path}/data.npz --load {tmp_path}/board.py -o {tmp_path}/out.tflite"
    tool.run([*files.split(), "--target=board", "--effort=low", "--json"])
    assert {port["type"] for port in json.loads(capsys.readouterr().out)["ports"]} == {"float32"}


def test_a_list_of_operators():
    allowed = ["ADD", "CONV_2D", "LOGISTIC", "MUL", "RESHAPE"]
    summary = run(target="micro", operators=allowed).summary
    assert set(summary.operators) <= set(allowed) and summary.sqnr_db > 30
    with pytest.raises(api.QoptError, match="needs FULLY_CONNECTED"):
        run(operators=["ADD", "LOGISTIC", "MUL", "RESHAPE", "TANH"])
    with pytest.raises(api.QoptError, match="did you mean 'CONV_2D'"):
        run(operators=["CONV2D"])


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("io", ["integer", "float32", "uint8"])
@pytest.mark.parametrize("spec", ["int8", "uint8", "int16", "float32", "int8:0.04:-7", "int16:1/4096", "uint8::120"])
def test_a_port_has_its_type_and_the_arithmetic_its_own(spec, io, activations):
    result = run(activations=activations, io=io, port=dict.fromkeys(("x", "y", "h"), spec))
    found, (type_, scale, zero_point) = ports(result), [*spec.split(":"), "", ""][:3]
    assert found["h"] == found["h_out"]
    for name in ("x", "y", "h"):
        assert found[name][0] == type_
        assert not scale or found[name][1] == np.float32(0.04 if scale == "0.04" else 1 / 4096)
        assert not zero_point or found[name][2] == int(zero_point)
    assert result.summary.int16_arithmetic_share == (activations == "int16")
    assert result.summary.sqnr_db > 26
    assert f"input x: {type_} [1, 32]" in str(result.summary)


@pytest.mark.parametrize(
    ("port", "message"),
    [
        ({"z": "int8"}, "no input or output 'z'"),
        ({"x": "int7"}, "cannot be 'int7'"),
        ({"x": "int8:0"}, "give a positive number"),
        ({"x": "int8:nan"}, "give a positive number"),
        ({"x": "int8:3e38"}, "whose range fits float32"),
        ({"x": "int8:1:200"}, "from -128 to 127"),
        ({"x": "int16:1:3"}, "zero point 0"),
        ({"x": "float32:1"}, "no scale"),
        ({"x": "int8:1/0"}, "cannot read"),
        ({"x": "int8:1:2:3"}, "cannot read"),
        ({"h": "int8", "h_out": "int16"}, "cannot be int16"),
    ],
)
def test_a_bad_port_is_refused(port, message):
    with pytest.raises(api.QoptError, match=message):
        run(port=port)


def use(result, resource):
    estimates = result.summary.estimates
    uses = {"size": [len(result.model)], "arena": [each.arena_to_reserve for each in estimates]}
    return max(uses.get(resource) or [each.cost for each in estimates])


@pytest.mark.parametrize("resource", ["size", "arena", "instructions"])
def test_a_budget_buys_accuracy_and_a_refusal_says_what_would_fit(resource):
    def within(limit):
        return run(target="cmsis-nn", **{f"max_{resource}": limit})

    with pytest.raises(api.QoptError, match="no model fits") as refusal:
        within(100)
    least = int(re.search(rf"--max-{resource}=(\d+)", str(refusal.value))[1])
    tight, ample = within(least), within(10 * least)
    assert use(tight, resource) <= least < use(ample, resource) <= 10 * least
    assert ample.summary.sqnr_db > max(tight.summary.sqnr_db, run(activations="int8").summary.sqnr_db) + 3
    with pytest.raises(api.QoptError, match="no model fits"):
        within(least - 1)


def test_a_size_budget_falls_back_on_int4_unless_weights_are_given():
    original = model(function(lambda x: x.dense(weights(256, 32)), DATA))
    limit = len(run(original).model) - 2000
    assert "weights are int4" in str(run(original, max_size=limit).summary)
    with pytest.raises(api.QoptError, match="no model fits"):
        run(original, max_size=limit, weights="int8")


def test_a_budget_that_the_target_cannot_estimate_is_refused():
    with pytest.raises(
        api.QoptError, match="no estimate of cycles for --target micro; it takes --max-size, --max-arena"
    ):
        run(target="micro", max_cycles=1000)


def test_a_dynamic_batch_stays_dynamic_by_default():
    original = model(function(lambda x: x.dense(weights(8, 32)).apply("tanh"), {"x": (-1, 32)}))
    summary = run(original, {"x": normal(8, 6, 5, 32)}).summary
    assert summary.ports[0].shape == (-1, 32) and "CONV_2D" in summary.operators and summary.sqnr_db > 30
    assert run(original, target="micro").summary.ports[0].shape == (1, 32)
