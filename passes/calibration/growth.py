"""Finds out whether state grows, on a long stream, beyond what the calibration sequences show."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.passes.analysis.dataflow import has_feedback
from qopt.passes.analysis.graph import is_activation
from qopt.passes.analysis.states import State, find_states
from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration.simulation import with_clipping
from qopt.passes.calibration.taps import Observations, Tapped
from qopt.passes.scales.recorded import span
from qopt.runtime.dataset import Episode
from qopt.runtime.evaluator import Evaluator, whole
from qopt.runtime.objective import decibels
from qopt.runtime.observer import Observer
from qopt.runtime.workers import Pending, wait_all

LEAST_SECONDS = 0.03
"""The estimated time that a long stream may take with no search to pay for."""
_TIMES_AS_LONG = 50
# Sequences shorter than this may not even fill a ring buffer.
_SHORT_SEQUENCE = 16
# Clipping that leaves the output this clean is not worth any range.
_HARMLESS_DB = 35
_STILL_GROWING = 1.5


class LongStream(NamedTuple):
    """The sequences back to back."""

    episode: Episode
    is_covered: bool
    """Whether ranges are to cover it."""
    unsettled: Sequence[str] = ()
    """The states that were still growing at its end."""


def long_episode(module: ModuleOp, episodes: list[Episode], seconds: float) -> Episode | None:
    """None if the model has no use for such a stream, or cannot afford one."""
    longest = max(episode.steps for episode in episodes)
    steps = min(_TIMES_AS_LONG * longest, int(seconds / step_seconds(module)))
    if steps < 2 * longest or not _growing_states(module) or not _is_one_kind(episodes):
        return None
    return _repeated(episodes, steps) if _are_short(episodes) or has_feedback(module) else None


def start_long_stream(
    evaluator: Evaluator,
    observer: Observer,
    tapped: Tapped,
    statistics: Observations,
    episodes: list[Episode],
    widths: Sequence[int],
    seconds: float,
) -> Pending[LongStream | None]:
    states = _growing_states(tapped.module)
    ranges = {read: statistics[read].range for state in states for read in state.reads if read in statistics}
    episode = long_episode(tapped.module, episodes, seconds) if ranges else None
    if episode is None:
        return lambda: None
    try:
        clipped = evaluator.start(with_clipping(tapped.module, ranges), whole([episode]))
    except QoptError:  # A model with a cache of fixed length is not meant to run for so long.
        return lambda: None

    def finish() -> LongStream | None:
        try:
            if decibels(max(clipped().values())) > _HARMLESS_DB:
                return LongStream(episode, is_covered=_are_short(episodes))
        except QoptError:
            return None
        parts = episode.cut(0, episode.steps // 3), episode
        [early], [late] = wait_all(tapped.start(observer, [part]) for part in parts)
        growing = {read for read in ranges if span(late[read].range) > _STILL_GROWING * span(early[read].range)}
        unsettled = [state.name for state in states if not growing.isdisjoint(state.reads)]
        # No range holds state that never stops growing. 16 bits can afford to try; 8 would lose the short streams too.
        return LongStream(episode, not unsettled or 16 in widths, unsettled)

    return finish


def _growing_states(module: ModuleOp) -> list[State]:
    """A fused op's state has fixed bounds."""
    return [state for state in find_states(module) if state.kind != "fused" and any(map(is_activation, state.reads))]


def _are_short(episodes: list[Episode]) -> bool:
    return all(episode.steps < _SHORT_SEQUENCE for episode in episodes)


def _is_one_kind(episodes: list[Episode]) -> bool:
    """Whether all steps have the same inputs, of the same shapes."""
    segments = (segment for episode in episodes for segment in episode.segments)
    return len({tuple((name, stored.shape[1:]) for name, stored in segment) for segment in segments}) == 1


def _repeated(episodes: list[Episode], steps: int) -> Episode:
    parts, total, supply = [], 0, cycle(episodes)
    while total < steps:
        parts.append(next(supply))
        total += parts[-1].steps
    return Episode.joined(parts).cut(0, steps)
