"""Language models, and models with a driver of their own."""

import json
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from graphs import function, model, normal, op, weights
from transformer import CACHES, CONTEXT, EMBEDDING, PREFILL, VOCABULARY, divergence, tokens, transformer

from qopt.api import QoptError, compare, quantize
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import FullyConnectedOp, interface
from qopt.formats.flatbuffer import read_model
from qopt.runtime.tokens import read_tokens
from qopt.tools import compare as compare_tool
from qopt.tools import quantize as quantize_tool

FORMS = {
    "pairs": {},
    "variables": {"as_variables": True},
    "composite, no mask": {"mask": None, "as_composite": True},
}


@cache
def quantized(form="pairs", **options):
    return quantize(transformer(**FORMS[form]), tokens(), **options)


def weight_params(content):
    layers = [found for found in read_model(content).walk() if isinstance(found, FullyConnectedOp)]
    return [params for layer in layers if (params := params_of(layer.filter.type))]


@pytest.mark.parametrize("form", FORMS)
def test_with_no_flags_weights_and_cache_are_int8(form):
    result, original = quantized(form), transformer(**FORMS[form])
    assert {state.type for state in result.summary.states} == {"int8"} and len(result.summary.states) == len(CACHES)
    assert list(result.summary.weights) == ["int8"]
    assert result.summary.tokens.tokens >= 256
    for kernels in (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        assert divergence(original, result.model, kernels=kernels) < 0.01
    assert result.summary.tokens.kl == pytest.approx(divergence(original, result.model), rel=0.5)


def test_a_cache_that_int8_cannot_hold_is_widened():
    original = transformer(loudest_key=30)
    result = quantize(original, tokens())
    assert {state.type for state in result.summary.states} == {"int16"}
    assert divergence(original, result.model) < 0.1 * divergence(
        original, quantize(original, tokens(), state_type="int8").model
    )


def test_a_cache_has_one_type_at_all_four_ends_and_the_rest_stay_float():
    interpreter = Interpreter(model_content=quantized().model)
    runners = [interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()]
    sides = [side for runner in runners for side in (runner.get_input_details(), runner.get_output_details())]
    for name in CACHES:
        [(dtype, _)] = {(side[name]["dtype"], side[name]["quantization"]) for side in sides}
        assert dtype == np.int8
    assert {side[name]["dtype"] for side in sides for name in ("mask", "logits") if name in side} == {np.float32}


def test_a_cache_means_what_its_port_declares():
    def keys(content):
        run = Interpreter(model_content=content).get_signature_runner(f"prefill_{PREFILL}")
        ports = run.get_input_details()
        given = {name: np.full(port["shape"], port["quantization"][1], port["dtype"]) for name, port in ports.items()}
        stored = run(**given | {"tokens": tokens(1)[:, :PREFILL]})[CACHES[0]]
        scale, zero_point = ports[CACHES[0]]["quantization"]
        return (stored.astype(np.float32) - zero_point) * (scale or 1), scale

    (wanted, _), (got, scale) = keys(transformer()), keys(quantized(state_type="int8").model)
    assert np.abs(got - wanted).max() <= 0.51 * scale


def test_composites_are_kept_and_take_floats():
    module = read_model(quantized("composite, no mask").model)
    composites = [found for found in module.walk() if found.name == "stablehlo.composite"]
    assert len(composites) == 3
    assert not any(params_of(value.type) for composite in composites for value in composite.operands)


def test_a_tied_embedding_is_stored_once():
    assert quantized().summary.weights["int8"] == EMBEDDING.size + 2 * (4 * 64 * 64 + 2 * 128 * 64)
    tables = [found for found in read_model(quantized().model).walk() if found.name == "tfl.embedding_lookup"]
    stored = bytes(tables[0].operands[1].owner.value.data.data)
    assert quantized().model.count(stored) == 1


@pytest.mark.parametrize("form", ["pairs", "variables"])
@pytest.mark.parametrize(("state_type", "most"), [("int8", 0.01), ("int16", 1e-6)])
def test_the_cache_alone(form, state_type, most):
    result = quantized(form, state_type=state_type)
    assert not weight_params(result.model)
    assert {state.type for state in result.summary.states} == {state_type}
    assert 0 < divergence(transformer(**FORMS[form]), result.model) < most


def test_a_cache_in_variables_gains_from_evened_channels():
    plain = quantized("variables", state_type="int8", without=frozenset({"equalize"}))
    evened, original = quantized("variables", state_type="int8"), transformer(as_variables=True)
    assert divergence(original, evened.model) < 0.5 * divergence(original, plain.model)


def test_the_cache_can_move_into_variables():
    result = quantized(state_as_variables=True)
    assert {(state.kind, state.type) for state in result.summary.states} == {("variable", "int8")}
    assert divergence(transformer(), result.model) < 0.01


def test_the_cache_and_then_the_weights():
    both = quantize(quantized(state_type="int8").model, activations="dynamic")
    assert weight_params(both.model) and {port.type for port in both.summary.ports if port.name in CACHES} == {"int8"}
    assert divergence(transformer(), both.model) < 0.02


def test_the_weights_and_then_the_cache():
    first = quantize(transformer(), activations="dynamic").model
    both = quantize(first, tokens(), state_type="int8")
    assert len(weight_params(both.model)) == len(weight_params(first))
    assert divergence(first, both.model) < 0.01


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_calibration_halves_the_error_of_rounding_to_nearest(weights):
    options = {"activations": "dynamic", "weights": weights, "metric_target": 10}
    nearest, calibrated = quantized(effort="low", **options), quantized(**options)
    assert divergence(transformer(), calibrated.model) < 0.5 * divergence(transformer(), nearest.model)
    on_litert = divergence(transformer(), calibrated.model, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert on_litert == pytest.approx(divergence(transformer(), calibrated.model), rel=0.3)
    assert {bool(params.blocks) for params in weight_params(calibrated.model)} == {weights == "int4"}


def test_a_budget_is_met_and_spent_where_it_counts():
    narrow, wide = quantized(weights="int4"), quantized()
    budget = (len(narrow.model) + len(wide.model)) // 2
    result = quantized(max_size=budget)
    assert 0.95 * budget < len(result.model) <= budget
    assert divergence(transformer(), result.model) < 0.5 * divergence(transformer(), narrow.model)
    decode = next(f for f in read_model(result.model).ops if interface.signature_keys(f) == ("decode",))
    layers = [
        params
        for found in decode.walk()
        if isinstance(found, FullyConnectedOp) and (params := params_of(found.filter.type))
    ]
    assert [params.storage.bits for params in layers[-3:]] == [4, 4, 8]


def test_a_budget_that_int8_meets_keeps_int8():
    assert list(quantized(max_size=10**6).summary.weights) == ["int8"]


def test_the_result_does_not_depend_on_the_cores(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert quantize(transformer(), tokens(), weights="int4").model == quantized(weights="int4").model


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (tokens(), {"weights": "int4", "metric_target": 1e-4}, "try --weights int8, or accept that with --metric-t"),
        (tokens(), {"max_size": 1000}, "the weights alone take .* allow more"),
        (tokens(), {"max_size": 45_000}, "the smallest model takes"),
        (tokens(), {"max_size": 60_000, "weights": "int8"}, "leave out --weights"),
        (tokens(), {"activations": "int8"}, "use --activations dynamic --state-type int8"),
        (tokens(), {"target": "micro"}, "use --activations dynamic --state-type int8"),
        (tokens(), {"state_type": "int4"}, "use one of int8, int16, float32"),
        (tokens(6), {}, "256 must be held out"),
        (tokens() + 1, {}, f"there is a token {VOCABULARY}"),
        (tokens() / 2, {}, "tokens are integers"),
        (tokens(0), {}, "no tokens"),
        (["some text"], {}, "tokenizer.json"),
        (None, {"state_type": "int8"}, "give --data"),
    ],
)
def test_refusals_write_nothing(data, options, message, tmp_path):
    with pytest.raises(QoptError, match=message):
        quantize(transformer(), data, tmp_path / "out.tflite", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shape", [(-1,), (4, -1), (-1, 6)], ids=["one stream", "long", "shorter than a prefill"])
def test_sequences_of_any_length(shape):
    result = quantize(transformer(), tokens().reshape(shape).astype(np.uint16))
    assert result.summary.tokens.tokens >= 256 and result.summary.tokens.first_position == PREFILL
    assert divergence(transformer(), result.model) < 0.01


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The model, a tokenizer that starts each text with token 0, and a text."""
    start, text = ({kind: {"id": name, "type_id": 0}} for kind, name in (("SpecialToken", "w0"), ("Sequence", "A")))
    specials = {"w0": {"id": "w0", "ids": [0], "tokens": ["w0"]}}
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": specials,
        },
        "model": {"type": "WordLevel", "vocab": {f"w{at}": at for at in range(VOCABULARY)}, "unk_token": "w1"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "lm.tflite").write_bytes(transformer())
    (tmp_path / "text.txt").write_text("\n".join(" ".join(f"w{token}" for token in row) for row in tokens()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_text_reads_the_same_as_people_save_it(folder):
    (folder / "windows.txt").write_bytes(b"\xef\xbb\xbf" + (folder / "text.txt").read_bytes().replace(b"\n", b"\r\n"))
    for name in ("text.txt", "windows.txt"):
        [sequence], start = read_tokens(name, folder / "tokenizer.json", VOCABULARY)
        assert sequence.tolist() == tokens().ravel().tolist() and start.tolist() == [0]
    (folder / "latin.txt").write_bytes(b"caf\xe9")
    with pytest.raises(QoptError, match="save it as UTF-8"):
        read_tokens("latin.txt", folder / "tokenizer.json", VOCABULARY)
    with pytest.raises(QoptError, match=r"not a tokenizer\.json"):
        read_tokens("text.txt", folder / "text.txt", VOCABULARY)


def test_the_commands_from_text_to_generation(folder, capsys, monkeypatch):
    quantize_tool.run(["lm.tflite", "--data", "text.txt", "--max-size", "0.5MB", "-o", "out.tflite"])
    printed = capsys.readouterr().out
    assert "top-1 agreement" in printed and "held-out tokens" in printed and "4 of int8" in printed
    compare_tool.run(["lm.tflite", "out.tflite", "--data", "text.txt", "--html", "page.html"])
    assert "feed_forward_1" in capsys.readouterr().out and "Next token" in (folder / "page.html").read_text()
    texts = []
    for name in ("lm.tflite", "out.tflite"):
        monkeypatch.setattr("sys.argv", ["generate.py", name, "tokenizer.json", "w5 w6 w7"])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / "generate.py"), run_name="__main__")
        texts.append(capsys.readouterr().out.split())
    assert len(texts[0]) > 10 and texts[0][:5] == texts[1][:5]


@pytest.mark.parametrize("form", FORMS)
def test_comparing_agrees_with_a_plain_run(form):
    original, other, data = transformer(**FORMS[form]), quantized(form, weights="int4").model, tokens(4, seed=1)
    report = compare(original, other, data, metric="kl", metric_target=1e-5)
    assert report.tokens.kl == pytest.approx(divergence(original, other, data), rel=0.02)
    assert report.tokens.tokens == sum(span.tokens for span in report.positions) == 4 * (CONTEXT - PREFILL)
    assert (report.positions[0].first_position, report.positions[-1].last_position) == (PREFILL, CONTEXT - 1)
    layers = {depth.full_name: depth.sqnr_db for depth in report.depths}
    assert list(layers)[:5] == ["embedding", "attention_0", "feed_forward_0", "attention_1", "feed_forward_1"]
    assert all(10 < sqnr < 40 for sqnr in layers.values())
    assert not report.metric.target_met


def test_a_model_compared_with_itself_is_exact():
    report = compare(transformer(), transformer(), tokens(2))
    assert report.tokens.kl < 1e-6 and report.tokens.top1 == 1 and report.sqnr_db > 100


def test_comparing_different_models_is_refused():
    with pytest.raises(QoptError, match="the models differ in signature"):
        compare(transformer(mask=None), transformer(), tokens(2))


def test_a_model_too_large_to_search_is_refused_at_once():
    large = model(function(lambda x: (x + x.swapaxes(0, 1)).apply("tanh").reduce("mean", 0), {"x": (8192, 1)}))
    with pytest.raises(QoptError, match="use --activations dynamic, or insist"):
        quantize(large, normal(8, 8192, 1))


def encoder_and_decoder():
    def encode(features):
        for seed in range(3):
            features = features + features.dense(weights(64, 64, seed=seed)).apply("tanh")
        return {"memory": features}

    def step(memory, x, h):
        hidden = (x.dense(weights(64, 64, seed=4)) + h.dense(weights(64, 64, seed=5))).apply("tanh")
        hidden = op("logistic", hidden.dense(weights(64, 64, seed=6)))
        return {"h_next": hidden, "y": (hidden + memory.reduce("mean", 0)).dense(weights(32, 64, seed=7))}

    shapes = {"memory": (8, 64), "x": (1, 64), "h": (1, 64)}
    return model(function(encode, {"features": (8, 64)}, "encode"), function(step, shapes, "step"))


def drive(session, example):
    memory = session.run("encode", features=example[:8])["memory"]
    for x in example[8:]:
        session.run("step", memory=memory, x=x[None])


@pytest.mark.parametrize("options", [{}, {"max_size": 42_000}])
def test_a_driver_for_an_encoder_and_a_decoder(options):
    original, driving = encoder_and_decoder(), {"driver": drive, "state": {"h": "h_next"}}
    result = quantize(original, iter(normal(24, 20, 64)), **driving, **options)
    assert [(state.name, state.type) for state in result.summary.states] == [("h", "int8")]
    assert len(result.model) <= options.get("max_size", len(original) / 2)
    report = compare(original, result.model, normal(8, 20, 64, seed=1), **driving)
    assert report.sqnr_db == pytest.approx(result.summary.sqnr_db, abs=1.5)
    assert report.sqnr_db > (20 if options else 35)


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        (lambda session, x: session.run("encoder", features=x), "no signature 'encoder'.*'encode'"),
        (lambda session, x: session.run("encode", feature=x), "no input 'feature'"),
        (lambda session, x: session.run("encode"), "'features' of 'encode' has no value"),
        (lambda session, x: session.run("encode", features=x[1:]), r"is \[8, 64\], but is given \[7, 64\]"),
        (lambda session, x: session.run("encode", features=x * np.nan), "is given NaN"),
        (lambda session, x: session.run("encode", features="text"), "holds float32"),
        (lambda session, x: None, "nothing to judge"),
    ],
)
def test_a_driver_at_fault(driver, message):
    with pytest.raises(QoptError, match=message):
        quantize(encoder_and_decoder(), normal(4, 8, 64), driver=driver)
