"""A comparison in words and tables, for a terminal or a page."""

from typing import NamedTuple

from qopt.compare.names import printable
from qopt.compare.report import SIMULATION, Comparison, Span, StateError
from qopt.runtime.engines import RUNTIME_NAMES

LISTED_LAYERS = 10
_LISTED_SPANS = 8
EXACT_DB = 200


class Table(NamedTuple):
    """The first `text_columns` hold words, and the others figures."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int


def level(decibels: float | None) -> str:
    return "-" if decibels is None else "exact" if decibels >= EXACT_DB else f"{decibels:.1f} dB"


def conditions(report: Comparison) -> str:
    where = "simulated in float" if report.runtime == SIMULATION else f"on {RUNTIME_NAMES[report.runtime]}"
    return f"{_counted(report.steps, 'step')} in {_counted(report.sequences, 'sequence')}, {where}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def causes(report: Comparison) -> str:
    return ", ".join(f"{cause} {share:.0%}" for cause, share in report.shares.items())


def output_table(report: Comparison) -> Table:
    rows = [
        [
            printable(output.name),
            output.type,
            level(output.sqnr_db) if output.mismatch_share is None else f"{output.mismatch_share:.2%} differ",
            "not finite" if output.max_error is None else f"{output.max_error:.3g}",
        ]
        for output in report.outputs
    ]
    return Table(["output", "type", "signal to error", "largest error"], rows, 2)


def state_table(report: Comparison) -> Table:
    header = ["state", "kind", "type", "signal to error", "range", "saturated", "levels used"]
    return Table(header, list(map(_state_row, report.states)), 3)


def _state_row(state: StateError) -> list[str]:
    row = [printable(state.name), state.kind, state.type, "(fitted) " * state.gains_fitted + level(state.sqnr_db)]
    if state.range is None:
        return [*row, "-", "-", "-"]
    low, high = state.range
    return [*row, f"[{low:.4g}, {high:.4g}]", f"{state.saturated_share:.2%}", f"{state.levels_used} of {state.levels}"]


def layer_table(report: Comparison) -> Table:
    rows = [
        [
            layer.name,
            printable(layer.operator),
            f"{layer.type} {layer.cause}",
            f"{layer.share:.1%}",
            level(layer.sqnr_db),
        ]
        for layer in report.layers[:LISTED_LAYERS]
    ]
    return Table(["costliest layers", "operator", "cause", "share", "alone"], rows, 3)


def _time_table(spans: list[Span]) -> Table:
    """A few of the spans, evenly spread, with the first and the last."""
    picks = {round(number * (len(spans) - 1) / (_LISTED_SPANS - 1)) for number in range(_LISTED_SPANS)}
    shown = [spans[index] for index in sorted(picks)]
    steps = [f"{span.first_step}" + f"-{span.last_step}" * (span.last_step > span.first_step) for span in shown]
    return Table(["steps", *steps], [["signal to error", *(level(span.sqnr_db) for span in shown)]], 1)


def position_table(report: Comparison) -> Table:
    spans = report.positions
    rows = [["KL", *(f"{span.kl:.4f}" for span in spans)], ["top-1", *(f"{span.top1:.1%}" for span in spans)]]
    return Table(
        ["positions", *(f"{span.first_position}-{span.last_position}" for span in spans)], rows if spans else [], 1
    )


def depth_table(report: Comparison) -> Table:
    rows = [[str(number), depth.name, level(depth.sqnr_db)] for number, depth in enumerate(report.depths, 1)]
    return Table(["layer", "result", "signal to error"], rows, 2)


def as_text(report: Comparison) -> str:
    kinds = output_table, position_table, state_table, layer_table, depth_table
    tables = [kind(report) for kind in kinds]
    if len(report.over_time) > 1:
        tables.insert(1, _time_table(report.over_time))
    head = f"signal to error: {level(report.sqnr_db)} over {conditions(report)}"
    head += f"\nerror by cause: {causes(report)}" * bool(report.shares)
    if report.tokens:
        head = f"next token: {report.tokens}, over {_counted(report.tokens.tokens, 'token')}\n{head}"
    if report.metric:
        head += f"\n{printable(str(report.metric))}"
    notes = "\n".join(f"note: {printable(note)}" for note in report.notes)
    return "\n\n".join(filter(None, [head, *(_aligned(table) for table in tables if table.rows), notes]))


def _aligned(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if column < table.text_columns else str.rjust for column in range(len(widths))]
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)) for line in lines
    )
