"""Chooses ranges by the error in the model's output, running on its own rounded state."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qopt.calibration.bench import Bench
from qopt.calibration.layout import Group, Range
from qopt.calibration.plan import Plan, range_params, widest_range
from qopt.calibration.processes import parallel_map
from qopt.calibration.progress import Progress
from qopt.calibration.simulation import with_rounding
from qopt.calibration.trial import Trial
from qopt.calibration.useful_ranges import Term, first_ranges, is_free, overreaching_terms, with_terms_cut
from qopt.dialects.traits import FixedOutput, Linear, Pointwise, trait
from qopt.passes.support import edit

Ranges = dict[Group, Range]
_Explorer = Generator[Ranges, float, None]

_ROUND = 4
_FIRST_STRIDE, _LAST_STRIDE = 0.5, 0.06
_WORTHWHILE = 0.98
_DISCOURAGEMENT = 0.4
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_ERROR, _WORST = 0.005, 1e-8, 1e6


class Searched(NamedTuple):
    plan: Plan
    shares: dict[Group, float]
    """The output error that each group causes on its own, as a fraction of the signal."""


@dataclass(eq=False)
class _Unit:
    """Groups that are measured and moved together: one, unless there are too many to afford that."""

    groups: list[Group]
    best: Ranges
    error: float = math.inf
    failures: int = 0
    proposal: Ranges | None = None


class RangeSearch:
    """Measures groups one at a time at one width, and spends the runs that are left on whichever costs most."""

    def __init__(self, plan: Plan, bits: int, bench: Bench, progress: Progress) -> None:
        self._bits, self._bench, self._progress = bits, bench, progress
        self._options = plan.layout.options
        self._plan = plan.with_ranges(first_ranges(plan.layout, bits), bits) if self._options.uses("ranges") else plan
        self._terms = overreaching_terms(self._plan, bits)
        self._units: list[_Unit] = []

    def run(self, groups: Sequence[Group], *, refine: bool = True) -> Searched:
        """The result covers the groups of earlier calls too."""
        plan, bits = self._plan, self._bits
        groups = [group for group in groups if group not in self._terms]
        units = [
            _Unit(bundle, {group: plan.range(group, bits) for group in bundle if is_free(group, bits)})
            for bundle in _bundles(groups, self._bench.screening_runs)
        ]
        self._progress.start(f"measuring tensors at {bits} bits", len(units))
        for unit, error in zip(units, self._measure(units, self._bench.screening), strict=True):
            unit.error = error
        self._units += units
        if refine and self._options.uses("search"):
            self._refine(units)
        return self._result()

    def _result(self) -> Searched:
        best = self._plan.with_ranges(
            {g: range_ for unit in self._units for g, range_ in unit.best.items()}, self._bits
        )
        shares = {group: unit.error / len(unit.groups) for unit in self._units for group in unit.groups}
        for group, term in self._terms.items():  # They were measured together.
            shares[group] = shares[term.total] = shares.get(term.total, 0) / 2
        return Searched(with_terms_cut(best, self._terms, self._bits), shares)

    def _measure(self, units: list[_Unit], trial: Trial) -> list[float]:
        def error(unit: _Unit) -> float:
            plan = with_terms_cut(
                self._plan.with_ranges(unit.proposal or unit.best, self._bits), self._terms, self._bits
            )
            model = _with_only(plan, _with_their_terms(unit.groups, self._terms), self._bits)
            return min(trial.noise(model) / (trial.signal or 1), _WORST)

        errors = parallel_map(error, units)
        self._progress.advance(len(units))
        return errors

    def _refine(self, units: list[_Unit]) -> None:
        explorers = {unit: self._explore(unit) for unit in units if unit.best}
        for unit, explorer in explorers.items():
            unit.proposal = next(explorer)
        runs = self._bench.refining_runs
        self._progress.start(f"choosing {self._bits}-bit ranges", runs)
        while runs > 0:
            negligible = max(_NEGLIGIBLE_SHARE * sum(unit.error for unit in units), _NEGLIGIBLE_ERROR)
            hopeful = [unit for unit in explorers if unit.proposal and unit.error > negligible]
            chosen = sorted(hopeful, key=lambda unit: -unit.error * _DISCOURAGEMENT**unit.failures)[:_ROUND]
            for unit, error in zip(chosen, self._measure(chosen, self._bench.refining), strict=True):
                try:
                    unit.proposal = explorers[unit].send(error)
                except StopIteration:
                    unit.proposal = None
            runs -= len(chosen) or runs

    def _explore(self, unit: _Unit) -> _Explorer:
        """A pattern search. It yields ranges to try, is sent their errors, and keeps the best in `unit`."""
        unit.error = yield unit.best
        tried, stride = {_key(unit.best)}, _FIRST_STRIDE * self._bits / 8
        while stride > _LAST_STRIDE:
            for move, direction in _moves(self._bits):
                reach = stride
                while _key(ranges := _moved(unit.best, move, 2 ** (direction * reach), self._bits)) not in tried:
                    tried.add(_key(ranges))
                    error = yield ranges
                    if error >= _WORTHWHILE * unit.error:
                        unit.failures += 1
                        break
                    unit.best, unit.error, unit.failures, reach = ranges, error, 0, 1.5 * reach
            stride /= 2


def _moves(bits: int) -> Iterator[tuple[str, int]]:
    yield from (("both", -1), ("both", 1))
    if bits == 8:
        yield from (("low", -1), ("high", -1), ("low", 1), ("high", 1))


def _moved(ranges: Ranges, move: str, factor: float, bits: int) -> Ranges:
    moved = {}
    for group, (low, high) in ranges.items():
        least, greatest = widest_range(group, bits)
        low, high = low * (1 if move == "high" else factor), high * (1 if move == "low" else factor)
        whole = move == "both" or not group.symmetric
        moved[group] = (max(low, least), min(high, greatest)) if whole else ranges[group]
    return moved


def _key(ranges: Ranges) -> tuple[str, ...]:
    return tuple(f"{edge:.3g}" for range_ in ranges.values() for edge in range_)


def _bundles(groups: list[Group], most: int) -> list[list[Group]]:
    size = -(-len(groups) // max(most, 1)) or 1
    return [groups[start : start + size] for start in range(0, len(groups), size)]


def _with_their_terms(groups: list[Group], terms: dict[Group, Term]) -> list[Group]:
    groups = list(groups)
    for group, term in terms.items():
        if term.total in groups:
            groups.append(group)
    return groups


def _with_only(plan: Plan, groups: list[Group], bits: int) -> bytes:
    layout = plan.layout
    rounded = {value: plan.params(group, bits) for group in groups for value in group.values if value in layout.seen}
    for value in list(rounded):  # An input rounded to zero would make a float reciprocal infinite; kernels saturate.
        for op in edit.users(value):
            if (
                trait(op, Pointwise)
                and not trait(op, Linear)
                and not trait(op, FixedOutput)
                and (after := layout.group_of.get(op.results[0]))
            ):
                rounded.setdefault(op.results[0], range_params(after.observed, 16))
    return with_rounding(layout.module, rounded)
