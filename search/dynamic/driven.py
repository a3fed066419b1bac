"""Quantizes a language model, or any that has a driver, a few layers at a time.

The float model runs once, stage by stage, which gives each layer's input moments, each cache's range, and the results
of the held-out scripts. Every matrix is then rounded for its input. Under a budget, all are first rounded to four bits,
what that costs is measured, and each gets the encoding that makes the sum of the costs least.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.verify import verify
from qopt.formats.flatbuffer import write_model
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.matrices import Matrix, by_shared_input, find_matrices, inputs_of
from qopt.passes.calibration.schedule import has_variables
from qopt.passes.staging.job import Driving, open_driven_job
from qopt.passes.staging.stages import Stages
from qopt.passes.staging.sweep import Sweep, Wanted, model_file
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.passes.support.keep_float import mark_float, matching_ops
from qopt.runtime.judging import Prediction, TokenReport, judge
from qopt.runtime.progress import Progress
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.scripts import Script
from qopt.runtime.workers import Workers
from qopt.search.dynamic.config import EXTENTS
from qopt.search.dynamic.encodings import INT8, Encoding, cheapest_within, four_bit_encodings
from qopt.search.dynamic.lowering import lower
from qopt.search.dynamic.rewriting import store_weights
from qopt.search.dynamic.rounding import Group, round_matrices
from qopt.search.dynamic.sensitivity import Sensitivity
from qopt.search.dynamic.state import record_ranges, watched_values
from qopt.search.misses import shortfall_of
from qopt.search.options import Options
from qopt.search.summary import OnStage, Summary, summarize
from qopt.search.verification import Accuracy

# A row's scale and the like are estimated, so the choice of encodings leaves this share of the budget unspent.
_SLACK = 0.0005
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
        self._extent = EXTENTS[options.effort]
        for step in (InitializeVariablesPass(), SeparateAccessesPass()):
            step.apply(make_context(), module)
        mark_float(matching_ops(module, options.keep_float or ""))
        self._job = open_driven_job(module, driving, self._extent.tokens, self._extent.decoded)
        self._seen, self._held_out = self._job.split()
        self._probed = self._set_aside() if options.max_size else []
        self._objective = options.objective.bound_to(self._job.entries, tuple(name for _, name in self._job.scored))
        self._matrices = [] if options.weights.startswith("float") else find_matrices(module)
        self._stages = Stages(module, self._job.scripts)
        if options.max_size and (least := self._bytes_of(self._smallest())) > options.max_size:
            raise self._too_large(least, "the weights alone take")
        self._sweep, self._groups = self._calibrate()
        self._encodings: dict[Matrix, Encoding] = {}
        self._constants: dict[Matrix, Operation] = {}

    def run(self, size: int, on_stage: OnStage | None) -> tuple[bytes, Summary]:
        """The model came from a file of `size` bytes."""
        options = self._options
        self._round({matrix: self._choices(matrix)[0] for matrix in self._matrices})
        if options.max_size:
            self._fit(options.max_size)
        best = self._check(options)
        if options.state_bits and not options.fixed_state and best.accuracy.worst < options.floor + _AMPLE_DB:
            wider = self._check(replace(options, state_type="int16"))
            best = wider if wider.accuracy.worst > best.accuracy.worst + _WORTH_WIDER_DB else best
        if best.accuracy.worst < options.floor:
            shortfall, flag = shortfall_of(best.accuracy, best.labels, options)
            remedy = self._remedy(best.options)
            raise QoptError(f"nothing was written, as {shortfall}; try {remedy}, or accept that with {flag}")
        if on_stage:
            self._build(best.options, on_stage)
        model = Path(best.path).read_bytes()
        if options.max_size and len(model) > options.max_size:
            raise self._too_large(len(model), "the model takes")
        return model, self._summary(summarize(best.module, model, size), best)

    def _set_aside(self) -> list[Script]:
        """Scripts to measure costs on. A layer looks better than it is on those that it was rounded for."""
        scored = list(filter(self._job.is_scored, self._seen))
        chosen = scored[:: -(-len(scored) // _PROBED_SCRIPTS)]
        if len(scored) >= 3 * _PROBED_SCRIPTS:
            self._seen = [script for script in self._seen if not any(script is other for other in chosen)]
        return chosen

    def _choices(self, matrix: Matrix) -> list[Encoding]:
        """The first is tried first."""
        options = self._options
        narrow = four_bit_encodings(matrix.values.shape[1], has_blocks=options.activations == "dynamic")
        if not options.max_size:
            return [INT8] if options.weights == "int8" else narrow[:1]
        if options.fixed_weights:
            return [INT8] if options.weights == "int8" else narrow
        return [*narrow, INT8]

    def _calibrate(self) -> tuple[Sweep, list[Group]]:
        shared, config = by_shared_input(self._matrices), self._options.config
        pools = {value: number for number, matrices in enumerate(shared) for value in inputs_of(matrices)}
        ranged = watched_values(self._module) if self._options.state_bits else []
        wanted = Wanted(self._job.scored, ranged, pools if config.methods & {"equalize", "rounding"} else {})
        self._progress.start("calibrating", len(self._stages))
        sweep = Sweep(self._stages, self._seen, self._held_out, wanted, self._workers, self._progress)
        return sweep, [Group.of(each, sweep.moments.get(number), config) for number, each in enumerate(shared)]

    def _round(self, encodings: dict[Matrix, Encoding]) -> None:
        changed = {matrix: new for matrix, new in encodings.items() if self._encodings.get(matrix) != new}
        self._constants |= round_matrices(self._groups, changed, self._options.config, self._workers, self._progress)
        self._encodings = encodings

    def _fit(self, budget: int) -> None:
        overhead = sum(map(len, write_model(self._build(self._options)))) - self._bytes_of(self._encodings)
        room, least = int(budget * (1 - _SLACK)) - overhead, self._bytes_of(self._smallest())
        if least + overhead > budget:
            raise self._too_large(least + overhead, "the smallest model takes")
        widest = {
            matrix: max(self._choices(matrix), key=lambda e: e.size(matrix.values.shape)) for matrix in self._matrices
        }
        if self._bytes_of(widest) <= room:
            return self._round(widest)
        job = self._job._replace(scripts=self._probed)
        sensitivity = Sensitivity(self._stages, job, self._objective, self._extent.probed, self._workers)
        costs = sensitivity.costs(self._groups, self._constants, self._progress)
        options = {}
        for group in self._groups:
            for matrix in group.matrices:
                errors = zip(choices := self._choices(matrix), group.relative_errors(matrix, choices), strict=True)
                options[matrix] = [
                    (each, each.size(matrix.values.shape), costs[matrix] * error) for each, error in errors
                ]
        self._round(cheapest_within(max(room, least), options))

    def _smallest(self) -> dict[Matrix, Encoding]:
        return {
            matrix: min(self._choices(matrix), key=lambda e: e.size(matrix.values.shape)) for matrix in self._matrices
        }

    def _bytes_of(self, encodings: dict[Matrix, Encoding]) -> int:
        return sum(encoding.size(matrix.values.shape) for matrix, encoding in encodings.items())

    def _too_large(self, size: int, what: str) -> QoptError:
        is_fixed = self._options.fixed_weights and self._options.weights != "int4"
        remedy = "leave out --weights, or allow more" if is_fixed else "allow more"
        limit = f"--max-size is {self._options.max_size:,}"
        return QoptError(f"nothing was written, as {what} {size:,} bytes, and {limit}; {remedy}")

    def _build(self, options: Options, on_stage: OnStage | None = None) -> ModuleOp:
        copy = Copy.of(self._module)
        store_weights(self._groups, self._constants, copy.ops)
        if options.state_as_variables:
            StateAsVariablesPass().apply(make_context(), copy.module)
        if options.state_bits:
            extremes = {copy.values[value]: ends for value, ends in self._sweep.extremes.items()}
            record_ranges(copy.module, extremes, options.config)
        if on_stage:
            on_stage("calibrated", copy.module)
        # What is left are weights such as convolutions', which are few, and are not worth four bits.
        lower(copy.module, replace(options, weights="int8") if options.weights == "int4" else options, on_stage)
        return copy.module

    def _check(self, options: Options) -> _Checked:
        self._progress.start("checking", 1)
        verify(module := self._build(options))
        path = model_file(module, self._workers)
        references = {output: self._sweep.files_of(output) for output in self._job.scored}
        arguments = path, "xnnpack", has_variables(module), self._held_out, references, self._objective
        try:
            judgement = self._workers.run(judge, *arguments)
        except RuntimeRefusal as refusal:
            message = f"nothing was written, as {refusal.message}; leave the op at fault to --keep-float"
            raise QoptError(message) from None
        accuracy = Accuracy(judgement.verdicts(self._objective), sum(map(len, self._held_out)), ["xnnpack"])
        return _Checked(options, module, path, accuracy, judgement.predictions)

    def _summary(self, summary: Summary, checked: _Checked) -> Summary:
        summary.add_verdicts(checked.accuracy, checked.labels, checked.options)
        summary.add_held_out(checked.accuracy)
        summary.sequences, summary.steps = len(self._job.scripts), sum(map(len, self._job.scripts))
        summary.tokens = TokenReport.of(checked.predictions) if checked.predictions else None
        summary.state_pairs = {} if checked.options.state_as_variables else self._job.pairs
        counts = Counter[str]()
        for matrix, encoding in self._encodings.items():
            counts[str(encoding)] += matrix.values.size
        summary.weights = dict(counts.most_common())
        summary.notes.append("activations are float, so this model is for LiteRT and not for TFLite Micro")
        if checked.options.state_type != self._options.state_type:
            summary.notes.append("state is int16, as int8 would double the loss; --state-type int8 insists on it")
        return summary

    def _remedy(self, options: Options) -> str:
        if any(encoding.bits < 8 for encoding in self._encodings.values()):
            return "a larger --max-size" if options.max_size else "--weights int8"
        return "--state-type int16" if options.state_bits == 8 else "--activations float --weights float16"
