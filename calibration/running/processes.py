"""Work in child processes, so that it uses every core and a crash in a runtime becomes an error."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn, TypeVar

from qopt.dialects.errors import QoptError

Item = TypeVar("Item")
Result = TypeVar("Result")
Ask = Callable[[Any], Any]

# Elsewhere fork is missing or unsafe, and starting a fresh Python costs more than a second core saves.
_CAN_FORK = sys.platform == "linux"
_MOST_WORKERS = 8
_PR_SET_PDEATHSIG = 1
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


class _Question(NamedTuple):
    content: Any


def isolated(work: Callable[[], Result]) -> Result:
    """Return `work()`, computed in a child process."""
    return parallel_map(lambda _: work(), [None])[0]


def both(here: Callable[[], Item], elsewhere: Callable[[], Result]) -> tuple[Item, Result]:
    """Return the results of both, the second computed in a child process while this one computes the first."""
    if not _CAN_FORK:
        return here(), elsewhere()
    with _child(lambda _: elsewhere()) as child:
        return here(), _receive(child)


def consulting(work: Callable[[Ask], Result], answer: Ask) -> Result:
    """Return `work(answer)`, computed in a child process, except that each call of `answer` runs in this one."""
    if not _CAN_FORK:
        return work(answer)
    with _child(work) as child:
        while isinstance(message := _receive(child), _Question):
            reply = answer(message.content)
            with suppress(ConnectionError):  # The next turn reports the crash.
                child.send(reply)
        return message


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, computed in child processes that see this one's memory as it is now."""
    if not _CAN_FORK:
        return [function(item) for item in items]
    count = min(len(items), len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with ExitStack() as stack:
        children = [
            stack.enter_context(_child(lambda _, share=items[first::count]: list(map(function, share))))
            for first in range(count)
        ]
        shares = list(map(_receive, children))
    return [shares[index % count][index // count] for index in range(len(items))]


@contextmanager
def _child(work: Callable[[Ask], object]) -> Iterator[Connection]:
    (ours, theirs), parent, pid = Pipe(), os.getpid(), 0
    # A signal that came just now would unwind the parent's stack in both processes.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        try:
            if not (pid := os.fork()):
                _serve(work, theirs, parent)
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield ours
    finally:
        ours.close()
        if pid:
            with suppress(ProcessLookupError, ChildProcessError):  # The host program may reap children itself.
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _receive(child: Connection) -> Any:
    try:
        message = child.recv()
    except (EOFError, OSError):
        raise QoptError(
            "the runtime crashed, or ran out of memory, while running the model; "
            "check that the model runs on LiteRT with this data"
        ) from None
    if isinstance(message, BaseException):
        raise message
    return message


def _serve(work: Callable[[Ask], object], connection: Connection, parent: int) -> NoReturn:
    """Stop signals stay blocked here: the parent handles them, and however it ends, the kernel ends this process."""

    def ask(content: object) -> object:
        connection.send(_Question(content))
        return connection.recv()

    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            connection.send(work(ask))
    except QoptError as error:
        _, message, place = error.diagnostic
        connection.send(type(error)(message, None, place))  # The op would drag the whole module along.
    except BaseException as error:
        import traceback

        error.add_note(traceback.format_exc())
        connection.send(error)
    finally:
        os._exit(0)
