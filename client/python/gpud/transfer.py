"""Carries a job's data to the daemon and back: inline if it is small, and else by region."""

import binascii
import math
import os
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from .connection import Message, result_of
from .contents import Contents
from .descriptors import memory_file, read_into, write_array
from .errors import blaming
from .jobfile.inputs import StoredArray
from .jobfile.outputs import OutputFile
from .kept import Kept
from .layout import DTYPES, Array, Layout, is_packed, packed
from .result import Result
from .session import Session, fresh_name
from .shared import locate

# Above this, base64 costs more than attaching a descriptor does.
INLINE_BYTES = 32 * 1024
# A file up to this size is read at once, so that the caller may go on to reuse it.
_COPIED_FILE_BYTES = 2**20
# The daemon takes 128 regions a job. The rest are left for files and shared arrays.
_MAX_OUTPUT_REGIONS = 64


class Transfer:
    """The messages that run one job. It holds descriptors until it is closed."""

    def __init__(
        self, session: Session, contents: Contents, run: Callable[[dict[str, Any]], Result]
    ) -> None:
        self.contents = contents
        self.staged_bytes = 0
        self._session = session
        self._run = run
        self._attachments: list[Message] = []
        self._detachments: list[Message] = []
        self._staging: tuple[FileIO, str] | None = None
        self._landings: dict[str, FileIO] = {}
        self._kept: dict[str, Kept] = {}
        self._borrowed: list[Kept] = []  # so that none is released ahead of the job
        try:
            self._route_buffers()
            self.request = Message("submit", contents.job)
        except BaseException:
            contents.close()
            raise
        self.messages = (*self._attachments, self.request, *self._detachments)

    def finish(self, reply: dict[str, Any]) -> Result:
        if "error" in reply:
            # If a region was refused, that is what explains the job's error.
            for attachment in self._attachments:
                result_of(self._session.connection.wait(attachment))
        result = result_of(reply)
        outputs = {}
        for name, buffer in result["buffers"].items():
            if name in self.contents.outputs:
                outputs[name] = self._receive(name, buffer)
            if "keep" in buffer:
                self._note_kept(name, buffer)
        if self.contents.open_files:
            self.contents.publish()
        return Result(
            outputs,
            self._kept,
            result["job"],
            result["device"],
            result["steps"],
            result["printed"],
            result["log"],
            result["phases_us"],
        )

    def _route_buffers(self) -> None:
        buffers = self.contents.buffers
        for name, data in self.contents.inputs.items():
            buffers[name].update(self._route_input(name, data))
        for name, output in self.contents.outputs.items():
            buffers[name]["output"] = self._route_output(name, output)
        for name, buffer in buffers.items():
            if isinstance(buffer, dict) and ("from" in buffer or "keep" in buffer):
                self._route_kept(name, buffer)

    def _route_input(self, name: str, data: Array | StoredArray) -> dict[str, Any]:
        if isinstance(data, StoredArray):
            if os.fstat(data.file.fileno()).st_size > _COPIED_FILE_BYTES:
                return self._route_file(name, data)
            data = self.contents.read_input(name, data)
        if place := self._in_shared_memory(data):
            return place
        if data.nbytes <= INLINE_BYTES:
            return {"base64": binascii.b2a_base64(packed(data).tobytes(), newline=False).decode()}

        if not self._staging:
            file = self._new_memory("gpud-inputs")
            self._staging = file, self._attach(file)
        file, region = self._staging
        offset = self.staged_bytes
        write_array(file, data, offset)
        self.staged_bytes += data.nbytes
        return {"region": region, "byte_offset": offset}

    def _route_file(self, name: str, data: StoredArray) -> dict[str, Any]:
        place: dict[str, Any] = {"region": self._attach(data.file), "byte_offset": data.offset}
        if stamp := self.contents.stamps.get(name):
            stamp.await_tick()
            place["stamp"] = stamp._asdict()
        return place

    def _route_output(self, name: str, output: Array | OutputFile | None) -> dict[str, Any]:
        if isinstance(output, OutputFile) and not output.is_image:
            region = self._attach(output.file)
            return {"region": region, "byte_offset": output.offset, "grow": True}
        if isinstance(output, np.ndarray) and (place := self._in_shared_memory(output)):
            return place
        if _is_small(self.contents.job, name) or len(self._landings) >= _MAX_OUTPUT_REGIONS:
            return {"base64": True}
        self._landings[name] = self._new_memory("gpud-output")
        return {"region": self._attach(self._landings[name]), "grow": True}

    def _route_kept(self, name: str, buffer: dict[str, Any]) -> None:
        source = buffer.get("from")
        if isinstance(source, Kept):
            with blaming(f"buffers.{name}.from"):
                buffer["from"] = source.name_in(self._session)
            self._borrowed.append(source)
        if buffer.get("keep") is True:
            self._kept[name] = Kept(self._session, self._run)
            buffer["keep"] = self._kept[name].name
        elif buffer.get("keep") is False:
            del buffer["keep"]

    def _in_shared_memory(self, array: Array) -> dict[str, Any] | None:
        place = locate(array)
        if place is None:
            return None
        return {"region": self._session.region_of(place[0]), "byte_offset": place[1]}

    def _new_memory(self, name: str) -> FileIO:
        file = memory_file(name)
        self.contents.open_files.append(file)
        return file

    def _attach(self, file: FileIO) -> str:
        """For this job alone."""
        params = {"region": fresh_name("data")}
        self._attachments.append(Message("attach", params, file))
        self._detachments.append(Message("detach", params, answered=False))
        return params["region"]

    def _receive(self, name: str, buffer: dict[str, Any]) -> Array | Path:
        output = self.contents.outputs[name]
        dtype, shape = DTYPES[buffer["dtype"]], buffer["shape"]
        if "base64" in buffer:
            data = bytearray(binascii.a2b_base64(buffer["base64"]))
            return self.contents.deliver(name, np.ndarray(shape, dtype, data))
        if landing := self._landings.get(name):
            if isinstance(output, np.ndarray) and is_packed(output):
                return read_into(landing, output, 0)
            return self.contents.deliver(name, read_into(landing, np.empty(shape, dtype), 0))

        # The daemon has written it in place.
        if isinstance(output, OutputFile):
            with self.contents.blaming_output(name, output):
                output.complete(Layout(buffer["dtype"], tuple(shape)))
            return Path(output.path)
        assert output is not None
        return output

    def _note_kept(self, name: str, buffer: dict[str, Any]) -> None:
        if name not in self._kept:
            self._kept[name] = Kept(self._session, self._run, buffer["keep"])
        self._kept[name].dtype, self._kept[name].shape = buffer["dtype"], tuple(buffer["shape"])


def _is_small(job: dict[str, Any], name: str) -> bool:
    widest_element = 8
    try:
        return _most_elements(job, name) * widest_element <= INLINE_BYTES
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return False  # the job is wrong, or uses a kept buffer by name


def _most_elements(job: dict[str, Any], name: str) -> float:
    buffer = job["buffers"][name]
    if "shape" in buffer:
        shape = buffer["shape"]
    elif "like" in buffer:
        return _most_elements(job, buffer["like"])
    elif "from" in buffer:
        shape = buffer["from"].shape
    elif "data" in buffer:
        shape = np.shape(buffer["data"])
    else:
        step = [step for step in job["steps"] if step.get("out") == name][0]
        if step["op"].lower() not in ("matmul", "mipmap") and step.get("axis") is None:
            return 1
        return math.prod(_most_elements(job, argument) for argument in step["args"])
    # An empty side counts as 1, since an op may reduce it away.
    sides = shape if isinstance(shape, list | tuple) else [shape]
    return math.prod([float(side) or 1 for side in sides])
