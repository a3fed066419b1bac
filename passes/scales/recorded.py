"""What calibration and a search record about each tensor, as `quantfork.stats` ops."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import dense, to_array
from qopt.dialects.tfl.attributes import to_python
from qopt.passes.support import edit

Range = tuple[float, float]

_WIDE_RANGE, _BITS, _GROUP = "qopt.wide_range", "qopt.bits", "qopt.group"


class Recorded(NamedTuple):
    range: Range
    wide_range: Range | None = None
    """The range to use at 16 bits. By default it is twice the other, in case new data goes further."""
    bits: int | None = None
    """The tensor's width, where that is not the default. The ops beside an 8-bit tensor stay at 8 bits."""
    group: int | None = None
    """Tensors with one number share a scale, and one that has a number shares it with no other unless it must."""


def span(range_: Range) -> float:
    return range_[1] - range_[0]


def union(ranges: Iterable[Range]) -> Range:
    """The least range that holds these, and zero."""
    lows, highs = zip((0.0, 0.0), *ranges, strict=True)
    return min(lows), max(highs)


def write_statistics(recorded: Mapping[SSAValue, Recorded]) -> None:
    for value, (range_, wide_range, bits, group) in recorded.items():
        stats = StatsOp.of(value, *range_, edit.location_of(value))
        if wide_range:
            stats.attributes[_WIDE_RANGE] = dense(np.array(wide_range, np.float32))
        for name, number in ((_BITS, bits), (_GROUP, group)):
            if number is not None:
                stats.attributes[name] = IntegerAttr(number, 32)
        edit.insert_after(value.owner, stats)
        edit.replace_uses(value, stats.results[0], but=stats)


def take_statistics(module: Operation) -> dict[SSAValue, Recorded]:
    """Removes the statistics ops, and returns what they said."""
    recorded = {}
    for op in edit.ops_in(module):
        if type(op) is StatsOp:
            recorded[op.operands[0]] = _read(op)
            edit.replace(op, op.operands[0])
    return recorded


def _read(stats: StatsOp) -> Recorded:
    wide, bits, group = (stats.attributes.get(name) for name in (_WIDE_RANGE, _BITS, _GROUP))
    ends = to_array(wide).ravel().tolist() if isinstance(wide, DenseIntOrFPElementsAttr) else []
    if not np.isfinite([*stats.bounds, *ends]).all() or len(ends) != (2 if wide else 0):
        raise QoptError("a range must be two finite numbers; calibrate on finite data", stats)
    if to_python(bits) not in (None, 8, 16) or not isinstance(group, IntegerAttr | None):
        raise QoptError(f"{_BITS} must be 8 or 16, and {_GROUP} an integer", stats)
    return Recorded(stats.bounds, (ends[0], ends[1]) if ends else None, to_python(bits), to_python(group))
