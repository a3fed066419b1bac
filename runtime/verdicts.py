"""How outputs did, by signal to error and by the user's metric."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qopt.dialects.errors import QoptError
from qopt.runtime.metrics import Metric


class Verdict(NamedTuple):
    score: float
    """In dB. It reaches the objective's floor exactly if the output reaches all that is asked of it."""
    sqnr_db: float
    figure: float | None = None
    """In the metric's own unit, if one applies and the data gives it something to judge."""
    target: float | None = None
    margin: float = math.inf
    """How far the figure is past its target, in dB of the metric's loss. Negative if it falls short."""

    @staticmethod
    def worst(verdicts: Collection["Verdict"]) -> "Verdict":
        """The worst in each respect."""
        score, sqnr = min(each.score for each in verdicts), min(each.sqnr_db for each in verdicts)
        return min(verdicts, key=lambda each: each.margin)._replace(score=score, sqnr_db=sqnr)


@dataclass
class MetricReport:
    """Figures are in `unit`, and `figure` is that of the worst output. It is None if it would not be finite."""

    name: str
    unit: str
    output: str
    figure: float | None
    target: float | None
    target_met: bool
    outputs: dict[str, float]
    held_out: float | None = None

    @staticmethod
    def of(metric: Metric, verdicts: Mapping[str, Verdict], labels: Mapping[str, str]) -> "MetricReport":
        name, worst = min(verdicts.items(), key=lambda item: item[1].margin)
        if worst.margin == math.inf:
            raise QoptError(
                f"the metric ({metric.name}) has nothing to judge in any output, as {metric.no_evidence}; "
                "give other data, or change --metric"
            )
        figures = {labels[name]: each.figure for name, each in verdicts.items() if each.figure is not None}
        return MetricReport(
            metric.name, metric.unit, labels[name], worst.figure, worst.target, worst.margin >= 0, figures
        )

    def in_unit(self, figure: float | None) -> str:
        return "no figure" if figure is None else f"{figure:.4g} {self.unit}".strip()

    def __str__(self) -> str:
        target = "" if self.target is None else f", for a target of {self.in_unit(self.target)}"
        held_out = "" if self.held_out is None else f"; {self.in_unit(self.held_out)} held out"
        return f"{self.name}: {self.in_unit(self.figure)} in output '{self.output}'{target}{held_out}"
