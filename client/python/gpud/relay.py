"""Stands in for a daemon, and has a cluster's workers run the jobs.

So libgpud reads, writes and orders a cluster's files and arrays as it does any others. A job
travels with its inputs and comes back with its outputs, so it can be run again anywhere, and its
outputs are written once.
"""

import base64
import functools
import os
import select
import socket
import time
from collections import deque
from io import FileIO
from typing import Any

import numpy as np

from . import _gpud
from .errors import Error, InternalError, InvalidError, UnsupportedError, blaming
from .layout import DTYPES, NAMES, Array
from .loading import parse
from .result import Result
from .workers import Task, Workers, count_gpus

_READ_BYTES = 2**20
# Ray and the socket cannot be waited for together.
_POLL_SECONDS = 0.002
_SECONDS_BETWEEN_CHECKS = 1


class Relay:
    def __init__(self, stream: socket.socket, workers: Workers) -> None:
        self.failure: Error | None = None  # the last one that was no single job's
        self._stream = stream
        self._workers = workers
        self._received = bytearray()
        self._unsent = bytearray()
        self._passed: deque[FileIO] = deque()
        self._regions: dict[str, FileIO] = {}
        self._tasks: dict[int, Task] = {}
        self._heard_at = time.monotonic()

    def serve(self) -> None:
        """Until the client hangs up."""
        try:
            while self._exchange():
                if self._tasks:
                    self._advance()
        finally:
            self._workers.close()
            self._stream.close()
            for file in (*self._passed, *self._regions.values()):
                file.close()

    def _exchange(self) -> bool:
        poller = select.poll()
        poller.register(self._stream, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        for _, events in poller.poll(0 if self._tasks else None):
            if events & (select.POLLHUP | select.POLLERR):
                return False
            if events & select.POLLOUT:
                del self._unsent[: self._stream.send(self._unsent, socket.MSG_DONTWAIT)]
            if events & select.POLLIN:
                self._receive()
        return True

    def _receive(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self._stream, _READ_BYTES, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self._passed.append(FileIO(descriptor))
        self._received += data
        if b"\n" in data:
            *lines, self._received = self._received.split(b"\n")
            for request in (parse(line.decode()) for line in lines if line):
                try:
                    self._answer(request["id"], request["method"], request.get("params"))
                except Error as error:
                    self._fail(request["id"], error)

    def _answer(self, number: int, method: str, params: Any) -> None:
        if method == "submit":
            self._submit(number, params)
            return
        if method in ("attach", "channel"):
            file = self._passed.popleft()
            if set(params) != {"region"}:
                file.close()
                raise UnsupportedError("a cluster takes only arrays in host memory")
            self._regions[params["region"]] = file
        elif method == "detach":
            self._regions.pop(params["region"]).close()
        elif method == "cancel" and (task := self._tasks.get(params["request"])):
            self._workers.cancel(task)
        self._reply(number, result={})

    def _submit(self, number: int, job: dict[str, Any]) -> None:
        places: dict[str, tuple[FileIO, int] | None] = {}
        buffers = job.get("buffers")
        for name, buffer in buffers.items() if isinstance(buffers, dict) else ():
            if not isinstance(buffer, dict):
                continue
            with blaming(f"buffers.{name}"):
                if "from" in buffer or "keep" in buffer:
                    raise InvalidError("a job that may run anywhere cannot keep buffers")
                if "region" in buffer:
                    buffer["data"] = self._read(buffer)
                if isinstance(output := buffer.get("output"), dict):
                    places[name] = self._reopen(output) if "region" in output else None
                    buffer["output"] = True
        self._tasks[number] = self._workers.start(job, functools.partial(self._end, number, places))

    def _find(self, place: dict[str, Any]) -> tuple[int, int]:
        if not (file := self._regions.get(place.pop("region"))):
            raise InvalidError("a job that may run anywhere has no regions")
        return file.fileno(), place.pop("byte_offset", 0)

    def _reopen(self, place: dict[str, Any]) -> tuple[FileIO, int]:
        """The region is detached before the job ends."""
        descriptor, offset = self._find(place)
        return FileIO(os.dup(descriptor), "w"), offset

    def _read(self, buffer: dict[str, Any]) -> Array:
        descriptor, offset = self._find(buffer)
        try:
            array = np.empty(buffer["shape"], DTYPES[_gpud.spell_dtype(buffer["dtype"]) or ""])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InvalidError("its dtype or its shape is wrong") from None
        rest = _bytes_of(array)
        while rest and (count := os.preadv(descriptor, [rest], offset + array.nbytes - len(rest))):
            rest = rest[count:]
        stamp = buffer.pop("stamp", None)
        if rest or (stamp and int(stamp["mtime_ns"]) != os.fstat(descriptor).st_mtime_ns % 2**64):
            raise InvalidError("the file was changed while it was read")
        return array

    def _advance(self) -> None:
        try:
            if self._workers.step(_POLL_SECONDS):
                self._heard_at = time.monotonic()
            elif time.monotonic() - self._heard_at > _SECONDS_BETWEEN_CHECKS:
                self._heard_at = time.monotonic()
                count_gpus()
        except Error as error:
            self.failure = error
            for task in list(self._tasks.values()):
                task.end(error)

    def _end(
        self, number: int, places: dict[str, tuple[FileIO, int] | None], outcome: Result | Error
    ) -> None:
        del self._tasks[number]
        try:
            if isinstance(outcome, Error):
                self._fail(number, outcome)
                return
            buffers = {name: _deliver(outcome.outputs[name], places[name]) for name in places}
            self._reply(number, result=outcome.details | {"buffers": buffers})
        except OSError as error:
            self._fail(number, InternalError(f"cannot write an output: {error.strerror}"))
        finally:
            for place in filter(None, places.values()):
                place[0].close()

    def _fail(self, number: int, error: Error) -> None:
        self._reply(number, error={"message": error.message, "data": error.data})

    def _reply(self, number: int, **members: Any) -> None:
        self._unsent += _gpud.to_json({"id": number, **members}) + b"\n"


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _deliver(array: Array, place: tuple[FileIO, int] | None) -> dict[str, Any]:
    buffer: dict[str, Any] = {"dtype": NAMES[array.dtype], "shape": array.shape}
    rest = _bytes_of(array)
    if not place:
        return buffer | {"base64": base64.b64encode(rest).decode()}
    while rest:
        rest = rest[os.pwrite(place[0].fileno(), rest, place[1] + array.nbytes - len(rest)) :]
    return buffer
