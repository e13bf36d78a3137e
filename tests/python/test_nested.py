"""Kernels that launch kernels, on each of the paths that put launches into graphs."""

import subprocess

import gpud
import numpy as np
import pytest
from harness import KERNELS, TOOLKIT, needs_tool

pytestmark = [needs_tool("nvlink"), pytest.mark.only("cuda")]
NESTED = KERNELS / "nested.cu"
# Unlike nested.cu, it neither prints nor has variables, so nothing keeps it from a batch.
QUIET = """
__global__ void child(int *o) { o[threadIdx.x]++; }
__global__ void k(int *o, int n) { child<<<1, n>>>(o); cudaGetLastError(); }
"""
PLAIN = "__global__ void k(int *o, int n) { for (int i = 0; i < n; i++) o[i]++; }"


@pytest.fixture(params=["quiet", "checked"])
def parent(gpu, target, request):
    if request.param == "quiet":
        return gpu.kernel(source=QUIET, entry="k", device=target.uuid)
    return gpu.kernel(file=NESTED, entry="parent", device=target.uuid)


def test_repeated_calls_among_plain_ones(gpu, target, parent):
    plain = gpu.kernel(source=PLAIN, device=target.uuid)
    x = np.zeros(4, np.int32)
    for kernel in [parent] * 10 + [plain] * 10 + [parent, plain] * 10:
        kernel(gpud.inout(x), 4, grid=1, block=1)
    assert x.tolist() == [40] * 4


def test_queued_calls_and_batches(gpu, target, parent):
    plain = gpu.kernel(source=PLAIN, device=target.uuid)
    with gpu.keep(np.zeros(4, np.int32), **target.job()) as kept:
        for kernel in [plain] * 100 + [parent] * 200 + [parent, plain] * 100:
            kernel(kept, 4, grid=1, block=1)
        assert kept.get().tolist() == [500] * 4
    arrays = [np.int32([i]) for i in range(100)]
    list(gpu.map(parent.job(gpud.inout(x), 1, grid=1, block=1) for x in arrays))
    assert [x[0] for x in arrays] == list(range(1, 101))


def test_an_overrun_by_a_warm_kernels_child(parent):
    x = np.zeros(4, np.int32)
    for _ in range(10):
        parent(gpud.inout(x), 4, grid=1, block=1)
    with pytest.raises(gpud.Error, match="arg0") as raised:
        parent(gpud.inout(x), 5, grid=1, block=1)
    assert raised.value.kind == "fault"
    parent(gpud.inout(x), 4, grid=1, block=1)
    assert x.tolist() == [11] * 4


@pytest.mark.parametrize("kind", ["ptx", "cubin", "fatbin"])
def test_code_that_came_compiled(gpu, target, tmp_path, kind):
    path = tmp_path / f"nested.{kind}"
    flags = [f"-{kind}", "-rdc=true", "-arch=native", "-o", path]
    subprocess.run([TOOLKIT / "bin" / "nvcc", *flags, NESTED], check=True)
    x = np.zeros(3, np.int32)
    kernel = gpu.kernel(file=path, entry="parent", device=target.uuid)
    kernel(gpud.inout(x), np.int32(3), grid=1, block=1)
    assert x.tolist() == [1] * 3
