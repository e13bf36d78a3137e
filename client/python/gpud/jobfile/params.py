"""Fills a job's `params` into its strings."""

import difflib
import os
import re
from collections.abc import Mapping
from typing import Any

from .. import jsontext
from ..errors import InvalidError, blaming

_REFERENCE = re.compile(r"\$\{([^}]*)\}")
_IDENTIFIER = re.compile(r"(?!(NaN|Infinity)\Z)[A-Za-z_][A-Za-z0-9_]*")


def apply_params(job: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(job)
    if "params" not in rest and not settings:
        return rest
    params = rest.pop("params", {})
    values = _first_combination(params)
    for name in settings:
        _look_up(values, name)
    values.update(settings)
    used: set[str] = set()
    filled = dict(_fill(rest, values, (), used)) if values else rest
    if isinstance(params, dict):
        _check_used(params, used, "params")
    else:
        for index, combination in enumerate(params):
            _check_used(combination, used, f"params[{index}]")
    return filled


def _check_used(names: dict[str, Any], used: set[str], path: str) -> None:
    """If `names` also lacks one that the job uses, that is a typo, which substitution explains."""
    if used < names.keys():
        name = next(name for name in names if name not in used)
        with blaming(f"{path}.{name}"):
            raise InvalidError(
                f"nothing uses the param {name}; a kernel's code sees it only through "
                f'"defines": {{"{name}": "${{{name}}}"}}'
            )


def _first_combination(params: Any) -> dict[str, Any]:
    if isinstance(params, list | tuple):
        if not params:
            with blaming("params"):
                raise InvalidError("expected at least one combination")
        for index, combination in enumerate(params):
            _check_names(combination, f"params[{index}]")
        return dict(params[0])

    _check_names(params, "params")
    for name, values in params.items():
        if not isinstance(values, list | tuple | range) or not values:
            with blaming(f"params.{name}"):
                raise InvalidError("expected a list of values")
    return {name: values[0] for name, values in params.items()}


def _check_names(members: Any, path: str) -> None:
    with blaming(path):
        if not isinstance(members, dict):
            raise InvalidError("expected an object with a key for each parameter")
    for name in members:
        if not _IDENTIFIER.fullmatch(name):
            with blaming(f"{path}.{name}"):
                raise InvalidError("a parameter's name must be an identifier")


def _look_up(values: dict[str, Any], name: str) -> Any:
    if name not in values:
        nearest = difflib.get_close_matches(name, values, n=1, cutoff=0)
        hint = f"; the nearest is {nearest[0]}" if nearest else ""
        raise InvalidError(f'`params` has no "{name}"{hint}')
    return values[name]


def _fill(value: Any, values: dict[str, Any], keys: tuple[str | int, ...], used: set[str]) -> Any:
    is_code = len(keys) == 3 and keys[0] == "kernels" and keys[2] in ("source", "headers")
    if isinstance(value, dict) and not is_code:
        return {key: _fill(member, values, (*keys, key), used) for key, member in value.items()}
    if isinstance(value, list | tuple) and not is_code:
        return [_fill(item, values, (*keys, index), used) for index, item in enumerate(value)]
    if not isinstance(value, str) or is_code or "${" not in value:
        return value

    used.update(_REFERENCE.findall(value))
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    with blaming(path[1:]):
        if whole := _REFERENCE.fullmatch(value):
            return _look_up(values, whole[1])
        return _REFERENCE.sub(lambda match: _as_text(_look_up(values, match[1])), value)


def _as_text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, str | os.PathLike) else jsontext.to_text(value)
