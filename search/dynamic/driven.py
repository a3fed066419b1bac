"""Quantizes a language model, or any that has a driver, a few layers at a time.

The float model runs once, stage by stage, which gives each layer's input moments, each cache's range, and the results
of the held-out scripts. Every matrix is then rounded for its input, and the finished file is judged on those scripts.
"""

from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.verify import verify
from qopt.formats.files import save_in
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.matrices import Matrix, by_shared_input, find_matrices, inputs_of
from qopt.passes.calibration.schedule import has_variables
from qopt.passes.staging.job import Driving, open_driven_job, without
from qopt.passes.staging.stages import Stages
from qopt.passes.staging.sweep import Sweep, Wanted
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support.keep_float import mark_float, matching_ops
from qopt.runtime.judging import Prediction, TokenReport, judge
from qopt.runtime.progress import Progress
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.scripts import Script
from qopt.runtime.workers import Workers
from qopt.search.dynamic.budget import Costs, Weights, file_size
from qopt.search.dynamic.config import EXTENTS
from qopt.search.dynamic.lowering import lower, prepare
from qopt.search.dynamic.notes import input_notes, result_notes
from qopt.search.dynamic.rewriting import look_up_embeddings, store_weights
from qopt.search.dynamic.rounding import Group
from qopt.search.dynamic.sensitivity import Sensitivity
from qopt.search.dynamic.state import record_ranges, watched_values
from qopt.search.misses import shortfall_of
from qopt.search.options import Options
from qopt.search.summary import OnStage, Summary, summarize
from qopt.search.verification import Accuracy

_PROBED_SCRIPTS = 2
# Unless the floor is passed by this much, state of 16 bits is tried too. It is kept if it halves the loss.
_AMPLE_DB, _WORTH_WIDER_DB = 17, 3


class _Checked(NamedTuple):
    options: Options
    module: ModuleOp
    path: str
    accuracy: Accuracy
    predictions: list[Prediction]

    @property
    def labels(self) -> dict[str, str]:
        return {name: name for name in self.accuracy.outputs}


class DrivenQuantizer:
    def __init__(
        self, module: ModuleOp, driving: Driving, options: Options, workers: Workers, progress: Progress
    ) -> None:
        self._module, self._options, self._workers, self._progress = module, options, workers, progress
        self._extent, self._notes = EXTENTS[options.effort], input_notes(module, options)
        prepare(module, options)
        self._job = open_driven_job(module, driving, self._extent.tokens, self._extent.decoded)
        self._seen, self._held_out = self._job.split()
        self._probed = self._set_aside() if options.max_size else []
        self._objective = options.objective.bound_to(self._job.entries, tuple(name for _, name in self._job.scored))
        matrices = [] if options.weights.startswith("float") else self._find_matrices()
        self._weights = Weights(matrices, options, workers, progress)
        self._stages = Stages(module, self._job.scripts)
        self._sweep, self._groups = self._calibrate(matrices)

    def run(self, size: int, on_stage: OnStage | None) -> tuple[bytes, Summary]:
        """The model came from a file of `size` bytes."""
        options = self._options
        best = self._check(self._weights.settle(self._groups, lambda: self._build(options), self._costs), options)
        if options.state_bits and not options.fixed_state and best.accuracy.worst < options.floor + _AMPLE_DB:
            best = self._with_wider_state(best)
        if best.accuracy.worst < options.floor:
            shortfall, flag = shortfall_of(best.accuracy, best.labels, options)
            remedy = self._remedy(best.options)
            raise QoptError(f"nothing was written, as {shortfall}; try {remedy}, or accept that with {flag}")
        if on_stage:
            self._build(best.options, on_stage)
        model = Path(best.path).read_bytes()
        return model, self._summary(summarize(best.module, model, size), best)

    def _set_aside(self) -> list[Script]:
        """Scripts to measure costs on. A layer looks better than it is on those that it was rounded for."""
        scored = list(filter(self._job.is_scored, self._seen))
        chosen = scored[:: ceil(len(scored) / _PROBED_SCRIPTS)]
        if len(scored) >= 3 * _PROBED_SCRIPTS:
            self._seen = without(self._seen, chosen)
        return chosen

    def _find_matrices(self) -> list[Matrix]:
        """A table with fewer rows than there are tokens is of positions or masks, which four bits would wreck."""
        vocabularies = self._job.vocabularies
        look_up_embeddings(self._module, vocabularies)
        least_rows = min(vocabularies, default=0)
        return [matrix for matrix in find_matrices(self._module) if matrix.layers or len(matrix.values) >= least_rows]

    def _calibrate(self, matrices: list[Matrix]) -> tuple[Sweep, list[Group]]:
        shared, config = by_shared_input(matrices), self._options.config
        pools = {value: number for number, group in enumerate(shared) for value in inputs_of(group)}
        ranged = watched_values(self._module) if self._options.state_bits else []
        wanted = Wanted(self._job.scored, ranged, pools if config.methods & {"equalize", "rounding"} else {})
        self._progress.start("calibrating", len(self._stages))
        sweep = Sweep(self._stages, self._seen, self._held_out, wanted, self._workers, self._progress)
        return sweep, [Group.of(each, sweep.moments.get(number), config) for number, each in enumerate(shared)]

    def _costs(self) -> Costs:
        job = self._job._replace(scripts=self._probed)
        sensitivity = Sensitivity(self._stages, job, self._objective, self._extent.probed, self._workers)
        return sensitivity.costs(self._groups, self._weights.constants, self._progress)

    def _build(self, options: Options, on_stage: OnStage | None = None) -> ModuleOp:
        copy = Copy.of(self._module)
        store_weights(self._groups, self._weights.constants, copy.ops)
        if options.state_as_variables:
            StateAsVariablesPass().apply(make_context(), copy.module)
            mark_float(matching_ops(copy.module, options.keep_float or ""))
        if options.state_bits:
            extremes = {copy.values[value]: ends for value, ends in self._sweep.extremes.items()}
            record_ranges(copy.module, extremes, options.config)
        if on_stage:
            on_stage("calibrated", copy.module)
        # What is left are weights such as convolutions', which are few, and are not worth four bits.
        lower(copy.module, replace(options, weights="int8") if options.weights == "int4" else options, on_stage)
        return copy.module

    def _check(self, module: ModuleOp, options: Options) -> _Checked:
        self._progress.start("checking", 1)
        verify(module)
        path = save_in(self._workers.folder, module)
        references = {output: self._sweep.files_of(output) for output in self._job.scored}
        arguments = path, "xnnpack", has_variables(module), self._held_out, references, self._objective
        try:
            judgement = self._workers.run(judge, *arguments)
        except RuntimeRefusal as refusal:
            message = f"nothing was written, as {refusal.message}; leave the op at fault to --keep-float"
            raise QoptError(message) from None
        accuracy = Accuracy(judgement.verdicts(self._objective), sum(map(len, self._held_out)), ["xnnpack"])
        return _Checked(options, module, path, accuracy, judgement.predictions)

    def _with_wider_state(self, narrow: _Checked) -> _Checked:
        """The better of the two, where the wider has to be worth its bytes, or be needed to reach the floor."""
        options = replace(narrow.options, state_type="int16")
        module = self._build(options)
        if options.max_size and file_size(module) > options.max_size:
            return narrow
        wider = self._check(module, options)
        is_needed = narrow.accuracy.worst < options.floor <= wider.accuracy.worst
        return wider if is_needed or wider.accuracy.worst > narrow.accuracy.worst + _WORTH_WIDER_DB else narrow

    def _summary(self, summary: Summary, checked: _Checked) -> Summary:
        summary.add_verdicts(checked.accuracy, checked.labels, checked.options)
        summary.add_held_out(checked.accuracy)
        summary.sequences, summary.steps = len(self._job.scripts), sum(map(len, self._job.scripts))
        summary.tokens = TokenReport.of(checked.predictions) if checked.predictions else None
        summary.state_pairs = {} if checked.options.state_as_variables else self._job.pairs
        summary.weights = self._weights.counts
        summary.notes += [*self._notes, *result_notes(summary, checked.options)]
        if checked.options.state_type != self._options.state_type:
            summary.notes.append("state is int16, as int8 would lose too much; --state-type int8 insists on it")
        return summary

    def _remedy(self, options: Options) -> str:
        if self._weights.has_four_bits:
            return "a larger --max-size" if options.max_size else "--weights int8"
        return "--state-type int16" if options.state_bits == 8 else "--activations float --weights float16"
