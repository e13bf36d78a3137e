"""A progress bar on standard error."""

import math
import sys
import time
from collections.abc import Iterable
from operator import length_hint

_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1


class Progress:
    def __init__(self, jobs: Iterable[object], is_wanted: bool | None) -> None:
        """Unless told either way, it shows on a terminal."""
        self._stream = sys.stderr
        is_terminal = self._stream is not None and self._stream.isatty()
        self._is_shown = is_terminal if is_wanted is None else is_wanted
        self._total = length_hint(jobs)
        self._done = 0
        self._started_at = time.monotonic()
        self._drawn_at = -math.inf
        self._width = 0

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS:
            self._draw()

    def __enter__(self) -> "Progress":
        self._draw()
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("\n")

    def _draw(self, end: str = "") -> None:
        if not self._is_shown:
            return
        self._drawn_at = time.monotonic()
        seconds = self._drawn_at - self._started_at
        line = f"{self._done} jobs, {seconds:.0f} s"
        if self._done <= self._total and self._total:
            bar = "#" * (_WIDTH * self._done // self._total)
            line = f"[{bar:<{_WIDTH}}] {self._done}/{self._total} jobs, {seconds:.0f} s"
            if 0 < self._done < self._total:
                line += f", {seconds * (self._total / self._done - 1):.0f} s left"
        self._width = max(self._width, len(line))
        print("\r" + line.ljust(self._width), end=end, file=self._stream, flush=True)
