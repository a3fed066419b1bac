"""A tensor's type, shape and quantization, to and from an IR type."""

import math
from collections.abc import Sequence
from functools import cache

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.errors import QoptError
from qopt.dialects.opaque import OpaqueType
from qopt.dialects.quant import CalibratedType, UniformType, verify_axis
from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.dialects.tf_type import STRING, ResourceType
from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer.decoder import CorruptModel
from qopt.formats.flatbuffer.layout import Table
from qopt.numerics.params import QuantParams, Storage

_LEAST_SCALE, _GREATEST_SCALE = 2.0**-149, 2.0**128 - 2.0**104
_VARIANT = OpaqueType("!tf_type.variant")
_NOT_INTEGERS = {
    "FLOAT16": builtin.f16,
    "FLOAT32": builtin.f32,
    "FLOAT64": builtin.f64,
    "BFLOAT16": builtin.bf16,
    "FLOAT8_E4M3FN": builtin.Float8E4M3FNType(),
    "FLOAT8_E5M2": builtin.Float8E5M2Type(),
    "COMPLEX64": builtin.ComplexType(builtin.f32),
    "COMPLEX128": builtin.ComplexType(builtin.f64),
    "BOOL": builtin.i1,
    "STRING": STRING,
    "RESOURCE": ResourceType(()),
    "VARIANT": _VARIANT,
}


@cache
def element_of(code: int) -> Attribute:
    """The element type for a member of the schema's TensorType."""
    name = schema.enum_names("TensorType").get(code, "")
    if name in _NOT_INTEGERS:
        return _NOT_INTEGERS[name]
    sign, integer, bits = name.partition("INT")
    if not integer:
        raise CorruptModel(f"a tensor has the unknown type {code}")
    return IntegerType(int(bits), Signedness.UNSIGNED if sign else Signedness.SIGNLESS)


@cache
def code_of(element: Attribute) -> int:
    """The inverse of `element_of`."""
    if type(element) is ResourceType:
        element = _NOT_INTEGERS["RESOURCE"]
    elif type(element) is OpaqueType and element.data.startswith(_VARIANT.data):
        element = _VARIANT
    elif type(element) is IntegerType and element.signedness.data is Signedness.SIGNED:
        element = IntegerType(element.bitwidth)
    for code in schema.enum_names("TensorType"):
        if element_of(code) == element:
            return code
    raise QoptError(f"a model has no tensors of {element}; use a type that LiteRT has")


@cache
def stored_as(storage: Storage) -> Storage:
    """The whole of the narrowest type of tensor that holds a quantized value."""
    names = schema.enum_values("TensorType")
    wholes = (Storage.of(bits, storage.signed) for bits in range(storage.bits, 65))
    return next(whole for whole in wholes if _type_name(whole) in names)


def _type_name(storage: Storage) -> str:
    return f"{'INT' if storage.signed else 'UINT'}{storage.bits}"


def type_code(type_: Attribute) -> int:
    """How the elements of a tensor type are stored."""
    element = element_type(type_)
    if type(element) is UniformType:
        return schema.enum_values("TensorType")[_type_name(stored_as(element.data.storage))]
    return code_of(builtin.f32 if type(element) is CalibratedType else element)


def _check_zero_points(params: QuantParams) -> None:
    """The type itself lets an i8 have a zero point of 128, as LiteRT's own texts do."""
    if params.storage.signed and (highest := max(params.zero_points)) >= 1 << params.storage.bits - 1:
        raise QoptError(f"zero point {highest} is outside the range of i{params.storage.bits}")


def declared_shape(tensor: Table) -> Sequence[int] | None:
    """The shape with -1 where it is dynamic, or None if there is no rank."""
    shape = tensor["shape_signature"] or tensor["shape"]
    return shape if shape or tensor["has_rank"] else None


def concrete_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 if dim < 0 else dim for dim in shape)


def read_type(tensor: Table, shape: Sequence[int] | None, narrow: bool = False) -> Attribute:
    """`narrow` leaves the lowest stored value out of a quantized type's range."""
    element, quantization = element_of(tensor["type"]), tensor["quantization"]
    if not quantization or not _is_uniform(tensor, element):
        return tensor_type(shape, element)
    assert isinstance(element, IntegerType)
    storage = Storage.of(element.bitwidth, element.signedness.data is not Signedness.UNSIGNED, narrow)
    scales, axis = quantization["scale"], None
    if len(scales) > 1:
        # Early converters gave a depthwise bias the axis of its weights.
        axis = 0 if shape and len(shape) == 1 else quantization["quantized_dimension"]
    try:
        params = QuantParams(storage, scales, quantization["zero_point"], axis)
        type_ = tensor_type(shape, UniformType(params))
        _check_zero_points(params)
        verify_axis(type_)
    except (VerifyException, QoptError) as error:
        raise QoptError(f"tensor '{tensor['name']}' is wrongly quantized: {error}; convert the model again") from None
    return type_


def _is_uniform(tensor: Table, element: Attribute) -> bool:
    """Whether `!quant.uniform` can say how the tensor is quantized. Files do hold scales of 0, which it cannot."""
    quantization = tensor["quantization"]
    scales, zero_points = quantization["scale"], quantization["zero_point"]
    if quantization["details_type"]:
        return False
    if scales and len(scales) != len(zero_points):
        raise QoptError(
            f"tensor '{tensor['name']}' has {len(scales)} scales but {len(zero_points)} zero points; "
            "give it one zero point for each scale"
        )
    return bool(scales) and type(element) is IntegerType and element.bitwidth > 1 and 0 not in scales


def recorded_ranges(tensor: Table) -> list[tuple[float, float]]:
    """The minima and maxima that calibration left on a float tensor."""
    quantization = tensor["quantization"]
    if not quantization or not quantization["min"] or element_of(tensor["type"]) != builtin.f32:
        return []
    lows, highs = quantization["min"], quantization["max"]
    if len(lows) != len(highs):
        raise CorruptModel(f"tensor '{tensor['name']}' has {len(lows)} minima but {len(highs)} maxima")
    ranges = list(zip(lows, highs, strict=True))
    return ranges if all(-math.inf < low <= high < math.inf for low, high in ranges) else []


def write_type(type_: Attribute) -> Table:
    """A tensor of this type, as yet with no name or data."""
    element, shape = element_type(type_), shape_of(type_)
    if element is type_:
        raise QoptError(f"a model holds only tensors, not {type_}")
    tensor: Table = {"shape": shape or (), "type": type_code(type_), "has_rank": shape is not None}
    if shape and max(shape) >= 1 << 31:
        raise QoptError(f"{type_} is too big for a model, whose dimensions must be under 2^31")
    if shape and -1 in shape:
        tensor["shape"], tensor["shape_signature"] = concrete_shape(shape), shape
    if type(element) is UniformType and not element.data.blocks:
        scales, zero_points, axis = element.data.scales, element.data.zero_points, element.data.axis
        _check_zero_points(element.data)
        if min(scales) < _LEAST_SCALE or max(scales) > _GREATEST_SCALE:
            raise QoptError("a model stores scales as f32, and one here is beyond that type's range")
        tensor["quantization"] = {"scale": scales, "zero_point": zero_points, "quantized_dimension": axis}
    elif type(element) is CalibratedType:
        tensor["quantization"] = {"min": element.data[:1], "max": element.data[1:]}
    return tensor
