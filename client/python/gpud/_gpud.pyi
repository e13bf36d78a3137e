"""libgpud for Python. Replies are JSON text, and every wait lets go of the GIL."""

from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, Self, final

def version() -> str: ...
def list_dtypes() -> list[str]: ...
def spell_dtype(name: str, /) -> str | None: ...
def bind(hooks: ModuleType, /) -> None:
    """Gives the extension what it needs of the package. Call it first."""

def note_shared() -> None:
    """Says that from now on, a view may lie in shared memory."""

def describe_tensor(capsule: object, /) -> tuple[int, int, tuple[int, ...], tuple[int, ...] | None]:
    """A DLPack tensor's address, dtype or -1, shape, and strides in bytes."""

def to_json(value: object, /) -> bytes: ...
def load(path: bytes, settings: tuple[bytes, ...], /) -> str: ...
def fill_in(job: bytes, settings: tuple[bytes, ...], /) -> str:
    """As load(), for a job's text."""

def start(session: object, job: dict[str, Any], settings: tuple[bytes, ...] = (), /) -> Ticket:
    """Returns once the job is sent."""

def start_together(session: object, jobs: tuple[dict[str, Any], ...], /) -> list[Ticket]:
    """Gives them their places in the order, with no other job between them. Never waits."""

def run(session: object, job: dict[str, Any], settings: tuple[bytes, ...] = (), /) -> Ticket:
    """Returns once the job is done. An exception meanwhile, as from Ctrl-C, cancels it."""
@final
class Connection:
    def __new__(cls, path: bytes, flags: tuple[bytes, ...] = ..., /) -> Self:
        """With `flags`, the path is a daemon to start. Else it is a socket, or empty."""

    @property
    def failure(self) -> str | None: ...
    @property
    def is_inherited(self) -> bool: ...
    def call(self, method: str, params: bytes = ..., /) -> str: ...
    def attach(self, region: str, descriptor: int, /) -> str: ...
    def notify(self, method: str, params: bytes, /) -> None:
        """Never waits, so a finalizer may call it."""

    def trim(self) -> None: ...
    def hang_up(self) -> None: ...

@final
class Finalizer:
    """Calls a built-in function when it is freed, where no Ctrl-C can get in the way."""

    def __new__(cls, function: Callable[..., object], args: tuple[object, ...], /) -> Self: ...

@final
class Code:
    def __new__(cls, kernel: bytes, /) -> Self: ...
    def json(self) -> str: ...

@final
class Ticket:
    """One job. Dropping it cancels the job."""

    @property
    def connection(self) -> Connection: ...
    @property
    def outputs(self) -> dict[str, Any]:
        """Each buffer that comes back, with its array, or None if the reply tells of it."""

    @property
    def kept(self) -> dict[str, Any]: ...
    @property
    def origin(self) -> tuple[str, CodeType | None, int, int]:
        """Of a queued call: its kernel, and its caller's code, offset in that, and thread."""

    @property
    def reply(self) -> str: ...
    @property
    def is_done(self) -> bool: ...
    @property
    def is_plain(self) -> bool:
        """Whether `outputs` is all that comes back."""

    @property
    def has_failed(self) -> bool: ...
    @property
    def has_text(self) -> bool: ...
    @property
    def was_refused(self) -> bool:
        """Whether it failed before it was sent."""

    def wait(self, timeout: float | None = None, /) -> bool: ...
    def cancel(self) -> None: ...
    def acknowledge(self) -> None:
        """Lets later jobs read what this one has failed to write."""

class Kernel:
    def __new__(
        cls,
        client: object,
        name: str,
        model: dict[str, Any],
        job_keys: frozenset[str],
        needs_types: bool,
        /,
    ) -> Self: ...
    def __call__(self, *args: Any, **launch: Any) -> Any: ...
    def _job(self, *args: Any, **launch: Any) -> dict[str, Any]: ...
    def _run(self, job: dict[str, Any], /) -> Any:
        """The rest of a call, for a job from _job()."""

class Launcher:
    """A Triton kernel's warm calls. The subclass has `_memory`, and `_prepare()` for others."""

    def __call__(self, *args: Any, **keywords: Any) -> Any: ...
    def __getitem__(self, grid: Any, /) -> Callable[..., Any]: ...

@final
class Mapping:
    """A kept buffer in this process's address space."""

    def __new__(cls, connection: Connection, name: str, /) -> Self: ...
    @property
    def device(self) -> int: ...
    def synchronize(self) -> None: ...
    def export(
        self, byte_offset: int, dtype: int, shape: tuple[int, ...], strides: tuple[int, ...], /
    ) -> object:
        """A DLPack capsule. The strides are in elements."""
