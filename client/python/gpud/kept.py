"""Buffers that stay on the device between jobs."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from numpy.typing import DTypeLike

from .errors import InvalidError
from .layout import Array, Shape
from .result import Result
from .session import Session, fresh_name


class Kept:
    """A buffer on the device. Jobs use it in place, and what they write to it lasts.

    One that a job named stays until it is released; any other also goes with this object.
    """

    dtype: str
    shape: Shape

    def __init__(
        self, session: Session, run: Callable[[dict[str, Any]], Result], name: str | None = None
    ) -> None:
        self.name = fresh_name("kept buffer") if name is None else name
        self._session = session
        session.has_kept = True
        self._run = run
        self._is_released = False
        self._release = weakref.finalize(
            self, session.connection.notify, "release", {"name": self.name}
        )
        if name is not None:
            self._release.detach()

    def get(self, out: Array | None = None) -> Array:
        """Copies the contents to a new array, or into `out`."""
        buffer = {"from": self, "output": True if out is None else out}
        array: Array = self._run({"buffers": {"kept": buffer}})["kept"]
        return array

    def release(self) -> None:
        """Frees the buffer, once the jobs already submitted are done with it."""
        if not self._is_released:
            self._is_released = True
            self._release.detach()
            self._session.connection.notify("release", {"name": self.name})

    def name_in(self, session: Session) -> str:
        if self._is_released:
            raise InvalidError("this kept buffer has been released")
        if session is not self._session:
            raise InvalidError("this buffer is kept by another client, or by another process")
        return self.name

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a kept buffer is on the device, so it has to be copied")
        return self.get() if dtype is None else self.get().astype(dtype, copy=False)

    def __enter__(self) -> Kept:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kept buffer cannot leave its client; get() its contents")

    def __repr__(self) -> str:
        return f"<gpud.Kept {self.name!r}: {self.dtype}{list(self.shape)}>"
