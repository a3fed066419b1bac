"""Rescales the channels between layers, so that each uses most of the levels that they share.

One layer's rows take a gain and an offset, and the next one's columns undo them, which changes nothing in float.
"""

from typing import cast

import numpy as np
from xdsl.ir import Operation

from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import Layer
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.runtime.observer import Statistics
from qopt.search.channels import Channels
from qopt.search.config import SearchConfig
from qopt.search.headroom import likely_peaks
from qopt.search.variant import Variant

_Extremes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The numbers of some channels, and the least and the greatest value of each."""


def equalized(variant: Variant) -> Variant:
    """A variant for a rescaled copy of the module, or the same one if no channel can be rescaled."""
    channels, seen = Channels(variant.module), variant.statistics
    watched = {value for value in seen if value in channels}
    scalable = channels.scalable.copy()
    for value in [value for value in watched if seen[value].least.shape[1:][-1:] != channels[value].shape]:
        scalable[channels[value]] = False
        watched.remove(value)
    groups = [
        [_extremes(channels[v], seen[v], variant.config) for v in group.values if v in watched]
        for group in variant.groups.all
    ]
    groups = [cast(_Extremes, tuple(map(np.concatenate, zip(*group, strict=True)))) for group in groups if group]

    centres = _centres(groups, channels.shiftable & scalable)
    gains = _gains(groups, centres, scalable, variant.config).astype(np.float32)
    if not centres.any() and (gains == 1).all():
        return variant
    copy = Copy.of(variant.module)
    for op in channels.makers:
        numbers = channels[op.results[0]]
        _layer(copy.ops[op]).with_outputs(gains[numbers], -gains[numbers] * centres[numbers]).store()
    for op in channels.readers:
        numbers = channels[_layer(op).input]
        _layer(copy.ops[op]).with_inputs(1 / gains[numbers], centres[numbers]).store()
    erase_dead_ops(copy.module)
    rescaled = {value: seen[value].mapped(centres[channels[value]], gains[channels[value]]) for value in watched}
    statistics = {copy.values[value]: found for value, found in (seen | rescaled).items()}
    return Variant(copy.module, statistics, variant.options, variant.config)


def _layer(op: Operation) -> Layer:
    return cast(Layer, Layer.of(op))


def _extremes(numbers: np.ndarray, seen: Statistics, config: SearchConfig) -> _Extremes:
    return numbers, -likely_peaks(-seen.least, config), likely_peaks(seen.greatest, config)


def _centres(groups: list[_Extremes], shiftable: np.ndarray) -> np.ndarray:
    """The middle of each channel's range, if every channel that shares its scale can be centred too."""
    least, greatest = np.full(len(shiftable), np.inf), np.full(len(shiftable), -np.inf)
    shiftable = shiftable.copy()
    for numbers, lows, highs in groups:
        np.minimum.at(least, numbers, lows)
        np.maximum.at(greatest, numbers, highs)
        shiftable[numbers] &= shiftable[numbers].all()
    shiftable &= least <= greatest
    return np.add(least, greatest, where=shiftable, out=np.zeros(len(shiftable))).astype(np.float32) / 2


def _gains(groups: list[_Extremes], centres: np.ndarray, scalable: np.ndarray, config: SearchConfig) -> np.ndarray:
    """For each channel, a step towards the gain at which it would first touch an end of some group's range."""
    room = np.full(len(scalable), np.inf)
    for numbers, lows, highs in groups:
        below, above = np.maximum(centres[numbers] - lows, 0), np.maximum(highs - centres[numbers], 0)
        with np.errstate(all="ignore"):
            np.fmin.at(room, numbers, np.fmin(below.max() / below, above.max() / above))
    return np.minimum(np.where(scalable & np.isfinite(room), room, 1) ** config.equalization_strength, config.most_gain)
