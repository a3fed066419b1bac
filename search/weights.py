"""Rounds each layer's weights for the sake of its output on the data, and corrects its bias."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.ir import Operation, SSAValue

from qopt.dialects.traits import Recurrent, trait
from qopt.numerics.gptq import covariance_of
from qopt.numerics.params import QuantParams
from qopt.numerics.ranges import weight_params
from qopt.numerics.weights import round_weights
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import Layer, bias_operand, set_constant
from qopt.passes.scales.biases import with_room_for_bias
from qopt.passes.scales.plan import Plan
from qopt.passes.scales.policy import Policy
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values
from qopt.search.variant import Variant

_MOST_COLUMNS, _MOST_ROWS = 2048, 4096
_LEAST_SAMPLES, _MOST_SAMPLES = 32, 1 << 17

_Terms = tuple[Layer, ...]
"""One layer, or two whose sum is to become one layer over both of their inputs."""


class _Rounded(NamedTuple):
    stored: np.ndarray
    params: QuantParams
    correction: np.ndarray | float = 0.0
    """What to add to the bias, so that rounding leaves the mean output as it was."""


class _Job(NamedTuple):
    """One set of weights to round, with all the layers that use it."""

    users: list[_Terms]
    gains: tuple[float, ...]
    weights: np.ndarray
    params: QuantParams

    @property
    def key(self) -> Hashable:
        return tuple(layer.op for layer in self.users[0]), self.gains, self.params

    @property
    def is_centred(self) -> bool:
        return all(map(_with_bias, self.users))

    @property
    def inputs(self) -> Hashable:
        """Equal for dense layers that meet the same vectors, as the gates of a cell do."""
        if self.weights.ndim != 2 or self.params.axis:
            return self.key
        values = tuple((layer.input, layer.weights.shape[1]) for terms in self.users for layer in terms)
        return values, len(self.users), self.gains, self.is_centred, self.params.storage


class WeightRounder:
    """Rounds a set of weights once, however many steps or plans share it."""

    def __init__(self, variant: Variant, skipped: Collection[Operation] = ()) -> None:
        self._variant, self._config = variant, variant.config
        layers = (Layer.of(op) for op in variant.groups.ops if op not in skipped)
        self._layers = [layer for layer in layers if layer and layer.input in variant.groups.of]
        self._rounded: dict[Hashable, _Rounded] = {}
        self._input_errors: dict[tuple[SSAValue, QuantParams], np.ndarray] = {}

    def write(self, plan: Plan, copy: Copy) -> None:
        """Gives the layers in a copy of the variant's module quantized weights and corrected biases."""
        if not self._config.methods:
            return
        sums = [total.layers for total in self._variant.sums if plan.op_bits(total.add) == 8]
        merged = {layer.op for layers in sums for layer in layers}
        sharing: dict[Hashable, list[_Terms]] = {}
        for terms in (*sums, *((layer,) for layer in self._layers if layer.op not in merged)):
            weights = tuple(layer.op.operands[layer.roles.weights] for layer in terms)
            sharing.setdefault((weights, _gains(plan, terms), plan.op_bits(terms[0].op)), []).append(terms)
        # `-prepare-quantize` reports weights that are not finite.
        jobs = [job for users in sharing.values() if (job := _job(plan, users))]
        self._round_layers([job for job in jobs if job.key not in self._rounded])
        for job in jobs:
            self._write_layers(plan, job, copy)
        for op in self._variant.groups.ops:
            if (roles := trait(op, Recurrent)) and self._config.uses("rounding"):
                self._write_recurrent(op, roles, copy)

    def _write_layers(self, plan: Plan, job: _Job, copy: Copy) -> None:
        rounded, users, gains = self._rounded[job.key], job.users, job.gains
        correction = rounded.correction
        if plan.op_bits(users[0][0].op) == 8 and self._config.uses("bias"):
            correction = correction - sum(self._drift(plan, layer) for terms in users for layer in terms) / len(users)
        parts = np.split(rounded.stored, [users[0][0].weights.shape[-1]], -1)
        for terms in users:
            for layer, stored, gain in zip(terms, parts, gains, strict=False):
                params = rounded.params._replace(scales=gain * rounded.params.scale_array)
                _set_weights(copy.ops[layer.op], layer.roles.weights, stored, params)
            if (biased := _with_bias(terms)) and biased.roles.bias:
                set_constant(copy.ops[biased.op], biased.roles.bias, biased.bias + correction)

    def _round_layers(self, jobs: list[_Job]) -> None:
        """Those with the same inputs are rounded as one matrix, in little more time than each would take."""
        alike: dict[Hashable, list[_Job]] = {}
        for job in jobs:
            alike.setdefault(job.inputs, []).append(job)
        for first, *others in alike.values():
            rows = self._input_rows(first.users, first.gains) if self._config.uses("rounding") else None
            if rows is None or not others:
                for job in (first, *others):
                    self._rounded[job.key] = _round(job.weights, job.params, rows, job.is_centred)
            else:
                self._rounded |= _round_together([first, *others], rows)

    def _write_recurrent(self, op: Operation, roles: Recurrent, copy: Copy) -> None:
        for index, storage in roles.weights:
            weights = float_values(op.operands[index]) if index < len(op.operands) else None
            params = None if weights is None else weight_params(weights, storage, single=True)
            if weights is None or params is None or storage.bits != 8:
                continue
            on_input = any(bias.factors == (0, index) for bias in roles.biases)
            samples = self._samples(op.operands[0 if on_input else roles.output_state or 0])
            if (op, index) not in self._rounded:
                rows = None if samples is None else samples.reshape(-1, weights.shape[-1])
                self._rounded[op, index] = _round(weights, params, rows, centred=False)
            _set_weights(copy.ops[op], index, self._rounded[op, index].stored, params)

    def _drift(self, plan: Plan, layer: Layer) -> np.ndarray | float:
        """What rounding its input adds to a layer's mean output.

        That is far from nothing where a channel rests at one value, as all do after a ReLU that is off.
        """
        samples, width, params = self._samples(layer.input), layer.weights.shape[-1], _input_params(plan, layer)
        if samples is None or samples.shape[1:][-1:] != (width,) or layer.roles.input != 0:
            return 0.0
        key = layer.input, params
        if key not in self._input_errors:
            rows = samples.reshape(-1, width)
            rows = rows[:: rows.size // _MOST_SAMPLES | 1]
            errors = params.dequantize(params.quantize(rows)) - rows
            # Clipping is rare and large, so making up for it on average would spoil every other step.
            is_rounding = (abs(errors) <= params.scale) & (len(rows) >= _LEAST_SAMPLES)
            self._input_errors[key] = np.where(is_rounding, errors, 0).mean(0)
        return layer.with_inputs(offset=self._input_errors[key]).bias - layer.bias

    def _samples(self, value: SSAValue) -> np.ndarray | None:
        found = self._variant.statistics.get(value)
        return found and found.samples

    def _input_rows(self, users: list[_Terms], gains: Sequence[float]) -> np.ndarray | None:
        """Samples of what the weights are applied to, from all their users."""
        found = []
        for terms in users:
            parts = []
            for layer, gain in zip(terms, gains, strict=True):
                patches = _patches(layer, self._samples(layer.input), _MOST_ROWS // len(users) + 1)
                if patches is None or (parts and len(patches) != len(parts[0])):
                    return None
                parts.append(patches * gain)
            found.append(np.concatenate(parts, -1))
        return np.concatenate(found)


def _job(plan: Plan, users: list[_Terms]) -> _Job | None:
    terms, gains, policy = users[0], _gains(plan, users[0]), Policy.of_plan(plan)
    weights = np.concatenate([layer.weights / gain for layer, gain in zip(terms, gains, strict=True)], -1)
    params = policy.constant_params(weights, [policy.constant_role(terms[0].op, terms[0].roles.weights)])
    if params is None:
        return None
    for user in users:
        bias = np.sum([layer.bias for layer in user], 0)
        params = with_room_for_bias(bias, _input_params(plan, user[-1]), params)
    return _Job(users, gains, weights, params)


def _round_together(jobs: list[_Job], rows: np.ndarray) -> dict[Hashable, _Rounded]:
    scales = np.concatenate([np.broadcast_to(job.params.scale_array, len(job.weights)) for job in jobs])
    params = QuantParams(jobs[0].params.storage, scales, np.zeros(len(scales), int), 0)
    stored, _, correction = _round(np.concatenate([job.weights for job in jobs]), params, rows, jobs[0].is_centred)
    ends = np.cumsum([len(job.weights) for job in jobs])[:-1]
    parts = zip(jobs, np.split(stored, ends), np.split(np.broadcast_to(correction, len(stored)), ends), strict=True)
    return {job.key: _Rounded(own, job.params, shift) for job, own, shift in parts}


def _input_params(plan: Plan, layer: Layer) -> QuantParams:
    return plan.operand_params(layer.op, layer.roles.input)


def _gains(plan: Plan, terms: _Terms) -> tuple[float, ...]:
    """What each input is multiplied by when its integers are read at the last one's scale."""
    return tuple(_input_params(plan, terms[-1]).scale / _input_params(plan, layer).scale for layer in terms)


def _with_bias(terms: _Terms) -> Layer | None:
    return next((layer for layer in terms if bias_operand(layer.op) is not None), None)


def _set_weights(op: Operation, index: int, stored: np.ndarray, params: QuantParams) -> None:
    trace = Trace(op, edit.location_of(op.operands[index]))
    edit.set_operand(op, index, trace.dequantized_constant(stored, params).value)


def _round(weights: np.ndarray, params: QuantParams, rows: np.ndarray | None, centred: bool) -> _Rounded:
    """With a bias to take the mean of the error, rounding need only mind what varies."""
    if rows is None or not np.isfinite(rows).all():
        return _Rounded(round_weights(weights, params), params)
    mean = rows.mean(0) if centred else np.zeros(rows.shape[1:], np.float32)
    stored = round_weights(weights, params, covariance_of(rows - mean))
    errors = np.moveaxis(weights - params.dequantize(stored), params.axis or 0, 0)
    return _Rounded(stored, params, (errors.reshape(len(errors), -1) * mean).sum(1))


def _patches(layer: Layer, samples: np.ndarray | None, count: int) -> np.ndarray | None:
    """Vectors that a row of weights meets: [count, columns], or [count, rows, columns] if each row has its own."""
    weights = layer.weights
    if samples is None or weights[0].size > _MOST_COLUMNS * (weights.shape[-1] if layer.roles.channel_axis else 1):
        return None
    if weights.ndim == 2:
        rows = samples.reshape(-1, weights.shape[1]) if samples[0].size % weights.shape[1] == 0 else None
        return None if rows is None else rows[:: len(rows) // count + 1]
    if layer.roles.input != 0 or samples.ndim < 4 or samples.shape[-1] != weights.shape[-1]:
        return None
    dilations = [layer.op.option(f"dilation_{axis}_factor") for axis in "hw"]
    window = [(size - 1) * dilation + 1 for size, dilation in zip(weights.shape[1:3], dilations, strict=True)]
    images = samples.reshape(-1, *samples.shape[-3:])
    if layer.op.option("padding") == "SAME" and max(window) > 1:
        images = np.pad(images, [(0, 0), *(((size - 1) // 2, size // 2) for size in window), (0, 0)])
    windows = sliding_window_view(images, window, (1, 2))[..., :: dilations[0], :: dilations[1]]
    places = np.prod(windows.shape[:3])
    picks = np.random.default_rng(0).choice(places, min(count, places), replace=False)
    chosen = windows[np.unravel_index(picks, windows.shape[:3])]
    if layer.roles.channel_axis:
        return chosen.reshape(*chosen.shape[:2], -1)
    return chosen.transpose(0, 2, 3, 1).reshape(len(chosen), -1)
