"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
TOOLS, ZOO = SHARED / "tools", SHARED / "zoo"

Command = Sequence[str | Path]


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
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, resources = os.wait4(process.pid, 0)
    process.returncode = status
    return None if status else Usage(time.perf_counter() - start, resources.ru_maxrss / 1024)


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
