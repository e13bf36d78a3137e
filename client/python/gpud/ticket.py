"""One job, from its sending to its outcome."""

import copy
import threading
from collections.abc import Callable

from .connection import Connection
from .errors import CancelledError, Error
from .result import Result
from .transfer import Transfer


class Ticket:
    """Settling it puts the outputs in place and frees what it holds. Any thread may do that."""

    def __init__(
        self,
        connection: Connection,
        transfer: Transfer,
        on_change: Callable[["Ticket"], None] | None = None,
    ) -> None:
        self.outcome: Result | Error | None = None
        self.is_reported = False  # to the caller
        self.was_cancelled = False  # by the caller
        self._connection = connection
        self._request = transfer.request
        self.number = transfer.request.id or 0  # later jobs have higher ones
        self._transfer: Transfer | None = transfer
        self._on_change = on_change
        self._settling = threading.Lock()

    @property
    def has_error_reply(self) -> bool:
        return self._request.reply is not None and "error" in self._request.reply

    def settle(self, timeout: float | None = None) -> Result | Error | None:
        """Waits for the outcome, which is None if the time runs out."""
        if self.outcome is None:
            try:
                reply = self._connection.wait(self._request, timeout)
                if reply is None:
                    return None
                with self._settling:
                    if self._transfer and self.outcome is None:
                        self.outcome = self._transfer.finish(reply)
            except Error as error:
                self._fail(error)
        self._free()
        return self.outcome

    def cancel(self) -> None:
        self.was_cancelled = True
        if self._request.reply is None:
            self._connection.notify("cancel", {"request": self._request.id})

    def abandon(self) -> None:
        """Cancels the job and waits, so that nothing writes to its outputs afterwards."""
        self.cancel()
        if not self._connection.has_taken(self._request):
            self._fail(CancelledError("the job was never sent"))
        self.settle()
        self.mark_reported()

    def mark_reported(self) -> None:
        self.is_reported = True
        if self._on_change:
            self._on_change(self)

    def _fail(self, error: Error) -> None:
        with self._settling:
            if self.outcome is None:
                self.outcome = copy.copy(error)  # without the traceback, and its frames' arrays

    def _free(self) -> None:
        with self._settling:
            if self._transfer:
                self._transfer.contents.close()
                if self._on_change:
                    self._on_change(self)
                self._transfer = None


def result_or_raise(outcome: Result | Error | None) -> Result:
    assert outcome is not None
    if isinstance(outcome, Error):
        # A traceback on the stored one would tie the caller's arrays into a cycle.
        raise copy.copy(outcome)
    return outcome
