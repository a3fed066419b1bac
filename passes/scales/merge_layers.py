"""`-merge-layers`: a recurrent cell's `W x + U h` as one layer, whose sum is rounded once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent, shape_of
from qopt.dialects.tfl import AddOp, FullyConnectedOp, QuantizeOp, constant_value
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import bias_params
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.scales.plan import range_params
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance


class _Term(NamedTuple):
    layer: FullyConnectedOp
    input: QuantParams
    weights: QuantParams
    stored: np.ndarray
    bias: np.ndarray

    @property
    def accumulator_scales(self) -> np.ndarray:
        return self.input.scale * np.array(self.weights.scales)


def _unrounded(value: SSAValue) -> SSAValue | None:
    """x, if `value` is x quantized and dequantized."""
    quantize = edit.producer(edit.dequantized(value) or value)
    return quantize.input if type(quantize) is QuantizeOp else None


def _as_term(value: SSAValue, add: AddOp) -> _Term | None:
    result = _unrounded(value)
    layer = result and edit.producer(result)
    if type(layer) is not FullyConnectedOp or layer.option(ACTIVATION) != "NONE" or not value.has_one_use():
        return None
    x, weights = edit.dequantized(layer.input), edit.dequantized(layer.filter)
    if x is None or weights is None or value.type != add.output.type or layer.parent is not add.parent:
        return None
    input_params, weight_params, stored = params_of(x.type), params_of(weights.type), constant_value(weights)
    if not input_params or input_params.storage != Storage.of(8) or not weight_params or stored is None:
        return None
    bias = np.zeros(len(stored)) if is_absent(layer.bias) else constant_value(_unrounded(layer.bias) or layer.bias)
    is_rowwise = shape_of(x.type) == (*(shape_of(value.type) or ())[:-1], stored.shape[1])
    return _Term(layer, input_params, weight_params, stored, bias) if bias is not None and is_rowwise else None


def _relabelled(x: Traced, given: QuantParams, wanted: QuantParams) -> Traced:
    """The same integers under other parameters. No op says just that, but a sum and a product do so exactly."""

    def scalar(number: float) -> Traced:
        return x.trace.constant(number, np.float32).rounded(range_params((min(number, 0), max(number, 0)), 8))

    if shift := given.zero_point - wanted.zero_point:
        x = (x + scalar(shift * given.scale)).rounded(QuantParams(given.storage, (given.scale,), (wanted.zero_point,)))
    if given.scale != wanted.scale:
        x = (x * scalar(wanted.scale / given.scale)).rounded(wanted)
    return x


def _merge(add: AddOp, first: _Term, second: _Term) -> None:
    """layer(a) + layer(b)  becomes  layer(concatenation(a, b)), with a's integers relabelled to be like b's"""
    trace = Trace(add)
    parts = [_relabelled(trace(first.layer.input), first.input, second.input), trace(second.layer.input)]
    joined = trace.concatenate(parts, -1).rounded(second.input)
    stored = np.concatenate([first.stored, second.stored], 1)
    weights = Trace(add, edit.location_of(first.layer.filter)).dequantized_constant(stored, second.weights)
    shift = first.input.zero_point - second.input.zero_point
    values = first.bias + second.bias - shift * first.accumulator_scales * first.stored.sum(1)
    params = bias_params([second.input, second.weights])
    bias = trace.constant(values, np.float32).rounded(params) if params and values.any() else trace.no_value()

    layer = first.layer.clone_without_regions()
    layer.operands = [joined.value, weights.value, bias.value]
    layer.properties[ACTIVATION], layer.location = add.properties[ACTIVATION], add.location
    edit.substitute(add, layer)


@dataclass(frozen=True)
class MergeLayersPass(ModulePass):
    """Replaces the sum of two fully connected ops by one such op over both inputs, if their accumulators agree.

    Expects the pairs that `-prepare-quantize` adds, int8 inputs, and quantized constants for weights. Each channel's
    input scale times its weight scale must be the same in both ops, which `qopt-quantize` arranges when it rounds the
    weights. The stored integers do not change, and the two terms are no longer rounded. Leaves any other sum alone.
    """

    name = "merge-layers"
    tolerance = Tolerance(moves_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        merged = False
        for add in [inner for inner in edit.ops_in(op) if type(inner) is AddOp]:
            first, second = _as_term(add.lhs, add), _as_term(add.rhs, add)
            if not (first and second) or first.weights.storage != second.weights.storage:
                continue
            if np.allclose(first.accumulator_scales, second.accumulator_scales, rtol=1e-5, atol=0):
                _merge(add, first, second)
                merged = True
        if merged:
            erase_dead_ops(op)
            CsePass().apply(ctx, op)  # The gates of a cell join the same two inputs.
