"""Refuses data that cannot show how far a model's tensors go in use."""

from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import is_conduit, is_probability_output
from qopt.passes.analysis.states import State, find_states
from qopt.passes.calibration.taps import Observations
from qopt.passes.support import edit
from qopt.passes.support.keep_float import keeps_float, operator_name
from qopt.runtime.dataset import Episode, total_steps
from qopt.runtime.runner import Schedule
from qopt.targets.workload import dims

_LEAST_STEPS, _LEAST_STEPS_WITH_STATE = 8, 16
_FIRING = 0.5


def check_data(sequences: list[Episode], schedule: Schedule, has_state: bool) -> None:
    steps, least = total_steps(sequences), _LEAST_STEPS_WITH_STATE if has_state else _LEAST_STEPS
    if steps < least:
        raise QoptError(f"the data has too few steps to calibrate on: {steps}; give at least {least}")
    silent = {port.name: port for entry in schedule.entries for port in entry.inputs if port.is_real}
    silent = {name: port for name, port in silent.items() if name not in schedule.state_ports[0]}
    first_steps: dict[str, np.ndarray] = {}
    varies = False
    for stream in Episode.joined(sequences).streams(schedule.steps_at_once()):
        for name, values in stream.items():
            first = first_steps.setdefault(name, values[0])
            varies = varies or first.shape != values.shape[1:] or bool((values != first).any())
            if values.any():
                silent.pop(name, None)
        if varies and not silent:
            return
    if not varies:
        raise QoptError("the data never varies, as every step is the same; give data like what the model meets")
    raise QoptError(
        f"the data for input {next(iter(silent.values()))} is all zeros, which shows no range; "
        "give the values that it takes in use, or if it is state, leave it out"
    )


def check_fits_int32(sequences: list[Episode], schedule: Schedule) -> None:
    """For a target on which int64 inputs become int32."""
    wide = {port.name: port for entry in schedule.entries for port in entry.inputs if port.dtype == np.int64}
    if not wide:
        return
    for stream in Episode.joined(sequences).streams(schedule.steps_at_once()):
        for name, values in stream.items():
            if name in wide and (values != values.astype(np.int32)).any():
                message = f"the data for input {wide[name]} needs int64, which TFLite Micro lacks; use --target litert"
                raise QoptError(message)


def check_statistics(
    module: ModuleOp, statistics: Observations, sequences: list[Episode], schedule: Schedule, original: ModuleOp
) -> None:
    """`module` is `original` after any unrolling."""
    _check_all_ran(statistics)
    if all(sequence.steps == 1 for sequence in sequences):
        _check_state_is_read_back(module, statistics, original)
    if len(schedule.scored) == 1:
        _check_fires(module, statistics)


def _check_all_ran(statistics: Observations) -> None:
    for value, found in statistics.items():
        op = edit.producer(value)
        if found.peak is None and op and not is_conduit(op) and not keeps_float(op):
            raise QoptError(
                f"the data never takes the branch or loop that holds this {operator_name(op)}, so it has no range; "
                "add data that does, or leave that part float with --keep-float",
                op,
            )


def _spans_time(state: State) -> bool:
    """Whether a fused op takes several time steps in one invocation, and so reads back its own state."""
    op = edit.users(state.reads[0])[0]
    return prod(dims(op.operands[0])[:-1]) > dims(state.reads[0])[0]


def _check_state_is_read_back(module: ModuleOp, statistics: Observations, original: ModuleOp) -> None:
    given = find_states(original)
    names = {state.name for state in given if state.kind != "fused"}
    all_span_time = all(_spans_time(state) for state in given if state.kind == "fused")
    for state in find_states(module):
        if state.kind == "variable" and state.name not in names and all_span_time:  # It was a fused op's.
            continue
        reads = [statistics[read] for read in state.reads if read in statistics]
        is_written = state.kind == "fused" or len(state.writes) > len(state.initial_writes)
        if state.kind == "fused":  # Its statistics have a row for each time step within an invocation.
            is_unread = all(found.least.shape[1] == 1 for found in reads)
        else:
            is_unread = all(np.array_equal(found.least.min(0), found.greatest.max(0)) for found in reads)
        if reads and is_written and is_unread:
            raise QoptError(
                f"every sequence has one step, so state '{state.name}' is never read back; "
                "give longer sequences, as [sequences, steps, *input] or one stream of [steps, *input]"
            )


def _check_fires(module: ModuleOp, statistics: Observations) -> None:
    """The layers before a detector's probability also go further on positives than on any negative."""
    entries = entry_functions(module)
    for value, found in statistics.items():
        op = edit.producer(value)
        if op and is_probability_output(op, entries) and found.range[1] < _FIRING:
            raise QoptError(
                f"this probability never passes {found.range[1]:.2g} on the data, so ranges from it would keep a "
                f"detector from firing; add positive examples, or if it is no detector, use --keep-float "
                f"{operator_name(op)}",
                op,
            )
