"""Reading float constants, and making quantized ones from them."""

from math import prod
from typing import cast

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from qopt.dialects import arith
from qopt.dialects.errors import op_error
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense_from_bytes, is_float, static_shape, to_array, with_element_type
from qopt.dialects.tfl import QConstOp, constant_value
from qopt.numerics.blocks import is_splat, without_repeats
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.weights import round_weights
from qopt.passes.cleanup.tidy import is_constant
from qopt.passes.support import edit

_LEGACY_STORAGES = Storage.of(8, narrow=True), Storage.of(32)
_INTEGERS = {bits: IntegerType(bits) for bits in range(2, 65)}


def float_attr(value: SSAValue) -> DenseIntOrFPElementsAttr | None:
    """The contents of `value` if it is a dense float32 constant."""
    op = edit.producer(value)
    if op is None or not is_constant(op):
        return None
    attr = op.properties["value"]
    return attr if type(attr) is DenseIntOrFPElementsAttr and is_float(attr.type) and is_float(value.type) else None


def float_values(value: SSAValue) -> np.ndarray | None:
    attr = float_attr(value)
    return None if attr is None else to_array(attr)


def quantized_constant(constant: Operation, qtype: Attribute, legacy: bool = False) -> Operation:
    """The `tfl.pseudo_qconst` that a float constant becomes as `qtype`, rounded as LiteRT's converter does."""
    attr = cast(DenseIntOrFPElementsAttr, constant.properties["value"])
    values, params = _compacted(to_array(attr), cast(QuantParams, params_of(qtype)))
    stored = round_weights(values, params, legacy=legacy and params.storage in _LEGACY_STORAGES)
    return stored_constant(stored, qtype, constant)


def stored_constant(stored: np.ndarray, qtype: Attribute, old: Operation) -> Operation:
    """A `tfl.pseudo_qconst` of these integers, with the location and attributes of the op that it stands for."""
    integers = with_element_type(qtype, _INTEGERS[cast(QuantParams, params_of(qtype)).storage.bits])
    properties = {"qtype": qtype, "value": dense_from_bytes(integers, without_repeats(stored).tobytes())}
    return QConstOp.create(
        result_types=[qtype], properties=properties, attributes=old.attributes, location=old.location
    )


def dequantized_constant(value: SSAValue, type_: Attribute) -> Operation:
    """The float constant that the `tfl.pseudo_qconst` behind `value` stands for."""
    old = cast(Operation, value.owner)
    stored = cast(np.ndarray, constant_value(value))
    if stored.size != prod(static_shape(type_) or stored.shape) and not is_splat(stored):
        raise op_error(old, f"holds {stored.size} values, which do not fill {value.type}")
    stored, params = _compacted(stored, cast(QuantParams, params_of(value.type)))
    constant = arith.constant(dense_from_bytes(type_, params.dequantize(stored).tobytes()), old.location)
    constant.attributes = {name: attr for name, attr in old.attributes.items() if name != edit.VOLATILE}
    return constant


def _compacted(values: np.ndarray, params: QuantParams) -> tuple[np.ndarray, QuantParams]:
    """One element and its parameters, if all elements are alike in both."""
    if not is_splat(values) or len(set(zip(params.scales, params.zero_points, strict=True))) > 1:
        return values, params
    return without_repeats(values), QuantParams(params.storage, (params.scale,), (params.zero_point,))
