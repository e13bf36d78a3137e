"""A sweep of 200 variants from a cold cache, beside a CuPy loop that compiles, checks and times
the same ones; the sweep again with five that crash; and gpud's medians beside CUDA events."""

import itertools
import json
import os
import statistics
import tempfile
import time

import numpy as np
from common import gpu_daemon, harness, row

# Neither side may find anything compiled. CuPy can read this as early as its import.
CUPY_CACHE = tempfile.TemporaryDirectory()
os.environ.update(CUDA_CACHE_DISABLE="1", CUPY_CACHE_DIR=CUPY_CACHE.name)

import cupy  # noqa: E402

N = 1024
TIME = {"runs": 20, "warmup": 3}
EXAMPLE = harness.EXAMPLES / "tune"
CHOICES = {
    "ROWS": [16, 32, 48, 64, 80],
    "COLUMNS": [16, 32, 48, 64],
    "DEPTH": [4, 8, 16, 24, 32],
    "SIDE": [8, 16],
}
VARIANTS = list(itertools.product(*CHOICES.values()))
CRASHING = {VARIANTS[i] for i in (0, 57, 58, 131, 199)}
SCALE = """__global__ void k(float4 *y, const float4 *x)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = make_float4(2 * x[i].x, 2 * x[i].y, 2 * x[i].z, 2 * x[i].w);
}"""


def events_us(launch):
    """The warm-up runs give the device a head start, so Python's own pace is not what is timed."""
    events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(TIME["runs"])]
    for _ in range(TIME["warmup"]):
        launch()
    for start, end in events:
        start.record()
        launch()
        end.record()
    end.synchronize()
    return statistics.median(cupy.cuda.get_elapsed_time(*pair) for pair in events) * 1e3


def launcher(source, entry, grid, block, *args):
    module = cupy.RawModule(code=source, options=("-std=c++17",), name_expressions=[entry])
    kernel = module.get_function(entry)
    return lambda: kernel(grid, block, args)


def cupy_sweep():
    """The clock starts once the reference is made and the check's own kernels are compiled."""
    source = (EXAMPLE / "gemm.cu").read_text()
    a, b = map(cupy.asarray, np.random.default_rng(1).uniform(-1, 1, (2, N, N)).astype("f4"))
    expected, c = a @ b, cupy.empty_like(a)
    atol = 1e-4 * float(np.sqrt(np.mean(expected.get() ** 2)))
    assert cupy.allclose(expected, expected, 1e-4, atol)
    medians, start = {}, time.perf_counter()
    for variant in VARIANTS:
        rows, columns, _, side = variant
        entry = f"gemm<{', '.join(map(str, variant))}>"
        grid = (-(-N // columns), -(-N // rows))
        launch = launcher(source, entry, grid, (side, side), c, a, b, np.int32(N))
        c.fill(0)
        medians[variant] = events_us(launch)
        assert cupy.allclose(c, expected, 1e-4, atol), variant
    return time.perf_counter() - start, medians


def gpud_sweep(crashing=()):
    """On a new daemon, which has compiled and run nothing. A variant crashes on a null output."""
    job = json.loads((EXAMPLE / "job.json").read_text())
    job["kernels"]["gemm"]["file"] = str(EXAMPLE / "gemm.cu")
    job["params"] = [
        dict(zip(CHOICES, variant, strict=True), OUT=None if variant in crashing else "c")
        for variant in VARIANTS
    ]
    job["steps"][1] |= {"args": ["${OUT}", "a", "b", N], "time": TIME}
    with gpu_daemon() as (daemon, _, targets):
        (daemon.folder / "job.json").write_text(json.dumps(targets["cuda"].job(**job)))
        start = time.perf_counter()
        output = daemon.gpuctl("--json", "tune", daemon.folder / "job.json")
        seconds = time.perf_counter() - start
    assert output.returncode == 0, output.stdout[:2000] + output.stderr
    lines = [json.loads(line) for line in output.stdout.splitlines()]
    lines = {tuple(line["params"][name] for name in CHOICES): line for line in lines}
    errors = {variant: line["error"] for variant, line in lines.items() if "error" in line}
    assert set(lines) == set(VARIANTS)
    assert set(errors) == set(crashing), errors
    assert all(error["data"]["kind"] == "fault" for error in errors.values()), errors
    return seconds, {v: lines[v]["time_us"]["median"] for v in VARIANTS if v not in errors}


def sweeps():
    ours, medians = gpud_sweep()
    peer, events = cupy_sweep()
    row("CuPy loop, 200 variants", f"{peer:.2f} s")
    row("gpuctl tune, 200 variants", f"{ours:.2f} s", f"{peer / ours:.1f}x CuPy")
    row("  of which the kernels' runs", f"{sum(medians.values()) * sum(TIME.values()) / 1e6:.2f} s")
    gaps = sorted((medians[v] / events[v] - 1 for v in VARIANTS if events[v] > 50), key=abs)
    row(
        f"medians to CUDA events, {min(events.values()):.0f} to {max(events.values()):.0f} us",
        f"{statistics.median(gaps):+.1%}",
        f"worst {gaps[-1]:+.1%}; {sum(abs(gap) <= 0.03 for gap in gaps)} of {len(gaps)} within 3%",
    )
    crashed, _ = gpud_sweep(CRASHING)
    row("gpuctl tune, five of them crashing", f"{crashed:.2f} s", "exactly those are blamed")


def other_kernels():
    """One that only waits, and memory-bound ones whose buffers gpud restores between runs."""

    def report(what, job, launch):
        job["steps"][0]["time"] = TIME
        ours, peer = client.run(job)["steps"][0]["time_us"]["median"], events_us(launch)
        row(what, f"{ours:.1f} us", f"{ours / peer - 1:+.1%} to CUDA events")

    with gpu_daemon() as (_, client, targets):
        cuda = targets["cuda"]
        for rounds in (25_000, 250_000):
            args = cupy.zeros(1, "u4"), np.uint32(rounds)
            report(
                f"spin, {rounds} rounds",
                cuda.launch("spin", {"o": {"dtype": "uint32", "shape": [1]}}, ["o", rounds]),
                launcher(cuda.kernel("spin")["source"], "k", (1,), (1,), *args),
            )
        for n in (14 * 2**20, 2**24, 2**26, 2**28):
            ones = {"dtype": "float32", "shape": [n], "fill": 1}
            args = cupy.ones(n, "f4"), cupy.ones(n, "f4"), np.int32(n), np.float32(2)
            report(
                f"axpy in place, {n} elements",
                cuda.launch("axpy", {"y": ones, "x": ones}, ["y", "x", n, 2], n // 256, 256),
                launcher(cuda.kernel("axpy")["source"], "k", (n // 256,), (256,), *args),
            )
        for n in (7 * 2**22, 2**26):
            ones = {"dtype": "float32", "shape": [n], "fill": 1}
            job = cuda.launch("axpy", {"y": ones, "x": ones}, ["y", "x"], n // 1024, 256)
            job["kernels"]["k"]["source"] = SCALE
            args = cupy.ones(n, "f4"), cupy.ones(n, "f4")
            report(
                f"scaled copy, {n} elements", job, launcher(SCALE, "k", (n // 1024,), (256,), *args)
            )


if __name__ == "__main__":
    with CUPY_CACHE:
        sweeps()
        other_kernels()
