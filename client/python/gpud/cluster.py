"""Spreads jobs over the GPUs of a Ray cluster."""

import os
import socket
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

try:
    import ray
except ImportError as error:
    raise ImportError("gpud.cluster needs Ray; install it with the extra, gpud[ray]") from error

from . import _gpud
from .client import Client
from .errors import Error, InvalidError, NoDaemonError
from .loading import Job, StrPath
from .relay import Relay
from .workers import Workers, count_gpus

# How far the others may get ahead of a slow job, whose result has to come first.
_WINDOW_A_WORKER = 16
_MAX_WINDOW = 256


class _RelayClient(Client):
    _shares_memory = False

    def __init__(self, connection: _gpud.Connection, window: int) -> None:
        self._window = window
        super().__init__(lambda: connection)


class Cluster:
    """Uses the Ray cluster that ray.init() has joined.

    Jobs whose node, actor or daemon dies are run again.
    """

    def __init__(
        self, *flags: StrPath, gpus: int | None = None, program: StrPath | None = None
    ) -> None:
        """Takes `gpus` GPUs, or all there are. `flags` and `program` are for each daemon."""
        if not ray.is_initialized():
            raise InvalidError("join a Ray cluster first, with ray.init()")
        if gpus is not None and gpus < 1:
            raise InvalidError(f"`gpus` must be 1 or more, not {gpus}")
        present = count_gpus()
        count = gpus or present
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := os.fsencode(f"{folder}/relay"))
            listener.listen()
            connection = _gpud.Connection(path)
            stream, _ = listener.accept()
        self._client = _RelayClient(connection, min(_WINDOW_A_WORKER * count, _MAX_WINDOW))
        workers = Workers(count, [*map(str, flags)], os.fspath(program) if program else None)
        self._relay = Relay(stream, workers)
        self._thread = threading.Thread(target=self._relay.serve, name="gpud relay", daemon=True)
        self._thread.start()

    def map(self, jobs: Iterable[Job], **options: Any) -> list[Any]:
        """As a client's."""
        with self._explaining():
            return self._client.map(jobs, **options)

    def imap(self, jobs: Iterable[Job], **options: Any) -> Generator[Any, None, None]:
        """As a client's."""
        with self._explaining():
            yield from self._client.imap(jobs, **options)

    def close(self) -> None:
        """Ends the actors, and with them their daemons."""
        self._client.close()
        self._thread.join()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """A reply cannot say that a worker has no daemon."""
        try:
            yield
        except Error as error:
            cause = self._relay.failure
            if isinstance(cause, NoDaemonError) and cause.message == error.message:
                raise NoDaemonError(error.message) from None
            raise
