"""The `quant` dialect: quantized element types."""

import math
import re
import sys
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, Data, Dialect, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.floats import FLOAT, float_text, parse_double
from qopt.dialects.quantfork import cast_ops
from qopt.dialects.tensors import element_type, shape_of, with_element_type
from qopt.numerics.params import Blocks, QuantParams, Storage

_MOST_AXES = 32
_GREATEST_FLOAT32 = float(np.finfo(np.float32).max)
_NUMBER = rf"(?:0x[0-9A-Fa-f]{{1,16}}|{FLOAT})"
_EXPRESSED = r"(bf16|f16|f32|f64)"
# In these, a space stands for any white space.
_UNIFORM = (
    rf"< (i|si|u|ui)(\d+) (?:< (-?\d+) : (-?\d+) > )?: {_EXPRESSED} (?:: (?:(-?\d+)|\{{([^{{}}]*)\}}) )?, ([^<>]*)>"
)
_BLOCK = r" (\d+) : (\d+) "
_PAIR = rf" ({_NUMBER}) (?:: (-?\d+) )?"
_CALIBRATED = rf"< {_EXPRESSED} < ({_NUMBER}) : ({_NUMBER}) > >"


class UniformType(Data[QuantParams], TypeAttribute):
    """`!quant.uniform<i8:f32, 0.5:-3>`: a scale and a zero point.

    With an axis it is `<i8:f32:0, {0.5, 0.25}>`, and with blocks `<i4:f32:{0:1, 1:32}, {{0.5, 0.25}, {1.0, 2.0}}>`.
    """

    name = "quant.uniform"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> QuantParams:
        start = parser.pos
        sign, bits, low, high, expressed, axis, sizes, body = _read(parser, _UNIFORM, "<i8:f32, scale:zero_point>")
        body = re.sub(r"//.*", "", body).strip()
        is_list = body.startswith("{") and body.endswith("}")
        if is_list != (axis is not None or sizes is not None):
            parser.raise_error("an axis and a list of scales in braces go together: <i8:f32:0, {0.5, 0.25}>", start)
        if sizes is not None:
            items = re.sub("[{}]", "", body).split(",")
        else:
            items = body[1:-1].split(",") if is_list else [body]
        pairs = [pair.groups() for pair in map(_spaced(_PAIR).fullmatch, items) if pair]
        if len(pairs) < len(items):
            parser.raise_error("expected a scale and an optional integer zero point, such as 0.5:-3", start)
        _verify_width(int(bits))
        storage = Storage.of(int(bits), signed=sign[0] != "u")
        if low is not None:
            storage = storage._replace(min=int(low), max=int(high))
        scales, zero_points = [parse_double(scale) for scale, _ in pairs], [int(zero or 0) for _, zero in pairs]
        _verify_zero_points(storage, zero_points)
        if sizes is None:
            return QuantParams(storage, scales, zero_points, None if axis is None else int(axis), expressed)
        grid = np.reshape(scales, _nesting(body))
        return QuantParams(storage, grid, zero_points, expressed=expressed, blocks=_blocks(sizes))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(params_text(self.data))

    def verify(self) -> None:
        params = self.data
        storage, scales, zero_points, axis = params.storage, params.scales, params.zero_points, params.axis
        _verify_width(storage.bits)
        whole = Storage.of(storage.bits, storage.signed)
        if not whole.min <= storage.min < storage.max <= whole.max:
            raise VerifyException(f"storage range {storage.min}:{storage.max} must rise and lie within {_range(whole)}")
        if len(scales) != len(zero_points) or not scales or (axis is None and len(scales) > 1):
            raise VerifyException(
                f"expected one zero point for each scale, and an axis for several, "
                f"but got {len(scales)} scales and {len(zero_points)} zero points"
            )
        if axis is not None and axis < 0:
            raise VerifyException(f"quantized axis {axis} must not be negative")
        greatest = sys.float_info.max if params.expressed == "f64" else _GREATEST_FLOAT32
        for scale in scales:
            if not 0 < scale <= greatest:
                raise VerifyException(f"scale {scale} must be positive and finite in {params.expressed}")
        _verify_zero_points(storage, zero_points)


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


QUANT = Dialect("quant", cast_ops("quant"), [UniformType, CalibratedType])


def params_of(type_: Attribute) -> QuantParams | None:
    """The quantization of a tensor type's elements, if they are quantized."""
    element = element_type(type_)
    return element.data if type(element) is UniformType else None


def quantized_type(like: Attribute, params: QuantParams) -> Attribute:
    """A tensor type with the shape of `like` and quantized elements."""
    return with_element_type(like, UniformType(params))


def checked_tensor(type_: Attribute) -> Attribute:
    """A tensor type from a text, verified, and put right where LiteRT's own files are loose."""
    params, shape = params_of(type_), shape_of(type_)
    if params is None or params.axis is None or shape is None or params.fits(shape):
        return type_
    if (params.axis, params.storage.bits, shape) == (3, 32, params.shape):
        # An old converter gave depthwise biases their filter's axis.
        return quantized_type(type_, params._replace(axis=0))
    if params.shape == (1,) and params.axis < len(shape) and not params.blocks:
        # Runtimes apply a lone scale to the whole tensor, whatever its axis.
        return quantized_type(type_, params._replace(axis=None))
    verify_axis(type_)
    return type_


def verify_axis(type_: Attribute) -> None:
    """Checks that a tensor quantized along an axis has that axis, and one scale for each index along it."""
    params = params_of(type_)
    if params is None or params.axis is None or (shape := shape_of(type_)) is None:
        return
    if params.fits(shape):
        return
    if params.blocks:
        raise VerifyException(
            f"blocks of {_blocks_text(params)} must divide the shape {list(shape)} and have a scale each, "
            f"but the scales have the shape {list(params.shape)}"
        )
    if params.axis >= len(shape):
        raise VerifyException(f"quantized axis {params.axis} must be less than the tensor's rank, {len(shape)}")
    raise VerifyException(
        f"expected {shape[params.axis]} scales, one for each index along axis {params.axis}, but got {params.shape[0]}"
    )


def _verify_width(bits: int) -> None:
    if not (2 <= bits <= 32 or bits == 64):
        raise VerifyException(f"storage must have 2 to 32 bits, or 64, not {bits}")


def _verify_zero_points(storage: Storage, zero_points: Sequence[int]) -> None:
    whole = Storage.of(storage.bits, storage.signed)
    # LiteRT's own tests give i8 the zero points of u8, so those are let through, though not into a model.
    highest = 255 if storage.bits == 8 else min(whole.max, (1 << 63) - 1)
    for zero_point in min(zero_points), max(zero_points):
        if not whole.min <= zero_point <= highest:
            raise VerifyException(f"zero point {zero_point} is outside {_range(whole)}")


def _range(storage: Storage) -> str:
    return f"{storage.min}:{storage.max}, the range of {_storage_name(storage)}"


def _blocks(text: str) -> Blocks:
    found = [_spaced(_BLOCK).fullmatch(item) for item in text.split(",")]
    sizes = {int(pair[1]): int(pair[2]) for pair in found if pair}
    if len(sizes) < len(found) or 0 in sizes.values():
        raise VerifyException("expected distinct axes, each with a positive block length, such as {0:1, 1:32}")
    return tuple(sizes.items())


def _nesting(text: str) -> list[int]:
    """The shape of a list of lists in braces."""
    outline = re.sub(r"[^{},]", "", text)
    shape, level = [], outline
    # Each round counts the entries of the first innermost list, and then drops the lists of that length.
    while (innermost := re.search(r"\{,*\}", level)) and len(shape) < _MOST_AXES:
        shape.insert(0, len(innermost[0]) - 1)
        level = level.replace(innermost[0], "")
    if math.prod(shape) != outline.count(",") + 1 or _nested([""] * math.prod(shape), shape, ",") != outline:
        raise VerifyException("the lists of scales at each depth must be of one length")
    return shape


def _nested(items: list[str], shape: Sequence[int], comma: str) -> str:
    for length in reversed(shape):
        items = [f"{{{comma.join(items[start : start + length])}}}" for start in range(0, len(items), length)]
    return items[0]


@lru_cache(maxsize=256)
def params_text(params: QuantParams) -> str:
    """What follows `!quant.uniform`."""
    storage, scales = params.storage, params.scales
    limits = "" if storage == Storage.of(storage.bits, storage.signed) else f"<{storage.min}:{storage.max}>"
    spelled = {scale: float_text(scale, f64) for scale in set(scales)}
    pairs = [f"{spelled[s]}:{z}" if z else spelled[s] for s, z in zip(scales, params.zero_points, strict=True)]
    if params.blocks:
        rest = f":{_blocks_text(params)}, {_nested(pairs, params.shape, ', ')}"
    else:
        rest = f", {pairs[0]}" if params.axis is None else f":{params.axis}, {_nested(pairs, params.shape, ',')}"
    return f"<{_storage_name(storage)}{limits}:{params.expressed}{rest}>"


def _blocks_text(params: QuantParams) -> str:
    return "{" + ", ".join(f"{axis}:{size}" for axis, size in params.blocks) + "}"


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
    # The parser holds the opening bracket, and takes its next token from wherever the lexer stands.
    parser.lexer.pos = match.end()
    parser.parse_punctuation("<")
    return match.groups()
