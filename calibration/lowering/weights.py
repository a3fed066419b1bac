"""Rounds each layer's weights, once however many steps or plans share them."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.ir import SSAValue

from qopt.calibration.planning.layout import Layout
from qopt.dialects.errors import QoptError
from qopt.dialects.traits import DynamicRange, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import weight_params
from qopt.numerics.weight_rounding import covariance_of, round_with_feedback
from qopt.passes.analysis.layers import Layer, bias_operand
from qopt.passes.support import edit

_MOST_COLUMNS, _MOST_ROWS = 2048, 4096
_LEAST_SAMPLES, _MOST_SAMPLES = 32, 1 << 17
_BIAS_LIMIT = {8: 2.0**30, 16: 2.0**40}  # TFLite Micro computes wrongly with a 64-bit bias much beyond that.

Terms = tuple[Layer, ...]
"""One layer, or two that are merged into one over both of their inputs."""
InputParams = Callable[[Layer], QuantParams]


class Rounded(NamedTuple):
    stored: np.ndarray
    params: QuantParams
    correction: np.ndarray | float = 0.0
    """What to add to the bias, so that rounding leaves the mean output as it was."""


class WeightRounder:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._careful = layout.options.uses("rounding")
        self._rounded: dict[Hashable, Rounded] = {}
        self._input_errors: dict[tuple[SSAValue, QuantParams], np.ndarray] = {}
        self._users: dict[tuple[SSAValue, ...], list[Terms]] = {}
        for terms in (*((layer,) for op in layout.ops if (layer := Layer.of(op))), *(s.layers for s in layout.sums)):
            self._users.setdefault(_weights_of(terms), []).append(terms)

    def layer(self, terms: Terms, gains: Sequence[float], bits: int, input_params: InputParams) -> Rounded:
        """The weights for inputs that have been multiplied by `gains`, at activations of this width."""
        rounded = self._weights(terms, gains, bits, input_params)
        if bits > 8 or not self._layout.options.uses("bias"):
            return rounded
        users = self._users[_weights_of(terms)]
        drift = sum(self._drift(layer, input_params(layer)) for user in users for layer in user) / len(users)
        return rounded._replace(correction=rounded.correction - drift)

    def _drift(self, layer: Layer, params: QuantParams) -> np.ndarray | float:
        """What rounding its input adds to a layer's mean output.

        That is far from nothing where a channel rests at one value, as all do after a ReLU that is off.
        """
        samples, width = self._samples(layer.input), layer.weights.shape[-1]
        if samples is None or samples.shape[1:][-1:] != (width,) or layer.roles.input != 0:
            return 0.0
        if (key := (layer.input, params)) not in self._input_errors:
            rows = samples.reshape(-1, width)
            rows = rows[:: rows.size // _MOST_SAMPLES | 1]
            errors = params.dequantize(params.quantize(rows)) - rows
            # Clipping is rare and large, so making up for it on average would spoil every other step.
            is_rounding = (abs(errors) <= params.scale) & (len(rows) >= _LEAST_SAMPLES)
            self._input_errors[key] = np.where(is_rounding, errors, 0).mean(0)
        return layer.with_inputs(offset=self._input_errors[key]).bias - layer.bias

    def _weights(self, terms: Terms, gains: Sequence[float], bits: int, input_params: InputParams) -> Rounded:
        first, users = terms[0], self._users[_weights_of(terms)]
        storage = Storage.of(4 if bits == 8 and self._takes_int4(first) else 8, narrow=True)
        # A bias has to fit the accumulator at every step that shares these weights.
        needed = np.max([abs(total_bias(user)) / input_params(user[-1]).scale for user in users], 0) / _BIAS_LIMIT[bits]
        least_scales = 2 ** np.ceil(np.log2(np.maximum(needed, 2.0**-24)))
        key = _weights_of(terms), tuple(gains), storage
        known = self._rounded.get(key)
        if known is None or (least_scales > known.params.scales).any():
            weights = np.concatenate([layer.weights / gain for layer, gain in zip(terms, gains, strict=True)], -1)
            # TFLite Micro takes only one scale for the 4-bit weights of a fully connected op.
            is_whole = storage.bits == 4 and weights.ndim == 2 and self._layout.options.target != "litert"
            params = _symmetric(weights, storage, None if is_whole else first.roles.channel_axis, first)
            least_scales = least_scales.max(keepdims=True) if is_whole else least_scales
            params = params._replace(scales=tuple(np.maximum(params.scales, least_scales, dtype=np.float32).tolist()))
            rows = self._input_rows(users, gains) if self._careful else None
            known = self._rounded[key] = _round(weights, params, rows, centred=has_bias(terms))
        return known

    def matrix(self, value: SSAValue, weights: np.ndarray, storage: Storage, applied_to: SSAValue | None) -> Rounded:
        """Weights with one scale, as the fused recurrent ops have them."""
        if (key := (value, storage)) not in self._rounded:
            samples = self._samples(applied_to) if self._careful and applied_to and storage.bits == 8 else None
            rows = None if samples is None else samples.reshape(-1, weights.shape[-1])
            self._rounded[key] = _round(weights, _symmetric(weights, storage, None, value), rows, centred=False)
        return self._rounded[key]

    def _takes_int4(self, layer: Layer) -> bool:
        kernel = trait(layer.op, DynamicRange)
        return self._layout.options.weights == "int4" and bool(kernel and kernel.int4) and layer.roles.input == 0

    def _samples(self, value: SSAValue) -> np.ndarray | None:
        seen = self._layout.seen.get(value)
        return seen and seen.samples

    def _input_rows(self, users: list[Terms], gains: Sequence[float]) -> np.ndarray | None:
        """Samples of what the weights are applied to, from all their users."""
        found = []
        for terms in users:
            parts = [_patches(layer, self._samples(layer.input), _MOST_ROWS // len(users) + 1) for layer in terms]
            if any(part is None for part in parts) or len({len(part) for part in parts if part is not None}) > 1:
                return None
            found.append(np.concatenate([part * gain for part, gain in zip(parts, gains, strict=True)], -1))  # pyright: ignore[reportOptionalOperand]
        return np.concatenate(found)


def has_bias(terms: Terms) -> bool:
    return any(bias_operand(layer.op) is not None for layer in terms)


def total_bias(terms: Terms) -> np.ndarray:
    return np.sum([layer.bias for layer in terms], 0)


def _weights_of(terms: Terms) -> tuple[SSAValue, ...]:
    return tuple(layer.op.operands[layer.roles.weights] for layer in terms)


def _symmetric(weights: np.ndarray, storage: Storage, axis: int | None, owner: Layer | SSAValue) -> QuantParams:
    params = weight_params(weights, storage, axis, single=True)
    if params is None:
        op = owner.op if isinstance(owner, Layer) else edit.producer(owner)
        raise QoptError("the weights hold NaN or infinity, which no integer can; repair the model", op)
    return params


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
    chosen = windows[
        np.unravel_index(np.random.default_rng(0).choice(places, min(count, places), False), windows.shape[:3])
    ]
    if layer.roles.channel_axis:
        return chosen.reshape(*chosen.shape[:2], -1)
    return chosen.transpose(0, 2, 3, 1).reshape(len(chosen), -1)


def _round(weights: np.ndarray, params: QuantParams, rows: np.ndarray | None, centred: bool) -> Rounded:
    """With a bias to take the mean of the error, rounding need only mind what varies."""
    if rows is None or not np.isfinite(rows).all():
        return Rounded(params.quantize(weights), params)
    by_row = np.moveaxis(weights, params.axis or 0, 0)
    matrix = by_row.reshape(len(by_row), -1)
    scales = np.broadcast_to(params.scales, len(matrix))
    mean = rows.mean(0) if centred else np.zeros(rows.shape[1:], np.float32)
    stored = round_with_feedback(matrix, scales, covariance_of(rows - mean), params.storage.max)
    correction = ((matrix - stored * scales[:, None]) * mean).sum(1)
    return Rounded(
        np.ascontiguousarray(np.moveaxis(stored.reshape(by_row.shape), 0, params.axis or 0)), params, correction
    )
