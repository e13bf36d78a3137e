"""One specialization of a function, as a cubin, and how Triton's launcher would call it."""

import base64
import itertools
import math
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from triton.runtime.jit import mangle_type

from .. import _gpud
from ..errors import InvalidError, UnsupportedError, blaming
from ..layout import parse_shape
from .compiler import WARP
from .operands import Index, Pointer, is_descriptor

_SCALARS = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "u1": "bool",
}
_SWIZZLE_BYTES = (0, 32, 64, 128)
_L2_PROMOTION_BYTES = 128


class Leaf(NamedTuple):
    """An argument that is not compiled in. `path` leads to it within tuples."""

    name: str
    path: tuple[int, ...]
    type: str

    @property
    def dtype(self) -> str | None:
        return _SCALARS.get(self.type)


class Variant:
    def __init__(self, compiled: Any) -> None:
        self._metadata = metadata = compiled.metadata
        if metadata.profile_scratch_size:
            raise UnsupportedError("Triton's instrumentation needs Triton's own launcher")
        cubin = base64.b64encode(compiled.kernel).decode()
        self.kernel = {"base64": cubin, "language": "cubin", "entry": metadata.name}
        self.leaves = [
            leaf for name, kind in compiled.src.signature.items() for leaf in _list(name, (), kind)
        ]
        self.keys: dict[str, Any] = {"block": WARP * metadata.num_warps}
        if metadata.shared:
            self.keys["shared_bytes"] = metadata.shared
        if metadata.num_ctas > 1:
            self.keys["cluster"] = metadata.num_ctas
        if metadata.launch_cooperative_grid:
            self.keys["cooperative"] = True
        # Whether complete() keeps a grid that is not empty, and adds only null pointers.
        self.is_plain = metadata.num_ctas == 1 and not metadata.global_scratch_size

    @cached_property
    def code(self) -> _gpud.Code:
        return _gpud.Code(_gpud.to_json(self.kernel))

    def flatten(self, operands: dict[str, Any]) -> list[Any]:
        """The cubin's arguments, up to those that complete() adds."""
        layouts = iter(self._metadata.tensordesc_meta or ())
        args = []
        for leaf in self.leaves:
            value = operands[leaf.name]
            for index in leaf.path:
                value = value[index]
            with blaming(leaf.name):
                if leaf.type.startswith("tensordesc") and is_descriptor(value):
                    args += _expand(value, next(layouts, None))
                else:
                    args.append(_pointer(leaf, value) if "*" in leaf.type else _number(leaf, value))
        return args

    def complete(self, args: list[Any], grid: Any, buffers: dict[str, Any]) -> dict[str, Any]:
        """A launch's keys. Its last two arguments are scratch memory, and a profiler's."""
        with blaming("grid"):
            programs = parse_shape(grid)
            if not 1 <= len(programs) <= 3:
                raise InvalidError(f"expected one to three numbers, not {len(programs)}")
        blocks = (programs[0] * self._metadata.num_ctas, *programs[1:])
        scratch = None
        if size := math.prod(blocks) * self._metadata.global_scratch_size:
            scratch = fresh_name("triton_scratch", buffers)
            buffers[scratch] = {"dtype": "uint8", "shape": [size]}
        # Triton launches nothing on an empty grid. gpud allows that only of a size.
        extent = "grid" if all(blocks) else "size"
        return {"args": [*args, scratch, None], extent: blocks, **self.keys}


def fresh_name(name: str, taken: Container[str]) -> str:
    names = itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))
    return next(one for one in names if one not in taken)


def _list(name: str, path: tuple[int, ...], kind: Any) -> Iterator[Leaf]:
    if isinstance(kind, tuple):
        for index, item in enumerate(kind):
            yield from _list(name, (*path, index), item)
    elif kind != "constexpr":
        yield Leaf(name, path, kind)


def _pointer(leaf: Leaf, value: Any) -> Any:
    """Triton takes an annotation on trust."""
    if value is None:
        return None
    if not isinstance(value, Pointer):
        raise InvalidError(f"it takes an array, not {value!r:.60}")
    if mangle_type(value) != leaf.type.replace("*k", "*"):
        raise InvalidError(f"it is declared as {leaf.type}, but the array holds {value.dtype}")
    return value.argument


def _number(leaf: Leaf, value: Any) -> dict[str, Any]:
    if leaf.dtype is None:
        raise UnsupportedError(f"gpud cannot pass a {leaf.type} by value")
    if not isinstance(value, int | float):
        given = "an array" if isinstance(value, Pointer) else f"{value!r:.60}"
        raise InvalidError(f"it is declared as {leaf.dtype}, so it takes a number, not {given}")
    return {leaf.dtype: value.argument if isinstance(value, Index) else value}


def _expand(descriptor: Any, layout: dict[str, Any] | None) -> list[Any]:
    """Before compute capability 9.0 there is no layout, and the kernel computes addresses."""
    base, shape, strides = descriptor.base, list(descriptor.shape), list(descriptor.strides)
    sides = [{"int32": side} for side in shape] + [{"int64": stride} for stride in strides]
    rounds = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
    if layout is None:
        flags = [{"bool": flag} for flag in (descriptor.padding == "nan", *rounds)]
        return [base.argument, *({"int64": n} for n in shape + strides), *flags, *sides]
    if layout["fp4_padded"] or layout.get("is_im2col"):
        raise UnsupportedError("gpud's tensor maps have neither im2col nor padded fp4")
    tensor_map = {
        "buffer": base.buffer,
        "offset": base.offset,
        "shape": shape,
        "strides": strides,
        "box": layout["block_size"],
        "swizzle": _SWIZZLE_BYTES[layout["swizzle"]],
        "l2_promotion": _L2_PROMOTION_BYTES,
        "fill": descriptor.padding,
        "tf32": any(rounds),
    }
    return [{"tensor_map": tensor_map}, *sides]
