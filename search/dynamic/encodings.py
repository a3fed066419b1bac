"""The ways to store a matrix that the kernels take, and the choice among them that fits a budget."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from qopt.numerics.params import Storage

Item = TypeVar("Item")

# XNNPACK takes blocks that are a multiple of 32.
_BLOCKS = 32, 64, 96, 128, 192, 256
_ROW_BYTES, _BLOCK_BYTES = 12, 2
_SIZE_STEPS = 1 << 16


class Encoding(NamedTuple):
    bits: int
    block: int | None = None
    """How many weights share a scale, if not a whole row."""

    @property
    def storage(self) -> Storage:
        return Storage.of(self.bits, narrow=self.bits == 8)

    def size(self, shape: tuple[int, ...]) -> int:
        """In a file, where a row has a float32 scale and an int64 zero point, and a block a float16 scale."""
        count = shape[0] * shape[1]
        return count * self.bits // 8 + (count // self.block * _BLOCK_BYTES if self.block else shape[0] * _ROW_BYTES)

    def __str__(self) -> str:
        return f"int{self.bits}" + (f" in blocks of {self.block}" if self.block else "")


INT8 = Encoding(8)


class Offer(NamedTuple):
    encoding: Encoding
    size: int
    cost: float


def four_bit_encodings(columns: int, has_blocks: bool) -> list[Encoding]:
    """The finest first."""
    blocks = [Encoding(4, block) for block in _BLOCKS if has_blocks and columns % block == 0]
    return blocks or [Encoding(4)]


def cheapest_within(budget: int, options: Mapping[Item, Sequence[Offer]]) -> dict[Item, Encoding]:
    """For each item one of its options, so that the total cost is least.

    The smallest of each must fit. This is a knapsack, solved over sizes that are rounded up to small steps.
    """
    smallest = {item: min(size for _, size, _ in each) for item, each in options.items()}
    spare = budget - sum(smallest.values())
    step = spare // _SIZE_STEPS + 1
    costs, choices = np.zeros(spare // step + 1), []
    for item, each in options.items():
        extras = [-((smallest[item] - size) // step) for _, size, _ in each]
        totals = np.full((len(each), len(costs)), np.inf)
        for total, extra, (_, _, cost) in zip(totals, extras, each, strict=True):
            total[extra:] = costs[: max(len(costs) - extra, 0)] + cost
        costs = totals.min(0)
        choices.append((item, extras, totals.argmin(0).astype(np.uint8)))
    chosen, room = {}, len(costs) - 1
    for item, extras, best in reversed(choices):
        chosen[item] = options[item][best[room]][0]
        room -= extras[best[room]]
    return chosen
