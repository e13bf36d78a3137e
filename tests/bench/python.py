"""The Python package beside CuPy and PyTorch, with default settings. Results are checked first."""

import argparse
import functools
import random
import sys
import time
import traceback

import numpy as np
from common import gpu_daemon, harness, row
from python_rivals import (
    check,
    cupy_kernel,
    duration,
    fill,
    gpud,
    gpud_kernel,
    grid_for,
    peer,
    timed,
    typical_seconds,
    verdict,
    with_gpud,
)
from python_sizes import changing, sizes

A = np.int32([1, 2, 3, 4, 5])
B = A * 10
N_CALLS = 1000


def small_seconds(function):
    typical_seconds(function, least=0.05)  # for the clocks to rise
    return typical_seconds(function, least=0.2)


def add_kernel(gpu, target):
    return gpu.kernel(harness.EXAMPLES / "add" / f"add.{target.extension}", device=target.uuid)


@functools.cache
def add_seconds(gpu, target):
    kernel = add_kernel(gpu, target)

    def call():
        return kernel(gpud.out_like(A), A, B, grid=1, block=5)

    for _ in range(3):
        assert call().tolist() == harness.SUMS
    return small_seconds(call)


def against_cupy(ours, theirs, most):
    if not theirs:
        return ""
    return f"{ours / theirs:.2f}x CuPy's time {verdict(ours <= most * theirs, f'{most}x')}"


def add(gpu, targets, _):
    theirs = None
    if peer("cupy"):
        from launch import in_process_cupy

        theirs = in_process_cupy() / 1e6
        row("CuPy: five-element add", duration(theirs))
    if torch := peer("torch"):

        def call():
            return (torch.from_numpy(A).cuda() + torch.from_numpy(B).cuda()).cpu().numpy()

        assert call().tolist() == harness.SUMS
        row("PyTorch: five-element add", duration(small_seconds(call)))
    for api, target in targets.items():
        ours = add_seconds(gpu, target)
        row(f"{api}: five-element add", duration(ours), against_cupy(ours, theirs, 0.5))


def seconds_a_call(loop, read):
    """`loop` adds each number below N_CALLS to 256 zeros, and waits."""
    loop()
    assert read().tolist() == [sum(range(N_CALLS))] * 256
    return typical_seconds(loop, least=0.1) / N_CALLS


def cupy_calls(cupy):
    kernel, x = cupy_kernel("int32", True), cupy.zeros(256, "int32")
    n, amounts = np.uint32(256), list(np.arange(N_CALLS, dtype="int32"))

    def loop():
        for amount in amounts:
            kernel((1,), (256,), (x, n, amount))
        cupy.cuda.runtime.deviceSynchronize()

    return seconds_a_call(loop, x.get)


def torch_calls(torch):
    x = torch.zeros(256, dtype=torch.int32, device="cuda")

    def loop():
        for amount in range(N_CALLS):
            x.add_(amount)
        torch.cuda.synchronize()

    return seconds_a_call(loop, x.cpu)


def gpud_calls(gpu, target):
    kernel = gpud_kernel(gpu, target, "int32", True)

    def loop():
        for amount in range(N_CALLS):
            kernel(x, 256, amount, grid=1, block=256)
        gpu.wait()

    with gpu.keep(np.zeros(256, "int32"), **target.job()) as x:
        return seconds_a_call(loop, x.get)


def calls(gpu, targets, _):
    what, theirs = f"one of {N_CALLS:,} calls on device data", None
    if peer("cupy"):
        theirs = cupy_calls(peer("cupy"))
        row(f"CuPy: {what}", duration(theirs))
    if peer("torch"):
        row(f"PyTorch: {what}", duration(torch_calls(peer("torch"))))
    for api, target in targets.items():
        ours = gpud_calls(gpu, target)
        row(f"{api}: {what}", duration(ours), against_cupy(ours, theirs, 1))


def time_tensor(gpu, target, name, x, synchronize):
    for output in ("new", "inout"):
        kernel = gpud_kernel(gpu, target, "float32", output == "inout")
        n = len(x)

        def call(kernel=kernel, output=output, n=n):
            arrays = (gpud.out_like(x), x) if output == "new" else (gpud.inout(x),)
            result = kernel(*arrays, n, 1, grid=grid_for(n), block=256)
            synchronize()
            return result

        expected, result = x + 1, call()
        assert type(result) is type(x) and (result == expected).all()
        del expected, result
        ours = typical_seconds(call, least=0.1)
        row(f"cuda: 256 MiB of {name}, {output}", duration(ours), verdict(ours < 1e-3, "1 ms"))
    alone = typical_seconds(lambda: (x + 1, synchronize()))
    row(f"{name}: x + 1 on the same", duration(alone))


def tensor(gpu, targets, _):
    torch, cupy = peer("torch"), peer("cupy")
    if "cuda" not in targets or not (torch or cupy):
        print("skipped: a CUDA tensor needs a GPU, and CuPy or PyTorch")
        return
    x = fill(np.empty(2**26, "float32"))
    if torch:
        there = torch.from_numpy(x).cuda()
        time_tensor(gpu, targets["cuda"], "PyTorch", there, torch.cuda.synchronize)
    if cupy:
        there = cupy.asarray(x)
        time_tensor(gpu, targets["cuda"], "CuPy", there, cupy.cuda.runtime.deviceSynchronize)


def ten_values_seconds(there, x):
    """From another place each time."""
    starts = random.Random(0).sample(range(x.size - 10), 100)
    for start in starts:
        assert np.array_equal(there[start : start + 10].get(), x[start : start + 10])

    def read():
        for start in starts:
            there[start : start + 10].get()

    return small_seconds(read) / len(starts)


def slices(gpu, targets, options):
    x = fill(np.empty(min(options.largest, 2**28) // 4, "float32"))
    what = f"ten values of {x.nbytes >> 20} MiB"
    if peer("cupy"):
        row(f"CuPy: {what}", duration(ten_values_seconds(peer("cupy").asarray(x), x)))
    for api, target in targets.items():
        with gpu.keep(x, **target.job()) as kept:
            ours = ten_values_seconds(kept, x)
        ratio = ours / add_seconds(gpu, target)
        note = f"{ratio:.2f}x the add's time {verdict(ratio < 1.5, '1.5x')}"
        row(f"{api}: {what}", duration(ours), note)


def many(gpu, targets, options):
    count = 1000 if options.quick else 5000
    for api, target in targets.items():
        kernel = add_kernel(gpu, target)
        jobs = [kernel.job(gpud.out_like(A), A + i, B, grid=1, block=5) for i in range(count)]
        gpu.map(jobs[:100], progress=False)
        seconds, results = timed(functools.partial(gpu.map, progress=False), jobs)
        assert all(np.array_equal(result["arg0"], A + i + B) for i, result in enumerate(results))
        row(f"{api}: map of five-element adds", f"{count / seconds:.0f} jobs/s")


def shared(gpu, targets, options):
    x, y = (gpud.empty(options.largest // 4, "int32") for _ in range(2))
    fill(x)
    for api, target in targets.items():
        function = with_gpud(gpu, target, "int32", "into")
        y[:] = 0
        check(function(x, y), x, api)
        ours = typical_seconds(function, x, y)
        note = f"{2 * x.nbytes / ours / 1e9:.1f} GB/s, both ways together"
        row(f"{api}: {x.nbytes >> 20} MiB in gpud.empty() arrays", duration(ours), note)


PARTS = {
    "sizes": sizes,
    "changing": changing,
    "add": add,
    "calls": calls,
    "tensor": tensor,
    "slices": slices,
    "map": many,
    "shared": shared,
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the sizes and dtypes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--api", choices=("cuda", "vulkan"), help="leaves out the other")
    parser.add_argument(
        "--outputs", nargs="+", choices=("new", "into", "inout"), default=("new", "inout")
    )
    parser.add_argument("--quick", action="store_true", help="10 sizes, and at most 64 MiB")
    parser.add_argument("--table", action="store_true", help="also prints the times at each size")
    return parser.parse_args()


def main():
    options, status = parse_options(), 0
    with gpu_daemon() as (daemon, _, targets), gpud.connect(daemon.path) as gpu:
        targets = {api: target for api, target in targets.items() if options.api in (None, api)}
        if not targets:
            sys.exit(f"the device has no {options.api}")
        # lavapipe binds at most 128 MiB.
        is_gpu = all(target.kind == "gpu" for target in targets.values())
        options.largest = 2**26 if options.quick else 2**30 if is_gpu else 2**27
        peers = [f"{name} {peer(name).__version__}" for name in ("cupy", "torch") if peer(name)]
        print(f"seed {options.seed}; peers: {', '.join(peers) or 'none'}; gpud: {gpud.__file__}")

        for name in options.parts:
            start = time.perf_counter()
            try:
                PARTS[name](gpu, targets, options)
            except Exception:  # the other parts still have something to say
                traceback.print_exc()
                status = 1
            print(f"({name} took {time.perf_counter() - start:.1f} s)\n", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
