"""`-decompose-hybrid-quantization`: no layer mixes float and quantized tensors."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, with_element_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import Weighted, trait
from qopt.passes.cleanup.tidy import tidy
from qopt.passes.support import edit


def _compute_in_float(op: Operation) -> None:
    for index, operand in enumerate(op.operands):
        if params_of(operand.type):
            dequantize = DequantizeOp.of(operand, op.location)
            edit.insert_before(op, dequantize)
            edit.set_operand(op, index, dequantize.results[0])
    for result in op.results:
        if params_of(result.type):
            quantize = QuantizeOp.of(result, result.type, op.location)
            edit.retype(result, with_element_type(result.type, f32))
            edit.insert_after(op, quantize)
            edit.replace_uses(result, quantize.results[0], but=quantize)


@dataclass(frozen=True)
class DecomposeHybridQuantizationPass(ModulePass):
    """Makes each convolution or fully connected op that has both float and quantized tensors all float.

    Its quantized operands are dequantized and its quantized results quantized, for targets that have no hybrid
    kernels. Leaves alone ops that are all float or all quantized, and other kinds of op.
    """

    name = "decompose-hybrid-quantization"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in edit.functions(op):
            tidy(function)
            for layer in edit.ops_in(function):
                weighted = trait(layer, Weighted)
                has_floats = any(map(is_float, (*layer.operand_types, *layer.result_types)))
                if weighted and weighted.in_converter and has_floats:
                    _compute_in_float(layer)
