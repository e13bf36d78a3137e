"""Has Triton specialize and compile a function for a device that this process never opens."""

import difflib
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import CompilationError, make_backend
from triton.runtime import driver

from ..errors import CompileError, InvalidError, UnsupportedError

WARP = 32
_OLDEST = (3, 6)

_compiling = threading.RLock()


class _Driver:
    """Stands in for Triton's driver in one thread. The others still reach the real one."""

    def __init__(self, capability: int, real: Any) -> None:
        self._real = real
        self._thread = threading.get_ident()
        self._answers = {
            "get_current_target": lambda: _target(capability),
            # A function has a cache for each device, so ours stay apart from Triton's own.
            "get_current_device": lambda: f"gpud sm_{capability}",
            "get_current_stream": lambda _: None,
        }

    def __getattr__(self, name: str) -> Any:
        if threading.get_ident() != self._thread:
            return getattr(self._real or driver.default, name)
        if name not in self._answers:
            raise UnsupportedError(f"this needs a GPU in the client, for Triton's `{name}`")
        return self._answers[name]


def check_version() -> None:
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise UnsupportedError(f"gpud needs Triton {oldest} or later, not {triton.__version__}")


def check_keywords(function: Any, names: Iterable[str], capability: int) -> None:
    known = [*function.arg_names, *_list_options(capability)]
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1)
            raise InvalidError(
                f'"{name}" is neither a parameter of {function.__name__} nor an option of Triton'
                + (f"; the nearest is {nearest[0]}" if nearest else "")
            )


def compile_for(capability: int, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """Triton's own launcher does all but the launch, so it specializes as it always does."""
    with _standing_in(capability):
        try:
            _forget_equal_calls(function)
            return function.run(*args, grid=None, warmup=True, **keywords)
        except Exception as error:
            raise _explain(function, error) from None


def _forget_equal_calls(function: Any) -> None:
    """Triton's table of earlier calls would give the code for a constexpr of 1 to one of 1.0."""
    _, keys_by_call, *_ = function.device_caches[driver.active.get_current_device()]
    keys_by_call.clear()


def _target(capability: int) -> Any:
    return GPUTarget("cuda", capability, WARP)


@cache
def _list_options(capability: int) -> list[str]:
    return list(vars(make_backend(_target(capability)).parse_options({})))


@contextmanager
def _standing_in(capability: int) -> Iterator[None]:
    with _compiling:
        real = driver._active  # reading `active` would open the GPU
        driver.set_active(_Driver(capability, real))
        try:
            yield
        finally:
            driver.set_active(real)


def _explain(function: Any, error: BaseException) -> CompileError:
    """Triton raises an error for each function on the way to the mistake, outermost first."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    last = chain[-1]
    reason = (last.error_message if isinstance(last, CompilationError) else None) or str(last)
    summary = reason.strip().partition("\n")[0] or type(last).__name__
    place = function.fn.__code__.co_filename
    if line := getattr(getattr(error, "node", None), "lineno", None):
        place += f":{_line_of_def(function) + line - 1}"
    return CompileError(
        f"{place}: {function.__name__} did not compile: {summary}",
        {"kind": CompileError.kind, "log": "\n".join(map(str, chain))},
    )


def _line_of_def(function: Any) -> int:
    starts = [line.lstrip().startswith("def ") for line in function.raw_src]
    return int(function.starting_line_number) + starts.index(True)


def _forget_lock() -> None:
    global _compiling
    _compiling = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)
