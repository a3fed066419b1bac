"""What a user needs to know of a quantized model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_size, element_type, numpy_dtype, shape_of
from qopt.dialects.tfl import DequantizeOp, QuantizeOp, TflOp
from qopt.formats.flatbuffer import read_model
from qopt.passes.analysis.graph import real_constant
from qopt.passes.analysis.states import State, find_states
from qopt.passes.analysis.variables import find_variables
from qopt.passes.devices.ports import End, find_ends
from qopt.passes.support import edit
from qopt.passes.support.keep_float import computes_floats, operator_name
from qopt.runtime.dataset import Episode, total_steps
from qopt.runtime.engines import RUNTIME_NAMES
from qopt.runtime.judging import TokenReport
from qopt.runtime.ports import output_labels
from qopt.runtime.runner import Schedule
from qopt.runtime.verdicts import MetricReport
from qopt.search.options import Options
from qopt.search.verification import Accuracy
from qopt.targets import Estimate
from qopt.targets.cost import arithmetic

OnStage = Callable[[str, ModuleOp], None]
"""Is shown the module after each stage, with the stage's name."""

_MOST_READ_BACK = 1 << 24
"""The operators that export adds matter on microcontrollers, whose models are smaller than this."""


@dataclass
class StateSummary:
    name: str
    kind: str
    """`variable`, `pair` (an input fed by an output), `fused` (within an LSTM or SVDF) or `loop`."""
    type: str
    bytes: int
    range: tuple[float, float] | None
    scale: float | None
    zero_point: int | None
    starts_at_zero: bool

    def __str__(self) -> str:
        range_ = f" [{self.range[0]:.4g}, {self.range[1]:.4g}]" if self.range else ""
        return f"{self.name} ({self.kind}): {self.type}{range_}, {self.bytes:,} bytes"


@dataclass
class PortSummary:
    """real = scale * (stored - zero_point). Both are None unless the port is quantized."""

    name: str
    direction: Literal["input", "output"]
    tensor: str | None
    type: str
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None

    def __str__(self) -> str:
        params = "" if self.scale is None else f", scale {np.float32(self.scale)!s}, zero point {self.zero_point}"
        return f"{self.direction} {self.name}: {self.type} {list(self.shape)}{params}"


@dataclass
class OutputSummary:
    name: str
    sqnr_db: float


@dataclass
class Summary:
    """Figures in dB are against the float model, on the worst of `runtimes`. They are None if there was no data."""

    bytes_before: int
    bytes_after: int
    states: list[StateSummary]
    operators: list[str]
    """What to register with TFLite Micro's op resolver."""
    variable_count: int
    """What to make room for in TFLite Micro's `MicroResourceVariables`."""
    float_operators: list[str]
    int16_arithmetic_share: float
    int16_state_share: float
    ports: list[PortSummary]
    target: str | None = None
    estimates: list[Estimate] = field(default_factory=list)
    """For each of the target's processors."""
    sqnr_db: float | None = None
    """The worst output's, on `scored_steps` of the calibration data."""
    outputs: list[OutputSummary] = field(default_factory=list)
    held_out_sqnr_db: float | None = None
    """On `held_out_steps` of them, which no range, rounding or search saw."""
    long_stream_sqnr_db: float | None = None
    """On the sequences run back to back, if state grows there."""
    target_sqnr_db: float | None = None
    target_met: bool | None = None
    metric: MetricReport | None = None
    """By the user's own measure, if one was given."""
    tokens: TokenReport | None = None
    """Of a language model, on tokens that were held out."""
    weights: dict[str, int] = field(default_factory=dict)
    """Of a model that is driven, how many weights are stored in each way."""
    runtimes: list[str] = field(default_factory=list)
    state_pairs: dict[str, str] = field(default_factory=dict)
    sequences: int = 0
    steps: int = 0
    scored_steps: int = 0
    held_out_steps: int = 0
    notes: list[str] = field(default_factory=list)

    def add_accuracy(self, accuracy: Accuracy, schedule: Schedule, data: Sequence[Episode], options: Options) -> None:
        self.add_verdicts(accuracy, output_labels(schedule.entries), options)
        self.sequences, self.steps = len(data), total_steps(data)

    def add_verdicts(self, accuracy: Accuracy, labels: Mapping[str, str], options: Options) -> None:
        self.outputs = [OutputSummary(labels[name], round(each.sqnr_db, 2)) for name, each in accuracy.outputs.items()]
        self.sqnr_db, self.runtimes = round(accuracy.overall.sqnr_db, 2), list(accuracy.runtimes)
        objective = options.objective
        if objective.metric:
            self.metric = MetricReport.of(objective.metric, accuracy.outputs, labels)
        if objective.needs_floor or any(each.figure is None for each in accuracy.outputs.values()):
            self.target_sqnr_db = options.floor
        self.target_met, self.scored_steps = accuracy.worst >= options.floor, accuracy.steps

    def add_held_out(self, accuracy: Accuracy) -> None:
        self.held_out_sqnr_db, self.held_out_steps = round(accuracy.overall.sqnr_db, 2), accuracy.steps
        if self.metric:
            self.metric.held_out = accuracy.overall.figure

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [] if self.sqnr_db is None else self._accuracy_rows()
        rows.append(("size", f"{self.bytes_before:,} -> {self.bytes_after:,} bytes"))
        if self.int16_arithmetic_share or self.int16_state_share:
            shares = f"{self.int16_arithmetic_share:.0%} of arithmetic, {self.int16_state_share:.0%} of state"
            rows.append(("int16", shares))
        rows += [("weights", f"{count:,} as {encoding}") for encoding, count in self.weights.items()]
        rows += self._interface_rows()
        rows += [("operators", ", ".join(self.operators)), ("variables", str(self.variable_count))]
        rows += [("estimate", str(estimate)) for estimate in self.estimates]
        rows += [("note", note) for note in self.notes]
        return "\n".join(f"{label:<10} {text}" for label, text in rows)

    def _interface_rows(self) -> list[tuple[str, str]]:
        if not self.tokens:
            return [*(("port", str(port)) for port in self.ports), *(("state", str(state)) for state in self.states)]
        caches = {*self.state_pairs, *self.state_pairs.values()}
        ports = [str(port) for port in self.ports if port.name not in caches]
        rows = [("port", port) for port in dict.fromkeys(ports)]
        for type_ in dict.fromkeys(state.type for state in self.states):
            sizes = [state.bytes for state in self.states if state.type == type_]
            rows.append(("state", f"{len(sizes)} of {type_}, {sum(sizes):,} bytes; --json has the scale of each"))
        return rows

    def _accuracy_rows(self) -> list[tuple[str, str]]:
        if self.tokens:
            where = f"on {self.tokens.tokens:,} held-out tokens, on {RUNTIME_NAMES[self.runtimes[0]]}"
            rows = [("accuracy", f"{self.tokens} {where}")]
            return [*rows, ("metric", str(self.metric or f"{self.sqnr_db:.1f} dB signal to error"))]
        steps = f"{self.steps:,}" if self.scored_steps == self.steps else f"{self.scored_steps:,} of {self.steps:,}"
        data = f"{steps} steps in {self.sequences:,} sequence{'' if self.sequences == 1 else 's'}"
        runtimes = " and ".join(RUNTIME_NAMES[runtime] for runtime in self.runtimes)
        where = f"the worse of {runtimes}" if len(self.runtimes) > 1 else runtimes
        rows = [("accuracy", f"{self.sqnr_db:.1f} dB signal to error; {data}, on {where}")]
        if self.metric:
            rows.append(("metric", str(self.metric)))
        rows += [("output", f"{output.name}: {output.sqnr_db:.1f} dB") for output in self.outputs]
        if self.held_out_sqnr_db is not None:
            rows.append(("held out", f"{self.held_out_sqnr_db:.1f} dB on {self.held_out_steps:,} of those steps"))
        if self.long_stream_sqnr_db is not None:
            rows.append(("long run", f"{self.long_stream_sqnr_db:.1f} dB with the sequences back to back"))
        return rows


def summarize(
    module: ModuleOp, model: bytes, bytes_before: int, loops: Sequence[State] = (), written: ModuleOp | None = None
) -> Summary:
    """What can be told from the graph. `model` is `module` as a file, and `written` that file, if it was read back."""
    ops = edit.ops_in(written or (module if len(model) > _MOST_READ_BACK else read_model(model)))
    states = [_describe(state) for state in (*find_states(module), *loops)]
    floats = [op for op in ops if computes_floats(op) and not isinstance(op, QuantizeOp | DequantizeOp)]
    wide_state = sum(state.bytes for state in states if state.type == "int16")
    summary = Summary(
        bytes_before,
        len(model),
        states,
        operators=sorted({operator_name(op) for op in ops if isinstance(op, TflOp) and op.builtin_name()}),
        variable_count=sum(len(variable.names) for variable in find_variables(module)),
        float_operators=sorted(set(map(operator_name, floats))),
        int16_arithmetic_share=sum(map(arithmetic, filter(_is_wide, ops))) / (sum(map(arithmetic, ops)) or 1),
        int16_state_share=wide_state / (sum(state.bytes for state in states) or 1),
        ports=list(map(_describe_port, find_ends(module))),
    )
    summary.notes += [
        f"state '{state.name}' has a non-zero initial value, which TFLite Micro's reset() would lose; "
        "make a new interpreter there instead, as Start() in the firmware files does"
        for state in states
        if not state.starts_at_zero
    ]
    return summary


def _is_wide(op: Operation) -> bool:
    types = [params_of(value.type) for value in (*op.operands[:1], *op.results)]
    return any(params and params.storage.bits == 16 for params in types)


def _stored_as(type_: Attribute) -> np.dtype:
    params = params_of(type_)
    return params.storage.dtype if params else numpy_dtype(element_type(type_))


def _describe_port(end: End) -> PortSummary:
    type_, direction = end.value.type, "input" if end.is_input else "output"
    params, element = params_of(type_), element_type(type_)
    name = _stored_as(type_).name if params or element_size(element) else str(element)
    scale, zero_point = (float(np.float32(params.scale)), params.zero_point) if params else (None, None)
    return PortSummary(end.label, direction, end.port.name, name, shape_of(type_) or (), scale, zero_point)


def _describe(state: State) -> StateSummary:
    params, dtype = params_of(state.values[0].type), _stored_as(state.values[0].type)
    initial = [real_constant(edit.value_of(use)) for use in state.initial_writes]
    return StateSummary(
        state.name,
        state.kind,
        dtype.name,
        state.elements * dtype.itemsize,
        params and params.bounds,
        params and params.scale,
        params and params.zero_point,
        starts_at_zero=all(values is not None and not values.any() for values in initial),
    )
