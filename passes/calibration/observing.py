"""What the tensors of a float model hold on its data, and on a long stream if its state grows there."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.calibration import growth
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.masked_logits import without_masks
from qopt.passes.calibration.taps import Observations, Tapped
from qopt.runtime.dataset import Episode
from qopt.runtime.workers import Pending

# Held-out data that passes a tensor's range by this share of it is too rare to go without.
_MOST_OVERSHOOT = 0.5


class Observed(NamedTuple):
    plain: Observations
    """Of the plain module, on all the data."""
    tuned: Observations
    """Of the tuned module, if there is one, on the episodes that are `seen`."""
    seen: list[Episode]
    held_out: list[Episode]
    long_stream: growth.LongStream | None


class Observing:
    """Waits for the plain module's run, and lets the caller work while the slower ones finish."""

    def __init__(
        self,
        calibration: Calibration,
        plain: ModuleOp,
        widths: Sequence[int],
        tuned: ModuleOp | None = None,
        long_stream_seconds: float = growth.LEAST_SECONDS,
    ) -> None:
        """`tuned` is a form of the model for a search, so it is sampled, and some data is held out."""
        self._observer, evaluator = calibration.observer, calibration.evaluator.plain
        self._seen, self._held_out = calibration.parts(holds_out=tuned is not None)
        calibration.progress.start("calibrating", 1)
        if calibration.carries_state and (episode := growth.long_episode(plain, self._seen, long_stream_seconds)):
            evaluator.prepare([episode])

        self._tapped, self._sampled = Tapped(plain, for_search=False), None
        if tuned is None:
            self._on_seen, self._on_held_out = self._in_halves(self._seen), {}
        else:
            self._watch_beside(tuned, calibration.episodes)
        overall = _merged(self._on_seen, self._on_held_out)
        calibration.check_statistics(plain, overall)

        self._long_stream: Pending[growth.LongStream | None] = lambda: None
        if calibration.carries_state:
            self._long_stream = growth.start_long_stream(
                evaluator, self._observer, self._tapped, self._on_seen, self._seen, widths, long_stream_seconds
            )
        self.plain = without_masks(plain, overall)
        """Just what `finish` will give, unless a long stream adds to it."""

    def finish(self) -> Observed:
        long_stream, plain, tuned = self._long_stream(), self.plain, {}
        added = [long_stream.episode] if long_stream and long_stream.is_covered else []
        on_added = self._tapped.start(self._observer, added) if added else None
        if self._sampled:
            runs = [self._sampled.start(self._observer, part) for part in (self._seen, added) if part]
            tuned = without_masks(self._sampled.module, _all_of(runs))
        if on_added:
            overall = reduce(_merged, [self._on_seen, *on_added(), self._on_held_out])
            plain = without_masks(self._tapped.module, overall)
        return Observed(plain, tuned, self._seen, self._held_out, long_stream)

    def _in_halves(self, episodes: list[Episode]) -> Observations:
        """Two workers share the run. Their number is fixed, so that results do not depend on that of cores."""
        return _all_of([self._tapped.start(self._observer, half) for half in (episodes[::2], episodes[1::2]) if half])

    def _watch_beside(self, tuned: ModuleOp, everything: list[Episode]) -> None:
        """The tuned module's run starts here. The observer remembers it, for `finish` to ask again."""
        watching = self._tapped.start(self._observer, *filter(None, (self._seen, self._held_out)))
        self._sampled = Tapped(tuned, for_search=True)
        self._sampled.start(self._observer, self._seen)
        self._on_seen, *rest = watching()
        self._on_held_out = rest[0] if rest else {}
        if _goes_beyond(self._on_held_out, self._on_seen):
            self._seen, self._held_out, self._on_held_out = everything, [], {}
            self._sampled.start(self._observer, everything)
            [self._on_seen] = self._tapped.start(self._observer, everything)()


def observe(calibration: Calibration, module: ModuleOp, widths: Sequence[int]) -> Observations:
    """On all the data."""
    return Observing(calibration, module, widths).finish().plain


def _all_of(runs: list[Pending[list[Observations]]]) -> Observations:
    return reduce(_merged, [found for run in runs for found in run()])


def _merged(statistics: Observations, more: Observations) -> Observations:
    return statistics | {value: statistics[value].merged(found) for value, found in more.items()}


def _goes_beyond(held_out: Observations, seen: Observations) -> bool:
    for value, statistics in held_out.items():
        (low, high), (least, greatest) = seen[value].range, statistics.range
        if max(low - least, greatest - high) > _MOST_OVERSHOOT * (high - low):
            return True
    return False
