"""Walks large arrays in pieces that stay in the processor's cache."""

from collections.abc import Iterator
from math import prod

import numpy as np

BLOCK_SIZE = 1 << 14


def blocks(first: np.ndarray, *others: np.ndarray | float) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield matching views of `first` and of `others`, which broadcast to it, in row-major order."""
    shape = first.shape
    if first.size <= BLOCK_SIZE:
        yield first, *others  # pyright: ignore[reportReturnType]
        return
    arrays = [first, *(other if np.shape(other) == shape else np.broadcast_to(other, shape) for other in others)]
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= BLOCK_SIZE)
    step = BLOCK_SIZE // prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            index = *outer, slice(start, start + step)
            yield tuple(array[index] for array in arrays)  # pyright: ignore[reportIndexIssue]


def is_splat(values: np.ndarray) -> bool:
    """Whether one stored element stands for all."""
    return not any(values.strides)


def without_repeats(values: np.ndarray) -> np.ndarray:
    """A splat cut down to one element, so that reading it is quick however large it is. Other arrays stay whole."""
    return values[(slice(1),) * values.ndim + (...,)] if is_splat(values) else values
