"""The dense form of a sparse constant."""

import numpy as np

from qopt.dialects.tfl.sparsity import Sparsity


def densified(stored: np.ndarray, sparsity: Sparsity, shape: tuple[int, ...], fill: np.ndarray | int = 0) -> np.ndarray:
    """Raises `ValueError` or `IndexError` if the parts do not fit each other."""
    places = np.zeros((1, 0), np.int64)
    for dimension in sparsity.dimensions:
        if dimension.format == "DENSE":
            counts, indices = dimension.dense_size, np.tile(np.arange(dimension.dense_size), len(places))
        else:
            counts, indices = np.diff(dimension.segments), np.array(dimension.indices, np.int64)
        places = np.column_stack([np.repeat(places, counts, 0), indices])

    # Axes past the tensor's own run within blocks.
    levels = {axis: level for level, axis in enumerate(sparsity.traversal_order)}
    coordinates = [places[:, levels[axis]] for axis in range(len(shape))]
    for number, axis in enumerate(sparsity.block_map):
        level = levels[len(shape) + number]
        coordinates[axis] = coordinates[axis] * sparsity.dimensions[level].dense_size + places[:, level]
    dense = np.full(shape, fill, stored.dtype)
    dense[tuple(coordinates)] = stored.ravel()
    return dense
