"""Dtypes and shapes, between NumPy and a job's buffers."""

import operator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _gpud
from .errors import InvalidError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# What holds the floats that NumPy lacks. ml_dtypes saves the first two as bytes of no type.
_STAND_INS: dict[str, Any] = {
    "bfloat16": "V2",
    "float8_e4m3fn": "V1",
    "float8_e5m2": [("float8_e5m2", "V1")],
}
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(_STAND_INS.get(name, name)) for name in _gpud.list_dtypes()
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
NUMBERS = {name: number for number, name in enumerate(DTYPES)}  # libgpud's


def dtype_name(dtype: Any) -> str:
    """gpud's name for a NumPy dtype, or for anything that stands for one.

    A string may also be spelt as in a job. But to NumPy "i8" and "u8" have 8 bytes, not 8 bits.
    """
    if isinstance(dtype, np.dtype) and dtype in NAMES:
        return NAMES[dtype]
    if isinstance(dtype, str) and dtype not in ("i8", "u8") and (spelt := _gpud.spell_dtype(dtype)):
        return spelt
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
    raise InvalidError(f"its dtype, {dtype}, is not one of gpud's")


@cache
def _float8_values(name: str) -> Array:
    """Each 8-bit float is the start of a float16, but for e4m3's shorter exponent."""
    bits = np.arange(256, dtype=np.uint16)
    if name == "float8_e5m2":
        return (bits << 8).view(np.float16).astype(np.float32)
    values: Array = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16).astype(np.float32)
    values[[0x7F, 0xFF]] = np.nan
    return values * 256


def widen(array: Array) -> Array:
    """As float32, if it holds one of the floats that NumPy lacks."""
    name = NAMES.get(array.dtype)
    if name not in _STAND_INS:
        return array
    if name != "bfloat16":
        return np.asarray(_float8_values(name)[array.view(np.uint8)])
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
