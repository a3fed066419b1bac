"""A candidate that may be the result: finished, run on all the data, and summed up."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.verify import verify
from qopt.passes.analysis.states import find_states
from qopt.passes.calibration.preparation import float_ops
from qopt.passes.legalize.expand_for_integer import loses_state
from qopt.passes.support import edit
from qopt.passes.support.keep_float import operator_name
from qopt.runtime.engines import is_installed
from qopt.runtime.evaluator import Trial, whole
from qopt.runtime.workers import Pending
from qopt.search import verification
from qopt.search.candidates import Candidate
from qopt.search.finishing import Finished
from qopt.search.options import Options
from qopt.search.summary import Summary, summarize
from qopt.search.tuning import Search
from qopt.search.verification import Accuracy


class Attempt:
    """Starts every check at once, and meanwhile works out what the graph alone tells."""

    def __init__(self, search: Search, candidate: Candidate, finished: Finished | None = None) -> None:
        _check_is_integer(candidate.module)
        calibration, options, observed = search.calibration, search.options, search.observed
        self.search, self.candidate = search, candidate
        episodes, is_wide = calibration.checked_episodes(observed.seen, observed.held_out), bool(candidate.plan.wide)
        self._trial = verification.affordable(search.expanded, episodes, is_wide, options.config.checking_seconds)
        uses_micro = verification.uses_micro(options.device)
        micro_check = verification.MicroCheck(self._trial, calibration.evaluator.plain) if uses_micro else None
        self.finished = finished = finished or candidate.finished
        verify(finished.module)
        calibration.progress.start("checking", 1)
        self._on_micro = micro_check.start(finished.runnable) if micro_check else None
        measuring = self._start(self._trial)
        self._on_long_stream = None
        if observed.long_stream and observed.long_stream.is_covered:
            self._on_long_stream = self._start(whole([observed.long_stream.episode]))
        self._summary = summarize(finished.module, finished.model, 0, written=finished.written)
        if not options.device.compiler:  # That takes too long to spend on a model that may yet fail.
            self._summary.estimates = finished.estimates
        self.accuracy = measuring()

    def accept(self, original: ModuleOp, size: int, options: Options) -> Summary:
        """Makes the checks that only the result has to pass. The user gave `options`, and a file of `size` bytes."""
        search, summary, calibration = self.search, self._summary, self.search.calibration
        if options.device.check:  # Unrolling may have added variables.
            options.device.check(self.finished.module)
        if self._on_micro:
            self._on_micro()
        summary.bytes_before, summary.target, summary.estimates = size, options.target, self.finished.estimates
        summary.add_accuracy(self.accuracy, calibration.schedule, calibration.sequences, options)
        summary.state_pairs = calibration.pairs
        is_whole = self.accuracy.steps == summary.steps
        held_out = [episode for episode in search.observed.held_out if episode in self._trial or is_whole]
        if held_out and self.candidate.is_tuned:  # Minimum and maximum saw all the data.
            summary.add_held_out(self._start(whole(held_out))())
        if self._on_long_stream:
            summary.long_stream_sqnr_db = round(self._on_long_stream().overall.sqnr_db, 2)
        summary.notes += [*calibration.notes, *_notes(self, original, summary), *self.finished.notes]
        return summary

    def _start(self, trial: Trial) -> Pending[Accuracy]:
        search = self.search
        return verification.start_measuring(
            self.finished.runnable, trial, search.options.device, search.calibration.judge
        )


def _check_is_integer(module: ModuleOp) -> None:
    for op in float_ops(module):
        if not isinstance(op, QuantizeOp | DequantizeOp):
            message = f"this form of {operator_name(op)} cannot be made integer; leave it float with --keep-float"
            raise QoptError(message, op)


def _notes(attempt: Attempt, original: ModuleOp, summary: Summary) -> Iterator[str]:
    search, plan = attempt.search, attempt.candidate.plan
    if (long_stream := search.observed.long_stream) and long_stream.unsettled:
        names = ", ".join(f"'{name}'" for name in long_stream.unsettled)
        reach = f"{long_stream.episode.steps:,} steps" if long_stream.is_covered else "streams as long as the data's"
        yield f"state {names} never stops growing; its range holds for {reach}, so reset it by then"
    if narrow := sorted({operator_name(op) for group in plan.wide for op in group.ops if plan.op_bits(op) == 8}):
        yield f"{', '.join(narrow)} stayed int8, by a pin or for lack of a 16-bit kernel on the target"
    if summary.float_operators:
        yield f"{', '.join(summary.float_operators)} stayed float"
    if _count_fused(attempt.finished.module) < _count_fused(original):
        yield (
            "a recurrent op was unrolled, as the target's integer kernel for it is missing, slow or forgetful; "
            "its state is now in variables, "
            "which LiteRT's reset_all_variables() leaves alone; make a new interpreter there instead"
        )
    if any(loses_state(op, search.options.device) for op in edit.ops_in(attempt.finished.module)):
        yield "the LSTM stayed fused, as each sequence has one step; CMSIS-NN restarts its state at every invocation"
    if plan.weight_bits == 4 and not search.options.fixed_weights:
        yield "weights are int4, as no model with int8 weights fits"
    if not all(map(is_installed, search.options.device.runtimes)):
        yield "the model was not run on TFLite Micro; `pip install tflite-micro` adds that check"


def _count_fused(module: ModuleOp) -> int:
    return sum(state.kind == "fused" for state in find_states(module))
