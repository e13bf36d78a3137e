"""An output's file, which appears whole or not at all."""

import contextlib
import errno
import os
import stat
from io import FileIO

import numpy as np

from ..descriptors import write_array
from ..errors import InvalidError
from ..layout import Array, Layout, layout_of
from . import images, npy
from .formats import Format, format_of
from .loading import NOT_PATHS, is_path


class OutputFile:
    """Written as a draft beside its path, which it replaces only when it is published."""

    def __init__(self, path: str) -> None:
        if path in NOT_PATHS or not is_path(path):
            raise InvalidError("expected a file's path, or true without quotes")
        self._format = format_of(path)
        if self._format is Format.FOREIGN:
            raise InvalidError(
                "gpud does not write this format; use .npy, .png, .jpg or, for raw bytes, .bin"
            )
        self.is_image = self._format.is_image
        if self.is_image:
            images.require_codecs()
        self.path = path
        self.real_path = _resolve(path)
        self.offset = npy.HEADER_BYTES if self._format is Format.NPY else 0
        folder = os.path.dirname(self.real_path)
        self._draft_path = os.path.join(folder, f".gpud-{os.urandom(8).hex()}")
        self._is_named = False
        self._is_published = False

        mode = _mode_to_keep(self.real_path)
        self.file = FileIO(self._create(folder), "r+")
        if mode is not None:
            with contextlib.suppress(OSError):  # some file systems have no modes
                os.fchmod(self.file.fileno(), mode)

    def write(self, array: Array) -> None:
        """Instead of the daemon writing to `file`, from `offset` on."""
        data = np.frombuffer(images.encode(array, self._format), "u1") if self.is_image else array
        write_array(self.file, data, self.offset)
        self.complete(layout_of(array))

    def complete(self, layout: Layout) -> None:
        if self._format is Format.NPY:
            write_array(self.file, np.frombuffer(npy.format_header(layout), "u1"), 0)
        if not self._is_named:
            # Only given a descriptor does Python call linkat(), which can follow the link.
            source = f"/proc/self/fd/{self.file.fileno()}"
            os.link(source, self._draft_path, src_dir_fd=self.file.fileno())
            self._is_named = True
        # On a network, a full disk may show only now.
        os.close(os.dup(self.file.fileno()))

    def publish(self) -> None:
        if not self._is_published:
            os.rename(self._draft_path, self.real_path)
            self._is_published = True

    def close(self) -> None:
        self.file.close()
        if not self._is_published:
            with contextlib.suppress(OSError):
                os.unlink(self._draft_path)

    def _create(self, folder: str) -> int:
        # A file without a name vanishes even if the process is killed, but NFS has none such.
        try:
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise
        self._is_named = True
        return os.open(self._draft_path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o666)


def _resolve(path: str) -> str:
    folder, name = os.path.split(path)
    path = os.path.join(os.path.realpath(folder, strict=True), name)
    return os.path.realpath(path) if os.path.exists(path) else path


def _mode_to_keep(path: str) -> int | None:
    if not os.path.exists(path):
        return None
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise InvalidError("it is a folder, a pipe or a device, not a file")
    if not os.access(path, os.W_OK):
        raise InvalidError("you may not write it")
    return mode & 0o777
