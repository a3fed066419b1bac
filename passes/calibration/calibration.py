"""A float model with its data, ready to run the one on the other."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import filterfalse

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.context import make_context
from qopt.passes.analysis.states import find_states
from qopt.passes.analysis.timing import step_seconds
from qopt.passes.calibration import coverage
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
from qopt.runtime.workers import Workers
from qopt.targets import Form, Target

_HELD_OUT_EVERY, _LEAST_STEPS_TO_HOLD_OUT = 8, 64
_EPISODES_IF_STATELESS, _FEW_STEPS = 32, 4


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
        self.observer = Observer(workers, self.schedule)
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
        return any(state.kind == "fused" for state in self._states) and self.carries_state

    @property
    def carries_state(self) -> bool:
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
            self.judge.prepare(self.checked_episodes(*self.parts(holds_out)), Queue.BACKGROUND)

    def checked_episodes(self, seen: list[Episode], held_out: list[Episode]) -> list[Episode]:
        """Holding steps out may have cut the sequences, which some metrics need whole."""
        return self.sequences if self.evaluator.objective.needs_sequences else [*seen, *held_out]

    def check_statistics(self, module: ModuleOp, statistics: Observations) -> None:
        """Refuses data that leaves a part of the model unseen. `module` is the form that was watched."""
        coverage.check_statistics(module, statistics, self.sequences, self.schedule, self._module)

    def expand(self, module: ModuleOp, widths: Sequence[int], keep_float: str, allow_float: bool) -> None:
        """Leaves every op either able to run in integers or marked to stay float."""
        simplify(module, self._target, keep_float)

        def first_look() -> dict[SSAValue, Range]:
            """This leaves out what a search would hold out."""
            [statistics] = Tapped(module, for_search=False).start(self.observer, _split(self.episodes)[0])()
            return ranges_of(module, statistics)

        take_roots(module, first_look if 16 in widths else dict)
        legalize(module, self._target, widths, allow_float, self.is_streaming)

    def parts(self, holds_out: bool) -> tuple[list[Episode], list[Episode]]:
        """The episodes to calibrate on, and those that are held out."""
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
