"""Chooses the plan: the graph, its ranges and its widths."""

from dataclasses import replace
from typing import NamedTuple

from qopt.calibration.equalization import equalized
from qopt.calibration.judge import Candidate, Judge, best_of
from qopt.calibration.layout import Group, Layout, span
from qopt.calibration.options import Method
from qopt.calibration.pins import first_plan
from qopt.calibration.plan import Plan
from qopt.calibration.progress import Progress
from qopt.calibration.range_search import RangeSearch
from qopt.calibration.survey import Survey
from qopt.calibration.useful_ranges import is_free
from qopt.calibration.widths import choose_widths

# High effort also tries doing without these, since each trades the weights' precision for the activations'.
_DOUBTED: tuple[frozenset[Method], ...] = (frozenset({"equalize"}), frozenset({"merge", "align"}))
_PRUNINGS = {"low": 0, "normal": 2, "high": 24}
# A group that had to be cut this much at 8 bits may be short of levels at 16 too.
_HEAVILY_CUT = 8


class _Attempt(NamedTuple):
    candidate: Candidate
    search: RangeSearch | None


def choose_plan(found: Survey, judge: Judge, progress: Progress) -> Plan:
    options = (found.tuned or found.plain).options
    if found.tuned is None and options.activations != "mixed":
        return first_plan(found.plain)
    attempts = [_attempt(layout, judge, progress) for layout in _variants(found.tuned)]
    attempts.append(_Attempt(judge(first_plan(found.plain)), None))
    best = best_of([attempt.candidate for attempt in attempts])
    if options.activations != "mixed" or best.score.assured >= options.target_sqnr:
        return best.plan
    # Even if minimum and maximum won at 8 bits, only the tuned graph has well-rounded weights to offer at 16.
    tuned = max(attempts[:-1] or attempts, key=lambda attempt: attempt.candidate.score.merit)
    mixed = _widen(tuned, judge, progress)
    return mixed.plan if mixed.score.assured > best.score.assured else best.plan


def _variants(layout: Layout | None) -> list[Layout]:
    if layout is None:
        return []
    options = layout.options
    omissions = [frozenset[Method](), *(_DOUBTED if options.effort == "high" else ())]
    variants: dict[object, Layout] = {}
    for without in omissions:
        variant = layout.under(replace(options, without=options.without | without)) if without else layout
        balanced = equalized(variant) if variant.options.uses("equalize") else variant
        variants.setdefault((balanced is variant, len(variant.sums), len(variant.groups)), balanced)
    return list(variants.values())


def _attempt(layout: Layout, judge: Judge, progress: Progress) -> _Attempt:
    plan = first_plan(layout)
    bits = 16 if layout.options.activations == "int16" else 8
    search = RangeSearch(plan, bits, judge.bench, progress)
    plan = search.run([group for group in layout.groups if is_free(group, bits) and plan.bits(group) == bits]).plan
    return _Attempt(judge(_with_wide_ranges(plan, plan.wide, judge, progress) if bits == 8 else plan), search)


def _widen(attempt: _Attempt, judge: Judge, progress: Progress) -> Candidate:
    plan = attempt.candidate.plan
    options, groups = plan.layout.options, plan.layout.groups
    search = attempt.search or RangeSearch(plan, 8, judge.bench, progress)
    unmeasured = [group for group in groups if group.fixed or (is_free(group, 8) and not attempt.search)]
    shares = search.run(unmeasured, refine=False).shares
    plan = _with_wide_ranges(plan, groups, judge, progress)
    progress.start("choosing widths", 8 + _PRUNINGS[options.effort])

    def counted(plan: Plan) -> Candidate:
        progress.advance(1)
        return judge(plan)

    return choose_widths(plan, shares, options.target_sqnr, counted, _PRUNINGS[options.effort])


def _with_wide_ranges(plan: Plan, groups: "list[Group] | frozenset[Group]", judge: Judge, progress: Progress) -> Plan:
    """Choose 16-bit ranges for those of `groups` that need care even there."""
    if not groups:
        return plan
    cut = [g for g in plan.layout.groups if g in groups and _HEAVILY_CUT * span(plan.range(g, 8)) < span(g.observed)]
    search = RangeSearch(plan, 16, judge.bench._replace(refining_runs=judge.bench.refining_runs // 3), progress)
    return search.run([group for group in cut if is_free(group, 16)]).plan
