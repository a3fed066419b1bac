"""A model keeps to storage ranges that its own types cannot say, or is not written."""

import numpy as np
import pytest
from on_litert import flatbuffer, run_on_litert, run_on_micro

from qopt.api import QoptError, parse, to_text
from qopt.formats.flatbuffer import read_model

X = np.float32([-1e5, -3, 2, 1e5])


def doubled(element):
    return parse(f"""!f = tensor<4xf32>
    !q = tensor<4x!quant.uniform<{element}>>
    func.func @main(%x: !f) -> !f {{
      %q = "tfl.quantize"(%x) <{{qtype = !q}}> : (!f) -> !q
      %s = tfl.add %q, %q {{fused_activation_function = "NONE"}} : !q
      %y = "tfl.dequantize"(%s) : (!q) -> !f
      return %y : !f
    }}""")


@pytest.mark.parametrize(
    ("storage", "low", "high"),
    [("i6", -32, 31), ("i8<-127:127>", -127, 127), ("i8<-5:127>", -5, 127), ("i12", -2048, 2047)],
)
def test_results_are_clamped(storage, low, high):
    module, expected = doubled(f"{storage}:f32, 1.0"), (2 * X).clip(low, high).tolist()
    assert [result.tolist() for (result,) in run_on_litert(module, X)] == [expected, expected]
    assert run_on_micro(module, X).tolist() == expected


def test_an_input_is_clamped_and_not_again_when_it_is_moved():
    module = parse("""!q = tensor<1x2x!quant.uniform<i6:f32, 1.0>>
    func.func @main(%x: !q) -> !q {
      %axis = arith.constant dense<1> : tensor<1xi32>
      %y = "tfl.reverse_v2"(%x, %axis) : (!q, tensor<1xi32>) -> !q
      return %y : !q
    }""")
    assert next(run_on_litert(module, np.int8([[100, -100]])))[0].tolist() == [[-32, 31]]
    assert to_text(read_model(flatbuffer(module))).count("tfl.minimum") == 1


@pytest.mark.parametrize("element", ["i3:f32, 1.0", "i24:f32, 1.0", "i6:f32:0, {1.0, 1.0, 1.0, 2.0}"])
def test_what_cannot_be_clamped_is_refused(element):
    with pytest.raises(QoptError, match="use the whole range of the type"):
        flatbuffer(doubled(element))


def test_a_slice_outside_its_input_is_refused():
    with pytest.raises(QoptError, match=r"'tfl\.slice' op"):
        flatbuffer(
            parse("""func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
              %begin = arith.constant dense<6> : tensor<1xi32>
              %size = arith.constant dense<4> : tensor<1xi32>
              %y = "tfl.slice"(%x, %begin, %size) : (tensor<8xf32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xf32>
              return %y : tensor<4xf32>
            }""")
        )
