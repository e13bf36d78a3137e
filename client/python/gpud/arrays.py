"""Arrays of NumPy and of other libraries, as libgpud takes them.

Other libraries' arrays are reached through DLPack or the CUDA array interface. None of those
libraries is imported here.
"""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _gpud
from .errors import InvalidError, UnsupportedError
from .layout import DTYPES, NUMBERS, Array, Shape, dtype_name

# DLPack's kinds of device.
CPU, CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
# A producer orders CUDA's default stream behind its own work, and libgpud follows that one.
_DEFAULT_STREAM = 1


class View(NamedTuple):
    """The extension reads these by their positions."""

    result: Any  # what the caller gets back, if this is an output
    owner: Any  # keeps the memory alive
    address: int
    dtype: int
    shape: Shape
    strides: Shape | None
    is_swapped: bool = False
    is_cuda: bool = False
    stream: int = 0
    region: str | None = None
    byte_offset: int = 0

    @property
    def dtype_name(self) -> str:
        return list(DTYPES)[self.dtype]


@dataclass(frozen=True, eq=False, slots=True)
class Like:
    """As an output, a new array of the same kind, dtype and shape, in the same place."""

    model: Any


def is_tensor(value: object) -> bool:
    """Whether it is another library's array."""
    return not isinstance(value, np.ndarray) and (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )


def is_array(value: object) -> bool:
    return not isinstance(value, np.generic) and (hasattr(value, "__array__") or is_tensor(value))


def is_immutable(tensor: object) -> bool:
    return _library_of(tensor) in ("jax", "jaxlib")


def refuse_mask(array: object) -> None:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise InvalidError("a kernel cannot see an array's mask; give array.filled(value)")


def view_of(value: Any, is_output: bool) -> View:
    if isinstance(value, Like):
        return view_of(_empty_like(value.model), False)
    if is_output and is_immutable(value):
        return view_of(Like(value), True)
    if is_tensor(value):
        return _view_of_tensor(value, is_output)
    if is_output and not isinstance(value, np.ndarray):
        raise InvalidError(f"a {type(value).__name__} cannot be written into")
    return _view_of_numpy(np.asanyarray(value), is_output)


def _library_of(tensor: object) -> str:
    kind: type = type(tensor)
    return _library_of_class(kind)


@lru_cache
def _library_of_class(kind: type) -> str:
    """Programs have subclasses of their own."""
    names = [base.__module__.partition(".")[0] for base in kind.__mro__]
    return next((name for name in names if name in ("torch", "cupy", "jax", "jaxlib")), names[0])


def _view_of_numpy(array: Array, is_output: bool) -> View:
    refuse_mask(array)
    if is_output and not array.flags.writeable:
        raise InvalidError("the array is read-only")
    address = array.__array_interface__["data"][0]
    dtype = NUMBERS[dtype_name(array.dtype)]
    return View(array, array, address, dtype, array.shape, array.strides, not array.dtype.isnative)


def _view_of_tensor(tensor: Any, is_output: bool) -> View:
    if not hasattr(tensor, "__dlpack__"):
        return _view_by_cuda_interface(tensor, is_output)
    is_torch = _library_of(tensor) == "torch"
    source = _plain_torch(tensor, is_output) if is_torch else tensor
    device = source.__dlpack_device__()[0]
    is_cuda = device in (CUDA, _CUDA_MANAGED)
    if not is_cuda and device not in (CPU, _CUDA_HOST):
        raise UnsupportedError("the array lies neither in host memory nor on a CUDA device")
    try:
        capsule = source.__dlpack__(stream=_DEFAULT_STREAM) if is_cuda else source.__dlpack__()
        address, dtype, shape, strides = _gpud.describe_tensor(capsule)
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        if not is_output and not is_cuda and not is_torch and hasattr(tensor, "__array__"):
            return _view_of_numpy(np.asanyarray(tensor), False)
        raise InvalidError(f"its library cannot hand it over by DLPack: {error}") from error
    if dtype < 0:
        raise InvalidError(
            f"its dtype, {getattr(tensor, 'dtype', 'unknown')}, is not one of gpud's"
        )
    return View(tensor, capsule, address, dtype, shape, strides, is_cuda=is_cuda)


def _plain_torch(tensor: Any, is_output: bool) -> Any:
    """PyTorch refuses to export the first two kinds, and exports the third with the wrong sign."""
    if not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg()):
        if is_output and not tensor.is_inference():
            # A backward pass that needs the old values then fails, as after its own changes.
            sys.modules["torch"].autograd.graph.increment_version(tensor)
        return tensor
    if is_output:
        raise InvalidError("PyTorch would not know that this tensor has changed; give a plain one")
    return tensor.detach().resolve_conj().resolve_neg()


def _view_by_cuda_interface(tensor: Any, is_output: bool) -> View:
    interface = tensor.__cuda_array_interface__
    (address, is_readonly), dtype = interface["data"], np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise InvalidError("an array on a GPU can have no mask, and no other byte order")
    if is_output and is_readonly:
        raise InvalidError("the array is read-only")
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    return View(
        tensor,
        tensor,
        address,
        NUMBERS[dtype_name(dtype)],
        shape,
        strides and tuple(strides),
        is_cuda=True,
        stream=interface.get("stream") or 0,
    )


def _empty_like(model: Any) -> Any:
    name = _library_of(model)
    if hasattr(model, "__array_namespace__") and name != "cupy":
        library = model.__array_namespace__()
        # JAX would share a scalar's memory with other arrays.
        return library.asarray(library.empty_like(model), copy=None if model.ndim else True)
    if hasattr(sys.modules.get(name), "empty_like"):
        with model.device if name == "cupy" else nullcontext():
            return sys.modules[name].empty_like(model)
    view = view_of(model, False)
    if view.is_cuda:
        raise InvalidError(f"cannot make another {type(model).__name__}; make one, and use into()")
    return np.empty(view.shape, DTYPES[view.dtype_name])
