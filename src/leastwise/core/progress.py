"""A line on stderr that shows how far long work has got."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

from leastwise.core.threads import checkpoint

_QUIET_SECONDS = 1.0
_WORTH_OF_GUESS = 0.25  # as much as this share of the work, when it has been timed


class Progress:
    """Count finished steps, from any thread. Work that ends within a second prints nothing."""

    def __init__(self, label: str, total: float, shown: bool, pace: float | None = None) -> None:
        """`pace` guesses the seconds of a step, for work whose first steps would mislead."""
        self._pace = pace
        self._label = label
        self.total = total
        self._shown = shown
        self._done, self._width = 0.0, 0
        self._start = time.monotonic()
        self._due = self._start + _QUIET_SECONDS
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)

    def seconds_left(self) -> float:
        guessed = 0.0 if self._pace is None else _WORTH_OF_GUESS * self.total
        spent = time.monotonic() - self._start + guessed * (self._pace or 0.0)
        return (self.total - self._done) * spent / (self._done + guessed)

    def advance(self, steps: float = 1, detail: str = "") -> None:
        checkpoint()
        with self._lock:
            self._done += steps
            now = time.monotonic()
            if not self._shown or now < self._due or not (detail or 0 < self._done < self.total):
                return
            parts = [detail] * bool(detail)
            if 0 < self._done < self.total:
                left = self.seconds_left()
                parts.append(f"{self._done / self.total:.0%}, about {left:.0f} s left")
            line = f"{self._label}: {', '.join(parts)}"
            if sys.stderr.isatty():
                self._width = max(self._width, len(line))
                self._due = now + 0.2
                print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)
            else:
                self._due = now + 5.0
                print(line, file=sys.stderr, flush=True)
