"""`-fuse-functions`: several elementwise ops on one tensor, marked to become one table."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tfl import LogOp, RsqrtOp, SqrtOp
from qopt.dialects.traits import FUSED, INNER, LAST
from qopt.passes.analysis.expressions import Expression, longest_expression, squared
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.targets import find_target


def _fuse(expression: Expression) -> None:
    """The inner ops are copied, since a square may have other users."""
    *inner, last = expression.ops
    copies: dict[SSAValue, SSAValue] = {}
    for op in inner:
        copy = op.clone(copies)
        copy.attributes[FUSED] = StringAttr(INNER)
        edit.insert_before(last, copy)
    last.operands = [copies.get(operand, operand) for operand in last.operands]
    last.attributes[FUSED] = StringAttr(LAST)
    for op in reversed(inner):
        if edit.is_unused(op):
            edit.erase(op)


@dataclass(frozen=True)
class FuseFunctionsPass(ModulePass):
    """Marks `qopt.fused` each function of one tensor that takes several ops, if it is better as one table.

    Expects float IR, and keeps its values. The tensors within such a function, as `x * x` is within
    `log(x * x + eps)`, then get no range and are never rounded, and `-lower-to-lookup` makes one table of it. A
    function is left alone if all its ops have kernels, unless it compresses a square.
    """

    name = "fuse-functions"

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    widths: tuple[int, ...] = field(default=(8,), metadata={"help": "The activation widths that the ops may get."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for last in reversed(edit.ops_in(op)):
            expression = last.parent and longest_expression(last)
            if expression and len(expression.ops) > 1 and self._pays(expression):
                _fuse(expression)
        erase_dead_ops(op)

    def _pays(self, expression: Expression) -> bool:
        ops, target = expression.ops, find_target(self.target)
        compresses_square = any(map(squared, ops)) and any(isinstance(op, LogOp | RsqrtOp | SqrtOp) for op in ops)
        return compresses_square or any(bits not in target.kernel_widths(op) for op in ops for bits in self.widths)
