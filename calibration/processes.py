"""Work in child processes, so that it uses every core and a crash in a runtime becomes an error."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from qopt.dialects.errors import QoptError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Elsewhere fork is missing or unsafe, and starting a fresh Python costs more than a second core saves.
_CAN_FORK = sys.platform == "linux"
_MOST_WORKERS = 8


def isolated(work: Callable[[], Result]) -> Result:
    """Return `work()`, computed in a child process."""
    return parallel_map(lambda _: work(), [None])[0]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, computed in child processes that see this one's memory as it is now."""
    if not _CAN_FORK:
        return [function(item) for item in items]
    count = min(len(items), len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with ExitStack() as children:
        waits = [children.enter_context(_child(function, items[first::count])) for first in range(count)]
        shares = [wait() for wait in waits]
    return [shares[index % count][index // count] for index in range(len(items))]


@contextmanager
def _child(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Callable[[], list[Result]]]:
    receiver, sender = Pipe(duplex=False)
    pid = os.fork()
    if pid == 0:
        receiver.close()
        _serve(function, items, sender)
    sender.close()

    def wait() -> list[Result]:
        try:
            outcome = receiver.recv()
        except EOFError:
            raise QoptError(
                "the runtime crashed, or ran out of memory, while running the model; "
                "check that the model runs on LiteRT with this data"
            ) from None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    try:
        yield wait
    finally:
        receiver.close()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _serve(function: Callable[[Item], Result], items: Sequence[Item], sender: Connection) -> None:
    try:
        sender.send([function(item) for item in items])
    except QoptError as error:
        _, message, place = error.diagnostic
        sender.send(type(error)(message, None, place))  # The op would drag the whole module along.
    except BaseException as error:
        import traceback

        error.add_note(traceback.format_exc())
        sender.send(error)
    finally:
        os._exit(0)
