"""Modules that were written by hand or by passes, run on LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from model_files import builtins_of, data_of, export, load, named, start, stateful_model, step, unpack

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import interface
from qopt.formats.flatbuffer import export_model, exporter

ALIASES = """
!v = tensor<2xf32>
!n = tensor<i32>
!b = tensor<i1>
!h = tensor<!tf_type.resource>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
"""


def module(text):
    return ALIASES + text.replace("PLAIN", '{fused_activation_function = "NONE"}')


NESTED = module("""
func.func private @double(%a: !v) -> !v {
  %0 = tfl.add %a, %a PLAIN : !v
  return %0 : !v
}
func.func @main(%x: !v, %limit: !n, %go: !b) -> (!v, !v) {
  %zero = arith.constant dense<0> : !n
  %one = arith.constant dense<1> : !n
  %start = arith.constant dense<0.0> : !v
  %handle = "tfl.var_handle"() {shared_name = "last"} : () -> !h
  %twice = func.call @double(%x) : (!v) -> !v
  %r:2 = "tfl.while"(%zero, %start) ({
  ^bb0(%i: !n, %sum: !v):
    %more = tfl.less(%i, %limit) : (!n, !n) -> !b
    "tfl.yield"(%more) : (!b) -> ()
  }, {
  ^bb0(%i: !n, %sum: !v):
    %term = "tfl.if"(%go) ({
      %0 = func.call @double(%twice) : (!v) -> !v
      "tfl.yield"(%0) : (!v) -> ()
    }, {
      "tfl.yield"(%x) : (!v) -> ()
    }) : (!b) -> !v
    "tfl.assign_variable"(%handle, %sum) : (!h, !v) -> ()
    %next = tfl.add %i, %one PLAIN : !n
    %total = tfl.add %sum, %term PLAIN : !v
    "tfl.yield"(%next, %total) : (!n, !v) -> ()
  }) : (!n, !v) -> (!n, !v)
  %last = "tfl.read_variable"(%handle) : (!h) -> !v
  return %r#1, %last : !v, !v
}
""")


def test_regions_capture_values_and_calls_are_inlined():
    data = export(NESTED)
    assert step(start(data), [1, 2], 3, True) == [[12, 24], [8, 16]]
    assert step(start(data), [1, 2], 2, False) == [[2, 4], [1, 2]]
    made = unpack(data)
    assert len(made.subgraphs) == 5
    assert "VAR_HANDLE" in builtins_of(made, 2)  # TFLite Micro needs it beside the assign.


def test_nested_regions_run_on_micro():
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(export(NESTED), arena_size=1 << 16)
    for index, value in enumerate((np.float32([1, 2]), np.array(3, np.int32), np.array(True))):
        interpreter.set_input(value, index)
    interpreter.invoke()
    assert interpreter.get_output(0).tolist() == [12, 24]


def test_if_with_no_else():
    text = module("""
    func.func @main(%x: !v, %go: !b) -> !v {
      %handle = "tfl.var_handle"() : () -> !h
      %zeros = arith.constant dense<0.0> : !v
      "tfl.assign_variable"(%handle, %zeros) : (!h, !v) -> ()
      "tfl.if"(%go) ({
        "tfl.assign_variable"(%handle, %x) : (!h, !v) -> ()
        "tfl.yield"() : () -> ()
      }, {}) : (!b) -> ()
      %0 = "tfl.read_variable"(%handle) : (!h) -> !v
      return %0 : !v
    }""")
    assert [step(start(export(text)), [1, 2], go) for go in (True, False)] == [[[1, 2]], [[0, 0]]]
    options = unpack(export(text)).subgraphs[0].operators[0].builtinOptions
    assert (options.container, options.sharedName) == (b"", b"")


@pytest.mark.parametrize("source", [NESTED, stateful_model()], ids=["inline", "imported"])
def test_export_says_where_each_value_went(source):
    loaded = load(source)
    exported = export_model(loaded)
    graphs = unpack(bytes(exported)).subgraphs
    blocks = [block for op in loaded.walk() for region in op.regions for block in region.blocks]
    for value in [v for block in blocks for v in (*block.args, *(r for op in block.ops for r in op.results))]:
        subgraph, index = exported.tensors[value]
        assert tuple(graphs[subgraph].tensors[index].shape) == value.type.get_shape()
        assert interface.tensor_name(value) in (None, graphs[subgraph].tensors[index].name.decode())
    assert exported.subgraphs.keys() == set(loaded.ops)
    assert exported.subgraphs[interface.main_function(loaded)] == 0


def test_missing_and_repeated_names_become_unique():
    made = unpack(export(module("""
    func.func @main(%x: !v) -> !v attributes {tf.entry_function = {inputs = "x", outputs = "y"}} {
      %0 = "tfl.abs"(%x) : (!v) -> !v loc("y")
      %1 = "tfl.abs"(%0) : (!v) -> !v loc("y_1")
      %2 = "tfl.abs"(%1) : (!v) -> !v
      %3 = "tfl.abs"(%2) : (!v) -> !v
      %4 = "tfl.abs"(%3) : (!v) -> !v loc("other")
      return %4 : !v
    }""")))  # fmt: skip
    assert [each.name for each in made.subgraphs[0].tensors] == [b"x", b"y_2", b"y_1", b"tfl.abs", b"tfl.abs_1", b"y"]


def test_splats_statistics_and_copies_of_constants():
    made = unpack(export(module("""
    func.func @main(%x: !v) -> !v {
      %a = arith.constant dense<1.5> : !v loc("c")
      %b = "tfl.pseudo_const"() {value = dense<[1.5, 1.5]> : !v} : () -> !v loc("c")
      %0 = "tfl.add_n"(%x, %a, %b) : (!v, !v, !v) -> !v loc("y")
      %1 = "quantfork.stats"(%0) {layerStats = dense<[-1.0, 4.0]> : !v} : (!v) -> !v
      return %1 : !v
    }""")))  # fmt: skip
    assert list(made.subgraphs[0].operators[0].inputs) == [0, 1, 1]
    assert data_of(made, named(made, "c")) == bytes(np.float32([1.5, 1.5]))
    assert (named(made, "y").quantization.min, named(made, "y").quantization.max) == (-1, 4)


def test_ops_that_share_a_constant_do_not_share_state():
    options = '{rank = 1 : i32, fused_activation_function = "RELU"}'
    svdf = f'"tfl.svdf"(%x, %x, %x, %x, %c) {options} : (!v, !v, !v, !v, !v) -> !v'
    text = f"func.func @main(%x: !v) {{ %c = arith.constant dense<0.0> : !v  %0 = {svdf}  %1 = {svdf}"
    text += '%2 = "tfl.abs"(%c) : (!v) -> !v  return }'
    (graph,) = unpack(export(module(text))).subgraphs
    states = {op.inputs[4] for op in graph.operators[:2]}
    assert graph.operators[2].inputs[0] not in states
    assert [(graph.tensors[index].isVariable, graph.tensors[index].buffer) for index in states] == [(True, 0)] * 2


@pytest.mark.parametrize("type_", ["!q", "tensor<?xf32>"])
def test_outputs_that_share_a_value_keep_their_names(type_):
    names = '{tf.entry_function = {inputs = "x", outputs = "y,z,z"}}'
    text = f"func.func @main(%x: !q) -> (!q, !q, !q) attributes {names} {{ return %x, %x, %x : !q, !q, !q }}"
    interpreter = start(export(module(text.replace("!q", type_))))
    interpreter.resize_tensor_input(0, [2])
    interpreter.allocate_tensors()
    assert step(interpreter, [1, 2]) == [[1, 2]] * 3
    assert [port["name"] for port in interpreter.get_output_details()] == ["y", "z", "z"]


@pytest.mark.parametrize(
    ("yielded", "expected"),
    [("%b, %a", [2, 1]), ("%sum, %sum", [12, 12]), ("%sum, %a", [7, 4]), ("%k, %sum", [9, 21]), ("%a, %a", [1, 1])],
)
def test_loop_that_reorders_or_repeats_values(yielded, expected):
    text = module(f"""
    func.func @main(%x: !v, %y: !v) -> (!v, !v) {{
      %zero = arith.constant dense<0> : !n
      %one = arith.constant dense<1> : !n
      %three = arith.constant dense<3> : !n
      %k = arith.constant dense<9.0> : !v
      %r:3 = "tfl.while"(%zero, %x, %y) ({{
      ^bb0(%i: !n, %a: !v, %b: !v):
        %more = tfl.less(%i, %three) : (!n, !n) -> !b
        "tfl.yield"(%more) : (!b) -> ()
      }}, {{
      ^bb0(%i: !n, %a: !v, %b: !v):
        %next = tfl.add %i, %one PLAIN : !n
        %sum = tfl.add %a, %b PLAIN : !v
        "tfl.yield"(%next, {yielded}) : (!n, !v, !v) -> ()
      }}) : (!n, !v, !v) -> (!n, !v, !v)
      return %r#1, %r#2 : !v, !v
    }}""")
    assert step(start(export(text)), [1, 1], [2, 2]) == [[value] * 2 for value in expected]


def test_int16_add_rescales():
    wide = "tensor<2x!quant.uniform<i16:f32, {}>>".format
    text = f"""func.func @main(%a: {wide(1.0)}, %b: {wide(2.0)}) -> {wide(0.5)} {{
      %0 = "tfl.add"(%a, %b) PLAIN : ({wide(1.0)}, {wide(2.0)}) -> {wide(0.5)}
      return %0 : {wide(0.5)}
    }}"""
    assert step(start(export(module(text))), [1, 2], [3, 4]) == [[14, 20]]


def test_calls_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr(exporter, "MAX_INLINED_OPS", 1000)
    calls = [f"func.func private @f{i}() {{ {f'func.call @f{i + 1}() : () -> () ' * 2} return }}" for i in range(60)]
    with pytest.raises(QoptError, match="inlining calls would copy over 1,000 ops"):
        export("\n".join(calls) + "func.func private @f60() { return }")


def main(*lines, arguments="%x: !v, %go: !b", others=""):
    return module(f"func.func @main({arguments}) {{\n{' '.join(lines)}\nreturn }}\n{others}")


def using_constant(op, attributes, type_):
    return main(f'%c = "tfl.{op}"() {{{attributes}}} : () -> {type_}', f'%0 = "tfl.shape"(%c) : ({type_}) -> !n')


def loop(cond, body, inside="!v", result="!v"):
    regions = [f'{{ ^bb0(%a: {inside}): "tfl.yield"({value}) : ({type_}) -> () }}' for value, type_ in (cond, body)]
    return main(f'%0 = "tfl.while"(%x) ({", ".join(regions)}) : (!v) -> {result}')


VAST = "tensor<50000x50000xf32>"
YIELD = '{ "tfl.yield"() : () -> () }'
REFUSED = {
    "has no function to run": "module {}",
    "'other.thing' has no place in a model": main(others='"other.thing"() : () -> ()'),
    "'tf.Foo' has no operator in a model": main('"tf.Foo"() : () -> ()'),
    "'tfl.external_const' has no operator": main('%0 = "tfl.external_const"() : () -> !v'),
    "holds only tensors, not f32": main(arguments="%x: f32"),
    "no tensors of i7": main(arguments="%x: tensor<i7>"),
    "dimensions must be under 2": main(arguments="%x: tensor<4000000000xf32>"),
    "zero point 128 is outside": main(arguments="%x: tensor<!quant.uniform<i8:f32, 1.0:128>>"),
    "stores scales as f32": main(arguments="%x: tensor<!quant.uniform<i8:f32, 1.0e-60>>"),
    "does not fit its field": main(arguments="%x: tensor<!quant.calibrated<f32<0.0:1.0e60>>>"),
    "cannot return `none`": 'func.func @f() -> none { %0 = "tfl.no_value"() : () -> none  return %0 : none }',
    "names 2 inputs, but": 'func.func @f() attributes {tf.entry_function = {inputs = "a,b"}} {return}',
    "tfl.metadata must be a dictionary": "module attributes {tfl.metadata = 1} { func.func @f() { return } }",
    "tfl.metadata must be a string": "module attributes {tfl.metadata = {a = 1}} { func.func @f() { return } }",
    "are dictionaries, not 1": main('%0 = "tfl.abs"(%x) {tfl.operator = 1} : (!v) -> !v'),
    "splat constants would take 10,000,000,000": using_constant("pseudo_const", f"value = dense<0.0> : {VAST}", VAST),
    "holds i32, but its result is stored as f32": using_constant("pseudo_const", "value = dense<1> : !n", "!v"),
    "holds 3 elements, but its result has 2": using_constant(
        "pseudo_const", "value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>", "!v"
    ),
    "must be a dense tensor": using_constant("pseudo_const", "value = sparse<[[0]], [1.0]> : !v", "!v"),
    "has a 'qtype' of f32": main('%0 = "tfl.quantize"(%x) {qtype = !v} : (!v) -> !q'),
    "@init has no body": main('"tfl.call_once"() {session_init_function = "init"} : () -> ()'),
    "no arguments or results, which @main": main('"tfl.call_once"() {session_init_function = "main"} : () -> ()'),
    "calls are recursive": main("func.call @main(%x, %go) : (!v, !b) -> ()"),
    "no branches between blocks": 'func.func @f() { "other.br"()[^next] : () -> ()  ^next: return }',
    "needs one tensor of i1 for a condition": loop(("%a", "!v"), ("%a", "!v")),
    r"has a region that takes \(tensor<i1>\)": loop(("%go", "!b"), ("%x", "!v"), inside="!b"),
    r"yields \(tensor<i1>\) where": loop(("%go", "!b"), ("%go", "!b")),
    r"gives \(tensor<i32>\) where": loop(("%go", "!b"), ("%a", "!v"), result="!n"),
    r"yields \(\) where": main(f'%0 = "tfl.if"(%go) ({YIELD}, {YIELD}) : (!b) -> !v'),
    "has the attribute 'dimension_numbers'": main('%0 = "stablehlo.gather"(%x) {dimension_numbers = 1} : (!v) -> !v'),
    "'decomposition' must be a symbol": main('stablehlo.composite "a.b" {decomposition = 1} : () -> ()'),
    "cannot hold the attribute i32": main(
        'stablehlo.composite "a.b" {decomposition = @main, composite_attributes = {t = i32}} : () -> ()'
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_run_is_refused(message):
    loaded = load(REFUSED[message])
    with pytest.raises(QoptError, match=message):
        export_model(loaded)


def test_numeric_verify_is_a_custom_operator():
    made = unpack(export(main('%0 = "tfl.NumericVerify"(%x, %x) {tolerance = 2.0 : f32} : (!v, !v) -> !v')))
    assert made.operatorCodes[0].customCode == b"NumericVerify"
    settings = flexbuffers.Loads(bytes(made.subgraphs[0].operators[0].customOptions))
    assert settings == {"log_if_failed": False, "tolerance": 2}


def test_equal_zero_points_are_stored_once():
    def size(zero_point):
        scales = ", ".join(f"{1 + i}.0:%d" for i in range(100))
        first, second = (f"tensor<100x!quant.uniform<i8:f32:0, {{{scales % ((z,) * 100)}}}>>" for z in (0, zero_point))
        return len(export(f"func.func @main(%a: {first}, %b: {second}) {{ return }}"))

    assert size(1) - size(0) == pytest.approx(800, abs=32)
