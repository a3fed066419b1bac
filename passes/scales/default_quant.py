"""`-default-quant`: one assumed range for every tensor that has none."""

from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import is_float
from qopt.dialects.traits import Bias
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.cleanup.tidy import is_constant
from qopt.passes.scales.biases import factor_params, float_biases
from qopt.passes.scales.constraints import is_quantizable, is_wrapped
from qopt.passes.support import edit
from qopt.passes.support.tolerance import Tolerance


def _is_covered(op: Operation) -> bool:
    return (is_constant(op) or type(op) is StatsOp or is_quantizable(op)) and not is_wrapped(op)


def _undecided(function: Operation) -> list[SSAValue]:
    ops = [op for op in edit.ops_in(function) if _is_covered(op)]
    values = [*edit.entry_block(function).args, *(result for op in ops for result in op.results)]
    return [value for value in values if is_float(value.type) and not edit.quantized(value)]


def _biased_op(value: SSAValue) -> tuple[Operation, Bias] | None:
    """An op that has `value` for a bias."""
    for use in edit.uses(value):
        if bias := float_biases(use.operation).get(use.index):
            return use.operation, bias
    return None


def _bias_params(op: Operation, bias: Bias) -> QuantParams | None:
    factors = factor_params(op, bias, lambda operand: params_of((edit.dequantized(operand) or operand).type))
    return ranges.bias_params(factors, gain=bias.gain) if factors else None


@dataclass(frozen=True)
class DefaultQuantPass(ModulePass):
    """Gives each float tensor that has no parameters a pair for one 8-bit range, to try a model's speed without data.

    Covers arguments, constants, and the results of statistics and quantizable ops. A bias gets the product of the
    scales of its input and weights, if both have one. Leaves alone a tensor that is quantized already.
    """

    name = "default-quant"
    tolerance = Tolerance(adds_roundings=True)

    default_min: float = field(default=-1.0, metadata={"help": "The least value of the range."})
    default_max: float = field(default=1.0, metadata={"help": "The greatest value of the range."})
    is_signed: bool = field(default=False, metadata={"help": "Use int8 and not uint8."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not 0 < self.default_max - self.default_min <= float(np.finfo(np.float32).max):
            raise QoptError(
                f"-{self.name} got the range {self.default_min} to {self.default_max}; "
                "give a finite default-min below default-max"
            )
        default = ranges.range_params(self.default_min, self.default_max, Storage.of(8, self.is_signed))
        for function in edit.functions(op):
            values = [(value, _biased_op(value)) for value in _undecided(function)]
            for value, biased in sorted(values, key=lambda pair: pair[1] is not None):
                if params := _bias_params(*biased) if biased else default:
                    edit.add_pair(value, params)
