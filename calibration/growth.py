"""Finds out whether state grows, on a long stream, beyond what the calibration sequences show."""

from itertools import cycle
from typing import NamedTuple

from qopt.calibration.cost import step_seconds
from qopt.calibration.layout import Layout, span
from qopt.calibration.observer import Observer
from qopt.calibration.recording import cut, joined, length
from qopt.calibration.runner import Protocol, Stream
from qopt.calibration.simulation import with_clipping
from qopt.calibration.trial import Trial
from qopt.dialects.errors import QoptError

TIMES_AS_LONG = 50
# Clipping that leaves the output this clean is not worth any range.
_HARMLESS_DB = 35
_STILL_GROWING = 1.5


class Growth(NamedTuple):
    trial: Trial
    unsettled: list[str]
    """The states that were still growing at the end."""


def find_growth(
    layout: Layout, model: bytes, protocol: Protocol, streams: list[Stream], seconds: float
) -> Growth | None:
    """Run the sequences back to back. None if clipping the state to its observed range would do no harm there."""
    longest = max(map(length, streams))
    steps = min(TIMES_AS_LONG * longest, int(seconds / step_seconds(layout.module)))
    groups = {state.name: (state, group) for state in layout.states if (group := layout.group_of_state(state))}
    groups = {name: pair for name, pair in groups.items() if pair[0].kind != "fused" and pair[0].reads}
    if not groups or longest == 1 or steps < 2 * longest or not _can_be_joined(streams):
        return None
    stream = _repeated(streams, steps)
    try:
        trial = Trial.of(model, protocol, [stream])
    except QoptError:  # A model with a cache of fixed length is not meant to run for so long.
        return None

    ranges = {read: group.observed for state, group in groups.values() for read in state.reads}
    if trial.sqnr(with_clipping(layout.module, ranges)) > _HARMLESS_DB:
        return None
    observer = Observer(layout.module, protocol, ranges)
    observer.watch(cut(stream, 0, steps // 3), fresh=True)
    early = {value: span(seen.range) for value, seen in observer.observations().items()}
    observer.watch(cut(stream, steps // 3, steps), fresh=False)
    growing = {
        value for value, seen in observer.observations().items() if span(seen.range) > _STILL_GROWING * early[value]
    }
    return Growth(trial, [name for name, (state, _) in groups.items() if not growing.isdisjoint(state.reads)])


def _can_be_joined(streams: list[Stream]) -> bool:
    shapes = {(name, steps.shape[1:]) for stream in streams for name, steps in stream.items()}
    return len(shapes) == len({name for name, _ in shapes})


def _repeated(streams: list[Stream], steps: int) -> Stream:
    parts, total, supply = [], 0, cycle(streams)
    while total < steps:
        parts.append(next(supply))
        total += length(parts[-1])
    return cut(joined(parts), 0, steps)
