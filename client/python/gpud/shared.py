"""Arrays in memory that the daemon maps too, so that a device copies straight to and from them."""

import fcntl
import mmap
import weakref
from collections.abc import Sequence
from io import FileIO
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from .descriptors import memory_file
from .layout import DTYPES, Array, Layout, dtype_name, is_packed, parse_shape


class SharedMemory(mmap.mmap):
    """A sealed memfd, mapped. It lives as long as any array that looks into it."""

    file: FileIO
    address: int

    def fileno(self) -> int:
        return self.file.fileno()


def empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike = float) -> Array:
    """Like numpy.empty(), in shared memory. Jobs use it, and contiguous views of it, in place."""
    layout = Layout(dtype_name(dtype), parse_shape(shape))
    size = max(layout.nbytes, 1)
    # A memfd is sparse, so a size beyond the machine's would show only as a killed process.
    np.empty(size, np.uint8)

    file = memory_file("gpud-array")
    try:
        file.truncate(size)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        memory = SharedMemory(file.fileno(), size)
    except BaseException:
        file.close()
        raise
    weakref.finalize(memory, file.close).atexit = False
    array: Array = np.ndarray(
        layout.shape, DTYPES[layout.dtype] if isinstance(dtype, str) else dtype, memory
    )
    memory.file, memory.address = file, array.ctypes.data
    return array


def locate(array: Array) -> tuple[SharedMemory, int] | None:
    """The shared memory and the offset at which a job can use an array in place."""
    owner: Any = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, SharedMemory) and array.size and is_packed(array):
        return owner, array.ctypes.data - owner.address
    return None
