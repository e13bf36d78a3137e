"""Where a job's data comes from and goes to, on this side of the socket."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InvalidError, blaming
from .jobfile.draft import sync_folders
from .jobfile.inputs import StoredArray, open_input
from .jobfile.kernels import resolve_kernel
from .jobfile.loading import is_path
from .jobfile.outputs import OutputFile
from .kept import Kept
from .layout import NAMES, Array, adopt, bytes_of, is_packed, layout_of, packed
from .stamp import Stamp, stamp_of

_OTHER_SOURCES = ("base64", "fill", "random", "region", "byte_offset", "stamp", "from")
_INLINE_OUTPUTS: tuple[dict[str, bool], ...] = ({}, {"base64": True}, {"base64": False})


def as_buffer(value: Any) -> Any:
    """Spells out an array or a kept buffer as a buffer's keys, in a dictionary of its own."""
    if isinstance(value, np.ndarray):
        return {"data": value}
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, Kept):
        return {"from": value}
    return {"data": np.asanyarray(value)} if hasattr(value, "__array__") else value


class Contents:
    """A job with its kernels read, its files open, and its arrays set apart from its JSON.

    Whatever else is wrong with the job is left for the daemon to name.
    """

    def __init__(self, job: Mapping[str, Any]) -> None:
        self.job = dict(job)
        self.buffers: dict[str, Any] = {}
        self.inputs: dict[str, Array | StoredArray] = {}
        self.stamps: dict[str, Stamp] = {}  # of the inputs that are still in their files
        self.outputs: dict[str, Array | OutputFile | None] = {}  # None stands for a new array
        self.open_files: list[FileIO | OutputFile] = []
        kernels, buffers = job.get("kernels"), job.get("buffers")
        if isinstance(kernels, dict):
            self.job["kernels"] = {
                name: resolve_kernel(kernel, f"kernels.{name}") for name, kernel in kernels.items()
            }
        if isinstance(buffers, dict):
            self.buffers = {name: as_buffer(buffer) for name, buffer in buffers.items()}
            self.job["buffers"] = self.buffers
            try:
                self._take_buffers()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        while self.open_files:
            self.open_files.pop().close()
        self.inputs.clear()
        self.outputs.clear()

    def read_input(self, name: str, data: StoredArray) -> Array:
        with blaming(f"buffers.{name}.file"):
            array = data.read()
            if stamp := self.stamps.get(name):
                stamp.check(data.file.fileno())
        return array

    def deliver(self, name: str, array: Array) -> Array | Path:
        """Puts an output where the job wants it. Files appear only with publish()."""
        output = self.outputs[name]
        if output is None:
            return array
        if isinstance(output, OutputFile):
            with self.blaming_output(name, output):
                output.write(array)
            return Path(output.path)
        if is_packed(output):
            bytes_of(output)[:] = bytes_of(packed(array))
        else:
            native = output.dtype.newbyteorder("=")
            np.asarray(output)[...] = array.view(native).reshape(output.shape)
        return output

    def publish(self) -> None:
        for name, output in self.outputs.items():
            if isinstance(output, OutputFile):
                with self.blaming_output(name, output):
                    output.publish()
        sync_folders(file for file in self.open_files if isinstance(file, OutputFile))

    @staticmethod
    def blaming_output(name: str, output: OutputFile) -> AbstractContextManager[None]:
        return blaming(f"buffers.{name}.output", output.path)

    def _take_buffers(self) -> None:
        buffers = [item for item in self.buffers.items() if isinstance(item[1], dict)]
        # Those with a `like` come second, as it may name one whose data has yet to be seen.
        for has_like in (False, True):
            for name, buffer in buffers:
                if ("like" in buffer) != has_like:
                    continue
                if "file" in buffer:
                    self._take_file(name, buffer)
                elif isinstance(buffer.get("data"), np.ndarray):
                    self._take_array(name, buffer)
        for name, buffer in buffers:
            if "output" in buffer:
                self._take_output(name, buffer)

    def _take_file(self, name: str, buffer: dict[str, Any]) -> None:
        path = buffer.pop("file")
        with blaming(f"buffers.{name}.file"):
            _check_sole_source(buffer, "file", ("data", *_OTHER_SOURCES))
            if not is_path(path):
                raise InvalidError("expected a file's path")
        with blaming(f"buffers.{name}.file", os.fspath(path)):
            stamp = stamp_of(os.fspath(path))
            data = self.inputs[name] = open_input(os.fspath(path), self.buffers, buffer)
            if isinstance(data, StoredArray):
                self.open_files.append(data.file)
                if stamp:
                    self.stamps[name] = stamp
            elif stamp:
                stamp.check(os.fspath(path))
            layout = data.layout if isinstance(data, StoredArray) else layout_of(data)
            adopt(self.buffers, buffer, layout)

    def _take_array(self, name: str, buffer: dict[str, Any]) -> None:
        array = self.inputs[name] = buffer.pop("data")
        if not buffer and type(array) is np.ndarray and array.dtype in NAMES:  # nothing to check
            buffer["dtype"], buffer["shape"] = NAMES[array.dtype], array.shape
            return
        with blaming(f"buffers.{name}"):
            _check_sole_source(buffer, "data", _OTHER_SOURCES)
            adopt(self.buffers, buffer, layout_of(array))

    def _take_output(self, name: str, buffer: dict[str, Any]) -> None:
        output = buffer["output"]
        if output is True or (isinstance(output, dict) and output in _INLINE_OUTPUTS):
            self.outputs[name] = None
        elif isinstance(output, np.ndarray):
            with blaming(f"buffers.{name}.output"):
                if not output.flags.writeable:
                    raise InvalidError("the array is read-only")
                adopt(self.buffers, buffer, layout_of(output))
                self._claim(name, output)
        elif isinstance(output, str | os.PathLike):
            with blaming(f"buffers.{name}.output", os.fspath(output)):
                self.open_files.append(file := OutputFile(os.fspath(output)))
                self._claim(name, file)

    def _claim(self, name: str, output: Array | OutputFile) -> None:
        for other, taken in self.outputs.items():
            if isinstance(output, OutputFile):
                clashes = isinstance(taken, OutputFile) and taken.place == output.place
            else:
                clashes = isinstance(taken, np.ndarray) and np.shares_memory(taken, output)
            if clashes:
                raise InvalidError(f'"{other}" is written there too')
        self.outputs[name] = output


def _check_sole_source(buffer: dict[str, Any], key: str, others: tuple[str, ...]) -> None:
    for other in others:
        if other in buffer:
            raise InvalidError(f"give `{key}` or `{other}`, not both")
