"""Smaller weights for a model whose activations stay float, which takes no data."""

from math import prod
from typing import TYPE_CHECKING, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.calibration.options import Options
from qopt.calibration.running.runner import RuntimeRefusal, check_loads
from qopt.calibration.summary import Summary, summarize
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import QConstOp, QuantizeOp
from qopt.dialects.traits import Weighted, trait
from qopt.formats.flatbuffer import export_model, read_model
from qopt.numerics.params import QuantParams
from qopt.numerics.weight_rounding import assumed_covariance, fitted_scales, round_with_feedback
from qopt.passes.quantize import QuantizePass
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.weights.prepare_quantize_dynamic_range import PrepareQuantizeDynamicRangePass

if TYPE_CHECKING:
    from qopt.calibration.lowering.pipeline import OnStage
    from qopt.calibration.running.data import Data

# Rounding with care takes far longer than rounding to nearest, and gains least on large layers.
_MOST_WEIGHTS, _MOST_COLUMNS = 1 << 20, 1 << 10


def compress_weights(module: ModuleOp, options: Options, on_stage: "OnStage" = lambda *_: None) -> None:
    """Store the weights of `module` in a narrower type, in place. Inputs, outputs and state stay float.

    With `dynamic` activations, an op that can quantizes its input when it runs and sums in integers. With `float`,
    it gets its weights dequantized. Integer weights have at least 1024 elements.
    """
    prepare = PrepareQuantizeDynamicRangePass(
        enable_float16_quantization=options.weights == "float16",
        weight_number_of_bits=4 if options.weights == "int4" else 8,
        keep_float=options.keep_float or "",
    )
    if options.activations == "dynamic":
        # A depthwise convolution has too few products for each input to repay the rounding of that input.
        fuse = QuantizePass(enable_dynamic_range_quantization=True, ops_blocklist=("tfl.depthwise_conv_2d",))
    else:
        # Given quantized weights, as it would be in any mode, a transposed convolution rounds its input.
        fuse = QuantizePass(enable_weight_only_quantization=True, ops_blocklist=("tfl.transpose_conv",))
    context, given = make_context(), set(_quantize_ops(module))
    prepare.apply(context, module)
    if options.weights == "int8" and options.uses("rounding"):
        _round_with_care([op for op in _quantize_ops(module) if op not in given and _feeds_only_layers(op)])
    on_stage(prepare.name, module)
    fuse.apply(context, module)
    on_stage(fuse.name, module)


def _quantize_ops(module: ModuleOp) -> list[Operation]:
    return [op for op in edit.ops_in(module) if type(op) is QuantizeOp]


def _feeds_only_layers(quantize: Operation) -> bool:
    """Whether these are weights with a scale for each row, and all rows meet the same input."""
    layers = [layer for restore in edit.users(quantize.results[0]) for layer in edit.users(restore.results[0])]
    return all((roles := trait(layer, Weighted)) and roles.channel_axis == 0 for layer in layers)


def _round_with_care(quantizes: list[Operation]) -> None:
    """Make quantized constants whose scales fit their values, and whose errors cancel for likely inputs."""
    if sum(prod(shape_of(op.results[0].type) or ()) for op in quantizes) > _MOST_WEIGHTS:
        return
    for op in quantizes:
        values, params = (
            cast(np.ndarray, float_values(op.operands[0])),
            cast(QuantParams, params_of(op.results[0].type)),
        )
        rows, limit = values.reshape(len(params.scales), -1), params.storage.max
        if rows.shape[1] <= _MOST_COLUMNS:
            scales = fitted_scales(rows, np.array(params.scales), limit)
            stored = round_with_feedback(rows, scales, assumed_covariance(rows), limit).reshape(values.shape)
            edit.substitute(op, QConstOp.of(stored, params._replace(scales=tuple(scales.tolist())), op.location))


def compress(
    module: ModuleOp, size: int, data: "Data | None", options: Options, on_stage: "OnStage"
) -> tuple[bytes, Summary]:
    """`module` came from a file of `size` bytes. `data`, if there is any, serves only to measure the error."""
    original = export_model(module)
    compress_weights(module, options, on_stage)
    if options.state_as_variables:
        from qopt.passes.state.state_as_variables import StateAsVariablesPass

        StateAsVariablesPass(tuple(map("=".join, options.state.items()))).apply(make_context(), module)
    model = bytes(export_model(module))
    summary = summarize(read_model(model), (), size, len(model))
    summary.notes.append("activations are float, so this model is for LiteRT and not for TFLite Micro")
    if (refusal := _refusal(model)) and not _refusal(bytes(original)):  # Custom ops load in neither.
        raise QoptError(f"nothing was written, as {refusal}; leave the op at fault to --keep-float")
    if data is not None:
        _measure(summary, module, bytes(original), model, data, options)
    return model, summary


def _refusal(model: bytes) -> str | None:
    try:
        check_loads(model)
    except RuntimeRefusal as refusal:
        return refusal.message
    return None


def _measure(summary: Summary, module: ModuleOp, original: bytes, model: bytes, data: "Data", options: Options) -> None:
    from qopt.calibration.running.protocol import open_data
    from qopt.calibration.running.recording import Recording
    from qopt.calibration.running.trial import Trial

    protocol, pieces = open_data(module, original, data, options.state)
    recording = Recording()
    for piece in pieces:
        recording.add(piece)
    trial = Trial.of(original, protocol, recording.streams())
    summary.sqnr_db = summary.held_out_sqnr_db = round(min(trial.sqnr(model, r) for r in ("xnnpack", "builtin")), 2)
    summary.sequences, summary.steps = recording.sequences, recording.steps
