"""What lets the extension repeat a kind of call. launcher.c reads the fields by position."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

# A function, with the arguments and the keywords that the extension is to call it with.
Prepared: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_MAX_RECIPES = 4096


class Slot(NamedTuple):
    """Where one of the cubin's arguments comes from."""

    source: int | str  # a position or a name
    path: tuple[int, ...]  # within tuples


class Form(NamedTuple):
    """A job, and its parts. Filling it in is quicker than making another."""

    job: dict[str, Any]
    buffers: dict[str, Any]
    step: dict[str, Any]
    args: list[Any]


class Recipe(NamedTuple):
    run: Callable[[dict[str, Any]], Any]
    forms: list[Form]
    make_form: Callable[[], Form]
    slots: tuple[Slot, ...]
    is_plain: bool  # whether a form lacks only the grid, unless that is empty
    complete: Callable[[dict[str, Any], Any], dict[str, Any]]  # else this makes the job
    defaults: dict[str, Any]  # has every parameter, so that a copy need not grow
    globals: tuple[tuple[dict[str, Any], str, Any], ...]  # a scope, a name, and its value then


class Memory(NamedTuple):
    recipes: dict[object, Recipe]
    positions: tuple[str, ...]  # the parameters that may be given by position
    is_variable: bytes  # for each of those
    variables: frozenset[str]  # the parameters that are not constexprs

    def remember(self, key: object, recipe: Recipe) -> None:
        if len(self.recipes) >= _MAX_RECIPES:
            self.recipes.clear()
        with suppress(TypeError):  # a constant that cannot be hashed
            self.recipes[key] = recipe
