"""Smaller weights for a model whose activations stay float, which takes no data."""

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.options import Options
from qopt.calibration.running.runner import RuntimeRefusal, check_loads
from qopt.calibration.summary import Summary, summarize
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.prepare_quantize_dynamic_range import PrepareQuantizeDynamicRangePass
from qopt.passes.quantize import QuantizePass

if TYPE_CHECKING:
    from qopt.calibration.lowering.pipeline import OnStage
    from qopt.calibration.running.data import Data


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
    context = make_context()
    for step in (prepare, fuse):
        step.apply(context, module)
        on_stage(step.name, module)


def compress(
    module: ModuleOp, size: int, data: "Data | None", options: Options, on_stage: "OnStage"
) -> tuple[bytes, Summary]:
    """`module` came from a file of `size` bytes. `data`, if there is any, serves only to measure the error."""
    original = export_model(module)
    compress_weights(module, options, on_stage)
    if options.state_as_variables:
        from qopt.passes.state_as_variables import StateAsVariablesPass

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
