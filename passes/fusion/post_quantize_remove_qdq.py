"""`-post-quantize-remove-qdq`: back to float wherever a pair was only inferred."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.passes.cleanup.tidy import tidy
from qopt.passes.fusion.volatile import remove_volatile_pairs
from qopt.passes.support import edit
from qopt.passes.support.tolerance import Tolerance


@dataclass(frozen=True)
class PostQuantizeRemoveQdqPass(ModulePass):
    """Removes every `volatile` quantize op or quantized constant that is only dequantized again.

    Unlike `-post-quantize` it does so on arguments and returned values too. Leaves alone the types of functions,
    fused ops, and pairs that are not marked.
    """

    name = "post-quantize-remove-qdq"
    tolerance = Tolerance(moves_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in edit.functions(op):
            tidy(function)
            if remove_volatile_pairs(function, keep_boundary=False):
                tidy(function)
