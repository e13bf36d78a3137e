"""Marks a kernel's arguments as outputs. A plain array is an input, and is never changed."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Like, is_tensor, view_of
from .errors import InvalidError
from .kept import Kept
from .layout import NAMES, dtype_name, parse_shape


class Buffer(dict[str, Any]):
    """A buffer with any of a job's keys, as an argument: `Buffer(file="x.npy")`."""


def out(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike, *, keep: bool = False
) -> Buffer:
    """Starts as zeros. The call returns it as a new array, or with `keep` as a kept buffer."""
    return _new(dtype_name(dtype), parse_shape(shape), keep)


def out_like(model: Any, *, keep: bool = False) -> Buffer:
    """As out(), with another array's shape and dtype. A tensor gives one of its own kind."""
    if type(model) is np.ndarray and not keep and (dtype := NAMES.get(model.dtype)):
        return Buffer(dtype=dtype, shape=model.shape, output=True)
    if not isinstance(model, Kept) and is_tensor(model):
        if not keep:
            return Buffer(output=Like(model))
        view = view_of(model, False)
        return _new(view.dtype_name, view.shape, keep)
    if not isinstance(model, np.ndarray | Kept):
        model = np.asarray(model)
    return _new(dtype_name(model.dtype), model.shape, keep)


def into(array: Any) -> Buffer:
    """Starts as zeros, and is then written into the array, which the call returns."""
    return Buffer(output=array if type(array) is np.ndarray else _writable(array))


def inout(array: Any) -> Buffer:
    """Starts as the array, and is then written back to it. The call returns the array."""
    return Buffer(data=array, output=array if type(array) is np.ndarray else _writable(array))


def _new(dtype: str, shape: Sequence[int], keep: bool) -> Buffer:
    if keep:
        return Buffer(dtype=dtype, shape=shape, keep=True)
    return Buffer(dtype=dtype, shape=shape, output=True)


def _writable(array: object) -> object:
    if isinstance(array, Kept):
        raise InvalidError("a kernel writes a kept buffer in place; pass it as it is")
    if not isinstance(array, np.ndarray) and not is_tensor(array):
        raise InvalidError(f"only an array can be written into, not a {type(array).__name__}")
    return array
