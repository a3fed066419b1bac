"""Which recorded ranges go unused, because an op's constraint decides the scale instead."""

from xdsl.ir import Operation

from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import is_float
from qopt.dialects.traits import FixedOutput, Pointwise, SameScale, trait
from qopt.passes.scales.policy import Policy
from qopt.passes.support import edit


def overruled_statistics(statistics: list[StatsOp], policy: Policy) -> list[StatsOp]:
    """Those of `statistics` that give way.

    An op with a fixed output overrules the range of its result. Across an op that does not rescale, a single real
    operand decides for the results. Any range that is left on the result of such an op decides for its operands,
    unless that would clip values that are needed.
    """
    overruled = {stats for stats in statistics if _follows_producer(stats, policy)}
    needed: set[StatsOp] = set()
    deciding = [(stats, stats.bounds) for stats in statistics if stats not in overruled]
    visited = set(deciding)
    while deciding:
        stats, bounds = deciding.pop()
        source = edit.producer(stats.operands[0])
        if source is None or not policy.shares_scale(source):
            continue
        for operand in map(edit.producer, source.operands):
            if type(operand) is not StatsOp:
                continue
            if policy.rules.protect_ranges and _would_clip(operand, source, bounds):
                needed.add(operand)
                step = operand, operand.bounds
            else:
                overruled.add(operand)
                step = operand, bounds
            if step not in visited:
                visited.add(step)
                deciding.append(step)
    return [stats for stats in statistics if stats in overruled and stats not in needed]


def _follows_producer(stats: StatsOp, policy: Policy) -> bool:
    op = edit.producer(stats.operands[0])
    if op is None:
        return False
    if trait(op, FixedOutput):
        return policy.quantizes(op)
    # A clamp such as relu6 has a narrower result than operand, so the result is the better one to decide.
    if not policy.shares_scale(op) or not stats.operands[0].has_one_use() or _is_clamp(op):
        return False
    real = [operand for operand in op.operands if is_float(operand.type)]
    return len(real) == 1 and type(edit.producer(real[0])) is StatsOp


def _is_clamp(op: Operation) -> bool:
    return len(op.operands) == 1 and trait(op, Pointwise) is not None


def _would_clip(stats: StatsOp, user: Operation, bounds: tuple[float, float]) -> bool:
    """Whether the tensor has values outside `bounds` that matter. Those that its only user drops do not."""
    low, high = stats.bounds
    if min(bounds[0], 0) <= low and high <= max(bounds[1], 0):
        return False
    same = trait(user, SameScale)
    only_selects = same is not None and not same.averages and len(user.results) == 1
    return not only_selects or set(edit.users(stats.results[0])) != {user}
