"""`-lower-to-lookup`: a table for each elementwise function that has no integer kernel."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.traits import FailsBelowZero, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.affine_ops import Unary, as_unary
from qopt.passes.analysis.expressions import fused_expression
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.legalize.tables import tabulate
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import Target, find_target


def _has_kernel(op: Operation, given: QuantParams, target: Target) -> bool:
    may_fail = trait(op, FailsBelowZero) and given.bounds[0] < 0 and not target.has_own_kernel(op)
    return given.storage.bits in target.kernel_widths(op) and not may_fail


@dataclass(frozen=True)
class LowerToLookupPass(ModulePass):
    """Replaces an elementwise function that the target cannot compute in integers by a look-up in a table.

    Expects the op, or the ops that `-fuse-functions` marked, between a signed dequantize and quantize. `-quantize` must
    follow. From 8 bits the result is exact. From 16 it follows straight lines: 256, or as many more as keep the error
    under a thousandth of the function's span, or else well under that of rounding its input. Leaves alone an op that
    has a kernel which no input can make fail, and one with a second run-time operand.
    """

    name = "lower-to-lookup"
    tolerance = Tolerance(moves_roundings=True)

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            fused = fused_expression(inner)
            unary = Unary(fused.input, fused) if fused else as_unary(inner)
            if unary is None:
                continue
            source, result = quantized_source(unary.input), edit.quantized(inner.results[0])
            given, wanted = source and params_of(source.type), result and params_of(result.type)
            if not (given and wanted) or _has_kernel(inner, given, find_target(self.target)):
                continue
            if given.axis is None and {given.storage, wanted.storage} <= {Storage.of(8), Storage.of(16)}:
                edit.replace(inner, tabulate(Trace(inner)(unary.input), unary.function, given, wanted).value)
        erase_dead_ops(op)
