"""Runs many jobs, a window of them at a time, and gives their results in order."""

import os
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

from . import _gpud
from .errors import Error, InvalidError
from .loading import Job, with_keys
from .progress import Progress
from .queued import abandon
from .session import Session


class Mapper:
    def __init__(self, session: Session, window: int, returns_errors: bool) -> None:
        self._session = session
        self._window = window
        self._returns_errors = returns_errors
        self._started: deque[_gpud.Ticket | Error] = deque()
        # While a failed job is here, no later one may read what it was to write.
        self.failed: list[_gpud.Ticket] = []

    def run(
        self, jobs: Iterable[Job], progress: bool | None, keys: dict[str, Any]
    ) -> Generator[Any, None, None]:
        if isinstance(jobs, Mapping | str | os.PathLike):
            raise InvalidError("this is one job, and not a list of jobs; use run()")
        params = keys.pop("params", None)
        self._session.finish_queued()
        with Progress(jobs, progress) as bar:
            try:
                for job in jobs:
                    is_sent = self._start(job, params, keys)
                    if len(self._started) > self._window or not is_sent:
                        goes_on = is_sent or self._returns_errors
                        yield from self._finish(self._window if goes_on else 0, bar)
                yield from self._finish(0, bar)
            finally:
                self._abandon()

    def _start(self, job: Job, params: Any, keys: dict[str, Any]) -> bool:
        try:
            ticket = _gpud.start(self._session, *with_keys(job, params, keys))
        except Error as error:
            self._started.append(error)
            return False
        self._started.append(ticket)
        return not ticket.was_refused

    def _finish(self, leaving: int, bar: Progress) -> Iterator[Any]:
        while len(self._started) > leaving:
            try:
                outcome: Any = self._conclude(self._started[0])
            except Error as error:
                if not self._returns_errors:
                    raise
                outcome = error.with_traceback(None)
            self._started.popleft()
            bar.advance()
            yield outcome

    def _conclude(self, started: _gpud.Ticket | Error) -> Any:
        if isinstance(started, Error):
            raise started
        started.wait()
        if started.has_failed:
            self.failed.append(started)
        return self._session.conclude(started)

    def _abandon(self) -> None:
        """Stopping a running job would lose the kept buffers, which only Ctrl-C is worth."""
        tickets = [started for started in self._started if not isinstance(started, Error)]
        self._started.clear()
        if self._session.connection.is_inherited:
            return
        try:
            if self._session.has_kept and not isinstance(sys.exception(), KeyboardInterrupt):
                for ticket in tickets:
                    ticket.wait()
        finally:
            abandon(tickets)
            self.acknowledge()

    def acknowledge(self) -> None:
        while self.failed:
            self.failed.pop().acknowledge()
