"""Attention masks: huge constants that only serve to make a softmax give zero."""

import numpy as np
from xdsl.ir import SSAValue, Use

from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import MulOp, SubOp, TflOp
from qopt.dialects.traits import IgnoresBelowPeak, Linear, SameScale, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.graph import is_mover
from qopt.passes.analysis.layers import ACTIVATION, set_constant
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values

MASK = 512.0
"""Beyond any gap between logits, yet near enough to their size for an integer ADD to take both."""
INFINITE = 1e30
"""A constant this large counts for no range, and so is stored as the end of whichever it meets."""
_LEAST_MASK, _LEAST_GAP = 1e4, 64


def shrink_masks(op: TflOp) -> None:
    """Give a mask that is added, or multiplied by flags, the size `MASK`. One that is selected becomes `INFINITE`."""
    linear = trait(op, Linear)
    if not linear and not is_mover(op):
        return
    for use in edit.operand_uses(op):
        values = float_values(op.operands[use.index])
        if values is None or not (huge := abs(values) >= _LEAST_MASK).any():
            continue
        if not _is_mask(use, values[huge]) or not only_reaches_softmax(op.results[0]):
            continue
        ordinary = np.where(huge, 0, values)
        if linear and not linear.product and ordinary.any():
            _add_apart(op, use.index, ordinary)
            values = np.where(huge, values, 0)
        set_constant(op, use.index, np.where(huge, np.sign(values) * (MASK if linear else 2 * INFINITE), values))


def _is_mask(use: Use, huge: np.ndarray) -> bool:
    op = use.operation
    if isinstance(op, MulOp):
        return _are_flags(op.operands[1 - use.index])
    is_subtracted = isinstance(op, SubOp) and use.index == 1
    return bool(((huge > 0) == is_subtracted).all())


def _are_flags(value: SSAValue) -> bool:
    """Whether this looks like zeros and ones: inputs, state or casts, moved or negated.

    A huge factor on anything else, such as logits, is a real gain and must keep its size.
    """
    reached, known = [value], {value}
    for current in reached:
        if (constant := float_values(current)) is not None:
            if not np.isin(constant, (0, 1)).all():
                return False
        elif op := edit.producer(current):
            sources = [operand for operand in op.operands if is_float(operand.type)]
            if (affine := as_affine(op)) and np.all(abs(affine.gain) == 1):
                sources = [affine.input]
            elif sources and not trait(op, SameScale):
                return False
            reached += set(sources) - known
            known.update(sources)
    return True


def _add_apart(op: TflOp, index: int, ordinary: np.ndarray) -> None:
    """Add the ordinary values of a mask in an op of their own, as they would round to zero at the mask's scale."""
    logits = Trace(op)(op.operands[1 - index])
    edit.set_operand(op, 1 - index, (logits - ordinary if isinstance(op, SubOp) else logits + ordinary).value)


def only_reaches_softmax(value: SSAValue) -> bool:
    reached, known = [value], {value}
    for current in reached:
        for user in edit.users(current):
            if not isinstance(user, TflOp) or user.option(ACTIVATION) not in (None, "NONE"):
                return False
            if trait(user, IgnoresBelowPeak):
                if user.option("beta") * MASK < _LEAST_GAP:
                    return False
            elif len(user.results) > 1 or not (is_mover(user) or trait(user, Linear) == Linear()):
                return False
            elif user.results[0] not in known:
                known.add(user.results[0])
                reached.append(user.results[0])
    return True
