"""Processes that take jobs from files.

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
from contextlib import ExitStack, suppress
from enum import Enum, auto
from itertools import chain
from multiprocessing.connection import Connection, wait
from tempfile import TemporaryFile
from typing import Any

import cloudpickle

from qopt.dialects.errors import QoptError

LINGERING_SECONDS = 3
"""A process ends by itself once its folder has been missing for so long."""
_WATCH_SECONDS = 0.2
_CRASHED = (
    "the runtime crashed, or ran out of memory, while running the model; "
    "check that the model runs on LiteRT with this data"
)


class Queue(Enum):
    """A process looks for a job in this order."""

    FIRST_WORKER = auto()
    """So that only one has to import what these jobs need."""
    ANY_WORKER = auto()
    BACKGROUND = auto()
    """For results that are needed later. One worker stays free of these."""

    def is_for(self, index: int, size: int) -> bool:
        if self is Queue.BACKGROUND:
            return index > 0 or size == 1
        return index == 0 or self is Queue.ANY_WORKER


class Pool:
    def __init__(self, size: int, folder: str, daemons: bool) -> None:
        """Python stops `daemons` at its exit, but lets them start no processes, as a user's code may want to."""
        self.size, self.folder = size, folder
        # Forking saves each worker its imports, but can deadlock if the program has another thread.
        self._can_fork = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork") if self._can_fork else _spawning()
        self._queues: dict[Queue, tuple[Connection, Connection]] = {
            queue: context.Pipe(duplex=False) for queue in Queue
        }
        (self._replies, replies), self._pipes = context.Pipe(duplex=False), ExitStack()
        for end in chain((self._replies, replies), *self._queues.values()):
            self._pipes.enter_context(end)
        self._locks = context.Lock(), context.Lock()
        self._processes: list[Any] = []
        for index in range(size):
            sources = [self._queues[queue][0] for queue in Queue if queue.is_for(index, size)]
            arguments = sources, replies, *self._locks, folder, os.getpid()
            self._processes.append(context.Process(target=_serve, args=arguments, daemon=daemons))

    def start(self) -> None:
        # A daemon, such as a worker of the user's own pool, may start no process that it could leave behind. These end
        # with their parent anyway.
        parent = multiprocessing.current_process()
        was_daemon, parent.daemon = parent.daemon, False
        try:
            for process in self._processes:
                process.start()
        finally:
            parent.daemon = was_daemon

    def send(self, number: int, job: object, queue: Queue) -> None:
        _put(_path(self.folder, number), job)
        self._queues[queue][1].send(number)

    def has_reply(self) -> bool:
        return self._replies.poll()

    def reply(self) -> tuple[int, BaseException | None]:
        """Waits for the number of a job that has ended, and its error if it failed."""
        if self._replies not in wait([self._replies, *(process.sentinel for process in self._processes)]):
            raise QoptError(_CRASHED)
        return self._replies.recv()

    def result(self, number: int) -> Any:
        return _take(_path(self.folder, number))

    def is_alive(self) -> bool:
        return all(process.is_alive() for process in self._processes)

    def stop(self) -> None:
        started = [process for process in self._processes if process.pid]
        for process in started:
            # A forked worker may not have dropped the parent's handler for SIGTERM yet.
            stop = process.kill if self._can_fork else process.terminate
            stop()
        for process in started:
            process.join()
        self._processes.clear()
        self._pipes.close()


def _spawning() -> Any:
    """Unlike the standard library's, it does not run the user's script again."""
    from loky.backend import get_context

    return get_context("loky")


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
    _set_up(parent, folder)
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


def _set_up(parent: int, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides how to stop.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        with suppress(OSError):  # Otherwise a new job wakes the worker on the parent's core, and the parent waits.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gc.freeze()  # A collection would copy every page that is shared with the parent.
    bytes(30 << 20)  # Once it has freed so large a block, glibc keeps smaller ones rather than fault them in again.
    # The runtimes' C++ logs to standard error. Users see only what `runner` quotes of it.
    with TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
    sys.stderr = sys.__stderr__  # A notebook's stream is not that file.
    threading.Thread(target=_end_when_left, args=(parent, folder), daemon=True).start()


def _end_when_left(parent: int, folder: str) -> None:
    missing = 0.0
    while os.getppid() == parent and missing < LINGERING_SECONDS + _WATCH_SECONDS:
        time.sleep(_WATCH_SECONDS)
        missing = 0 if os.path.isdir(folder) else missing + _WATCH_SECONDS
    os._exit(1)
