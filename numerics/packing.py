"""Packs integers of any width up to 8 bits into bytes, in a layout that a few tensor ops can unpack.

The values, padded to a multiple of 8, form 8 rows. Each column of 8 values is then one little-endian number of `bits`
bytes, so the packed form has `bits` rows.
"""

from typing import Any

import numpy as np


def pack(values: np.ndarray, bits: int) -> np.ndarray:
    """Pack uint8 values below 2^bits."""
    rows = np.pad(values.ravel(), (0, -values.size % 8)).reshape(8, -1)
    packed = np.zeros((bits, rows.shape[1]), np.uint8)
    for row, byte, shift in zip(rows, *_positions(bits), strict=True):
        packed[byte] |= row << int(shift)
        if shift + bits > 8:
            packed[byte + 1] |= row >> int(8 - shift)
    return packed


def unpack(packed: Any, bits: int, size: int) -> Any:
    """The first `size` values, as a float32 vector. `packed` is an array, or a tensor that traces these ops."""
    byte, shift = _positions(bits)
    # Runtimes have vector kernels for float arithmetic, but not for shifts and masks.
    packed = packed.astype(np.float32)
    window = packed.take(byte, axis=0)
    if (shift + bits > 8).any():
        window = window + packed.take(np.minimum(byte + 1, bits - 1), axis=0) * 256
    shifted = np.floor(window * (0.5 ** shift[:, None]).astype(np.float32))
    values = (shifted - np.floor(shifted * 0.5**bits) * 2**bits).reshape([8 * packed.shape[1]])
    return values[:size] if size % 8 else values


def _positions(bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The byte in which each of a column's values starts, and the bit within it."""
    return np.divmod(np.arange(8) * bits, 8)
