"""Follows one state of the quantized model: its error, and the use it makes of its levels."""

from collections.abc import Sequence

import numpy as np

from qopt.compare.gains import GainFit
from qopt.compare.probes import Probe, Probed, counterparts
from qopt.compare.report import Histogram, StateError
from qopt.compare.tally import Steps, Tally, rounded_decibels
from qopt.runtime.dataset import Episode
from qopt.runtime.runner import Outputs

_BINS, _MARGIN_BINS = 64, 12
_BEST_UNFITTED_DB, _LEAST_IMPROVEMENT = 25, 10
_FAR_GAIN, _MANY = 0.25, 0.25


class StateWatch:
    def __init__(self, probe: Probe, original: Probe | None) -> None:
        self.name, self._probe, self._original = probe.name, probe, original
        self._tally, self._fit = Tally(), GainFit()
        port = self._port = probe.port
        self._levels = 1 << 8 * port.dtype.itemsize if port.scale and port.dtype.itemsize <= 2 else 0
        self._lowest = -self._levels // 2 if port.dtype.kind == "i" else 0
        self._level_counts = np.zeros(self._levels, np.int64)
        self._original_counts = np.zeros(_BINS + 2 * _MARGIN_BINS, np.int64)

    def add(self, start: int, originals: Outputs, outputs: Outputs) -> None:
        for key, port in self._probe.ports.items():
            if not outputs.get(port.name):
                continue
            got = Steps.of(port, outputs[port.name])
            if self._levels:
                self._level_counts += np.bincount(got.stored.astype(int) - self._lowest, minlength=self._levels)
            if self._original and (source := self._original.ports.get(key)):
                self._compare(start, Steps.of(source, originals[source.name]), got)

    def _compare(self, start: int, wanted: Steps, got: Steps) -> None:
        if not got.is_like(wanted) or not np.isfinite(wanted.real).all():
            self._original = None
            return
        self._tally.add(start, wanted, got)
        if self._port.is_real:
            self._fit.add(wanted, got)
        if self._levels:
            self._original_counts += self._binned(wanted.real / self._port.scale + self._port.zero_point - self._lowest)

    def _binned(self, levels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        count = len(self._original_counts)
        bins = ((levels + 0.5) * (_BINS / self._levels) + _MARGIN_BINS).clip(0, count - 1)
        return np.bincount(bins.astype(int), weights, count).astype(np.int64)

    def gains(self) -> np.ndarray | None:
        """For a state of the float twin: the lines under which it is stored, if there plainly are some.

        Nothing is clipped or rounded in the twin, so a line cannot flatter it as it would a wrecked state.
        """
        if not (self._original and self._fit.is_usable):
            return None
        lines = self._fit.lines()
        # A few huge elements can hide the others' gains from the ratio.
        is_off = self._tally.sqnr < _BEST_UNFITTED_DB or np.mean(abs(lines[0] - 1) > _FAR_GAIN) > _MANY
        return lines if is_off and _LEAST_IMPROVEMENT * self._fit.noise(lines) < self._tally.noise else None

    def result(self, output_sqnr: float, gains: np.ndarray | None) -> StateError:
        state = StateError(self.name, self._probe.kind, self._port.dtype.name)
        if self._original and self._tally.count:
            state.sqnr_db = state.unfitted_sqnr_db = self._tally.sqnr
            # Were the gains a fault, the outputs would suffer from them as the state does.
            if gains is not None and self._fit.is_usable and output_sqnr > state.sqnr_db:
                state.sqnr_db, state.gains_fitted = rounded_decibels(self._fit.noise(gains), self._tally.signal), True
            else:
                state.over_time = self._tally.spans()
        if self._level_counts.any():
            self._describe_levels(state)
        return state

    def _describe_levels(self, state: StateError) -> None:
        counts, scale, zero = self._level_counts, self._port.scale, self._port.zero_point - self._lowest
        state.range = low, high = scale * -zero, scale * (self._levels - 1 - zero)
        state.levels, state.levels_used = self._levels, int(np.count_nonzero(counts))
        state.saturated_share = float(sum(counts[end] for end in (0, self._levels - 1) if end != zero) / counts.sum())
        margin = scale * (0.5 + self._levels * _MARGIN_BINS / _BINS)
        is_comparable = state.sqnr_db is not None and not state.gains_fitted
        state.histogram = Histogram(
            low - margin,
            high + margin,
            self._binned(np.arange(self._levels), counts).tolist(),
            self._original_counts.tolist() if is_comparable else None,
        )


def watch_states(model: Probed, original: Probed) -> list[StateWatch]:
    return list(map(StateWatch, model.probes, counterparts(model.probes, original.probes)))


def find_gains(twin: Probed, original: Probed, episodes: Sequence[Episode]) -> dict[str, np.ndarray]:
    """The lines of each state that is stored under gains, by its name."""
    watches = watch_states(twin, original)
    for episode in episodes:
        for model in (original, twin):
            model.runner.reset()
        for stream in episode.streams(episode.steps):
            originals, outputs = (model.runner.run(stream) for model in (original, twin))
            for watch in watches:
                watch.add(0, originals, outputs)
    return {watch.name: lines for watch in watches if (lines := watch.gains()) is not None}
