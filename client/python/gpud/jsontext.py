"""JSON, read and written so that it means what it does to the daemon."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import InvalidError, LimitError
from .layout import dtype_name

_ESCAPED_NUL = re.compile(r"(?<!\\)(\\\\)*\\u0000")


@dataclass(frozen=True)
class Spelled:
    """A whole number as a file spells it. By that the daemon tells whether it was rounded."""

    text: str

    def __float__(self) -> float:
        return float(self.text)


class _HasSpelled(Exception):
    """The fast encoder has no way to write given digits."""


def _parse_float(text: str) -> float | Spelled:
    value = float(text)
    if math.isinf(value):
        raise InvalidError(f"{text:.40} is too large for any type")
    return Spelled(text) if value.is_integer() and text != repr(value) else value


def _parse_int(text: str) -> int | Spelled:
    # Python would drop the sign of -0, and refuses thousands of digits.
    return Spelled(text) if text == "-0" or len(text) > 40 else int(text)


def _parse_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(members)
    if len(parsed) < len(members):
        ((key, _),) = Counter(key for key, _ in members).most_common(1)
        raise InvalidError(f'the key "{key}" is repeated; keep one')
    return parsed


def parse(data: bytes) -> Any:
    try:
        return json.loads(
            data.decode("utf-8-sig"),
            parse_float=_parse_float,
            parse_int=_parse_int,
            object_pairs_hook=_parse_object,
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"line {line}: this is not UTF-8; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InvalidError(f"line {error.lineno}, column {error.colno}: {_why(error)}") from None
    except RecursionError:
        raise LimitError("the JSON is nested too deeply") from None


def _why(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if "\0" in error.doc:
        return "the file holds NUL bytes; save it as UTF-8, not UTF-16"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "remove the trailing comma before this"
    if not error.doc.strip():
        return "the file is empty"
    found = repr(rest[:12]) if rest else "the end of the file"
    return f"{error.msg.removesuffix(' at')}; found {found}"


def _plain(value: object) -> object:
    if isinstance(value, Spelled):
        raise _HasSpelled
    if isinstance(value, np.generic | np.ndarray) and value.dtype.char not in "gG":
        return value.tolist()
    if isinstance(value, np.dtype | type):
        return dtype_name(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InvalidError(f"a job cannot hold a value of the type {type(value).__name__}")


_encoder = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_plain
)


def _print_spelled(value: object) -> str:
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, Mapping):
        members = (f"{_encoder.encode(str(key))}:{_print_spelled(value[key])}" for key in value)
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_print_spelled, value)) + "]"
    return _encoder.encode(value)


def to_text(value: object) -> str:
    try:
        return _encoder.encode(value)
    except _HasSpelled:
        return _print_spelled(value)


def to_bytes(value: object) -> bytes:
    """Refuses what the daemon could not parse, since its error would name no request."""
    text = to_text(value)
    if "\\u0000" in text and _ESCAPED_NUL.search(text):
        raise InvalidError("a string in a job cannot hold \\u0000")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidError("a string in the job holds half of a surrogate pair") from None
