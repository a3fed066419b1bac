"""Finds out whether state grows, on a long stream, beyond what the calibration sequences show."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from qopt.dialects.errors import QoptError
from qopt.passes.analysis.dataflow import has_feedback
from qopt.passes.analysis.states import find_states
from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration.simulation import with_clipping
from qopt.passes.calibration.taps import Observations, Tapped
from qopt.passes.scales.recorded import span
from qopt.runtime.dataset import Episode
from qopt.runtime.evaluator import Evaluator, whole
from qopt.runtime.objective import decibels
from qopt.runtime.workers import wait_all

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


def find_long_stream(
    evaluator: Evaluator,
    tapped: Tapped,
    statistics: Observations,
    episodes: list[Episode],
    widths: Sequence[int],
    seconds: float,
) -> LongStream | None:
    """None if the model has no use for such a stream, or cannot afford one."""
    module, longest = tapped.module, max(episode.steps for episode in episodes)
    # A fused op's state has fixed bounds.
    states = [s for s in find_states(module) if s.kind != "fused" and any(read in statistics for read in s.reads)]
    is_short = longest < _SHORT_SEQUENCE
    steps = min(_TIMES_AS_LONG * longest, int(seconds / step_seconds(module)))
    if not states or steps < 2 * longest or not _is_one_kind(episodes) or not (is_short or has_feedback(module)):
        return None
    episode = _repeated(episodes, steps)
    ranges = {read: statistics[read].range for state in states for read in state.reads if read in statistics}
    try:
        errors = evaluator.errors(with_clipping(module, ranges), whole([episode]))
    except QoptError:  # A model with a cache of fixed length is not meant to run for so long.
        return None
    if decibels(max(errors.values())) > _HARMLESS_DB:
        return LongStream(episode, is_covered=is_short)

    parts = episode.cut(0, steps // 3), episode
    early, late = wait_all(tapped.start(evaluator.workers, evaluator.schedule, [part]) for part in parts)
    growing = {read for read in ranges if span(late[read].range) > _STILL_GROWING * span(early[read].range)}
    unsettled = [state.name for state in states if not growing.isdisjoint(state.reads)]
    # No range holds state that never stops growing. 16 bits can afford to try; 8 would lose the short streams too.
    return LongStream(episode, not unsettled or 16 in widths, unsettled)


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
