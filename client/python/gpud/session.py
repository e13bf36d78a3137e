"""One process's connection to a daemon, with what is under way on it."""

import itertools
import json
import sys
import threading
import traceback
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from . import _gpud
from .arrays import Like, View, is_array, view_of
from .errors import Error, InvalidError, blaming, failure
from .future import Future, Watcher
from .indexing import whole
from .kept import Handle, Kept
from .queued import Queue, abandon, show_text
from .result import Result
from .shared import SharedMemory, memory_of

_numbers = itertools.count(1)


class Session:
    """It ends with the last client, future or kept buffer that uses it, or with the program."""

    def __init__(self, connection: _gpud.Connection, shares_memory: bool) -> None:
        self.connection = connection
        self.has_kept = False  # any buffer, at any time
        self._queue = Queue()
        self._watcher = Watcher()
        self._shares_memory = shares_memory
        self._attaching = threading.Lock()

        # The extension uses these four, and the methods that say so.
        self.queued, self.collect_queued = self._queue.calls, self._queue.collect
        self.failed, self.finish_queued = self._queue.failed, self._queue.finish

        self._finalizer = weakref.finalize(self, _end, connection, self._queue, self._watcher)
        # Its children exit without running atexit's functions.
        if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
            processes.util.Finalize(None, self._finalizer, exitpriority=0)

    def call(self, method: str, params: bytes | None = None) -> Any:
        connection = self.connection
        return self._result_in(
            connection.call(method, params) if params else connection.call(method)
        )

    def run(self, job: dict[str, Any], settings: tuple[bytes, ...] = ()) -> _gpud.Ticket:
        ticket = _gpud.run(self, job, settings)
        if ticket.has_failed:
            raise self.report(ticket)
        return ticket

    def run_together(self, *jobs: dict[str, Any]) -> None:
        """No other thread's job comes between these."""
        self._queue.finish()
        tickets = _gpud.start_together(self, jobs)
        try:
            for ticket in tickets:
                ticket.wait()
                if ticket.has_failed:
                    raise failure(ticket.reply, self.connection.failure)
        finally:
            abandon(tickets)

    def submit(self, job: dict[str, Any], settings: tuple[bytes, ...]) -> Future:
        ticket = _gpud.start(self, job, settings)
        if ticket.was_refused:
            raise self.report(ticket)
        future = Future(ticket, self.conclude, self._watcher)
        self._watcher.add(future)
        return future

    def report(self, ticket: _gpud.Ticket) -> Error:
        """The error of a job that has failed, for the caller to see."""
        ticket.acknowledge()
        return failure(ticket.reply, self.connection.failure)

    def conclude(self, ticket: _gpud.Ticket) -> Result:
        """The result of a job that is done."""
        if ticket.has_failed:
            ticket.kept.clear()
            raise failure(ticket.reply, self.connection.failure)
        if ticket.is_plain:
            return Result(ticket.outputs, {}, ticket.reply)
        result = Result({}, {}, ticket.reply)
        for name, buffer in result.details["buffers"].items():
            if "file" in buffer:
                result.outputs[name] = Path(buffer["file"])
            elif ticket.outputs.get(name) is not None:
                result.outputs[name] = ticket.outputs[name]
            if "keep" in buffer:
                self.has_kept = True
                handle = ticket.kept.get(name) or Handle(self, buffer["keep"], True)
                result.kept[name] = Kept(handle, buffer["dtype"], whole(tuple(buffer["shape"])))
        return result

    def wait(self) -> None:
        """Waits for every job, and raises the first failure of a queued call."""
        self._watcher.drain()
        self._queue.finish(True)

    def drain(self) -> None:
        """Also raises the first error of a future that the caller has not seen."""
        self.wait()
        for future in self._watcher.unseen.copy():
            future.result()

    def close(self) -> None:
        self._finalizer.detach()
        if self.connection.is_inherited:
            self.connection.hang_up()
            return
        try:
            self._queue.forget_unfinished()
            _show([], self._queue)
        finally:
            self.connection.hang_up()
        self._watcher.drain()
        self._watcher.unseen.clear()

    def finish_call(self, ticket: _gpud.Ticket) -> Any:
        """For the extension: what a kernel's call returns."""
        if ticket.has_failed:
            raise self.report(ticket)
        if ticket.has_text:
            show_text(ticket.reply, 2)
        result = self.conclude(ticket)
        values = [
            result[name] if name in result.outputs else result.kept[name]
            for name in ticket.outputs
            if name in result.outputs or name in result.kept
        ]
        return values[0] if len(values) == 1 else tuple(values) or None

    def spell(self, name: str, buffer: Any, kept: dict[str, Handle]) -> Any:
        """For the extension: a buffer in the keys that libgpud knows."""
        if not isinstance(buffer, dict | Kept):
            return (
                {"data": buffer} if is_array(buffer) or isinstance(buffer, np.generic) else buffer
            )
        keys = dict(buffer) if isinstance(buffer, dict) else {"from": buffer}
        if isinstance(source := keys.get("from"), Kept):
            with blaming(f"buffers.{name}.from"):
                spelt = source.spell(self)
            if "like" in keys and "byte_offset" not in spelt:
                spelt = {}
            keys = spelt | keys | {"from": source.name}
        if keys.get("keep") is True:
            self.has_kept = True
            kept[name] = Handle(self, f"kept buffer #{next(_numbers)}", False)
            keys["keep"] = kept[name].name
        elif keys.get("keep") is False:
            del keys["keep"]
        return keys

    def view(self, name: str, value: Any, is_output: bool) -> View | None:
        """For the extension: a buffer's `data` or `output`, if that is an array."""
        if not isinstance(value, Like) and not is_array(value):
            return None
        with blaming(f"buffers.{name}.output" if is_output else f"buffers.{name}"):
            if is_output and isinstance(value, Kept):
                raise InvalidError(
                    "a kept buffer is no array to write into; assign to a slice of it"
                )
            view = view_of(value.fetch() if isinstance(value, Kept) else value, is_output)
        may_be_shared = self._shares_memory and isinstance(view.owner, np.ndarray)
        if not may_be_shared or (memory := memory_of(view.owner)) is None:
            return view
        region = self._region_of(memory)
        return view._replace(region=region, byte_offset=view.address - memory.address)

    def _result_in(self, reply: str) -> Any:
        parsed = json.loads(reply)
        if "error" in parsed:
            raise failure(reply, self.connection.failure)
        return parsed["result"]

    def _region_of(self, memory: SharedMemory) -> str:
        """Attaches the memory when it is first used, and detaches it when it is freed."""
        with self._attaching:
            if self not in memory.regions:
                region = f"shared array #{next(_numbers)}"
                params = _gpud.to_json({"region": region})
                detacher = _gpud.Finalizer(self.connection.notify, ("detach", params))
                self._result_in(self.connection.attach(region, memory.file.fileno()))
                memory.regions[self] = region, detacher
            return memory.regions[self][0]


def _end(connection: _gpud.Connection, queue: Queue, watcher: Watcher) -> None:
    if connection.is_inherited:
        return
    try:
        # At a prompt, the last exception may be long past.
        last = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        if isinstance(last, KeyboardInterrupt):
            return
        watcher.drain()
        watcher.await_callbacks()
        _show([future.exception() for future in watcher.unseen.copy()], queue)
    finally:
        connection.hang_up()


def _show(errors: list[BaseException | None], queue: Queue) -> None:
    """Nobody is left to raise these to, nor the failures of the queued calls."""
    try:
        queue.finish(True)
    except Error as error:
        errors.append(error)
    for unseen in filter(None, errors):
        text = "".join(traceback.format_exception_only(unseen))
        print(f"gpud: a job failed, and its error was never read:\n{text}", end="", file=sys.stderr)
