"""Bulk data: regions against the bus, .npy against CuPy, kept buffers, and growth with size."""

import mmap
import os
import re
import tempfile
import time
from pathlib import Path

import cupy
import cupyx
import numpy as np
from common import gpu_daemon, harness, median_seconds, round_trips, row

GIB = 2**30
SUMS = "[11,22,33,44,55]"


def pinned_rates():
    host, device = cupyx.empty_pinned(GIB, np.uint8), cupy.empty(GIB, np.uint8)

    def rate(copy):
        return GIB / median_seconds(lambda: (copy(), cupy.cuda.Device().synchronize()), 7) / 1e9

    return rate(lambda: device.set(host)), rate(lambda: device.get(out=host))


def region_rates(client, target, view):
    expected = view[::4099].copy()
    up = target.job(buffers={"x": {"dtype": "uint8", "shape": [GIB], "region": "r"}})
    client.run(target.job(buffers={"x": up["buffers"]["x"] | {"keep": "x"}}))
    down = {"buffers": {"x": {"from": "x", "output": {"region": "r"}}}}
    view[::4099] = 0
    client.run(down)
    assert np.array_equal(view[::4099], expected)
    rates = [GIB / median_seconds(lambda job=job: client.run(job), 7) / 1e9 for job in (up, down)]
    client.call("release", {"name": "x"})
    return rates


def ends_job(target, buffer, size):
    """Returns the buffer's first and last word, to show that it arrived."""
    out = {"dtype": "uint32", "shape": [2], "output": True}
    return target.launch("ends", {"o": out, "x": buffer}, ["o", "x", size // 4])


def npy_to_device(daemon, targets, words):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", words)

        def peer():
            cupy.asarray(np.load(folder / "x.npy"))
            cupy.cuda.Device().synchronize()

        def ours(target):
            _, result = daemon.run_file(folder, ends_job(target, {"file": "x.npy"}, GIB))
            assert result["buffers"]["o"]["data"] == [words[0], words[-1]]

        theirs = median_seconds(peer, 3)
        row("cupy.asarray(numpy.load()), 1 GiB", f"{theirs * 1e3:.0f} ms")
        for api, target in targets.items():
            seconds = median_seconds(lambda target=target: ours(target), 3)
            row(
                f"{api}: gpuctl submit, 1 GiB .npy",
                f"{seconds * 1e3:.0f} ms",
                f"{theirs / seconds:.1f}x faster",
            )


def kept_job(daemon, api, target):
    big = {"dtype": "int32", "shape": [GIB // 2], "fill": 1, "keep": "big"}
    job = target.add()
    job["buffers"] |= {"a": {"from": "big"}, "c": {"like": "b", "output": True}}
    add = round_trips(daemon, target.add(), SUMS, 5000)["median_us"]
    kept = round_trips(daemon, job, "[11,21,31,41,51]", 5000, first=target.job(buffers={"x": big}))
    row(
        f"{api}: small job on a kept 2 GiB buffer",
        f"{kept['median_us']:.1f} us",
        f"{kept['median_us'] / add:.2f}x the add",
    )


def growth(daemon, client, target, block):
    """Streams ever more of one file, and has the last bytes sent back."""
    with harness.memfd(sealed=False) as file:
        for i in range(10):
            os.pwrite(file.fileno(), block, i * GIB)
        client.attach("large", file)
        for size in (100 * 2**20, GIB, 10 * GIB):
            job = target.job(
                kernels={
                    "k": {
                        "source": "__global__ void k(int *o, int *x, size_t n) { *o = x[n - 1]; }"
                    }
                },
                buffers={
                    "o": {"dtype": "int32", "shape": [], "output": True},
                    "x": {"dtype": "int32", "shape": [size // 4], "region": "large"},
                },
                steps=[{"kernel": "k", "grid": 1, "block": 1, "args": ["o", "x", size // 4]}],
            )
            last = np.frombuffer(os.pread(file.fileno(), 4, size - 4), np.int32)
            assert client.run(job)["buffers"]["o"]["data"] == last.tolist()
            seconds = median_seconds(lambda job=job: client.run(job), 3, 0)
            peak = re.search(
                r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text()
            )[1]
            note = (
                f"{size / seconds / 1e9:.1f} GB/s; the daemon's peak is {int(peak) / 1024:.1f} MiB"
            )
            row(f"streaming {size / GIB:.1f} GiB", f"{seconds * 1e3:.1f} ms", note)


def main():
    with gpu_daemon() as (daemon, client, targets), harness.memfd(size=GIB) as file:
        view = np.frombuffer(mmap.mmap(file.fileno(), GIB), np.uint8)
        cupy.random.randint(0, 2**31, GIB // 4, np.int32).get(out=view.view(np.int32))
        client.attach("r", file)
        bus = pinned_rates()
        row("pinned memory, up / down", "{:.1f} / {:.1f}".format(*bus), "GB/s")
        for api, target in targets.items():
            up, down = region_rates(client, target, view)
            note = f"GB/s; {up / bus[0]:.0%} / {down / bus[1]:.0%}"
            row(f"{api}: warm memfd, up / down", f"{up:.1f} / {down:.1f}", note)
        npy_to_device(daemon, targets, view.view(np.uint32))
        for api, target in targets.items():
            time.sleep(0.5)
            kept_job(daemon, api, target)
        growth(daemon, client, targets["cuda"], view)


if __name__ == "__main__":
    main()
