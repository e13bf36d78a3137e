"""Dtypes and shapes, between NumPy and a job's buffers."""

import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Buffers: TypeAlias = Mapping[str, Any]

# NumPy has no bfloat16, and ml_dtypes saves it as two bytes of no type.
BFLOAT16 = np.dtype("V2")
DTYPES: dict[str, np.dtype[Any]] = {
    name: BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "bfloat16", "float32", "float64"),
    )
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Layout(NamedTuple):
    dtype: str
    shape: Shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize


def dtype_name(dtype: Any) -> str:
    """gpud's name for a NumPy dtype, or for anything that stands for one."""
    if isinstance(dtype, np.dtype) and dtype in NAMES:
        return NAMES[dtype]
    if isinstance(dtype, str) and dtype.lower() in DTYPES:
        return dtype.lower()
    try:
        dtype = np.dtype(dtype)
    except TypeError:
        raise InvalidError(f'"{dtype}" is not one of the dtypes: {", ".join(DTYPES)}') from None
    name: str = NAMES.get(dtype, dtype.name)
    if name in DTYPES:
        return name
    if dtype.names:
        raise InvalidError("it is a structured array; give each field by itself")
    if dtype.hasobject:
        raise InvalidError("it holds Python objects; give a numeric array")
    hint = "; view complex numbers as pairs of floats" if dtype.kind == "c" else ""
    raise InvalidError(f"its dtype, {dtype}, is not one of gpud's{hint}")


def layout_of(array: Array) -> Layout:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise InvalidError("a kernel cannot see an array's mask; give array.filled(value)")
    return Layout(dtype_name(array.dtype), array.shape)


def is_packed(array: Array) -> bool:
    """Whether the array's bytes lie as a buffer's do."""
    return array.flags.c_contiguous and array.dtype.isnative


def packed(array: Array) -> Array:
    if is_packed(array):
        return array
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def bytes_of(array: Array) -> memoryview:
    """Of a packed array, and without a copy."""
    return np.asarray(array).reshape(-1).view(np.uint8).data


def widen_bfloat16(array: Array) -> Array:
    wide = array.view(np.uint16).astype(np.uint32)
    wide <<= np.uint32(16)
    return wide.view(np.float32)


def regroups(first: Shape, second: Shape) -> bool:
    """Whether one shape only merges neighbouring axes of the other."""
    if math.prod(first) != math.prod(second):
        return False
    cuts = [set(itertools.accumulate(shape, operator.mul, initial=1)) for shape in (first, second)]
    return not math.prod(first) or cuts[0] <= cuts[1] or cuts[1] <= cuts[0]


def whole_number(value: Any) -> int:
    """In any of the ways that a job may spell one."""
    try:
        if not isinstance(value, bool) and float(value) >= 0 and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidError(f"expected a whole number, 0 or more, not {value!r}")


def parse_shape(value: Any) -> Shape:
    sides = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return tuple(side if type(side) is int and side >= 0 else whole_number(side) for side in sides)


def stated(buffers: Buffers, buffer: Any, key: str) -> Any:
    """The nearest value of a key, along the buffers that one is `like`, or None."""
    for _ in buffers:
        if not isinstance(buffer, dict):
            break
        if key in buffer:
            return buffer[key]
        like = buffer.get("like")
        buffer = buffers.get(like) if isinstance(like, str) else None
    return None


def stated_dtype(buffers: Buffers, buffer: Any) -> str | None:
    dtype = stated(buffers, buffer, "dtype")
    if dtype is None:
        return None
    if isinstance(dtype, np.dtype | type) or str(dtype).lower() in DTYPES:
        return dtype_name(dtype)
    # NumPy reads "float" as float64, where the writer of a kernel means float32.
    raise InvalidError(f'"{dtype}" is not one of the dtypes: {", ".join(DTYPES)}')


def adopt(buffers: Buffers, buffer: dict[str, Any], layout: Layout) -> None:
    """Gives a buffer the layout of its data, with which whatever the job states must agree."""
    dtype, shape = stated_dtype(buffers, buffer), stated(buffers, buffer, "shape")
    if dtype not in (None, layout.dtype):
        raise InvalidError(f"it holds {layout.dtype}, but the buffer is declared as {dtype}")
    if shape is not None and not regroups(layout.shape, parse_shape(shape)):
        raise InvalidError(
            f"its data has the shape {list(layout.shape)}, "
            f"but the buffer is declared with {list(parse_shape(shape))}"
        )
    buffer["dtype"] = layout.dtype
    buffer["shape"] = layout.shape if shape is None else shape
