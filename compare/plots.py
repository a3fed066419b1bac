"""The plots of a comparison, as SVG."""

import io
import warnings
from collections.abc import Callable
from math import ceil
from typing import cast

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator

from qopt.compare.names import elided, printable
from qopt.compare.report import Comparison, Histogram, Span, StateError
from qopt.compare.tables import EXACT_DB, LISTED_LAYERS, level

_INK, _GREY, _BLUE, _ORANGE, _RED = "#1f2933", "#6b7785", "#2f6fb3", "#e08a1e", "#c0392b"
_CAUSE_COLOURS = {"activations": _BLUE, "weights": _ORANGE}
_LINE_COLOURS = _BLUE, _ORANGE, "#2e9e6b", "#8e5bb5", _RED
_WIDTH, _COLUMNS, _MOST_HISTOGRAMS = 9.6, 3, 12
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "qopt",
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "grid.color": "#e4e8ec",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


def svg(draw: Callable[[Figure, Comparison], None], report: Comparison) -> str:
    text = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, and has more fonts.
        draw(figure := Figure(layout="constrained"), report)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _percent(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def draw_drift(figure: Figure, report: Comparison) -> None:
    figure.set_size_inches(_WIDTH, 3)
    axes = figure.subplots()
    parts = [("output", output) for output in report.outputs if len(report.outputs) > 1]
    parts += [("state", state) for state in report.states if state.over_time]
    parts.sort(key=lambda part: part[1].sqnr_db or 0)
    for (kind, part), colour in zip(parts, _LINE_COLOURS, strict=False):
        _draw_spans(axes, part.over_time, f"{kind} {elided(printable(part.name), 28)}", colour, 1.1)
    _draw_spans(axes, report.over_time, "worst output" if len(report.outputs) > 1 else "output", _INK, 2)
    low, high = axes.get_ylim()
    axes.set(xlabel="step within a sequence", ylabel="signal to error (dB)", ylim=(min(low, 0), max(high + 2, 10)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.margins(x=0.01)
    axes.grid(axis="y")
    figure.legend(loc="outside right upper", reverse=True)


def _draw_spans(axes: Axes, spans: list[Span], label: str, colour: str, width: float) -> None:
    steps = [(span.first_step + span.last_step) / 2 for span in spans]
    # No error at all, or no signal, has no place on a scale of decibels.
    levels = [span.sqnr_db if span.sqnr_db is not None and abs(span.sqnr_db) < EXACT_DB else np.nan for span in spans]
    axes.plot(steps, levels, label=label, color=colour, linewidth=width, marker="o", markersize=1.2 * width)


def draw_states(figure: Figure, report: Comparison) -> None:
    states = [state for state in report.states if state.histogram]
    states = sorted(states, key=lambda state: EXACT_DB if state.sqnr_db is None else state.sqnr_db)[:_MOST_HISTOGRAMS]
    columns = min(len(states), _COLUMNS) if len(states) != _COLUMNS + 1 else 2
    rows = ceil(len(states) / columns)
    figure.set_size_inches(_WIDTH, 0.4 + 2 * rows)
    for number, state in enumerate(states, 1):
        _draw_histogram(figure.add_subplot(rows, columns, number), state)
    key = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(key.values(), key.keys(), loc="outside lower center", ncols=len(key))


def _draw_histogram(axes: Axes, state: StateError) -> None:
    histogram, (low, high) = cast(Histogram, state.histogram), state.range or (0, 0)
    edges, total = np.linspace(histogram.low, histogram.high, len(histogram.quantized) + 1), sum(histogram.quantized)
    axes.stairs(np.divide(histogram.quantized, total), edges, fill=True, color=_BLUE, alpha=0.65, label="quantized")
    if histogram.original:
        axes.stairs(np.divide(histogram.original, total), edges, color=_INK, linewidth=1, label="float")
    for end in (low, high):
        axes.axvline(end, color=_RED, linewidth=1, linestyle="--", label="ends of the range")
    axes.set(yscale="log", ylim=(0.5 / total, 1.5), xlim=(edges[0], edges[-1]))
    axes.yaxis.set_major_formatter(_percent)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(5))
    figures = f"{level(state.sqnr_db)}{' (fitted)' * state.gains_fitted}, {state.saturated_share:.2%} saturated"
    axes.set_title(f"{elided(printable(state.name), 36)}\n{figures}", loc="left")


def draw_layers(figure: Figure, report: Comparison) -> None:
    layers = report.layers[:LISTED_LAYERS]
    figure.set_size_inches(_WIDTH, 0.8 + 0.27 * len(layers))
    axes, shares = figure.subplots(), [layer.share for layer in layers]
    bars = axes.barh(range(len(layers)), shares, 0.7, color=[_CAUSE_COLOURS[layer.cause] for layer in layers])
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3)
    axes.set_yticks(range(len(layers)), [layer.name for layer in layers])
    axes.set(xlabel="share of the output error", ylim=(len(layers) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(_percent)
    axes.margins(x=0.08)
    axes.grid(axis="x")
    causes = dict.fromkeys(layer.cause for layer in layers)
    figure.legend([Patch(color=_CAUSE_COLOURS[cause]) for cause in causes], causes, loc="outside right upper")
