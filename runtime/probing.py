"""Runs one stage of a model with errors, its own or those of earlier stages, and measures what they do."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from qopt.runtime.judging import Judgement
from qopt.runtime.objective import Objective
from qopt.runtime.playback import Player, Values
from qopt.runtime.scripts import Output, Script
from qopt.runtime.survey import only, reals, stacked


class Probe(NamedTuple):
    carried: list[Values]
    """For each script, what the earlier stages gave."""
    gates: Mapping[str, np.ndarray]
    """The inputs that switch this stage's errors on."""


class Effect(NamedTuple):
    carried: list[Values]
    loss: float
    """The objective's error in the results that this stage gives, if any."""


class Bench(NamedTuple):
    """A stage, and the scripts to run it on."""

    path: str
    scripts: list[Script]
    handed_on: Collection[Output]
    scored: Collection[Output]
    objective: Objective

    def effects(
        self, exact: Probe, probes: list[Probe], glances: list[Probe], calls: int
    ) -> tuple[list[Effect], list[float]]:
        """The effects of `exact` and of the `probes`. Then for each of `glances`, which make only the first few
        `calls`, the relative error of what this stage gives.
        """
        player, wanted = Player(self.path), {*self.handed_on, *self.scored}

        def play(probe: Probe, scripts: list[Script]) -> list[Values]:
            runs = zip(scripts, probe.carried, strict=False)
            return [player.play(script, wanted, carried, **probe.gates) for script, carried in runs]

        baseline = play(exact, self.scripts)
        effects = [self._effect(exact, baseline, baseline)]
        effects += [self._effect(probe, baseline, play(probe, self.scripts)) for probe in probes]
        return effects, [_drift(baseline[0], play(probe, [self.scripts[0][:calls]])[0]) for probe in glances]

    def _effect(self, probe: Probe, baseline: list[Values], found: list[Values]) -> Effect:
        runs = list(zip(self.scripts, probe.carried, baseline, found, strict=True))
        judgement = Judgement()
        for (script, _, exact, new), output in product(runs, self.scored):
            if wanted := reals(exact, script, output):
                judgement.add(output[1], stacked(wanted), stacked(reals(new, script, output)), self.objective)
        loss = sum(self.objective.error(name, sums) for name, sums in judgement.sums.items())
        return Effect([only(old | new, script, self.handed_on) for script, old, _, new in runs], loss)


def _drift(exact: Values, found: Values) -> float:
    """Each row counts alike, or a first token that is far larger than the rest would hide them."""
    total = 0.0
    for result, stored in found.items():
        if stored.port.is_real:
            wanted, got = np.atleast_1d(exact[result].real), np.atleast_1d(stored.real)
            with np.errstate(all="ignore"):
                errors = np.square(got - wanted).sum(-1) / np.square(wanted).sum(-1)
            total += float(np.nan_to_num(errors, posinf=0).sum())
    return total
