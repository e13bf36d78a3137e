"""A call's or a step's arguments, as Triton is to see them."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from triton.runtime.jit import mangle_type
from triton.tools.tensor_descriptor import TensorDescriptor

from ..arguments import Buffer
from ..arrays import Like, is_array, view_of
from ..errors import InvalidError
from ..kept import Kept
from ..layout import DTYPES, Shape, dtype_name, parse_shape

# A job's buffers by name. A call has none.
Buffers: TypeAlias = Mapping[str, Any] | None

_MAP_KEYS = ("buffer", "box", "offset", "shape", "strides", "fill")


class Call(NamedTuple):
    """Or a job's step."""

    args: tuple[Any, ...]
    keywords: dict[str, Any]  # parameters and Triton's options
    grid: Any
    buffers: Buffers
    job_keys: dict[str, Any]  # such as `device`

    def adding(self, keywords: dict[str, Any]) -> "Call":
        return Call(self.args, self.keywords | keywords, self.grid, self.buffers, self.job_keys)


@dataclass(frozen=True, eq=False)
class Pointer:
    """Stands in for a tensor. `buffer` is a job's name for it, or else a call's own argument."""

    buffer: Any
    dtype: str
    shape: Shape | None
    array: Any = None  # the caller's own, if there is one
    offset: int = 0

    def data_ptr(self) -> int:
        """Every buffer starts at a multiple of 256 bytes, wherever its contents came from."""
        return self.offset * DTYPES[self.dtype].itemsize

    @property
    def argument(self) -> Any:
        return {"buffer": self.buffer, "offset": self.offset} if self.offset else self.buffer


class Index(int):
    """Stands in for a loop's index, as a number from which Triton concludes nothing."""

    argument: dict[str, Any]

    def __new__(cls, argument: dict[str, Any]) -> "Index":
        index = super().__new__(cls, 3)
        index.argument = argument
        return index


def is_descriptor(value: object) -> bool:
    """Triton has a class of these, and Gluon has others."""
    return hasattr(value, "block_shape") and hasattr(value, "base")


def is_buffer(value: object) -> bool:
    return isinstance(value, Buffer | Kept) or is_array(value)


def with_base(descriptor: Any, base: Any) -> Any:
    descriptor = copy.copy(descriptor)
    descriptor.base = base
    return descriptor


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """A list becomes a tuple, which is all that JSON can do for one."""
    if not isinstance(value, list | tuple):
        return function(value)
    items = [map_leaves(function, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def constant(value: Any) -> Any:
    if is_buffer(value) or isinstance(value, dict):
        raise InvalidError("it is a constexpr, so it takes a value that is known when compiling")
    return value.item() if isinstance(value, np.generic) else value


def operand(buffers: Buffers, value: Any) -> Any:
    if is_buffer(value) or (isinstance(value, str) and buffers is not None):
        return pointer(buffers, value)
    if is_descriptor(value):
        return with_base(value, pointer(buffers, value.base))
    if isinstance(value, dict):
        if set(value) == {"tensor_map"}:
            return _descriptor(buffers, value["tensor_map"])
        return Index(value) if set(value) == {"var"} else pointer(buffers, value)
    value = constant(value)
    try:
        mangle_type(value)
    except (TypeError, OverflowError):
        raise InvalidError(
            f"Triton takes arrays, numbers of up to 64 bits, None and tuples, not {value!r:.60}"
        ) from None
    return value


def pointer(buffers: Buffers, value: Any) -> Pointer:
    if type(value) is dict and "buffer" in value and set(value) <= {"buffer", "offset"}:
        (offset,) = parse_shape([value.get("offset", 0)])
        return replace(pointer(buffers, value["buffer"]), offset=offset)
    if buffers is not None and isinstance(value, str):
        return replace(_describe_named(buffers, value, ()), buffer=value)
    if buffers is not None or not is_buffer(value):
        wanted = "an array" if buffers is None else "a buffer's name"
        raise InvalidError(f"expected {wanted}, not {value!r:.60}")
    described = _describe(value, None)
    if isinstance(value, Kept) and "dtype" not in (value._buffer or {}):
        # A job may keep something else under its name. A view has the daemon check the dtype.
        return replace(described, buffer=value[...])
    return described


def _describe_named(buffers: Mapping[str, Any], name: str, seen: tuple[str, ...]) -> Pointer:
    if name not in buffers:
        raise InvalidError(f'the job has no buffer "{name}"')
    buffer = buffers[name]
    like = buffer.get("like") if isinstance(buffer, Mapping) else None
    if not isinstance(like, str) or like in seen:
        return _describe(buffer, None)
    try:
        model = _describe_named(buffers, like, (*seen, name))
    except InvalidError:
        model = None  # this buffer may state enough itself
    return _describe(buffer, model)


def _describe(buffer: Any, like: Pointer | None) -> Pointer:
    keys = buffer if isinstance(buffer, Mapping) else {"data": buffer}
    contents = (keys.get(key) for key in ("data", "from", "output"))
    models = [_describe_array(one) for one in contents if isinstance(one, Like) or is_array(one)]
    model = models[0] if models else like and replace(like, array=None)
    if model is None and "dtype" not in keys:
        raise InvalidError("Triton compiles for a buffer's dtype, so state its `dtype`")
    model = model or Pointer(None, "", None)
    if (dtype := dtype_name(keys.get("dtype", model.dtype))).startswith("complex"):
        raise InvalidError("Triton has no complex numbers; view them as pairs of floats")
    return Pointer(
        buffer,
        dtype,
        parse_shape(keys["shape"]) if "shape" in keys else model.shape,
        model.array,
    )


def _describe_array(array: Any) -> Pointer:
    if isinstance(array, Kept):
        return Pointer(array, array.dtype, array.shape)
    view = view_of(array, False)
    size = DTYPES[view.dtype_name].itemsize
    strides = [stride * size for stride in _row_major_strides(view.shape)]
    axes = zip(view.shape, view.strides or strides, strides, strict=True)
    if all(view.shape) and any(side > 1 and actual != dense for side, actual, dense in axes):
        # The kernel would get a row-major copy, and most likely the original's strides.
        raise InvalidError(
            "the array is not contiguous; pass a contiguous copy with that copy's strides or, "
            "for a transpose, the array that it was made from"
        )
    return Pointer(array, view.dtype_name, view.shape, view.result)


def _row_major_strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _descriptor(buffers: Buffers, keys: Any) -> Any:
    if not isinstance(keys, dict) or not {"buffer", "box"} <= set(keys) <= set(_MAP_KEYS):
        raise InvalidError(
            "for Triton, which chooses the rest, a tensor map has `buffer` and `box`, and may have "
            "`offset`, `shape`, `strides` and `fill`"
        )
    base = pointer(buffers, {"buffer": keys["buffer"], "offset": keys.get("offset", 0)})
    shape = parse_shape(keys["shape"]) if "shape" in keys else base.shape
    if shape is None:
        raise InvalidError("state the `shape` of the tensor map, or of its buffer")
    # Its constructor takes only PyTorch's tensors.
    descriptor = object.__new__(TensorDescriptor)
    descriptor.base, descriptor.shape = base, shape
    descriptor.strides = parse_shape(keys.get("strides", _row_major_strides(shape)))
    descriptor.block_shape = list(parse_shape(keys["box"]))
    descriptor.padding = keys.get("fill", "zero")
    if not len(shape) == len(descriptor.strides) == len(descriptor.block_shape):
        raise InvalidError(f"`box` and `strides` need a number for each axis of {list(shape)}")
    if descriptor.padding not in ("zero", "nan"):
        raise InvalidError('`fill` is "zero" or "nan"')
    return descriptor
