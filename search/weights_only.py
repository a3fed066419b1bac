"""Smaller weights for a model whose activations stay float, with no data."""

import os
from collections.abc import Callable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.passes.state.state_as_variables import StateAsVariablesPass
from qopt.runtime.blanks import run_on_blanks
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.workers import Workers, wait_all
from qopt.search.dynamic.lowering import lower, prepare
from qopt.search.dynamic.notes import input_notes, result_notes
from qopt.search.options import Options
from qopt.search.summary import OnStage, Summary, summarize
from qopt.targets import LITERT


def compress(
    module: ModuleOp,
    source: str | files.Buffer,
    options: Options,
    workers: Workers,
    on_stage: OnStage | None,
) -> tuple[bytes, Summary]:
    """`module` was read from `source`, and is used up."""
    if options.activations == "dynamic":  # Each check is then too short to be worth a process of its own.
        workers.count = 1
    workers.start(os.getpid)  # Workers that are forked now do not hold on to the rounded weights.
    notes = input_notes(module, options)
    prepare(module, options)
    if options.state_as_variables:
        StateAsVariablesPass(tuple(map("=".join, options.state.items()))).apply(make_context(), module)
    lower(module, options, on_stage)
    path = files.save_in(workers.folder, module)
    files.release(source)
    check = _start_check(path, workers)
    model = Path(path).read_bytes()
    summary = summarize(module, model, len(source))
    summary.notes += [*notes, *result_notes(summary, options)]
    if refusal := check():
        prepare(original := files.to_module(source, "model"), options)
        if not _start_check(files.save_in(workers.folder, original), workers)():
            raise QoptError(f"nothing was written, as {refusal}; leave the op at fault to --keep-float")
        summary.notes.append(f"the model was not checked, as even its float form fails: {refusal}")
    return model, summary


def _start_check(path: str, workers: Workers) -> Callable[[], str | None]:
    """Runs a file on each runtime. Waiting gives the refusal of any."""
    pending = [workers.start(run_on_blanks, path, runtime) for runtime in LITERT.runtimes]

    def refusal() -> str | None:
        try:
            wait_all(pending)
        except RuntimeRefusal as error:
            return error.message
        return None

    return refusal
