"""Shares out the recorded data, and the time that an effort allows, among the trials of a search."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.cost import load_seconds, step_seconds
from qopt.calibration.options import Options
from qopt.calibration.running.recording import cut, length
from qopt.calibration.running.runner import Protocol, Stream
from qopt.calibration.running.trial import Trial

_HELD_OUT_EVERY = 4
_PIECES_IF_STATELESS = 16
_MOST_JUDGING_SECONDS = 3
_LOADS_PER_LOWERING, _RESTART_SHARE = 10, 0.3
_LEAST_SCREENINGS, _LEAST_REFINEMENTS, _LEAST_WIDENINGS = 48, 12, 2
_SHORTEST_WINDOW, _STRETCH_SHARE = 30, 0.65


class Budget(NamedTuple):
    """Estimated seconds of one core: for one run of each kind, and for a whole search."""

    screening: float
    refining: float
    judging: float
    search: float
    most_widenings: int
    least_promise: float
    """A search stops once no move can be hoped to remove this share of the error."""


_BUDGETS = {
    "low": Budget(0.009, 0.009, 0.03, 0.3, 2, 1),
    "normal": Budget(0.009, 0.025, 0.07, 0.6, 2, 0.12),
    "high": Budget(0.05, 0.15, 0.6, 18.0, 28, 0.0002),
}


class Pace(NamedTuple):
    """Estimated seconds for a step in float, for one of the slowest candidate, and for loading a model."""

    budget: Budget
    step: float
    slowest_step: float
    load: float
    judged_steps: float
    """How many steps a candidate may be run for."""

    @staticmethod
    def of(module: ModuleOp, protocol: Protocol, streams: list[Stream], options: Options) -> "Pace":
        budget, step, load = _BUDGETS[options.effort], step_seconds(module), load_seconds(module)
        # Only a new interpreter resets variables. On short sequences that takes longer than running them.
        restart = protocol.has_variables * load * _RESTART_SHARE * len(streams) / sum(map(length, streams))
        slowest = max(step_seconds(module, int16=16 in options.widths), restart)
        judged = min(budget.judging / step, _MOST_JUDGING_SECONDS / slowest)
        return Pace(budget, max(step, restart), slowest, load, judged)


class Bench(NamedTuple):
    """`screening` and `refining` are parts of `seen`. No search looks at `held_out`."""

    screening: Trial
    refining: Trial
    seen: Trial
    held_out: Trial
    screening_runs: int
    refining_runs: int
    widening_runs: int
    least_promise: float
    long_stream: Trial | None = None
    """Only if state grows on it beyond what the data shows."""

    @staticmethod
    def of(model: bytes, protocol: Protocol, streams: list[Stream], has_state: bool, pace: Pace) -> "Bench":
        budget, step, slowest_step, load, judged = pace
        seen, held_out = _split(streams, has_state)
        seen = Trial.of(model, protocol, _within(seen, judged * (1 - 1 / _HELD_OUT_EVERY)))
        held_out = Trial.of(model, protocol, _within(held_out, judged / _HELD_OUT_EVERY))
        screening, refining = (
            seen if seen.steps <= steps else Trial.of(model, protocol, _sample(seen.streams, steps))
            for steps in (budget.screening / step, budget.refining / step)
        )

        def runs(trial: Trial, seconds: float, least: int) -> int:
            return max(int(seconds / (step * trial.steps + load)), least)

        widening = slowest_step * (seen.steps + held_out.steps) + _LOADS_PER_LOWERING * load

        return Bench(
            screening,
            refining,
            seen,
            held_out,
            runs(screening, budget.search / 2, _LEAST_SCREENINGS),
            runs(refining, budget.search, _LEAST_REFINEMENTS),
            min(max(int(budget.search / 2 / widening), _LEAST_WIDENINGS), budget.most_widenings),
            budget.least_promise,
        )

    def with_long_stream(self, trial: Trial) -> "Bench":
        """Searches then weigh that stream as much as all the others."""
        screening, refining = (part + trial.weighted(part.signal) for part in (self.screening, self.refining))
        return self._replace(
            screening=screening, refining=refining, long_stream=trial, refining_runs=self.refining_runs // 3
        )


def _split(streams: list[Stream], has_state: bool) -> tuple[list[Stream], list[Stream]]:
    """The streams that searches may see, and those held out."""
    if not has_state and len(streams) < _PIECES_IF_STATELESS:
        size = -(-sum(map(length, streams)) // _PIECES_IF_STATELESS)
        streams = [cut(stream, start, start + size) for stream in streams for start in range(0, length(stream), size)]
    if len(streams) == 1:  # Its last steps are held out, but they can be reached only through the first.
        return [cut(streams[0], 0, length(streams[0]) - length(streams[0]) // _HELD_OUT_EVERY)], streams
    held = set(range(len(streams) - 1, 0, -_HELD_OUT_EVERY))
    return [s for i, s in enumerate(streams) if i not in held], [s for i, s in enumerate(streams) if i in held]


def _within(streams: list[Stream], steps: float) -> list[Stream]:
    """Evenly spaced streams of about so many steps in all. One is cut short only if it alone is far too long."""
    count = min(round(len(streams) * steps / sum(map(length, streams))), len(streams))
    if count < 1:
        middle = streams[len(streams) // 2]
        return [middle if length(middle) <= 4 * steps else cut(middle, 0, max(int(4 * steps), 2))]
    return [streams[int((index + 0.5) * len(streams) / count)] for index in range(count)]


def _sample(streams: list[Stream], steps: float) -> list[Stream]:
    """About so many steps, from as many of the streams as can be: quiet ones suffer from rounding, loud from clipping.

    One stretch is kept as long as is affordable, for only there does state go far, and gather errors.
    """
    longest = max(streams, key=length)
    rest = [stream for stream in streams if stream is not longest]
    stretch = _middle(longest, max(int(steps * (_STRETCH_SHARE if rest else 1)), 2))
    steps -= length(stretch)
    windows = [_middle(stream, max(int(steps / len(rest)), _SHORTEST_WINDOW)) for stream in rest]
    return [stretch, *(windows and _within(windows, max(steps, 1)))]


def _middle(stream: Stream, steps: int) -> Stream:
    """Recordings often start with silence. But a signature that runs for fewer steps than others runs at the start."""
    start = max(length(stream) - steps, 0) // 2 if len(set(map(len, stream.values()))) == 1 else 0
    return cut(stream, start, start + steps)
