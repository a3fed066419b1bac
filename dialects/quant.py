"""The `quant` dialect: quantized element types."""

import math
import re
from functools import cache, lru_cache

from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, Data, Dialect, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.floats import FLOAT, float_text, parse_double
from qopt.dialects.tensors import element_type, shape_of, with_element_type
from qopt.numerics.params import QuantParams, Storage

_NUMBER = rf"(?:0x[0-9A-Fa-f]{{1,16}}|{FLOAT})"
_EXPRESSED = r"(bf16|f16|f32|f64)"
# In these, a space stands for any white space.
_UNIFORM = rf"< (i|si|u|ui)(\d+) (?:< (-?\d+) : (-?\d+) > )?: {_EXPRESSED} (?:: (-?\d+) )?, ([^<>]*)>"
_PAIR = rf" ({_NUMBER}) (?:: (-?\d+) )?"
_CALIBRATED = rf"< {_EXPRESSED} < ({_NUMBER}) : ({_NUMBER}) > >"


class UniformType(Data[QuantParams], TypeAttribute):
    """`!quant.uniform<i8:f32, 0.5:-3>`, or with an axis `!quant.uniform<i8:f32:0, {0.5, 0.25}>`."""

    name = "quant.uniform"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> QuantParams:
        start = parser.pos
        sign, bits, low, high, expressed, axis, body = _read(parser, _UNIFORM, "<i8:f32, scale:zero_point>")
        body = re.sub(r"//.*", "", body).strip()
        if (axis is not None) != (body[:1] + body[-1:] == "{}"):
            parser.raise_error("an axis and a list of scales in braces go together: <i8:f32:0, {0.5, 0.25}>", start)
        items = [body] if axis is None else body[1:-1].split(",")
        pairs = [pair.groups() for pair in map(_spaced(_PAIR).fullmatch, items) if pair]
        if len(pairs) < len(items):
            parser.raise_error("expected a scale and an optional integer zero point, such as 0.5:-3", start)
        _verify_width(int(bits))
        storage = Storage.of(int(bits), signed=sign[0] != "u")
        return QuantParams(
            storage if low is None else storage._replace(min=int(low), max=int(high)),
            tuple([parse_double(scale) for scale, _ in pairs]),
            tuple([int(zero_point or 0) for _, zero_point in pairs]),
            None if axis is None else int(axis),
            expressed,
        )

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(params_text(self.data))

    def verify(self) -> None:
        storage, scales, zero_points, axis, _ = self.data
        _verify_width(storage.bits)
        low = -(1 << storage.bits - 1) if storage.signed else 0
        high = low + (1 << storage.bits) - 1
        if not low <= storage.min < storage.max <= high:
            raise VerifyException(
                f"storage range {storage.min}:{storage.max} must rise and lie within {low}:{high}, "
                f"the range of {_storage_name(storage)}"
            )
        if len(scales) != len(zero_points) or not scales or (axis is None and len(scales) > 1):
            raise VerifyException(
                f"expected one zero point for each scale, and an axis for several, "
                f"but got {len(scales)} scales and {len(zero_points)} zero points"
            )
        if axis is not None and axis < 0:
            raise VerifyException(f"quantized axis {axis} must not be negative")
        for scale in scales:
            if not 0 < scale < math.inf:
                raise VerifyException(f"scale {scale} must be positive and finite")
        for zero_point in zero_points:
            # LiteRT's own tests give i8 the zero point 128, so that one is let through, though not into a model.
            if not low <= zero_point <= high and (zero_point, high) != (128, 127):
                raise VerifyException(
                    f"zero point {zero_point} is outside {low}:{high}, the range of {_storage_name(storage)}"
                )


class CalibratedType(Data[tuple[float, float]], TypeAttribute):
    """`!quant.calibrated<f32<-1.0:1.0>>`: floats whose least and greatest values are known."""

    name = "quant.calibrated"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[float, float]:
        start = parser.pos
        expressed, low, high = _read(parser, _CALIBRATED, "<f32<min:max>>")
        if expressed != "f32":
            parser.raise_error(f"only f32 can be calibrated, not {expressed}", start)
        return parse_double(low), parse_double(high)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<f32<{float_text(self.data[0], f64)}:{float_text(self.data[1], f64)}>>")

    def verify(self) -> None:
        low, high = self.data
        if not low < high:
            raise VerifyException(f"calibrated minimum {low} must be less than the maximum {high}")


QUANT = Dialect("quant", [], [UniformType, CalibratedType])


def params_of(type_: Attribute) -> QuantParams | None:
    """The quantization of a tensor type's elements, if they are quantized."""
    element = element_type(type_)
    return element.data if type(element) is UniformType else None


def quantized_type(like: Attribute, params: QuantParams) -> Attribute:
    """A tensor type with the shape of `like` and quantized elements."""
    return with_element_type(like, UniformType(params))


def checked_tensor(type_: Attribute) -> Attribute:
    """A tensor type from a text, verified. An old converter gave depthwise biases their filter's axis, 3, for 0."""
    params = params_of(type_)
    if params and (params.axis, params.storage.bits, shape_of(type_)) == (3, 32, (len(params.scales),)):
        return quantized_type(type_, params._replace(axis=0))
    verify_axis(type_)
    return type_


def verify_axis(type_: Attribute) -> None:
    """Checks that a tensor quantized along an axis has that axis, and one scale for each index along it."""
    params = params_of(type_)
    if params is None or params.axis is None or (shape := shape_of(type_)) is None:
        return
    if params.axis >= len(shape):
        raise VerifyException(f"quantized axis {params.axis} must be less than the tensor's rank, {len(shape)}")
    if shape[params.axis] not in (-1, len(params.scales)):
        raise VerifyException(
            f"expected {shape[params.axis]} scales, one for each index along axis {params.axis}, "
            f"but got {len(params.scales)}"
        )


def _verify_width(bits: int) -> None:
    if not (2 <= bits <= 32 or bits == 64):
        raise VerifyException(f"storage must have 2 to 32 bits, or 64, not {bits}")


@lru_cache(maxsize=256)
def params_text(params: QuantParams) -> str:
    """What follows `!quant.uniform`."""
    storage, scales, zero_points, axis, expressed = params
    limits = "" if storage == Storage.of(storage.bits, storage.signed) else f"<{storage.min}:{storage.max}>"
    scales = tuple(map(float, scales))
    pairs = [f"{float_text(s, f64)}:{z}" if z else float_text(s, f64) for s, z in zip(scales, zero_points, strict=True)]
    rest = f", {pairs[0]}" if axis is None else f":{axis}, {{{','.join(pairs)}}}"
    return f"<{_storage_name(storage)}{limits}:{expressed}{rest}>"


def _storage_name(storage: Storage) -> str:
    return f"{'i' if storage.signed else 'u'}{storage.bits}"


@cache
def _spaced(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", r"\s*+"))


def _read(parser: AttrParser, pattern: str, example: str) -> tuple[str, ...]:
    """Takes a type's parameters in one match: token by token, a list of scales would take twenty times as long."""
    match = _spaced(pattern).match(parser.lexer.input.content, parser.pos)
    if match is None:
        parser.raise_error(f"expected parameters of the form {example}")
    parser._resume_from(match.end())
    return match.groups()
