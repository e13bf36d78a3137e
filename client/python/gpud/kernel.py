"""A kernel that is called like a function."""

import sys
import warnings
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import numpy as np

from .arguments import Buffer
from .errors import InvalidError, printable
from .jobfile.kernels import resolve_kernel
from .kept import Kept
from .layout import dtype_name
from .result import Result

_JOB_KEYS = frozenset(("device", "timeout", "label", "guard", "isolate"))


class Kernel:
    """Holds the code as it was when the kernel was made. The daemon compiles it on first use."""

    def __init__(self, run: Callable[[dict[str, Any]], Result], keys: dict[str, Any]) -> None:
        self._run = run
        self._job_keys = {key: keys[key] for key in keys if key in _JOB_KEYS}
        self._code = resolve_kernel({key: keys[key] for key in keys if key not in _JOB_KEYS}, "")
        # The name is also a CUDA kernel's default entry.
        stem = PurePath(keys.get("file", "")).stem
        self._name = stem if stem.isidentifier() and stem.isascii() else "kernel"
        self._has_types = str(self._code.get("language")).lower() not in ("ptx", "cubin")

    def __call__(self, *args: Any, **launch: Any) -> Any:
        """Runs the kernel. Returns its output, or a tuple of several, or None."""
        job = self.job(*args, **launch)
        if "time" in launch:
            raise InvalidError("a call returns no timings; use run(kernel.job(...)).steps")
        buffers = job["buffers"]
        if buffers and not any(map(_has_effect, buffers.values())):
            raise InvalidError(
                "nothing that the kernel writes would come back; mark its outputs "
                "with gpud.out(), out_like(), into() or inout()"
            )

        result = self._run(job)
        if result.log:
            warnings.warn(printable(result.log), stacklevel=2)
        if result.printed:
            sys.stdout.write(printable(result.printed))
        values = [
            result[name] if name in result.outputs else result.kept[name]
            for name in buffers
            if name in result.outputs or name in result.kept
        ]
        return values[0] if len(values) == 1 else tuple(values) or None

    def job(self, *args: Any, **launch: Any) -> dict[str, Any]:
        """The job that a call runs. Its buffers are named by position: arg0, arg1 and so on."""
        buffers: dict[str, Any] = {}
        step = {
            "kernel": self._name,
            "args": [
                _argument(value, f"arg{index}", buffers, not self._has_types)
                for index, value in enumerate(args)
            ],
        }
        job = {"kernels": {self._name: self._code}, "buffers": buffers, "steps": [step]}
        job.update(self._job_keys)
        for key, value in launch.items():
            (job if key in _JOB_KEYS else step)[key] = value
        return job


def _has_effect(buffer: Any) -> bool:
    if isinstance(buffer, dict):
        return "output" in buffer or "keep" in buffer or "from" in buffer
    return isinstance(buffer, Kept)


def _argument(value: Any, name: str, buffers: dict[str, Any], needs_type: bool) -> Any:
    """Moves the buffers within a value to `buffers`, and leaves their names."""
    if isinstance(value, np.generic):
        return {dtype_name(value.dtype): value} if needs_type else value
    if isinstance(value, Buffer):
        name = next((known for known, buffer in buffers.items() if buffer is value), name)
    if isinstance(value, Buffer) or hasattr(value, "__array__"):
        buffers[name] = value
        return name
    if isinstance(value, list | tuple):
        return [
            _argument(item, f"{name}_{index}", buffers, needs_type)
            for index, item in enumerate(value)
        ]
    if isinstance(value, dict) and "struct" in value:
        return value | {"struct": _argument(value["struct"], name, buffers, True)}
    if isinstance(value, dict) and "buffer" in value:
        return value | {"buffer": _argument(value["buffer"], name, buffers, False)}
    return value
