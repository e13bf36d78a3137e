"""Answers `__has_include` in the preprocessor's directives. Every line keeps its number."""

import re
from collections.abc import Callable

_COMMENT = r"/\*.*?(?:\*/|\Z)|//(?:\\\r?\n|[^\n])*"
_LITERAL = (
    r'R"(?P<mark>[^()\\"\s]{0,16})\(.*?(?:\)(?P=mark)"|\Z)'
    r'|"(?:\\\r?\n|\\.|[^"\n])*"?'
    r"|(?<![A-Za-z0-9])'(?:\\\r?\n|\\.|[^'\n])*'?"  # in 1'000 the apostrophe opens nothing
)
_SPLICE = r"\\\r?\n"
_ORDINARY = r"""[^\n/R"'\\]+"""
_MAY_ASK = re.compile(r'\(\s*["</\\]')
_LINE = re.compile(rf"(?:{_ORDINARY}|{_COMMENT}|{_LITERAL}|{_SPLICE}|[^\n])+", re.DOTALL)
_PIECE = re.compile(rf"(?P<blank>(?:{_COMMENT}|\s)+)|(?P<splice>{_SPLICE})|{_LITERAL}", re.DOTALL)
_NAME = r'(?P<name>"[^"<>]+"|<[^"<>]+>)'
_CONDITION = re.compile(r"# *(el)?if\b")
_DEFINITION = re.compile(r"# *define\b")
# A condition has no other use for a header's name, so any macro around one will do.
_IN_CONDITION = re.compile(rf"(?P<lead>\( *){_NAME}")
_IN_DEFINITION = re.compile(rf"(?P<lead>__has_include *\( *){_NAME}")
_MACRO_OPERAND = re.compile(r'__has_include *\( *[^ "<]')
_MACRO_REFUSAL = "gpud cannot follow a macro in __has_include; write out the header's name"


def settle_has_include(code: str, is_present: Callable[[str, bool], bool | None]) -> str:
    """`is_present` gets each name, and whether it is in quotes.

    Where it knows, the name gives way to one for which every compiler has that answer.
    """

    def settle_name(match: re.Match[str]) -> str:
        answer = is_present(match["name"][1:-1], match["name"][0] == '"')
        if answer is None:
            return match[0]
        return match["lead"] + ('"stddef.h"' if answer else '"gpud-absent.h"')

    def settle_line(line: re.Match[str]) -> str:
        if "#" not in line[0]:
            return line[0]
        edited = plain = _PIECE.sub(_plain_piece, line[0]).strip()
        if _DEFINITION.match(plain):
            edited = _IN_DEFINITION.sub(settle_name, plain)
        elif (keyword := _CONDITION.match(plain)) and _MACRO_OPERAND.search(plain):
            # No #error could stand in for an #elif, but compilers quote a string in a condition.
            edited = f'{keyword[0]} "{_MACRO_REFUSAL}"'
        elif keyword:
            edited = _IN_CONDITION.sub(settle_name, plain)
        return line[0] if edited == plain else edited + "\n" * line[0].count("\n")

    if "__has_include" not in code and not _MAY_ASK.search(code):  # as most code, and quickly
        return code
    return _LINE.sub(settle_line, code.removeprefix("\ufeff"))


def _plain_piece(piece: re.Match[str]) -> str:
    return " " if piece["blank"] else "" if piece["splice"] else piece[0]
