"""The Python package: the five-element add, and 1 GiB up, through a kernel and down."""

import sys
import time

import numpy as np
from common import gpu_daemon, harness, median_seconds, row

sys.path.insert(0, str(harness.PACKAGE))

import gpud  # noqa: E402

try:
    import cupy
except ImportError:
    cupy = None

# y = x + 1, on a grid that need not cover it.
INCREMENT = {
    "cuda": """
extern "C" __global__ void increment(unsigned *y, const unsigned *x, unsigned n)
{
	for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)
		y[i] = x[i] + 1;
}""",
    "vulkan": """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) writeonly buffer Y { uint y[]; };
layout(binding = 1) readonly buffer X { uint x[]; };
layout(push_constant) uniform Values { uint n; };
void main()
{
	for (uint i = gl_GlobalInvocationID.x; i < n; i += gl_NumWorkGroups.x * 256)
		y[i] = x[i] + 1;
}""",
}
GRID = 8192


def small(gpu, targets, runs):
    peer = None
    if cupy:
        from launch import in_process_cupy

        peer = in_process_cupy()
        row("CuPy in-process add", f"{peer:.1f} us")

    a = np.int32([1, 2, 3, 4, 5])
    b = a * 10
    for api, target in targets.items():
        add = gpu.kernel(harness.EXAMPLES / "add" / f"add.{target.extension}", device=target.uuid)

        def call(add=add):
            return add(gpud.out_like(a), a, b, grid=1, block=5)

        for _ in range(2):
            assert call().tolist() == harness.SUMS
        time.sleep(1)  # for the spare runner to warm up
        ours = median_seconds(call, runs, runs // 10) * 1e6
        row(f"{api}: add from Python", f"{ours:.1f} us", f"{ours / peer:.2f}x CuPy" if peer else "")

        jobs = [add.job(gpud.out_like(a), a, b, grid=1, block=5)] * runs
        assert all(result["arg0"].tolist() == harness.SUMS for result in gpu.imap(jobs[:500]))
        seconds = median_seconds(lambda jobs=jobs: gpu.map(jobs, progress=False), 1, 0)
        row(f"{api}: map", f"{runs / seconds:.0f} jobs/s")


def checked_seconds(function, expected):
    assert np.array_equal(function(), expected)
    return median_seconds(function, 5, 0)


def large(gpu, targets, size):
    n = size // 4
    ordinary = np.arange(n, dtype=np.uint32)
    expected = ordinary + 1
    x, y = gpud.empty(n, np.uint32), gpud.empty(n, np.uint32)
    x[:] = ordinary
    what = f"{size // 2**20} MiB up, kernel, down"

    peer = None
    if cupy:
        peer_kernel = cupy.RawKernel(INCREMENT["cuda"], "increment")

        def with_cupy():
            source = cupy.asarray(ordinary)
            result = cupy.empty_like(source)
            peer_kernel((GRID,), (256,), (result, source, np.uint32(n)))
            return result.get()

        peer = checked_seconds(with_cupy, expected)
        row(f"CuPy: {what}", f"{peer * 1e3:.0f} ms")

    for api, target in targets.items():
        entry = "increment" if api == "cuda" else "main"
        increment = gpu.kernel(source=INCREMENT[api], entry=entry, device=target.uuid)
        y[:] = 0
        cases = {"shared": (gpud.into(y), x), "ordinary": (gpud.out_like(x), ordinary)}
        for name, arrays in cases.items():

            def call(increment=increment, arrays=arrays):
                return increment(*arrays, n, grid=GRID, block=256)

            ours = checked_seconds(call, expected)
            note = f"{peer / ours:.1f}x CuPy's speed" if peer else ""
            row(f"{api}: {what}, {name}", f"{ours * 1e3:.0f} ms", note)


def main():
    with gpu_daemon() as (daemon, _, targets), gpud.connect(daemon.path) as gpu:
        is_gpu = all(target.kind == "gpu" for target in targets.values())
        small(gpu, targets, 20000 if is_gpu else 2000)
        # lavapipe binds at most 128 MiB.
        large(gpu, targets, 2**30 if is_gpu else 2**26)


if __name__ == "__main__":
    main()
