"""@triton.heuristics and @triton.autotune, which add keywords to a call."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from triton.runtime import Autotuner, Heuristics

from .. import _gpud
from ..errors import CompileError, InvalidError, LimitError, blaming
from ..kept import Kept
from ..loading import Deferred
from . import jobs
from .kernel import TritonKernel
from .operands import Buffers, Call, is_buffer, is_descriptor, map_leaves, operand, pointer
from .recipes import Memory, Prepared
from .variant import Variant

if TYPE_CHECKING:
    from ..client import Client

_SHOWN_AS_GIVEN = (int, float, Kept, np.ndarray, type(None))
_TIMING = {"runs": 20, "warmup": 3, "cold": True}


def make_kernel(
    client: "Client", function: Any, keys: dict[str, Any]
) -> "TritonKernel | WrappedKernel":
    wrappers = []
    while isinstance(function, Heuristics | Autotuner):
        wrappers.append(function)
        function = function.fn
    plain = TritonKernel(client, function, keys)
    return WrappedKernel(client, function, plain, wrappers) if wrappers else plain


class WrappedKernel(_gpud.Launcher, Deferred):
    """It is used as a TritonKernel is. `wrappers` has the outermost first."""

    _memory = Memory({}, (), b"", frozenset())  # stays empty, since each call needs the wrappers

    def __init__(
        self, client: "Client", function: Any, plain: TritonKernel, wrappers: list[Any]
    ) -> None:
        self._client = client
        self._names = function.arg_names
        self._variables = {p.name for p in function.params if not p.is_constexpr}
        self._plain = plain
        self._wrappers = wrappers
        self._chosen: dict[object, Any] = {}

    def job(self, *args: Any, **keywords: Any) -> dict[str, Any]:
        return self._plain.job(*args, **keywords) | {"kernels": {self._plain.name: self}}

    def resolve(self, job: dict[str, Any]) -> dict[str, Any]:
        return jobs.lower(self._plain.take_job_keys({}) | job, self, self._specialize)

    def _prepare(self, _: object, grid: Any, args: Any, given: Any) -> Prepared:
        """For the extension."""
        keywords = {name: value for name, value in (given or {}).items() if name != "grid"}
        keys = self._plain.take_job_keys(keywords)
        call = self._unwrap(Call(args, keywords, grid, None, keys), self._wrappers)
        return self._plain, call.args, call.keywords | keys | {"grid": grid}

    def _specialize(self, call: Call) -> tuple[Variant, list[Any], Any]:
        return self._plain.specialize(self._unwrap(call, self._wrappers))

    def _unwrap(self, call: Call, wrappers: list[Any]) -> Call:
        # A config's hook may change a descriptor, so the kernel must get the one that it saw.
        if dict in map(type, (*call.args, *call.keywords.values())):
            call = call._replace(
                args=tuple(_as_descriptor(call.buffers, value) for value in call.args),
                keywords={k: _as_descriptor(call.buffers, v) for k, v in call.keywords.items()},
            )
        shown = self._show(call)
        for depth, wrapper in enumerate(wrappers):
            if isinstance(wrapper, Autotuner):
                call = _configure(call, shown, self._choose(call, shown, wrappers[depth:]))
                continue
            for name, heuristic in wrapper.values.items():
                shown[name] = heuristic(dict(shown))
                call = call.adding({name: shown[name]})
        return call

    def _show(self, call: Call) -> dict[str, Any]:
        """The arguments by name. The wrappers' functions expect arrays, not marks or names."""
        named = dict(zip(self._names, call.args, strict=False)) | call.keywords
        for name in self._variables & named.keys():
            if not isinstance(named[name], _SHOWN_AS_GIVEN):
                with blaming(name):
                    named[name] = map_leaves(partial(_unmark, call.buffers), named[name])
        return named

    def _choose(self, call: Call, shown: dict[str, Any], wrappers: list[Any]) -> Any:
        tuner = wrappers[0]
        arrays = (
            _unmark(call.buffers, value.base) if is_descriptor(value) else value
            for value in shown.values()
        )
        dtypes = [array.dtype for array in arrays if hasattr(array, "dtype")]
        values = (map_leaves(_as_key, shown.get(name)) for name in tuner.keys)
        key = (len(wrappers), call.job_keys.get("device"), *values, *dtypes)
        if key not in self._chosen:
            self._chosen[key] = self._tune(call, shown, wrappers)
        tuner.best_config = self._chosen[key]
        return self._chosen[key]

    def _tune(self, call: Call, shown: dict[str, Any], wrappers: list[Any]) -> Any:
        tuner, times, failures = wrappers[0], {}, []
        if len(tuner.configs) == 1:
            return tuner.configs[0]
        tuner.nargs = {name: shown[name] for name in shown if name not in call.keywords}
        configs = tuner.prune_configs({name: shown[name] for name in call.keywords})
        tuner.nargs = None
        for index, config in enumerate(configs):
            trial = self._unwrap(_configure(call, dict(shown), config), wrappers[1:])
            try:
                times[index] = self._time(trial)
            except (CompileError, LimitError) as error:
                failures.append(error)
        if not times:
            raise failures[0] if failures else InvalidError("`prune_configs_by` left no config")
        return configs[min(times, key=times.__getitem__)]

    def _time(self, call: Call) -> float:
        job = self._plain.job(*call.args, **call.keywords | {"grid": call.grid, "time": _TIMING})
        job["buffers"].update(call.buffers or {})
        job = self._plain.resolve(job | call.job_keys)
        (step,) = job["steps"]
        step["args"] = [_in_first_round(arg) for arg in step["args"]]
        names = jobs.buffers_named(step["args"])
        job["buffers"] = {name: _copy_of(job["buffers"], name) for name in names}
        return float(self._client.run(job).steps[0]["time_us"]["median"])


def _as_key(value: Any) -> Any:
    """An array counts by its shape, so that it is neither hashed nor kept alive."""
    if hasattr(value, "shape") and not isinstance(value, np.generic):
        return tuple(value.shape or ())
    return str(value) if isinstance(value, dict) else value


def _as_descriptor(buffers: Buffers, value: Any) -> Any:
    if type(value) is not dict or "tensor_map" not in value:
        return value
    descriptor = operand(buffers, value)
    descriptor.base = descriptor.base.argument
    return descriptor


def _unmark(buffers: Buffers, value: Any) -> Any:
    is_named = buffers is not None and isinstance(value, str)
    if not is_named and not is_buffer(value) and not (type(value) is dict and "buffer" in value):
        return value
    found = pointer(buffers, value)
    return found if found.array is None or found.offset else found.array


def _configure(call: Call, shown: dict[str, Any], config: Any) -> Call:
    settings = config.all_kwargs()
    if twice := sorted(settings.keys() & shown.keys()):
        raise InvalidError(f"@triton.autotune chooses {', '.join(twice)}; leave it out of the call")
    shown.update(settings)
    if config.pre_hook:
        config.pre_hook(shown)
    return call.adding(settings)


def _in_first_round(arg: Any) -> Any:
    """A trial stands outside the loop whose index it takes."""
    if not isinstance(arg, dict):
        return arg
    return {key: 0 if isinstance(v, dict) and "var" in v else v for key, v in arg.items()}


def _copy_of(buffers: dict[str, Any], name: str) -> Any:
    """The same contents, in a buffer that stands alone and of which nothing lasts."""
    buffer, shape = buffers[name], pointer(buffers, name).shape
    if not isinstance(buffer, Mapping):
        return buffer
    keys = {key: buffer[key] for key in buffer if key not in ("output", "keep", "from", "like")}
    if isinstance(buffer.get("from"), Kept):
        keys["data"] = buffer["from"].fetch()
    elif "from" in buffer:
        raise InvalidError("@triton.autotune needs the kept buffer itself, not its name")
    if shape is None and not keys.keys() & {"data", "file"}:
        raise InvalidError(f'@triton.autotune needs the `shape` of the buffer "{name}"')
    return keys if shape is None else keys | {"shape": shape}
