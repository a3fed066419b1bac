"""First guesses at each group's range, from its samples and from what the ops that read it can tell apart."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import IgnoresBelowPeak, Linear, trait
from qopt.passes.analysis.affine_ops import as_unary
from qopt.passes.analysis.graph import is_conduit, is_mover
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan, widest_range
from qopt.passes.scales.recorded import Range, span
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.search.ties import additions
from qopt.search.variant import Variant

_MOST_POINTS = 4096
_EDGES = 0.9 ** np.arange(100)


class Term(NamedTuple):
    """A group that is only added to something else, so that the sum's range bounds what it need hold."""

    total: Group
    other: Range


def first_ranges(variant: Variant, safe: Mapping[Group, Range], bits: int) -> dict[Group, Range]:
    """For each group, its `safe` range or a better one."""
    return {
        group: _input_grid(variant, group, widest, bits) or _as_read(variant, group, widest, bits) or widest
        for group, widest in safe.items()
    }


def overreaching_terms(variant: Variant, plan: Plan, bits: int) -> dict[Group, Term]:
    """The terms of sums that go far beyond where the sum is cut off, each after the sum that it is a term of."""
    terms: dict[Group, Term] = {}
    for add in reversed(additions(variant.module)):
        for operand, other in ((add.lhs, add.rhs), (add.rhs, add.lhs)):
            group = variant.groups.of.get(operand)
            if not group or not variant.is_free(group, bits) or [reader for _, reader in _readers(group)] != [add]:
                continue
            term = Term(variant.groups.of[add.output], _range_of(variant, other))
            if add.option(ACTIVATION) != "NONE" or term.total is group or _escapes(group):
                continue
            cut = _cut(plan, group, term, bits)
            if 2 * span(cut) < span(group.observed):
                terms[group], plan = term, plan.with_ranges({group: cut}, bits)
    return terms


def with_terms_cut(plan: Plan, terms: dict[Group, Term], bits: int) -> Plan:
    for group, term in terms.items():
        plan = plan.with_ranges({group: _cut(plan, group, term, bits)}, bits)
    return plan


def _cut(plan: Plan, group: Group, term: Term, bits: int) -> Range:
    (low, high), (least, greatest) = plan.range(term.total, bits), widest_range(group, bits)
    return max(least, low - term.other[1]), min(greatest, high - term.other[0])


def _range_of(variant: Variant, value: SSAValue) -> Range:
    if (constant := float_values(value)) is not None:
        return float(constant.min(initial=0)), float(constant.max(initial=0))
    return variant.statistics[value].range


def _readers(group: Group) -> Iterator[tuple[SSAValue, Operation]]:
    """The ops that compute with the group's values."""
    pairs = ((value, user) for value in group.values for user in edit.users(value))
    return ((value, user) for value, user in pairs if not is_mover(user) and not is_conduit(user))


def _escapes(group: Group) -> bool:
    """Whether the group's values are seen by anything but its readers."""
    members = set(group.values)
    users = (user for value in group.values for user in edit.users(value))
    return bool(group.states) or any(is_conduit(op) or (is_mover(op) and op.results[0] not in members) for op in users)


def _input_grid(variant: Variant, group: Group, widest: Range, bits: int) -> Range | None:
    """Pixels, samples and features that were integers once can be held exactly, if the levels fall on theirs."""
    seen = variant.statistics.get(group.sources[0]) if len(group.sources) == 1 else None
    if bits > 8 or seen is None or seen.samples is None or edit.producer(group.sources[0]) or group.symmetric:
        return None
    values = seen.samples.reshape(-1)
    levels = np.unique(np.append(values[:: len(values) // (16 * _MOST_POINTS) | 1], [*group.observed, 0]))
    if not 2 < len(levels) <= 256:
        return None
    steps = round(span(group.observed) / np.diff(levels).min())
    step = span(group.observed) / steps
    if steps > 255 or abs(levels / step - np.rint(levels / step)).max() > 0.01:
        return None
    step /= max(int(255 * step / span(widest)), 1)
    low = step * round(255 * group.observed[0] / span(group.observed))
    return low, low + 255 * step


def _as_read(variant: Variant, group: Group, widest: Range, bits: int) -> Range | None:
    """The range that serves the saturating ops which read a group best, if there are any."""
    curves, ranges, has_others = [], [], _escapes(group)
    for value, op in _readers(group):
        samples = seen.samples if (seen := variant.statistics.get(value)) else None
        unary, peak = as_unary(op), trait(op, IgnoresBelowPeak)
        if seen and samples is not None and unary and not trait(op, Linear):
            points = samples.reshape(-1)
            curves.append((np.append(points[:: len(points) // _MOST_POINTS | 1], widest), unary.function))
        elif seen and samples is not None and peak and (beta := cast(TflOp, op).option("beta")) > 0:
            lowest_peak = float(samples.max(-1).min())
            ranges.append((min(lowest_peak - peak.depth * (bits / 8) / beta, 0), widest[1]))
        else:
            has_others = True
    if curves:
        ranges.append(_least_error(curves, widest, bits))
    if not ranges or (has_others and not _is_recurrent(group)):
        return None
    margin, (least, greatest) = variant.config.memory_margins[bits == 16] if has_others else 1, widest
    return max(least, margin * min(low for low, _ in ranges)), min(greatest, margin * max(high for _, high in ranges))


def _is_recurrent(group: Group) -> bool:
    return bool(group.states) or any(op is None or is_mover(op) for op in map(edit.producer, group.values))


def _least_error(
    curves: list[tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]], widest: Range, bits: int
) -> Range:
    """The range with which the functions' results on these points suffer least from rounding and clipping."""
    lows, highs = widest[0] * _EDGES, widest[1] * _EDGES
    below, above, steepness = np.zeros_like(lows), np.zeros_like(highs), 0.0
    with np.errstate(all="ignore"):
        for points, function in curves:
            points = points[np.isfinite(points)].astype(np.float64)
            nudge = 1e-4 * np.maximum(abs(points), 1e-3)
            results, slopes = function(points), (function(points + nudge) - function(points)) / nudge
            steepness += np.nansum(slopes**2)
            below += _clipping_errors(points, results, lows, function(lows))
            above += _clipping_errors(-points, results, -highs, function(highs))
        step = (highs - lows[:, None] if bits == 8 else 2 * np.maximum(highs, -lows[:, None])) / (2**bits - 1)
        total = below[:, None] + above + steepness * step**2 / 12
    if not steepness or not np.isfinite(total).all():  # A step function's slope says nothing of its error.
        return widest
    low, high = np.unravel_index(total.argmin(), total.shape)
    return float(lows[low]), float(highs[high])


def _clipping_errors(points: np.ndarray, results: np.ndarray, edges: np.ndarray, at_edges: np.ndarray) -> np.ndarray:
    """For each edge, the squared error in the results if all points below it gave what it does."""
    order = np.argsort(points)
    order = order[~np.isnan(results[order])]
    counts = np.searchsorted(points[order], edges)
    # Measured from the outermost result, those that saturate are small, and cancel without loss.
    origin = results[order[:1]].sum()
    results, at_edges = results[order] - origin, at_edges - origin
    sums, squares = (np.append(0, np.cumsum(terms))[counts] for terms in (results, results**2))
    return np.where((counts > 0) & ~np.isnan(at_edges), counts * at_edges**2 - 2 * at_edges * sums + squares, 0)
