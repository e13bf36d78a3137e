"""The files, arrays and kept buffers that a job uses, so that no later job reads one too early,
or stale. The daemon orders what it uses in place; the rest is copied here, and ordered here.
"""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .contents import as_buffer
from .errors import Error
from .jobfile.loading import is_path
from .kept import Kept
from .layout import Array
from .shared import locate

# After these the daemon knows whether a kept buffer was written, and has acted on it.
_KINDS_AFTER_PLANNING = ("mismatch", "fault", "timeout", "cancelled")


class _Use(NamedTuple):
    place: tuple[str, str] | Array  # ("file", its real path), ("kept", its name), or memory
    is_in_place: bool

    def overlaps(self, other: "_Use") -> bool:
        if isinstance(self.place, tuple) or isinstance(other.place, tuple):
            return type(self.place) is type(other.place) and self.place == other.place
        return np.shares_memory(self.place, other.place)


class Footprint:
    def __init__(self, job: Mapping[str, Any], is_local: bool = True) -> None:
        """`is_local` is whether the daemon is on this machine, and so can use shared arrays."""
        self._is_local = is_local
        self._reads: list[_Use] = []
        self._writes: list[_Use] = []
        self._may_write: list[_Use] = []
        buffers = job.get("buffers")
        for buffer in map(as_buffer, buffers.values() if isinstance(buffers, dict) else ()):
            if isinstance(buffer, dict):
                self._add(buffer, has_steps=bool(job.get("steps")))
        self._has_copies = not all(use.is_in_place for use in self._reads + self._writes)

    def __bool__(self) -> bool:
        return bool(self._reads or self._writes)

    def forget_copied_inputs(self) -> None:
        """Once a job is sent, later ones may change the files and ordinary arrays that it read."""
        self._reads = [use for use in self._reads if use.is_in_place]

    def must_wait_for(self, earlier: "Footprint") -> bool:
        if not self._has_copies and not earlier._has_copies:
            return False
        pairs = (self._reads + self._writes, earlier._writes), (self._writes, earlier._reads)
        return any(
            not (one.is_in_place and other.is_in_place) and one.overlaps(other)
            for ours, theirs in pairs
            for one in ours
            for other in theirs
        )

    def is_spoiled_by(self, earlier: "Footprint", error: Error) -> bool:
        unsure = [] if error.kind in _KINDS_AFTER_PLANNING else earlier._may_write
        return any(one.overlaps(other) for one in self._reads for other in earlier._writes + unsure)

    def _add(self, buffer: dict[str, Any], has_steps: bool) -> None:
        for key, uses in ("file", self._reads), ("data", self._reads), ("output", self._writes):
            value = buffer.get(key)
            if isinstance(value, np.ndarray):
                uses.append(_Use(value, self._is_local and locate(value) is not None))
            elif key != "data" and is_path(value):
                uses.append(_Use(("file", os.path.realpath(value)), False))

        source, name = buffer.get("from"), buffer.get("keep")
        if isinstance(source, Kept | str):
            use = _Use(("kept", source if isinstance(source, str) else source.name), True)
            self._reads.append(use)
            if has_steps:
                self._may_write.append(use)
        if isinstance(name, str):
            self._writes.append(_Use(("kept", name), True))
