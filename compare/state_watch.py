"""Follows one state of the quantized model: its error, and the use it makes of its levels."""

from collections.abc import Callable, Sequence

import numpy as np

from qopt.compare.gains import GainFit
from qopt.compare.names import type_name
from qopt.compare.probes import Probe, Probed, counterparts
from qopt.compare.report import Histogram, StateError
from qopt.compare.tally import Steps, Tally, rounded_decibels
from qopt.numerics.params import QuantParams
from qopt.runtime.dataset import Episode
from qopt.runtime.ports import Port
from qopt.runtime.runner import Outputs

_BINS, _MARGIN_BINS = 64, 12
_MOST_BITS = 16
_BEST_UNFITTED_DB, _LEAST_IMPROVEMENT = 25, 10
_FAR_GAIN, _MANY = 0.25, 0.25


class StateWatch:
    def __init__(self, probe: Probe, original: Probe | None, params: QuantParams | None) -> None:
        """`params` are those that the model declares for the state."""
        self.name, self._probe, self._original = probe.name, probe, original
        self._tally, self._fit, self._port = Tally(), GainFit(), probe.port
        self._type = type_name(params.storage) if params else probe.port.dtype.name
        self._params = params if params and params.storage.bits <= _MOST_BITS else None
        self._levels = self._params.storage.max - self._params.storage.min + 1 if self._params else 0
        self._level_counts, self._saturated = np.zeros(self._levels, np.int64), 0
        self._original_counts = np.zeros(_BINS + 2 * _MARGIN_BINS, np.int64)

    def add(self, start: int, originals: Outputs, outputs: Outputs) -> None:
        for key, port in self._probe.ports.items():
            if not outputs.get(port.name):
                continue
            got = Steps.of(port, outputs[port.name])
            if self._params:
                self._count_levels(self._params, port, outputs[port.name])
            if self._original and (source := self._original.ports.get(key)):
                self._compare(start, Steps.of(source, originals[source.name]), got)

    def _count_levels(self, params: QuantParams, port: Port, steps: list[np.ndarray]) -> None:
        """An end of the range that is zero is no sign of saturation."""
        if params.axis is None:
            steps = [np.concatenate(steps, axis=None)]
        for real in map(port.decode, steps):
            stored = params.quantize(real).astype(int)
            is_at_end = np.isin(stored, (params.storage.min, params.storage.max))
            self._saturated += np.count_nonzero(is_at_end & (stored != params.broadcast(real.shape)[1]))
            self._level_counts += np.bincount(stored.ravel() - params.storage.min, minlength=self._levels)

    def _compare(self, start: int, wanted: Steps, got: Steps) -> None:
        if not got.is_like(wanted) or not np.isfinite(wanted.real).all():
            self._original = None
            return
        self._tally.add(start, wanted, got)
        if self._port.is_real:
            self._fit.add(wanted, got)
        if params := self._params:
            self._original_counts += self._binned((wanted.real - params.bounds[0]) / params.scale)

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
        state = StateError(self.name, self._probe.kind, self._type)
        if self._original and self._tally.count:
            state.sqnr_db = state.unfitted_sqnr_db = self._tally.sqnr
            # Were the gains a fault, the outputs would suffer from them as the state does.
            if gains is not None and self._fit.is_usable and output_sqnr > state.sqnr_db:
                state.sqnr_db, state.gains_fitted = rounded_decibels(self._fit.noise(gains), self._tally.signal), True
            else:
                state.over_time = self._tally.spans()
        if self._params and self._level_counts.any():
            self._describe_levels(state, self._params)
        return state

    def _describe_levels(self, state: StateError, params: QuantParams) -> None:
        counts, storage = self._level_counts, params.storage
        lows, highs = (params.scale_array * (end - params.zero_point_array) for end in (storage.min, storage.max))
        state.range = low, high = float(lows.min()), float(highs.max())
        state.levels, state.levels_used = self._levels, int(np.count_nonzero(counts))
        state.saturated_share = float(self._saturated / counts.sum())
        if params.axis is not None:  # A level is then no one value.
            return
        margin = params.scale * (0.5 + self._levels * _MARGIN_BINS / _BINS)
        is_comparable = state.sqnr_db is not None and not state.gains_fitted
        state.histogram = Histogram(
            low - margin,
            high + margin,
            self._binned(np.arange(self._levels), counts).tolist(),
            self._original_counts.tolist() if is_comparable else None,
        )


def watch_states(
    model: Probed, original: Probed, declared: Callable[[Probe], QuantParams | None] = lambda _: None
) -> list[StateWatch]:
    originals = counterparts(model.probes, original.probes)
    return list(map(StateWatch, model.probes, originals, map(declared, model.probes)))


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
