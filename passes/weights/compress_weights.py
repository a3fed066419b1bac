"""`-compress-weights`: smaller weights for a model whose activations stay float."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import DepthwiseConv2DOp, QConstOp, QuantizeOp, TransposeConvOp
from qopt.dialects.traits import Weighted, trait
from qopt.numerics.gptq import assumed_covariance
from qopt.numerics.params import Storage
from qopt.numerics.weights import quantize_weights
from qopt.passes.quantize import QuantizePass
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.weights.prepare_quantize_dynamic_range import PrepareQuantizeDynamicRangePass

# GPTQ takes far longer than rounding to nearest, and without data it gains least on large layers.
_MOST_WEIGHTS, _MOST_COLUMNS = 1 << 20, 1 << 10


@dataclass(frozen=True)
class CompressWeightsPass(ModulePass):
    """Stores weights in a narrower type, with no calibration data. Inputs, outputs and state stay float.

    This is `-prepare-quantize-dynamic-range`, then better rounding, then `-quantize`. Integer weights are symmetric,
    with a scale for each output channel if the op can take that. Leaves alone integer weights of under 1024 elements.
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
        given = set(_quantize_ops(op))
        PrepareQuantizeDynamicRangePass(
            enable_float16_quantization=self.weights == "float16",
            weight_number_of_bits=4 if self.weights == "int4" else 8,
            keep_float=self.keep_float,
        ).apply(ctx, op)
        if self.gptq:
            _round_by_gptq([new for new in _quantize_ops(op) if new not in given and _feeds_only_layers(new)])
        self._fusion().apply(ctx, op)

    def _fusion(self) -> QuantizePass:
        if self.activations == "dynamic":
            # A depthwise convolution has too few products for each input to repay the rounding of that input.
            return QuantizePass(enable_dynamic_range_quantization=True, ops_blocklist=(DepthwiseConv2DOp.name,))
        # Given quantized weights, as it would be in any mode, a transposed convolution rounds its input.
        return QuantizePass(enable_weight_only_quantization=True, ops_blocklist=(TransposeConvOp.name,))


def _quantize_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in edit.ops_in(module) if type(op) is QuantizeOp]


def _feeds_only_layers(quantize: Operation) -> bool:
    """Whether these are weights with a scale for each row, and all rows meet the same input."""
    layers = [layer for restore in edit.users(quantize.results[0]) for layer in edit.users(restore.results[0])]
    return all((roles := trait(layer, Weighted)) and roles.channel_axis == 0 for layer in layers)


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
