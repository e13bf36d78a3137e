"""Converts an image of [height, width, channels] to another dtype and number of channels."""

import numpy as np

from ..errors import InvalidError
from ..layout import BFLOAT16, Array, dtype_name, widen_bfloat16

_FULL_SCALE = {"uint8": 255, "uint16": 65535}


def as_image(array: Array) -> Array:
    image = array[..., np.newaxis] if array.ndim == 2 else array
    if image.ndim != 3 or not image.size or image.shape[2] > 4:
        raise InvalidError(f"an image is [height, width, 1 to 4 channels], not {list(array.shape)}")
    dtype = dtype_name(image.dtype)
    if dtype not in _FULL_SCALE and "float" not in dtype:
        raise InvalidError(f"an image holds uint8, uint16 or floats, not {dtype}")
    return image


def convert(image: Array, dtype: str, channels: int) -> Array:
    if image.dtype == BFLOAT16:
        image = widen_bfloat16(image)
    if channels != image.shape[2]:
        image = _with_channels(image, channels)
    if image.dtype.name == dtype:
        return image
    if image.dtype.name in _FULL_SCALE:
        levels = np.arange(_full_scale(image) + 1) / _full_scale(image)
        return _from_fractions(levels, dtype).take(image)
    return _from_fractions(image.astype(np.float64), dtype)


def _full_scale(image: Array) -> int:
    return _FULL_SCALE.get(image.dtype.name, 1)


def _has_alpha(channels: int) -> bool:
    return channels % 2 == 0


def _with_channels(image: Array, channels: int) -> Array:
    had = image.shape[2]
    if had > 2 >= channels:
        raise InvalidError(f"it has colour, which {channels} channels cannot hold")
    if _has_alpha(had) and not _has_alpha(channels):
        least_opaque = _full_scale(image) * (1 - 0.5 / 255)
        if np.any(image[..., -1].astype(np.float64) < least_opaque):
            raise InvalidError(f"it has transparent pixels, which {channels} channels cannot hold")

    converted = np.empty((*image.shape[:2], channels), image.dtype)
    converted[..., : channels - _has_alpha(channels)] = image[..., : had - _has_alpha(had)]
    if _has_alpha(channels):
        converted[..., -1] = image[..., -1] if _has_alpha(had) else _full_scale(image)
    return converted


def _from_fractions(fractions: Array, dtype: str) -> Array:
    """An integer takes what lies outside 0 to 1 as the nearer end, and NaN as 0."""
    if dtype in _FULL_SCALE:
        levels: Array = np.fmin(np.fmax(fractions, 0), 1) * _FULL_SCALE[dtype] + 0.5
        return levels.astype(dtype)
    if dtype != "bfloat16":
        return fractions.astype(dtype)
    mantissas, exponents = np.frexp(fractions)
    rounded = np.ldexp(np.rint(mantissas * 2**8), exponents - 8).astype(np.float32)
    halves: Array = (rounded.view(np.uint32) >> 16).astype(np.uint16)
    return halves.view(BFLOAT16)
