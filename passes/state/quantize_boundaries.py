"""`-quantize-boundaries`: quantized values stay quantized on their way through loops, branches and calls."""

from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.flow import entry_functions, find_flows
from qopt.passes.analysis.partition import Partition
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.state.ends import receive_as, send_as
from qopt.passes.support import edit
from qopt.passes.support.tolerance import Tolerance


def _hint(end: SSAValue | Use) -> QuantParams | None:
    """The parameters to which a received value is quantized, or from which a sent one was dequantized."""
    neighbour = quantized_source(edit.value_of(end)) if isinstance(end, Use) else edit.quantized(end)
    return neighbour and params_of(neighbour.type)


@dataclass(frozen=True)
class QuantizeBoundariesPass(ModulePass):
    """Gives each value that a loop carries, a branch yields or a call passes one quantized type at all of its ends.

    Expects a quantize op as the only user where the value is received, or else a dequantize op where it is sent; the
    first of those gives the type. Every end converts to or from what its neighbours expect, and `-quantize` then fuses
    those conversions. Leaves alone a value that has no such op.
    """

    name = "quantize-boundaries"
    tolerance = Tolerance(moves_roundings=True)

    entries: bool = field(default=False, metadata={"help": "Treat the model's own inputs and outputs likewise."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ends = Partition[SSAValue | Use]()
        for use, receivers in find_flows(op).items():
            if is_float(receivers[0].type):
                ends.join(*receivers, use)
        if self.entries:
            for function in entry_functions(op):
                for end in (*function.args, *edit.operand_uses(cast(Operation, function.body.block.last_op))):
                    ends.join(end)

        choices = [(part, next(filter(None, map(_hint, part)), None)) for part in ends.parts()]
        chosen = [(end, params) for part, params in choices if params for end in part]
        for end, params in chosen:
            if not isinstance(end, Use):
                receive_as(end, params)
        for end, params in chosen:
            if isinstance(end, Use):
                send_as(end, params)
        for function in edit.functions(op):
            edit.update_signature(function)
