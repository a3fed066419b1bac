"""Times whole processes."""

import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
TOOLS, ZOO = SHARED / "tools", SHARED / "zoo"

Command = Sequence[str | Path]

# A child's peak memory starts from its parent's, so commands are started by a process that has next to none.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
start = time.perf_counter()
_, status, resources = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(status, time.perf_counter() - start, resources.ru_maxrss)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def require_shared() -> None:
    if not TOOLS.is_dir():
        print("skipped: the peers and the zoo are in ../shared, which is absent")
        sys.exit(0)


def usage(command: Command) -> Usage | None:
    """None if the command fails."""
    launched = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *command], capture_output=True, check=True)
    status, seconds, kilobytes = map(float, launched.stdout.split())
    return None if status else Usage(seconds, kilobytes / 1024)


def in_turn(commands: Sequence[Command], repeats: int) -> list[Usage | None]:
    """The median usage of each command. They take turns, so that a busy spell of the machine hits all alike."""
    rounds = [[usage(command) for command in commands] for _ in range(repeats)]
    runs = [[run for run in column if run] for column in zip(*rounds, strict=True)]
    return [Usage(*map(statistics.median, zip(*column, strict=True))) if column else None for column in runs]


def call_seconds(statement: str) -> float:
    """The time that a statement takes the second time that it runs in a new Python, with `qopt.api` as `api`."""
    script = f"import time\nfrom qopt import api\n{statement}\nt = time.perf_counter()\n{statement}\n"
    script += "print(time.perf_counter() - t)"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()[-1])


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
