"""The parameters of an affine quantization."""

from array import array
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qopt.numerics import affine

Blocks = tuple[tuple[int, int], ...]
"""Pairs of an axis and the length of a block along it. A block spans the whole of any other axis."""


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
        return _integer_dtype(self.bits, self.signed)


@cache
def _integer_dtype(bits: int, signed: bool) -> np.dtype:
    size = 1 << max(0, (bits - 1).bit_length() - 3)
    return np.dtype(f"{'i' if signed else 'u'}{size}")


class QuantParams:
    """real = scale * (stored - zero_point), with one pair in all, for each index along `axis`, or for each block.

    With `blocks`, the scales are an array with an entry for each block, and `axis` is the first axis that has blocks.
    So `axis` is None for per-tensor parameters alone. Parameters are values: they are hashed, and never changed.
    """

    __slots__ = "_scales", "_zero_points", "axis", "blocks", "expressed", "shape", "storage"

    def __init__(
        self,
        storage: Storage,
        scales: Sequence[float] | np.ndarray,
        zero_points: Sequence[int] | np.ndarray,
        axis: int | None = None,
        expressed: str = "f32",
        blocks: Blocks = (),
    ) -> None:
        self.storage, self.expressed, self.blocks = storage, expressed, blocks
        self.axis = blocks[0][0] if blocks else axis
        # A module has thousands of these, and Python's arrays are much quicker to make and compare than NumPy's.
        self._scales, self._zero_points = _packed("d", scales), _packed("q", zero_points)
        self.shape: tuple[int, ...] = np.shape(scales) if blocks else (len(self._scales),)

    @property
    def scale_array(self) -> np.ndarray:
        """A read-only view of the scales: a vector, or with blocks an array of `shape`."""
        return np.asarray(memoryview(self._scales).toreadonly()).reshape(self.shape)

    @property
    def zero_point_array(self) -> np.ndarray:
        return np.asarray(memoryview(self._zero_points).toreadonly()).reshape(self.shape)

    @property
    def scales(self) -> tuple[float, ...]:
        return tuple(self._scales)

    @property
    def zero_points(self) -> tuple[int, ...]:
        return tuple(self._zero_points)

    @property
    def scale(self) -> float:
        return self._scales[0]

    @property
    def zero_point(self) -> int:
        return self._zero_points[0]

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest real value of a per-tensor quantization."""
        return self.scale * (self.storage.min - self.zero_point), self.scale * (self.storage.max - self.zero_point)

    def _replace(self, **changes: Any) -> "QuantParams":
        """A copy with other values for some of the constructor's arguments, as a named tuple would give."""
        kept = {"storage": self.storage, "axis": self.axis, "expressed": self.expressed, "blocks": self.blocks}
        kept |= {"scales": self.scale_array if self.blocks else self._scales, "zero_points": self._zero_points}
        return QuantParams(**(kept | changes))

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is QuantParams and self._key() == other._key())

    def __hash__(self) -> int:
        return hash((self._scales.tobytes(), self._zero_points[0], self.storage))

    def __repr__(self) -> str:
        return f"QuantParams({self.storage}, {self.scales}, {self.zero_points}, {self.axis}, blocks={self.blocks})"

    def _key(self) -> tuple[object, ...]:
        return self._scales, self._zero_points, self.storage, self.axis, self.expressed, self.blocks, self.shape

    def fits(self, shape: tuple[int, ...] | None) -> bool:
        """Whether a tensor of this shape can have these parameters. None is any shape, and -1 any length."""
        if self.axis is None or shape is None:
            return True
        if not self.blocks:
            return self.axis < len(shape) and shape[self.axis] in (-1, len(self._scales))
        if any(axis >= len(shape) for axis, _ in self.blocks):
            return False
        # LiteRT's own texts leave out the axes that have only one block.
        counts = [shape[axis] / size for axis, size in sorted(self.blocks) if shape[axis] != size]
        return min(counts, default=0) < 0 or counts == [count for count in self.shape if count != 1]

    def broadcast(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The scales and the zero points, as arrays that broadcast against a tensor of this shape."""
        arrays = self.scale_array, self.zero_point_array
        if not self.blocks:
            scales, zero_points = (affine.along_axis(values, self.axis, len(shape)) for values in arrays)
            return scales, zero_points
        counts, sizes = self._tiling(shape)
        scales, zero_points = (np.kron(values.reshape(counts), np.ones(sizes, np.int8)) for values in arrays)
        return scales, zero_points

    def quantize(
        self, values: np.ndarray, rounding: str = "nearest_away", zero_point_first: bool = False
    ) -> np.ndarray:
        stored = affine.quantize(
            self._block_rows(values),
            self._scales,
            self._zero_points,
            dtype=self.storage.dtype,
            axis=0 if self.blocks else self.axis,
            rounding=rounding,
            limits=(self.storage.min, self.storage.max),
            zero_point_first=zero_point_first,
        )
        return self._from_block_rows(stored, np.shape(values))

    def dequantize(self, stored: np.ndarray) -> np.ndarray:
        axis = 0 if self.blocks else self.axis
        real = affine.dequantize(self._block_rows(stored), self._scales, self._zero_points, axis=axis, dtype=np.float32)
        return self._from_block_rows(real, np.shape(stored))

    def _tiling(self, shape: tuple[int, ...]) -> tuple[list[int], list[int]]:
        """For each axis, the number of blocks and their length."""
        sizes = [dict(self.blocks).get(axis, length) for axis, length in enumerate(shape)]
        return [length // size for length, size in zip(shape, sizes, strict=True)], sizes

    def _block_rows(self, values: np.ndarray) -> np.ndarray:
        """A matrix with a row for each block, if there are blocks."""
        if not self.blocks:
            return values
        counts, sizes = self._tiling(values.shape)
        split = values.reshape(np.column_stack([counts, sizes]).ravel())
        return np.moveaxis(split, range(0, split.ndim, 2), range(values.ndim)).reshape(prod(counts), -1)

    def _from_block_rows(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if not self.blocks:
            return rows
        counts, sizes = self._tiling(shape)
        split = rows.reshape(counts + sizes)
        return np.moveaxis(split, range(len(shape)), range(0, split.ndim, 2)).reshape(shape)


def _packed(code: str, values: Sequence[float] | np.ndarray) -> "array[Any]":
    return array(code, values.astype(code).tobytes() if isinstance(values, np.ndarray) else values)
