"""Times whole processes."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
TOOLS, ZOO = SHARED / "tools", SHARED / "zoo"

Command = Sequence[str | Path]


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """Summed over all its processes."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def require_shared() -> None:
    if not TOOLS.is_dir():
        print("skipped: the peers and the zoo are in ../shared, which is absent")
        sys.exit(0)


def usage(command: Command) -> Usage | None:
    """None if the command fails."""
    launcher = [sys.executable, "-S", Path(__file__).with_name("launcher.py")]
    printed = subprocess.run([*launcher, *command], capture_output=True, check=True, errors="replace").stdout
    output, figures = printed.rstrip().rsplit("\n", 1)
    status, seconds, kilobytes = map(float, figures.split())
    return None if status else Usage(seconds, kilobytes / 1024, output)


def in_turn(commands: Sequence[Command], repeats: int) -> list[Usage | None]:
    """The quickest run of each command. They take turns, so that a busy spell of the machine hits all alike."""
    rounds = [[usage(command) for command in commands] for _ in range(repeats)]
    return [min(filter(None, runs), default=None) for runs in zip(*rounds, strict=True)]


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
