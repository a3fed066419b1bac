"""Making and asking tfl ops from Python."""

import numpy as np
import pytest

from qopt.dialects import tfl
from qopt.dialects.tfl import interface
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
