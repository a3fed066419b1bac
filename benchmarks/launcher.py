"""Runs a command, and prints its status, its seconds and its kilobytes after the command's own output.

Memory is the greatest sum, over the processes alive at one time, of each one's peak resident size. A child's peak
starts from its parent's, so this imports next to nothing.
"""

import os
import sys
import threading
import time

_POLLING_SECONDS = 0.02


def kilobytes(process: int) -> int:
    """Of a process and its descendants."""
    try:
        with open(f"/proc/{process}/status") as status:
            total = sum(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        for thread in os.listdir(f"/proc/{process}/task"):
            with open(f"/proc/{process}/task/{thread}/children") as children:
                total += sum(kilobytes(int(child)) for child in children.read().split())
    except OSError:  # It has just ended.
        return 0
    return total


def watch(process: int, sums: list[int]) -> None:
    while True:
        sums.append(kilobytes(process))
        time.sleep(_POLLING_SECONDS)


def main() -> None:
    start, sums = time.perf_counter(), []
    process = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
    threading.Thread(target=watch, args=(process, sums), daemon=True).start()
    _, status, resources = os.wait4(process, 0)
    print(f"\n{status} {time.perf_counter() - start} {max([resources.ru_maxrss, *sums])}")


if __name__ == "__main__":
    main()
