"""What a look-up table rounds is an error of activations, as it is for the op that the table stands for."""

import pytest
from small_models import FRAME, function, model, random

from qopt.api import compare, quantize

DATA = random(4, 200, 1, 4)


@pytest.mark.parametrize("name", ["logistic", "tanh", "sin", "exp"])
def test_a_model_with_no_weights_blames_none(name):
    wide = "tensor<1x256xf32>"
    body = f"""
      %times = arith.constant dense<[1, 64]> : tensor<2xi32>
      %many = "tfl.tile"(%x:, %times) : ({FRAME}, tensor<2xi32>) -> {wide}
      %y = "tfl.{name}"(%many) : ({wide}) -> {wide} loc("function")
      return %y : {wide}"""
    original = model(function({"x": FRAME}, {"y": wide}, body))
    result = quantize(original, DATA, activations="int8", effort="low", target="cmsis-nn")
    assert name.upper() not in result.summary.operators
    report = compare(original, result.model, DATA)
    assert report.shares["activations"] > 0.85
    assert ("GATHER", "activations") in [(layer.operator, layer.cause) for layer in report.layers]
