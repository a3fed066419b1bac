"""Runs both models over all the data, in a worker, and tallies the error of each output and state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qopt.compare.probes import Probed
from qopt.compare.state_watch import StateWatch, find_gains, watch_states
from qopt.compare.subjects import Declared
from qopt.compare.tally import Steps, Tally
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import read_model
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.states import find_states
from qopt.runtime.dataset import Episode
from qopt.runtime.ports import Port
from qopt.runtime.runner import Runner, Schedule, entries_of
from qopt.targets.target import Runtime


class Watched(NamedTuple):
    tallies: dict[Port, Tally]
    states: list[StateWatch]
    types: dict[str, QuantParams]
    """What the quantized model declares for each output."""
    fed_back: list[str]
    """The quantized model's own names for the state inputs that take an output's bytes as they are."""
    notes: list[str]


def inner_runtime(runtime: Runtime) -> Runtime:
    """Where to look inside a model. TFLite Micro's kernels round as LiteRT's own do."""
    return "xnnpack" if runtime == "xnnpack" else "builtin"


@np.errstate(all="ignore")  # A quantized model may give anything.
def watch(
    original: bytes,
    quantized: bytes,
    declared: Declared,
    schedule: Schedule,
    runtime: Runtime,
    sequences: Sequence[Episode],
) -> Watched:
    notes: list[str] = []
    tested = Runner(quantized, schedule, runtime)
    tested.reset()
    reference = _probed(original, Runner(original, schedule), schedule, "xnnpack", notes)
    inside = _probed(quantized, tested, schedule, inner_runtime(runtime), notes)
    types = {
        name: params for name, own in _own_names(tested, quantized).items() if (params := declared.outputs.get(own))
    }
    states = watch_states(
        inside, reference, lambda probe: types.get(probe.port.name) or declared.states.get(probe.name)
    )
    tallies = {tested.outputs[name]: Tally() for name in schedule.scored if name in tested.outputs}
    runners = list(dict.fromkeys((reference.runner, tested, inside.runner)))
    ports = [port for runner in runners for port in runner.outputs.values()]
    for number, sequence in enumerate(sequences):
        for runner in runners:
            runner.reset()
        start = 0
        for stream in sequence.streams(schedule.steps_at_once(ports)):
            ran = {runner: runner.run(stream) for runner in runners}
            for port, tally in tallies.items():
                if port.name in ran[tested]:
                    source = reference.runner.outputs[port.name]
                    wanted = Steps.of(source, ran[reference.runner][port.name])
                    _check_finite(source, wanted, number, start)
                    tally.add(start, wanted, Steps.of(port, ran[tested][port.name]))
            for state in states:
                state.add(start, ran[reference.runner], ran[inside.runner])
            start += len(next(iter(stream.values())))

    own_names = {(entry.subgraph, port.index): port.name for entry in entries_of(quantized) for port in entry.inputs}
    fed_back = []
    for entry in inside.runner.entries:
        for port in (port for port in entry.inputs if port.name in tested.pairs):
            sources = [tested.outputs[name] for name in tested.pairs[port.name].outputs if name in tested.outputs]
            if all(map(port.has_type_of, sources)):
                fed_back.append(own_names.get((entry.subgraph, port.index), port.name))
            else:
                notes.append(
                    f"the ends of state '{port.name}' have different parameters, so a device cannot just copy its bytes"
                )
    return Watched({port: tally for port, tally in tallies.items() if tally.count}, states, types, fed_back, notes)


def _own_names(runner: Runner, model: bytes) -> dict[str, str]:
    """What `model` itself calls each output. A runner uses the other model's names."""
    names = {(entry.subgraph, port.index): port.name for entry in entries_of(model) for port in entry.outputs}
    return {port.name: names[entry.subgraph, port.index] for entry in runner.entries for port in entry.outputs}


def gains_of(original: bytes, twin: bytes, schedule: Schedule, sample: Sequence[Episode]) -> dict[str, np.ndarray]:
    tested, reference = (_probed(model, Runner(model, schedule), schedule, "xnnpack", []) for model in (twin, original))
    return find_gains(tested, reference, sample)


def _probed(model: bytes, runner: Runner, schedule: Schedule, runtime: Runtime, notes: list[str]) -> Probed:
    module = read_model(model)
    try:
        if find_states(module):
            return Probed.of(module, schedule, runtime)
    except QoptError as error:
        notes.append(f"the state within a model could not be watched: {error.message}")
    return Probed.pairs_only(runner)


def _check_finite(port: Port, wanted: Steps, sequence: int, start: int) -> None:
    if not (finite := np.isfinite(wanted.real)).all():
        step = start + np.searchsorted(wanted.sizes.cumsum(), finite.argmin(), "right")
        raise QoptError(
            f"output {port}, sequence {sequence}, step {step}: the float model gives NaN or infinity; "
            "give data that it is meant for"
        )
