"""Reads the composites with which training frameworks mark where a tensor is quantized."""

import re

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation

from qopt.dialects.tensors import to_array
from qopt.dialects.tfl import CompositeOp
from qopt.numerics.params import QuantParams, Storage

FAKE_QUANT, QUANTIZE, DEQUANTIZE = "quant.fake_quant", "quant.quantize", "quant.dequantize"


def is_dynamic_range(op: Operation | None) -> bool:
    """Whether `op` is a fake quantization with no scale, which asks the next op to measure one at run time."""
    if not isinstance(op, CompositeOp) or op.option("name") != FAKE_QUANT:
        return False
    scales = _numbers(op, "scale")
    return scales is not None and scales.size == 0


def annotated_params(op: CompositeOp) -> QuantParams | None:
    """The parameters in a composite's attributes, or None unless it has them all."""
    dtype, narrow, axis = (_attribute(op, name) for name in ("dtype", "narrow_range", "quantization_dimension"))
    width = re.fullmatch(r"(u?)i(2|4|8|16|32)", dtype.data) if isinstance(dtype, StringAttr) else None
    scales, zero_points = _numbers(op, "scale"), _numbers(op, "zero_point")
    if width is None or not isinstance(narrow, IntegerAttr) or scales is None or scales.size == 0:
        return None
    if zero_points is None or zero_points.size == 1:
        zero_points = np.full(scales.size, 0 if zero_points is None else zero_points.item())
    storage = Storage.of(int(width[2]), signed=not width[1], narrow=bool(narrow.value.data))
    if scales.size == 1:
        return QuantParams(storage, scales.tolist(), zero_points.tolist())
    if not isinstance(axis, IntegerAttr):
        return None
    return QuantParams(storage, scales.tolist(), zero_points.tolist(), axis.value.data)


def _attribute(op: CompositeOp, name: str) -> Attribute | None:
    return op.composite_attributes.data.get(name) if op.composite_attributes else None


def _numbers(op: CompositeOp, name: str) -> np.ndarray | None:
    attribute = _attribute(op, name)
    return to_array(attribute).ravel() if isinstance(attribute, DenseIntOrFPElementsAttr) else None
