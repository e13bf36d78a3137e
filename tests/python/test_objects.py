"""Tensor maps, textures and lists of arrays, as arguments of calls."""

import gpud
import numpy as np
import pytest
from harness import KERNELS

pytestmark = pytest.mark.only("cuda")

BLUR = """
__global__ void blur(cudaSurfaceObject_t out, cudaTextureObject_t in)
{
	int x = blockIdx.x, y = blockIdx.y;
	surf2Dwrite(tex2D<float>(in, x + 1.0f, y + 0.5f), out, 4 * x, y);
}"""
ADD = """
__global__ void add(float *sum, const float *const *rows, int n)
{
	for (int i = 0; i < n; i++)
		sum[threadIdx.x] += rows[i][threadIdx.x];
}"""
DESCEND = """
__device__ __noinline__ int descend(int n)
{
	volatile int pad[16];
	pad[n % 16] = 1;
	return n ? descend(n - 1) + pad[n % 16] : 0;
}
__global__ void k(int *out, int depth) { *out = descend(depth); }"""


@pytest.mark.parametrize("shape", [(3, 5), (301, 1027)])
def test_a_texture_and_a_surface(gpu, target, shape):
    blur = gpu.kernel(source=BLUR, entry="blur", device=target.uuid)
    for seed in range(3):
        x = np.random.default_rng(seed).integers(0, 100, shape).astype("f4")
        out = {"surface": {"buffer": gpud.out_like(x)}}
        y = blur(out, {"texture": {"buffer": x, "filter": "linear"}}, grid=shape[::-1], block=1)
        np.testing.assert_array_equal(y, (x + np.c_[x[:, 1:], x[:, -1]]) / 2)


def test_queued_calls_with_lists_of_kept_buffers(gpu, target):
    add = gpu.kernel(source=ADD, entry="add", device=target.uuid)
    rows = [gpu.keep(np.full(8, 10**i, "f4"), **target.job()) for i in range(3)]
    total = gpu.keep(np.zeros(8, "f4"), **target.job())
    for i in range(200):
        add(total, [rows[i % 3], rows[0]], 2, grid=1, block=8)
    assert total.get().tolist() == [67 + 670 + 6600 + 200] * 8


def test_a_list_of_arrays(gpu, target):
    add = gpu.kernel(source=ADD, entry="add", device=target.uuid)
    for count in (1, 40, 40, 40):
        rows = list(np.random.default_rng(count).integers(0, 9, (count, 8)).astype("f4"))
        total = add(gpud.out(8, "f4"), rows, count, grid=1, block=8)
        np.testing.assert_array_equal(total, sum(rows))


@pytest.mark.parametrize("entry", ["by_value", "by_pointer"])
def test_each_call_gets_the_map_of_its_own_buffer(gpu, target, entry):
    copy = gpu.kernel(file=KERNELS / "tiles.cu", entry=entry, device=target.uuid)
    numbers = (0, 0, 8) if entry == "by_value" else (0, 8)
    arrays = [np.arange(32, dtype="f4").reshape(4, 8) + 100 * i for i in range(3)]
    sources = [*arrays, *(gpu.keep(array, **target.job()) for array in arrays)]
    outs = [gpu.keep(np.zeros(8, "f4"), **target.job()) for _ in range(120)]
    for i, out in enumerate(outs):
        tiles = {"tensor_map": {"buffer": sources[i % 6 if i < 30 else 3 + i % 3], "box": [2, 4]}}
        copy(out, tiles, *numbers, grid=1, block=1)
    for i, out in enumerate(outs):
        np.testing.assert_array_equal(out.get(), arrays[i % 3][:2, :4].ravel())


def test_a_stack_lasts_for_its_job_alone(gpu, target):
    descend = gpu.kernel(source=DESCEND, entry="k", device=target.uuid)
    for _ in range(3):
        assert descend(gpud.out(1, "i4"), 200, grid=1, block=1, stack_bytes=32768) == 200
    with pytest.raises(gpud.FaultError, match="stack_bytes"):
        descend(gpud.out(1, "i4"), 200, grid=1, block=1)
