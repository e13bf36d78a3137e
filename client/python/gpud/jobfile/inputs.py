"""Opens a buffer's `file`. Where its bytes are a buffer's already, the daemon reads them itself."""

import os
import stat
from io import FileIO
from typing import Any, NamedTuple

import numpy as np

from ..descriptors import memory_file, read_into, write_array
from ..errors import InvalidError
from ..layout import DTYPES, Array, Buffers, Layout, stated_dtype, whole_number
from . import images, npy, pixels
from .formats import Format, format_of


class StoredArray(NamedTuple):
    file: FileIO
    offset: int
    layout: Layout

    def read(self) -> Array:
        array = np.empty(self.layout.shape, DTYPES[self.layout.dtype])
        return read_into(self.file, array, self.offset)


def open_input(path: str, buffers: Buffers, buffer: dict[str, Any]) -> Array | StoredArray:
    dtype = stated_dtype(buffers, buffer)
    file = _open_regular(path)
    data: Array | StoredArray | None = None
    try:
        kind = format_of(path)
        # Read as raw, a .npy under another name would have its header taken for numbers.
        is_disguised = kind is Format.RAW and file.read(len(npy.MAGIC)) == npy.MAGIC
        if kind is Format.NPY or is_disguised:
            data = _open_npy(file)
        elif kind.is_image:
            data = _read_image(file, dtype, buffer)
        else:
            data = _open_raw(file, dtype, kind)
        return data
    finally:
        if not isinstance(data, StoredArray):
            file.close()


def _open_regular(path: str) -> FileIO:
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode):
        return FileIO(path)
    if not stat.S_ISFIFO(mode):
        raise InvalidError("it is a folder or a device, not a file")
    # What comes through a pipe is gathered, since a region needs a file.
    with FileIO(path) as pipe:
        data = np.frombuffer(pipe.readall(), np.uint8)
    file = memory_file("gpud-pipe")
    write_array(file, data, 0)
    return file


def _open_npy(file: FileIO) -> Array | StoredArray:
    header = npy.read_header(file)
    if header.stored_dtype.isnative and not header.is_fortran:
        return StoredArray(file, header.offset, header.layout)
    order = -1 if header.is_fortran else 1
    array = np.empty(header.layout.shape[::order], header.stored_dtype)
    read_into(file, array, header.offset)
    return array.T if header.is_fortran else array


def _read_image(file: FileIO, dtype: str | None, buffer: dict[str, Any]) -> Array:
    image = images.decode(file.readall())
    channels = whole_number(buffer.pop("channels", image.shape[2]))
    if not 1 <= channels <= 4:
        raise InvalidError(f"`channels` is from 1 to 4, not {channels}")
    return pixels.convert(
        image, dtype if dtype and "float" in dtype else image.dtype.name, channels
    )


def _open_raw(file: FileIO, dtype: str | None, kind: Format) -> StoredArray:
    width = DTYPES[dtype].itemsize if dtype else 0
    if kind is Format.FOREIGN and width != 1:
        raise InvalidError(
            "gpud does not decode this format; save the array as .npy, "
            "or take the file's bytes with the dtype uint8"
        )
    if not dtype:
        raise InvalidError("it is read as raw bytes, so the buffer needs `dtype`")
    size = os.fstat(file.fileno()).st_size
    if size % width:
        raise InvalidError(f"its {size} bytes are not a whole number of {dtype} elements")
    return StoredArray(file, 0, Layout(dtype, (size // width,)))
