"""Ops that verify, as they do for LiteRT, but that a pass can make no sense of."""

import pytest

from qopt.api import QoptError, parse, run_passes


def int8(shape):
    return f"tensor<{shape}x!quant.uniform<i8:f32, 0.5>>"


def convolution(given, filters, result):
    given, filters, result = map(int8, (given, filters, result))
    return f"""func.func @main(%x: {given}, %w: {filters}, %b: none) -> {result} {{
      %y = "tfl.conv_2d"(%x, %w, %b) <{{fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32,
        stride_w = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32}}>
        : ({given}, {filters}, none) -> {result}
      return %y : {result} }}"""


def svdf(given="1x2", weights="2x2", rank=1):
    given, weights, state = (f"tensor<{shape}xf32>" for shape in (given, weights, "1x4"))
    return f"""func.func @main(%x: {given}, %b: none) -> tensor<1x2xf32> {{
      %w = arith.constant dense<1.0> : {weights}
      %h = "tfl.pseudo_const"() <{{value = dense<0.0> : {state}}}> {{tfl.is_variable}} : () -> {state}
      %y = "tfl.svdf"(%x, %w, %w, %b, %h) <{{fused_activation_function = "RELU", rank = {rank} : i32}}>
        : ({given}, {weights}, {weights}, none, {state}) -> tensor<1x2xf32>
      return %y : tensor<1x2xf32> }}"""


LOG = """!x = tensor<4x!quant.uniform<i16:f32, 0.001:32767>>
!y = tensor<4x!quant.uniform<i16:f32, 0.001>>
func.func @main(%x: !x) -> !y {
  %0 = "tfl.dequantize"(%x) : (!x) -> tensor<4xf32>
  %1 = "tfl.log"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "tfl.quantize"(%1) <{qtype = !y}> : (tensor<4xf32>) -> !y
  return %y : !y
}"""
EXPAND = "expand-for-integer{widths=16}"


@pytest.mark.parametrize(
    ("text", "passes", "message"),
    [
        (convolution("1x2x2x1", "2x1x1x2", "1x2x2x2"), "avoid-forms", "equal groups"),
        (convolution("1x2x2x4", "3x1x1x2", "1x2x2x3"), "avoid-forms", "equal groups"),
        (convolution("1x2x2x4", "2x1x1x2", "1x2x2"), "avoid-forms", "equal groups"),
        (svdf(rank=0), EXPAND, "'rank' that divides its 2 filters"),
        (svdf(weights="4"), EXPAND, "shape \\[4\\] for its operand 'feature_weights'"),
        (svdf(given="2"), EXPAND, "input of rank 2 or 3"),
        (LOG, "lower-to-lookup", "zero point 32767"),
    ],
    ids=lambda value: value[:24],
)
def test_the_error_names_the_fault(text, passes, message):
    module = parse(text)
    with pytest.raises(QoptError, match=message):
        run_passes(module, passes)
