"""Decides which of several searches for ranges has the next measurement."""

from collections.abc import Mapping
from typing import NamedTuple

from qopt.passes.scales.groups import Group
from qopt.search.pattern_search import PatternSearch, Ranges

Unit = tuple[Group, ...]
"""Groups that are measured and moved together: one, unless there are too many to afford that."""
Proposal = tuple[Unit, Ranges]

# This is fixed, so that the result does not depend on the number of cores.
_AT_ONCE = 2


class Turns(NamedTuple):
    """A state of the whole search. It never changes, so a caller may look ahead from it."""

    searches: Mapping[Unit, PatternSearch]
    runs_left: int
    least_promise: float
    good_enough: float
    running: tuple[Unit, ...] = ()

    @property
    def proposals(self) -> list[Proposal]:
        """Those under way, the oldest first. There are none once the search is over."""
        return [(unit, self.searches[unit].proposal) for unit in self.running]

    @property
    def total_error(self) -> float:
        return sum(search.error for search in self.searches.values())

    def filled(self) -> "Turns":
        """With the most promising searches under way."""
        searches = self.searches
        least = self.least_promise * self.total_error
        hopeful = [unit for unit, each in searches.items() if each.promise > least and each.error > self.good_enough]
        idle = sorted((unit for unit in hopeful if unit not in self.running), key=lambda unit: -searches[unit].promise)
        started = idle[: min(_AT_ONCE - len(self.running), self.runs_left)]
        return self._replace(running=(*self.running, *started), runs_left=self.runs_left - len(started))

    def after(self, error: float | None) -> "Turns":
        """Once the oldest proposal has given this error. None supposes that it gained nothing, as most do."""
        unit, search = self.running[0], self.searches[self.running[0]]
        searches = {**self.searches, unit: search.after(search.error if error is None else error)}
        return self._replace(searches=searches, running=self.running[1:]).filled()
