"""Arrays in memory that the daemon maps too, so that a device copies straight to and from them."""

import fcntl
import math
import mmap
import os
import weakref
from collections.abc import Sequence
from io import FileIO
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _gpud
from .layout import DTYPES, Array, dtype_name, parse_shape


class SharedMemory(mmap.mmap):
    """A sealed memfd, mapped. It lives as long as any array that looks into it."""

    file: FileIO
    closer: _gpud.Finalizer
    address: int
    # For each session that has attached it: its name there, and what detaches it.
    regions: weakref.WeakKeyDictionary[object, tuple[str, _gpud.Finalizer]]


def empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike = float) -> Array:
    """Like numpy.empty(), in shared memory. Jobs use it, and contiguous views of it, in place."""
    sides, known = parse_shape(shape), DTYPES[dtype_name(dtype)]
    size = max(math.prod(sides) * known.itemsize, 1)
    # A memfd is sparse, so a size beyond the machine's would show only as a killed process.
    np.empty(size, np.uint8)

    # With no Python code between the two calls, a Ctrl-C cannot leak the descriptor.
    descriptors = map(os.memfd_create, ["gpud-array"], [os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING])
    file = next(map(FileIO, descriptors, ["r+"]))
    closer = _gpud.Finalizer(file.close, ())
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    memory = SharedMemory(file.fileno(), size)
    array: Array = np.ndarray(sides, known if isinstance(dtype, str) else dtype, memory)
    memory.file, memory.closer, memory.address = file, closer, array.ctypes.data
    memory.regions = weakref.WeakKeyDictionary()
    _gpud.note_shared()
    return array


def memory_of(array: Array) -> SharedMemory | None:
    owner: Any = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, SharedMemory) else None
