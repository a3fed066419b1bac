"""`-bias-quantizer`: the scale of a bias follows from those of its input and weights."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import emit
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import shape_of
from qopt.dialects.traits import Bias, Quantizable, Weighted, trait
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams
from qopt.passes.cleanup.tidy import tidy
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.scales.biases import factor_params, float_biases
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.rules import Rules, rules_of
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.trained.pairs import add_propagated_pair, adopt_qdq_pairs


def _source_params(value: SSAValue) -> QuantParams | None:
    source = quantized_source(value)
    return params_of(source.type) if source else None


def _overflows(value: SSAValue, params: QuantParams) -> bool:
    values = float_values(value)
    return values is not None and not np.all(abs(values) <= params.scale_array * params.storage.max)


def _quantize_bias(op: Operation, bias: Bias, rules: Rules) -> None:
    value, factors = op.operands[bias.operand], factor_params(op, bias, _source_params)
    if not factors:
        return
    shape = shape_of(value.type)
    bits = 64 if rules.follow_kernels and factors[0].storage.bits == 16 else 32
    params = ranges.bias_params(factors, max(len(shape or ()) - 1, 0), bits)
    if params is None or params == _source_params(value) or (rules.follow_kernels and not params.fits(shape)):
        return
    if rules.protect_ranges and _overflows(value, params):
        emit("warning", f"the bias of {op.name} overflows {bits} bits, so the op stays float; widen its scales", op)
    else:
        add_propagated_pair(value, params, only_for=op)


@dataclass(frozen=True)
class BiasQuantizerPass(ModulePass):
    """Gives the bias of each layer whose input and weights are dequantized a pair at the product of their scales.

    The bias has 32 bits, or 64 beside a 16-bit input, and each layer gets its own pair. Leaves alone a layer with a
    float input or float weights, and warns of a bias that would overflow.
    """

    name = "bias-quantizer"
    tolerance = Tolerance(moves_roundings=True, adds_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in edit.functions(op):
            adopt_qdq_pairs(function)
            tidy(function)
            for layer in reversed(edit.ops_in(function)):
                if trait(layer, Weighted) and trait(layer, Quantizable):
                    for bias in float_biases(layer).values():
                        _quantize_bias(layer, bias, rules_of(self))
