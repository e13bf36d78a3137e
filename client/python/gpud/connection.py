"""JSON-RPC over the daemon's socket, for any number of threads and without one of its own.

Whichever thread waits for a reply reads for all of them. Ctrl-C can strike between any two
bytecodes, so each step here either is a single call into C or does no harm when it is repeated.
"""

import contextlib
import copy
import itertools
import json
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections import deque
from typing import Any, Protocol

from . import errors, jsontext

_READ_BYTES = 64 * 1024
_LONGEST_WAIT = 86400  # seconds, in one system call
_SEND_FLAGS = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

_ids = itertools.count(1)
_decode = json.JSONDecoder().raw_decode


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


class Message:
    """A request, with its reply once that has come, or else a notification, which gets none."""

    __slots__ = ("error_number", "file", "id", "line", "reply", "sent")

    def __init__(
        self, method: str, params: object, file: HasDescriptor | None = None, answered: bool = True
    ) -> None:
        self.id = next(_ids) if answered else None
        self.line = b'{"jsonrpc":"2.0",%b"method":"%b","params":%b' % (
            b'"id":%d,' % self.id if self.id else b"",
            method.encode(),
            jsontext.to_bytes(params),
        )
        self.file = file
        self.sent: list[int] = []
        self.reply: dict[str, Any] | None = None
        self.error_number = 0  # of its reply, among the errors on the connection


class Connection:
    def __init__(self, stream: socket.socket, daemon: int | None = None) -> None:
        """`daemon` is the process id of a private one, which ends with the connection."""
        stream.setblocking(True)
        self._socket = stream
        self._daemon = daemon
        self._outbox: deque[Message] = deque()
        self._awaited: dict[int, Message] = {}
        self._received: list[bytes] = []
        self._ended: errors.Error | None = None
        self._last_failed: Message | None = None
        self._make_locks()
        _connections.add(self)

    def _make_locks(self) -> None:
        self._sending = threading.Lock()  # never held while waiting
        self._lock = threading.Lock()
        self._reader: int | None = None
        self._reader_left = threading.Condition(self._lock)

    @property
    def errors_read(self) -> int:
        """An error counts from the very moment at which its request has that reply."""
        last = self._last_failed
        return last.error_number - (last.reply is None) if last else 0

    def send(self, *messages: Message, errors_read: int | None = None) -> None:
        """Reads while the daemon takes no more, since it may be waiting for just that."""
        self._check_open()
        for message in messages:
            self._end_line(message, self.errors_read if errors_read is None else errors_read)
            if message.id:
                self._awaited[message.id] = message
        self._outbox.extend(messages)
        self._flush(None)

    def notify(self, method: str, params: object) -> None:
        """Never waits, so a finalizer may call it, in the middle of any other method."""
        if not self._ended:
            message = Message(method, params, answered=False)
            self._end_line(message, 0)
            self._outbox.append(message)
            if not self._sending.locked():
                self._send_some()

    def has_taken(self, request: Message) -> bool:
        """Whether a reply is due, which after an interrupted send() it may not be."""
        with self._sending:
            return request in tuple(self._outbox) or not request.line

    def wait(self, request: Message, timeout: float | None = None) -> dict[str, Any] | None:
        """The reply, or None if the time runs out."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while request.reply is None:
            self._check_open()
            if self._outbox:
                self._flush(deadline)
            self._take_turn(request, _seconds_until(deadline))
            if _seconds_until(deadline) == 0:
                break
        return request.reply

    def call(self, method: str, params: object = None, file: HasDescriptor | None = None) -> Any:
        request = Message(method, params, file)
        self.send(request)
        return result_of(self.wait(request))

    def close(self) -> None:
        self._end(errors.NoDaemonError("the client has been closed"))
        with self._sending:
            self._socket.close()
        daemon, self._daemon = self._daemon, None
        if daemon:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(daemon, 0)

    def disown(self) -> None:
        """In a forked child, which must neither use the parent's socket nor hold it open."""
        self._make_locks()
        self._socket.close()
        self._daemon = None
        self._ended = errors.NoDaemonError("this belongs to the process that this one forked from")

    @staticmethod
    def _end_line(message: Message, errors_read: int) -> None:
        message.line += b',"errors_read":%d}\n' % errors_read

    def _check_open(self) -> None:
        if self._ended:
            raise copy.copy(self._ended)

    def _end(self, reason: errors.Error) -> None:
        self._ended = self._ended or reason
        with self._sending, contextlib.suppress(OSError):
            self._outbox.clear()
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes the other threads

    def _flush(self, deadline: float | None) -> None:
        while not self._send_some():
            events = self._poll(select.POLLIN | select.POLLOUT, _seconds_until(deadline))
            if events & select.POLLIN:
                self._take_turn(None, 0)
            if self._ended or _seconds_until(deadline) == 0:
                return

    def _send_some(self) -> bool:
        """Returns whether nothing is left."""
        while self._outbox:
            with self._sending:
                try:
                    self._send_first()
                except BlockingIOError:
                    return False
                except OSError as error:
                    if error.errno is None:  # from the program's own signal handler
                        raise
                    # Reading finds the end, after whatever replies there still are.
                    self._outbox.clear()
                    with contextlib.suppress(OSError):
                        self._socket.shutdown(socket.SHUT_WR)
        return True

    def _send_first(self) -> None:
        if not self._outbox:
            return
        message = self._outbox[0]
        done = sum(message.sent)
        rights = []
        if message.file is not None and not done:
            descriptor = struct.pack("i", message.file.fileno())
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)]
        if done < len(message.line):
            rest = [memoryview(message.line)[done:]]
            # With extend() and map(), no bytecode runs between the call and the note of it.
            message.sent.extend(map(self._socket.sendmsg, [rest], [rights], [_SEND_FLAGS]))
        if sum(message.sent) >= len(message.line):
            message.line, message.file = b"", None
            self._outbox.popleft()

    def _poll(self, events: int, timeout: float | None) -> int:
        poller = select.poll()
        with self._sending:  # against close()
            if self._ended:
                return 0
            poller.register(self._socket, events)
        ready = poller.poll(None if timeout is None else min(timeout, _LONGEST_WAIT) * 1000)
        return ready[0][1] if ready else 0

    def _take_turn(self, request: Message | None, timeout: float | None) -> None:
        """Reads once, or waits for the thread that is doing so."""
        thread = threading.get_ident()
        try:
            with self._lock:
                if self._ended or (request and request.reply):
                    return
                if self._reader not in (None, thread):
                    self._reader_left.wait(timeout and min(timeout, _LONGEST_WAIT))
                    return
                self._reader = thread
            self._read(timeout)
        finally:
            with self._lock:
                if self._reader == thread:
                    self._reader_left.notify_all()
                    self._reader = None

    def _read(self, timeout: float | None) -> None:
        received = self._received
        if not received or b"\n" not in received[-1]:
            if timeout is not None and not self._poll(select.POLLIN, timeout):
                return
            try:
                received.extend(map(self._socket.recv, [_READ_BYTES]))
            except OSError as error:
                if error.errno is None:
                    raise
                received.append(b"")
        if not received[-1]:
            reason = "the daemon closed the connection; it was stopped or has crashed"
            self._end(errors.NoDaemonError(reason))
        elif b"\n" in received[-1]:
            *lines, rest = b"".join(received).split(b"\n")
            for line in lines:
                self._deliver(_decode(line.decode())[0])
            received[:] = [rest] if rest else []

    def _deliver(self, reply: dict[str, Any]) -> None:
        if reply["id"] is None:
            # It cannot be told which request will stay unanswered.
            self._end(errors.from_reply(reply["error"]))
        elif request := self._awaited.get(reply["id"]):
            if "error" in reply and not request.error_number:
                request.error_number = self.errors_read + 1
            if "error" in reply:
                self._last_failed = request
            request.reply = reply
            del self._awaited[reply["id"]]


def result_of(reply: dict[str, Any] | None) -> Any:
    assert reply is not None
    if "error" in reply:
        raise errors.from_reply(reply["error"])
    return reply["result"]


def _seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def _disown_all() -> None:
    for connection in _connections:
        connection.disown()


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)
