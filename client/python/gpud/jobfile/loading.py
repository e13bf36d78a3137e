"""Reads a job file into a job that no longer depends on the file's folder."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

from .. import jsontext
from ..errors import InvalidError, blaming
from .params import apply_params

StrPath: TypeAlias = str | os.PathLike[str]
Job: TypeAlias = Mapping[str, Any] | StrPath

# As an `output`, these are mistakes, and not paths.
NOT_PATHS = ("true", "false", "-")


def is_path(value: object) -> TypeGuard[StrPath]:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and value != "" and "\0" not in value
    )


def suggest_filename(kernel: dict[str, Any]) -> None:
    """Compilers' messages name a kernel's file as the job does."""
    name = os.fspath(kernel["file"])
    if name.isprintable() and not set(name) & set('"\\'):
        kernel.setdefault("filename", name)


def load(job: Job, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The job with the first combination of its `params` filled in, as changed by `params`."""
    if isinstance(job, Mapping):
        return apply_params(job, params or {})
    if not is_path(job):
        raise InvalidError(f"a job is a dictionary or a file's path, not {job!r:.80}")

    with blaming("", os.fspath(job)):
        with open(job, "rb") as file:
            parsed = jsontext.parse(file.read())
        if not isinstance(parsed, dict):
            raise InvalidError("a job is an object with `kernels`, `buffers` and `steps`")
        loaded = apply_params(parsed, params or {})
    _anchor_paths(loaded, os.path.dirname(job))
    return loaded


def _members(job: dict[str, Any], key: str) -> Iterator[dict[str, Any]]:
    """Each as a copy in place of the original, which a param may have put in several places."""
    if isinstance(job.get(key), dict):
        job[key] = members = dict(job[key])
        for name, member in members.items():
            if isinstance(member, dict):
                members[name] = dict(member)
                yield members[name]


def _anchor_paths(job: dict[str, Any], folder: str) -> None:
    def anchored(path: Any) -> Any:
        return os.path.join(folder, path) if is_path(path) else path

    for kernel in _members(job, "kernels"):
        if is_path(kernel.get("file")):
            suggest_filename(kernel)
            kernel["file"] = anchored(kernel["file"])
        if isinstance(kernel.get("include_dirs"), list):
            kernel["include_dirs"] = [anchored(path) for path in kernel["include_dirs"]]
    for buffer in _members(job, "buffers"):
        if "file" in buffer:
            buffer["file"] = anchored(buffer["file"])
        if is_path(buffer.get("output")) and buffer["output"] not in NOT_PATHS:
            buffer["output"] = anchored(buffer["output"])
