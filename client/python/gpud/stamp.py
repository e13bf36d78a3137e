"""A file's size and times, by which a job tells that its input changed while it waited."""

import os
import stat
import time
from typing import NamedTuple

from .errors import InvalidError

_CLOCK_REALTIME_COARSE = 5  # what file times are taken from; Python has no name for it


class Stamp(NamedTuple):
    """Its fields are those of a buffer's `stamp`."""

    size: int
    mtime_ns: int
    ctime_ns: int
    links: int

    def check(self, file: str | int) -> None:
        """For a file that has just been read here."""
        if stamp_of(file) != self:
            raise InvalidError("the file was changed while it was read")

    def await_tick(self) -> None:
        """File times move in ticks of some milliseconds. After this one, every write shows."""
        while time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= self.ctime_ns <= time.time_ns():
            time.sleep(0.001)


def stamp_of(file: str | int) -> Stamp | None:
    """None for anything but a regular file."""
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode):
        return None
    # A time before 1970 wraps around, as it does in the daemon.
    return Stamp(status.st_size, status.st_mtime_ns % 2**64, status.st_ctime_ns, status.st_nlink)
