"""An output's file, which appears whole or not at all."""

import numpy as np

from ..descriptors import write_array
from ..errors import InvalidError
from ..layout import Array, Layout, layout_of
from . import images, npy
from .draft import Draft
from .formats import Format, format_of
from .loading import NOT_PATHS, is_path


class OutputFile(Draft):
    """Written beside its path, which it replaces only when it is published."""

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
        self.offset = npy.HEADER_BYTES if self._format is Format.NPY else 0
        super().__init__(path)

    def write(self, array: Array) -> None:
        """Instead of the daemon writing to `file`, from `offset` on."""
        data = np.frombuffer(images.encode(array, self._format), "u1") if self.is_image else array
        write_array(self.file, data, self.offset)
        self.complete(layout_of(array))

    def complete(self, layout: Layout) -> None:
        if self._format is Format.NPY:
            write_array(self.file, np.frombuffer(npy.format_header(layout), "u1"), 0)
        self.finish()
