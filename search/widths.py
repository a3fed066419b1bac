"""Chooses the cheapest set of tensors to widen to 16 bits that reaches a goal."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate

from xdsl.ir import Operation

from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan
from qopt.runtime.objective import decibels
from qopt.search.config import SearchConfig

_CAREFULLY_ORDERED = 100
_BISECTIONS = 4
_NO_ERROR = 1e-30


def choose_widths(
    plan: Plan, shares: Mapping[Group, float], goal: float, score: Callable[[Plan], float], config: SearchConfig
) -> Plan:
    """`plan` misses `goal`, in dB. `shares` has the error that each group causes at 8 bits.

    Errors add up, roughly, so the shares predict how many groups to widen, and each `score` corrects the prediction.
    Once one reaches the goal, a few more go to widening fewer. If none does, all groups are widened.
    """
    costs = cheapest_first(plan, shares)
    order, spent = list(costs), [0.0, *accumulate(costs.values())]
    left = accumulate((shares.get(group, 0) for group in reversed(order)), initial=_NO_ERROR)
    predicted = [decibels(error) for error in left][::-1]
    corrections = {0: 0.0}

    def reaches(count: int) -> bool:
        reached = score(plan.widened(order[:count]))
        corrections[count] = reached - predicted[count]
        return reached >= goal

    def with_cheap_ones(count: int) -> int:
        return bisect_right(spent, (1 + config.cost_slack) * spent[count]) - 1

    low, high, haste = 0, len(order), 0
    while low < high - 1:
        enough = (count for count in range(low + 1, high) if predicted[count] + corrections[low] >= goal + haste)
        count = with_cheap_ones(next(enough, high))
        if count == high or reaches(count):
            high = count
            break
        low, haste = count, 2 * haste + 0.5

    for _ in range(config.widenings):
        hope = config.hope_db + max(corrections[low], corrections.get(high, corrections[low]))
        counts = {with_cheap_ones(count) for count in range(low + 1, high) if predicted[count] + hope >= goal}
        if fewer := sorted(count for count in counts if count < high):
            middle = fewer[len(fewer) // 2]
            low, high = (low, middle) if reaches(middle) else (middle, high)

    chosen = order[:high]
    for group in sorted(chosen[:-1], key=lambda group: -costs[group])[: max(config.widenings - _BISECTIONS, 0)]:
        others = [other for other in chosen if other is not group]
        if score(plan.widened(others)) >= goal:
            chosen = others
    return plan.widened(chosen)


def cheapest_first(plan: Plan, shares: Mapping[Group, float]) -> dict[Group, float]:
    """All groups, in order of error removed for the cost added, with the cost that each adds to those before it.

    Doubling all the state costs as much as widening all the ops.
    """
    groups, target = plan.groups, plan.target
    work = {op: max(target.cost(op, 16) - target.cost(op, 8), 0) for op in groups.ops}
    all_work, all_state = sum(work.values()) or 1, sum(state.elements for state in groups.states) or 1
    widened: set[Operation] = set()

    def cost(group: Group) -> float:
        new_work = sum(work[op] for op in group.ops if op not in widened)
        return new_work / all_work + sum(state.elements for state in group.states) / all_state + 1e-3

    def benefit(group: Group) -> float:
        return shares.get(group, 0) / cost(group)

    waiting = sorted(groups.all, key=benefit, reverse=True)
    near, far = waiting[:_CAREFULLY_ORDERED], waiting[_CAREFULLY_ORDERED:]
    costs: dict[Group, float] = {}
    while near:
        group = max(near, key=benefit)
        near.remove(group)
        costs[group] = cost(group)
        widened.update(group.ops)
    return costs | {group: cost(group) for group in far}
