"""Shares out a quantized model's error among its layers, by running its float twin with one error at a time."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qopt.compare.names import readable
from qopt.compare.report import LayerCost
from qopt.compare.tally import rounded_decibels
from qopt.compare.twin import Layer, Twin
from qopt.dialects.errors import QoptError
from qopt.passes.analysis.timing import step_seconds
from qopt.runtime.dataset import Episode, spread
from qopt.runtime.evaluator import Evaluator, whole
from qopt.runtime.objective import Objective
from qopt.runtime.progress import Progress
from qopt.runtime.runner import Schedule
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.targets.target import Runtime

_SECONDS_PER_RUN, _LEAST_STEPS = 0.02, 16
_MOST_SINGLES, _FIRST_BUNDLES, _FOLLOWED, _PARTS = 40, 16, 6, 4
_LEAST_WEIGHTS_SHARE = 0.2
# Errors that are apart do not add up exactly, so only a clear excess says that the twin misses something.
_CLEAR_EXCESS = 2
_NO_ERROR = 1e-18

_Bundle = Sequence[Layer]


class Attribution(NamedTuple):
    shares: dict[str, float]
    layers: list[LayerCost]


def attribute(
    twin: Twin,
    original: bytes,
    quantized: bytes,
    runtime: Runtime,
    schedule: Schedule,
    sample: list[Episode],
    workers: Workers,
    progress: Progress,
) -> Attribution:
    """Shares out the error in the one output that `schedule` scores."""
    unrounded = twin.rounding([])
    against_float, against_twin = (Evaluator(workers, model, schedule, Objective()) for model in (original, unrounded))

    def start(evaluator: Evaluator, model: bytes, runtime: Runtime = "xnnpack") -> Pending[float]:
        errors = evaluator.start(model, whole(sample), runtime)
        return lambda: sum(error for error in errors().values() if _NO_ERROR < error < 1 / _NO_ERROR)

    def search(task: str, layers: _Bundle, make: Callable[[_Bundle], bytes]) -> tuple[dict[Layer, float], float]:
        progress.start(task, _runs(len(layers)))
        return _search(layers, lambda bundle: start(against_twin, make(bundle)), progress)

    real = start(against_float, quantized, runtime)()
    weights, explained = wait_all(start(against_float, model) for model in (unrounded, twin.rounding(twin.activations)))
    if not real:
        return Attribution({}, [])
    if weights > _CLEAR_EXCESS**2 * max(real, explained):
        raise QoptError("the quantized model computes something else when its activations are not rounded")
    costs, activations = search("rounding each layer", twin.activations, twin.rounding)
    kernels = real - explained if real > _CLEAR_EXCESS * explained else 0.0
    totals = {"activations": activations, "weights": weights, "kernels": kernels}
    total = sum(totals.values()) or real
    found = [(layer, "activations", noise) for layer, noise in costs.items()]
    if weights > _LEAST_WEIGHTS_SHARE * total:
        guesses, guessed = search("disturbing each layer's weights", twin.weights, twin.disturbing)
        found += [(layer, "weights", noise * weights / guessed) for layer, noise in guesses.items() if noise]

    short = readable([layer.name for layer in (*twin.activations, *twin.weights)])
    layers = [
        LayerCost(
            short[layer.name],
            layer.name,
            layer.operator,
            cause,
            layer.type,
            rounded_decibels(noise, 1),
            round(noise / total, 4),
        )
        for layer, cause, noise in sorted(found, key=lambda item: -item[2])
        if noise
    ]
    return Attribution({cause: round(noise / total, 4) for cause, noise in totals.items() if noise}, layers)


def sample_for(twin: Twin, sequences: list[Episode]) -> list[Episode]:
    """As much as one of many runs can afford: whole sequences where they fit, as error builds up."""
    steps = max(int(_SECONDS_PER_RUN / step_seconds(twin.module)), _LEAST_STEPS)
    return [sequence.cut(0, steps) for sequence in spread(sequences, steps)]


def _search(
    layers: _Bundle, noise_of: Callable[[_Bundle], Pending[float]], progress: Progress
) -> tuple[dict[Layer, float], float]:
    """The noise of single layers, and the sum over all. Many layers are tried in bundles, and the worst are split."""
    singles, total = {}, 0.0
    bundles = _split(layers, len(layers) if len(layers) <= _MOST_SINGLES else _FIRST_BUNDLES)
    while bundles:
        noises = wait_all(map(noise_of, bundles))
        progress.advance(len(bundles))
        ranked = sorted(zip(noises, bundles, strict=True), key=lambda pair: -pair[0])
        singles |= {bundle[0]: noise for noise, bundle in ranked if len(bundle) == 1}
        followed = [(noise, bundle) for noise, bundle in ranked if len(bundle) > 1][:_FOLLOWED]
        total += sum(noises) - sum(noise for noise, _ in followed)
        bundles = [
            part
            for _, bundle in followed
            for part in _split(bundle, len(bundle) if len(bundle) < 2 * _PARTS else _PARTS)
        ]
    return singles, total


def _split(layers: _Bundle, parts: int) -> list[_Bundle]:
    return [layers[len(layers) * part // parts : len(layers) * (part + 1) // parts] for part in range(parts)]


def _runs(layers: int) -> int:
    """About how many runs a search takes."""
    if layers <= _MOST_SINGLES:
        return layers + 1
    return _FIRST_BUNDLES + _FOLLOWED * _PARTS * math.ceil(math.log(layers / _FIRST_BUNDLES, _PARTS))
