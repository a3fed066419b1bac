"""The nine roundings, each exact on every finite float."""

from collections.abc import Callable
from typing import Any

Rounding = Callable[[Any, Any], Any]
"""Rounds its second argument with the functions of its first: NumPy, or a builder of ops that has NumPy's names."""


def _down(xp: Any, x: Any) -> Any:
    return xp.floor(x)


def _up(xp: Any, x: Any) -> Any:
    return xp.ceil(x)


def _toward_zero(xp: Any, x: Any) -> Any:
    return xp.trunc(x)


def _away(xp: Any, x: Any) -> Any:
    return xp.sign(x) * xp.ceil(xp.abs(x))


def _nearest(ties: Rounding) -> Rounding:
    """floor(x + 1/2) = floor(2x) - floor(x), and likewise in each direction. Adding 1/2 can round; doubling cannot."""
    return lambda xp, x: ties(xp, x + x) - ties(xp, x)


ROUNDINGS: dict[str, Rounding] = {
    "nearest_even": lambda xp, x: xp.rint(x),
    "nearest_away": _nearest(_toward_zero),
    "nearest_toward_zero": _nearest(_away),
    "nearest_up": _nearest(_down),
    "nearest_down": _nearest(_up),
    "away": _away,
    "toward_zero": _toward_zero,
    "up": _up,
    "down": _down,
}
