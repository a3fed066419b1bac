"""How much of its data a driven model is run on."""

from typing import NamedTuple


class Extent(NamedTuple):
    tokens: int
    decoded: int
    """How many of a language model's tokens are decoded, which is slow. Some of these are held out."""
    probed: int
    """How many results show what a stage's rounding costs."""


EXTENTS = {"low": Extent(2048, 512, 16), "normal": Extent(8192, 768, 32), "high": Extent(32768, 3072, 128)}
