"""Which operands of an op are biases, and which tensors their scales come from."""

from collections.abc import Callable
from functools import cache

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent, is_float, shape_of
from qopt.dialects.tfl import FullyConnectedOp
from qopt.dialects.traits import Bias, Recurrent, Weighted
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.layers import set_constant

# The int16 kernels keep their sums in int64, but TFLite Micro computes wrongly with a bias much beyond this.
_GREATEST_SUM = 2**41
_LONGEST_NARROW_ROW = 2**16 // 127


@cache
def possible_biases(op_class: type[Operation]) -> tuple[Bias, ...]:
    if recurrent := op_class.get_trait(Recurrent):
        return recurrent.biases
    weighted = op_class.get_trait(Weighted)
    if weighted is None or weighted.bias is None:
        return ()
    return (Bias(weighted.bias, (weighted.input, weighted.weights)),)


def float_biases(op: Operation) -> dict[int, Bias]:
    """By operand, the rule that applies to each bias that is yet to be quantized."""
    found: dict[int, Bias] = {}
    for bias in possible_biases(type(op)):
        if bias.operand not in found and _has_all(op, bias):
            found[bias.operand] = bias
    return found


def factor_params(op: Operation, bias: Bias, of_operand: Callable[[SSAValue], QuantParams | None]) -> list[QuantParams]:
    """The parameters whose scales multiply to that of the bias, or none at all while one is unknown."""
    found = [params_of(op.properties[f]) if isinstance(f, str) else of_operand(op.operands[f]) for f in bias.factors]
    return [] if None in found else list(filter(None, found))


def make_room(
    values: np.ndarray, bias: QuantParams, inputs: QuantParams, weights: QuantParams
) -> tuple[QuantParams, QuantParams]:
    """The parameters of a bias and its weights, coarsened where `values` would overflow the accumulator."""
    accumulator = bias.storage._replace(max=min(bias.storage.max, _GREATEST_SUM))
    return ranges.make_room_for_bias(values, bias._replace(storage=accumulator), inputs.scale, weights)


def with_room_for_bias(values: np.ndarray, inputs: QuantParams, weights: QuantParams) -> QuantParams:
    bias = ranges.bias_params([inputs, weights], bits=64 if inputs.storage.bits == 16 else 32)
    return make_room(values, bias, inputs, weights)[1] if bias else weights


def add_wide_bias(op: Operation) -> None:
    """A 16-bit fully connected kernel sums in the type of its bias, and with none in int32, which long rows outgrow."""
    if type(op) is FullyConnectedOp and is_absent(op.bias):
        shape = shape_of(op.filter.type)
        if shape and shape[-1] > _LONGEST_NARROW_ROW:
            set_constant(op, 2, np.zeros(shape[0]))


def _has_all(op: Operation, bias: Bias) -> bool:
    """Whether the bias is float, and the op has every tensor that its scale comes from."""
    operands = op.operands
    if bias.operand >= len(operands) or not is_float(operands[bias.operand].type):
        return False
    return all(
        factor in op.properties
        if isinstance(factor, str)
        else factor < len(operands) and not is_absent(operands[factor])
        for factor in bias.factors
    )
