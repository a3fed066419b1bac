"""`--metric`, from the search to the gate."""

import json

import numpy as np
import pytest
from graphs import function, model, normal, op, weights
from small_models import run

from qopt.api import QoptError, compare, quantize
from qopt.runtime.runner import Runner, Schedule, entries_of

X = {"x": normal(4, 100, 1, 16)}
LINEAR = model(function(lambda x: x.dense(weights(8, 16)), X))
DETECTOR = model(function(lambda x: op("logistic", x.dense(3 * weights(1, 16))), X))


def outputs(source, data):
    [entry] = entries = entries_of(source)
    runner = Runner(source, Schedule(entries, scored=(entry.outputs[0].name,)))
    [values] = runner.results({entry.inputs[0].name: np.concatenate(data["x"])}).values()
    return values[:, 0].astype(float)


def test_quiet_steps_count_with_the_segmental_metric():
    data = {"x": X["x"] * np.where(np.arange(100) % 2, 0.01, 1).astype(np.float32)[:, None, None]}
    usual, chosen = quantize(LINEAR, data), quantize(LINEAR, data, metric="segmental")
    wanted = outputs(LINEAR, data)

    def ratio(result, steps):
        error = outputs(result.model, data) - wanted
        return 10 * np.log10(np.square(wanted[steps]).sum() / np.square(error[steps]).sum())

    assert ratio(usual, np.s_[1::2]) < 10 and ratio(chosen, np.s_[1::2]) > 25
    assert chosen.summary.sqnr_db == pytest.approx(ratio(chosen, np.s_[:]), abs=0.5)
    assert usual.summary.metric is None and chosen.summary.metric.target == 25


def test_the_floor_goes_by_the_true_figure():
    result = quantize(LINEAR, X, metric="top1", metric_target=0.9, activations="int8", effort="low")
    agreement = (outputs(result.model, X).argmax(1) == outputs(LINEAR, X).argmax(1)).mean()
    assert result.summary.metric.figure == pytest.approx(agreement, abs=0.003) and agreement < 1
    assert result.summary.target_sqnr_db is None and "top-1 agreement: 0.9" in str(result.summary)
    with pytest.raises(QoptError, match=r"has 0\.9\d* by the metric \(top-1.*where 1 is wanted.*--metric-target=0\.9"):
        quantize(LINEAR, X, metric="top1", metric_target=1, activations="int8", effort="low")
    with pytest.raises(QoptError, match="of the 60 dB wanted"):
        quantize(LINEAR, X, metric="top1", target_sqnr=60, activations="int8", effort="low")


def test_widths_follow_the_target_of_a_lambda():
    loose, tight = (
        quantize(LINEAR, X, metric=lambda wanted, got: abs(got - wanted).mean(), metric_target=target).summary
        for target in (0.05, 0.007)
    )
    assert (loose.int16_arithmetic_share, tight.int16_arithmetic_share) == (0, 1)
    assert tight.metric.figure <= 0.007 < loose.metric.figure and tight.metric.held_out


def test_detections_see_whole_sequences_however_long():
    data = {"x": normal(1, 9000, 1, 16)}
    result = quantize(DETECTOR, data, metric="detections:cutoff=0.7,window=4", activations="int8", effort="low")
    report = compare(DETECTOR, result.model, data, metric="detections:cutoff=0.7,window=4")
    assert 0.9 < result.summary.metric.figure <= report.metric.figure < 1
    steps = compare(DETECTOR, result.model, data, metric=lambda wanted, got: len(got) + abs(got - wanted).mean())
    assert steps.metric.figure == pytest.approx(9000, abs=0.1)
    with pytest.raises(QoptError, match="neither model ever passes the cutoff"):
        quantize(DETECTOR, X, metric="detections:cutoff=0.99,window=50")


def test_other_outputs_keep_the_usual_floor():
    source = model(function(lambda x: {"scores": x.dense(weights(8, 16)), "level": x.dense(weights(1, 16))}, X))
    options = {"metric": "top1", "activations": "int8", "effort": "low"}
    with pytest.raises(QoptError, match=r"'level'.*no classes to rank.*--metric-output"):
        quantize(source, X, **options)
    with pytest.raises(QoptError, match=r"no result 'score'.*did you mean 'scores'"):
        quantize(source, X, metric_output="score", **options)
    summary = quantize(source, X, metric_output="scores", **options).summary
    assert list(summary.metric.outputs) == ["scores"] and summary.target_sqnr_db == 10


def test_weights_alone_need_data_for_a_metric():
    assert quantize(LINEAR, X, activations="dynamic", metric="kl").summary.metric.figure < 0.01
    with pytest.raises(QoptError, match="a metric needs data"):
        quantize(LINEAR, activations="dynamic", metric="kl")


@pytest.mark.parametrize("metric", ["mine.py:peak", "mine:peak"])
def test_the_commands_take_a_function_and_gate_on_it(metric, tmp_path):
    (tmp_path / "m.tflite").write_bytes(LINEAR)
    (tmp_path / "mine.py").write_text("import numpy as np\ndef peak(wanted, got): return np.abs(got - wanted).max()\n")
    np.savez(tmp_path / "d.npz", **X)
    flags = "--data", "d.npz", "--metric", metric, "--json"
    made = run("quantize", "m.tflite", "-o", "q.tflite", "--effort", "low", *flags, cwd=tmp_path)
    figure = json.loads(made.stdout)["metric"]["figure"]
    gate = run("compare", "m.tflite", "q.tflite", f"--metric-target={figure / 2}", *flags, cwd=tmp_path)
    assert gate.returncode == 1 and "misses its target; peak" in gate.stderr
    assert json.loads(gate.stdout)["metric"]["figure"] == pytest.approx(figure, rel=0.3)
    gate = run("compare", "m.tflite", "q.tflite", *flags[:-1], cwd=tmp_path)
    assert gate.returncode == 0 and "peak: " in gate.stdout
