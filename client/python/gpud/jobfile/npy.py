"""The header of a .npy file."""

import os
import struct
from io import FileIO
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from ..errors import InvalidError
from ..layout import DTYPES, Layout, dtype_name

MAGIC = b"\x93NUMPY"
# Fixed, because the daemon writes the data before its shape is known here.
HEADER_BYTES = 256


class Header(NamedTuple):
    layout: Layout
    stored_dtype: np.dtype[Any]
    is_fortran: bool
    offset: int


def read_header(file: FileIO) -> Header:
    file.seek(0)
    start = file.read(len(MAGIC) + 2)
    if len(start) < len(MAGIC) + 2 or not start.startswith(MAGIC):
        raise InvalidError("it is not a .npy file: it does not start like one")
    version = start[len(MAGIC)]
    if not 1 <= version <= 3:
        raise InvalidError(f"it is a .npy of version {version}; gpud reads 1 to 3")

    # Version 3 differs from 2 only in how it encodes the names of fields.
    readers = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
    try:
        shape, is_fortran, dtype = readers[version > 1](file)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise InvalidError("its .npy header is damaged or truncated") from None
    if any(side < 0 for side in shape):
        raise InvalidError("its .npy header is damaged")

    layout = Layout(dtype_name(dtype), shape)
    length = os.fstat(file.fileno()).st_size - file.tell()
    if length != layout.nbytes:
        raise InvalidError(
            f"it {'is truncated' if length < layout.nbytes else 'holds more than one array'}: "
            f"the shape {list(shape)} needs {layout.nbytes} bytes of data, and it has {length}"
        )
    return Header(layout, dtype, is_fortran, file.tell())


def format_header(layout: Layout) -> bytes:
    sides = "".join(f"{side}," for side in layout.shape)
    dtype = DTYPES[layout.dtype]
    descr = f"{'<' if dtype.itemsize > 1 else '|'}{dtype.kind}{dtype.itemsize}"
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sides}), }}"
    length = HEADER_BYTES - len(MAGIC) - 4
    return MAGIC + struct.pack("<BBH", 1, 0, length) + text.encode().ljust(length - 1) + b"\n"
