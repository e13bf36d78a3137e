"""What a data file's name says about its format."""

import os
from enum import Enum, auto


class Format(Enum):
    RAW = auto()
    NPY = auto()
    PNG = auto()
    JPEG = auto()
    FOREIGN = auto()  # well known, so that to take it for raw elements would be wrong

    @property
    def is_image(self) -> bool:
        return self in (Format.PNG, Format.JPEG)


_FOREIGN = (
    *("npz", "csv", "tsv", "txt", "json", "pt", "pth", "safetensors", "h5", "mat", "pkl", "gz"),
    *("zip", "bmp", "gif", "tif", "tiff", "webp", "exr", "hdr", "ppm", "pgm", "heic", "avif"),
)
_BY_EXTENSION = dict.fromkeys(_FOREIGN, Format.FOREIGN) | {
    "npy": Format.NPY,
    "png": Format.PNG,
    "jpg": Format.JPEG,
    "jpeg": Format.JPEG,
}


def format_of(path: str) -> Format:
    _, dot, extension = os.path.basename(path).rpartition(".")
    return _BY_EXTENSION.get(extension.lower(), Format.RAW) if dot else Format.RAW
