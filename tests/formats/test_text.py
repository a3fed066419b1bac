import struct
import subprocess

import numpy as np
import pytest
from xdsl.dialects.builtin import f16, f32, f64

from qopt.api import load, parse, run_passes, to_text
from qopt.dialects.errors import QoptError
from qopt.dialects.floats import float_text
from qopt.dialects.tensors import stored_bytes, to_array
from qopt.formats.text.attribute_parser import MAX_NESTING

SAMPLE = """\
// größe
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %h = "tfl.var_handle"() {shared_name = "состояние"} : () -> tensor<*x!tf_type.resource>
  %y = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("层")
  return %y : tensor<2xf32>
}
"""


def constant(literal, type_):
    return f'%0 = "tfl.pseudo_const"() {{value = dense<{literal}> : {type_}}} : () -> {type_}\n'


def values_of(text):
    return to_array(parse(text).ops.first.properties["value"])


def nested_regions(depth):
    return '"my.op"() ({\n' * depth + '"my.end"() : () -> ()\n' + "}) : () -> ()\n" * depth


@pytest.mark.parametrize(
    ("value", "type_", "text"),
    [
        (0.1, f64, "1.000000e-01"),
        (1 / 3, f64, "0.33333333333333331"),
        (2**-15, f64, "3.0517578125E-5"),
        (100000.5, f32, "100000.5"),
        (1234567.0, f32, "0x4996B438"),
        (float("-inf"), f32, "0xFF800000"),
        (0.0999755859375, f16, "9.997550e-02"),
    ],
)
def test_floats_are_spelled_as_in_mlir(value, type_, text):
    assert float_text(value, type_) == text


@pytest.mark.parametrize(
    ("element", "dtype"), [("f16", "f2"), ("f32", "f4"), ("f64", "f8"), ("i8", "i1"), ("ui64", "u8")]
)
@pytest.mark.parametrize("count", [100, 101])
def test_any_bits_survive_printing(element, dtype, count):
    data = np.random.default_rng(0).bytes(count * np.dtype(dtype).itemsize)
    printed = to_text(parse(constant(f'"0x{data.hex()}"', f"tensor<{count}x{element}>")))
    assert ('"0x' in printed) == (count > 100)
    assert values_of(printed).tobytes() == data


def test_a_splat_holds_one_element():
    value = parse(constant("2.5", "tensor<30000x30000xf32>")).ops.first.properties["value"]
    assert stored_bytes(value) == struct.pack("<f", 2.5)


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        "\ufeff" + SAMPLE,
        SAMPLE.replace(" ", "\t"),
        SAMPLE.rstrip(),
    ],
)
def test_text_as_editors_save_it(tmp_path, saved):
    path = tmp_path / "modèle 模型.mlir"
    path.write_bytes(saved.encode())
    assert to_text(load(path)) == to_text(parse(SAMPLE))


def test_names_stay_text_through_printing():
    handle = next(iter(parse(to_text(parse(SAMPLE))).ops.first.body.ops))
    assert handle.properties["shared_name"].data == "состояние"


def test_other_encodings_are_named_as_the_cause(tmp_path):
    path = tmp_path / "wide.mlir"
    path.write_bytes(SAMPLE.encode("utf-16"))
    with pytest.raises(QoptError, match=r"wide.mlir:1:1: .*save text as UTF-8"):
        load(path)


def test_nesting_up_to_the_limit_works():
    depth = MAX_NESTING - 4
    module = run_passes(parse(f"func.func @f() {{\n{nested_regions(depth)}return\n}}"), "cse,canonicalize")
    assert to_text(module).count("my.op") == depth


@pytest.mark.parametrize(
    "text",
    [
        nested_regions(50_000),
        "module {" * 50_000,
        '"my.op"() {a = ' + "[" * 50_000,
        '"my.op"() : () -> ' + "tuple<" * 1000 + ">" * 1000 + "\n",
        '"my.op"() : () -> () loc(' + '"a"(' * 50_000,
        "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(50_000)),
    ],
    ids=["regions", "modules", "arrays", "types", "locations", "aliases"],
)
def test_deeper_nesting_is_refused(text):
    with pytest.raises(QoptError, match=f"nest at most {MAX_NESTING} deep"):
        parse(text)


def test_aliases_that_double_at_each_step_are_refused():
    with pytest.raises(QoptError, match="spell out to over 4 MiB"):
        parse("#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)))


def test_a_long_call_stack_defined_after_its_use():
    stack = '#l0 = loc("f":1:1)\n' + "".join(f"#l{n + 1} = loc(callsite(#l0 at #l{n}))\n" for n in range(200))
    assert to_text(parse('"my.op"() : () -> () loc(#l200)\n' + stack), debuginfo=True).count("callsite") == 200


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("1 : i99999999999", "1 to 64 bits"),
        ("9" * 5000, "too long"),
        (f"tensor<{2**63}xf32>", "does not fit 64 bits"),
        ("dense<1> : tensor<1x!quant.uniform<i8:f32, 1.0>>", "numbers need an integer or float type"),
        ("dense 1", "expected a literal between"),
        ("#my.attr<(", "unbalanced|never closed"),
    ],
    ids=range(6),
)
def test_values_that_cannot_be_held(value, message):
    with pytest.raises(QoptError, match=message):
        parse(f'"my.op"() {{a = {value}}} : () -> ()')


def test_a_long_chain_needs_no_recursion():
    chain = "".join(f'%{n + 1} = "tfl.abs"(%{n}) : (tensor<f32>) -> tensor<f32>\n' for n in range(5000))
    module = parse(f"func.func @f(%0: tensor<f32>) {{\n{chain}return\n}}")
    assert to_text(module).count("tfl.abs") == 5000
    assert "tfl.abs" not in to_text(run_passes(module, "canonicalize"))


def test_what_the_reference_prints_is_printed_the_same(shared):
    random = np.random.default_rng(1)
    text = "".join(path.read_text() for path in sorted((shared / "conformance").glob("core/post-quantize.mlir")))
    for index in range(30):
        element, size = [("f16", 2), ("f32", 4), ("f64", 8)][index % 3]
        text += f'%c{index} = arith.constant dense<"0x{random.bytes(100 * size).hex()}"> : tensor<100x{element}>\n'
    run = subprocess.run([shared / "tools/reference-opt"], input=text, capture_output=True, text=True, check=True)
    assert to_text(parse(text)) == run.stdout


def test_a_bad_number_in_a_borrowed_dialect_is_placed():
    with pytest.raises(QoptError, match=r"f:1:13: .*out of range"):
        parse("pdl.pattern : benefit(2147483648) {}", "f")
