"""Chooses the plan: the graph, its ranges and its widths."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from qopt.calibration.choosing.equalization import equalized
from qopt.calibration.choosing.judge import Candidate, Judge
from qopt.calibration.choosing.range_search import RangeSearch
from qopt.calibration.choosing.survey import Survey
from qopt.calibration.choosing.useful_ranges import is_free
from qopt.calibration.choosing.widths import choose_widths
from qopt.calibration.options import Method
from qopt.calibration.planning.groups import Group, span
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.pins import first_plan
from qopt.calibration.planning.plan import Plan
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.trial import Trial, decibels

# High effort also tries doing without these, since each trades the weights' precision for the activations'.
_DOUBTED: tuple[set[Method], ...] = ({"equalize"}, {"merge", "align"})
# Unmerged layers take longer to run, so they have to be better by this much.
_WORTH_SLOWER_DB = 1.5
# A plan that does this much worse than its search promised may have been fitted to the search's part of the data.
_SUSPICIOUS_DB = 5
# A group that had to be cut this much at 8 bits may be short of levels at 16 too.
_HEAVILY_CUT = 4
# An error this far below the target is not worth a search.
_MARGIN_DB = 15


class _Attempt(NamedTuple):
    candidate: Candidate
    search: RangeSearch | None


def choose_plan(found: Survey, judge: Judge, progress: Progress) -> Plan:
    """Whatever is tried, plain minimum and maximum is tried too, and wins if it is better."""
    options = (found.tuned or found.plain).options
    if found.tuned is None and options.activations != "mixed":
        return first_plan(found.plain)
    plain = _Attempt(judge(first_plan(found.plain)), None)
    tuned = _tuned(found.tuned, judge, progress)

    def winners() -> list[_Attempt]:
        return [attempt for attempt in tuned if judge.prefers(attempt.candidate, plain.candidate)]

    if found.tuned and options.uses("headroom") and not winners():
        # On the data itself, headroom only ever costs.
        tuned += _tuned(_without(found.tuned, {"headroom"}), judge, progress)
    best = _best(winners() or [plain]).candidate
    if options.activations != "mixed" or best.score.assured >= options.target_sqnr:
        return best.plan
    # Even if the plain graph won at 8 bits, only a tuned one has well-rounded weights to offer at 16.
    mixed = _widen(_best(tuned or [plain]), found.long_stream, judge, progress)
    if found.tuned and mixed.score.assured < options.target_sqnr and _is_equalized(mixed, found.tuned):
        # Once activations are wide the weights set the error, and equalizing made theirs larger.
        others = [attempt for attempt in tuned if not _is_equalized(attempt.candidate, found.tuned)]
        others = others or _tuned(_without(found.tuned, {"equalize"}), judge, progress)
        other = _widen(_best(others), found.long_stream, judge, progress)
        mixed = max(mixed, other, key=lambda candidate: candidate.score.assured)
    return best.plan if best.score.reaches(mixed.score) else mixed.plan


def _best(attempts: list[_Attempt]) -> _Attempt:
    def worth(attempt: _Attempt) -> float:
        is_unmerged = "merge" in attempt.candidate.plan.layout.options.without
        return attempt.candidate.score.merit - _WORTH_SLOWER_DB * is_unmerged

    return max(attempts, key=worth)


def _is_equalized(candidate: Candidate, original: Layout) -> bool:
    return candidate.plan.layout.module is not original.module


def _tuned(layout: Layout | None, judge: Judge, progress: Progress) -> list[_Attempt]:
    if layout is None:
        return []
    variants = [layout]
    if layout.options.effort == "high":
        variants += [_without(layout, methods) for methods in _DOUBTED]
    elif layout.options.activations == "int16":
        variants = [_without(layout, {"equalize"})]
    distinct: dict[object, Layout] = {}
    for variant in variants:
        balanced = equalized(variant) if variant.options.uses("equalize") else variant
        distinct.setdefault((balanced is variant, len(variant.sums), len(variant.groups)), balanced)
    return [attempt for variant in distinct.values() for attempt in _attempts(variant, judge, progress)]


def _without(layout: Layout, methods: set[Method]) -> Layout:
    return layout.under(replace(layout.options, without=frozenset({*layout.options.without, *methods})))


def _attempts(layout: Layout, judge: Judge, progress: Progress) -> list[_Attempt]:
    start = first_plan(layout)
    bits = 16 if layout.options.activations == "int16" else 8
    search = RangeSearch(start, bits, judge.bench, progress)
    guessed = search.measure([group for group in layout.groups if is_free(group, bits) and start.bits(group) == bits])
    plan, shares = search.refine()
    candidates = [
        judge(
            _with_wide_ranges(plan, dict.fromkeys(plan.wide, 1), judge, progress) if bits == 8 and plan.wide else plan
        )
    ]
    disappointed = candidates[0].score.overall < decibels(sum(shares.values()), 1) - _SUSPICIOUS_DB
    if plan.ranges != guessed.plan.ranges and (disappointed or layout.options.effort == "high"):
        candidates.append(judge(guessed.plan))
    return [_Attempt(candidate, search) for candidate in candidates]


def _widen(attempt: _Attempt, long_stream: Trial | None, judge: Judge, progress: Progress) -> Candidate:
    plan = attempt.candidate.plan
    options, groups = plan.layout.options, plan.layout.groups
    search = attempt.search or RangeSearch(plan, 8, judge.bench, progress)
    shares = search.measure([g for g in groups if g.fixed or (is_free(g, 8) and not attempt.search)]).shares
    plan = _with_wide_ranges(plan, shares, judge, progress)
    progress.start("choosing widths", 3 + judge.bench.widening_runs)

    def counted(plan: Plan) -> Candidate:
        progress.advance(1)
        return judge(plan, long_stream)  # Slow state gathers rounding errors for as long as it runs.

    return choose_widths(plan, shares, options.target_sqnr, counted, judge.bench.widening_runs)


def _with_wide_ranges(plan: Plan, shares: Mapping[Group, float], judge: Judge, progress: Progress) -> Plan:
    """Give each group a 16-bit range, searching for those in `shares` that may be short of levels even there."""
    options, bench = plan.layout.options, judge.bench
    if options.effort == "low":
        return plan
    negligible = 10 ** (-(options.target_sqnr + _MARGIN_DB) / 10)
    bench = bench._replace(screening=bench.refining, refining_runs=bench.refining_runs // 3)
    search = RangeSearch(plan, 16, bench, progress)
    troubled = [group for group, share in shares.items() if share > negligible and is_free(group, 16)]
    search.measure([group for group in troubled if _HEAVILY_CUT * span(plan.range(group, 8)) < span(group.observed)])
    return search.refine(negligible).plan
