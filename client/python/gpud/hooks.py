"""What the extension needs of the package."""

import os
from collections.abc import Mapping

import numpy as np
from numpy import empty, generic, ndarray

from .arguments import Buffer
from .arrays import is_array
from .errors import InvalidError, NoDaemonError, failure
from .kept import Kept
from .layout import DTYPES, dtype_name
from .loading import Spelled

# The extension takes these from here too.
__all__ = ["Buffer", "Kept", "NoDaemonError", "empty", "failure", "generic", "is_array", "ndarray"]

dtypes = tuple(DTYPES.values())


class Number(list[object]):
    """A dtype and a value. It stands for {dtype: value}, and is quicker to set and to encode."""


def plain(value: object) -> object:
    """What stands for a value in JSON. Bytes are the digits of a number."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.char not in "gGS":
        return value.tolist()
    if isinstance(value, complex):
        return {"re": value.real, "im": value.imag}
    if isinstance(value, Spelled):
        return value.text.encode()
    if isinstance(value, np.dtype | type):
        return dtype_name(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise InvalidError(f"a job cannot hold a value of the type {type(value).__name__}")


def typed(value: np.generic) -> dict[str, np.generic]:
    return {dtype_name(value.dtype): value}
