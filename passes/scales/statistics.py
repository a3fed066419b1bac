"""Which recorded ranges go unused, because an op's constraint decides the scale instead."""

from xdsl.ir import Operation

from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import is_float
from qopt.dialects.traits import FixedOutput, trait
from qopt.passes.scales.constraints import shares_scale
from qopt.passes.support import edit


def overruled_statistics(statistics: list[Operation]) -> list[Operation]:
    """Those of `statistics` that give way.

    An op with a fixed output overrules the range of its result. Across an op that does not rescale, a single real
    operand decides for the results. Any range that is left on the result of such an op decides for its operands.
    """
    overruled: dict[Operation, None] = {}
    for stats in statistics:
        source = edit.producer(stats.operands[0])
        if source is not None and (trait(source, FixedOutput) or _follows_operand(source, stats)):
            overruled[stats] = None

    deciding = [stats for stats in statistics if stats not in overruled]
    visited = set(deciding)
    while deciding:
        source = edit.producer(deciding.pop().operands[0])
        if source is not None and shares_scale(source):
            for stats in map(edit.producer, source.operands):
                if type(stats) is StatsOp:
                    overruled[stats] = None
                    if stats not in visited:
                        visited.add(stats)
                        deciding.append(stats)
    return list(overruled)


def _follows_operand(op: Operation, stats: Operation) -> bool:
    if not shares_scale(op) or not stats.operands[0].has_one_use():
        return False
    real = [operand for operand in op.operands if is_float(operand.type)]
    return len(real) == 1 and type(edit.producer(real[0])) is StatsOp
