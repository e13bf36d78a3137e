"""Runs CUDA and Vulkan kernels on NumPy arrays and on tensors, through the gpud daemon.

with gpud.private() as gpu:
    add = gpu.kernel("add.cu")
    c = add(gpud.out_like(a), a, b, grid=1, block=5)
"""

from . import _gpud, hooks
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
from .kept import Kept
from .kernel import Kernel
from .loading import load
from .result import Result
from .shared import empty

_gpud.bind(hooks)

__version__ = _gpud.version()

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
