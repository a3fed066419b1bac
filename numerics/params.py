"""The parameters of an affine quantization."""

from functools import cache
from typing import NamedTuple

import numpy as np

from qopt.numerics import affine


class Storage(NamedTuple):
    """An integer type, and the part of its range that values may take."""

    bits: int
    signed: bool
    min: int
    max: int

    @staticmethod
    @cache
    def of(bits: int, signed: bool = True, narrow: bool = False) -> "Storage":
        """The whole range of the type, less its lowest value if `narrow`."""
        low = -(1 << bits - 1) if signed else 0
        return Storage(bits, signed, low + narrow, low + (1 << bits) - 1)

    @property
    def dtype(self) -> np.dtype:
        """The smallest NumPy type that holds a value."""
        size = 1 << max(0, (self.bits - 1).bit_length() - 3)
        return np.dtype(f"{'i' if self.signed else 'u'}{size}")


class QuantParams(NamedTuple):
    """real = scale * (stored - zero_point), with one pair in all or one for each index along `axis`."""

    storage: Storage
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    expressed: str = "f32"

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest real value of a per-tensor quantization."""
        return self.scale * (self.storage.min - self.zero_point), self.scale * (self.storage.max - self.zero_point)

    def fits(self, shape: tuple[int, ...] | None) -> bool:
        """Whether a tensor of this shape can have these parameters. None is any shape, and -1 any length."""
        if self.axis is None or shape is None:
            return True
        return self.axis < len(shape) and shape[self.axis] in (-1, len(self.scales))

    def quantize(
        self, values: np.ndarray, rounding: str = "nearest_away", zero_point_first: bool = False
    ) -> np.ndarray:
        return affine.quantize(
            values,
            self.scales,
            self.zero_points,
            dtype=self.storage.dtype,
            axis=self.axis,
            rounding=rounding,
            limits=(self.storage.min, self.storage.max),
            zero_point_first=zero_point_first,
        )

    def dequantize(self, stored: np.ndarray) -> np.ndarray:
        return affine.dequantize(stored, self.scales, self.zero_points, axis=self.axis, dtype=np.float32)
