"""Measures what a model gives on some scripts against what the float model gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.language import gives_logits, positions_of
from qopt.runtime.metrics import Divergence, TopOne
from qopt.runtime.objective import Objective
from qopt.runtime.playback import Player
from qopt.runtime.scripts import Output, Script
from qopt.runtime.survey import reals, stacked
from qopt.runtime.verdicts import Verdict
from qopt.targets.target import Runtime

_NOT_FINITE = 1e20

References = Mapping[Output, list[str | None]]
"""For each output and script, a file of what the float model gave, if it gave anything."""


class Prediction(NamedTuple):
    """How a model's distribution of one next token differs from the float model's."""

    position: int
    divergence: float
    agrees: bool


@dataclass
class TokenReport:
    """Of the next token's distribution, against the float model's."""

    kl: float
    """The mean divergence, in nats."""
    top1: float
    """The share of tokens for which both models' likeliest is the same."""
    tokens: int
    first_position: int
    last_position: int

    @staticmethod
    def of(predictions: list[Prediction]) -> "TokenReport":
        positions, divergences, agreements = zip(*predictions, strict=True)
        kl = float(np.nan_to_num(np.mean(divergences), nan=_NOT_FINITE))
        return TokenReport(kl, float(np.mean(agreements)), len(positions), min(positions), max(positions))

    def __str__(self) -> str:
        return f"KL {self.kl:.4f} nats, top-1 agreement {self.top1:.1%}"


@dataclass
class Judgement:
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    """The objective's, by output."""
    peaks: dict[str, float] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)

    def add(self, name: str, wanted: np.ndarray, got: np.ndarray, objective: Objective) -> None:
        sums = objective.measure(name, wanted, got, objective.baseline(name, wanted))
        self.sums[name] = self.sums.get(name, 0) + sums
        self.peaks[name] = float(np.abs(got - wanted).max(initial=self.peaks.get(name, 0)))

    def verdicts(self, objective: Objective) -> dict[str, Verdict]:
        return {name: objective.verdict(name, sums) for name, sums in self.sums.items()}

    def largest(self, name: str) -> float | None:
        """An output's greatest error, if that is finite."""
        return self.peaks[name] if np.isfinite(self.peaks[name]) else None


def judge(
    path: str,
    runtime: Runtime,
    has_variables: bool,
    scripts: list[Script],
    references: References,
    objective: Objective,
) -> Judgement:
    """Any signature that the scripts leave out is run once too, to see that it does run."""
    player, judgement = Player(path, runtime, reloads=has_variables), Judgement()
    player.run_on_blanks(but={call.signature for script in scripts for call in script})
    for number, script in enumerate(scripts):
        found = player.play(script, references)
        for output, paths in references.items():
            if (saved := paths[number]) is None:
                continue
            wanted, arrays, (signature, name) = np.load(saved), reals(found, script, output), output
            if not arrays or (got := stacked(arrays)).shape != wanted.shape:
                raise QoptError(f"the models differ in output '{name}' of '{signature}'; give two forms of one model")
            judgement.add(name, wanted, got, objective)
            if gives_logits(name):
                judgement.predictions += _predictions(wanted, got, positions_of(script, signature))
    return judgement


def _predictions(wanted: np.ndarray, got: np.ndarray, positions: list[int]) -> list[Prediction]:
    wanted, got = (logits.reshape(-1, 1, logits.shape[-1]) for logits in (wanted, got))
    is_placed = positions and len(wanted) % len(positions) == 0
    places = np.repeat(positions, len(wanted) // len(positions)).tolist() if is_placed else range(len(wanted))
    return [
        Prediction(place, float(Divergence().measure(p, q)[0]), bool(TopOne().measure(p, q)[0]))
        for place, p, q in zip(places, wanted, got, strict=True)
    ]
