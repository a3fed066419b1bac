"""Finds out whether state grows, on a long stream, beyond what the calibration sequences show."""

from graphlib import CycleError, TopologicalSorter
from itertools import cycle
from typing import NamedTuple

from qopt.calibration.observing.observer import Observer
from qopt.calibration.observing.simulation import with_clipping
from qopt.calibration.planning.groups import Group, span
from qopt.calibration.planning.layout import Layout
from qopt.calibration.running.recording import cut, joined, length
from qopt.calibration.running.runner import Protocol, Stream
from qopt.calibration.running.trial import Trial
from qopt.calibration.states import State
from qopt.dialects.errors import QoptError
from qopt.passes.support import edit

TIMES_AS_LONG = 50
# Clipping that leaves the output this clean is not worth any range.
_HARMLESS_DB = 35
_STILL_GROWING = 1.5


class Growth(NamedTuple):
    unsettled: list[str]
    """The states that were still growing at the end."""


def run_long(
    layout: Layout, model: bytes, protocol: Protocol, streams: list[Stream], most_steps: float
) -> tuple[Trial | None, Growth | None]:
    trial = _long_trial(layout, model, protocol, streams, most_steps) if _has_feedback(layout) else None
    return trial, trial and _find_growth(layout, trial)


def _has_feedback(layout: Layout) -> bool:
    """Whether some state is computed from itself. A ring buffer only delays, so it forgets in a few steps."""
    made_from: dict[Group, set[Group | None]] = {}
    for group in layout.groups:
        sources = (operand for source in group.sources if (op := edit.producer(source)) for operand in op.operands)
        made_from[group] = set(map(layout.group_of.get, sources))
    try:
        TopologicalSorter(made_from).prepare()
    except CycleError:
        return True
    # Values that stay float are in no group, so a loop through them was not seen.
    return any(edit.KEEP_FLOAT in op.attributes for op in edit.ops_in(layout.module))


def _long_trial(
    layout: Layout, model: bytes, protocol: Protocol, streams: list[Stream], most_steps: float
) -> Trial | None:
    """The sequences back to back, for as long as is affordable. None if the model has no use for such a stream."""
    longest = max(map(length, streams))
    steps = min(TIMES_AS_LONG * longest, int(most_steps))
    if not _read_states(layout) or longest == 1 or steps < 2 * longest or not _can_be_joined(streams):
        return None
    try:
        return Trial.of(model, protocol, [_repeated(streams, steps)])
    except QoptError:  # A model with a cache of fixed length is not meant to run for so long.
        return None


def _find_growth(layout: Layout, trial: Trial) -> Growth | None:
    """None if clipping the state to its observed range does no harm on this long stream."""
    states = _read_states(layout)
    ranges = {read: group.observed for state, group in states for read in state.reads}
    if trial.sqnr(with_clipping(layout.module, ranges)) > _HARMLESS_DB:
        return None
    observer, [stream] = Observer(layout.module, trial.protocol, ranges), trial.streams
    observer.watch(cut(stream, 0, trial.steps // 3), fresh=True)
    early = observer.observations()
    observer.watch(cut(stream, trial.steps // 3, trial.steps), fresh=False)
    late = observer.observations()
    growing = {value for value in late if span(late[value].range) > _STILL_GROWING * span(early[value].range)}
    return Growth([state.name for state, _ in states if not growing.isdisjoint(state.reads)])


def _read_states(layout: Layout) -> list[tuple[State, Group]]:
    """A fused op's state has fixed bounds, and state that is never read cannot matter."""
    states = (state for state in layout.states if state.kind != "fused" and state.reads)
    return [(state, group) for state in states if (group := layout.group_of_state(state))]


def _can_be_joined(streams: list[Stream]) -> bool:
    shapes = {(name, steps.shape[1:]) for stream in streams for name, steps in stream.items()}
    return len(shapes) == len({name for name, _ in shapes})


def _repeated(streams: list[Stream], steps: int) -> Stream:
    parts, total, supply = [], 0, cycle(streams)
    while total < steps:
        parts.append(next(supply))
        total += length(parts[-1])
    return cut(joined(parts), 0, steps)
