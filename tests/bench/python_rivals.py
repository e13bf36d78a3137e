"""One piece of work, y = x + 1 from and to NumPy arrays, as gpud, CuPy and PyTorch each do it."""

import functools
import importlib
import statistics
import sys
import time

import numpy as np
from common import harness

sys.path.insert(0, str(harness.PACKAGE))

import gpud  # noqa: E402

# With the types in CUDA and in GLSL.
DTYPES = {
    "uint8": ("unsigned char", "uint8_t"),
    "int16": ("short", "int16_t"),
    "int32": ("int", "int"),
    "float32": ("float", "float"),
    "int64": ("long long", "int64_t"),
    "float64": ("double", "double"),
}
# ys = xs + amount, on a grid that need not cover them.
SOURCES = {
    "cuda": """
#if IN_PLACE
#define xs ys
extern "C" __global__ void increase(T *ys, unsigned n, int amount)
#else
extern "C" __global__ void increase(T *ys, const T *xs, unsigned n, int amount)
#endif
{
	for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)
		ys[i] = xs[i] + (T)amount;
}""",
    "vulkan": """
layout(local_size_x = 256) in;
layout(binding = 0) buffer Y { T ys[]; };
#if IN_PLACE
#define xs ys
#else
layout(binding = 1) readonly buffer X { T xs[]; };
#endif
layout(push_constant) uniform Values { uint n; int amount; };
void main()
{
	for (uint i = gl_GlobalInvocationID.x; i < n; i += gl_NumWorkGroups.x * 256)
		ys[i] = xs[i] + T(amount);
}""",
}
GLSL_START = "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require\n"
PERIOD = 250_007  # a prime, so that a chunk in the wrong place shows


@functools.cache
def peer(name):
    """The module cupy or torch, if it is installed and has a GPU."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        return None
    return module if module.cuda.is_available() else None


def source(api, dtype, in_place):
    start, spelling = ("", DTYPES[dtype][0]) if api == "cuda" else (GLSL_START, DTYPES[dtype][1])
    return f"{start}#define T {spelling}\n#define IN_PLACE {int(in_place)}\n{SOURCES[api]}"


def grid_for(n):
    return min((n + 255) // 256, 65535)


def gpud_kernel(gpu, target, dtype, in_place):
    entry = "increase" if target.api == "cuda" else "main"
    return gpu.kernel(source=source(target.api, dtype, in_place), entry=entry, device=target.uuid)


def cupy_kernel(dtype, in_place):
    return peer("cupy").RawKernel(source("cuda", dtype, in_place), "increase")


@functools.cache
def pattern(dtype, amount):
    return (np.random.default_rng(0).integers(0, 100, PERIOD) + amount).astype(dtype)


def fill(array):
    for start in range(0, array.size, PERIOD):
        part = array[start : start + PERIOD]
        part[:] = pattern(array.dtype, 0)[: part.size]
    return array


def check(result, model, who, amount=1):
    """That the result is the filled array `model`, plus the amount."""
    assert (result.dtype, result.shape) == (model.dtype, model.shape), who
    for start in range(0, result.size, PERIOD):
        part = result[start : start + PERIOD]
        assert np.array_equal(part, pattern(model.dtype, amount)[: part.size]), f"{who} is wrong"


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def typical_seconds(function, *arguments, least=0.02):
    """The median of three calls or more; of fewer if they are slow. Freeing a result counts."""
    times, total = [], 0
    while total < least or (len(times) < 3 and total < 0.4):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times)


# Each of these makes a function of x and y. Its output is "new", or goes "into" y, or for "inout"
# replaces y, which is then the input too.


def with_gpud(gpu, target, dtype, output):
    kernel = gpud_kernel(gpu, target, dtype, output == "inout")

    def new(x, _):
        return kernel(gpud.out_like(x), x, x.size, 1, grid=grid_for(x.size), block=256)

    def into(x, y):
        return kernel(gpud.into(y), x, x.size, 1, grid=grid_for(x.size), block=256)

    def inout(_, y):
        return kernel(gpud.inout(y), y.size, 1, grid=grid_for(y.size), block=256)

    return {"new": new, "into": into, "inout": inout}[output]


def with_cupy(upload, dtype, output):
    kernel, empty_like = cupy_kernel(dtype, output == "inout"), peer("cupy").empty_like
    one = np.int32(1)

    def apart(x, y):
        there = upload(x)
        result = empty_like(there)
        kernel((grid_for(x.size),), (256,), (result, there, np.uint32(x.size), one))
        return result.get() if output == "new" else result.get(out=y)

    def inout(_, y):
        there = upload(y)
        kernel((grid_for(y.size),), (256,), (there, np.uint32(y.size), one))
        return there.get(out=y)

    return inout if output == "inout" else apart


def cupy_set(array):
    """Unlike asarray(), it does not go through pinned memory. Either can be the faster."""
    there = peer("cupy").empty(array.shape, array.dtype)
    there.set(array)
    return there


def with_torch(output):
    from_numpy = peer("torch").from_numpy

    def into(x, y):
        from_numpy(y).copy_(from_numpy(x).cuda().add_(1))
        return y

    def new(x, _):
        if x.nbytes >= 2**22:  # from here NumPy asks for huge pages, and PyTorch does not
            return into(x, np.empty_like(x))
        return from_numpy(x).cuda().add_(1).cpu().numpy()

    def inout(_, y):
        here = from_numpy(y)
        here.copy_(here.cuda().add_(1))
        return y

    return {"new": new, "into": into, "inout": inout}[output]


def rivals(gpu, targets, dtype, output):
    """By name, which for gpud is its API. Each has compiled its kernel."""
    found = {api: with_gpud(gpu, target, dtype, output) for api, target in targets.items()}
    if peer("cupy"):
        found["CuPy"] = with_cupy(peer("cupy").asarray, dtype, output)
        found["CuPy set"] = with_cupy(cupy_set, dtype, output)
    if peer("torch"):
        found["PyTorch"] = with_torch(output)
    for function in found.values():
        function(np.zeros(3, dtype), np.zeros(3, dtype))
    return found


def duration(seconds):
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def verdict(is_met, goal):
    return f"[{'met' if is_met else 'MISSED'}: {goal}]"
