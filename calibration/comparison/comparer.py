"""Two models and data in; a comparison out. The data is read once."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.comparison.layers import Attribution, attribute, sample_for
from qopt.calibration.comparison.probes import Probed
from qopt.calibration.comparison.report import Comparison, OutputError, StateError
from qopt.calibration.comparison.state_watch import find_gains, watch_states
from qopt.calibration.comparison.tally import Steps, Tally
from qopt.calibration.comparison.twin import Twin
from qopt.calibration.running.data import Data, Piece
from qopt.calibration.running.engines import Runtime
from qopt.calibration.running.ports import Port
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.protocol import has_variables, open_data
from qopt.calibration.running.recording import Recording
from qopt.calibration.running.runner import Protocol, Runner, entries_of
from qopt.calibration.states import find_states
from qopt.dialects.errors import QoptError

_FAR_WORSE_DB, _CLIPPED_SHARE = 12, 0.01


class Subject(NamedTuple):
    """A model as IR, and as the file to run."""

    module: ModuleOp
    model: bytes


class Comparer:
    def __init__(self, original: Subject, quantized: Subject, protocol: Protocol, runtime: Runtime) -> None:
        self._quantized, self._runtime = quantized, runtime
        self._protocol = protocol._replace(has_variables=has_variables(quantized.module))
        self._notes: list[str] = []
        self._reference = Runner(original.model, protocol)
        self._tested = Runner(quantized.model, self._protocol, runtime, renamed=True)
        self._tested.load()
        self._probed_reference = self._probed(original, self._reference, protocol, "xnnpack")
        self._probed_tested = self._probed(quantized, self._tested, self._protocol, self._litert)
        self._states = watch_states(self._probed_tested, self._probed_reference)
        ports = [port for entry in self._tested.entries for port in entry.outputs]
        results = [port for port in ports if port.name not in protocol.pairs.values()]
        self._tallies = {port: Tally() for port in results or ports}
        self._recording = Recording()

    @property
    def _litert(self) -> Runtime:
        """Where to look inside the model. TFLite Micro's kernels round as LiteRT's own do."""
        return "xnnpack" if self._runtime == "xnnpack" else "builtin"

    def _probed(self, subject: Subject, runner: Runner, protocol: Protocol, runtime: Runtime) -> Probed:
        try:
            if find_states(subject.module):
                return Probed.of(subject.module, protocol, runtime)
        except QoptError as error:
            self._notes.append(f"the state within a model could not be watched: {error.message}")
        return Probed.pairs_only(runner)

    def add(self, piece: Piece) -> None:
        runners = self._probed_reference.runner, self._tested, self._probed_tested.runner
        ran = {runner: runner.run(piece.stream, fresh=piece.start == 0) for runner in dict.fromkeys(runners)}
        originals, outputs, inside = (ran[runner] for runner in runners)
        for port, tally in self._tallies.items():
            if outputs.get(port.name):
                wanted = Steps.of(source := self._reference.outputs[port.name], originals[port.name])
                _check_finite(source, wanted, piece)
                tally.add(piece.start, wanted, Steps.of(port, outputs[port.name]))
        for state in self._states:
            state.add(piece.start, originals, inside)
        self._recording.add(piece)

    def finish(self, progress: Progress) -> Comparison:
        tallies = {port: tally for port, tally in self._tallies.items() if tally.count}
        if not tallies:
            raise QoptError("the models gave no output on this data, so there is nothing to compare")
        total = Tally.total([tally for port, tally in tallies.items() if port.is_real] or list(tallies.values()))
        gains, attribution = {}, Attribution({}, [])
        try:
            runner = Runner(self._quantized.model, self._protocol, self._litert, renamed=True)
            twin = Twin(self._quantized.module, _fed_back(runner, self._quantized.model))
            sample = sample_for(twin, self._recording.streams())
            if self._states:
                gains = find_gains(Probed.of(twin.module, self._protocol, "xnnpack"), self._probed_reference, sample)
            attribution = attribute(twin, self._reference, runner, self._protocol, sample, progress)
        except QoptError as error:
            self._notes.append(f"the error could not be shared out among the layers: {error.message}")
        report = Comparison(
            self._runtime,
            self._recording.sequences,
            self._recording.steps,
            total.sqnr,
            [self._output_error(port, tally) for port, tally in tallies.items()],
            total.spans(),
            [state.result(total.sqnr, gains.get(state.name)) for state in self._states],
            *attribution,
        )
        report.notes = [*self._remarks(report), *self._notes]
        return report

    def _output_error(self, port: Port, tally: Tally) -> OutputError:
        original = self._reference.outputs[port.name]
        aliases = [other.alias for other in self._reference.outputs.values()]
        return OutputError(
            original.alias if original.alias and aliases.count(original.alias) == 1 else original.name,
            port.dtype.name,
            tally.sqnr,
            tally.largest if math.isfinite(tally.largest) else None,
            None if port.is_real else tally.differing / tally.count,
            tally.spans(),
        )

    def _remarks(self, report: Comparison) -> Iterator[str]:
        for name in self._protocol.inferred:
            yield f"input '{name}' has no data, so it was paired as state with output '{self._protocol.pairs[name]}'"
        for name in self._tested.pairs:
            if _ends_differ(self._tested, name):
                yield f"the ends of state '{name}' have different parameters, so a device cannot just copy its bytes"
        if any(state.gains_fitted for state in report.states):
            yield "a state marked (fitted) is stored under a gain and an offset per element; its error leaves them out"
        for state in report.states:
            if _is_clipped(state) and (state.sqnr_db or 0) < report.sqnr_db - _FAR_WORSE_DB:
                yield f"state '{state.name}' is clipped at its range, but the outputs suffer far less than it does"
        if "kernels" in report.shares:
            yield "'kernels' is error within ops, as when a fused LSTM or a dynamic-range op rounds its own values"
        if self._runtime == "micro" and len(self._protocol.entries) > 1:
            yield "TFLite Micro runs only the first signature, so the others' outputs are left out"


def _is_clipped(state: StateError) -> bool:
    return state.sqnr_db is not None and (state.saturated_share or 0) > _CLIPPED_SHARE


def _fed_back(runner: Runner, model: bytes) -> list[str]:
    """The model's own names for the state inputs that take an output's bytes as they are."""
    names = {(entry.subgraph, port.index): port.name for entry in entries_of(model) for port in entry.inputs}
    return [
        names[entry.subgraph, port.index]
        for entry in runner.entries
        for port in entry.inputs
        if port.name in runner.pairs and not _ends_differ(runner, port.name)
    ]


def _ends_differ(runner: Runner, state: str) -> bool:
    ends = runner.inputs[state], runner.outputs[runner.pairs[state]]
    return len({(port.dtype, port.scale, port.zero_point) for port in ends}) > 1


def _check_finite(port: Port, wanted: Steps, piece: Piece) -> None:
    if not (finite := np.isfinite(wanted.real)).all():
        step = piece.start + np.searchsorted(wanted.sizes.cumsum(), finite.argmin(), "right")
        raise QoptError(
            f"output {port}, sequence {piece.sequence}, step {step}: the float model gives NaN or infinity; "
            "give data that it is meant for"
        )


def compare_models(
    original: Subject, quantized: Subject, data: Data, state: Mapping[str, str], runtime: Runtime, progress: Progress
) -> Comparison:
    protocol, pieces = open_data(*original, data, state)
    comparer = Comparer(original, quantized, protocol, runtime)
    progress.start("comparing")
    with np.errstate(all="ignore"):  # A quantized model may give anything.
        for piece in pieces:
            comparer.add(piece)
            progress.advance(piece.steps)
        return comparer.finish(progress)
