"""The ways in which exported language models, and their users' data, differ."""

import os
import re
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest
from graphs import function, model, normal, op, weights
from transformer import CONTEXT, PREFILL, VOCABULARY, divergence, tokens, transformer

from qopt.api import QoptError, compare, load, quantize, run_passes
from qopt.dialects.tfl import QConstOp
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.staging.job import Driving, open_driven_job
from qopt.runtime.tokens import peek, read_tokens
from qopt.search.dynamic import budget

LAYERS, TABLE = 2 * (4 * 64 * 64 + 2 * 128 * 64), VOCABULARY * 64
DESIGNS = {
    "untied, gathered": ({"is_tied": False, "gathers": True}, LAYERS + 2 * TABLE),
    "tied, gathered, with a boolean mask": ({"gathers": True, "mask": "bool"}, LAYERS + TABLE),
    "float16, with biases": ({"has_halves": True, "has_biases": True}, LAYERS + 2 * TABLE),
    "narrow": ({"width": 50}, 2 * (4 * 50 * 50 + 2 * 128 * 50) + VOCABULARY * 50),
    "many prefills": ({"prefills": (4, PREFILL, CONTEXT), "prefill_gives_logits": True}, LAYERS + TABLE),
    "no prefill, no mask": ({"prefills": (), "mask": None}, LAYERS + TABLE),
    "a batch, with shared layers": ({"batch": 2, "shares_layers": True}, LAYERS - 3 * 8192 + TABLE),
    "shifted variables": ({"update": "shift", "mask": None, "as_variables": True}, LAYERS + TABLE),
    "a composite's update": ({"update": "composite", "has_spare_signature": True}, LAYERS + TABLE + 8192),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_every_weight_is_quantized_within_a_budget(name):
    design, count = DESIGNS[name]
    original = transformer(**design)
    limit = len(quantize(original, tokens(), state_type="int8", weights="int8").model) - count // 5
    result = quantize(original, tokens(), state_type="int8", max_size=limit)
    assert sum(result.summary.weights.values()) == count and len(result.summary.weights) > 1
    assert len(result.model) <= limit and {state.type for state in result.summary.states} == {"int8"}
    assert divergence(original, result.model, tokens(2, seed=1)) < 0.04


def test_each_row_of_a_batch_has_its_own_tokens():
    driving = Driving(tokens(), {}, None, None)
    job = open_driven_job(read_model(transformer(batch=2)), driving, 8192, 768)
    firsts = [row.tobytes() for script in job.scripts for row in script[0].inputs["tokens"]]
    assert len(set(firsts)) == len(firsts)
    report = compare(transformer(batch=2), transformer(batch=2), tokens(4))
    assert (report.tokens.tokens, report.tokens.first_position) == (4 * (CONTEXT - PREFILL), PREFILL)


def test_data_that_a_long_prefill_would_use_up_is_decoded():
    assert quantize(transformer(prefills=(40,)), tokens(16)).summary.tokens.tokens >= 256


def test_the_size_that_a_refusal_names_is_enough():
    with pytest.raises(QoptError, match="the smallest model takes") as refusal:
        quantize(transformer(), tokens(), max_size=45_000)
    least = int(re.search(r"takes ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert len(quantize(transformer(), tokens(), max_size=least).model) <= least


def test_a_budget_holds_where_sizes_are_misjudged(monkeypatch):
    monkeypatch.setattr(budget, "_SLACK", -0.1)
    assert len(quantize(transformer(), tokens(), max_size=105_000).model) <= 105_000


def test_a_float_cache_alone_still_quantizes_the_weights():
    summary = quantize(transformer(), tokens(), state_type="float32").summary
    assert list(summary.weights) == ["int8"] and {state.type for state in summary.states} == {"float32"}


def test_the_calibrated_stage_replays(tmp_path):
    result = quantize(transformer(), tokens(), weights="int4", state_type="int8", dump_ir=tmp_path)
    module = run_passes(load(tmp_path / "1-calibrated.mlir"), "integer-state,compress-weights,separate-accesses")
    assert bytes(export_model(module)) == result.model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin": {"logits": "int16"}}, "choose widths with --weights"),
        ({"operators": ["FULLY_CONNECTED"]}, "the model needs ADD, .* add them to --operators"),
        ({"tokenizer": "absent.json"}, "no such file"),
        ({"driver": "drive"}, "give a function"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_refused(options, message):
    with pytest.raises(QoptError, match=message):
        quantize(transformer(), tokens(), effort="low", **options)


def test_flags_that_change_nothing_are_noted():
    data = {"x": normal(2, 8, 1, 64)}
    original = model(function(lambda x: x.dense(weights(64, 64)), data))
    notes = " ".join(quantize(original, data, state_type="int8", keep_float="absent", io="integer").summary.notes)
    assert all(flag in notes for flag in ("--state-type", "--keep-float", "--io"))


def test_a_model_without_its_embedder_is_refused():
    inputs = {"embeddings": (1, 1, 64), "input_pos": np.zeros((1, 1, 1), np.int32)}
    original = model(function(lambda x, _: {"logits": x.dense(weights(64, 64))}, inputs, "decode"))
    with pytest.raises(QoptError, match="takes embeddings"):
        quantize(original, tokens())


@pytest.mark.parametrize("activations", ["dynamic", "float"])
def test_four_bits_of_an_odd_width(activations):
    original = model(function(lambda x: x.dense(weights(35, 33)).dense(weights(41, 35)), {"x": (1, 33)}, "step"))
    options = {"driver": lambda session, x: session.run("step", x=x), "activations": activations, "weights": "int4"}
    assert quantize(original, normal(64, 1, 33), **options).summary.sqnr_db > 14


def test_float16_weights_and_biases_are_quantized_without_data():
    def compute(x):
        matrix, bias = (x.trace.constant(each, np.float16) for each in (weights(64, 1, 1, 64), normal(64)))
        matrix, bias = (op("dequantize", each, dtype=np.float32) for each in (matrix, bias))
        return op("conv_2d", x, matrix, bias, stride_h=1, stride_w=1, padding="VALID")

    data = {"x": normal(2, 4, 1, 2, 2, 64)}
    result = quantize(original := model(function(compute, data)), activations="dynamic")
    assert any(isinstance(found, QConstOp) for found in read_model(result.model).walk())
    assert compare(original, result.model, data).sqnr_db > 35


ROWS = [row[: 5 + number] for number, row in enumerate(tokens(4))]
LISTS = [row.tolist() for row in ROWS]
PADDED = {"input_ids": tokens(4), "attention_mask": np.arange(CONTEXT) < np.arange(5, 9)[:, None]}
DATA = {
    "lists": lambda: LISTS,
    "a generator": lambda: iter(ROWS),
    "a function": lambda: lambda: iter(ROWS),
    "batches of one": lambda: [row[None] for row in ROWS],
    "columns": lambda: [row[:, None] for row in ROWS],
    "a tokenizer's lists": lambda: {"input_ids": LISTS},
    "a tokenizer's arrays": lambda: PADDED,
    "a data set": lambda: ({"input_ids": row, "labels": row} for row in LISTS),
    "an archive": lambda: np.savez("data.npz", **PADDED) or "data.npz",
}


@pytest.mark.parametrize("form", DATA)
def test_tokens_read_the_same_in_any_form(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    holds_tokens, data = peek(DATA[form]())
    assert holds_tokens and [row.tolist() for row in read_tokens(data, None, VOCABULARY).sequences] == LISTS


def test_an_endless_stream_is_cut_short():
    assert len(read_tokens(peek(cycle(ROWS))[1], None, VOCABULARY).sequences) > 1000


def test_steps_for_inputs_are_not_tokens_and_are_not_used_up():
    steps = [{"tokens": np.zeros((1, 1), int), "input_pos": np.array([at])} for at in range(3)]
    holds_tokens, data = peek(iter(steps))
    assert not holds_tokens and len(list(data)) == 3


def test_the_result_is_the_same_in_every_process(tmp_path):
    (tmp_path / "lm.tflite").write_bytes(transformer())
    np.save(tmp_path / "tokens.npy", tokens())
    command = [sys.executable, "-m", "qopt.tools.quantize", "lm.tflite", "--data=tokens.npy", "--state-type=int8"]
    results = set()
    for seed in "123":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([*command, "--weights=int8", "-o=out.tflite"], cwd=tmp_path, env=environment, check=True)
        results.add((tmp_path / "out.tflite").read_bytes())
    assert len(results) == 1
