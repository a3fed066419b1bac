"""The findings of a comparison. Every `sqnr_db` is a signal to error ratio, so higher is better."""

from dataclasses import asdict, dataclass, field
from typing import Any

from qopt.runtime.judging import TokenReport
from qopt.runtime.verdicts import MetricReport

SIMULATION = "simulation"
"""The runtime of a module that only its float form can run."""


@dataclass
class Span:
    """The error at some steps, counted from the start of each sequence. None if both models give only zeros."""

    first_step: int
    last_step: int
    sqnr_db: float | None


@dataclass
class OutputError:
    name: str
    type: str
    sqnr_db: float
    max_error: float | None
    """None if it is not finite."""
    mismatch_share: float | None
    """For an output that is not real-valued, such as a class's number: how many of its values differ."""
    over_time: list[Span]


@dataclass
class Histogram:
    """Counts in equal bins from `low` to `high`, a little beyond a state's range. The end bins take all the rest."""

    low: float
    high: float
    quantized: list[int]
    original: list[int] | None


@dataclass
class StateError:
    name: str
    kind: str
    """`variable`, `pair` (an input fed by an output) or `fused` (within an LSTM or SVDF)."""
    type: str
    sqnr_db: float | None = None
    """None if the float model has no such state."""
    gains_fitted: bool = False
    """Whether the state is stored under a gain and offset for each element, which `sqnr_db` leaves out."""
    unfitted_sqnr_db: float | None = None
    range: tuple[float, float] | None = None
    saturated_share: float | None = None
    """Of the values at an end of the range. An end that is zero does not count."""
    levels_used: int | None = None
    levels: int | None = None
    histogram: Histogram | None = None
    over_time: list[Span] = field(default_factory=list)


@dataclass
class LayerCost:
    name: str
    full_name: str
    operator: str
    cause: str
    """`activations` or `weights`."""
    type: str
    sqnr_db: float
    """Of the model's outputs, were this the only error."""
    share: float


@dataclass
class Depth:
    """The error in what a layer hands on, which includes that of all the layers before it."""

    name: str
    full_name: str
    sqnr_db: float


@dataclass
class Comparison:
    runtime: str
    sequences: int
    steps: int
    sqnr_db: float
    outputs: list[OutputError]
    over_time: list[Span]
    states: list[StateError]
    shares: dict[str, float] = field(default_factory=dict)
    """Of the error, by cause."""
    layers: list[LayerCost] = field(default_factory=list)
    """The costliest first."""
    metric: MetricReport | None = None
    """By the user's own measure, if one was given."""
    tokens: TokenReport | None = None
    """Of a language model."""
    positions: list[TokenReport] = field(default_factory=list)
    """The same, for each of a few spans of positions."""
    depths: list[Depth] = field(default_factory=list)
    """Of a model that is driven, in the order of its layers."""
    notes: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_html(self, title: str = "Float against quantized") -> str:
        """One self-contained page with plots. Needs the `html` extra."""
        from qopt.compare.page import render

        return render(self, title)  # pyright: ignore[reportArgumentType]

    def __str__(self) -> str:
        from qopt.compare.tables import as_text

        return as_text(self)  # pyright: ignore[reportArgumentType]
