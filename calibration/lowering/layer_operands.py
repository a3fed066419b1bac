"""Writes the weights and biases of layers into an annotated model, and merges the layers of a sum."""

from typing import cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.calibration.lowering.forms import Forms
from qopt.calibration.lowering.weights import Rounded, Terms, WeightRounder, has_bias, total_bias
from qopt.calibration.planning.sums import Sum
from qopt.dialects.traits import Weighted, trait
from qopt.numerics.params import QuantParams
from qopt.numerics.ranges import bias_params
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import ACTIVATION, Layer, bias_operand
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values

_BIAS_BITS = {8: 32, 16: 64}


class LayerOperands:
    def __init__(self, copy: Copy, forms: Forms, rounder: WeightRounder) -> None:
        self._copy, self._forms, self._rounder = copy, forms, rounder
        self._joined: dict[tuple[object, ...], Traced] = {}

    def constants(self, op: Operation, bits: int) -> dict[int, SSAValue]:
        """The weights and bias of `op`, by operand, as far as it has constant ones."""
        trace = Trace(self._copy.ops[op])
        if layer := Layer.of(op):
            weights, bias = self._weights_and_bias(trace, (layer,), (1.0,), bits)
            return {layer.roles.weights: weights} | ({cast(int, layer.roles.bias): bias} if bias else {})
        if (roles := trait(op, Weighted)) and (bias := bias_operand(op)):
            factors = [self._forms.operand_params(op, index, bits) for index in (roles.input, roles.weights)]
            return {cast(int, roles.bias): stored_bias(trace, cast(np.ndarray, float_values(bias)), factors, bits)}
        return {}

    def merge(self, total: Sum) -> None:
        """layer(a) + layer(b)  becomes  layer(concatenation(a, b)), with a's integers relabelled to be like b's"""
        add, forms = self._copy.ops[total.add], self._forms
        trace = Trace(add)
        own, common = (self._input_params(layer, 8) for layer in total.layers)
        first, second = (forms.convert(forms.born[layer.input], self._input_params(layer, 8)) for layer in total.layers)
        if (key := (first, second, add.parent)) not in self._joined:
            parts = [trace(first.relabelled(common).value), trace(second.value)]
            self._joined[key] = trace.concatenate(parts, -1).rounded(common)
        gain, shift = common.scale / own.scale, common.scale * (own.zero_point - common.zero_point)
        weights, bias = self._weights_and_bias(trace, total.layers, (gain, 1.0), 8, shift)
        layer = self._copy.ops[total.layers[0].op].clone_without_regions()
        layer.operands = [self._joined[key].value, weights, bias or trace.no_value().value]
        layer.properties[ACTIVATION], layer.location = add.properties[ACTIVATION], add.location
        edit.substitute(add, layer)
        self._copy.values[total.add.results[0]] = layer.results[0]

    def _input_params(self, layer: Layer, bits: int) -> QuantParams:
        return self._forms.operand_params(layer.op, layer.roles.input, bits)

    def _weights_and_bias(
        self, trace: Trace, terms: Terms, gains: tuple[float, ...], bits: int, shift: float = 0
    ) -> tuple[SSAValue, SSAValue | None]:
        """For inputs that have been multiplied by `gains`, and of which the first has then had `shift` added."""
        rounded = self._rounder.layer(terms, gains, bits, lambda layer: self._input_params(layer, bits))
        weights = stored_weights(trace, terms[0].op.operands[terms[0].roles.weights], rounded)
        if not has_bias(terms) and not shift and not _outgrows_int32(rounded.stored, bits):
            return weights, None
        bias = total_bias(terms) + rounded.correction
        if shift:
            bias = bias - shift * rounded.params.dequantize(rounded.stored)[:, : terms[0].weights.shape[1]].sum(1)
        return weights, stored_bias(trace, bias, [self._input_params(terms[-1], bits), rounded.params], bits)


def _outgrows_int32(stored: np.ndarray, bits: int) -> bool:
    """A fully connected kernel sums in the type of its bias, and in int32 if it has none."""
    return bits == 16 and abs(stored).sum(-1, np.int64).max() >= 2**16


def stored_weights(trace: Trace, original: SSAValue, rounded: Rounded) -> SSAValue:
    return Trace(trace.anchor, edit.location_of(original)).dequantized_constant(rounded.stored, rounded.params).value


def stored_bias(trace: Trace, values: np.ndarray, factors: list[QuantParams], bits: int) -> SSAValue:
    params = cast(QuantParams, bias_params(factors, bits=_BIAS_BITS[bits]))
    return trace.constant(values, np.float32).rounded(params).value
