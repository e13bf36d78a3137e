"""Jobs whose steps launch Triton kernels, and the plain jobs that they become."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from ..errors import InvalidError, blaming
from ..kept import Kept
from ..kernel import JOB_KEYS
from .operands import Call, is_buffer, is_descriptor, map_leaves, pointer, with_base
from .variant import Variant, fresh_name

Specializer: TypeAlias = Callable[[Call], tuple[Variant, list[Any], Any]]

# A step's other keys are the keywords of a call.
_STEP_KEYS = ("kernel", "args", "grid", "time")


def describe(kernel: Any, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The job of one call, with its buffers named arg0, arg1 and so on, in the order given."""
    buffers: dict[str, Any] = {}

    def extract(value: Any, name: str) -> Any:
        if isinstance(value, list | tuple):
            names = (f"{name}_{i}" for i in itertools.count())
            return map_leaves(lambda leaf: extract(leaf, next(names)), value)
        if is_buffer(value):
            # One Buffer that is passed twice is one buffer.
            same = (key for key in buffers if buffers[key] is value and isinstance(value, dict))
            name = next(same, name)
            buffers[name] = value
            return name
        if is_descriptor(value):
            return with_base(value, extract(value.base, name))
        if isinstance(value, dict):
            inner = ("buffer", "tensor_map")
            return {key: extract(v, name) if key in inner else v for key, v in value.items()}
        return value

    own: dict[str, Any] = {key: keywords.pop(key) for key in ("grid", "time") if key in keywords}
    if taken := sorted(keywords.keys() & _STEP_KEYS):
        raise InvalidError(f"`{taken[0]}` is a step's own key, so give that argument by position")
    values = [extract(value, f"arg{i}") for i, value in enumerate((*args, *keywords.values()))]
    step = {"kernel": kernel.name, "args": values[: len(args)], **own}
    step.update(zip(keywords, values[len(args) :], strict=True))
    return {"kernels": {kernel.name: kernel}, "buffers": buffers, "steps": [step]}


def lower(job: dict[str, Any], kernel: object, specialize: Specializer) -> dict[str, Any]:
    """A copy of the job, in which cubins take this kernel's place."""
    return _Lowering(job, kernel, specialize).finish()


class _Lowering:
    def __init__(self, job: dict[str, Any], kernel: object, specialize: Specializer) -> None:
        if not isinstance(job.get("buffers", {}), Mapping):
            raise InvalidError(
                "buffers: expected an object", {"kind": "invalid", "path": "buffers"}
            )
        self._job = job
        self._job_keys = {key: job[key] for key in job if key in JOB_KEYS}
        self._kernel = kernel
        self._specialize = specialize
        self._kernels = {name: one for name, one in job["kernels"].items() if one is not kernel}
        self._buffers = dict(job.get("buffers", {}))
        self._names: dict[tuple[str, Variant], str] = {}

    def finish(self) -> dict[str, Any]:
        steps = self._lower_steps(self._job.get("steps", []), "steps")
        return self._job | {"kernels": self._kernels, "buffers": self._buffers, "steps": steps}

    def _lower_steps(self, steps: Any, path: str) -> Any:
        """What is malformed stays, for the daemon to refuse."""
        if not isinstance(steps, list | tuple):
            return steps
        return [self._lower_step(step, f"{path}[{i}]") for i, step in enumerate(steps)]

    def _lower_step(self, step: Any, path: str) -> Any:
        if not isinstance(step, Mapping):
            return step
        name = step.get("kernel")
        if isinstance(name, str) and self._job["kernels"].get(name) is self._kernel:
            with blaming(path):
                return self._lower_launch(step)
        if "steps" in step:
            return {**step, "steps": self._lower_steps(step["steps"], f"{path}.steps")}
        return step

    def _lower_launch(self, step: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(args := step.get("args", []), list | tuple):
            raise InvalidError("`args` is a list")
        keywords = {key: step[key] for key in step if key not in _STEP_KEYS}
        variant, args, grid = self._specialize(
            Call(tuple(args), keywords, step.get("grid"), self._buffers, self._job_keys)
        )
        for name in buffers_named(args):
            self._state_dtype(name)
        launch = variant.complete(args, grid, self._buffers)
        timing = {"time": step["time"]} if "time" in step else {}
        return {"kernel": self._name(step["kernel"], variant), **launch, **timing}

    def _state_dtype(self, name: str) -> None:
        """The daemon cannot check a cubin's pointers, but it does check a stated dtype."""
        buffer = self._buffers[name]
        keys = {"from": buffer} if isinstance(buffer, Kept) else buffer
        if isinstance(keys, Mapping):
            self._buffers[name] = {"dtype": pointer(self._buffers, name).dtype, **keys}

    def _name(self, name: str, variant: Variant) -> str:
        """The first variant keeps the kernel's name."""
        if (name, variant) not in self._names:
            taken = self._kernels.keys() | self._job["kernels"].keys() - {name}
            self._names[name, variant] = fresh = fresh_name(name, taken)
            self._kernels[fresh] = variant.kernel
        return self._names[name, variant]


def buffers_named(args: list[Any]) -> Iterator[str]:
    """Among a cubin's arguments."""
    for arg in args:
        keys = arg.get("tensor_map", arg) if isinstance(arg, dict) else {"buffer": arg}
        if isinstance(name := keys.get("buffer"), str):
            yield name
