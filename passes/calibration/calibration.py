"""A float model with its data, and what running the one on the other shows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.passes.analysis.states import find_states
from qopt.passes.calibration import coverage, growth
from qopt.passes.calibration.masked_logits import without_masks
from qopt.passes.calibration.preparation import legalize, make_runnable, restore_floats, simplify
from qopt.passes.calibration.schedule import open_job
from qopt.passes.calibration.static_shapes import at_declared_shapes, fix_shapes
from qopt.passes.calibration.taps import Observations, Tapped, ranges_of
from qopt.passes.devices.fix_shapes import FixShapesPass
from qopt.passes.devices.ports import mark_ports
from qopt.passes.spectral.take_roots import needs_ranges, take_roots
from qopt.runtime.data import Data
from qopt.runtime.dataset import Episode, read_sequences, total_steps
from qopt.runtime.evaluator import Evaluator
from qopt.runtime.objective import Objective
from qopt.runtime.ports import Entry
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers, wait_all
from qopt.targets import Form, Target

_HELD_OUT_EVERY, _LEAST_STEPS_TO_HOLD_OUT = 8, 64
_EPISODES_IF_STATELESS, _FEW_STEPS = 32, 4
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


class Calibration:
    """Makes `module` runnable, and marks its state pairs and ports. The data is read when it is first needed."""

    def __init__(
        self,
        module: ModuleOp,
        data: Data,
        state: Mapping[str, str],
        target: Target,
        objective: Objective,
        workers: Workers,
        progress: Progress,
        ports: Mapping[str, str] | None = None,
    ) -> None:
        self._module, self._target, self.workers, self.progress = module, target, workers, progress
        make_runnable(module, workers)
        shipped = restore_floats(module)
        self.reference, schedule, self._pieces, self.pairs, self.notes = open_job(module, data, state, workers)
        mark_ports(module, ports or {}, target)
        if Form.DYNAMIC_SHAPES in target.avoids and fix_shapes(module, workers):
            self._pieces = at_declared_shapes(self._pieces, schedule.entries)
            self.notes.append("shapes were fixed as declared, for TFLite Micro; --target litert keeps them resizable")
        self._states = find_states(module)
        # Quantizing may move any state into variables.
        self.schedule = schedule._replace(has_variables=bool(self._states))
        self.evaluator = Evaluator(workers, self.reference, self.schedule, objective)
        # A search sees small errors best against the graph that it works on, but results answer to the user's model.
        self.judge = Evaluator(workers, shipped, self.schedule, objective, "builtin") if shipped else self.evaluator
        resizes = target.resizes and any(
            -1 in port.declared_shape for entry in schedule.entries for port in entry.inputs
        )
        if Form.DYNAMIC_SHAPES in target.avoids and not resizes and self._keeps_declared_shapes(schedule.entries):
            FixShapesPass().apply(make_context(), module)  # Most rewrites for speed need static shapes.

    def _keeps_declared_shapes(self, entries: list[Entry]) -> bool:
        shapes = {port.name: port.shape for entry in entries for port in entry.inputs}
        segments = (segment for sequence in self.sequences for segment in sequence.segments)
        return all(stored.shape[1:] == shapes[name] for segment in segments for name, stored in segment)

    @cached_property
    def sequences(self) -> list[Episode]:
        sequences = read_sequences(self._pieces, self.workers.folder, self.progress)
        coverage.check_data(sequences, self.schedule, has_state=bool(self._states))
        return sequences

    @property
    def is_streaming(self) -> bool:
        """Whether a fused op's state is ever carried from one step to the next."""
        return any(state.kind == "fused" for state in self._states) and self._carries_state

    @property
    def _carries_state(self) -> bool:
        """Where every sequence has one step, the caller resets state at each."""
        return any(sequence.steps > 1 for sequence in self.sequences)

    @cached_property
    def episodes(self) -> list[Episode]:
        """The sequences. With no state, steps stand alone, so they are cut up evenly, unless a metric needs them."""
        if self._states or self.evaluator.objective.needs_sequences:
            return self.sequences
        everything = Episode.joined(self.sequences)
        size = max(everything.steps // _EPISODES_IF_STATELESS, min(everything.steps // _HELD_OUT_EVERY, _FEW_STEPS))
        return [everything.cut(start, start + size) for start in range(0, everything.steps, size)]

    def observe(
        self,
        plain: ModuleOp,
        widths: Sequence[int],
        tuned: ModuleOp | None = None,
        long_stream_seconds: float = growth.LEAST_SECONDS,
    ) -> Observed:
        """Watches forms of the model. `tuned` is for a search, so it is sampled, and some data is held out."""
        seen, held_out = _split(self.episodes) if tuned else (self.episodes, [])
        self.progress.start("calibrating", 1)
        tapped = [Tapped(plain, for_search=False)] + ([Tapped(tuned, for_search=True)] if tuned else [])
        checking = tapped[0].start(self.workers, self.schedule, held_out) if held_out else None
        statistics = self._watch(tapped, seen)
        rest = checking() if checking else {}
        if _goes_beyond(rest, statistics[0]):
            seen, held_out, rest = self.episodes, [], {}
            statistics = self._watch(tapped, seen)
        coverage.check_statistics(plain, _merged(statistics[0], rest), self.sequences, self.schedule, self._module)

        long_stream = None
        if self._carries_state:
            long_stream = growth.find_long_stream(
                self.evaluator.plain, tapped[0], statistics[0], seen, widths, long_stream_seconds
            )
        if long_stream and long_stream.is_covered:
            statistics = list(map(_merged, statistics, self._watch(tapped, [long_stream.episode])))
        for_search = without_masks(tuned, statistics[1]) if tuned else {}
        return Observed(without_masks(plain, _merged(statistics[0], rest)), for_search, seen, held_out, long_stream)

    def expand(self, module: ModuleOp, widths: Sequence[int], keep_float: str, allow_float: bool) -> None:
        """Leaves every op either able to run in integers or marked to stay float."""
        simplify(module, self._target, keep_float)
        ranges = {}
        if 16 in widths and needs_ranges(module):  # This first look leaves out what a search would hold out.
            [statistics] = self._watch([Tapped(module, for_search=False)], _split(self.episodes)[0])
            ranges = ranges_of(module, statistics)
        take_roots(module, ranges)
        legalize(module, self._target, widths, allow_float, self.is_streaming)

    def _watch(self, tapped: list[Tapped], episodes: list[Episode]) -> list[Observations]:
        return wait_all(each.start(self.workers, self.schedule, episodes) for each in tapped)


def _split(episodes: list[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Holds out every eighth episode or, if there are fewer, the last eighth of each."""
    if total_steps(episodes) < _LEAST_STEPS_TO_HOLD_OUT:
        return episodes, []
    if len(episodes) >= _HELD_OUT_EVERY:
        held_out = episodes[_HELD_OUT_EVERY // 2 :: _HELD_OUT_EVERY]
        is_held = set(held_out).__contains__
        return list(filterfalse(is_held, episodes)), held_out
    parts = [episode.split(episode.steps - episode.steps // _HELD_OUT_EVERY) for episode in episodes]
    return [head for head, _ in parts], [tail for _, tail in parts if tail.steps]


def _merged(statistics: Observations, more: Observations) -> Observations:
    return statistics | {value: statistics[value].merged(found) for value, found in more.items()}


def _goes_beyond(held_out: Observations, seen: Observations) -> bool:
    for value, statistics in held_out.items():
        (low, high), (least, greatest) = seen[value].range, statistics.range
        if max(low - least, greatest - high) > _MOST_OVERSHOOT * (high - low):
            return True
    return False
