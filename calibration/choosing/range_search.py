"""Chooses ranges by the error in the model's output, running on its own rounded state."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from qopt.calibration.choosing.bench import Bench
from qopt.calibration.choosing.headroom import reach_of
from qopt.calibration.choosing.pattern_search import Position, Ranges, Space, advance
from qopt.calibration.choosing.useful_ranges import first_ranges, is_free, overreaching_terms, with_terms_cut
from qopt.calibration.observing.simulation import with_rounding
from qopt.calibration.planning.groups import Group
from qopt.calibration.planning.plan import Plan, range_params
from qopt.calibration.running.processes import parallel_map
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.trial import Trial
from qopt.dialects.traits import FixedOutput, Linear, Pointwise, trait
from qopt.passes.support import edit

_UNITS_AT_ONCE, _RUNS_A_TURN = 2, 3
_FIRST_STRIDE = {8: 0.5, 16: 1.5}
_NEGLIGIBLE_ERROR, _WORST_ERROR = 1e-8, 1e6

_Unit = tuple[Group, ...]
"""Groups that are measured and moved together: one, unless there are too many to afford that."""


class Searched(NamedTuple):
    plan: Plan
    shares: dict[Group, float]
    """The output error that each group causes on its own, as a fraction of the signal."""


class RangeSearch:
    """Measures groups one at a time at one width, then spends its runs on whichever cost most."""

    def __init__(self, plan: Plan, bits: int, bench: Bench, progress: Progress) -> None:
        layout = plan.layout
        self._bits, self._bench, self._progress = bits, bench, progress
        self._reaches = {group: reach_of(layout, group, bits) for group in layout.groups if is_free(group, bits)}
        safe = {group: reach.safe for group, reach in self._reaches.items()}
        self._first = plan.with_ranges(
            first_ranges(layout, safe, bits) if layout.options.uses("ranges") else safe, bits
        )
        self._terms = overreaching_terms(self._first, bits)
        self._positions: dict[_Unit, Position] = {}

    def measure(self, groups: Sequence[Group]) -> Searched:
        """Add these groups to the search, and take their errors on a little of the data."""
        units = _bundles([group for group in groups if group not in self._terms], self._bench.screening_runs)

        def first_position(unit: _Unit) -> Position:
            ranges = tuple(self._first.range(group, self._bits) for group in self._free(unit))
            return Position(ranges, self._error(unit, self._bench.screening, ranges))

        self._progress.start(f"measuring tensors at {self._bits} bits", 1)
        self._positions.update(zip(units, parallel_map(first_position, units), strict=True))
        return self._result()

    def refine(self, good_enough: float = _NEGLIGIBLE_ERROR) -> Searched:
        positions = self._positions
        rounds = -(-self._bench.refining_runs // (_RUNS_A_TURN * _UNITS_AT_ONCE))
        self._progress.start(f"choosing {self._bits}-bit ranges", rounds)
        for _ in range(rounds if self._first.layout.options.uses("search") else 0):
            worthwhile = self._bench.least_promise * sum(at.error for at in positions.values())
            hopeful = [unit for unit, at in positions.items() if at.promise > worthwhile and at.error > good_enough]
            chosen = sorted(hopeful, key=lambda unit: -positions[unit].promise)[:_UNITS_AT_ONCE]
            positions.update(zip(chosen, parallel_map(self._take_turn, chosen), strict=True))
            self._progress.advance(1)
        return self._result()

    def _take_turn(self, unit: _Unit) -> Position:
        free, position = self._free(unit), self._positions[unit]
        symmetric = self._bits > 8 or any(group.symmetric for group in free)
        space = Space([self._reaches[group] for group in free], symmetric, _FIRST_STRIDE[self._bits])
        for _ in range(_RUNS_A_TURN):
            position = advance(position, space, partial(self._error, unit, self._bench.refining))
        return position

    def _free(self, unit: _Unit) -> list[Group]:
        return [group for group in unit if group in self._reaches]

    def _plan_with(self, ranges: dict[_Unit, Ranges]) -> Plan:
        chosen = {group: own for unit in ranges for group, own in zip(self._free(unit), ranges[unit], strict=True)}
        return with_terms_cut(self._first.with_ranges(chosen, self._bits), self._terms, self._bits)

    def _result(self) -> Searched:
        shares = {group: at.error / len(unit) for unit, at in self._positions.items() for group in unit}
        for group, term in self._terms.items():  # They were measured together.
            shares[group] = shares[term.total] = shares.get(term.total, 0) / 2
        return Searched(self._plan_with({unit: at.ranges for unit, at in self._positions.items()}), shares)

    def _error(self, unit: _Unit, trial: Trial, ranges: Ranges) -> float:
        groups = list(unit)
        for group, term in self._terms.items():
            groups += [group] * (term.total in groups)
        model = _rounding_only(groups, self._plan_with({unit: ranges}), self._bits)
        return min(trial.noise(model) / (trial.signal or 1), _WORST_ERROR)


def _bundles(groups: list[Group], most: int) -> list[_Unit]:
    size = -(-len(groups) // most) or 1
    return [tuple(groups[start : start + size]) for start in range(0, len(groups), size)]


def _rounding_only(groups: list[Group], plan: Plan, bits: int) -> bytes:
    layout = plan.layout
    rounded = {value: plan.params(group, bits) for group in groups for value in group.values if value in layout.seen}
    # In float, the reciprocal of an input that was rounded to zero is infinite. An integer kernel saturates.
    for op in [user for value in rounded for user in edit.users(value)]:
        is_unbounded = trait(op, Pointwise) and not trait(op, Linear) and not trait(op, FixedOutput)
        if is_unbounded and (after := layout.group_of.get(op.results[0])):
            rounded.setdefault(op.results[0], range_params(after.observed, 16))
    return with_rounding(layout.module, rounded)
