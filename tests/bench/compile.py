"""An edit to a kernel with heavy headers, and `inspect` of a whole program, beside `nvcc -cubin`.

For CuTe, give CUTLASS's include folder as the argument. The PyPI package nvidia-cutlass has it.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import gpu_daemon, harness, median_seconds, row

CUB = """
__global__ void k(int *o)
{
    using Sum = cub::BlockReduce<int, 128>;
    __shared__ Sum::TempStorage storage;
    int sum = Sum(storage).Sum(1);
    if (!threadIdx.x)
        *o = sum - 128 + EDIT;
}
"""
CUTE = """
__global__ void k(int *o)
{
    using namespace cute;
    auto all = make_tensor(make_gmem_ptr(o), make_shape(Int<16>{}, Int<32>{}));
    auto own = local_partition(all, make_layout(make_shape(Int<16>{}, Int<8>{})), threadIdx.x);
    auto values = make_fragment_like(own);
    fill(values, EDIT);
    copy(values, own);
}
"""
LAYOUT = """
__global__ void k(int *o)
{
    auto tensor = cute::make_tensor(o, cute::make_shape(cute::Int<128>{}, cute::Int<4>{}));
    tensor(threadIdx.x, 0) = EDIT;
}
"""
GROUPS = """
__global__ void k(int *o)
{
    auto block = cooperative_groups::this_thread_block();
    block.sync();
    o[block.thread_rank()] = EDIT;
}
"""
RUNTIME = "#include <cuda_runtime.h>\n"
KERNELS = {
    "no headers": "__global__ void k(int *o) { *o = EDIT; }",
    "cooperative groups": "#include <cooperative_groups.h>" + GROUPS,
    "one header of CUB": "#include <cub/block/block_reduce.cuh>" + CUB,
    "all of CUB": RUNTIME + "#include <cub/cub.cuh>" + CUB,
    "CuTe, a tensor": RUNTIME + "#include <cute/tensor.hpp>" + LAYOUT,
    "CuTe, a tiled copy": RUNTIME + "#include <cute/tensor.hpp>" + CUTE,
}
edits = itertools.count(1)


def nvcc_seconds(path, arch, *flags):
    command = [harness.TOOLKIT / "bin" / "nvcc", "-cubin", f"-arch={arch}", *flags, path]
    return median_seconds(lambda: subprocess.run(command, cwd=path.parent, check=True), 3, 0)


def recompile(daemon, folder, name, arch, include_dirs):
    job = {
        "kernels": {"k": {"file": "k.cu", "include_dirs": include_dirs}},
        "buffers": {"o": {"dtype": "int32", "shape": [512], "output": True}},
        "steps": [{"kernel": "k", "grid": [1], "block": [128], "args": ["o"]}],
    }

    def edit_and_run():
        edit = next(edits)
        (folder / "k.cu").write_text(f"// {name}\n" + KERNELS[name].replace("EDIT", str(edit)))
        _, result = daemon.run_file(folder, job)
        assert "buffers" in result and result["buffers"]["o"]["data"][0] == edit, result

    first, ours = median_seconds(edit_and_run, 1, 0), median_seconds(edit_and_run, 5, 0)
    theirs = nvcc_seconds(folder / "k.cu", arch, *(f"-I{path}" for path in include_dirs))
    note = f"first {first * 1e3:.0f} ms; nvcc {theirs * 1e3:.0f} ms, {theirs / ours:.1f}x as long"
    row(f"edit, compile and run: {name}", f"{ours * 1e3:.0f} ms", note)


def inspect(gpuctl, folder, what, arch):
    path = folder / "program.cu"

    def edit_and_inspect():
        path.write_text((harness.KERNELS / path.name).read_text() + f"// {next(edits)}\n")
        assert "saxpy(int n" in gpuctl("inspect", path, "--arch", arch).stdout

    ours, theirs = median_seconds(edit_and_inspect, 3, 0), nvcc_seconds(path, arch)
    note = f"nvcc {theirs * 1e3:.0f} ms; {ours / theirs:.2f}x its time"
    row(f"inspect a whole program: {what}", f"{ours * 1e3:.0f} ms", note)


def main():
    cutlass = [str(Path(path).resolve()) for path in sys.argv[1:]]
    with gpu_daemon() as (daemon, client, targets), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        client.run(targets["cuda"].add())
        arch = json.loads(daemon.gpuctl("--json", "inspect", harness.KERNELS / "crash.cu").stdout)
        arch = arch["arch"]

        def private(*arguments):
            return harness.gpuctl("--private", *arguments)

        for kernel in KERNELS:
            if cutlass or "CuTe" not in kernel:
                recompile(daemon, folder, kernel, arch, cutlass if "CuTe" in kernel else [])
        inspect(daemon.gpuctl, folder, "a running daemon", arch)
        inspect(private, folder, "--private", arch)


if __name__ == "__main__":
    main()
