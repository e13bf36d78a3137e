"""Buffers that stay on the device between jobs, and views of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _gpud
from .arrays import CPU, CUDA, is_tensor, refuse_mask, view_of
from .errors import InvalidError, UnsupportedError
from .indexing import Part, select, whole
from .layout import DTYPES, NUMBERS, Array, Shape, dtype_name
from .result import widened

if TYPE_CHECKING:
    from .session import Session


class Handle:
    """A name in the daemon. One that a job has chosen stays until it is released."""

    def __init__(self, session: Session, name: str, is_chosen: bool) -> None:
        self.session = session
        self.name = name
        self.is_chosen = is_chosen
        self.is_released = False
        self.mapping: _gpud.Mapping | None = None
        # The session that may simply name it in a job. The extension reads this.
        self.user: Session | None = session
        self._releaser = None if is_chosen else self._make_releaser()

    def release(self) -> None:
        if not self.is_released:
            releaser = self._releaser or self._make_releaser()
            self.is_released, self.user, self.mapping, self._releaser = True, None, None, None
            del releaser

    def _make_releaser(self) -> _gpud.Finalizer:
        params = _gpud.to_json({"name": self.name})
        return _gpud.Finalizer(self.session.connection.notify, ("release", params))

    def check(self, session: Session) -> None:
        if self.is_released:
            raise InvalidError("this kept buffer has been released")
        if session is not self.session:
            raise InvalidError("this buffer is kept by another client, or by another process")

    def map(self) -> _gpud.Mapping:
        """From here on, each job on the buffer waits for the process's own work on the device."""
        self.check(self.session)
        self.session.wait()
        if not self.mapping:
            self.mapping, self.user = _gpud.Mapping(self.session.connection, self.name), None
        return self.mapping


class Kept:
    """A buffer on the device, or a view of one. Jobs use it in place, and what they write lasts.

    One that a job named stays until it is released; any other also goes with its last view.
    """

    __slots__ = ("__weakref__", "_buffer", "_handle", "_is_view", "_part", "dtype", "shape")

    def __init__(self, handle: Handle, dtype: str, part: Part, is_view: bool = False) -> None:
        self.dtype = dtype
        self.shape: Shape = part.shape
        self._handle = handle
        self._part = part
        self._is_view = is_view
        # What stands for it in a job, unless it has gaps. The extension reads this.
        self._buffer: dict[str, Any] | None = {"from": handle.name}
        if is_view and not part.is_contiguous:
            self._buffer = None
        elif is_view:
            offset = part.offset * DTYPES[dtype].itemsize
            self._buffer.update(dtype=dtype, shape=part.shape, byte_offset=offset)
        elif not handle.is_chosen:  # else a later job may have kept something else there
            self._buffer.update(dtype=dtype, shape=part.shape)

    @property
    def name(self) -> str:
        return self._handle.name

    def get(self, out: Any = None) -> Any:
        """Copies the contents to a new array, or into `out`."""
        if out is None:
            return widened(self.fetch())
        if self._buffer is not None:
            return self._fetch(out)
        return self._run({"data": self.fetch(), "output": out}).outputs["kept"]

    def fetch(self) -> Array:
        """As get(), but bfloat16 and fp8 are not widened."""
        if self._buffer is None:
            span = self._span()
            return self._within(span, span.fetch()).copy()
        array: Array = self._fetch(True)
        return array

    def release(self) -> None:
        """Frees the whole buffer, once the jobs already submitted are done with it."""
        self._handle.release()

    def spell(self, session: Session) -> dict[str, Any]:
        """Its keys in one of that session's jobs."""
        self._handle.check(session)
        if self._buffer is None:
            raise InvalidError("only a contiguous view of a kept buffer can be used in a job")
        if mapping := self._handle.mapping:
            mapping.synchronize()
        return self._buffer

    def __getitem__(self, index: Any) -> Kept:
        return Kept(self._handle, self.dtype, select(self._part, index), True)

    def __setitem__(self, index: Any, values: Any) -> None:
        view = self[index]
        source = view._source_of(values)
        session = self._handle.session
        if view._buffer is not None:
            self._run(view._receiving(source))
            return
        # The gaps are read and written back, so nothing may change them meanwhile.
        span = view._span()
        contents = np.empty(span.shape, DTYPES[self.dtype])
        patch = source | {"output": view._within(span, contents)}
        session.run_together(
            {"buffers": {"kept": span.spell(session) | {"output": contents}}},
            {"buffers": {"kept": patch, "for_its_device": {"from": self.name}}},
            {"buffers": {"kept": span._receiving({"data": contents})}},
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer with no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a kept buffer is on the device, so it has to be copied")
        array: Array = self.get()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._map().device

    def __dlpack__(
        self, *, dl_device: tuple[int, int] | None = None, copy: bool | None = None, **_: object
    ) -> Any:
        """The buffer itself. All jobs have finished by then, so any stream may use it."""
        if dl_device and dl_device[0] == CPU and copy is not False:
            return self.get().__dlpack__()
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a kept buffer can be shared only where it is; get() makes a copy")
        offset, shape, strides = self._part
        if min(strides, default=0) < 0:
            raise BufferError("a reversed view cannot be shared")
        size = DTYPES[self.dtype].itemsize
        return self._map().export(offset * size, NUMBERS[self.dtype], shape, strides)

    def __enter__(self) -> Kept:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kept buffer cannot leave its client; get() its contents")

    def __repr__(self) -> str:
        what = "view of " if self._is_view else ""
        return f"<gpud.Kept {what}{self.name!r}: {self.dtype}{list(self.shape)}>"

    def _map(self) -> _gpud.Mapping:
        try:
            return self._handle.map()
        except UnsupportedError as error:
            raise BufferError(f"{error.message}; get() makes a copy") from None

    def _run(self, buffer: dict[str, Any]) -> _gpud.Ticket:
        return self._handle.session.run({"buffers": {"kept": buffer}})

    def _fetch(self, output: Any) -> Any:
        return self._run({**self.spell(self._handle.session), "output": output}).outputs["kept"]

    def _receiving(self, source: dict[str, Any]) -> dict[str, Any]:
        offset = self.spell(self._handle.session)["byte_offset"]
        return source | {"output": {"kept": self.name, "byte_offset": offset}}

    def _span(self) -> Kept:
        span = self._part.span()
        return Kept(self._handle, self.dtype, whole((len(span),))._replace(offset=span.start), True)

    def _within(self, span: Kept, contents: Array) -> Array:
        """This view of a span's contents."""
        size = contents.itemsize
        offset = (self._part.offset - span._part.offset) * size
        strides = [stride * size for stride in self._part.strides]
        return np.ndarray(self.shape, contents.dtype, contents, offset, strides)

    def _source_of(self, values: Any) -> dict[str, Any]:
        """A buffer with this view's layout. The daemon converts numbers, exactly or not at all."""
        layout = {"dtype": self.dtype, "shape": self.shape}
        if isinstance(values, Kept) and values._buffer is not None:
            if (values.dtype, values.shape) == (self.dtype, self.shape):
                return values.spell(self._handle.session) | layout
        elif not isinstance(values, Kept) and is_tensor(values):
            if view_of(values, False).shape != self.shape:
                raise InvalidError(f"expected a tensor of the shape {list(self.shape)}")
            return layout | {"data": values}
        if np.isscalar(values):
            return layout | {"fill": values}
        values = values.fetch() if isinstance(values, Kept) else values
        refuse_mask(values)
        is_array = hasattr(values, "__array__")
        try:
            array = np.broadcast_to(np.asarray(values, None if is_array else object), self.shape)
        except ValueError:
            shapes = f"{list(np.shape(values))} to a view of {list(self.shape)}"
            raise InvalidError(f"cannot assign values of the shape {shapes}") from None
        if is_array and dtype_name(array.dtype) != self.dtype:
            raise InvalidError(f"the values are {array.dtype}, but the buffer holds {self.dtype}")
        return layout | {"data": array if is_array else array.ravel().tolist()}
