"""Arrays to and from open files. The daemon shares their position, so it is never used."""

import os
from io import FileIO

from .errors import InvalidError
from .layout import Array, bytes_of, packed


def memory_file(name: str) -> FileIO:
    return FileIO(os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING), "r+")


def write_array(file: FileIO, array: Array, offset: int) -> None:
    data = bytes_of(packed(array))
    done = 0
    while done < len(data):
        done += os.pwrite(file.fileno(), data[done:], offset + done)


def read_into(file: FileIO, array: Array, offset: int) -> Array:
    """Fills a packed array, and returns it."""
    data = bytes_of(array)
    done = 0
    while done < len(data):
        count = os.preadv(file.fileno(), [data[done:]], offset + done)
        if not count:
            raise InvalidError("the file has shrunk while it was read")
        done += count
    return array
