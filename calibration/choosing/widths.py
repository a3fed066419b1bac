"""Chooses the cheapest set of tensors to widen to 16 bits that reaches a target error."""

from collections.abc import Callable, Mapping
from itertools import accumulate

from xdsl.ir import Operation

from qopt.calibration.choosing.judge import Candidate, Score
from qopt.calibration.cost import arithmetic
from qopt.calibration.planning.groups import Group
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.plan import Plan

_CAREFULLY_ORDERED = 100
# Where the target is out of reach, cost is still worth this much of the best ratio.
_NEAR_ENOUGH_DB = 0.3
_BISECTIONS = 4


def choose_widths(
    plan: Plan, shares: Mapping[Group, float], target: float, judge: Callable[[Plan], Candidate], refinements: int
) -> Candidate:
    """`plan` misses the target. `shares` has the error that each group causes at 8 bits.

    The cheapest widths that just reach the target on one part of the data would miss it on another, so they have to
    reach it on every part that `judge` scores. `refinements` more runs then go to making them cheaper.
    """
    order, costs = _cheapest_first(plan.layout, shares)
    tried: dict[int, Candidate] = {}

    def widest(count: int) -> Candidate:
        if count not in tried:
            tried[count] = judge(plan.widened(order[:count]))
        return tried[count]

    # Errors add up, roughly, so the shares say where to start looking.
    left = list(accumulate((shares.get(group, 0) for group in reversed(order)), initial=0.0))[::-1]
    guess = next(count for count, error in enumerate(left) if error <= 10 ** (-target / 10))
    goal, low, high = Score(target, target, target), 0, max(guess, 1)
    while not widest(high).score.reaches(goal) and high < len(order):
        low, high = high, min(high + max(2 * (high - guess), 3), len(order))
    if not (ceiling := widest(high).score).reaches(goal):
        goal = Score._make(db and (target if db >= target else db - _NEAR_ENOUGH_DB) for db in ceiling)
        high = min(count for count, candidate in tried.items() if candidate.score.reaches(goal))
        low = max((count for count in tried if count < high), default=0)
    for _ in range(refinements):
        if high - low > 1:
            middle = high - 1 if high == guess else (low + high) // 2
            low, high = (low, middle) if widest(middle).score.reaches(goal) else (middle, high)

    chosen, best = order[:high], widest(high)
    for group in sorted(chosen[:-1], key=lambda group: -costs[group])[: max(refinements - _BISECTIONS, 0)]:
        fewer = [other for other in chosen if other is not group]
        if (candidate := judge(plan.widened(fewer))).score.reaches(goal):
            chosen, best = fewer, candidate
    return best


def _cheapest_first(layout: Layout, shares: Mapping[Group, float]) -> tuple[list[Group], dict[Group, float]]:
    """All groups, by error removed for the cost added, and what each adds to those before it.

    Doubling all the state costs as much as widening all the arithmetic.
    """
    work: dict[Operation, int] = {op: arithmetic(op) for op in layout.ops}
    all_work, all_state = sum(work.values()) or 1, sum(state.elements for state in layout.states) or 1
    widened: set[Operation] = set()

    def cost(group: Group) -> float:
        new_work = sum(work[op] for op in group.ops if op not in widened)
        return new_work / all_work + sum(state.elements for state in group.states) / all_state + 1e-3

    waiting = sorted(layout.groups, key=lambda group: -shares.get(group, 0) / cost(group))
    near, far = waiting[:_CAREFULLY_ORDERED], waiting[_CAREFULLY_ORDERED:]
    costs: dict[Group, float] = {}
    while near:
        near.remove(group := max(near, key=lambda group: shares.get(group, 0) / cost(group)))
        costs[group] = cost(group)
        widened.update(group.ops)
    costs |= {group: cost(group) for group in far}
    return list(costs), costs
