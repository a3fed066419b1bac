"""Smaller weights for a float model, with no calibration data."""

from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.passes.prepare_quantize_dynamic_range import PrepareQuantizeDynamicRangePass
from qopt.passes.quantize import QuantizePass


def compress_weights(
    module: ModuleOp,
    activations: Literal["dynamic", "float"] = "dynamic",
    weights: Literal["int8", "int4", "float16"] = "int8",
    keep_float: str | None = None,
) -> None:
    """Store the weights of `module` in a narrower type, in place. Inputs, outputs and state stay float.

    With `dynamic` activations, an op that can quantizes its input when it runs and sums in integers. With `float`,
    and with float16 weights, it gets its weights dequantized. Integer weights have at least 1024 elements.
    An op whose kind or result's name matches the regular expression `keep_float` keeps its weights as they are.
    """
    if activations not in ("dynamic", "float"):
        raise QoptError(f"activations is '{activations}', which needs calibration data; use dynamic or float")
    if weights not in ("int8", "int4", "float16"):
        raise QoptError(f"weights is '{weights}'; use int8, int4 or float16")
    prepare = PrepareQuantizeDynamicRangePass(
        enable_float16_quantization=weights == "float16",
        weight_number_of_bits=4 if weights == "int4" else 8,
        keep_float=keep_float or "",
    )
    if activations == "dynamic":
        # A depthwise convolution has too few products for each input to repay the rounding of that input.
        fuse = QuantizePass(enable_dynamic_range_quantization=True, ops_blocklist=("tfl.depthwise_conv_2d",))
    else:
        # Given quantized weights, as it would be in any mode, a transposed convolution rounds its input.
        fuse = QuantizePass(enable_weight_only_quantization=True, ops_blocklist=("tfl.transpose_conv",))
    context = make_context()
    for step in (prepare, fuse):
        step.apply(context, module)
