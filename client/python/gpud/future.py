"""The caller's handle on a job that is under way."""

from .errors import Error
from .result import Result
from .ticket import Ticket, result_or_raise


class Future:
    """Its job's outputs are in their arrays and files once it is seen to be done."""

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket

    def result(self, timeout: float | None = None) -> Result:
        """Waits, and raises the job's error or TimeoutError. Ctrl-C cancels the job."""
        return result_or_raise(self._wait(timeout))

    def exception(self, timeout: float | None = None) -> Error | None:
        """Waits as result() does, and returns the job's error."""
        outcome = self._wait(timeout)
        return outcome if isinstance(outcome, Error) else None

    def done(self) -> bool:
        return self._ticket.settle(0) is not None

    def cancel(self) -> None:
        """Asks the daemon to stop the job, which then fails, unless it has finished already."""
        self._ticket.cancel()

    def _wait(self, timeout: float | None) -> Result | Error:
        try:
            outcome = self._ticket.settle(timeout)
        except KeyboardInterrupt:
            self._ticket.abandon()
            raise
        if outcome is None:
            raise TimeoutError(f"the job has not finished after {timeout} seconds")
        self._ticket.mark_reported()
        return outcome
