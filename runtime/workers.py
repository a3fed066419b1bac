"""The one pool of worker processes. Runtimes run only there, so they use every core and a crash becomes an error.

An executor would hand each job over through two threads, which wait their turn while the caller works on IR. Here the
caller writes the job to a file and its number to a pipe, so the job starts at once.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, count
from multiprocessing.connection import Connection, wait
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, ParamSpec, TypeVar

import cloudpickle
from loky import cpu_count
from loky.backend import get_context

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
    """A context that holds the processes, and `folder` for the arrays that they share. Jobs start in order."""

    def __enter__(self) -> "Workers":
        self.count = min(cpu_count(), _MOST_WORKERS)
        self._folder = TemporaryDirectory(prefix="qopt-")
        self.folder = self._folder.name
        self._numbers, self._done = count(), set[int]()
        self._errors: dict[int, BaseException] = {}
        self._processes: list[Any] = []
        self._pipes = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        """Drops any job that nobody waited for."""
        for process in self._processes:
            # A forked worker may not have dropped the parent's handler for SIGTERM yet.
            stop = process.kill if self._can_fork else process.terminate
            stop()
        for process in self._processes:
            process.join()
        self._processes.clear()
        self._pipes.close()
        self._folder.cleanup()

    def start(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Pending[Result]:
        return self._start(partial(function, *arguments, **options), on_first=False)

    def start_on_first(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Pending[Result]:
        """Such jobs all go to one worker, so that only it has to import what they need."""
        return self._start(partial(function, *arguments, **options), on_first=True)

    def _start(self, job: Callable[[], Result], on_first: bool) -> Pending[Result]:
        if not self._processes:
            self._launch()
        number = next(self._numbers)
        _put(_path(self.folder, number), job)
        while self._replies.poll():  # Otherwise both pipes could fill up.
            self._receive()
        (self._first_jobs if on_first else self._jobs).send(number)

        @cache
        def result() -> Result:
            while number not in self._done:
                self._receive()
            if number in self._errors:
                raise self._errors[number]
            return _take(_path(self.folder, number))

        return result

    def run(
        self, function: Callable[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        return self.start(function, *arguments, **options)()

    def _launch(self) -> None:
        # Forking saves each worker its imports, but can deadlock if the program has another thread.
        self._can_fork = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork") if self._can_fork else get_context("loky")
        pipes = [context.Pipe(duplex=False) for _ in range(3)]
        (first_jobs, self._first_jobs), (jobs, self._jobs), (self._replies, replies) = pipes
        for end in chain.from_iterable(pipes):
            self._pipes.enter_context(end)
        self._locks = context.Lock(), context.Lock()
        for index in range(self.count):
            sources = [jobs] if index else [first_jobs, jobs]
            process = context.Process(target=_serve, args=(sources, replies, *self._locks, self.folder, os.getpid()))
            process.start()
            self._processes.append(process)

    def _receive(self) -> None:
        if self._replies not in wait([self._replies, *(process.sentinel for process in self._processes)]):
            raise QoptError(_CRASHED)
        number, error = self._replies.recv()
        self._done.add(number)
        if error:
            self._errors[number] = error


def wait_all(pending: Iterable[Pending[Result]]) -> list[Result]:
    """Starts all that a generator has yet to start, and only then waits."""
    return [result() for result in list(pending)]


def _path(folder: str, number: int) -> str:
    """The file that holds a job, and later its result."""
    return os.path.join(folder, f"job{number}")


def _put(path: str, contents: object) -> None:
    try:
        with open(path, "wb") as file:
            cloudpickle.dump(contents, file)
    except OSError as error:
        error.filename = path
        raise


def _take(path: str) -> Any:
    with open(path, "rb") as file:
        contents = pickle.load(file)
    os.remove(path)
    return contents


def _serve(
    sources: list[Connection], replies: Connection, reading: Any, writing: Any, folder: str, parent: int
) -> None:
    _set_up(parent)
    while wait(sources):
        with reading:  # Another worker may have been quicker.
            number = next((source.recv() for source in sources if source.poll()), None)
        if number is not None:
            failure = _work(_path(folder, number))
            with writing:
                replies.send((number, failure))


def _work(path: str) -> BaseException | None:
    try:
        _put(path, _take(path)())
    except BaseException as error:
        if not isinstance(error, QoptError):
            error.add_note(traceback.format_exc())
        return error
    finally:
        if sys.stdout:  # A user's metric may print, and this process is killed in the end.
            sys.stdout.flush()
    return None


def _set_up(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides how to stop.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # A collection would copy every page that is shared with the parent.
    bytes(30 << 20)  # Once it has freed so large a block, glibc keeps smaller ones rather than fault them in again.
    # The runtimes' C++ logs to standard error. Users see only what `runner` quotes of it.
    with TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
    sys.stderr = sys.__stderr__  # A notebook's stream is not that file.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
