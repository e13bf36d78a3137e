"""Follows a kernel's #include lines through its own folder and `include_dirs`, and nowhere else.

Each file gets one name, which replaces the one in the line, so that the daemon's compilers need
no folders. `__has_include` is answered here too, where the files are. Conditions are not evaluated:
what is not found is left to the compilers.
"""

import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from ..errors import InvalidError, LimitError, blaming
from .directives import Macros, Presence

_INCLUDE = re.compile(r'^[ \t\ufeff]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_MAY_ASK = re.compile(r'__has_include|_HAS_INCLUDE|\\\r?\n|\(\s*["</]')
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
    if not folder and not include_dirs:
        return
    gathering = _Gathering(source, given, folder, include_dirs)
    gathering.follow_includes()
    gathering.answer_has_include()
    kernel["source"] = gathering.texts[0].code
    if headers := given | {text.name: text.code for text in gathering.texts[1:]}:
        kernel["headers"] = headers


@dataclass
class _Text:
    """The source, one of the job's own headers, or a file."""

    code: str
    name: str  # among the headers; empty for the source
    folder: str | None  # where it lies, or would lie as a file
    path: str | None = None  # of a file


class _Gathering:
    def __init__(
        self, source: str, given: dict[str, Any], folder: str | None, include_dirs: list[str]
    ) -> None:
        # The job's own headers count as files in the source's folder.
        self.texts = [_Text(source, "", folder)] + [
            _Text(code, name, folder and os.path.dirname(f"{folder}/{name}"))
            for name, code in given.items()
            if isinstance(code, str)
        ]
        self._given = given
        self._include_dirs = include_dirs
        self._roots = [*include_dirs, folder] if folder else include_dirs
        self._names: dict[str, str] = {}  # of the files, by their paths
        self._gathered: set[str] = set()  # the same names

    def follow_includes(self) -> None:
        for text in self.texts:  # which grows meanwhile
            if text.path:
                code = read_code(text.path)
                if b"\0" in code:
                    raise InvalidError(f"{text.path} holds NUL bytes; save it as UTF-8, not UTF-16")
                text.code = code.decode(errors="replace")
            text.code = _INCLUDE.sub(partial(self._rewrite_include, text), text.code)

    def answer_has_include(self) -> None:
        """Call it once all files have taken their names."""
        if not any(_MAY_ASK.search(text.code) for text in self.texts):  # as most code, and quickly
            return
        macros = Macros(text.code for text in self.texts)
        for text in self.texts:
            text.code = macros.settle_has_include(text.code, partial(self._find, macros, text))

    def _find(
        self, macros: Macros, asker: _Text, macro: str | None, name: str, is_quoted: bool
    ) -> Presence:
        is_present = self._is_present(asker, name, is_quoted)
        # A name in quotes is looked for beside the text that uses a macro, not the one that
        # defines it.
        if macro and is_quoted:
            users = (text for text in self.texts if macro in macros.used or macro in text.code)
            if any(self._is_present(user, name, is_quoted) != is_present for user in users):
                return Presence.REFUSED
        if is_present:
            return Presence.PRESENT
        # The daemon would take a file from another folder for this one.
        if self._gathered & {_beside("", name), _beside(asker.name, name)}:
            return Presence.ABSENT
        return Presence.UNKNOWN

    def _is_present(self, asker: _Text, name: str, is_quoted: bool) -> bool:
        folder = asker.folder if is_quoted else None
        return bool(self._find_given(asker, name, is_quoted) or self._find_file(folder, name))

    def _find_given(self, includer: _Text, name: str, is_quoted: bool) -> str | None:
        """The name of the job's own header that is meant."""
        if not self._given or os.path.isabs(name):
            return None
        names = []
        if is_quoted and includer.path:
            names = self._below_roots(_beside(includer.path, name))[::-1]
        elif is_quoted:
            names = [_beside(includer.name, name)]
        return next(filter(self._given.__contains__, [*names, _beside("", name)]), None)

    def _below_roots(self, path: str) -> list[str]:
        roots = filter(PurePath(path).is_relative_to, self._roots)
        return [os.path.relpath(path, root) for root in roots]

    def _find_file(self, includer_folder: str | None, name: str) -> str | None:
        folders = [includer_folder, *self._include_dirs] if includer_folder else self._include_dirs
        paths = (os.path.join(folder, name) for folder in folders)
        return next(filter(os.path.isfile, paths), None)

    def _rewrite_include(self, includer: _Text, line: re.Match[str]) -> str:
        bracket, written = line.groups()
        name = self._find_given(includer, written, bracket == '"')
        if name is None:
            path = self._find_file(includer.folder if bracket == '"' else None, written)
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
            name = min(self._below_roots(path), key=len, default=None)
            if name is None:
                return None
            while name in self._given or name in self._gathered:
                name = f"_/{name}"
            self._gathered.add(name)
            self._names[path] = name
            self.texts.append(_Text("", name, os.path.dirname(path), path))
        return self._names[path]


def _beside(includer: str, name: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(includer), name))
