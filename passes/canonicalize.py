"""`-canonicalize`: fold constants, and tidy up."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.traits import Commutative, HasCanonicalizationPatternsTrait

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import ConstOp, constant_value
from qopt.dialects.tfl.folds import Folds
from qopt.dialects.traits import trait
from qopt.passes.support import edit
from qopt.passes.support.equality import is_storage
from qopt.passes.support.tidy import CONSTANTS, tidy, use_arith_constants


def simplify(op: Operation) -> bool:
    """Applies the op's own rules. True if they made new ops, which may have rules in turn."""
    if trait(op, Commutative) and len(op.operands) == 2:
        left, right = op.operands
        if _is_constant(left) and not _is_constant(right):
            op.operands = right, left
    if folds := trait(op, Folds):
        _fold(op, folds)
    elif patterns := trait(op, HasCanonicalizationPatternsTrait):
        rewriter = PatternRewriter(op)
        for pattern in patterns.get_patterns(op):
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                return True
    return False


def _fold(op: Operation, folds: Folds) -> None:
    folded = folds.fold(op, [constant_value(value) if _is_constant(value) else None for value in op.operands])
    if isinstance(folded, np.ndarray):
        constant = ConstOp.of(folded, op.location)
        if constant.results[0].type == op.results[0].type:
            edit.substitute(op, constant)
    elif folded is not None:
        edit.replace(op, folded)


def _is_constant(value: SSAValue) -> bool:
    op = edit.producer(value)
    return op is not None and op.name in CONSTANTS and not is_storage(op) and not params_of(value.type)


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
                if not sum(simplify(inner) for inner in edit.ops_in(function) if inner.parent):
                    break
            use_arith_constants(function, ctx)
            tidy(function)
