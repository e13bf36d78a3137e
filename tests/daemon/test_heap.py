"""What CUDA kernels allocate with malloc ends with their job."""

import numpy as np
import pytest
from harness import contents, memfd

pytestmark = pytest.mark.only("cuda")

LEAK = """
__device__ int calls;

struct alignas(256) Line {
	int words[64];
};

__global__ void k(int *result, int *kept)
{
	enum { COUNT = 3 << 18, MARK = 0x5ec4e7 };
	volatile int *memory = (int *)ALLOCATE;

	result[0] = memory != nullptr;
	for (int i = 0; memory && i < COUNT; i += 1000) {
		result[1] += memory[i] == MARK;
		memory[i] = MARK;
	}
	result[2] = ++calls;
	printf("%d", result[3] = ++*kept);
}"""
MALLOC = "malloc(COUNT * 4)"


def leak(target, allocation=MALLOC):
    kernel = {"source": LEAK, "defines": {"ALLOCATE": allocation}}
    buffers = {"result": {"dtype": "int32", "shape": [4], "output": True}, "n": {"from": "n"}}
    step = {"kernel": "k", "grid": [1], "block": [1], "args": ["result", "n"]}
    return target.job(kernels={"k": kernel}, buffers=buffers, steps=[step])


def keep_counter(client, target):
    client.run(target.job(buffers={"n": {"dtype": "int32", "data": [0], "keep": "n"}}))


@pytest.mark.parametrize(
    "allocation",
    [
        MALLOC,
        "new int[COUNT]",
        "__nv_aligned_device_malloc(COUNT * 4, 256)",
        "new Line[COUNT / 64]",
    ],
)
def test_each_job_finds_an_empty_heap_beside_a_kept_buffer(client, target, allocation):
    keep_counter(client, target)
    for count in range(1, 6):
        result = client.run(leak(target, allocation))
        assert result["buffers"]["result"]["data"] == [1, 0, 1, count]
        assert result["printed"] == str(count)


def test_a_new_heap_disturbs_no_other_work(client, target):
    keep_counter(client, target)
    a = np.arange(256 * 256, dtype="f4").reshape(256, 256) % 7
    matrix = {"dtype": "float32", "shape": a.shape, "region": "in"}
    product = target.job(
        buffers={"a": matrix, "c": {"output": {"region": "out"}}},
        steps=[{"op": "matmul", "args": ["a", "a"], "out": "c", "time": {"runs": 2}}],
    )
    with memfd(a.tobytes()) as source, memfd(size=a.nbytes) as sink:
        client.attach("in", source)
        client.attach("out", sink)
        for _ in range(4):
            client.run(leak(target))
            sink.seek(0)
            sink.write(bytes(a.nbytes))
            assert client.run(product)["steps"][0]["time_us"]["median"] > 0
            assert contents(sink) == (a @ a).tobytes()


def test_a_large_heap_serves_one_job_and_is_then_freed(client, target):
    source = "__global__ void k(int *o) { *o = malloc(64 << 20) != nullptr; }"
    job = target.job(
        kernels={"k": {"source": source}},
        buffers={"o": {"dtype": "int32", "shape": [1], "output": True}},
        steps=[{"kernel": "k", "grid": [1], "block": [1], "args": ["o"]}],
    )
    large = job | {"heap_bytes": 100 << 20}
    found = [client.run(one)["buffers"]["o"]["data"] for one in (job, large, large, job, large)]
    assert found == [[0], [1], [1], [0], [1]]
