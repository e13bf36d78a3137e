"""The caller's handle on a job that is under way."""

import concurrent.futures
import copy
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

from . import _gpud
from .errors import CancelledError, Error
from .queued import abandon
from .result import Result

# A caller who waits at once is quicker without the watcher, so that starts late.
_DELAY_SECONDS = 0.002
_IDLE_DELAYS = 50
# A job that overtakes the oldest is noticed this late.
_POLL_SECONDS = 0.01


class Future(concurrent.futures.Future[Result]):
    """Its job's outputs are in their arrays and files once it is seen to be done.

    It can be awaited, and works with concurrent.futures.
    """

    def __init__(
        self, ticket: _gpud.Ticket, conclude: Callable[[_gpud.Ticket], Result], watcher: "Watcher"
    ) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        # Both go once they have done their work, as they hold the job's arrays and its client.
        self._ticket: _gpud.Ticket | None = ticket
        self._conclude: Callable[[_gpud.Ticket], Result] | None = conclude
        self._watcher = watcher
        self._was_cancelled = False

    def result(self, timeout: float | None = None) -> Result:
        """Waits, and raises the job's error or TimeoutError. Ctrl-C cancels the job."""
        if error := self.exception(timeout):
            # A traceback on the stored one would tie the caller's arrays into a cycle.
            raise copy.copy(error)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits as result() does, and returns the job's error."""
        try:
            is_done = self.settle(timeout)
        except KeyboardInterrupt:
            self.cancel()
            abandon([self._ticket] if self._ticket else [])
            raise
        if not is_done:
            raise TimeoutError(f"the job has not finished after {timeout} seconds")
        self._forget()
        return super().exception()

    def done(self) -> bool:
        return self.settle(0)

    def cancel(self) -> bool:
        """Asks the daemon to stop the job, which then fails, unless it has finished already."""
        if not (ticket := self._ticket) or ticket.is_done:
            return self.cancelled()
        self._was_cancelled = True
        ticket.cancel()
        return True

    def cancelled(self) -> bool:
        return (
            self._was_cancelled and self.done() and isinstance(super().exception(), CancelledError)
        )

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        super().add_done_callback(fn)
        self._watcher.hurry.set()

    def __await__(self) -> Generator[Any, None, Result]:
        import asyncio  # slow to import, and there already if this is called

        return asyncio.wrap_future(self).__await__()

    def settle(self, timeout: float | None) -> bool:
        """Waits for the outcome, without counting it as seen. Any thread may do that."""
        ticket, conclude = self._ticket, self._conclude
        if not ticket or not conclude:
            return True
        if not ticket.wait(timeout):
            return False
        with suppress(concurrent.futures.InvalidStateError):
            try:
                result = conclude(ticket)
            except Error as error:
                self.set_exception(copy.copy(error))
            else:
                self.set_result(result)
        self._conclude = None
        if not ticket.has_failed or self._was_cancelled:
            self._forget()
        return True

    def _forget(self) -> None:
        if ticket := self._ticket:
            ticket.acknowledge()
        self._watcher.unseen.pop(self, None)
        self._ticket = None


class Watcher:
    """A thread that completes a client's futures when nobody waits for them."""

    def __init__(self) -> None:
        self.unseen: dict[Future, None] = {}  # under way, or failed without the caller's knowing
        self.hurry = threading.Event()
        self._pending: dict[Future, None] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def add(self, future: Future) -> None:
        self.unseen[future] = None
        with self._lock:
            self._pending[future] = None
            if not self._thread or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, name="gpud", daemon=True)
                with suppress(RuntimeError):  # the interpreter is exiting, and will wait for it
                    self._thread.start()

    def drain(self) -> None:
        for future in self.unseen.copy():
            future.settle(None)

    def await_callbacks(self) -> None:
        """After drain(). The interpreter would end the thread in the middle of one."""
        while (thread := self._thread) and thread.is_alive() and self._pending:
            if thread is threading.current_thread():
                return
            thread.join(_DELAY_SECONDS)

    def _watch(self) -> None:
        n_idle = 0
        while n_idle < _IDLE_DELAYS or not self._may_end():
            self.hurry.wait(_DELAY_SECONDS)
            self.hurry.clear()
            n_idle = 0 if self._pending else n_idle + 1
            while self._pending:
                self._settle(list(self._pending))

    def _settle(self, futures: list[Future]) -> None:
        timeout = _POLL_SECONDS
        for future in futures:
            if future.settle(timeout):
                del self._pending[future]
            else:
                timeout = 0

    def _may_end(self) -> bool:
        with self._lock:
            if not self._pending:
                self._thread = None
            return not self._pending
