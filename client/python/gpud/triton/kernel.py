"""A Triton function that is called like any kernel."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from triton.runtime import JITFunction

from .. import _gpud
from ..errors import InvalidError, NoDeviceError, blaming
from ..hooks import Number
from ..kernel import JOB_KEYS
from ..loading import Deferred
from . import compiler, jobs
from .operands import Call, constant, map_leaves, operand
from .recipes import Form, Memory, Prepared, Recipe, Slot
from .variant import Variant

if TYPE_CHECKING:
    from ..client import Client


class TritonKernel(_gpud.Launcher, Deferred):
    """Call it as `kernel[grid](...)`, or with the keyword `grid`."""

    def __init__(self, client: "Client", function: Any, keys: dict[str, Any]) -> None:
        compiler.check_version()
        if not isinstance(function, JITFunction):
            raise InvalidError(
                f"expected a @triton.jit function, not a {type(function).__name__}"
                + ("; unset TRITON_INTERPRET" if "Interpreted" in type(function).__name__ else "")
            )
        if stray := sorted(set(keys) - JOB_KEYS - {"arch"}):
            raise InvalidError(f"give `{stray[0]}` to a Triton kernel's call, not to kernel()")
        self.name: str = function.__name__ if function.__name__.isascii() else "kernel"
        self._client = client
        self._function = function
        self._keys = {key: keys[key] for key in keys if key in JOB_KEYS}
        self._arch = _parse_arch(keys["arch"]) if "arch" in keys else None
        self._capabilities: dict[str | None, int] = {}
        self._variants: dict[str, Variant] = {}
        parameters = function.signature.parameters.values()
        self._defaults = {p.name: map_leaves(lambda leaf: leaf, p.default) for p in parameters}
        positions = tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
        variables = frozenset(p.name for p in function.params if not p.is_constexpr)
        is_variable = bytes(name in variables for name in positions)
        self._memory = Memory({}, positions, is_variable, variables)  # the extension reads this

    def job(self, *args: Any, **keywords: Any) -> dict[str, Any]:
        """The job that a call runs. It is compiled when it is sent, so it may use `params`."""
        keys = self.take_job_keys(keywords)
        return jobs.describe(self, args, keywords) | keys

    def resolve(self, job: dict[str, Any]) -> dict[str, Any]:
        return jobs.lower(self._keys | job, self, self.specialize)

    def take_job_keys(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Removes them from a call's keywords, and adds the kernel's own."""
        names = [name for name in keywords if name in JOB_KEYS and not self._takes(name)]
        return self._keys | {name: keywords.pop(name) for name in names}

    def specialize(self, call: Call) -> tuple[Variant, list[Any], Any]:
        """The variant for these arguments, its own arguments, and the grid in programs."""
        args, keywords, grid, buffers, job_keys = call
        function, capability = self._function, self._find_capability(job_keys.get("device"))
        if grid is None:
            raise InvalidError(f"{self.name} needs a grid, as in kernel[grid](...)")
        compiler.check_keywords(function, keywords, capability)
        try:
            bound = function.signature.bind(
                *args, **{name: keywords[name] for name in keywords if self._takes(name)}
            )
        except TypeError as error:
            raise InvalidError(f"{self.name}({', '.join(function.arg_names)}): {error}") from None
        bound.apply_defaults()
        named = keywords | bound.arguments
        for name, value in bound.arguments.items():
            convert = partial(operand, buffers) if name in self._memory.variables else constant
            with blaming(name):
                bound.arguments[name] = map_leaves(convert, value)
        options = {name: constant(keywords[name]) for name in keywords if not self._takes(name)}
        compiled = compiler.compile_for(capability, function, bound.args, bound.kwargs | options)
        if compiled.hash not in self._variants:
            self._variants[compiled.hash] = Variant(compiled)
        variant = self._variants[compiled.hash]
        return variant, variant.flatten(bound.arguments), grid(named) if callable(grid) else grid

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client and its kernels cannot be pickled; connect in each process")

    def _prepare(self, key: object, grid: Any, args: Any, given: Any) -> Prepared:
        """For the extension: a call for which it has no recipe. `key` is None if none can serve."""
        keywords = {name: value for name, value in (given or {}).items() if name != "grid"}
        if "time" in keywords and not self._takes("time"):
            raise InvalidError("a call returns no timings; use run(kernel.job(...)).steps")
        keys = self.take_job_keys(keywords)
        variant, flat, grid = self.specialize(Call(args, keywords, grid, None, keys))
        model = {"kernels": {self.name: {"code": variant.code}}, "buffers": {}, "steps": []}
        cubin = _gpud.Kernel(self._client, self.name, model | keys, JOB_KEYS, False)
        if key is not None and not self._function.pre_run_hooks:
            self._memory.remember(key, self._write_recipe(variant, cubin, len(args)))
        return cubin._run, (_complete(variant, cubin._job(*flat, None, None), grid),), {}

    def _write_recipe(self, variant: Variant, cubin: _gpud.Kernel, n_args: int) -> Recipe:
        sources = {name: i for i, name in enumerate(self._memory.positions[:n_args])}
        used = self._function.used_global_vals
        return Recipe(
            cubin._run,
            [],
            partial(_make_form, variant, cubin),
            tuple(Slot(sources.get(a.name, a.name), a.path) for a in variant.leaves),
            variant.is_plain,
            partial(_complete, variant),
            self._defaults,
            tuple((scope, name, scope.get(name)) for (name, _), (_, scope) in used.items()),
        )

    def _takes(self, name: str) -> bool:
        return name in self._function.arg_names

    def _find_capability(self, device: Any) -> int:
        if self._arch:
            return self._arch
        if device is not None and not isinstance(device, str):
            raise InvalidError("`device` is a string: the start of a device's UUID")
        if device not in self._capabilities:
            self._capabilities[device] = _ask_capability(self._client, device)
        return self._capabilities[device]


def _make_form(variant: Variant, cubin: _gpud.Kernel) -> Form:
    job = cubin._job(**variant.keys)
    (step,) = job["steps"]
    blanks = (Number([leaf.dtype, 0]) if leaf.dtype else None for leaf in variant.leaves)
    step["args"] = [*blanks, None, None]
    return Form(job, job["buffers"], step, step["args"])


def _complete(variant: Variant, job: dict[str, Any], grid: Any) -> dict[str, Any]:
    """A copy of a call's job, whose last two arguments only hold places."""
    (step,), buffers = job["steps"], dict(job["buffers"])
    launch = variant.complete(step["args"][:-2], grid, buffers)
    return job | {"buffers": buffers, "steps": [{"kernel": step["kernel"], **launch}]}


def _parse_arch(arch: object) -> int:
    if not (match := re.fullmatch(r"sm_(\d{2,3})a?", str(arch))):
        raise InvalidError(f'`arch` is like "sm_90", not {arch!r:.60}')
    return int(match[1])


def _ask_capability(client: "Client", device: str | None) -> int:
    capabilities = {
        found["uuid"]: int(found["compute_capability"].replace(".", ""))
        for found in client.devices()
        if "cuda" in found["apis"]
    }
    if len(set(capabilities.values())) == 1:
        return next(iter(capabilities.values()))
    if capabilities and device is None:
        raise NoDeviceError(
            "Triton compiles for one kind of GPU, and these differ; name a `device`"
        )
    # The daemon knows which device is meant, or why there is none.
    probe = {"api": "cuda", "buffers": {"x": {"dtype": "uint8", "data": [0], "output": True}}}
    chosen = client.run(probe | ({"device": device} if device else {})).device
    return capabilities[chosen["uuid"]]
