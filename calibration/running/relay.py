"""Lends users' data to a child process.

Their code, such as a generator that waits on other threads, might not survive a fork. So it runs here, and the child
asks for one item at a time.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from qopt.calibration.running.processes import Ask, Result, consulting

_PLAIN = str, bytes, os.PathLike, np.ndarray, np.generic, float, int, type(None)


class _Loan(NamedTuple):
    """Stands for an iterator that stays in the parent."""

    number: int


def isolated_on(data: Any, work: Callable[[Any], Result]) -> Result:
    """Return `work(data)`, computed in a child process."""
    iterators: dict[int, Iterator[Any]] = {}
    numbers = count()

    def lend(item: Any, is_array: bool = False) -> Any:
        if isinstance(item, _PLAIN):
            return item
        if isinstance(item, Mapping):
            return {name: lend(value, is_array=True) for name, value in item.items()}
        if hasattr(item, "__array__"):
            return np.asarray(item)
        if not isinstance(item, Iterable) and not hasattr(item, "__getitem__"):
            return None
        if is_array or type(item) in (list, tuple):
            return [lend(part, is_array) for part in item]
        iterators[number := next(numbers)] = iter(item)
        return _Loan(number)

    def next_of(number: int) -> list[Any]:
        try:
            return [lend(next(iterators[number]))]
        except StopIteration:
            del iterators[number]
            return []

    lent = lend(data)
    return consulting(lambda ask: work(_borrowed(lent, ask)), next_of)


def _borrowed(item: Any, ask: Ask) -> Any:
    def items(number: int) -> Iterator[Any]:
        while found := ask(number):
            yield _borrowed(found[0], ask)

    if isinstance(item, _Loan):
        return items(item.number)
    return [_borrowed(part, ask) for part in item] if type(item) is list else item
