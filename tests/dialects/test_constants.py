"""Constants are xDSL's own, and read the same through its accessors as through qopt's."""

import subprocess
import sys

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.parser import Parser
from xdsl.traits import ConstantLike

from qopt.api import load, parse, run_passes, save, to_text
from qopt.dialects import tensors
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import stored_bytes, to_array
from qopt.dialects.tfl import constant_value

CONSTANTS = [
    "dense<2.5> : tensor<2x3xf32>",
    "dense<2.5> : tensor<f16>",
    "dense<2.5> : tensor<200xbf16>",
    "dense<-3> : tensor<4xi4>",
    "dense<7> : tensor<3xindex>",
    "dense<(1.0,2.0)> : tensor<2xcomplex<f32>>",
    'dense<"0x0100"> : tensor<3xi16>',
    "dense<[1, 2]> : tensor<2xi64>",
    "dense<> : tensor<0x2xf32>",
]


@pytest.mark.parametrize("text", CONSTANTS)
def test_a_constant_is_what_xdsl_would_parse(text):
    op, expected = parse(f"%0 = arith.constant {text}").ops.first, Parser(Context(), text).parse_attribute()
    assert type(op) is arith.ConstantOp
    op.verify()
    value = ConstantLike.get_constant_value(op.result)
    assert (len(value), value.get_values(), str(value)) == (len(expected), expected.get_values(), str(expected))
    assert value == expected and expected == value and hash(value) == hash(expected)
    assert DenseIntOrFPElementsAttr(value.type, value.data) == expected


def test_constants_that_passes_and_import_make_are_whole(tmp_path):
    module = parse("""
    !q = tensor<2x3x!quant.uniform<i8:f32, 0.5>>
    func.func @main() -> !q {
      %0 = arith.constant dense<2.0> : tensor<2x3xf32>
      %1 = "tfl.quantize"(%0) <{qtype = !q}> : (tensor<2x3xf32>) -> !q
      return %1 : !q
    }""")
    run_passes(module, "quantize")
    save(module, tmp_path / "model.tflite")
    for each in (module, load(tmp_path / "model.tflite")):
        assert [op.value.get_values() for op in each.walk() if "value" in op.properties] == [(4,) * 6]


def test_a_huge_splat_is_never_written_out(monkeypatch):
    monkeypatch.setattr(tensors._Unwritten, "__bytes__", lambda _: pytest.fail("the splat was written out"))
    huge = "dense<1.5> : tensor<60000x60000xf32>"
    text = f"""func.func @main() {{
      %0 = arith.constant {huge}
      %1 = arith.constant {huge}
      "my.use"(%0, %1) {{also = [{huge}]}} : (tensor<60000x60000xf32>, tensor<60000x60000xf32>) -> ()
      return
    }}"""
    module = parse(text)
    run_passes(module, "canonicalize,cse,prepare-quantize,quantize")
    (value,) = [op.properties["value"] for op in module.walk() if "value" in op.properties]
    assert len(stored_bytes(value)) == 4 and to_array(value)[-1, -1] == np.float32(1.5)
    assert len(value) == 60000**2
    assert "dense<1.500000e+00>" in to_text(module)
    with pytest.raises(QoptError, match="'beta' must be an f32, not this dense"):
        parse(f'%0 = "a.b"() : () -> tensor<f32>\n"tfl.softmax"(%0) {{beta = {huge}}} : (tensor<f32>) -> tensor<f32>')


def test_text_is_read_without_modules_that_it_does_not_need():
    code = "import sys, qopt.api; qopt.api.parse(''); assert 'xdsl.dialects.arith' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_value_narrower_than_its_storage_is_widened():
    type_ = "tensor<2x!quant.uniform<i16:f32, 0.5>>"
    module = parse(f'"tfl.pseudo_qconst"() {{qtype = {type_}, value = dense<[3, -5]> : tensor<2xi8>}} : () -> {type_}')
    assert constant_value(module.ops.first.output).tolist() == [3, -5]
