"""A run is refused, or every output of its model is as good as the summary says."""

import contextlib
import re
import subprocess
import sys
from io import StringIO

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graphs import Variable, branch, function, model, normal, op, weights

from qopt.api import QoptError, compare, quantize
from qopt.dialects.tfl.attributes import ConstBytesAttr

WIDTH = 8
ROW = (1, WIDTH)
X = normal(8, 24, *ROW)


def play(source, data, pairs=(), kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, calls=None):
    """Real values of each output, by a loop that owes nothing to qopt. `calls` lists each signature's data in turn."""
    found = {}
    for sequence in range(len(next(iter(data.values())))):
        interpreter, state = Interpreter(model_content=source, experimental_op_resolver_type=kernels), {}
        for key, names in (calls or {"serving_default": list(data)}).items():
            runner = interpreter.get_signature_runner(key)
            inputs, outputs = runner.get_input_details(), runner.get_output_details()
            for step in range(data[names[0]].shape[1]):
                feeds = {name: state.get(name, np.zeros(port["shape"])) for name, port in inputs.items()}
                feeds |= {name: data[name][sequence, step] for name in names}
                results = runner(**{name: encode(feeds[name], port) for name, port in inputs.items()})
                for name, port in outputs.items():
                    scale, zero_point = port["quantization"]
                    found.setdefault(name, []).append((results[name] - float(zero_point)) * (scale or 1))
                state |= {name: found[source][-1] for name, source in dict(pairs).items() if source in outputs}
    return {name: np.array(steps) for name, steps in found.items()}


def encode(real, port):
    scale, zero_point = port["quantization"]
    if not scale:
        return real.astype(port["dtype"])
    limits = np.iinfo(port["dtype"])
    return np.clip(np.rint(real / scale) + zero_point, limits.min, limits.max).astype(port["dtype"])


def figures(original, quantized, data, **options):
    wanted = play(original, data, **options)
    kinds = OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runs = [play(quantized, data, kernels=kernels, **options) for kernels in kinds]
    noises = {name: max(np.square(run[name] - values).sum() for run in runs) for name, values in wanted.items()}
    return {name: 10 * np.log10(np.square(wanted[name]).sum() / (noise + 1e-30)) for name, noise in noises.items()}


def random_model(random):
    """Two states, and up to three outputs whose sizes differ by orders of magnitude."""
    slow, leak = Variable("slow", np.zeros(ROW, np.float32)), random.choice([0.5, 0.9, 0.99])

    def layer(x, rows=WIDTH):
        return x.dense(weights(rows, WIDTH, seed=random.integers(100)), normal(rows, seed=random.integers(100)) / 4)

    def compute(x, h):
        mean = slow.assign(slow.read(x.trace) * leak + x * (1 - leak))
        h = (layer(x) + layer(h) * 0.5).apply(random.choice(["tanh", "relu", "logistic"]))
        heads = [
            lambda: layer(h) * 10.0 ** random.integers(-2, 4),
            lambda: layer(mean, 1).apply("logistic"),
            lambda: layer(abs(x) * h, 2),
            lambda: mean - x * 0.01,
        ]
        return {f"y{n}": heads[n]() for n in random.permutation(4)[: random.integers(2, 4)]} | {"next": h}

    return model(function(compute, {"x": X, "h": ROW}), variables=[slow])


@pytest.mark.parametrize("seed", range(12))
def test_a_run_is_refused_or_true_to_its_summary(seed):
    random = np.random.default_rng(seed)
    original, sequences = random_model(random), random.choice([1, 5, 24])
    loudness = random.lognormal(0, random.choice([0.1, 1]), (sequences, 1, 1, 1))
    data = {
        "x": (loudness * random.standard_t(random.choice([2.5, 6]), (sequences, 720 // sequences, *ROW))).astype("f")
    }
    options = {
        "activations": random.choice(["mixed", "mixed", "int8", "int16"]),
        "effort": random.choice(["low", "normal"]),
    }
    try:
        result = quantize(original, data, state={"h": "next"}, **options)
    except QoptError as error:
        assert "nothing was written" in str(error) and options["activations"] != "mixed"
        return
    summary, found = result.summary, figures(original, result.model, data, pairs={"h": "next"})
    assert {output.name for output in summary.outputs} >= found.keys() - {"next"}
    for output in summary.outputs:
        assert found[output.name] == pytest.approx(output.sqnr_db, abs=0.1)
        assert output.sqnr_db >= summary.target_sqnr_db == (20 if options["activations"] == "mixed" else 10)
    assert summary.sqnr_db == min(output.sqnr_db for output in summary.outputs)
    assert summary.scored_steps == summary.steps == 720


def test_a_small_output_beside_a_large_one():
    def compute(x):
        return {"large": x * 1000, "small": (x * 0.01).dense(weights(2, WIDTH)).apply("tanh")}

    original = model(function(compute, {"x": X}))
    narrow = quantize(original, {"x": X}, activations="int8", target_sqnr=0)
    report = compare(original, narrow.model, {"x": X})
    assert report.sqnr_db == min(output.sqnr_db for output in report.outputs) < 20
    assert min(figures(original, quantize(original, {"x": X}).model, {"x": X}).values()) > 20


@pytest.mark.parametrize("loud", [3, 100, 196])
def test_a_rare_loud_sequence_is_not_clipped(loud):
    """One of these would be held out, were it not needed."""
    data = normal(200, 100, *ROW)
    data[loud] *= 8

    def compute(x, h):
        h = (x.dense(weights(WIDTH, WIDTH)) + h.dense(weights(WIDTH, WIDTH) / 2)).apply("tanh")
        return {"y": (h + x * 0.1).dense(weights(4, WIDTH)).apply("tanh"), "next": h}

    original = model(function(compute, {"x": X, "h": ROW}))
    result = quantize(original, {"x": data}, activations="int8")
    assert figures(original, result.model, {"x": data[loud, None]}, pairs={"h": "next"})["y"] > 25
    assert (result.summary.held_out_sqnr_db is None) == (loud != 3)


def test_held_out_data_changes_nothing_in_the_model():
    def compute(x, h):
        return {"y": (x * x * x + h).apply("tanh").dense(weights(4, WIDTH)), "next": x * 0.5}

    original = model(function(compute, {"x": X, "h": ROW}))
    other = X.copy()
    other[4] = X[4, ::-1] * 0.1
    first, second = (quantize(original, {"x": data}) for data in (X, other))
    assert first.model == second.model
    assert first.summary.held_out_steps == 24
    assert second.summary.held_out_sqnr_db == pytest.approx(
        figures(original, second.model, {"x": other[4:5]}, pairs={"h": "next"})["y"], abs=0.1
    )


def test_the_summary_says_how_many_steps_it_scored(monkeypatch):
    monkeypatch.setattr("qopt.search.verification.step_seconds", lambda *_, **__: 0.4)
    summary = quantize(model(function(lambda x: x * 2, {"x": X})), {"x": X}).summary
    assert 0 < summary.scored_steps <= 54 and f"{summary.scored_steps} of 192 steps" in str(summary)


@pytest.mark.parametrize("as_variables", [False, True])
def test_state_that_nothing_else_reads_is_a_result(as_variables):
    original = model(function(lambda x, h: {"y": x * 2, "mean": h * 0.999 + x * 0.001}, {"x": X, "h": ROW}))
    data = {"x": normal(4, 400, *ROW) + 1}
    result = quantize(original, data, state={"h": "mean"}, state_as_variables=as_variables)
    assert [output.name for output in result.summary.outputs] == ["y", "mean"]
    assert result.summary.sqnr_db > 20 and result.summary.states[0].type == "int16"


def test_a_miss_names_the_figure_the_op_and_flags_that_work(tmp_path):
    original = model(function(lambda x: (x * 0.002).apply("tanh"), {"x": X}))
    with pytest.raises(QoptError, match=r"output 'y' reaches only .* 10 dB wanted: rounding TANH") as caught:
        quantize(original, {"x": X}, tmp_path / "out.tflite", activations="int8")
    assert not list(tmp_path.iterdir()) and "--activations mixed" in caught.value.message
    pattern, lower = re.search(r"--keep-float '(.*?)'.*--target-sqnr=(\S+)", caught.value.message).groups()
    for advice in ({"activations": "mixed"}, {"keep_float": pattern}, {"target_sqnr": float(lower)}):
        assert quantize(original, {"x": X}, **{"activations": "int8"} | advice).summary.target_met


def test_mixed_reaches_whatever_int16_does():
    gains = np.where(np.arange(64) < 4, 1, 0.05).astype(np.float32)[:, None]
    original = model(function(lambda x: x.dense(weights(64, WIDTH) * gains).dense(weights(4, 64)), {"x": X}))
    wide = quantize(original, {"x": X}, activations="int16").summary.sqnr_db
    assert quantize(original, {"x": X}, target_sqnr=wide - 0.01).summary.sqnr_db >= wide - 0.01
    with pytest.raises(QoptError, match="reaches only") as caught:
        quantize(original, {"x": X}, target_sqnr=150)
    assert float(re.search(r"only (\S+) dB", caught.value.message)[1]) >= wide - 0.1


def accumulating(x, h):
    return {"y": x + h, "next": x * 0.5 + h * 0.5}


def one_armed(x, flag):
    return branch(flag, x, lambda: x * 0.5, lambda: x * 40)


@pytest.mark.parametrize(
    ("compute", "inputs", "cause"),
    [
        (accumulating, {"x": 0 * X, "h": ROW}, "never varies"),
        (accumulating, {"x": 0 * X + X[0, 0], "h": ROW}, "never varies"),
        (lambda x, far: x + far, {"x": X, "far": 0 * X}, "'far'.* is all zeros"),
        (accumulating, {"x": X[:1, :5], "h": ROW}, "too few steps"),
        (lambda x: x * 2, {"x": X[:1, :3]}, "too few steps"),
        (accumulating, {"x": X.reshape(-1, 1, *ROW), "h": ROW}, "one step, so state .* is never read back"),
        (one_armed, {"x": X, "flag": np.ones((8, 24), bool)}, "never takes the branch"),
        (lambda x: (x.dense(weights(1, WIDTH)) - 5).apply("logistic"), {"x": X}, "add positive examples"),
        (lambda x, far: x - far, {"x": X, "far": ROW}, "far.* would leave the model no result"),
    ],
)
def test_data_that_cannot_calibrate(compute, inputs, cause):
    data = {name: given for name, given in inputs.items() if not isinstance(given, tuple)}
    state = {"h": "next"} if "h" in inputs else {}
    with pytest.raises(QoptError, match=cause):
        quantize(model(function(compute, inputs)), data, state=state)


def test_a_detector_among_other_outputs_can_still_fire():
    def compute(x):
        return {"audio": x * 2, "wake": x.dense(np.ones((1, WIDTH), np.float32), np.float32([-2])).apply("logistic")}

    original, negatives = model(function(compute, {"x": X})), X - X.mean(-1, keepdims=True) * 0.8
    assert play(quantize(original, {"x": negatives}).model, {"x": 0 * X + 1})["wake"].min() > 0.98


def test_a_dynamic_batch_axis_is_not_guessed():
    original = model(function(accumulating, {"x": (-1, WIDTH), "h": (-1, WIDTH)}))
    with pytest.raises(QoptError, match="sequences of 24 steps, or steps with a batch of 24"):
        quantize(original, {"x": X[:, :, 0]}, state={"h": "next"})
    assert quantize(original, {"x": X}, state={"h": "next"}).summary.sequences == 8


@pytest.mark.parametrize("io", ["integer", "float32"])
def test_a_packed_pair_holds_true_values(io):
    def compute(x, packed):
        small, large = packed.unpack(0)
        small, large = (x + small * 0.5).apply("tanh"), large * 0.5 + x * 2
        return {"y": small + large, "next": x.trace.pack([small, large], 0)}

    original = model(function(compute, {"x": X, "packed": (2, *ROW)}))
    quantized = quantize(original, {"x": X}, activations="int8", io=io).model
    wanted, got = (play(source, {"x": X}, pairs={"packed": "next"})["next"] for source in (original, quantized))
    assert np.median(abs(got - wanted)[:, 0]) < 0.05


@pytest.mark.parametrize("as_variables", [False, True])
def test_prefill_and_decode_share_their_cache(as_variables):
    data = {"token": X, "prompt": 5 * normal(8, 2, *ROW, seed=1)}
    decode = function(lambda x, kv: {"y": kv + x, "new": kv * 0.9 + x * 0.1}, {"token": X, "kv": ROW}, "decode")
    prefill = function(lambda x, kv: {"z": x * 0.5, "new": kv + x}, {"prompt": data["prompt"], "kv": ROW}, "prefill")
    original = model(decode, prefill)
    result = quantize(original, data, state={"kv": "new"}, state_as_variables=as_variables)
    assert len(result.summary.states) == 1
    calls = {"prefill": ["prompt"], "decode": ["token"]}
    wanted, got = (play(source, data, {"kv": "new"}, calls=calls)["y"] for source in (original, result.model))
    reached = 10 * np.log10(np.square(wanted).sum() / np.square(got - wanted).sum())
    assert reached > 20 and reached >= result.summary.sqnr_db - 0.1


@pytest.mark.parametrize(("code", "advice"), [("Warp", "builtin ops only"), ("FlexTensorListStack", "batch size")])
def test_an_op_that_litert_lacks_is_named(code, advice):

    def compute(x):
        return op("custom", x, custom_code=code, custom_option=ConstBytesAttr(b""))

    with pytest.raises(QoptError, match=f"{code}.*{advice}"):
        quantize(model(function(compute, {"x": X})), {"x": X}, allow_float=True)


def test_dumping_stages_never_overwrites_the_input(tmp_path):
    source = tmp_path / "0-imported.mlir"
    source.write_text("func.func @main(%x: tensor<1x8xf32>) -> tensor<1x8xf32> { return %x : tensor<1x8xf32> }")
    with pytest.raises(QoptError, match="could overwrite"):
        quantize(source, X, dump_ir=tmp_path)


def test_calls_from_busy_threads_finish_and_leave_the_host_as_it_was(tmp_path):
    (tmp_path / "float.tflite").write_bytes(model(function(lambda x: x.dense(weights(4, WIDTH)), {"x": X})))
    script = """if True:
        import sys, threading, numpy as np, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        from qopt import api

        def multiply():
            while not done.is_set():
                np.ones((300, 300)) @ np.ones((300, 300))

        data = np.random.default_rng(0).normal(size=(64, 1, 8))
        done, before = threading.Event(), threadpoolctl.threadpool_info()
        threading.Thread(target=multiply).start()
        with ThreadPoolExecutor(2) as threads:
            models = set(threads.map(lambda _: api.quantize("float.tflite", data).model, range(2)))
        done.set()
        assert models == {api.quantize("float.tflite", data).model} and threadpoolctl.threadpool_info() == before
        print("still heard", file=sys.stderr)"""
    (tmp_path / "script.py").write_text(script)
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "still heard\n")


def test_standard_error_need_not_be_a_file():
    source = model(function(lambda x: x.dense(weights(4, WIDTH)), {"x": X}))
    with contextlib.redirect_stderr(StringIO()):
        assert quantize(source, np.random.default_rng(0).normal(size=(64, 1, WIDTH))).summary.target_met


@pytest.mark.parametrize("last", [lambda c: c + c.trace.constant(normal(WIDTH)), lambda c: op("softmax", c, beta=1.0)])
def test_litert_does_not_overwrite_a_tensor_that_is_still_needed(last):
    def compute(x):
        shared = x.apply("tanh") + x
        first = last(shared.reshape([WIDTH])).apply("tanh")
        return {"first": first, "second": shared.apply("tanh")}

    source, data = model(function(compute, {"x": X})), np.random.default_rng(0).normal(size=(64, 1, WIDTH))
    assert quantize(source, data, activations="int8", target="litert").summary.sqnr_db > 25
