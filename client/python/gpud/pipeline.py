"""Sends a session's jobs in an order that keeps their data right, and bounds what they hold."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .connection import Connection
from .contents import Contents
from .errors import Error, LostError
from .footprint import Footprint
from .future import Future
from .result import Result
from .session import Session
from .ticket import Ticket, result_or_raise
from .transfer import Transfer

# Well below what stops the daemon reading, so that a cancel gets through.
_MAX_JOBS = 1024
# A process may have as few as 1024 descriptors.
_MAX_DESCRIPTORS = 128
_MAX_STAGED_BYTES = 2**30


class _Holding(NamedTuple):
    footprint: Footprint
    descriptors: int
    staged_bytes: int


class Pipeline:
    """Threads share its tables without a lock: each change is atomic, and loops run on copies."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._session = Session(connection)
        self._pending: dict[Ticket, None] = {}
        self._holdings: dict[Ticket, _Holding] = {}  # of those pending that hold anything
        self._failures: dict[Ticket, _Holding | None] = {}  # that the caller has yet to hear of

    def run(self, job: Mapping[str, Any]) -> Result:
        if self._holdings or self._failures:
            return Future(self.submit(job)).result()
        # With nothing to wait for, it needs none of the books.
        transfer = Transfer(self._session, Contents(job), self.run)
        ticket = Ticket(self.connection, transfer)
        try:
            self.connection.send(*transfer.messages)
            outcome = ticket.settle()
        except BaseException:
            ticket.abandon()
            raise
        return result_or_raise(outcome)

    def submit(self, job: Mapping[str, Any]) -> Ticket:
        footprint = Footprint(job)
        self._make_room()
        for earlier, holding in self._holdings.copy().items():
            if footprint.must_wait_for(holding.footprint):
                earlier.settle()
        self._check_unspoiled(footprint)
        footprint.forget_copied_inputs()
        transfer = Transfer(self._session, Contents(job), self.run)
        ticket = Ticket(self.connection, transfer, self._update)
        try:
            # A footprint counts as a descriptor, which bounds the search for conflicts too.
            if descriptors := len(transfer.contents.open_files) or int(bool(footprint)):
                self._holdings[ticket] = _Holding(footprint, descriptors, transfer.staged_bytes)
            self._pending[ticket] = None
            self.connection.send(*transfer.messages)
            self._check_unspoiled(footprint, ticket)  # sending may have read an error
        except BaseException:
            ticket.abandon()
            raise
        return ticket

    def drain(self) -> None:
        """Waits for every job, and raises the first error that the caller has not heard of."""
        for ticket in self._pending.copy():
            ticket.settle()
        for ticket in self._failures.copy():
            if not ticket.was_cancelled:
                result_or_raise(ticket.outcome)

    def abandon(self, tickets: Sequence[Ticket]) -> None:
        """Stopping a running job would lose the kept buffers, which only Ctrl-C is worth."""
        if self._session.has_kept and not isinstance(sys.exception(), KeyboardInterrupt):
            for ticket in tickets:
                Future(ticket).exception()
        # From the back, so that none starts only to be stopped.
        for ticket in reversed(tickets):
            ticket.cancel()
        for ticket in tickets:
            ticket.abandon()

    def close(self) -> None:
        self.connection.close()
        for ticket in self._pending.copy():
            ticket.settle()
        self._failures.clear()

    def _update(self, ticket: Ticket) -> None:
        if isinstance(ticket.outcome, Error) and not ticket.is_reported:
            self._failures.setdefault(ticket, self._holdings.get(ticket))
        else:
            self._failures.pop(ticket, None)
        self._holdings.pop(ticket, None)
        self._pending.pop(ticket, None)

    def _check_unspoiled(self, footprint: Footprint, own: Ticket | None = None) -> None:
        """The daemon refuses such a job only until the error is read, which the caller may miss."""
        if not footprint:
            return
        for ticket in self._holdings.copy():
            if ticket.has_error_reply:
                ticket.settle()
        for ticket, failed in self._failures.copy().items():
            error = ticket.outcome
            if not failed or ticket is own or ticket.was_cancelled or not isinstance(error, Error):
                continue
            if footprint.is_spoiled_by(failed.footprint, error):
                reason = "an earlier job was to write what this one reads, and failed"
                raise LostError(f"{reason}: {error.message}") from copy.copy(error)

    def _make_room(self) -> None:
        if len(self._pending) >= _MAX_JOBS:
            for ticket in list(self._pending)[: _MAX_JOBS // 2]:
                ticket.settle()
        while holdings := self._holdings.copy():
            descriptors = sum(holding.descriptors for holding in holdings.values())
            staged_bytes = sum(holding.staged_bytes for holding in holdings.values())
            if descriptors < _MAX_DESCRIPTORS and staged_bytes < _MAX_STAGED_BYTES:
                break
            next(iter(holdings)).settle()
