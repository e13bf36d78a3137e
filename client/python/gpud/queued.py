"""Kernel calls that were not waited for: what they print, and how they fail."""

import json
import sys
import threading
import warnings
from contextlib import suppress

from . import _gpud
from .errors import Error, LostError, failure, printable

# A failure is held for the next wait, and so are the calls behind it, but not without end.
_MAX_FAILED = 4096


def show_text(reply: str, stacklevel: int) -> None:
    result = json.loads(reply)["result"]
    if result["log"]:
        warnings.warn(printable(result["log"]), stacklevel=stacklevel + 1)
    if result["printed"]:
        sys.stdout.write(printable(result["printed"]))


class Queue:
    """The extension appends to `calls`, and drops those that have ended with nothing to say."""

    def __init__(self) -> None:
        self.calls: list[_gpud.Ticket] = []
        self.failed: list[_gpud.Ticket] = []
        self._lock = threading.RLock()

    def collect(self) -> None:
        """Takes those that have ended, without waiting."""
        self._take_ended()
        if len(self.failed) > _MAX_FAILED:
            self.finish()

    def finish(self, of_all_threads: bool = False) -> None:
        """Waits for this thread's calls, and raises the first failure."""
        thread = threading.get_ident()
        calls = [call for call in self.calls if of_all_threads or call.origin[3] == thread]
        try:
            for call in reversed(calls):
                call.wait()
        except KeyboardInterrupt:
            abandon(calls)
            self._forget(calls)
            raise
        with self._lock:
            self._take_ended()
            failed = [call for call in self.failed if of_all_threads or call.origin[3] == thread]
            self._forget(failed)
        if failed:
            raise _combine([_explain(call) for call in failed])

    def forget_unfinished(self) -> None:
        """For calls that are about to be cancelled."""
        self._forget([call for call in self.calls if not call.wait(0)])

    def _take_ended(self) -> None:
        with self._lock:
            for call in [call for call in self.calls if call.is_done]:
                with suppress(ValueError):
                    self.calls.remove(call)
                if call.has_failed:
                    self.failed.append(call)
                elif call.has_text:
                    show_text(call.reply, 4)

    def _forget(self, calls: list[_gpud.Ticket]) -> None:
        gone = set(calls)
        for call in calls:
            call.acknowledge()
        with self._lock:
            self.failed[:] = [call for call in self.failed if call not in gone]
            for call in gone.intersection(self.calls):
                with suppress(ValueError):
                    self.calls.remove(call)


def abandon(tickets: list[_gpud.Ticket]) -> None:
    """Cancels from the back, so that none starts only to be stopped, and waits."""
    for ticket in reversed(tickets):
        ticket.cancel()
    for ticket in tickets:
        ticket.wait()
        ticket.acknowledge()


def _explain(call: _gpud.Ticket) -> Error:
    kernel, code, offset, _ = call.origin
    error = failure(call.reply, call.connection.failure)
    place = ""
    if code:
        line = next(line for _, end, line in code.co_lines() if offset < end)
        place = f" at {code.co_filename}:{line}"
    return type(error)(f"the queued call of {kernel}{place} failed: {error.message}", error.data)


def _combine(errors: list[Error]) -> Error:
    """Calls that are `lost` only follow from an earlier failure."""
    first, *rest = errors
    for message in dict.fromkeys(str(error) for error in rest if not isinstance(error, LostError)):
        first.add_note(f"Later, {message}")
    return first
