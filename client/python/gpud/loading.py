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


class Deferred:
    """A kernel in a job that the client compiles, once the params have their values."""

    def resolve(self, job: dict[str, Any]) -> dict[str, Any]:
        """A copy of the job, with code in this kernel's place."""
        raise NotImplementedError


def is_triton(value: object) -> bool:
    """Whether it is one of Triton's functions. This does not import Triton."""
    return any(base.__module__.startswith("triton.") for base in type(value).__mro__)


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
    if type(job) is not dict and not isinstance(job, Mapping):
        return load(job, params) | keys, ()
    merged = job if type(job) is dict and not keys else {**job, **keys}
    settings = _settings_of(params) if params else ()
    if isinstance(kernels := merged.get("kernels"), dict):
        for kernel in kernels.values():
            if type(kernel) is not dict and (isinstance(kernel, Deferred) or is_triton(kernel)):
                return _resolve(merged, settings), ()
    return merged, settings


def _resolve(job: dict[str, Any], settings: tuple[bytes, ...]) -> dict[str, Any]:
    kernels = job["kernels"].values()
    if any(map(is_triton, kernels)):
        raise InvalidError("a job takes gpu.kernel(function), not the Triton function itself")
    if settings or "params" in job:
        job = _fill_in(job, settings)
    for kernel in dict.fromkeys(kernel for kernel in kernels if isinstance(kernel, Deferred)):
        job = kernel.resolve(job)
    return job


def _fill_in(job: dict[str, Any], settings: tuple[bytes, ...]) -> dict[str, Any]:
    """libgpud fills in an outline of the job, which has only its strings."""
    rest = {key: job[key] for key in job if key != "params"}
    text = _gpud.fill_in(_gpud.to_json(job | _outline(rest)), settings)
    reply = json.loads(text)
    if "error" in reply:
        raise failure(text)
    return dict(_merge(rest, reply["result"]))


def _outline(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _outline(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    return value if isinstance(value, str) else None


def _merge(value: Any, filled: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _merge(item, filled[str(key)]) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(_merge, value, filled))
        return type(value)(*items) if hasattr(value, "_fields") else items
    return filled if isinstance(value, str) and "${" in value else value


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
