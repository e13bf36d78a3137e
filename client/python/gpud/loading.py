"""Jobs as dictionaries."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _gpud
from .errors import InvalidError, failure

StrPath: TypeAlias = str | os.PathLike[str]
Job: TypeAlias = Mapping[str, Any] | StrPath
Params: TypeAlias = Mapping[str, Any] | None


@dataclass(frozen=True)
class Spelled:
    """A whole number as a file spells it. By that the daemon tells whether it was rounded."""

    text: str

    def __float__(self) -> float:
        return float(self.text)


def load(path: StrPath, params: Params = None) -> dict[str, Any]:
    """A job file, with the first combination of its `params` filled in, as changed by `params`."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InvalidError(f"a job is a dictionary or a file's path, not {path!r:.80}")
    text = _gpud.load(os.fsencode("./-" if path == "-" else path), _settings_of(params))
    reply = parse(text)
    if "error" in reply:
        error = failure(text)
        raise type(error)(f"{os.fspath(path)}: {error.message}", error.data)
    return dict(reply["result"])


def parse(text: str | bytes) -> Any:
    """JSON, so that it means the same to the daemon when it is written again."""
    return json.loads(
        text, parse_float=_parse_float, parse_int=_parse_int, object_pairs_hook=_parse_object
    )


def with_keys(
    job: Job, params: Params, keys: dict[str, Any]
) -> tuple[dict[str, Any], tuple[bytes, ...]]:
    """The job as the extension takes it, and the settings for the params that it still has."""
    if type(job) is dict and not params:
        return job | keys if keys else job, ()
    if isinstance(job, Mapping):
        return {**job, **keys}, _settings_of(params)
    return load(job, params) | keys, ()


def _settings_of(params: Params) -> tuple[bytes, ...]:
    return tuple(
        f"{name}=".encode() + _gpud.to_json(value) for name, value in (params or {}).items()
    )


def _parse_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """A dictionary would keep only the last of them."""
    parsed = dict(members)
    if len(parsed) < len(members):
        ((key, _),) = Counter(key for key, _ in members).most_common(1)
        raise InvalidError(f'the key "{key}" is repeated; keep one')
    return parsed


def _parse_float(text: str) -> float | Spelled:
    value = float(text)
    return Spelled(text) if value.is_integer() and text != repr(value) else value


def _parse_int(text: str) -> int | Spelled:
    # Python would drop the sign of -0, and refuses thousands of digits.
    return Spelled(text) if text == "-0" or len(text) > 40 else int(text)
