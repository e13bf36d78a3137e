"""Triton functions, and calls of them with what each must return."""

from collections import namedtuple
from typing import Any, NamedTuple

import gpud
import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice

Pair = namedtuple("Pair", "x shift")
STEP = tl.constexpr(1)


@triton.jit
def scale(y, x, n, factor=2, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


@triton.jit
def put(y, value):
    if value is not None:
        tl.store(y, value)


@triton.constexpr_function
def checksum(value):
    return sum(repr(value).encode())


@triton.jit
def put_checksum(y, VALUE: tl.constexpr, IS_TUPLE: tl.constexpr):
    tl.store(y, checksum(VALUE[0] if IS_TUPLE else VALUE))


@triton.jit(do_not_specialize=["a"], do_not_specialize_on_alignment=["b"])
def declared(y: tl.pointer_type(tl.float64), a, b, c: tl.int8, d: tl.float64, e: tl.float16, f):
    tl.store(y, d + a + b + c + e + f)


@triton.jit
def add_pairs(y, pairs):
    i = tl.arange(0, 4)
    tl.store(y + i, tl.load(pairs[0][0] + i) + pairs[0][1] + tl.load(pairs[1][0] + i) + pairs[1][1])


@triton.jit
def add_named(y, pair):
    tl.store(y, tl.load(pair.x) + pair.shift)


@triton.jit
def negate(x):
    return -x


@triton.jit
def apply(y, x, FUNCTION: tl.constexpr, DTYPE: tl.constexpr):
    tl.store(y, FUNCTION(libdevice.cbrt(tl.load(x))).to(DTYPE))


@triton.jit
def widen(y, x):
    tl.store(y, tl.load(x).to(tl.float32))


@triton.jit
def advance(y):
    tl.store(y, tl.load(y) + STEP)


@triton.jit
def is_hopper(y):
    tl.static_assert(tl.target_info.cuda_capability_geq(9))
    tl.store(y, 1)


@triton.jit
def copy_tiles(y, x):
    row = tl.program_id(0) * x.block_shape[0]
    y.store([row, 0], x.load([row, 0]) + 1)


@triton.jit
def describe_and_copy(y, x, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [8, 64])
    copy_tiles(tl.make_tensor_descriptor(y, [rows, 64], [64, 1], [8, 64]), source)


@triton.jit
def matmul(c, a, b, depth, SIDE: tl.constexpr):
    row, i, k = tl.program_id(0) * SIDE + tl.arange(0, SIDE), tl.arange(0, SIDE), tl.arange(0, 64)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(a + row[:, None] * depth + start + k[None, :])
        total += tl.dot(left, tl.load(b + (start + k[:, None]) * SIDE + i[None, :]))
    tl.store(c + row[:, None] * SIDE + i[None, :], total)


@triton.jit
def address(y, x):
    tl.store(y, x.to(tl.int64))


@triton.jit
def report(y, n):
    tl.device_print("n is", n)
    tl.device_assert(n < 10, "n is too large")
    tl.store(y, n)


@triton.jit
def odd_range():
    return tl.arange(0, 3)


@triton.jit
def broken(y):
    tl.store(y + odd_range(), 1)


@triton.jit
def count(y, n, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y + i, 1, mask=None if IS_EVEN else i < n)


guessed = triton.heuristics({"IS_EVEN": lambda args: args["y"].shape[0] % args["BLOCK"] == 0})(
    count
)
# No range has 48 elements, so the first does not compile.
tuned = triton.autotune([triton.Config({"BLOCK": n}) for n in (48, 32, 64)], key=["n"])(guessed)


def set_rows(args):
    args["x"].block_shape = args["y"].block_shape = [16, 64]


hooked = triton.autotune([triton.Config({}, pre_hook=set_rows)], key=[])(copy_tiles)


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


class Case(NamedTuple):
    function: Any
    args: tuple
    keywords: dict
    expected: Any


def case(function, *args, expected, grid=1, **keywords):
    return Case(function, args, keywords | {"grid": grid}, expected)


def tiles(buffer, **keys):
    return {"tensor_map": {"buffer": buffer, "box": [8, 64], **keys}}


X = np.arange(1024, dtype="f4")
Y = gpud.out_like(X)
M = X.reshape(16, 64)
A, B = (np.random.default_rng(1).integers(-2, 3, s).astype("f2") for s in ((256, 256), (256, 128)))
PRODUCT = A.astype("f4") @ B.astype("f4")

CASES = {
    "plain": case(scale, Y, X, 1024, grid=blocks, expected=X * 2),
    "keywords": case(scale, factor=0.5, n=1024, x=X, y=Y, grid=(8, 1, 1), expected=X / 2),
    "offset": case(
        scale,
        Y,
        {"buffer": np.float32([9, *X]), "offset": 1},
        1024,
        1,
        512,
        grid=[2],
        expected=X,
    ),
    "empty grid": case(scale, Y, X, 0, grid=blocks, expected=X * 0),
    "uint64": case(put, gpud.out(1, "uint64"), 2**64 - 1, expected=[2**64 - 1]),
    "none": case(put, gpud.out(1, "int32"), None, expected=[0]),
    "annotations": case(
        declared,
        gpud.out(1, "float64"),
        1,
        32,
        -3,
        0.1,
        0.5,
        True,
        expected=[0.1 + 1 + 32 - 3 + 1.5],
    ),
    "tuples": case(add_pairs, gpud.out(4, "f4"), ((X, 1), (X, 2.5)), expected=X[:4] * 2 + 3.5),
    "named tuple": case(add_named, gpud.out(1, "f4"), Pair(X[5:], 2), expected=[7]),
    "functions": case(apply, gpud.out(1, "f4"), X[27:], negate, tl.float16, expected=[-3]),
    "float8": case(
        widen, gpud.out(1, "f32"), gpud.Buffer(dtype="float8_e5m2", data=[1.5]), expected=[1.5]
    ),
    "descriptors": case(copy_tiles, tiles(gpud.out_like(M)), tiles(M), grid=2, expected=M + 1),
    "scratch": case(describe_and_copy, gpud.out_like(M), M, 16, grid=2, expected=M + 1),
    "hook": case(hooked, tiles(gpud.out_like(M)), tiles(M), expected=M + 1),
    "heuristics": case(guessed, gpud.out(50, "i4"), 50, BLOCK=32, grid=blocks, expected=[1] * 50),
    "cluster": case(scale, Y, X, 1024, BLOCK=512, num_ctas=2, grid=2, expected=X * 2),
    "cooperative": case(put, gpud.out(1, "i4"), 7, launch_cooperative_grid=True, expected=[7]),
    "shared memory": case(
        matmul, gpud.out_like(PRODUCT), A, B, 256, 128, num_warps=8, grid=2, expected=PRODUCT
    ),
}
