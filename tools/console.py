"""How every command starts and ends. This module imports nothing slow, so that it is in charge from the start."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

_USER_CODE_FLAGS = "load", "metric"
_finished_with: list[int] = []


def run(program: str, command: Callable[[], int | None], *, collect_garbage: bool = False) -> NoReturn:
    """Runs a command as the whole process, and exits with its status, or with one message if it fails.

    Call this before importing NumPy or xDSL. IR is all cycles and nearly all alive, so the collector would only
    spend time; a command that drops many modules asks for `collect_garbage`.
    """
    if collect_garbage:
        gc.set_threshold(300_000)
    else:
        gc.disable()
    # Matrices here are small, and starting BLAS's threads is a third of the time that NumPy takes to load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _terminate)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 (the caller closed it)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the locale cannot spell must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    _keep_freed_memory()
    # The first hook to be registered is the last to run.
    atexit.register(_skip_teardown)
    if any(argument.lstrip("-").partition("=")[0] in _USER_CODE_FLAGS for argument in sys.argv[1:]):
        keep_teardown()
    _finished_with.append(status := status_of(program, command))
    sys.exit(status)


def keep_teardown() -> None:
    """Ends the process in Python's usual way, which a user's own code may need, to close its files."""
    atexit.unregister(_skip_teardown)


def _skip_teardown() -> None:
    """Freeing every object, one by one, would take a seventh of a short run."""
    if _finished_with:
        sys.stderr.flush()
        os._exit(_finished_with[0])


def status_of(program: str, command: Callable[[], int | None]) -> int:
    """Runs a command, reports how it failed if it did, and gives its exit status."""
    try:
        try:
            return command() or 0
        finally:
            _flush_output()
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return stop.code or 0
        message = stop.code
    except BrokenPipeError:
        return 128 + 13
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("QOPT_TRACEBACK"):
            raise
        message = _describe(program, error)
    print(message, file=sys.stderr)
    return 1


def _flush_output() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # What a closed pipe or a full disk refused is still buffered, and would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _describe(program: str, error: Exception) -> str:
    from qopt.dialects.errors import QoptError

    if isinstance(error, QoptError):
        diagnostic = error.diagnostic
        return str(diagnostic._replace(place=diagnostic.place or program))
    if isinstance(error, OSError):
        return f"{error.filename or program}: error: {error.strerror or error}"
    if isinstance(error, MemoryError):
        return f"{program}: error: out of memory"
    return f"{program}: internal error: {type(error).__name__}: {error} (QOPT_TRACEBACK=1 shows where)"


def _keep_freed_memory() -> None:
    """Until it has freed a larger one, glibc hands each big block back to the kernel, only to fault it in again."""
    bytes(30 << 20)


def _terminate(number: int, _: object) -> NoReturn:
    """Unwinds, so that a half-written output is removed."""
    raise SystemExit(128 + number)
