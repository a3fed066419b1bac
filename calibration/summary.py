"""What a user needs to know of a quantized model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.cost import arithmetic
from qopt.calibration.preparation import computes_floats, operator_name
from qopt.calibration.states import PairEnds, State, find_states
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import DequantizeOp, QuantizeOp, TflOp, constant_value
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit


@dataclass
class StateSummary:
    name: str
    kind: str
    """`variable`, `pair` (an input fed by an output) or `fused` (within an LSTM or SVDF)."""
    type: str
    bytes: int
    range: tuple[float, float] | None
    scale: float | None
    zero_point: int | None
    starts_at_zero: bool


@dataclass
class Summary:
    """Errors are output signal to error ratios in dB against the float model, or None if there was no data."""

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
    sqnr_db: float | None = None
    """On the calibration data, on the worst of LiteRT's runtimes."""
    held_out_sqnr_db: float | None = None
    """On the part of it that no search saw."""
    long_stream_sqnr_db: float | None = None
    """On the sequences run back to back, if state grows there."""
    target_sqnr_db: float | None = None
    target_met: bool | None = None
    state_pairs: dict[str, str] = field(default_factory=dict)
    sequences: int = 0
    steps: int = 0
    notes: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [("size", f"{self.bytes_before:,} -> {self.bytes_after:,} bytes")]
        if self.sqnr_db is not None:
            data = f"{self.steps:,} steps in {self.sequences:,} sequence" + "s" * (self.sequences != 1)
            rows.insert(
                0,
                (
                    "accuracy",
                    f"{self.sqnr_db:.1f} dB signal to error ({self.held_out_sqnr_db:.1f} dB held out); {data}",
                ),
            )
        if self.int16_arithmetic_share or self.int16_state_share:
            rows.append(
                ("int16", f"{self.int16_arithmetic_share:.0%} of arithmetic, {self.int16_state_share:.0%} of state")
            )
        rows += [("state", _state_line(state)) for state in self.states]
        rows += [("operators", ", ".join(self.operators)), ("variables", str(self.variable_count))]
        rows += [("note", note) for note in self.notes]
        return "\n".join(f"{label:<10} {text}" for label, text in rows)


def _state_line(state: StateSummary) -> str:
    range_ = f" [{state.range[0]:.4g}, {state.range[1]:.4g}]" if state.range else ""
    return f"{state.name} ({state.kind}): {state.type}{range_}, {state.bytes:,} bytes"


def summarize(module: ModuleOp, pairs: Sequence[PairEnds], bytes_before: int, bytes_after: int) -> Summary:
    """What can be told from `module`, which is the written file read back."""
    ops, states = edit.ops_in(module), [_describe(state) for state in find_states(module, pairs)]
    work = [(arithmetic(op), any(_is_wide(value.type) for value in (*op.operands[:1], *op.results))) for op in ops]
    floats = [op for op in ops if computes_floats(op) and not isinstance(op, QuantizeOp | DequantizeOp)]
    wide_state = sum(state.bytes for state in states if state.type == "int16")
    summary = Summary(
        bytes_before,
        bytes_after,
        states,
        operators=sorted({operator_name(op) for op in ops if isinstance(op, TflOp) and op.builtin_name()}),
        variable_count=sum(len(variable.names) for variable in find_variables(module)),
        float_operators=sorted(set(map(operator_name, floats))),
        int16_arithmetic_share=sum(amount for amount, is_wide in work if is_wide) / (sum(a for a, _ in work) or 1),
        int16_state_share=wide_state / (sum(state.bytes for state in states) or 1),
    )
    summary.notes += [
        f"state '{state.name}' has a non-zero initial value, which TFLite Micro's reset() would lose; "
        "make a new interpreter there instead"
        for state in states
        if not state.starts_at_zero
    ]
    return summary


def _is_wide(type_: Any) -> bool:
    return (params := params_of(type_)) is not None and params.storage.bits == 16


def _describe(state: State) -> StateSummary:
    params = params_of(state.values[0].type)
    initial = [constant_value(edit.value_of(use)) for use in state.initial_writes]
    zero = params.zero_point if params else 0
    return StateSummary(
        state.name,
        state.kind,
        state.dtype,
        state.elements * np.dtype(state.dtype).itemsize,
        params and params.bounds,
        params and params.scale,
        params and params.zero_point,
        starts_at_zero=all(values is not None and bool((values == zero).all()) for values in initial),
    )
