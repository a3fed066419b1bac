"""Keeps a search for ranges for each variant and width, so that no group is measured twice."""

from collections.abc import Mapping
from functools import cache, partial

from qopt.passes.calibration.calibration import Calibration
from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan
from qopt.passes.scales.recorded import span
from qopt.search.range_search import RangeSearch
from qopt.search.samples import Samples
from qopt.search.simulator import Simulator
from qopt.search.variant import Variant


class RangeChooser:
    def __init__(self, samples: Samples, calibration: Calibration) -> None:
        self._samples, self._progress = samples, calibration.progress
        self._searches: dict[tuple[Variant, int], RangeSearch] = {}
        self._simulator = cache(partial(Simulator, evaluator=calibration.evaluator))

    def shares(self, variant: Variant, plan: Plan) -> dict[Group, float]:
        """The error that rounding each group causes on its own."""
        shares = {}
        for bits in {plan.bits(group) for group in plan.groups.all}:
            search = self._search(variant, plan, bits)
            found = search.measure([group for group in plan.groups.all if plan.bits(group) == bits])
            shares |= {group: share for group, share in found.items() if plan.bits(group) == bits}
        return shares

    def best_plan(self, variant: Variant) -> Plan:
        """At the widths that the options dictate."""
        plan = variant.first_plan()
        bits = 16 if variant.options.activations == "int16" else 8
        search = self._search(variant, plan, bits)
        search.measure(
            [group for group in plan.groups.all if variant.is_free(group, bits) and plan.bits(group) == bits]
        )
        if variant.options.widens_freely and not variant.config.refines_mixed:
            plan = search.refine(needed=10 ** (-variant.options.floor / 10))
        else:
            plan = search.refine()
        return self.with_wide_ranges(variant, plan, dict.fromkeys(plan.wide, 1)) if bits == 8 and plan.wide else plan

    def _search(self, variant: Variant, plan: Plan, bits: int) -> RangeSearch:
        if (variant, bits) not in self._searches:
            self._searches[variant, bits] = self._new_search(variant, plan, bits, self._samples)
        return self._searches[variant, bits]

    def _new_search(self, variant: Variant, plan: Plan, bits: int, samples: Samples) -> RangeSearch:
        return RangeSearch(variant, plan, bits, samples, self._simulator(variant.module), self._progress)

    def with_wide_ranges(self, variant: Variant, plan: Plan, shares: Mapping[Group, float]) -> Plan:
        """Gives each group a 16-bit range, searching for those in `shares` that may be short of levels even there."""
        config, samples = variant.config, self._samples
        if not config.methods:
            return plan
        negligible = 10 ** (-(variant.options.floor + config.negligible_db) / 10)
        samples = samples._replace(screening=samples.refining, refining_runs=samples.refining_runs // 3)
        search = self._searches[variant, 16] = self._new_search(variant, plan, 16, samples)
        troubled = [group for group, share in shares.items() if share > negligible and variant.is_free(group, 16)]
        search.measure([g for g in troubled if config.heavily_cut * span(plan.range(g, 8)) < span(g.observed)])
        return search.refine(negligible)
