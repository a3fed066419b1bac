"""Making and asking tfl ops from Python."""

import inspect
import re
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest
from xdsl.dialects.builtin import StringAttr

from qopt.dialects import tfl
from qopt.dialects.tfl import (
    AddOp,
    ConcatenationOp,
    Conv2DOp,
    SplitOp,
    VarHandleOp,
    builtins,
    interface,
    schema_table,
    stubs,
)
from qopt.dialects.tfl.base import IRDLTflOp
from qopt.dialects.tfl.interface import Port
from qopt.dialects.verify import verify
from qopt.formats.files import to_module

TEXT = """
func.func private @helper() { return }
func.func @serve(%a: tensor<2xf32> {tf_saved_model.index_path = ["first"]}, %b: tensor<2xf32> {other.note})
    -> (tensor<2xf32> {tf_saved_model.index_path = ["out"]})
    attributes {tf.entry_function = {inputs = "a, b", outputs = "y"}, tf_saved_model.exported_names = ["key"]} {
  %0:2 = "tfl.unique"(%b) : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xi32>) loc(fused<"note">["values", "indices"])
  %1 = "tfl.abs"(%0#0) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "tfl.abs"(%1) : (tensor<2xf32>) -> tensor<2xf32> loc("overruled")
  return %2 : tensor<2xf32>
}
"""


def test_build_takes_plain_values_and_fills_in_the_rest():
    (value,) = tfl.ConstOp.of(np.zeros((2, 2), np.float32)).results
    op = tfl.op_class("tfl.fully_connected").build([value] * 3, [value.type], keep_num_dims=True)
    op.verify_()
    assert {name: str(attr) for name, attr in op.properties.items()} == {
        "fused_activation_function": '"NONE"',
        "weights_format": '"DEFAULT"',
        "keep_num_dims": "true",
    }
    assert [op.option(name) for name in ("keep_num_dims", "asymmetric_quantize_inputs", "axis")] == [True, False, None]
    assert op.builtin_name() == "FULLY_CONNECTED"


@pytest.mark.parametrize(
    ("name", "option", "value", "text"),
    [
        ("softmax", "beta", 2, "2.000000e+00 : f32"),
        ("gather", "axis", np.int64(-1), "-1 : i32"),
        ("squeeze", "squeeze_dims", (0, 2), "[0 : i64, 2 : i64]"),
        ("mirror_pad", "mode", "SYMMETRIC", "#tfl<mirror_pad_attr SYMMETRIC>"),
    ],
)
def test_options_take_the_type_that_the_schema_gives(name, option, value, text):
    op = tfl.op_class(f"tfl.{name}").build([], [], **{option: value})
    assert (str(op.properties[option]), op.option(option)) == (text, value)


def test_every_op_has_a_class_to_import():
    assert Conv2DOp is tfl.op_class("tfl.conv_2d")
    for name in tfl.op_names():
        class_name = tfl.op_class(name).__name__
        assert getattr(tfl, class_name).name == name
        assert class_name in dir(tfl)
    assert not hasattr(tfl, "Conv2dOp")


def test_generated_files_are_current():
    if ai_edge_litert.__version__ != schema_table.VERSION:
        pytest.skip("they were written from another release of LiteRT")
    for name, text in {"__init__.pyi": stubs.stub_text(), "schema_table.py": stubs.table_text()}.items():
        assert Path(tfl.__file__).with_name(name).read_text() == text, "run: python -m qopt.dialects.tfl.stubs"


def test_another_release_of_litert_is_asked_for_its_schema(monkeypatch):
    kept = builtins.members("Padding"), builtins.option_fields("Conv2DOptions")
    monkeypatch.setattr(builtins, "_TABLE_IS_CURRENT", False)
    monkeypatch.setattr(builtins, "schema_table", None)
    assert (builtins.members("Padding"), builtins.option_fields("Conv2DOptions")) == kept


def test_parts_have_names():
    a, b, c = (tfl.ConstOp.of(np.zeros(2, np.float32)).output for _ in range(3))
    add = AddOp.build([a, b], [a.type], fused_activation_function="RELU")
    assert (add.lhs, add.rhs, add.output) == (a, b, add.results[0])
    assert add.fused_activation_function == StringAttr("RELU")
    add.rhs, add.fused_activation_function = c, StringAttr("NONE")
    assert (list(add.operands), add.option("fused_activation_function")) == ([a, c], "NONE")
    assert not b.uses and c.get_user_of_unique_use() is add

    assert list(ConcatenationOp.build([a, b, c], [a.type]).values) == [a, b, c]
    split = SplitOp.build([a, b], [a.type] * 2)
    assert (split.value, list(split.outputs)) == (b, list(split.results))
    handle = VarHandleOp.build([], [a.type], shared_name="state")
    assert (handle.container.data, handle.shared_name.data) == ("", "state")


def test_a_property_that_is_left_out_is_none():
    op = tfl.GeluOp.build([], [], approximate=True)
    assert op.approximate.value.data
    op.approximate = None
    assert (op.approximate, op.properties) == (None, {})


@pytest.mark.parametrize("op_class", IRDLTflOp.__subclasses__())
def test_definitions_constrain_only_classes(op_class):
    """The verifier relies on it, to check each mix of classes once."""
    definition = op_class.get_irdl_definition()
    kinds = set(re.findall(r"(\w+)\(", repr([definition.operands, definition.results, definition.properties])))
    assert kinds <= {
        *("OperandDef", "ResultDef", "PropertyDef", "StringAttr", "MessageConstraint"),
        *("RangeLengthConstraint", "RangeOf", "EqIntConstraint", "AnyOf", "BaseAttr"),
    }
    assert "def verify_(" not in inspect.getsource(op_class)


def test_unknown_op():
    with pytest.raises(KeyError):
        tfl.op_class("tfl.nothing")


def test_tensor_names():
    function = interface.main_function(to_module(TEXT, "text"))
    values = [*function.args, *(result for op in function.body.ops for result in op.results)]
    assert list(map(interface.tensor_name, values)) == ["a", "b", "values", "indices", None, "y"]
    assert interface.signature_keys(function) == ("key",)


def test_names_keep_step_with_inputs_and_outputs():
    module = to_module(TEXT, "text")
    function = interface.main_function(module)
    added = interface.add_input(function, function.args[0].type, Port("c,d", ("third",)))
    interface.remove_input(function, 0)
    interface.add_output(function, added, Port("echo", ("again",)))
    interface.remove_output(function, 0)
    verify(module)
    assert [(port.name, port.signature_name(), list(port.attributes)) for port in interface.inputs(function)] == [
        ("b", None, ["other.note"]),
        ("c,d", "third", []),
    ]
    assert interface.outputs(function) == [Port("echo", ("again",))]
    assert list(interface.returned_values(function)) == [added]
