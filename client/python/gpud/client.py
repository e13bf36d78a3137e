"""The package's front: a connection, and what can be done with it."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, NoReturn, overload

import numpy as np

from . import _gpud
from ._programs import daemon_program
from .arrays import is_tensor
from .errors import NoDaemonError
from .future import Future
from .kept import Kept
from .kernel import Kernel
from .loading import Job, Params, StrPath, is_triton, with_keys
from .mapper import Mapper
from .result import Result
from .session import Session

if TYPE_CHECKING:
    from .triton.kernel import TritonKernel
    from .triton.wrappers import WrappedKernel


def connect(socket: StrPath | None = None) -> "Client":
    """Connects to the daemon at `socket`, or else at $GPUD_SOCKET or the system's socket."""
    return Client(functools.partial(_gpud.Connection, os.fsencode(socket or "")))


def private(*flags: StrPath, program: StrPath | None = None) -> "Client":
    """Starts a daemon with these flags, which serves this client alone and ends with it."""
    return Client(functools.partial(_start, os.fspath(program or daemon_program()), flags))


def _start(program: str, flags: Iterable[object]) -> _gpud.Connection:
    words = tuple(os.fsencode(str(flag)) for flag in flags)
    connection = _gpud.Connection(os.fsencode(program), words)
    if connection.failure:
        raise NoDaemonError(f"{connection.failure}; install gpud, or name it as `program`")
    try:
        connection.call("status")
        if connection.failure:
            raise NoDaemonError(f"{program} ended at once; see its standard error")
    except BaseException:
        connection.hang_up()
        raise
    return connection


class Client:
    """Threads may share one. A forked child that uses it gets a connection of its own."""

    _window = 64  # how many jobs of a map may be under way
    _shares_memory = True

    def __init__(self, open_connection: Callable[[], _gpud.Connection]) -> None:
        self._open_connection = open_connection
        self._is_closed = False
        self._opening = threading.Lock()
        self._session: Session | None = None  # the extension reads this, and calls _open()
        self._open()
        _clients.add(self)

    @overload
    def kernel(self, file: StrPath | None = None, **keys: Any) -> Kernel: ...
    @overload
    def kernel(self, file: object, **keys: Any) -> "TritonKernel | WrappedKernel": ...
    def kernel(self, file: Any = None, **keys: Any) -> object:
        """Takes a job's keys for a kernel, such as `source` and `entry`, or a Triton function."""
        if is_triton(file):
            from .triton.wrappers import make_kernel

            return make_kernel(self, file, keys)
        return Kernel(self, _with_file(file, keys))

    def run(self, job: Job, params: Params = None, **keys: Any) -> Result:
        """Runs a job, or a job file. `keys` replace the job's own, such as `device`."""
        session = self._session or self._open()
        return session.conclude(session.run(*with_keys(job, params, keys)))

    def submit(self, job: Job, params: Params = None, **keys: Any) -> Future:
        """As run(), without waiting. Raises at once if the job cannot be sent."""
        return self._open().submit(*with_keys(job, params, keys))

    def map(
        self,
        jobs: Iterable[Job],
        *,
        progress: bool | None = None,
        return_exceptions: bool = False,
        **keys: Any,
    ) -> list[Any]:
        """Runs many jobs, and returns their results in order.

        The first error cancels the rest or, with `return_exceptions`, stands for its job's result.
        """
        return list(Mapper(self._open(), self._window, return_exceptions).run(jobs, progress, keys))

    def imap(
        self,
        jobs: Iterable[Job],
        *,
        progress: bool | None = None,
        return_exceptions: bool = False,
        **keys: Any,
    ) -> Generator[Any, None, None]:
        """As map(), but takes jobs and yields results as it goes."""
        mapper = Mapper(self._open(), self._window, return_exceptions)
        with closing(mapper.run(jobs, progress, keys)) as outcomes:
            for outcome in outcomes:
                mapper.acknowledge()
                yield outcome

    def keep(self, array: Any, *, readonly: bool = False, **keys: Any) -> Kept:
        """Copies an array to a device. `keys` are a job's, such as `device` and `api`."""
        data = array if is_tensor(array) else np.asanyarray(array)
        buffer = {"data": data, "keep": True, "readonly": readonly}
        return self.run({"buffers": {"array": buffer}} | keys).kept["array"]

    def wait(self) -> None:
        """Waits for all queued calls and submitted jobs. Raises the failure of a queued call."""
        self._open().wait()

    def trim(self) -> None:
        """Gives back the memory that is pooled for arrays, as ten idle seconds would."""
        self._open().connection.trim()

    def inspect(self, file: StrPath | None = None, **keys: Any) -> dict[str, Any]:
        """Compiles a kernel without running it, and returns its signature and resources."""
        code = _gpud.Code(_gpud.to_json(_with_file(file, keys)))
        return dict(self._open().call("inspect", code.json().encode()))

    def devices(self) -> list[dict[str, Any]]:
        return list(self._open().call("devices"))

    def jobs(self) -> list[dict[str, Any]]:
        return list(self._open().call("jobs"))

    def status(self) -> dict[str, Any]:
        return dict(self._open().call("status"))

    def close(self) -> None:
        """Waits for this thread's queued calls, cancels all other jobs, and hangs up."""
        self._close(self._session.finish_queued if self._session else None)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        """Unless there is an exception, first waits for the jobs and raises any unseen error."""
        self._close(self._session.drain if self._session and not exception_type else None)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client and its kernels cannot be pickled; connect in each process")

    def _open(self) -> Session:
        if session := self._session:
            return session
        with self._opening:
            if self._is_closed:
                raise NoDaemonError("the client has been closed")
            if not self._session:
                session = Session(self._open_connection(), self._shares_memory)
                if session.connection.failure:
                    session.call("status")  # raises it
                self._session = session
            return self._session

    def _close(self, wait: Callable[[], None] | None) -> None:
        try:
            if wait:
                wait()
        finally:
            self._is_closed = True
            session, self._session = self._session, None
            if session:
                session.close()

    def _leave_parent(self) -> None:
        self._opening = threading.Lock()
        session, self._session = self._session, None
        if session:
            session.close()


def _with_file(file: StrPath | None, keys: dict[str, Any]) -> dict[str, Any]:
    return keys if file is None else {"file": file, **keys}


def _leave_parents() -> None:
    for client in _clients:
        client._leave_parent()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()
os.register_at_fork(after_in_child=_leave_parents)
