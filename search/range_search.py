"""Chooses ranges by the error in the model's outputs, running in float with only some groups rounded."""

import math
from collections.abc import Mapping, Sequence

from qopt.dialects.traits import FixedOutput, Linear, Pointwise, is_fused, trait
from qopt.passes.analysis.expressions import result_of
from qopt.passes.calibration.simulation import Rounding
from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan, range_params
from qopt.passes.support import edit
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Pending, wait_all
from qopt.search.headroom import reach_of
from qopt.search.pattern_search import PatternSearch, Ranges
from qopt.search.samples import Samples
from qopt.search.simulator import Simulator
from qopt.search.turns import Proposal, Turns, Unit
from qopt.search.useful_ranges import first_ranges, overreaching_terms, with_terms_cut
from qopt.search.variant import Variant

_NEGLIGIBLE_ERROR = 1e-8


class RangeSearch:
    """Measures groups one at a time at one width, then spends its runs on whichever cost most."""

    def __init__(
        self, variant: Variant, plan: Plan, bits: int, samples: Samples, simulator: Simulator, progress: Progress
    ) -> None:
        self._variant, self._bits, self._samples = variant, bits, samples
        self._simulator, self._progress = simulator, progress
        free = [group for group in variant.groups.all if variant.is_free(group, bits)]
        self._reaches = {group: reach_of(variant, group, bits) for group in free}
        safe = {group: reach.safe for group, reach in self._reaches.items()}
        self._first = plan.with_ranges(
            first_ranges(variant, safe, bits) if variant.config.uses("ranges") else safe, bits
        )
        self._terms = overreaching_terms(variant, self._first, bits) if variant.config.methods else {}
        self._searches: dict[Unit, PatternSearch] = {}

    def measure(self, groups: Sequence[Group]) -> dict[Group, float]:
        """Adds these groups to the search. Gives the error that each group so far causes on its own."""
        known = {group for unit in self._searches for group in unit} | self._terms.keys()
        groups = [g for g in groups if g not in known and (g in self._reaches or g.fixed)]
        size = -(-len(groups) // self._samples.screening_runs) or 1
        units = [tuple(groups[start : start + size]) for start in range(0, len(groups), size)]
        self._progress.start(f"measuring tensors at {self._bits} bits", len(units) or 1)
        at_once = self._simulator.capacity
        for first in range(0, len(units), at_once):
            batch = {unit: self._first_ranges(unit) for unit in units[first : first + at_once]}
            plan = self._plan_with(batch)
            errors = wait_all(self._simulator.start([self._rounding(u, plan) for u in batch], self._samples.screening))
            for (unit, ranges), error in zip(batch.items(), errors, strict=True):
                free, config = self._free(unit), self._variant.config
                symmetric = self._bits > 8 or any(group.symmetric for group in free)
                reaches = [self._reaches[group] for group in free]
                self._searches[unit] = PatternSearch(ranges, error, reaches, symmetric, self._bits, config)
            self._progress.advance(len(batch))

        shares = {group: search.error / len(unit) for unit, search in self._searches.items() for group in unit}
        for group, term in self._terms.items():  # They were measured together.
            shares[group] = shares[term.total] = shares.get(term.total, 0) / 2
        return shares

    def refine(self, good_enough: float = _NEGLIGIBLE_ERROR, needed: float = math.inf) -> Plan:
        """Gives up half way if the total error has by then come less far than it has to go to what is `needed`."""
        runs = self._samples.refining_runs if self._variant.config.uses("search") else 0
        self._progress.start(f"choosing {self._bits}-bit ranges", runs or 1)
        turns = Turns(self._searches, runs, self._variant.config.least_promise, good_enough).filled()
        errors: dict[Proposal, Pending[float]] = {}
        first_error = turns.total_error
        while turns.proposals:
            if turns.runs_left == runs // 2 and turns.total_error**2 > first_error * needed:
                break
            wanted = self._wanted(turns, errors)
            roundings = [self._rounding(unit, self._plan_with({unit: ranges})) for unit, ranges in wanted]
            errors.update(zip(wanted, self._simulator.start(roundings, self._samples.refining), strict=True))
            turns = turns.after(errors[turns.proposals[0]]())
            self._progress.advance(1)
        self._searches = dict(turns.searches)
        return self._plan_with({unit: search.ranges for unit, search in self._searches.items()})

    def _wanted(self, turns: Turns, errors: Mapping[Proposal, Pending[float]]) -> list[Proposal]:
        """What to start measuring now. Spare lanes take the proposals that are likely to follow."""
        if not self._simulator.has_lanes:
            return [proposal for proposal in turns.proposals if proposal not in errors]
        if turns.proposals[0] in errors:
            return []
        wanted = []
        while turns.proposals and len(wanted) < self._simulator.cheap_lanes:
            if known := errors.get(turns.proposals[0]):
                turns = turns.after(known())
            else:
                wanted.append(turns.proposals[0])
                turns = turns.after(None)
        return wanted

    def _free(self, unit: Unit) -> list[Group]:
        return [group for group in unit if group in self._reaches]

    def _first_ranges(self, unit: Unit) -> Ranges:
        return tuple(self._first.range(group, self._bits) for group in self._free(unit))

    def _plan_with(self, ranges: dict[Unit, Ranges]) -> Plan:
        chosen = {group: own for unit in ranges for group, own in zip(self._free(unit), ranges[unit], strict=True)}
        return with_terms_cut(self._first.with_ranges(chosen, self._bits), self._terms, self._bits)

    def _rounding(self, unit: Unit, plan: Plan) -> Rounding:
        variant, groups = self._variant, list(unit)
        for group, term in self._terms.items():
            if term.total in groups:
                groups.append(group)
        rounded = {}
        for group in groups:
            rounded |= dict.fromkeys(
                filter(variant.statistics.__contains__, group.values), plan.params(group, self._bits)
            )
        # In float, the reciprocal of an input that was rounded to zero is infinite. An integer kernel saturates.
        for op in [user for value in rounded for user in edit.users(value)]:
            is_unbounded = trait(op, Pointwise) and not trait(op, Linear) and not trait(op, FixedOutput)
            if (is_unbounded or is_fused(op)) and (after := variant.groups.of.get(result := result_of(op))):
                rounded.setdefault(result, range_params(after.observed, 16))
        return rounded
