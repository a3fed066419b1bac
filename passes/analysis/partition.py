"""Disjoint sets."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class Partition(Generic[Item]):
    """Sets that can be joined. Unlike xDSL's, it takes new items as they come and lists its sets in a fixed order."""

    def __init__(self) -> None:
        self._parts: dict[Item, list[Item]] = {}

    def __getitem__(self, item: Item) -> list[Item]:
        """The set that holds `item`. The same list stands for it until it is joined to another."""
        return self._parts.setdefault(item, [item])

    def join(self, *items: Item) -> None:
        for item in items:
            if (moved := self[item]) is not (kept := self[items[0]]):
                kept, moved = (kept, moved) if len(kept) >= len(moved) else (moved, kept)
                kept += moved
                self._parts.update(dict.fromkeys(moved, kept))

    def parts(self) -> list[list[Item]]:
        """The sets, and the items in each, in order of first mention."""
        found: dict[int, list[Item]] = {}
        for item, part in self._parts.items():
            found.setdefault(id(part), []).append(item)
        return list(found.values())
