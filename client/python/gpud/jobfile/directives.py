"""Answers `__has_include` in the preprocessor's directives. Every line keeps its number.

A wrapper is `__has_include` itself, another name for a wrapper, or a macro that passes its only
parameter to one. A question can be answered if a header's name follows the wrapper, written out.
"""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

_COMMENT = r"/\*.*?(?:\*/|\Z)|//(?:\\\r?\n|[^\n])*"
_LITERAL = (
    r'R"(?P<mark>[^()\\"\s]{0,16})\(.*?(?:\)(?P=mark)"|\Z)'
    r'|"(?:\\\r?\n|\\.|[^"\n])*"?'
    r"|(?<![A-Za-z0-9])'(?:\\\r?\n|\\.|[^'\n])*'?"  # in 1'000 the apostrophe opens nothing
)
_SPLICE = r"\\\r?\n"
_ORDINARY = r"""[^\n/R"'\\]+"""
_LINE = re.compile(rf"(?:{_ORDINARY}|{_COMMENT}|{_LITERAL}|{_SPLICE}|[^\n])+", re.DOTALL)
_PIECE = re.compile(rf"(?P<blank>(?:{_COMMENT}|\s)+)|(?P<splice>{_SPLICE})|{_LITERAL}", re.DOTALL)
_DIRECTIVE = re.compile(
    r"# *(?:(?:el)?if\b|define\b *(?P<name>[^ (]*)(?:\((?P<parameters>[^)]*)\))?) *(?P<body>.*)",
    re.DOTALL,
)
_WORD = re.compile(r"\w+", re.ASCII)
_USE = re.compile(
    rf"{_LITERAL}|defined\b[ (]*\w*"
    r'|(?P<word>\w+)(?:(?P<open> *\( *)(?P<name>"[^"<>]+"|<[^"<>]+>))?',
    re.ASCII | re.DOTALL,
)
_HAS_INCLUDE = "__has_include"
_TOOLKIT_WRAPPER = "_CCCL_HAS_INCLUDE"
# No #error can stand in a macro or for an #elif. Not every compiler quotes the string, so the
# rest draws a complaint that the daemon knows.
_REFUSAL = (
    '"gpud cannot follow a macro in or around __has_include; '
    "write the header's name out in the #if\" __has_cpp_attribute(0) "
)


class Presence(Enum):
    UNKNOWN = auto()
    PRESENT = auto()
    ABSENT = auto()
    REFUSED = auto()


# Gets the macro whose body asks, if any, the header's name, and whether that is in quotes.
Finder = Callable[[str | None, str, bool], Presence]


class _Directive(NamedTuple):
    """A macro, or a condition, which has only a body."""

    name: str | None
    parameters: str | None
    body: str

    def passes_on(self, use: re.Match[str]) -> bool:
        """Whether it leaves it to its user to name a header for this word of its body."""
        if self.parameters is None:
            return self.name is not None and use["word"] == self.body
        parameter = (_WORD.findall(self.parameters) or ["__VA_ARGS__"])[0]
        rest = self.body[use.end("word") :]
        return "," not in self.parameters and bool(re.match(rf" *\( *{parameter} *\)", rest))


class Macros:
    """What a kernel's texts define, in any branch."""

    def __init__(self, texts: Iterable[str]) -> None:
        lines = (line for text in texts for line in _LINE.finditer(text.removeprefix("\ufeff")))
        directives = (_Directive(*match.groups()) for match in map(_read, lines) if match)
        macros = [directive for directive in directives if directive.name is not None]
        self._constants = {macro.name for macro in macros if macro.parameters is None}
        self._wrappers = {_HAS_INCLUDE, _TOOLKIT_WRAPPER}

        uses = [(macro, use) for macro in macros for use in _USE.finditer(macro.body)]
        self.used = {use["word"] for _, use in uses}  # the words in their bodies
        newest = set(self._wrappers)
        while newest:
            newest = {
                macro.name
                for macro, use in uses
                if macro.name and use["word"] in newest and macro.passes_on(use)
            } - self._wrappers
            self._wrappers |= newest

    def settle_has_include(self, code: str, find: Finder) -> str:
        """Where `find` knows, the name gives way to one for which every compiler has that answer.

        A question that is refused fails if a compiler comes to evaluate it.
        """

        def settle_line(line: re.Match[str]) -> str:
            if not (match := _read(line)):
                return line[0]
            directive = _Directive(*match.groups())
            body = _USE.sub(lambda use: self._settle(directive, use, find), directive.body)
            if body == directive.body:
                return line[0]
            return match[0][: match.start("body")] + body + "\n" * line[0].count("\n")

        return _LINE.sub(settle_line, code.removeprefix("\ufeff"))

    def _settle(self, within: _Directive, use: re.Match[str], find: Finder) -> str:
        asks = use["word"] in self._wrappers and not within.passes_on(use)
        # A condition has no other use for a header's name, so any macro around one will do.
        if not asks and (within.name is not None or not use["name"]):
            return use[0]
        presence = Presence.REFUSED
        if use["name"] and not self._may_change(within, use):
            presence = find(within.name, use["name"][1:-1], use["name"][0] == '"')
        if presence is Presence.UNKNOWN:
            return use[0]
        if presence is Presence.REFUSED:
            return _REFUSAL + use[0]
        name = '"stddef.h"' if presence is Presence.PRESENT else '"gpud-absent.h"'
        return use["word"] + use["open"] + name

    def _may_change(self, within: _Directive, use: re.Match[str]) -> bool:
        """Within brackets, parameters are replaced. So are macros, on their way through another."""
        words = set(_WORD.findall(use["name"])) if use["name"][0] == "<" else set()
        if within.name is None and use["word"] == _HAS_INCLUDE:
            return False
        return bool(words & set(_WORD.findall(within.parameters or "")) or words & self._constants)


def _read(line: re.Match[str]) -> re.Match[str] | None:
    return _DIRECTIVE.match(_PIECE.sub(_plain_piece, line[0]).strip()) if "#" in line[0] else None


def _plain_piece(piece: re.Match[str]) -> str:
    return " " if piece["blank"] else "" if piece["splice"] else piece[0]
