"""Triton's kernels: gpud's times beside do_bench's, and a warm call beside one of CUDA C."""

import functools
import statistics
import sys

import numpy as np
import torch
import triton
import triton.language as tl
import triton.testing
from common import gpu_daemon, harness, row
from python_rivals import duration, gpud, gpud_kernel, typical_seconds, verdict

sys.path.insert(0, str(harness.EXAMPLES / "triton"))

from softmax import softmax  # noqa: E402

ROUNDS = 9
N_CALLS = 1000
BENCH_MS = 20


@triton.jit
def increase(ys, xs, n, amount, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(ys + i, tl.load(xs + i, mask=i < n) + amount, mask=i < n)


@triton.jit
def increase_in_place(ys, n, amount, BLOCK: tl.constexpr):
    increase(ys, ys, n, amount, BLOCK)


@triton.jit
def many(c, a, b, m, n, k, am, ak, bk, bn, cm, cn, M: tl.constexpr, N: tl.constexpr):
    """Has a matmul's parameters."""
    increase(c, c, m, k, M)


MANY = """extern "C" __global__ void many(int *c, int *a, int *b, int m, int n, int k,
        int am, int ak, int bk, int bn, int cm, int cn) { c[threadIdx.x] += k; }"""


@triton.jit
def matmul(c, a, b, n, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, n, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left, right = tl.load(a + rows * n + k[None, :]), tl.load(b + k[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty))


def workloads():
    """Each is a name, a function, a grid, its inputs, and its keywords."""
    for power in (12, 20, 24, 26):
        x = torch.randn(2**power, device="cuda")
        keywords = {"n": len(x), "amount": 2, "BLOCK": 1024}
        yield f"x + 2 of 2^{power}", increase, (len(x) // 1024,), [x], keywords
    for rows, columns in ((512, 1000), (4096, 1000), (4096, 8192)):
        x = torch.randn(rows, columns, device="cuda")
        keywords = {"columns": columns, "BLOCK": triton.next_power_of_2(columns), "num_warps": 8}
        yield f"softmax of {rows} x {columns}", softmax, (rows,), [x], keywords
    for n in (512, 2048, 4096):
        pair = list(torch.randn(2, n, n, device="cuda", dtype=torch.bfloat16))
        keywords = {"n": n, "SIDE": 128, "DEPTH": 64, "num_warps": 8}
        yield f"bfloat16 matmul of {n}", matmul, (n // 128, n // 128), pair, keywords


def compare_times(gpu, target, name, function, grid, inputs, keywords):
    """Where the buffers lie moves a time by up to 1 us, so each round has new ones."""
    kernel, held, ours, theirs = gpu.kernel(function, device=target.uuid), [], [], []
    for _ in range(ROUNDS):
        tensors = [torch.zeros_like(inputs[0]), *(x.clone() for x in inputs)]
        kept = [gpu.keep(tensor) for tensor in tensors]
        held.append((tensors, kept))
        launch = functools.partial(function[grid], *tensors, **keywords)
        times = triton.testing.do_bench(launch, BENCH_MS / 4, BENCH_MS, return_mode="all")
        # A card slows down as it heats up, so both keep it busy for as long.
        timing = {"cold": True, "runs": len(times), "warmup": len(times) // 4}
        (step,) = gpu.run(kernel.job(*kept, grid=grid, time=timing, **keywords)).steps
        assert torch.equal(kept[0].get(torch.empty_like(tensors[0])), tensors[0]), name
        theirs.append(statistics.median(times) * 1000)
        ours.append(step["time_us"]["median"])
    gap = middle(ours) / middle(theirs) - 1
    note = f"do_bench: {middle(theirs):.2f} us ({min(theirs):.2f} to {max(theirs):.2f}); {gap:+.1%}"
    row(name, f"{middle(ours):.2f} us", f"{note} {verdict(abs(gap) <= 0.03, '3%')}")


def middle(times):
    """Short times fall into two clusters, between which a median would jump."""
    return statistics.mean(sorted(times)[1:-1])


def compare_calls(what, calls, count=1):
    """The first is CUDA C's. They take turns, since the host's speed drifts."""
    times = {name: [] for name in calls}
    for _ in range(ROUNDS + 1):
        for name, call in calls.items():
            times[name].append(typical_seconds(call, least=0.03) / count)
    (_, base), *others = ((name, statistics.median(all[1:])) for name, all in times.items())
    row(f"{what}: CUDA C", duration(base))
    for name, seconds in others:
        goal = verdict(seconds <= 1.2 * base, "1.2x") if name == "Triton" else ""
        row(f"{what}: {name}", duration(seconds), f"{seconds / base:.2f}x {goal}")


def waiting_calls(gpu, target):
    x = np.arange(5, dtype="int32")
    cuda = gpud_kernel(gpu, target, "int32", False)
    kernel = gpu.kernel(increase, device=target.uuid)
    calls = {
        "CUDA C": lambda: cuda(gpud.out_like(x), x, 5, 2, grid=1, block=256),
        "Triton": lambda: kernel[(1,)](gpud.out_like(x), x, 5, 2, BLOCK=256),
    }
    assert all(np.array_equal(call(), x + 2) for call in calls.values())
    compare_calls("five elements of NumPy", calls)


def queued_calls(gpu, target):
    cuda = gpud_kernel(gpu, target, "int32", True)
    kernel = gpu.kernel(increase_in_place, device=target.uuid)
    kept = gpu.keep(np.zeros(256, "int32"), **target.job())
    tensor = torch.zeros(256, dtype=torch.int32, device="cuda")

    def grid(meta):
        return (-(-meta["n"] // meta["BLOCK"]),)

    def with_cuda():
        for amount in range(N_CALLS):
            cuda(kept, 256, amount, grid=1, block=256)
        gpu.wait()

    def with_triton(kernel, grid, x, wait):
        for amount in range(N_CALLS):
            kernel[grid](x, 256, amount, BLOCK=256)
        wait()

    loop = functools.partial(functools.partial, with_triton)
    calls = {
        "CUDA C": with_cuda,
        "Triton": loop(kernel, (1,), kept, gpu.wait),
        "Triton, grid(meta)": loop(kernel, grid, kept, gpu.wait),
        "Triton's own launcher": loop(increase_in_place, (1,), tensor, torch.cuda.synchronize),
    }
    for call in calls.values():
        call()
    assert (kept.get() == 3 * sum(range(N_CALLS))).all() and (tensor == sum(range(N_CALLS))).all()
    compare_calls(f"one of {N_CALLS:,} queued", calls, N_CALLS)


def queued_long_calls(gpu, target):
    cuda = gpu.kernel(source=MANY, entry="many", device=target.uuid)
    kernel = gpu.kernel(many, device=target.uuid)
    c, a, b = (gpu.keep(np.zeros(256, "int32"), **target.job()) for _ in range(3))

    def with_cuda():
        for _ in range(N_CALLS):
            cuda(c, a, b, 256, 512, 64, 64, 1, 512, 1, 512, 1, grid=1, block=256)
        gpu.wait()

    def with_triton():
        for _ in range(N_CALLS):
            kernel[(1,)](c, a, b, 256, 512, 64, 64, 1, 512, 1, 512, 1, M=256, N=64)
        gpu.wait()

    with_cuda()
    with_triton()
    assert (c.get() == 2 * 64 * N_CALLS).all()
    compare_calls(
        "the same, with 12 arguments", {"CUDA C": with_cuda, "Triton": with_triton}, N_CALLS
    )


def main():
    with gpu_daemon() as (daemon, _, targets), gpud.connect(daemon.path) as gpu:
        if "cuda" not in targets:
            sys.exit("the device has no cuda")
        print(f"triton {triton.__version__}, torch {torch.__version__}")
        waiting_calls(gpu, targets["cuda"])
        queued_calls(gpu, targets["cuda"])
        queued_long_calls(gpu, targets["cuda"])
        for workload in workloads():
            compare_times(gpu, targets["cuda"], *workload)


if __name__ == "__main__":
    main()
