import html
import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from on_litert import constant
from small_models import FRAME, HANDLE, PLAIN, dense, function, model, paired, random, run, with_variable

from qopt.api import compare, parse, quantize
from qopt.compare.names import readable
from qopt.dialects.errors import QoptError
from qopt.tools import compare as tool

DATA = random(4, 50, 1, 4)
needs_micro = pytest.mark.skipif(not find_spec("tflite_micro"), reason="no TFLite Micro")


def integers(scale, zero_point=0, storage="i8"):
    return f"tensor<1x4x!quant.uniform<{storage}:f32, {scale}:{zero_point}>>"


def decibels(wanted, got):
    return pytest.approx(10 * np.log10(np.sum(wanted**2) / np.sum((got - wanted) ** 2)), abs=0.02)


def accumulator(x=FRAME, taken=FRAME, given=FRAME, names=("x", "h", "y", "next")):
    """next = y = x + h"""
    body = f"""
      %sum = "tfl.add"(%{names[0]}:, %{names[1]}:) {PLAIN} : ({x}, {taken}) -> {given}
      %y = "tfl.dequantize"(%sum) : ({given}) -> {FRAME}
      return %y, %sum : {FRAME}, {given}"""
    if given == FRAME:
        body = re.sub(
            '%y = "tfl.dequantize".*', f'%y = "tfl.maximum"(%sum, %sum) : ({FRAME}, {FRAME}) -> {FRAME}', body
        )
    return model(function({names[0]: x, names[1]: taken}, {names[2]: FRAME, names[3]: given}, body))


def roundings(scales):
    """A chain of layers that each round to a scale and negate."""
    body, last = "", "%x:"
    for number, scale in enumerate(scales):
        stored = integers(scale, storage="i16")
        body += f"""
          %q{number} = "tfl.quantize"({last}) <{{qtype = {stored}}}> : ({FRAME}) -> {stored} loc("layer{number}")
          %d{number} = "tfl.dequantize"(%q{number}) : ({stored}) -> {FRAME}
          %n{number} = "tfl.neg"(%d{number}) : ({FRAME}) -> {FRAME}"""
        last = f"%n{number}"
    return model(function({"x": FRAME}, {"y": FRAME}, f"{body}\nreturn {last} : {FRAME}"))


def stateless(body, result=FRAME, given=FRAME):
    return model(function({"x": given}, {"y": result}, f"{body}\nreturn %y : {result}"))


IDENTITY = stateless(f'%y = "tfl.maximum"(%x:, %x:) : ({FRAME}, {FRAME}) -> {FRAME}')


def quantized(original, data=DATA, **options):
    return quantize(original, data, **{"activations": "int8", "effort": "low"} | options).model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "float.tflite").write_bytes(original := model(with_variable()))
    (folder / "quantized.tflite").write_bytes(quantized(original))
    np.savez(folder / "test.npz", x=DATA)
    return folder


ARGUMENTS = "float.tflite", "quantized.tflite", "--data", "test.npz"


@pytest.mark.parametrize("runtime", ["xnnpack", "builtin", pytest.param("micro", marks=needs_micro)])
def test_figures_of_an_accumulator_that_saturates(runtime):
    data = np.full((2, 200, 1, 4), 0.125, np.float32)
    stored = integers(0.125)
    report = compare(accumulator(), accumulator(stored, stored, stored), data, state={"h": "next"}, runtime=runtime)
    wanted = np.arange(1, 201) / 8
    got = np.minimum(wanted, 127 / 8)
    [output], [state] = report.outputs, report.states
    assert (report.sequences, report.steps, output.name, output.max_error) == (2, 400, "y", 73 / 8)
    assert report.sqnr_db == output.sqnr_db == state.sqnr_db == decibels(wanted, got)
    assert (state.saturated_share, state.levels_used, state.levels) == (74 / 200, 127, 256)
    assert (state.range, state.gains_fitted) == ((-16, 127 / 8), False)
    assert sum(state.histogram.quantized) == sum(state.histogram.original) == 1600
    first, last = report.over_time[0], report.over_time[-1]
    assert (first.sqnr_db, last.first_step, last.last_step) == (200, 196, 199)
    assert last.sqnr_db == decibels(wanted[196:], got[196:])
    assert [(layer.operator, layer.share) for layer in report.layers] == [("ADD", 1)]


def test_renamed_ports_and_ends_that_differ():
    data = np.full((20, 1, 4), 0.5, np.float32)
    other = accumulator(integers(0.5), integers(0.25, -100), integers(0.125, 3), names="abcd")
    report = compare(accumulator(), other, {"x": data}, state={"h": "next"})
    assert report.sqnr_db == 200
    assert any("cannot just copy its bytes" in note for note in report.notes)


def test_a_model_against_itself_is_exact():
    original = model(with_variable())
    report = compare(original, original, DATA)
    assert not report.layers
    assert [(state.type, state.sqnr_db, state.range) for state in report.states] == [("float32", 200, None)]


@pytest.mark.parametrize("layers", [6, 300])
def test_the_coarsest_layers_come_first(layers):
    scales = list(np.linspace(0.001, 0.002, layers))
    scales[layers // 3], scales[-2] = 0.21, 0.1
    report = compare(IDENTITY, roundings(scales), DATA)
    assert [layer.name for layer in report.layers[:2]] == [f"layer{layers // 3}", f"layer{layers - 2}"]
    assert report.layers[0].sqnr_db == decibels(DATA, np.round(DATA / 0.21) * 0.21)
    assert report.layers[0].share == pytest.approx(0.21**2 / np.square(scales).sum(), abs=0.1)


@pytest.mark.parametrize(
    "options",
    [{}, {"io": "float32"}, {"io": "uint8"}, {"state_as_variables": True}, {"activations": "int16"}],
    ids=str,
)
def test_agrees_with_the_quantizer(options):
    original = model(paired())
    result = quantize(original, {"x": DATA}, **{"activations": "int8", "effort": "low"} | options)
    report = compare(original, result.model, {"x": DATA})
    [state] = report.states
    assert report.sqnr_db == pytest.approx(result.summary.sqnr_db, abs=1)
    assert (state.name, state.type) == (result.summary.states[0].name, result.summary.states[0].type)
    assert state.sqnr_db > 30 and not state.gains_fitted
    assert sum(layer.share for layer in report.layers) > 0.75


def test_dynamic_range_blames_the_layer_with_an_outlier():
    spiky = random(64, 64, seed=3)
    spiky[:, 0] = 100
    data = random(40, 1, 64) * (np.arange(64) > 0)
    wide = "tensor<1x64xf32>"
    original = stateless(dense("spiky", "%x:", spiky) + dense("y", "%spiky", random(64, 64, seed=4)), wide, wide)
    worst = compare(original, quantize(original, activations="dynamic").model, data).layers[0]
    assert (worst.name, worst.cause, worst.type) == ("net/spiky/MatMul", "weights", "int8")
    assert worst.full_name == "net/spiky/MatMul;net/spiky/BiasAdd"


def delay(gains):
    """y is x of the step before, which is kept under gains."""
    gains = np.array(gains, np.float32)
    return model(
        function(
            {"x": FRAME},
            {"y": "tensor<1x4xf32>"},
            f"""
      %handle = "tfl.var_handle"() <{{shared_name = "last"}}> : () -> {HANDLE}
      %old = "tfl.read_variable"(%handle) : ({HANDLE}) -> {FRAME}
      {dense("y", "%old", np.diag(1 / gains))} {dense("new", "%x:", np.diag(gains))}
      "tfl.assign_variable"(%handle, %new) : ({HANDLE}, {FRAME}) -> ()
      return %y : {FRAME}""",
        )
    )


def test_a_state_under_gains_is_fitted_and_marked():
    original = delay([1, 1, 1, 1])
    report = compare(original, quantized(delay([1, 2, 3, 2])), DATA)
    [state] = report.states
    assert state.gains_fitted and state.unfitted_sqnr_db < 0 and state.sqnr_db > 30
    assert "(fitted)" in str(report)
    assert not compare(original, quantized(original), DATA).states[0].gains_fitted


def test_fitting_does_not_hide_clipping():
    [state] = compare(delay([1, 1, 1, 1]), quantized(delay([2, 2, 2, 2]), DATA / 10), DATA).states
    assert state.sqnr_db < 6 and state.saturated_share > 0.5


def test_two_signatures():
    original = model(with_variable("first") + with_variable("second", key="other"))
    data = {"serving_default_x:0": DATA, "other_x:0": DATA[:, :30] / 2}
    report = compare(original, quantized(original, data), data)
    assert [output.over_time[-1].last_step for output in report.outputs] == [79, 29]  # The shorter runs first.
    assert [state.name for state in report.states] == ["first", "second"]
    assert all(25 < part.sqnr_db < 60 for part in (*report.outputs, *report.states))


def test_layers_within_a_loop():
    count, carried = "tensor<i32>", f"tensor<i32>, {FRAME}"
    original = stateless(f"""
      %zero = arith.constant dense<0> : {count}
      %i, %y = "tfl.while"(%zero, %x:) ({{
      ^bb0(%n: {count}, %v: {FRAME}):
        %three = arith.constant dense<3> : {count}
        %more = "tfl.less"(%n, %three) : ({count}, {count}) -> tensor<i1>
        "tfl.yield"(%more) : (tensor<i1>) -> ()
      }}, {{
      ^bb0(%n: {count}, %v: {FRAME}):
        %one = arith.constant dense<1> : {count}
        %m = "tfl.add"(%n, %one) {PLAIN} : ({count}, {count}) -> {count}
        {dense("inner", "%v", random(4, 4) / 2)}
        "tfl.yield"(%m, %inner) : ({carried}) -> ()
      }}) : ({carried}) -> ({carried})""")
    assert "CONV_2D" in [layer.operator for layer in compare(original, quantized(original), DATA).layers[:2]]


def test_fused_lstm_state():
    sequence, zeros = "tensor<1x3x4xf32>", np.zeros((1, 4), np.float32)
    operands = ["%x:", *(f"%w{n}" for n in range(8)), *["%no"] * 3, *["%b"] * 4, "%no", "%no", "%h", "%c", *["%no"] * 4]
    types = {"%x": sequence, "%w": "tensor<4x4xf32>", "%n": "none", "%b": "tensor<4xf32>", "%h": FRAME, "%c": FRAME}
    body = "".join(constant(f"w{n}", random(4, 4, seed=n) / 2) for n in range(8)) + constant("b", zeros[0])
    body += "".join(f'{constant(name, zeros).strip()} loc("{name}")\n' for name in "hc")
    body += f"""
      %no = "tfl.no_value"() <{{value}}> : () -> none
      %y = "tfl.unidirectional_sequence_lstm"({", ".join(operands)})
          <{{fused_activation_function = "TANH", time_major = false}}>
          : ({", ".join(types[operand[:2]] for operand in operands)}) -> {sequence}"""
    original, data = stateless(body, sequence, sequence), random(4, 10, 1, 3, 4)
    report = compare(original, quantized(original, data, target="litert"), data)
    assert [(state.name, state.type) for state in report.states] == [("h", "int8"), ("c", "int16")]
    assert all(20 < state.sqnr_db < 60 for state in report.states) and report.layers


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_a_look_up_table_has_a_twin(width):
    original, data = stateless(f'%y = "tfl.log"(%x:) : ({FRAME}) -> {FRAME}'), np.abs(DATA) + 0.5
    report = compare(original, quantized(original, data, activations=width), data)
    assert report.shares and not any("could not" in note for note in report.notes)


def test_an_integer_output_counts_mismatches():
    def classifier(operation):
        body = f"""%axis = arith.constant dense<1> : tensor<i32>
          %z = "tfl.{operation}"(%x:) : ({FRAME}) -> {FRAME}
          %y = "tfl.arg_max"(%z, %axis) : ({FRAME}, tensor<i32>) -> tensor<1xi32>"""
        return stateless(body, "tensor<1xi32>")

    [output] = compare(classifier("neg"), classifier("abs"), DATA).outputs
    assert output.mismatch_share == np.mean(DATA.argmin(-1) != abs(DATA).argmax(-1))


def test_nan_fails_any_gate_or_else_names_the_step():
    root = stateless(f'%y = "tfl.sqrt"(%x:) : ({FRAME}) -> {FRAME}')
    log = stateless(f'%y = "tfl.log"(%x:) : ({FRAME}) -> {FRAME}')
    report = compare(IDENTITY, log, DATA, runtime="builtin")
    assert (report.sqnr_db, report.outputs[0].max_error) == (-200, None)
    json.dumps(report.as_dict(), allow_nan=False)
    data = np.ones((2, 300, 1, 4))
    data[1, 270, 0, 2] = -1
    with pytest.raises(QoptError, match="sequence 1, step 270: the float model gives NaN"):
        compare(log, root, data)


def test_models_that_do_not_belong_together():
    original = model(with_variable())
    with pytest.raises(QoptError, match=r"outputs differ: .*\[1, 2\] against .*\[1, 4\]"):
        compare(original, IDENTITY, DATA)
    with pytest.raises(QoptError, match="inputs differ"):
        compare(original, model(paired()), DATA)
    with pytest.raises(QoptError, match="have 1 and 2 signatures"):
        compare(original, model(with_variable() + with_variable(key="other")), DATA)
    with pytest.raises(QoptError, match="no runtime 'gpu'"):
        compare(original, original, DATA, runtime="gpu")


def test_the_first_model_may_be_quantized():
    plain = parse(with_variable())
    narrow = quantized(model(with_variable()))
    assert compare(narrow, narrow, DATA).sqnr_db == 200
    forward, backward = compare(plain, narrow, DATA), compare(narrow, plain, DATA)
    assert backward.outputs[0].max_error == pytest.approx(forward.outputs[0].max_error, rel=1e-4)
    assert any("first model is quantized" in note for note in backward.notes)


def last_input(element=None):
    """A module that gives its last input."""
    stored = f"tensor<1x4x!quant.uniform<{element}>>" if element else FRAME
    write = f'"tfl.quantize"(%x) <{{qtype = {stored}}}>' if element else '"tfl.round"(%x)'
    return parse(f"""func.func @main(%x: {FRAME}) -> {stored} {{
      %h = "tfl.var_handle"() <{{shared_name = "last"}}> : () -> {HANDLE}
      %last = "tfl.read_variable"(%h) : ({HANDLE}) -> {stored}
      %q = {write} : ({FRAME}) -> {stored}
      "tfl.assign_variable"(%h, %q) : ({HANDLE}, {stored}) -> ()
      return %last : {stored}
    }}""")


@pytest.mark.parametrize(
    ("element", "name", "low", "high"),
    [
        ("i3:f32, 1.0", "int3", -4, 3),
        ("i4:f32, 1.0", "int4", -8, 7),
        ("i6:f32, 1.0", "int6", -32, 31),
        ("i8<-5:5>:f32, 1.0", "int8", -5, 5),
        ("i5:f32:1, {1.0, 1.0, 1.0, 1.0}", "int5", -16, 15),
    ],
)
def test_modules_are_reported_in_their_declared_types(element, name, low, high):
    x = np.rint(DATA * 40)
    report = compare(last_input(), last_input(element), x)
    [state], [output] = report.states, report.outputs
    assert (state.type, output.type, state.range, state.levels) == (name, name, (low, high), high - low + 1)
    assert state.saturated_share == pytest.approx(np.mean((x <= low) | (x >= high)))
    assert report.sqnr_db == decibels(x[:, :-1], x[:, :-1].clip(low, high))
    assert report.shares["activations"] == 1 and name in str(report)


def test_only_ir_is_simulated_and_only_with_no_runtime():
    assert compare(last_input(), last_input("i3:f32, 1.0"), DATA).runtime == "simulation"
    with pytest.raises(QoptError, match="whole range"):
        compare(last_input(), last_input("i3:f32, 1.0"), DATA, runtime="builtin")


def test_readable_names():
    names = {
        "model/a/Relu;model/a/BiasAdd;model/shared/Conv2D": "a/Relu",
        "model/shared/Conv2D;model/b/b/BiasAdd": "b/BiasAdd",
        "model/c/MatMul/ReadVariableOp;StatefulPartitionedCall/model/c/MatMul": "c/MatMul",
        "model/" + "long_scope/" * 2 + "x" * 40 + "/add": ".../" + "x" * 40 + "/add",
        "model/a/a/Relu": "a/Relu #2",
        "StatefulPartitionedCall:0": "StatefulPartitionedCall:0",
        "two\nlines\x1b": r"two\nlines\x1b",
    }
    assert readable(list(names)) == names


def test_the_gate(folder):
    passed = run("compare", *ARGUMENTS, "--min-sqnr", 20, "--json", cwd=folder)
    assert (passed.returncode, passed.stderr) == (0, "")
    sqnr = json.loads(passed.stdout)["sqnr_db"]
    failed = run("compare", *ARGUMENTS, "--min-sqnr", 90, cwd=folder)
    assert failed.returncode == 1 and "memory" in failed.stdout
    assert failed.stderr == f"qopt-compare: error: the signal to error ratio, {sqnr} dB, is below --min-sqnr 90\n"
    with pytest.raises(SystemExit):
        tool.run([*ARGUMENTS, "--min-sqnr", "nan"])


def test_the_page_keeps_names_as_text():
    name = r"_$\\bad{$ <script>&状態"
    original = model(with_variable(name).replace("net/cell/Tanh", name))
    page = compare(original, quantized(original), DATA).as_html("<b>title")
    plots = re.findall("<svg.*?</svg>", page, re.DOTALL)
    assert [html.escape(name.replace(r"\\", "\\")) in plot for plot in plots] == [True] * 3
    assert "<script" not in page and "<b>title" not in page
    assert not re.search(r'src=|href="[^#]|url\([^#]', page)


def test_html_without_matplotlib(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(QoptError, match="`html` extra"):
        tool.run([*ARGUMENTS, "--html", "never.html"])


def test_both_reports_are_written_and_documented(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert tool.run([*ARGUMENTS, "--json", "report.json", "--html", "report.html"]) == 0
    assert capsys.readouterr().out.startswith("signal to error: ")
    assert (folder / "report.html").read_text(encoding="utf-8").count("<svg") == 3
    manual = (Path(__file__).parents[2] / "docs/compare.md").read_text(encoding="utf-8")
    assert all(f"`{key}`" in manual for key in json.loads((folder / "report.json").read_text()))
