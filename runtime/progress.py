"""One line on a terminal that says how a long run is getting on."""

import sys
import time

_QUIET_SECONDS, _REFRESH_SECONDS = 0.5, 0.1


class Progress:
    def __init__(self, shown: bool = False) -> None:
        self._shown = shown
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        self._task, self._done, self._total = "", 0, None

    def start(self, task: str, total: int | None = None) -> None:
        """Without a `total`, what is counted is steps of data."""
        self._task, self._done, self._total = task, 0, total
        self.advance(0)

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._shown and time.monotonic() >= self._next_draw:
            state = f"{min(self._done / self._total, 1):.0%}" if self._total else f"{self._done:,} steps"
            print(f"\r\x1b[K{self._task}: {state}", end="", file=sys.stderr, flush=True)
            self._next_draw = time.monotonic() + _REFRESH_SECONDS

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
