"""Calls from Python with a texture or a list of arrays, from and to NumPy, beside CuPy."""

import sys

import cupy
import numpy as np
from common import gpu_daemon, harness, median_seconds, row
from cupy.cuda import runtime, texture

sys.path.insert(0, str(harness.PACKAGE))

import gpud

SOURCE = """
extern "C" __global__ void shift(float *out, cudaTextureObject_t in, int width, int height)
{
	int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;

	if (x < width && y < height)
		out[y * width + x] = tex2D<float>(in, x + 1, y);
}

extern "C" __global__ void add(float *out, const float *const *rows, int n_rows, int n)
{
	for (int i = blockIdx.x * blockDim.x + threadIdx.x, j = 0; i < n && j < n_rows; j++)
		out[i] += rows[j][i];
}"""


def texture_calls(gpu, rng, side):
    x = rng.random((side, side + 1), "f4")
    height, width = x.shape
    grid, block = (-(-width // 16), -(-height // 16)), (16, 16)
    ours, theirs = gpu.kernel(source=SOURCE, entry="shift"), cupy.RawKernel(SOURCE, "shift")
    array = texture.CUDAarray(
        texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat),
        width,
        height,
    )
    handle = texture.TextureObject(
        texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array),
        texture.TextureDescriptor((runtime.cudaAddressModeClamp,) * 2),
    )

    def with_cupy():
        array.copy_from(x)
        out = cupy.empty(x.shape, "f4")
        theirs(grid, block, (out, handle, np.int32(width), np.int32(height)))
        return out.get()

    def with_gpud():
        image = {"texture": {"buffer": x}}
        return ours(gpud.out_like(x), image, width, height, grid=grid, block=block)

    return f"a texture of {height} x {width}", with_gpud, with_cupy, np.c_[x[:, 1:], x[:, -1]]


def list_calls(gpu, rng, n):
    rows = list(rng.integers(0, 100, (8, n)).astype("f4"))
    ours, theirs = gpu.kernel(source=SOURCE, entry="add"), cupy.RawKernel(SOURCE, "add")

    def with_cupy():
        arrays = [cupy.asarray(one) for one in rows]
        table = cupy.array([one.data.ptr for one in arrays], "u8")
        out = cupy.zeros(n, "f4")
        theirs((-(-n // 256),), (256,), (out, table, np.int32(len(rows)), np.int32(n)))
        return out.get()

    def with_gpud():
        return ours(gpud.out(n, "f4"), rows, len(rows), n, size=n, block=256)

    return f"a list of 8 arrays of {n:,}", with_gpud, with_cupy, sum(rows)


def main():
    rng = np.random.default_rng(1)
    with gpu_daemon() as (daemon, _, _), gpud.connect(daemon.path) as gpu:
        cases = [texture_calls(gpu, rng, side) for side in (30, 500, 3000)]
        cases += [list_calls(gpu, rng, n) for n in (100, 1_000_000)]
        for name, *calls, expected in cases:
            for call in calls:
                np.testing.assert_array_equal(call(), expected)
            ours, theirs = (1e6 * median_seconds(call, 40, warmup=10) for call in calls)
            row(name, f"{ours:.0f} us", f"CuPy {theirs:.0f} us, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
