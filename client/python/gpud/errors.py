"""An exception for each kind of error in base/errors.def."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


class Error(Exception):
    """A failed request. `data` has the details, such as `path`, `log`, `printed` and `lost`."""

    kind: ClassVar[str]

    def __init__(self, message: str, data: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.data = data or {"kind": self.kind}

    def __str__(self) -> str:
        parts = (self.message, self.data.get("log"), self.data.get("printed"))
        return printable("\n".join(part.rstrip() for part in parts if part))


class MismatchError(Error):
    """A `compare` step failed."""

    kind = "mismatch"


class InvalidError(Error):
    """The job, an array or a file is wrong."""

    kind = "invalid"


class CompileError(Error):
    """A kernel did not compile."""

    kind = "compile"


class FaultError(Error):
    """A kernel crashed, or wrote into a guard zone."""

    kind = "fault"


class LostError(Error):
    """The job needs data that an earlier failure took."""

    kind = "lost"


class JobTimeoutError(Error):
    """The job ran out of time on the device."""

    kind = "timeout"


class CancelledError(Error):
    """The job was cancelled."""

    kind = "cancelled"


class NoDeviceError(Error):
    """No single device fits the request."""

    kind = "no_device"


class UnsupportedError(Error):
    """The device or this installation lacks something that the job needs."""

    kind = "unsupported"


class LimitError(Error):
    """The job is over a limit of the device or the daemon."""

    kind = "limit"


class OutOfMemoryError(Error):
    """The device has too little free memory."""

    kind = "out_of_memory"


class DeniedError(Error):
    """This user may not do that."""

    kind = "denied"


class BusyError(Error):
    """The daemon cannot take the request now."""

    kind = "busy"


class InternalError(Error):
    """gpud or a driver failed."""

    kind = "internal"


class NoDaemonError(InternalError):
    """No daemon answers, or the connection to it has ended."""


_BY_KIND = {error.kind: error for error in Error.__subclasses__()}


def failure(reply: str, broken_by: str | None = None) -> Error:
    """The error in a reply. `broken_by` is why its connection is of no more use, if it is."""
    error = json.loads(reply)["error"]
    data = error.get("data", {})
    kind = _BY_KIND.get(data.get("kind"), InternalError)
    has_no_daemon = kind is InternalError and error["message"] == broken_by
    return (NoDaemonError if has_no_daemon else kind)(error["message"], data)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Names the part of the job in an error that arises within."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{path}: {error.message}", error.data | {"path": path}) from None
