"""`-fuse-qdq`: from an annotated float model to a quantized one."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.quantize import QuantizePass
from qopt.passes.support import edit
from qopt.passes.support.rules import rules_of
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.trained.pairs import adopt_qdq_pairs, simplify_conversions


@dataclass(frozen=True)
class FuseQdqPass(ModulePass):
    """Fuses each op that has a pair on every real tensor, and stores each constant that has one quantized.

    An op whose input is a `quant.fake_quant` with no scale takes only its weights quantized, and so does an embedding
    lookup. Any other op stays float, with its weights dequantized. This is the Strict mode of `-quantize`, which keeps
    every rounding, but it also makes one conversion of two in a row where the first clips nothing.
    """

    name = "fuse-qdq"
    tolerance = Tolerance(moves_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = rules_of(self)
        for function in edit.functions(op):
            adopt_qdq_pairs(function)
            erase_dead_ops(function)
            simplify_conversions(function, rules)
            # LiteRT takes a quantize of a shared dequantize for one more user that it cannot fuse.
            QuantizePass(qdq_conversion_mode="Strict").quantize(function, rules, not rules.fuse_every_user)
            simplify_conversions(function, rules)
