"""Reading float constants, and making quantized ones from them."""

from typing import cast

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense_from_bytes, is_float, to_array, with_element_type
from qopt.dialects.tfl import QConstOp
from qopt.numerics.params import QuantParams
from qopt.passes.support import edit
from qopt.passes.support.tidy import CONSTANTS

_INTEGERS = {bits: IntegerType(bits) for bits in range(2, 65)}


def float_attr(value: SSAValue) -> DenseIntOrFPElementsAttr | None:
    """The contents of `value` if it is a dense float32 constant."""
    op = edit.producer(value)
    if op is None or op.name not in CONSTANTS:
        return None
    attr = op.properties["value"]
    return attr if type(attr) is DenseIntOrFPElementsAttr and is_float(attr.type) and is_float(value.type) else None


def float_values(value: SSAValue) -> np.ndarray | None:
    attr = float_attr(value)
    return None if attr is None else to_array(attr)


def is_splat(values: np.ndarray) -> bool:
    return values.size > 1 and not any(values.strides)


def quantized_constant(constant: Operation, qtype: Attribute, legacy: bool = False) -> Operation:
    """The `tfl.pseudo_qconst` that a float constant becomes as `qtype`, rounded as LiteRT's converter does."""
    attr = cast(DenseIntOrFPElementsAttr, constant.properties["value"])
    values, params = to_array(attr), cast(QuantParams, params_of(qtype))
    if is_splat(values) and len(set(zip(params.scales, params.zero_points, strict=True))) == 1:
        values, params = values.flat[:1], QuantParams(params.storage, params.scales[:1], params.zero_points[:1])
    if legacy and params.storage == (8, True, -127, 127):
        values, params = _times_reciprocal(values, params)
    stored = params.quantize(values, zero_point_first=params.storage.bits == 8)
    value = dense_from_bytes(with_element_type(attr.type, _INTEGERS[params.storage.bits]), stored.tobytes())
    properties = {"qtype": qtype, "value": value}
    return QConstOp.create(
        result_types=[qtype], properties=properties, attributes=constant.attributes, location=constant.location
    )


def _times_reciprocal(values: np.ndarray, params: QuantParams) -> tuple[np.ndarray, QuantParams]:
    """LiteRT's older quantizer multiplies weights by the float32 reciprocal of their scale."""
    shape = [-1 if axis == params.axis else 1 for axis in range(values.ndim)]
    reciprocals = (1 / np.array(params.scales)).astype(np.float32).reshape(shape)
    return values * reciprocals, params._replace(scales=(1.0,) * len(params.scales))
