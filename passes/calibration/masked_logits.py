"""Keeps a mask from deciding the range of the logits that it is applied to."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import SubOp, TflOp
from qopt.dialects.traits import IgnoresBelowPeak, Linear, trait
from qopt.passes.analysis.graph import is_activation, is_mover
from qopt.passes.calibration.taps import Observations
from qopt.passes.legalize.masks import INFINITE, MASK
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.runtime.observer import Statistics


def without_masks(module: ModuleOp, statistics: Observations) -> Observations:
    """What the statistics would be if masks had put each logit just low enough for its softmax to ignore it.

    What stands for infinity elsewhere, as in the padding of a max pool, counts as zero.
    """
    bounds: dict[SSAValue, tuple[float, float]] = {}
    for op in edit.ops_in(module):
        if isinstance(op, TflOp) and (peak := trait(op, IgnoresBelowPeak)) and op.option("beta") > 0:
            masked, masks, logits = _trace_back(op.operands[0], statistics)
            if masks and logits in statistics:
                bounds |= dict.fromkeys(masked, (statistics[logits].range[0] - peak.depth / op.option("beta"), np.inf))
                bounds |= {value: (-MASK, MASK) for mask in masks for value in _moved_from(mask)}
    statistics = statistics | {
        value: _mapped(statistics[value], np.clip, *bound) for value, bound in bounds.items() if value in statistics
    }
    infinite = [value for value, found in statistics.items() if max(map(abs, found.range)) >= INFINITE]
    return statistics | {
        value: _mapped(statistics[value], lambda x: np.where(abs(x) < INFINITE, x, 0)) for value in infinite
    }


def _trace_back(value: SSAValue, statistics: Observations) -> tuple[list[SSAValue], list[SSAValue], SSAValue]:
    """The values on the way to a softmax, the masks that enter there, and the logits from before the first."""
    path, masks = [], []
    while value.has_one_use() and (op := edit.producer(value)) and _carries_logits(op):
        terms = [operand for operand in op.operands if is_float(operand.type)]
        logits = [term for term in terms if not _is_mask(term, statistics)]
        if len(logits) != 1 or not is_activation(logits[0]) or (type(op) is SubOp and logits[0] is not terms[0]):
            break
        path.append(value)
        masks += [term for term in terms if term is not logits[0]]
        value = logits[0]
    return path, masks, value


def _carries_logits(op: Operation) -> bool:
    return is_mover(op) or trait(op, Linear) == Linear()


def _is_mask(value: SSAValue, statistics: Observations) -> bool:
    """Whether each element is either zero or huge, and some are huge."""
    found = statistics.get(value)
    sizes = np.append(found.least, found.greatest) if found else float_values(value)
    return sizes is not None and bool(sizes.any() and ((sizes == 0) | (abs(sizes) >= MASK)).all())


def _moved_from(value: SSAValue) -> Iterator[SSAValue]:
    pending = [value]
    for current in pending:
        yield current
        if is_mover(op := edit.producer(current)):
            pending += filter(is_activation, cast(Operation, op).operands)


def _mapped(statistics: Statistics, function: Callable[..., np.ndarray], *arguments: float) -> Statistics:
    least, greatest = function(statistics.least, *arguments), function(statistics.greatest, *arguments)
    samples = None if statistics.samples is None else function(statistics.samples, *arguments)
    return replace(statistics, least=least, greatest=greatest, samples=samples)
