"""`-canonicalize`: fold constants, and tidy up."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.traits import HasCanonicalizationPatternsTrait

from qopt.dialects.traits import trait
from qopt.passes.cleanup.tidy import fold, tidy, use_arith_constants
from qopt.passes.support import edit


def simplify(op: Operation) -> bool:
    """Applies the op's patterns or else its folds. True if a pattern matched, since new ops may have rules in turn."""
    patterns = trait(op, HasCanonicalizationPatternsTrait)
    for pattern in patterns.get_patterns(type(op)) if patterns else ():
        pattern.match_and_rewrite(op, rewriter := PatternRewriter(op))
        if rewriter.has_done_action:
            return True
    fold(op)
    return False


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Fold what is constant or changes nothing, gather equal constants at the top, and erase unused pure ops.

    Handles, reads and assigns of variables, statistics, and constants that hold state are left as they are. So are
    quantize and dequantize pairs, which lose precision on purpose.
    """

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in edit.functions(op):
            # A sweep goes in program order, so it folds a whole chain. As in MLIR, patterns get ten sweeps to settle.
            for _ in range(10):
                matched = [simplify(inner) for inner in edit.ops_in(function) if inner.parent]
                if not any(matched):
                    break
            use_arith_constants(function)
            tidy(function)
