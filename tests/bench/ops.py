"""The built-in ops by device time on random data, each checked first, beside PyTorch and CuPy.

Usage: ops.py [reduce] [matmul] [mipmap] [images]
"""

import math
import mmap
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np
import torch
from common import gpu_daemon, harness, row
from PIL import Image

GIB = 2**30
TIME = {"runs": 20, "warmup": 3}
REDUCTIONS = [
    ((268435456,), 0),
    ((16384, 16384), 1),
    ((16384, 16384), 0),
    ((33554432, 8), 1),
    ((33554432, 8), 0),
    ((8, 33554432), 0),
    ((8, 33554432), 1),
    ((256, 1024, 1024), 1),
    ((5461, 16385, 3), 1),
    ((2097152, 127), 1),
    ((4096, 50257), 1),
]
HERE = Path(__file__).resolve().parent


def device_us(function, runs=TIME["runs"]):
    """As gpud times a step: between two events a run, with all runs enqueued together."""
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs + 2)]
    torch.cuda._sleep(4_000_000)  # a head start, so that Python's own pace is not what is timed
    for start, end in events:
        start.record()
        function()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events[2:]) * 1e3


class Bench:
    """Passes tensors to gpud and back through two regions."""

    def __init__(self, daemon, client, targets):
        self.daemon, self.client, self.targets = daemon, client, targets
        self.views = {}
        for name, size in (("in", GIB), ("out", GIB // 2)):
            with harness.memfd(size=size) as file:
                client.attach(name, file)
                self.views[name] = torch.frombuffer(
                    mmap.mmap(file.fileno(), size), dtype=torch.uint8
                )
        source = torch.rand(GIB // 4, device="cuda")
        sink = torch.empty_like(source)
        self.copy_rate = 2 * GIB / device_us(lambda: sink.copy_(source)) / 1e3
        row("device copy, read + written", f"{self.copy_rate:.0f} GB/s")

    def share(self, *tensors):
        buffers, offset = {}, 0
        for i, tensor in enumerate(tensors):
            self.views["in"][offset:][: tensor.nbytes].copy_(tensor.view(-1).view(torch.uint8))
            layout = {
                "dtype": str(tensor.dtype).removeprefix("torch."),
                "shape": list(tensor.shape),
            }
            buffers[f"x{i}"] = layout | {"region": "in", "byte_offset": offset}
            offset += tensor.nbytes
        return buffers

    def time(self, api, buffers, step, expected, tolerance, out=None, **keys):
        buffers = buffers | {"y": (out or {}) | {"output": {"region": "out"}}}
        job = self.targets[api].job(buffers=buffers, steps=[step | {"time": TIME}], **keys)
        result = self.client.run(job)
        dtype = getattr(torch, result["buffers"]["y"]["dtype"])
        actual = self.views["out"][: expected.numel() * dtype.itemsize].cuda().view(dtype)
        error = (actual.double() - expected.reshape(-1)).abs().max()
        assert error <= tolerance * expected.abs().max(), (api, step, error)
        return result["steps"][0]["time_us"]["median"]


def op(name, buffers, **keys):
    return {"op": name, "args": list(buffers), "out": "y", **keys}


def reduce(bench):
    flat = torch.rand(GIB // 4, device="cuda")
    shared = bench.share(flat)
    versus_peer, versus_copy, vulkan_share = [], [], []
    print("shape, axis, op: GB/s of input for PyTorch, CuPy, CUDA, Vulkan; CUDA to peer, to copy")
    for shape, axis in REDUCTIONS:
        x = flat[: math.prod(shape)].view(shape)
        buffers = {"x0": shared["x0"] | {"shape": list(shape)}}
        for name, peer in (("sum", torch.sum), ("max", torch.amax), ("argmax", torch.argmax)):
            expected = x.sum(axis, dtype=torch.float64) if name == "sum" else peer(x, axis)
            step, tolerance = op(name, buffers, axis=axis), 1e-6 * (name == "sum")
            method = getattr(cupy.asarray(x), name)
            times = [device_us(lambda f=peer, x=x, axis=axis: f(x, axis))]
            times.append(device_us(lambda f=method, axis=axis: f(axis), 1))
            if times[1] < 2 * times[0]:
                times[1] = device_us(lambda f=method, axis=axis: f(axis))
            times += [
                bench.time(api, buffers, step, expected, tolerance) for api in ("cuda", "vulkan")
            ]
            moved = x.nbytes + expected.numel() * (8 if name == "argmax" else 4)
            versus_peer.append(min(times[:2]) / times[2])
            versus_copy.append(moved / times[2] / 1e3 / bench.copy_rate)
            vulkan_share.append(times[2] / times[3])
            rates = " ".join(f"{x.nbytes / us / 1e3:5.0f}" for us in times)
            ratios = f"{versus_peer[-1]:.2f}x {versus_copy[-1]:.0%}"
            print(f"{shape!s:20} {axis} {name:7} {rates}  {ratios}")
    mean = statistics.geometric_mean
    row(
        "reductions: CUDA to the faster peer",
        f"{mean(versus_peer):.2f}x",
        f"worst {min(versus_peer):.2f}x",
    )
    row(
        "reductions: CUDA to copy bandwidth",
        f"{mean(versus_copy):.0%}",
        f"worst {min(versus_copy):.0%}",
    )
    row(
        "reductions: Vulkan to CUDA",
        f"{mean(vulkan_share):.2f}x",
        f"worst {min(vulkan_share):.2f}x",
    )


def matmul(bench):
    kinds = [
        ("float32", 1e-5),
        ("tf32", 2e-3),
        ("float16", 2e-3),
        ("bfloat16", 1e-2),
        ("float64", 1e-13),
    ]
    for n in (1024, 4096):
        for name, tolerance in kinds:
            torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
            dtype = getattr(torch, name, torch.float32)
            a, b = (torch.randn(n, n, device="cuda").to(dtype) for _ in range(2))
            buffers, expected = bench.share(a, b), a.double() @ b.double()
            step = op("matmul", buffers, tf32=name == "tf32")
            ours = bench.time("cuda", buffers, step, expected, tolerance)
            time.sleep(0.05)  # both start from a card at rest
            peer = device_us(lambda a=a, b=b: a @ b)
            row(
                f"cuda: matmul {n} {name}",
                f"{2 * n**3 / ours / 1e6:.1f} TFLOP/s",
                f"{peer / ours:.2f}x PyTorch",
            )
            if name != "float32":
                continue
            tiled = bench.time("vulkan", buffers, step, expected, tolerance)
            launch = {"kernel": "k", "size": [n, n], "args": ["y", "x0", "x1", n]}
            kernels = {"k": bench.targets["vulkan"].kernel("plain_matmul", HERE)}
            plain = bench.time(
                "vulkan", buffers, launch, expected, tolerance, {"like": "x0"}, kernels=kernels
            )
            note = f"{ours / tiled:.2f}x cuBLAS, {plain / tiled:.1f}x a plain shader"
            row(f"vulkan: matmul {n} {name}", f"{2 * n**3 / tiled / 1e6:.1f} TFLOP/s", note)


def halve(image):
    old, new = len(image), max(len(image) // 2, 1)
    if old % 2 == 0 or old == 1:
        return image.view(new, -1, *image.shape[1:]).mean(1)
    i = torch.arange(new, device="cuda").view(-1, 1, 1)
    return ((new - i) * image[:-1:2] + new * image[1::2] + (i + 1) * image[2::2]) / old


def level_by_level(side):
    steps, source, offset = [], "x0", 0
    while side := side // 2:
        level = {"buffer": "y", "offset": offset}
        steps.append(
            {"kernel": "k", "size": [side, side], "block": [16, 16], "args": [level, source, side]}
        )
        source, offset = level, offset + 4 * side * side
    return {"repeat": 1, "steps": steps}


def mipmap(bench):
    for width, height in ((2048, 2048), (4096, 4096), (8192, 8192), (4095, 3001)):
        image = torch.rand(height, width, 4, device="cuda")
        levels = [image.double()]
        while levels[-1].numel() > 4:
            levels.append(
                halve(halve(levels[-1]).transpose(0, 1).contiguous()).transpose(0, 1).contiguous()
            )
        buffers, expected = bench.share(image), torch.cat([level.view(-1) for level in levels[1:]])
        cuda, vulkan = (
            bench.time(api, buffers, op("mipmap", buffers), expected, 1e-5)
            for api in ("cuda", "vulkan")
        )
        share = (image.nbytes + expected.numel() * 4) / cuda / 1e3 / bench.copy_rate
        note = f"{share:.0%} of copy; Vulkan {cuda / vulkan:.2f}x"
        if width == height:
            out, kernels = (
                {"dtype": "float32", "shape": [expected.numel()]},
                {"k": bench.targets["cuda"].kernel("plain_halve", HERE)},
            )
            plain = bench.time(
                "cuda", buffers, level_by_level(width), expected, 1e-5, out, kernels=kernels
            )
            note += f"; {plain / cuda:.2f}x a launch a level"
        row(f"cuda: float4 mip chain {width}x{height}", f"{cuda:.1f} us", note)


def images(bench, count=8):
    def make(path):
        noise = np.random.default_rng().integers(0, 256, (512, 512, 3), np.uint8)
        Image.fromarray(noise).resize((4096, 4096), Image.BICUBIC).save(path, compress_level=1)

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        folder = Path(name)
        paths = [folder / f"{i}.png" for i in range(count)]
        list(pool.map(make, paths))
        start = time.perf_counter()
        for path in paths:
            image = Image.open(path)
            while image.size != (1, 1):
                image = image.reduce(2)
                image.save(folder / f"pillow_{image.width}_{path.name}")
        middle = time.perf_counter()
        assert bench.daemon.gpuctl("mipmap", "--raw", *paths, "-o", folder).returncode == 0
        ours, peer = time.perf_counter() - middle, middle - start
        levels = [
            np.asarray(Image.open(folder / f"{n}_0.png"), int)
            for n in ("pillow_2048", "mip_2048x2048")
        ]
        assert np.array_equal(*levels)
        row(
            f"gpuctl mipmap, {count} PNGs of 4096 square",
            f"{ours:.2f} s",
            f"{peer / ours:.1f}x Pillow",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reduce, matmul, mipmap, images)}
    with gpu_daemon() as setup:
        bench = Bench(*setup)
        for chosen in sys.argv[1:] or parts:
            parts[chosen](bench)
