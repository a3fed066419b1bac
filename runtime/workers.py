"""The one pool of worker processes. Runtimes run only there, so they use every core and a crash becomes an error."""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property, partial
from tempfile import gettempdir, mkdtemp
from typing import ParamSpec, TypeVar

from qopt.runtime.pool import LINGERING_SECONDS, Pool, Queue

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

Pending = Callable[[], Result]
"""Waits for a result that is being computed."""

_MOST_WORKERS = 8
_lingering: list[tuple[Pool, float]] = []
"""Idle pools, each with the time at which its folder was removed."""


class Workers:
    """A context that holds the processes, and `folder` for the arrays that they share."""

    def __init__(self, lingers: bool = False) -> None:
        """Processes that linger serve the next such context too, if it comes soon. That saves a fifth of a short run.

        They would not see a module that has been reloaded, so they are not for a user's code.
        """
        self._lingers = lingers

    @cached_property
    def count(self) -> int:
        """It may be set before the first job, which saves importing loky."""
        from loky import cpu_count

        return min(cpu_count(), _MOST_WORKERS)

    def __enter__(self) -> "Workers":
        self._pool = _resumed(self.count) if self._lingers else None
        self.folder = self._pool.folder if self._pool else mkdtemp(prefix="qopt-")
        self._started = 0
        self._ended: dict[int, BaseException | None] = {}
        if self._lingers:  # After a fork, BLAS's threads spin when they are next set, so let that be in this call.
            try:
                self._launched()
            except BaseException as failure:
                self.__exit__(failure)
                raise
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Drops any job that nobody waited for."""
        pool, self._pool = self._pool, None
        try:
            if pool and self._lingers and not failure and self._is_idle(pool):
                _lingering.append((pool, time.monotonic()))
            elif pool:
                pool.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Pending[Result]:
        return self._start(partial(function, *arguments, **options), Queue.ANY_WORKER)

    def start_in(
        self,
        queue: Queue,
        function: Callable[Arguments, Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Pending[Result]:
        return self._start(partial(function, *arguments, **options), queue)

    def run(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        return self.start(function, *arguments, **options)()

    def _start(self, job: Callable[[], Result], queue: Queue) -> Pending[Result]:
        pool, number = self._launched(), self._started
        self._collect(pool)  # Otherwise both pipes could fill up.
        self._started += 1
        pool.send(number, job, queue)

        @cache
        def result() -> Result:
            while number not in self._ended:
                self._receive(pool)
            if error := self._ended[number]:
                raise error
            return pool.result(number)

        return result

    def _launched(self) -> Pool:
        if self._pool is None:
            self._pool = Pool(self.count, self.folder, daemons=self._lingers)
            self._pool.start()
        return self._pool

    def _receive(self, pool: Pool) -> None:
        number, error = pool.reply()
        self._ended[number] = error

    def _collect(self, pool: Pool) -> None:
        while pool.has_reply():
            self._receive(pool)

    def _is_idle(self, pool: Pool) -> bool:
        self._collect(pool)
        return len(self._ended) == self._started


def wait_all(pending: Iterable[Pending[Result]]) -> list[Result]:
    """Starts all that a generator has yet to start, and only then waits."""
    return [result() for result in list(pending)]


def _resumed(size: int) -> Pool | None:
    """A lingering pool, with its folder made anew."""
    try:
        pool, since = _lingering.pop()
    except IndexError:
        return None
    if pool.size == size and os.path.dirname(pool.folder) == gettempdir():
        with suppress(OSError):
            # The folder comes first: once it is there, a process that has not given up never will.
            os.mkdir(pool.folder, 0o700)
            if time.monotonic() - since < LINGERING_SECONDS - 1 and pool.is_alive():
                return pool
            os.rmdir(pool.folder)
    pool.stop()
    return None


def _stop_lingering() -> None:
    """A child of this process would take them for its own, and stop them at its exit."""
    with suppress(IndexError):
        while True:
            _lingering.pop()[0].stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_lingering)
