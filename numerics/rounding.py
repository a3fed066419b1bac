"""The nine roundings, each exact on every finite float. They use only ufuncs, so they can also be traced into ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

Rounding = Callable[[Any], Any]


def _away(x: Any) -> Any:
    return np.sign(x) * np.ceil(np.abs(x))


def _nearest(ties: Rounding) -> Rounding:
    """floor(x + 1/2) = floor(2x) - floor(x), and likewise in each direction. Adding 1/2 can round; doubling cannot."""
    return lambda x: ties(x + x) - ties(x)


ROUNDINGS: dict[str, Rounding] = {
    "nearest_even": np.rint,
    "nearest_away": _nearest(np.trunc),
    "nearest_toward_zero": _nearest(_away),
    "nearest_up": _nearest(np.floor),
    "nearest_down": _nearest(np.ceil),
    "away": _away,
    "toward_zero": np.trunc,
    "up": np.ceil,
    "down": np.floor,
}
