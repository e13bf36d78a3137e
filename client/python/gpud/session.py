"""One process's connection to a daemon, with the names that it has there."""

import itertools
import threading
import weakref

from .connection import Connection
from .shared import SharedMemory

_numbers = itertools.count(1)


def fresh_name(what: str) -> str:
    """For a region or a kept buffer."""
    return f"{what} #{next(_numbers)}"


class Session:
    """The connection closes with the last client, future or kept buffer that uses it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.has_kept = False  # any buffer, at any time
        self._regions: weakref.WeakKeyDictionary[SharedMemory, str] = weakref.WeakKeyDictionary()
        self._attaching = threading.Lock()
        weakref.finalize(self, connection.close)

    def region_of(self, memory: SharedMemory) -> str:
        """Attaches the memory when it is first used, and detaches it when it is freed."""
        with self._attaching:
            if memory not in self._regions:
                params = {"region": fresh_name("shared array")}
                weakref.finalize(memory, _detach, weakref.ref(self), params)
                self.connection.call("attach", params, memory)
                self._regions[memory] = params["region"]
            return self._regions[memory]


def _detach(reference: weakref.ref[Session], params: dict[str, str]) -> None:
    if session := reference():
        session.connection.notify("detach", params)
