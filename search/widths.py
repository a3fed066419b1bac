"""Chooses the cheapest set of tensors to widen to 16 bits that reaches a goal."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import accumulate

from xdsl.ir import Operation

from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan

_CAREFULLY_ORDERED = 100
_BISECTIONS = 4


def choose_widths(
    plan: Plan, shares: Mapping[Group, float], goal: float, score: Callable[[Plan], float], refinements: int
) -> Plan:
    """`plan` misses `goal`, in dB. `shares` has the error that each group causes at 8 bits.

    Groups are widened in order until `score` reaches the goal, and `refinements` more runs go to widening fewer. If it
    never does, the result is the plan that scored best.
    """
    costs = cheapest_first(plan, shares)
    order = list(costs)
    scores: dict[int, float] = {}

    @cache
    def reaches(count: int) -> bool:
        scores[count] = score(plan.widened(order[:count]))
        return scores[count] >= goal

    # Errors add up, roughly, so the shares say where to start looking.
    left = list(accumulate((shares.get(group, 0) for group in reversed(order)), initial=0.0))[::-1]
    guess = next(count for count, error in enumerate(left) if error <= 10 ** (-goal / 10))
    low, high = 0, max(guess, 1)
    while not reaches(high) and high < len(order):
        low, high = high, min(high + max(2 * (high - guess), 3), len(order))
    if not reaches(high):
        return plan.widened(order[: max(scores, key=scores.__getitem__)])
    for _ in range(refinements):
        if high - low > 1:
            middle = high - 1 if high == guess else (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle, high)

    chosen = order[:high]
    for group in sorted(chosen[:-1], key=lambda group: -costs[group])[: max(refinements - _BISECTIONS, 0)]:
        fewer = [other for other in chosen if other is not group]
        if score(plan.widened(fewer)) >= goal:
            chosen = fewer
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
