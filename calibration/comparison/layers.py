"""Shares out a quantized model's error among its layers, by running its float twin with one error at a time."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qopt.calibration.comparison.names import readable
from qopt.calibration.comparison.report import LayerCost
from qopt.calibration.comparison.tally import rounded_decibels
from qopt.calibration.comparison.twin import Layer, Twin
from qopt.calibration.cost import step_seconds
from qopt.calibration.running.processes import parallel_map
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.recording import cut, length
from qopt.calibration.running.runner import Protocol, Runner, Stream
from qopt.dialects.errors import QoptError

_SECONDS_PER_RUN, _LEAST_STEPS = 0.02, 16
_MOST_SINGLES, _FIRST_BUNDLES, _FOLLOWED, _PARTS = 40, 16, 6, 4
_LEAST_WEIGHTS_SHARE = 0.2
# Errors that are apart do not add up exactly, so only a clear excess says that the twin misses something.
_CLEAR_EXCESS = 2

_Bundle = Sequence[Layer]


class Attribution(NamedTuple):
    shares: dict[str, float]
    layers: list[LayerCost]


def attribute(
    twin: Twin, original: Runner, quantized: Runner, protocol: Protocol, sample: list[Stream], progress: Progress
) -> Attribution:
    """`protocol` is that of the quantized model."""

    def results(runner: Runner) -> np.ndarray:
        return np.concatenate([runner.results(stream) for stream in sample])

    def simulated(model: bytes) -> np.ndarray:
        return results(Runner(model, protocol, renamed=True))

    def search(task: str, layers: _Bundle, make: Callable[[_Bundle], bytes]) -> tuple[dict[Layer, float], float]:
        progress.start(task, _runs(len(layers)))
        return _search(layers, lambda bundle: _noise(simulated(make(bundle)), unrounded), progress)

    wanted, unrounded = results(original), simulated(twin.rounding([]))
    real, signal = _noise(results(quantized), wanted), float(wanted @ wanted)
    weights, explained = _noise(unrounded, wanted), _noise(simulated(twin.rounding(twin.activations)), wanted)
    if not real:
        return Attribution({}, [])
    if not math.isfinite(real + weights + explained) or weights > _CLEAR_EXCESS**2 * max(real, explained):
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
            rounded_decibels(noise, signal),
            round(noise / total, 4),
        )
        for layer, cause, noise in sorted(found, key=lambda item: -item[2])
        if noise
    ]
    return Attribution({cause: round(noise / total, 4) for cause, noise in totals.items() if noise}, layers)


def sample_for(twin: Twin, streams: list[Stream]) -> list[Stream]:
    """As much of `streams` as one of many runs can afford: whole sequences where they fit, as error builds up."""
    steps = max(int(_SECONDS_PER_RUN / step_seconds(twin.module)), _LEAST_STEPS)
    count = min(max(steps * len(streams) // sum(map(length, streams)), 1), len(streams))
    chosen = [streams[(2 * number + 1) * len(streams) // (2 * count)] for number in range(count)]
    return [cut(stream, 0, max(steps // count, 1)) for stream in chosen]


def _noise(got: np.ndarray, wanted: np.ndarray) -> float:
    error = got - wanted if got.shape == wanted.shape else wanted
    return float(error @ error)


def _search(
    layers: _Bundle, noise_of: Callable[[_Bundle], float], progress: Progress
) -> tuple[dict[Layer, float], float]:
    """The noise of single layers, and the sum over all. Many layers are tried in bundles, and the worst are split."""
    singles, total = {}, 0.0
    bundles = _split(layers, len(layers) if len(layers) <= _MOST_SINGLES else _FIRST_BUNDLES)
    while bundles:
        noises = [noise if math.isfinite(noise) else 0.0 for noise in parallel_map(noise_of, bundles)]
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
