"""PNG and JPEG, with the values as they are stored.

Pillow is fast, but it cuts 16-bit colour to 8 bits and misses the transparent colour of grey
below 8 bits. Those PNGs go through PyPNG.
"""

import importlib
import io
import zlib
from types import ModuleType

import numpy as np

from ..errors import InvalidError, UnsupportedError
from ..layout import Array
from . import pixels
from .formats import Format

_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_JPEG_MAGIC = b"\xff\xd8\xff"
_PNG_DEPTH_AND_COLOUR_TYPE = slice(24, 26)
_PNG_GREY = 0
_JPEG_QUALITY = 95


def require_codecs() -> None:
    _import("PIL.Image")


def decode(data: bytes) -> Array:
    """Gives [height, width, channels]."""
    try:
        if data.startswith(_PNG_MAGIC):
            depth, colour_type = data[_PNG_DEPTH_AND_COLOUR_TYPE]
            is_unusual = depth == 16 or (depth < 8 and colour_type == _PNG_GREY)
            return _decode_unusual_png(data) if is_unusual else _decode_png(data)
        if data.startswith(_JPEG_MAGIC):
            return _decode_jpeg(data)
    except (OSError, SyntaxError, ValueError, IndexError, zlib.error) as error:
        raise InvalidError(f"the image is damaged: {error}") from None
    raise InvalidError("it is neither a PNG nor a JPEG, whatever its name says")


def encode(array: Array, kind: Format) -> bytes:
    image = pixels.as_image(array)
    height, width, channels = image.shape
    file = io.BytesIO()
    if kind is Format.PNG and image.dtype == np.uint16:
        writer = _import("png").Writer(
            width, height, greyscale=channels <= 2, alpha=channels % 2 == 0, bitdepth=16
        )
        writer.write_packed(file, (row.astype(">u2").tobytes() for row in image))
        return file.getvalue()

    if kind is Format.JPEG and channels % 2 == 0:
        channels -= 1
    image = pixels.convert(image, "uint8", channels)
    picture = _import("PIL.Image").fromarray(image[..., 0] if channels == 1 else image)
    try:
        if kind is Format.PNG:
            # Several times faster than the default, and on photographs about as small.
            picture.save(file, "PNG", compress_type=zlib.Z_RLE)
        else:
            picture.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4")
    except OSError as error:
        raise InvalidError(f"cannot make a {kind.name} of {width}x{height}: {error}") from None
    return file.getvalue()


def _import(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UnsupportedError(
            "images need Pillow and PyPNG; install them with the extra, gpud[images]"
        ) from None


def _decode_png(data: bytes) -> Array:
    open_png = _import("PIL.PngImagePlugin").PngImageFile
    open_png(io.BytesIO(data)).verify()  # loading alone checks no checksums
    picture = open_png(io.BytesIO(data))
    mode = "RGB" if picture.mode == "P" else picture.mode
    if "transparency" in picture.info:
        mode += "A"
    return np.atleast_3d(np.asarray(picture if mode == picture.mode else picture.convert(mode)))


def _decode_unusual_png(data: bytes) -> Array:
    png = _import("png")
    try:
        width, height, rows, info = png.Reader(bytes=data).read()
        dtype = np.uint16 if info["bitdepth"] == 16 else np.uint8
        stored: Array = np.array([np.asarray(row) for row in rows], dtype).reshape(
            height, width, -1
        )
    except png.Error as error:
        raise ValueError(error) from None
    full_scale = np.iinfo(dtype).max
    image: Array = stored * dtype(full_scale // (2 ** info["bitdepth"] - 1))
    if "transparent" not in info:
        return image
    is_opaque = np.any(stored != np.array(info["transparent"]), axis=2)
    return np.dstack([image, np.where(is_opaque, full_scale, 0).astype(dtype)])


def _decode_jpeg(data: bytes) -> Array:
    picture = _import("PIL.JpegImagePlugin").JpegImageFile(io.BytesIO(data))
    if picture.mode == "CMYK":
        raise InvalidError("the JPEG is in CMYK; save it in RGB")
    picture.load()
    return np.atleast_3d(np.asarray(picture))
