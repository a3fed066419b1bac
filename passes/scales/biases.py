"""Which operands of an op are biases, and which tensors their scales come from."""

from collections.abc import Callable
from functools import cache

from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent, is_float
from qopt.dialects.traits import Bias, Recurrent, Weighted
from qopt.numerics.params import QuantParams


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
