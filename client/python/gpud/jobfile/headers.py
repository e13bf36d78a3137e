"""Follows a kernel's #include lines through its own folder and `include_dirs`, and nowhere else.

Each file gets one name, which replaces the one in the line, so that the daemon's compilers need
no folders. Conditions are not evaluated: what is not found is left to the compilers.
"""

import os
import re
from collections import deque
from pathlib import PurePath
from typing import Any

from ..errors import InvalidError, LimitError, blaming

_INCLUDE = re.compile(r'^[ \t\ufeff]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_MAX_CODE_BYTES = 64 * 2**20


def read_code(path: str) -> bytes:
    with blaming("", path), open(path, "rb") as file:
        code = file.read(_MAX_CODE_BYTES + 1)
    if len(code) > _MAX_CODE_BYTES:
        raise LimitError(f"{path} is over the limit of {_MAX_CODE_BYTES} bytes")
    return code


def gather_headers(kernel: dict[str, Any], folder: str | None, include_dirs: list[str]) -> None:
    """`folder` is the source's, if it has one. No path has links in it."""
    source, given = kernel.get("source"), kernel.get("headers", {})
    if not isinstance(source, str) or not isinstance(given, dict):
        return
    gathering = _Gathering(given, folder, include_dirs)
    kernel["source"] = gathering.rewrite(source, folder)
    while gathering.unread:
        gathering.read(gathering.unread.popleft())
    if gathering.headers:
        kernel["headers"] = gathering.headers


class _Gathering:
    def __init__(self, given: dict[str, Any], folder: str | None, include_dirs: list[str]) -> None:
        self.headers = dict(given)
        self.unread: deque[str] = deque()
        self._given = given
        self._include_dirs = include_dirs
        self._roots = [*include_dirs, folder] if folder else include_dirs
        self._names: dict[str, str] = {}

    def rewrite(self, text: str, folder: str | None) -> str:
        return _INCLUDE.sub(lambda line: self._rewrite_include(line, folder), text)

    def read(self, path: str) -> None:
        code = read_code(path)
        if b"\0" in code:
            raise InvalidError(f"{path} holds NUL bytes; save it as UTF-8, not UTF-16")
        text = self.rewrite(code.decode(errors="replace"), os.path.dirname(path))
        self.headers[self._names[path]] = text

    def _rewrite_include(self, line: re.Match[str], folder: str | None) -> str:
        bracket, written = line.groups()
        folders = [folder, *self._include_dirs] if folder and bracket == '"' else self._include_dirs
        paths = (os.path.join(folder, written) for folder in folders)
        path = None if written in self._given else next(filter(os.path.isfile, paths), None)
        if path is None:
            return line[0]
        if name := self._name_of(os.path.realpath(path)):
            return f'#include "{name}"'
        return (
            f'#error "{written}" lies outside the folder of the source: '
            "add its folder to include_dirs"
        )

    def _name_of(self, path: str) -> str | None:
        """None if the file lies outside all the folders."""
        if path not in self._names:
            roots = filter(PurePath(path).is_relative_to, self._roots)
            name = min((os.path.relpath(path, root) for root in roots), key=len, default=None)
            if name is None:
                return None
            while name in self.headers:
                name = f"_/{name}"
            self.headers[name] = ""
            self._names[path] = name
            self.unread.append(path)
        return self._names[path]
