"""Parameters with blocks, to and from the schema's BlockwiseQuantization, whose scales are a tensor of their own."""

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer.layout import Table
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.weights import row_blocks

_INT4 = Storage.of(4)
_HALF_PRECISION = 2.0**-11


def scales_name(tensor: Table) -> str:
    return f"{tensor['name']}_scales"


def block_params(tensor: Table, scales: np.ndarray) -> QuantParams | None:
    """The parameters of a tensor with these f16 scales, if `block_quantization` would write them back as they are."""
    quantization, shape = tensor["quantization"], tensor["shape"]
    details = quantization["details"]
    if (
        quantization["details_type"] != schema.enum_values("QuantizationDetails")["BlockwiseQuantization"]
        or tensor["type"] != schema.enum_values("TensorType")["INT4"]
        or details["zero_points"] >= 0
        or details.get("block_shape")
        or not scales.ndim == len(shape) == 2
        or shape != (len(scales), scales.shape[1] * details["block_size"])
        or not (scales.size and np.all((scales > 0) & np.isfinite(scales)))
    ):
        return None
    return QuantParams(_INT4, scales, np.zeros(scales.shape, int), blocks=row_blocks(2, details["block_size"]))


def block_quantization(params: QuantParams, shape: tuple[int, ...]) -> tuple[Table, np.ndarray]:
    """A tensor's quantization table, in which the index of the scales' tensor is yet to be set, and those scales."""
    sizes = dict(enumerate(shape)) | dict(params.blocks)
    if params.storage[:2] != _INT4[:2] or len(shape) != 2 or sizes[0] != 1 or params.zero_point_array.any():
        raise QoptError("runtimes take blocks only along the rows of an i4 matrix, with no zero points: {0:1, 1:32}")
    with np.errstate(over="ignore"):
        scales = params.scale_array.astype(np.float16)
    if not np.allclose(scales, params.scale_array, rtol=_HALF_PRECISION, atol=0):
        raise QoptError("a model stores the scales of blocks as f16, and one here is beyond that type's range")
    table = {
        "details_type": schema.enum_values("QuantizationDetails")["BlockwiseQuantization"],
        "details": {"zero_points": -1, "block_size": sizes[1]},
    }
    return table, scales.reshape(shape[0], -1)
