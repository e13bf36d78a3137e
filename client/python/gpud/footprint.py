"""The files and arrays that a job uses, so that no later job reads one too early, or stale.

The daemon orders what it can see: kept buffers, and shared arrays that are used in place.
"""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .contents import as_buffer
from .jobfile.loading import is_path
from .layout import Array
from .shared import locate


class _Use(NamedTuple):
    place: str | Array  # a path is without links
    is_in_place: bool

    def meets(self, other: "_Use") -> bool:
        if isinstance(self.place, str) or isinstance(other.place, str):
            return type(self.place) is type(other.place) and self.place == other.place
        is_ordered = self.is_in_place and other.is_in_place
        return not is_ordered and np.shares_memory(self.place, other.place)


class Footprint:
    def __init__(self, job: Mapping[str, Any], shares_memory: bool = True) -> None:
        """`shares_memory` is whether the daemon is on this machine."""
        self._reads: list[_Use] = []
        self._writes: list[_Use] = []
        buffers = job.get("buffers")
        for buffer in map(as_buffer, buffers.values() if isinstance(buffers, dict) else ()):
            if not isinstance(buffer, dict):
                continue
            for key, uses in ("file", self._reads), ("data", self._reads), ("output", self._writes):
                value = buffer.get(key)
                if isinstance(value, np.ndarray):
                    uses.append(_Use(value, shares_memory and locate(value) is not None))
                elif key != "data" and is_path(value):
                    uses.append(_Use(os.path.realpath(value), False))

    def forget_copied_inputs(self) -> None:
        """Once a job is sent, later ones may change the files and ordinary arrays that it read."""
        self._reads = [use for use in self._reads if use.is_in_place]

    def __bool__(self) -> bool:
        return bool(self._reads or self._writes)

    def needs(self, earlier: "Footprint") -> bool:
        return _meet(self._reads, earlier._writes)

    def must_follow(self, earlier: "Footprint") -> bool:
        return self.needs(earlier) or _meet(self._writes, earlier._writes + earlier._reads)


def _meet(ours: list[_Use], theirs: list[_Use]) -> bool:
    return any(one.meets(other) for one in ours for other in theirs)
