"""Keeps a mask from deciding the range of the logits that it is applied to."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.calibration.observing.observer import Observations, Seen
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import IgnoresBelowPeak, Linear, trait
from qopt.passes.analysis.graph import is_activation, is_mover
from qopt.passes.legalize.masks import INFINITE, MASK
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values


def without_masks(ops: list[TflOp], seen: Observations) -> Observations:
    """What would have been seen if masks had put each logit just low enough for its softmax to ignore it.

    What stands for infinity elsewhere, as in the padding of a max pool, counts as zero.
    """
    bounds: dict[SSAValue, tuple[float, float]] = {}
    for op in ops:
        if (peak := trait(op, IgnoresBelowPeak)) and op.option("beta") > 0:
            masked, masks, logits = _trace_back(op.operands[0], seen)
            if masks and logits in seen:
                bounds |= dict.fromkeys(masked, (seen[logits].range[0] - peak.depth / op.option("beta"), np.inf))
                bounds |= {value: (-MASK, MASK) for mask in masks for value in _moved_from(mask)}
    seen = seen | {value: _mapped(seen[value], np.clip, *bound) for value, bound in bounds.items() if value in seen}
    infinite = [value for value, found in seen.items() if max(map(abs, found.range)) >= INFINITE]
    return seen | {value: _mapped(seen[value], lambda x: np.where(abs(x) < INFINITE, x, 0)) for value in infinite}


def _trace_back(value: SSAValue, seen: Observations) -> tuple[list[SSAValue], list[SSAValue], SSAValue]:
    """The values on the way to a softmax, the masks that enter there, and the logits from before the first."""
    path, masks = [], []
    while value.has_one_use() and (op := edit.producer(value)) and _carries_logits(op):
        terms = [operand for operand in op.operands if is_float(operand.type)]
        logits = [term for term in terms if not _is_mask(term, seen)]
        if len(logits) != 1 or not is_activation(logits[0]) or (op.name == "tfl.sub" and logits[0] is not terms[0]):
            break
        path.append(value)
        masks += [term for term in terms if term is not logits[0]]
        value = logits[0]
    return path, masks, value


def _carries_logits(op: Operation) -> bool:
    return is_mover(op) or trait(op, Linear) == Linear()


def _is_mask(value: SSAValue, seen: Observations) -> bool:
    """Whether each element is either zero or huge, and some are huge."""
    found = seen.get(value)
    sizes = np.append(found.least, found.greatest) if found else float_values(value)
    return sizes is not None and bool(sizes.any() and ((sizes == 0) | (abs(sizes) >= MASK)).all())


def _moved_from(value: SSAValue) -> Iterator[SSAValue]:
    pending = [value]
    for current in pending:
        yield current
        if is_mover(op := edit.producer(current)):
            pending += filter(is_activation, cast(Operation, op).operands)


def _mapped(seen: Seen, function: Callable[..., np.ndarray], *arguments: float) -> Seen:
    least, greatest = function(seen.least, *arguments), function(seen.greatest, *arguments)
    samples = None if seen.samples is None else function(seen.samples, *arguments)
    return replace(seen, least=least, greatest=greatest, samples=samples)
