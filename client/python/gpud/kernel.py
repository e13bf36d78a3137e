"""A kernel that is called like a function."""

import json
from functools import cached_property
from pathlib import PurePath
from typing import Any

from . import _gpud

JOB_KEYS = frozenset(
    ("device", "timeout", "label", "guard", "isolate", "heap_bytes", "stack_bytes")
)


class Kernel(_gpud.Kernel):
    """Holds the code as it was when the kernel was made. The daemon compiles it on first use.

    A call runs it, and returns its output, or a tuple of several, or None.
    """

    _name: str
    _code: _gpud.Code

    def __new__(cls, client: object, keys: dict[str, Any]) -> "Kernel":
        code = _gpud.Code(_gpud.to_json({key: keys[key] for key in keys if key not in JOB_KEYS}))
        # The name is also a CUDA kernel's default entry.
        file = PurePath(keys.get("file", ""))
        name = file.stem if file.stem.isidentifier() and file.stem.isascii() else "kernel"
        language = str(keys.get("language", file.suffix[1:])).lower()
        needs_types = language in ("ptx", "cubin", "fatbin")
        model = {"kernels": {name: {"code": code}}, "buffers": {}, "steps": []}
        model.update((key, keys[key]) for key in keys if key in JOB_KEYS)
        kernel = super().__new__(cls, client, name, model, JOB_KEYS, needs_types)
        kernel._name, kernel._code = name, code
        return kernel

    def job(self, *args: Any, **launch: Any) -> dict[str, Any]:
        """The job that a call runs. Its buffers are named by position: arg0, arg1 and so on."""
        job = self._job(*args, **launch)
        job["kernels"] = {self._name: self._keys}
        return job

    def __reduce__(self) -> Any:
        raise TypeError("a client and its kernels cannot be pickled; connect in each process")

    @cached_property
    def _keys(self) -> dict[str, Any]:
        return dict(json.loads(self._code.json()))
