"""Floats spelled digit for digit as MLIR spells them, so that text reads back to the same bits."""

import math
import struct
from functools import cache

from xdsl.dialects.builtin import AnyFloat, f64

FLOAT = r"-?[0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?"

_SHORT_DIGITS = 6
_FULL_DIGITS = {16: 5, 32: 9, 64: 17}
_MOST_PADDING = 3


def float_text(value: float, type_: AnyFloat) -> str:
    """Six digits if they are exact, else all that the type needs, else the bits in hex."""
    if value == 0:
        return f"{value:.6e}"
    if math.isfinite(value):
        sign, magnitude = "-" if value < 0 else "", abs(value)
        if _reads_as(f"{magnitude:.5e}", magnitude, type_) and _reads_as(text := _short(magnitude), magnitude, type_):
            return sign + text
        if "." in (text := _full(magnitude, _FULL_DIGITS.get(type_.bitwidth, 4))):
            return sign + text
    return bits_text(type_.pack((value,)))


def bits_text(element: bytes) -> str:
    """One little-endian element as a hexadecimal literal."""
    return f"0x{int.from_bytes(element, 'little'):X}"


def parse_double(text: str) -> float:
    """A decimal literal, or a double's bits in hex."""
    return struct.unpack(">d", bytes.fromhex(text[2:].zfill(16)))[0] if "x" in text else float(text)


def _reads_as(text: str, value: float, type_: AnyFloat) -> bool:
    read = float(text)
    return read == value or (type_ is not f64 and type_.round(read) == value)


def _short(value: float) -> str:
    digits, exponent = _decimal(value, _SHORT_DIGITS)
    return f"{digits[0]}.{digits[1:]:0<6}e{exponent:+03}"


def _full(value: float, precision: int) -> str:
    digits, exponent = _decimal(value, precision)
    padding = exponent + 1 - len(digits)
    if padding > _MOST_PADDING or exponent >= precision or exponent < -_MOST_PADDING:
        return f"{digits[0]}.{digits[1:] or 0}E{exponent:+}"
    if padding >= 0:
        return digits + "0" * padding
    return (
        f"{digits[: exponent + 1]}.{digits[exponent + 1 :]}" if exponent >= 0 else f"0.{'0' * (-exponent - 1)}{digits}"
    )


def _decimal(value: float, precision: int) -> tuple[str, int]:
    """The leading digits of a positive value, and the power of ten of the first.

    LLVM drops digits by an estimate from the bit count before it rounds, so at times it truncates.
    """
    numerator, denominator = value.as_integer_ratio()
    places = denominator.bit_length() - 1
    exact = numerator * _power(5, places)
    dropped = max(0, exact.bit_length() - (precision * 196 + 58) // 59) * 59 // 196
    digits = str(exact // _power(10, dropped))
    exponent = len(digits) - 1 + dropped - places
    if len(digits) > precision and digits[precision] >= "5":
        digits = str(int(digits[:precision]) + 1)
        exponent += len(digits) - precision
    return digits[:precision].rstrip("0"), exponent


_power = cache(pow)
