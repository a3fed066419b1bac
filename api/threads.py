"""Keeps results the same on any number of cores, and gives the host program its settings back."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from threadpoolctl import threadpool_limits

_turn = RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is process-wide, and only the thread that changed it may restore it, so calls take turns."""
    with _turn, threadpool_limits(1, "blas"):
        yield
