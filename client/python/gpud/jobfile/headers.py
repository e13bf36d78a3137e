"""Follows a kernel's #include lines through its own folder and `include_dirs`, and nowhere else.

Each file gets one name, which replaces the one in the line, so that the daemon's compilers need
no folders. `__has_include` is answered here too, where the files are. Conditions are not evaluated:
what is not found is left to the compilers.
"""

import os
import re
from collections import deque
from pathlib import PurePath
from typing import Any

from ..errors import InvalidError, LimitError, blaming
from .directives import settle_has_include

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
    if folder or include_dirs:
        kernel["source"] = gathering.answer(kernel["source"], folder, "")
        gathering.answer_headers()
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

    def answer(self, text: str, folder: str | None, name: str) -> str:
        """Call it once all files have taken their names. The source's `name` is empty."""

        def is_present(written: str, is_quoted: bool) -> bool | None:
            if written in self._given or self._find_file(folder if is_quoted else None, written):
                return True
            # The daemon would take a file from another folder for this one.
            for includer in ("", name):
                meant = os.path.normpath(os.path.join(os.path.dirname(includer), written))
                if meant in self.headers and meant not in self._given:
                    return False
            return None

        return settle_has_include(text, is_present)

    def answer_headers(self) -> None:
        for path, name in self._names.items():
            self.headers[name] = self.answer(self.headers[name], os.path.dirname(path), name)

    def _find_file(self, includer_folder: str | None, name: str) -> str | None:
        folders = [includer_folder, *self._include_dirs] if includer_folder else self._include_dirs
        paths = (os.path.join(folder, name) for folder in folders)
        return next(filter(os.path.isfile, paths), None)

    def _rewrite_include(self, line: re.Match[str], folder: str | None) -> str:
        bracket, written = line.groups()
        name = written
        if written not in self._given:
            path = self._find_file(folder if bracket == '"' else None, written)
            if path is None:
                return line[0]
            name = self._name_of(os.path.realpath(path))
        if name:  # in quotes, it could mean another header beside this one
            return f"#include <{name}>"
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
