"""With an architecture given, CUDA compiles on a machine that has no GPU."""

import json
import subprocess

import pytest
from harness import KERNELS, TOOLKIT, Daemon, needs_tool, toolkit_without_nvcc

cuda = needs_tool("ptxas")
SPILLER = """__global__ void k(float *x, int n) {
    float kept[64];
    x += 64 * threadIdx.x;
    #pragma unroll
    for (int i = 0; i < 64; i++) kept[i] = x[i];
    for (int round = 0; round < n; round++)
        #pragma unroll
        for (int i = 0; i < 64; i++) kept[i] *= kept[(i + 7) % 64];
    #pragma unroll
    for (int i = 0; i < 64; i++) x[i] = kept[i];
}"""


def inspect(daemon, file, *arguments):
    """The result or the error."""
    line = json.loads(daemon.gpuctl("--json", "inspect", KERNELS / file, *arguments).stdout)
    return line.get("error", line)


def inspect_cuda(daemon, file, *arguments):
    return inspect(daemon, file, *arguments, "--arch", "sm_90")


def by_name(result):
    assert "kernels" in result, result
    return {kernel["name"]: kernel for kernel in result["kernels"]}


@pytest.fixture(scope="module")
def without_nvcc(tmp_path_factory):
    """A daemon whose toolkit has everything else."""
    home = toolkit_without_nvcc(tmp_path_factory.mktemp("toolkit"))
    with Daemon(tmp_path_factory.mktemp("gpud"), env={"CUDA_HOME": str(home)}) as daemon:
        yield daemon


@cuda
def test_every_kernel_is_listed_with_its_signature(daemon):
    result = inspect_cuda(daemon, "halves.cu")
    kernels = by_name(result)
    assert set(kernels) == {"scale", "add_pairs", "widen"}
    assert kernels["scale"]["signature"] == "scale(__half *y, const __half *x, __half a)"
    layout = [(p["kind"], p["offset"], p["size"]) for p in kernels["scale"]["parameters"]]
    assert layout == [("pointer", 0, 8), ("pointer", 8, 8), ("value", 16, 2)]
    assert all(0 < kernel["registers"] < 32 for kernel in kernels.values())
    assert result["ptx"].count(".entry") == 3 and "gpud" not in result["ptx"]
    assert (result["arch"], result["log"]) == ("sm_90", "")


@cuda
@pytest.mark.parametrize("arch, built", [("sm_75", "sm_75"), ("sm_90", "sm_90a")])
def test_the_ptx_is_for_the_architecture_and_can_be_used(daemon, tmp_path, arch, built):
    ptx = inspect(daemon, "store.cu", "-D", "T=double", "--arch", arch)["ptx"]
    assert f".target {built}\n" in ptx
    (tmp_path / "k.ptx").write_text(ptx)
    (kernel,) = by_name(inspect(daemon, tmp_path / "k.ptx", "--arch", arch)).values()
    assert [parameter["size"] for parameter in kernel["parameters"]] == [8, 8]


@cuda
def test_spills(client):
    def figures(*options):
        kernel = {"source": SPILLER, "arch": "sm_90", "options": options}
        return by_name(client.call("inspect", kernel))["k"]

    free, tight = figures(), figures("--maxrregcount=32")
    assert free["registers"] > 64 and free["spill_store_bytes"] == free["spill_load_bytes"] == 0
    assert tight["registers"] <= 32
    assert min(tight[f"{key}_bytes"] for key in ("stack", "spill_store", "spill_load")) > 0


@cuda
def test_for_people(daemon, tmp_path):
    path = tmp_path / "t.cu"
    path.write_text("""template <int N> __global__ void t(int *o) {
        __shared__ int s[N]; s[threadIdx.x] = *o; __syncthreads(); *o = s[*o]; }""")
    assert "k<float>" in daemon.gpuctl("inspect", path, "--arch", "sm_90").stdout
    text = daemon.gpuctl("inspect", path, "t<100>", "--arch", "sm_90").stdout
    assert text.startswith("t<100>(int *o)\n  400 bytes of shared memory")
    assert "occupancy with   64 threads: 100%, 32 blocks" in text and ".entry" not in text
    with_ptx = daemon.gpuctl("inspect", path, "t<100>", "--arch", "sm_90", "--ptx").stdout
    assert with_ptx.startswith(text) and ".entry" in with_ptx


@cuda
@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["scale", "--arch", "hopper"], 2, "sm_90"),
        (["scale", "--arch", "sm_12"], 3, "arch"),
        (["scael", "--arch", "sm_90"], 3, "add_pairs"),
    ],
)
def test_mistakes(daemon, arguments, status, words):
    output = daemon.gpuctl("inspect", KERNELS / "halves.cu", *arguments)
    assert output.returncode == status and words in output.stderr


@cuda
def test_without_a_gpu_it_asks_for_an_architecture(start_daemon):
    daemon = start_daemon(env={"CUDA_VISIBLE_DEVICES": ""})
    assert "--arch" in inspect(daemon, "crash.cu")["message"]
    assert list(by_name(inspect_cuda(daemon, "crash.cu"))) == ["k"]


@cuda
def test_a_cubin(daemon, tmp_path):
    path = tmp_path / "scale.cubin"
    command = [TOOLKIT / "bin" / "ptxas", "-arch=sm_90", KERNELS / "scale.ptx", "-o", path]
    subprocess.run(command, check=True)
    kernel = by_name(inspect_cuda(daemon, path))["scale"]
    assert [(p["offset"], p["size"]) for p in kernel["parameters"]] == [(0, 8), (8, 4)]
    assert kernel["registers"] > 0

    # CUDA 13.5 puts the table of sections at any multiple of 4.
    image = path.read_bytes()
    table = image[int.from_bytes(image[40:48], "little") :]
    moved = (len(image) + 4).to_bytes(8, "little")
    path.write_bytes(image[:40] + moved + image[48:] + bytes(4) + table)
    assert by_name(inspect_cuda(daemon, path))["scale"] == kernel

    path.write_bytes(image[:1000])
    assert "cut short" in inspect_cuda(daemon, path)["message"]


@needs_tool("nvcc")
def test_a_whole_program(daemon):
    result = inspect_cuda(daemon, "program.cu")
    kernels = by_name(result)
    assert set(kernels) == {"saxpy", "ramp<float, 1>", "demo::greet"}
    assert kernels["saxpy"]["signature"] == "saxpy(int n, float a, const float *x, float *y)"
    assert "gpud" not in result["ptx"]


@cuda
def test_without_nvcc_host_code_is_named_as_the_cause(without_nvcc):
    message = inspect_cuda(without_nvcc, "program.cu", "saxpy")["message"]
    assert "host code" in message and "nvcc" in message


@cuda
@pytest.mark.parametrize(
    "file, entry",
    [
        ("standard.cu", "k"),
        ("standard_cxx.cu", "k"),
        ("halves.cu", "widen"),
        ("wmma.cu", "k"),
        ("groups.cu", "sum_tiles"),
        ("cub_block.cu", "sum<64>"),
        ("curand.cu", "draw"),
    ],
)
def test_common_headers_need_no_nvcc(without_nvcc, file, entry):
    result = inspect_cuda(without_nvcc, file, entry)
    assert (list(by_name(result)), result["log"]) == ([entry], "")


@cuda
def test_a_syntax_error_does_not_wait_for_nvcc(without_nvcc, tmp_path):
    (tmp_path / "typo.cu").write_text("#include <stdio.h>\n__global__ void k(int *o) { *o = ; }")
    message = inspect_cuda(without_nvcc, tmp_path / "typo.cu")["message"]
    assert "typo.cu(2)" in message and "nvcc" not in message


def test_a_shader(daemon, tmp_path):
    (tmp_path / "s.comp").write_text("""#version 450
        layout(local_size_x = 8, local_size_y = 4) in;
        layout(set = 1, binding = 0, rgba8) uniform image2D picture;
        layout(binding = 5) buffer X { float x[]; } parts[2];
        layout(binding = 2) uniform Settings { float gain; } settings;
        layout(push_constant) uniform P { float a; vec3 v; float b; };
        shared vec4 tile[32];
        void main() {}""")
    kernel = by_name(inspect(daemon, tmp_path / "s.comp"))["main"]
    assert (kernel["block"], kernel["shared_bytes"]) == ([8, 4, 1], 512)
    descriptors, values = kernel["parameters"][:3], kernel["parameters"][3:]
    assert [(p["name"], p["kind"], p["set"], p["binding"]) for p in descriptors] == [
        ("settings", "uniform_block", 0, 2),
        ("parts", "storage_buffer", 0, 5),
        ("picture", "storage_image", 1, 0),
    ]
    assert [parameter["offset"] for parameter in values] == [0, 16, 28]


@cuda
@pytest.mark.parametrize(
    "unused",
    [
        "template <int N> void launch() { if (N) { k<<<N, 1>>>(); } }",
        "#ifndef __CUDACC_RTC__\nint main() { k<<<1, 1>>>(); }\n#endif",
        "#define LAUNCH(n) \\\n k<<<n, 1>>>()\n// k<<<1, 1>>>();",
    ],
    ids=["template", "condition", "macro"],
)
def test_launches_that_are_left_out_need_no_nvcc(without_nvcc, tmp_path, unused):
    (tmp_path / "k.cu").write_text("__global__ void k() {}\n" + unused)
    assert list(by_name(inspect_cuda(without_nvcc, tmp_path / "k.cu"))) == ["k"]
