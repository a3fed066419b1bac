"""What a worker learns from one stage of a model. Tensors are reduced as they come, so little is held."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.numerics.moments import Moments, Rows
from qopt.runtime.playback import Player, Values
from qopt.runtime.scripts import Output, Script
from qopt.targets.target import Runtime

Extremes = dict[int, tuple[np.ndarray, np.ndarray]]
"""By a tensor's number, the least and the greatest that each of its elements was."""


class Run(NamedTuple):
    """A script on its way through the stages."""

    script: Script
    carried: Values
    is_watched: bool
    """Whether it counts towards the statistics. If not, its results are saved."""


class Watch(NamedTuple):
    """What to make of a stage's outputs. Those under one number are pooled."""

    handed_on: Collection[Output]
    moments: Mapping[Output, int]
    extremes: Mapping[Output, int]
    saved: Mapping[Output, str]
    """The start of a path, to which the run's number is added."""


class Findings(NamedTuple):
    carried: dict[int, Values]
    moments: dict[int, Moments]
    extremes: Extremes


def survey(path: str, runtime: Runtime, runs: Mapping[int, Run], watch: Watch) -> Findings:
    player, findings = Player(path, runtime), Findings({}, {}, {})
    rows = {number: Rows() for number in watch.moments.values()}
    for number, (script, carried, is_watched) in runs.items():
        # Not a set, whose order, and so that of the sums, would differ from run to run.
        seen = {**watch.moments, **watch.extremes} if is_watched else watch.saved
        found = player.play(script, {*watch.handed_on, *seen}, carried)
        findings.carried[number] = only(found, script, watch.handed_on)
        for output in seen:
            if not (arrays := reals(found, script, output)):
                continue
            if not is_watched:
                np.save(saved_path(watch.saved[output], number), stacked(arrays))
                continue
            if not all(np.isfinite(array).all() for array in arrays):
                raise QoptError(f"the float model gives NaN or infinity within '{output[0]}'; check it on this data")
            if output in watch.moments:
                rows[watch.moments[output]].add(arrays)
            if output in watch.extremes:
                steps = stacked(arrays)
                widen(findings.extremes, watch.extremes[output], steps.min(0), steps.max(0))
    findings.moments.update((number, moments) for number, each in rows.items() if (moments := each.moments()))
    return findings


def widen(extremes: Extremes, number: int, low: np.ndarray, high: np.ndarray) -> None:
    least, greatest = extremes.get(number, (low, high))
    extremes[number] = np.minimum(least, low), np.maximum(greatest, high)


def only(values: Values, script: Script, outputs: Collection[Output]) -> Values:
    return {result: each for result, each in values.items() if (script[result.call].signature, result.name) in outputs}


def reals(values: Values, script: Script, output: Output) -> list[np.ndarray]:
    """What an output gave at each call."""
    return [stored.real for stored in only(values, script, [output]).values()]


def stacked(arrays: list[np.ndarray]) -> np.ndarray:
    """As [calls, *output], or as [rows, channels] if their shapes vary."""
    if len({array.shape for array in arrays}) == 1:
        return np.array(arrays)
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])


def saved_path(start: str, run: int) -> str:
    return f"{start}-{run}.npy"
