"""Whatever a flag or a file holds, a command does its job or gives an error, with no traceback and no warning."""

import codecs
import io
import json
import os
import random
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import small_models
from small_models import model, with_variable
from transformer import VOCABULARY, tokens, transformer

from qopt import api
from qopt.dialects.tfl.sparsity import Dimension, Sparsity, SparsityAttr
from qopt.formats.firmware import firmware_paths
from qopt.passes.pipeline import option_fields
from qopt.passes.registry import built_in_passes
from qopt.runtime.state_names import expand_pattern
from qopt.runtime.tokens import peek, read_tokens
from qopt.targets import find_target
from qopt.targets.processor import Processor
from qopt.tools import compare, opt, quantize, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROUNDS = int(os.environ.get("QOPT_FUZZ_ROUNDS", "150"))
NUMBERS = ["0", "1", "-1", "8", "16", "0.5", "1e-45", "3e38", "1e308", "-1e308", "nan", "inf", "9" * 20, "9" * 5000, ""]
WORDS = ["x", "h", "next", "micro", "ADD", "*", "(", "a{" + "9" * 20 + "}", "é", "\udcff", "=", ",", ":", "a\nb", ""]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("variable.tflite").write_bytes(model(with_variable()))
    np.savez("data.npz", x=small_models.random(2, 12, 1, 4))


def succeeds(tool, *arguments):
    try:
        return tool.run(list(arguments)) == 0
    except api.QoptError:
        return False
    except SystemExit as stop:
        assert stop.code == 2, arguments
        return False


def test_flags():
    rng, outcomes = random.Random(0), set()
    forms = [
        "--port=x=int8:{n}",
        "--port=y=:{n}/{n}",
        "--port={w}={w}:{n}:{n}",
        "--state={w}={w}",
        "--operators=ADD,{w}",
        "--max-size={n}",
        "--max-arena={n}k",
        "--metric=segmental:length={n}",
        "--metric=detections:cutoff={n},window={n}",
        "--metric=kl --target-sqnr={n}",
        "--metric=top1 --metric-target={n}",
        "--keep-float={w}",
    ]
    for form in rng.choices(forms, k=ROUNDS // 5):
        flags = re.sub("{([nw])}", lambda hole: rng.choice(NUMBERS if hole[1] == "n" else WORDS), form).split(" ")
        outcomes.add(succeeds(quantize, "variable.tflite", "--data=data.npz", "--effort=low", "-o=out.tflite", *flags))
    assert outcomes == {True, False}


def test_flags_of_float_activations():
    rng, outcomes = random.Random(0), set()
    Path("lm.tflite").write_bytes(transformer())
    np.save("tokens.npy", tokens(16))
    jobs = [["lm.tflite", "--data=tokens.npy"], ["variable.tflite", "--data=data.npz"], ["variable.tflite"]]
    choices = {
        "--activations": ["dynamic", "float", "int8"],
        "--state-type": ["int8", "int16", "float32"],
        "--weights": ["int8", "int4", "float16", "float32"],
        "--max-size": ["60k", "90k", "1MB", *NUMBERS[:4]],
        "--keep-float": [".", "FULLY", "kv", *WORDS[:8]],
        "--tokenizer": ["lm.tflite", *WORDS[-5:]],
        "--state": ["kv*=kv*", "kv_cache_k_0=kv_cache_v_1", "mask=logits", "*=*"],
        "--metric": ["top1", "sqnr", "segmental", "detections"],
    }
    for _ in range(ROUNDS // 6):
        flags = [f"{flag}={rng.choice(choices[flag])}" for flag in rng.sample(list(choices), 2)]
        flags += rng.choice([[], ["--state-as-variables"]])
        outcomes.add(succeeds(quantize, *rng.choice(jobs), "--effort=low", "-o=out.tflite", *flags))
    assert outcomes == {True, False}


def test_tokens_of_any_form():
    rng, outcomes = random.Random(0), set()
    leaves = [0, 5, -1, 2**70, 0.5, None, "", b"a", True, [], tokens(2), tokens(0), np.int8(3), np.ones((2, 1, 3), int)]
    names = ["input_ids", "attention_mask", "tokens", "other", None]

    def nested(depth):
        parts = [nested(depth - 1) for _ in range(rng.randrange(4))] if depth else []
        named = dict(zip(rng.sample(names, 3), parts, strict=False))
        return rng.choice([rng.choice(leaves), parts, iter(parts), named])

    for _ in range(10 * ROUNDS):
        try:
            outcomes.add(bool(read_tokens(peek([nested(2), nested(1)])[1], None, VOCABULARY).sequences))
        except api.QoptError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_damaged_tokens_and_tokenizers():
    rng, outcomes, whole = random.Random(0), set(), io.BytesIO()
    np.savez(whole, input_ids=tokens(1), attention_mask=np.ones_like(tokens(1)))
    words = {"type": "WordLevel", "vocab": {"a": 0, "b": 1, "c": 2}, "unk_token": "a"}
    tokenizer = json.dumps({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": words}).encode()
    for _ in range(ROUNDS):
        Path("tokens.npz").write_bytes(damaged(rng, whole.getvalue()))
        Path("tokenizer.json").write_bytes(damaged(rng, tokenizer))
        for data in ("tokens.npz", ["a b c d"], ["\udcff"]):
            try:
                outcomes.add(bool(read_tokens(peek(data)[1], Path("tokenizer.json"), VOCABULARY).sequences))
            except api.QoptError:
                outcomes.add(False)
    assert outcomes == {True, False}


def test_options_of_passes():
    rng, outcomes = random.Random(0), set()
    options = [(name, option_fields(found)) for name, found in built_in_passes().items() if option_fields(found)]
    for name, fields in rng.choices(options, k=ROUNDS):
        given = f"{rng.choice(list(fields))}='{rng.choice(NUMBERS + WORDS)}'" + (
            " data=data.npz" if "data" in fields else ""
        )
        outcomes.add(succeeds(opt, "variable.tflite", f"-{name}={given}", "-o", "out.mlir"))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "flags",
    [
        ["--metric=segmental:length=" + "9" * 20],
        ["--metric=detections:window=" + "9" * 20],
        ["--metric=own.py:leaves"],
        ["--state=" + "*" * 30 + "q=" + "*" * 30],
    ],
)
def test_a_comparison_that_cannot_be_made_fails(flags):
    Path("own.py").write_text("def leaves(wanted, got):\n    raise SystemExit(0)\n")
    assert not succeeds(compare, "variable.tflite", "variable.tflite", "--data=data.npz", *flags)


def test_stars_match_as_in_a_regular_expression():
    rng = random.Random(0)
    for _ in range(10 * ROUNDS):
        pattern, name = "".join(rng.choices("ab**", k=rng.randrange(6))), "".join(rng.choices("ab", k=rng.randrange(7)))
        match = re.fullmatch(pattern.replace("*", "(.*)"), name)
        expected = {name: "|".join(match.groups())} if match else {}
        assert expand_pattern(pattern, "|".join("*" * pattern.count("*")), [name]) == expected


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice((1, 2, 4))):
        content[rng.randrange(len(content))] = rng.choice(b"\0\1\2\7\x7f\xff(),'-9")
    return bytes(content)


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize(
    "shape", ["(-1, 1, 4)", "(True, 1, 4)", f"({10**30}, 1, 4)", f"({10**12}, 0, 1, 4)", "{[]: 1}"]
)
def test_headers_of_arrays(shape, column_major):
    header = f"{{'descr': '<f4', 'fortran_order': {column_major}, 'shape': {shape}}}".encode()
    Path("data.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(64))
    assert not succeeds(run, "variable.tflite", "--data=data.npy")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_damaged_archives(compression):
    rng, whole, outcomes = random.Random(compression), io.BytesIO(), []
    with zipfile.ZipFile(whole, "w", compression) as archive, archive.open("x.npy", "w") as member:
        np.save(member, small_models.random(3, 1, 4))
    for _ in range(ROUNDS // 25):
        Path("data.npz").write_bytes(damaged(rng, whole.getvalue()))
        outcomes.append(succeeds(run, "variable.tflite", "--data=data.npz"))
    assert not all(outcomes)


def test_damaged_models_with_sparse_and_blockwise_weights():
    rows, columns = Dimension("DENSE", 2, (), ()), Dimension("SPARSE_CSR", 0, (0, 1, 2), (1, 0))
    layout = SparsityAttr(Sparsity((0, 1, 2), (1,), (rows, columns, rows)))
    whole = model(f"""
    !f = tensor<2x4xf32>
    !q = tensor<2x4x!quant.uniform<i4:f32:{{0:1, 1:2}}, {{{{0.5, 0.25}}, {{1.0, 2.0}}}}>>
    func.func @main() -> (!f, !f) {{
      %sparse = "tfl.pseudo_sparse_const"() {{
        value = dense<0.0> : !f, compressed_data = dense<1.0> : tensor<4xf32>, s_param = {layout}}} : () -> !f
      %dense = "tfl.densify"(%sparse) : (!f) -> !f
      %blocks = "tfl.pseudo_qconst"() {{qtype = !q, value = dense<3> : tensor<2x4xi4>}} : () -> !q
      %real = "tfl.dequantize"(%blocks) : (!q) -> !f
      return %dense, %real : !f, !f
    }}""")
    rng, outcomes = random.Random(0), set()
    for _ in range(ROUNDS):
        Path("in.tflite").write_bytes(damaged(rng, whole))
        outcomes.add(succeeds(opt, "in.tflite", "-restore-floats", "-o", "out.tflite"))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ['a"b.c', "a\\b.cc", "a\nb.h", "a??-.c", "\udcff.c"])
def test_a_name_that_c_cannot_include_is_refused(name):
    with pytest.raises(api.QoptError, match="cannot include"):
        firmware_paths(Path(name))


SAVED = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "both, and blank lines": lambda text: f"\ufeff\n{text}\n \n\t\n".replace("\n", "\r\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_text_reads_the_same_however_it_is_saved(way, capfd):
    sources = {
        "in.mlir": with_variable("mémoire") + "\n",
        "passes.py": "import sys\nprint('''é'''.encode(), file=sys.stderr)\n",
        "metric.py": "def error(wanted, got):\n    return abs(wanted - got).max()  # é\n",
        "figures.json": json.dumps(json.loads(find_target("micro").processors[0].figures.read_bytes()), indent=1),
    }
    results = []
    for encode in (str.encode, SAVED[way]):
        for name, text in sources.items():
            Path(name).write_bytes(encode(text))
        assert succeeds(opt, "in.mlir", "--load=passes.py")
        assert succeeds(compare, "in.mlir", "variable.tflite", "--data=data.npz", "--metric=metric.py:error")
        results.append((capfd.readouterr(), Processor("own", Path("figures.json"))._tables))
    assert results[0] == results[1]


def test_a_model_with_no_output_is_refused():
    source = model("func.func @main(%x: tensor<1x4xf32>) { return }")
    with pytest.raises(api.QoptError, match="no output"):
        api.quantize(source, small_models.random(12, 1, 4))


@pytest.mark.parametrize(
    ("type_", "message"),
    [("3x!quant.uniform<i8:f32, 0.5>", "holds 2 values"), ("2x!quant.uniform<i8:f32, 1.0e308>", "finite in f32")],
)
def test_a_constant_that_has_no_real_values_is_refused(type_, message):
    text = f"""!q = tensor<{type_}>
    func.func @main() -> !q {{
      %c = "tfl.pseudo_qconst"() {{qtype = !q, value = dense<[1, 2]> : tensor<2xi8>}} : () -> !q
      return %c : !q
    }}"""
    with pytest.raises(api.QoptError, match=message):
        api.run_passes(api.parse(text), "simulate-quantization")
