"""Dtypes and shapes, between NumPy and a job's buffers."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _gpud
from .errors import InvalidError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# NumPy has no bfloat16, and ml_dtypes saves it as two bytes of no type.
BFLOAT16 = np.dtype("V2")
DTYPES: dict[str, np.dtype[Any]] = {
    name: BFLOAT16 if name == "bfloat16" else np.dtype(name) for name in _gpud.list_dtypes()
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
NUMBERS = {name: number for number, name in enumerate(DTYPES)}  # libgpud's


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


def widen_bfloat16(array: Array) -> Array:
    wide = array.view(np.uint16).astype(np.uint32)
    wide <<= np.uint32(16)
    return wide.view(np.float32)


def parse_shape(value: Any) -> Shape:
    sides = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return tuple(side if type(side) is int and side >= 0 else _parse_side(side) for side in sides)


def _parse_side(value: Any) -> int:
    try:
        side = (
            int(value)
            if isinstance(value, float | np.floating) and value % 1 == 0
            else operator.index(value)
        )
        if side >= 0 and not isinstance(value, bool):
            return side
    except TypeError:
        pass
    raise InvalidError(f"expected a whole number, 0 or more, not {value!r}")
