"""A float model with its data, and what running the one on the other shows."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import filterfalse
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.context import make_context
from qopt.passes.analysis.states import find_states
from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration import coverage, growth
from qopt.passes.calibration.masked_logits import without_masks
from qopt.passes.calibration.preparation import legalize, make_runnable, restore_floats, simplify
from qopt.passes.calibration.schedule import open_job
from qopt.passes.calibration.static_shapes import at_declared_shapes, fix_shapes
from qopt.passes.calibration.taps import Observations, Tapped, ranges_of
from qopt.passes.converted.narrow_integers import wide_integers
from qopt.passes.devices.fix_shapes import FixShapesPass
from qopt.passes.devices.ports import mark_ports
from qopt.passes.scales.recorded import Range
from qopt.passes.spectral.take_roots import take_roots
from qopt.runtime.data import Data
from qopt.runtime.dataset import Episode, read_sequences, total_steps
from qopt.runtime.evaluator import Evaluator
from qopt.runtime.objective import Objective
from qopt.runtime.observer import Observer
from qopt.runtime.pool import Queue
from qopt.runtime.ports import Entry
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Pending, Workers, wait_all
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


class Observing(NamedTuple):
    """Lets the caller work while the slower runs finish."""

    plain: Observations
    """Just what `finish` will give, unless a long stream adds to it."""
    finish: Pending[Observed]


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
        self._states = find_states(module)
        # Quantizing may move any state into variables.
        self.schedule = schedule._replace(has_variables=bool(self._states))
        self._observer = Observer(workers, self.schedule)
        self.evaluator = Evaluator(workers, self.reference, self.schedule, objective)
        # A search sees small errors best against the graph that it works on, but results answer to the user's model.
        self.judge = Evaluator(workers, shipped, self.schedule, objective, "builtin") if shipped else self.evaluator
        if Form.DYNAMIC_SHAPES in target.avoids:
            self._fix_shapes(schedule.entries)

    def _fix_shapes(self, entries: list[Entry]) -> None:
        """Where TFLite Micro needs that, or where nothing is lost, as most rewrites for speed need static shapes."""
        inputs = {port.name: port for entry in entries for port in entry.inputs}
        if fix_shapes(self._module, self.workers):
            self._pieces = at_declared_shapes(self._pieces, entries)
            self.notes.append("shapes were fixed as declared, for TFLite Micro; --target litert keeps them resizable")
        elif not (self._target.resizes and any(-1 in port.declared_shape for port in inputs.values())):
            segments = (segment for sequence in self.sequences for segment in sequence.segments)
            if all(stored.shape[1:] == inputs[name].shape for segment in segments for name, stored in segment):
                FixShapesPass().apply(make_context(), self._module)

    @cached_property
    def sequences(self) -> list[Episode]:
        sequences = read_sequences(self._pieces, self.workers.folder, self.progress)
        coverage.check_data(sequences, self.schedule, has_state=bool(self._states))
        if Form.INT64 in self._target.avoids and wide_integers(self._module):
            coverage.check_fits_int32(sequences, self.schedule)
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

    def start_judge(self, seconds: float, holds_out: bool) -> None:
        """Starts to run the float model on all the data, if that takes no longer than this."""
        if total_steps(self.sequences) * step_seconds(self._module) <= seconds:
            self.judge.prepare(self.checked_episodes(*self._parts(holds_out)), Queue.BACKGROUND)

    def checked_episodes(self, seen: list[Episode], held_out: list[Episode]) -> list[Episode]:
        """Holding steps out may have cut the sequences, which some metrics need whole."""
        return self.sequences if self.evaluator.objective.needs_sequences else [*seen, *held_out]

    def observe(self, plain: ModuleOp, widths: Sequence[int], tuned: ModuleOp | None = None) -> Observed:
        return self.start_observing(plain, widths, tuned, growth.LEAST_SECONDS).finish()

    def start_observing(
        self, plain: ModuleOp, widths: Sequence[int], tuned: ModuleOp | None, long_stream_seconds: float
    ) -> Observing:
        """Watches forms of the model. `tuned` is for a search, so it is sampled, and some data is held out."""
        (seen, held_out), observer = self._parts(holds_out=tuned is not None), self._observer
        self.progress.start("calibrating", 1)
        if self._carries_state and (episode := growth.long_episode(plain, seen, long_stream_seconds)):
            self.evaluator.plain.prepare([episode])
        tapped = Tapped(plain, for_search=False)
        watching = tapped.start(observer, *filter(None, (seen, held_out))) if tuned else self._in_halves(tapped, seen)
        sampled = tuned and Tapped(tuned, for_search=True)
        sampling = sampled and sampled.start(observer, seen)
        statistics, rest, *_ = *watching(), {}
        if _goes_beyond(rest, statistics):
            seen, held_out, rest = self.episodes, [], {}
            sampling = sampled and sampled.start(observer, seen)
            [statistics] = tapped.start(observer, seen)()
        overall = _merged(statistics, rest)
        coverage.check_statistics(plain, overall, self.sequences, self.schedule, self._module)
        finding = self._carries_state and growth.start_long_stream(
            self.evaluator.plain, observer, tapped, statistics, seen, widths, long_stream_seconds
        )
        so_far = without_masks(plain, overall)

        def finish() -> Observed:
            long_stream, final = finding() if finding else None, so_far
            for_search = sampling()[0] if sampling else {}
            if long_stream and long_stream.is_covered:
                more = wait_all(each.start(observer, [long_stream.episode]) for each in (tapped, sampled) if each)
                final = without_masks(plain, _merged(_merged(statistics, more[0][0]), rest))
                for_search = _merged(for_search, more[1][0]) if sampled else {}
            return Observed(final, without_masks(tuned, for_search) if tuned else {}, seen, held_out, long_stream)

        return Observing(so_far, finish)

    def _in_halves(self, tapped: Tapped, episodes: list[Episode]) -> Pending[list[Observations]]:
        """Two workers share the run. Their number is fixed, so that results do not depend on that of cores."""
        halves = [tapped.start(self._observer, half) for half in (episodes[::2], episodes[1::2]) if half]
        return lambda: [reduce(_merged, (found for half in halves for found in half()))]

    def expand(self, module: ModuleOp, widths: Sequence[int], keep_float: str, allow_float: bool) -> None:
        """Leaves every op either able to run in integers or marked to stay float."""
        simplify(module, self._target, keep_float)

        def first_look() -> dict[SSAValue, Range]:
            """This leaves out what a search would hold out."""
            [statistics] = Tapped(module, for_search=False).start(self._observer, _split(self.episodes)[0])()
            return ranges_of(module, statistics)

        take_roots(module, first_look if 16 in widths else dict)
        legalize(module, self._target, widths, allow_float, self.is_streaming)

    def _parts(self, holds_out: bool) -> tuple[list[Episode], list[Episode]]:
        return _split(self.episodes) if holds_out else (self.episodes, [])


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
