"""`-compress-weights`: smaller weights for a model whose activations stay float."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import ConstOp, DepthwiseConv2DOp, DequantizeOp, QConstOp, QuantizeOp, TransposeConvOp
from qopt.dialects.traits import DynamicRange, Weighted, trait
from qopt.formats import files
from qopt.numerics.gptq import assumed_covariance
from qopt.numerics.params import Storage
from qopt.numerics.weights import quantize_weights
from qopt.passes.analysis.matrices import stored_floats
from qopt.passes.quantize import QuantizePass
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values, quantized_constant
from qopt.passes.support.keep_float import matching_ops
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.weights.prepare_quantize_dynamic_range import PrepareQuantizeDynamicRangePass
from qopt.targets.cost import elements

# GPTQ takes far longer than rounding to nearest, and without data it gains least on large layers.
_MOST_WEIGHTS, _MOST_COLUMNS = 1 << 20, 1 << 10
_THREADS = 2
_LEAST = PrepareQuantizeDynamicRangePass.min_elements_for_weights


@dataclass(frozen=True)
class CompressWeightsPass(ModulePass):
    """Stores weights in a narrower type, with no calibration data. Inputs, outputs and state stay float.

    This is `-prepare-quantize-dynamic-range`, then better rounding, then `-quantize`. Integer weights are symmetric,
    with a scale for each output channel if the op can take that. Leaves alone integer weights of under 1024 elements.
    Weights that are stored in float16 are quantized too.
    The result is for LiteRT: TFLite Micro refuses to load it, unless it would compute the same.
    """

    name = "compress-weights"

    activations: Literal["dynamic", "float"] = field(
        default="dynamic",
        metadata={"help": "With dynamic, an op that can quantizes its input when it runs, and sums in integers."},
    )
    weights: Literal["int8", "int4", "float16"] = field(default="int8", metadata={"help": "The type of the weights."})
    gptq: bool = field(
        default=True,
        metadata={"help": "In a model of up to 2^20 weights, fit the scales and round so that errors cancel."},
    )
    keep_float: str = field(
        default="", metadata={"help": "Leave the weights of ops whose kind or name matches this regex."}
    )

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(constant_bits={"int8": 8, "int4": 4, "float16": 11}[self.weights])

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.weights != "float16":
            _widen_halves(op, set(matching_ops(op, self.keep_float)))
        given = set(_quantize_ops(op))
        PrepareQuantizeDynamicRangePass(
            enable_float16_quantization=self.weights == "float16",
            weight_number_of_bits=4 if self.weights == "int4" else 8,
            keep_float=self.keep_float,
        ).apply(ctx, op)
        added = [new for new in _quantize_ops(op) if new not in given]
        if self.gptq:
            _round_by_gptq(list(filter(_feeds_only_layers, added)))
        _round_to_nearest([new for new in added if new.parent])
        self._fusion().apply(ctx, op)

    def _fusion(self) -> QuantizePass:
        if self.activations == "dynamic":
            # A depthwise convolution has too few products for each input to repay the rounding of that input.
            return QuantizePass(enable_dynamic_range_quantization=True, ops_blocklist=(DepthwiseConv2DOp.name,))
        # Given quantized weights, as it would be in any mode, a transposed convolution rounds its input.
        return QuantizePass(enable_weight_only_quantization=True, ops_blocklist=(TransposeConvOp.name,))


def _widen_halves(module: ModuleOp, kept: set[Operation]) -> None:
    """Large float16 weights become float32, which can be quantized. XNNPACK then needs their biases to be so too."""
    for op in edit.ops_in(module):
        roles = trait(op, DynamicRange)
        if roles is None or op in kept:
            continue
        weights = [value for index, value in enumerate(op.operands) if index in roles.operands]
        if any(edit.dequantized(value) is not None and elements(value) >= _LEAST for value in weights):
            for value in op.operands:
                _widen(value)


def _widen(value: SSAValue) -> None:
    op = edit.producer(value)
    if type(op) is DequantizeOp and (halves := stored_floats(value)) is not None:
        edit.substitute(op, ConstOp.of(halves.astype(np.float32), op.location))


def _quantize_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in edit.ops_in(module) if type(op) is QuantizeOp]


def _feeds_only_layers(quantize: Operation) -> bool:
    """Whether these are weights with a scale for each row, and all rows meet the same input."""
    layers = [layer for restore in edit.users(quantize.results[0]) for layer in edit.users(restore.results[0])]
    return all((roles := trait(layer, Weighted)) and roles.channel_axis == 0 for layer in layers)


def _round_to_nearest(quantizes: list[Operation]) -> None:
    """As `-quantize` would, but what signatures share is rounded once, and a mapped file's pages are let go."""
    alike: dict[tuple[object, ...], list[Operation]] = {}
    for op in quantizes:
        values = cast(np.ndarray, float_values(op.operands[0]))
        alike.setdefault((values.ctypes.data, values.strides, op.results[0].type), []).append(op)
    with ThreadPoolExecutor(_THREADS) as pool:
        constants = list(pool.map(_rounded, [first for first, *_ in alike.values()]))
    for ops, constant in zip(alike.values(), constants, strict=True):
        for op in ops:
            source, copy = cast(Operation, op.operands[0].owner), constant.clone()
            copy.location, copy.attributes = source.location, dict(source.attributes)
            edit.substitute(op, copy)


def _rounded(quantize: Operation) -> Operation:
    constant = quantized_constant(cast(Operation, quantize.operands[0].owner), quantize.results[0].type)
    files.release(float_values(quantize.operands[0]))
    return constant


def _round_by_gptq(quantizes: list[Operation]) -> None:
    """Make quantized constants whose scales fit their values, and whose errors cancel for likely inputs."""
    found: dict[Operation, tuple[np.ndarray, Storage]] = {}
    for op in quantizes:
        values, params = float_values(op.operands[0]), params_of(op.results[0].type)
        assert values is not None and params is not None
        found[op] = values, params.storage
    if sum(values.size for values, _ in found.values()) > _MOST_WEIGHTS:
        return
    for op, (values, storage) in found.items():
        rows = values.reshape(len(values), -1)
        if rows.shape[1] <= _MOST_COLUMNS:
            stored, params = quantize_weights(values, storage, 0, covariance=assumed_covariance(rows), fit_scales=True)
            edit.substitute(op, QConstOp.of(stored, params, op.location))
