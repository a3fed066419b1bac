"""The one pool of worker processes. Runtimes run only there, so they use every core and a crash becomes an error."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, ParamSpec, TypeVar

from loky import ProcessPoolExecutor, cpu_count

from qopt.dialects.errors import QoptError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

Pending = Callable[[], Result]
"""Waits for a result that is being computed."""

_MOST_WORKERS = 8
_CRASHED = (
    "the runtime crashed, or ran out of memory, while running the model; "
    "check that the model runs on LiteRT with this data"
)


class Workers:
    """A context that holds the processes, and `folder` for the arrays that they share."""

    def __enter__(self) -> "Workers":
        self.count = min(cpu_count(), _MOST_WORKERS)
        self._folder = TemporaryDirectory(prefix="qopt-")
        self.folder = self._folder.name
        # Forking saves each worker its imports, but can deadlock if the program has another thread.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork") if can_fork else None
        self._pool = ProcessPoolExecutor(self.count, context=context, initializer=_set_up, initargs=(os.getpid(),))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._pool.shutdown(kill_workers=error_type is not None)
        self._folder.cleanup()

    def start(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Pending[Result]:
        try:
            future = self._pool.submit(function, *arguments, **options)
        except BrokenExecutor:
            raise QoptError(_CRASHED) from None

        def wait() -> Result:
            try:
                return future.result()
            except BrokenExecutor:
                raise QoptError(_CRASHED) from None

        return wait

    def run(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        return self.start(function, *arguments, **options)()


def wait_all(pending: Iterable[Pending[Result]]) -> list[Result]:
    """Starts all that a generator has yet to start, and only then waits."""
    return [wait() for wait in list(pending)]


def _set_up(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides how to stop.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The runtimes' C++ logs to standard error. Users see only what `runner` quotes of it.
    with TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
    sys.stderr = sys.__stderr__  # The pool needs a real file here, which a notebook's stream is not.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
