"""CUDA from NVIDIA's wheels, as links into the toolkit. tests/packaging uses the real ones."""

import os
import re

import pytest
from harness import KERNELS, TOOLKIT, needs_tool

pytestmark = needs_tool("ptxas")
# By the name of its folder in CUDA 12: what a wheel has.
WHEELS = {
    "cuda_nvrtc": ["lib64/libnvrtc.so.*", "lib64/libnvrtc-builtins.so.*"],
    "cuda_runtime": ["include/cuda*", "include/device_*", "include/vector_*", "include/mma.h"],
    "cuda_cccl": ["include/cccl", "include/cuda", "include/nv"],
    "cuda_nvcc": ["bin/ptxas", "include/crt"],
}
OLD_WHEELS = [
    path
    for name in ("GPUD_TEST_OLDEST_CUDA", "GPUD_TEST_OLD_WHEELS")
    for path in os.environ.get(name, "").split(":")
    if os.path.isdir(path)
]
PYTORCHS = ["cuda_nvrtc", "cuda_runtime"]
LIMITS = "#include <limits>\n__global__ void k(int *o) { *o = std::numeric_limits<int>::max(); }"


def install(nvidia, version, *wheels):
    for wheel in wheels:
        for file in (file for pattern in WHEELS[wheel] for file in TOOLKIT.glob(pattern)):
            name = str(file.relative_to(TOOLKIT)).replace("lib64/", "lib/")
            link = nvidia / ("cu13" if version == 13 else wheel) / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(file)
    return nvidia


@pytest.fixture
def inspect(start_daemon, tmp_path):
    """What gpuctl says of some code, with a daemon that has these wheels."""

    def run(code, *folders, home=tmp_path / "no-toolkit"):
        wheels = ":".join(map(str, folders))
        (tmp_path / "k.cu").write_text(code)
        with start_daemon(env={"CUDA_HOME": str(home), "GPUD_CUDA_WHEELS": wheels}) as daemon:
            output = daemon.gpuctl("inspect", "--arch", "sm_90", tmp_path / "k.cu")
        return output.stderr or "compiled"

    return run


@pytest.mark.parametrize("version", [12, 13])
def test_wheels_may_lie_in_several_places(inspect, tmp_path, version):
    first = install(tmp_path / "first", version, *PYTORCHS)
    second = install(tmp_path / "second", version, "cuda_cccl", "cuda_nvcc")
    assert inspect(LIMITS, first, second) == "compiled"


@pytest.mark.parametrize(
    "version, code, advice",
    [
        (13, LIMITS, "pip install 'gpud[cuda]', which brings nvidia-cuda-cccl"),
        (12, LIMITS, "pip install nvidia-cuda-cccl-cu12"),
        (13, (KERNELS / "wmma.cu").read_text(), "nvidia-cuda-crt"),
        (13, (KERNELS / "halves.cu").read_text(), "nvidia-cuda-nvcc"),
    ],
    ids=["cccl", "cccl 12", "crt", "ptxas"],
)
def test_a_missing_wheel_is_named(inspect, tmp_path, version, code, advice):
    assert advice in inspect(code, install(tmp_path / "nvidia", version, *PYTORCHS))


def test_with_no_cuda_both_ways_to_get_it_are_named(inspect):
    message = inspect(LIMITS)
    assert "NVRTC" in message and "CUDA_HOME" in message and "gpud[cuda]" in message


def test_the_toolkit_comes_first(inspect, tmp_path):
    assert inspect(LIMITS, install(tmp_path / "nvidia", 13, *PYTORCHS), home=TOOLKIT) == "compiled"


def test_a_toolkit_without_headers_gives_way(inspect, tmp_path):
    home = install(tmp_path / "libraries", 13, "cuda_nvrtc") / "cu13"
    assert inspect(LIMITS, install(tmp_path / "nvidia", 13, *WHEELS), home=home) == "compiled"


@pytest.mark.skipif(not OLD_WHEELS, reason="needs CUDA 12's wheels; see docs/development.md")
@pytest.mark.parametrize("nvidia", OLD_WHEELS)
def test_old_compilers(start_daemon, tmp_path, nvidia):
    source = """constexpr float lowest = -INFINITY, missing = NAN;
        __global__ void k(float *o) {
            __shared__ float s[100];
            s[threadIdx.x] = *o ? lowest : missing; __syncthreads(); *o = s[(int)*o]; }"""
    client = start_daemon(env={"CUDA_HOME": str(tmp_path), "GPUD_CUDA_WHEELS": nvidia}).connect()
    for arch in ("sm_61", "sm_80", "sm_90"):
        result = client.call("inspect", {"source": source, "arch": arch})
        assert (result["kernels"][0]["shared_bytes"], result["log"]) == (400, "")
        assert {variable["name"] for variable in result["variables"]} <= {"lowest", "missing"}
        assert "0fFF800000" in result["ptx"] and re.search("0f[7F]F[CF]", result["ptx"])
    message = client.error(client.send("inspect", {"source": source, "arch": "sm_130"}))["message"]
    assert all(words in message for words in ("NVRTC 12.", "(sm_130)", "a newer CUDA"))
