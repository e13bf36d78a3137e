"""Runs CUDA and Vulkan kernels on NumPy arrays, through the gpud daemon.

with gpud.private() as gpu:
    add = gpu.kernel("add.cu")
    c = add(gpud.out_like(a), a, b, grid=1, block=5)
"""

from .arguments import Buffer, inout, into, out, out_like
from .client import Client, connect, private
from .errors import (
    BusyError,
    CancelledError,
    CompileError,
    DeniedError,
    Error,
    FaultError,
    InternalError,
    InvalidError,
    JobTimeoutError,
    LimitError,
    LostError,
    MismatchError,
    NoDaemonError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from .future import Future
from .jobfile.loading import load
from .kept import Kept
from .kernel import Kernel
from .result import Result
from .shared import empty

__all__ = [
    "Buffer",
    "BusyError",
    "CancelledError",
    "Client",
    "CompileError",
    "DeniedError",
    "Error",
    "FaultError",
    "Future",
    "InternalError",
    "InvalidError",
    "JobTimeoutError",
    "Kept",
    "Kernel",
    "LimitError",
    "LostError",
    "MismatchError",
    "NoDaemonError",
    "NoDeviceError",
    "OutOfMemoryError",
    "Result",
    "UnsupportedError",
    "connect",
    "empty",
    "inout",
    "into",
    "load",
    "out",
    "out_like",
    "private",
]
