"""All that `inspect` tells of CUDA code, and that it needs one compile for it."""

import json
import subprocess

import pytest
from harness import KERNELS, TOOLKIT, Daemon, needs_tool, toolkit_without_nvcc

pytestmark = needs_tool("nvcc")


def inspect(daemon, file, *arguments):
    output = daemon.gpuctl("--json", "inspect", file, "--arch", "sm_90", *arguments)
    line = json.loads(output.stdout)
    return line.get("error", line)


def kernels_of(client, source, **keys):
    return client.call("inspect", {"source": source, "arch": "sm_90", **keys})["kernels"]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """A daemon whose nvcc says, as a warning, how often it has run. It lacks nvdisasm."""
    home = toolkit_without_nvcc(tmp_path_factory.mktemp("toolkit"))
    script = f'#!/bin/sh\necho >>runs\necho "run $(wc -l <runs)"\nexec {TOOLKIT}/bin/nvcc "$@"\n'
    (home / "bin" / "nvcc").write_text(script)
    (home / "bin" / "nvcc").chmod(0o755)
    env = {"CUDA_HOME": str(home), "GPUD_READABLE_PATHS": str(TOOLKIT)}
    with Daemon(tmp_path_factory.mktemp("gpud"), env=env) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def everything(counted):
    return inspect(counted, KERNELS / "everything.cu")


def test_a_whole_program_is_compiled_once(counted, everything):
    assert everything["log"] == "run 1\n"
    small = {"source": "__global__ void k() {} int main() { k<<<1, 1>>>(); }", "arch": "sm_90"}
    assert counted.connect().call("inspect", small)["log"] == "run 2\n"
    assert "gpud" not in everything["ptx"]


def test_every_kernel_has_its_types_and_names(everything):
    assert {kernel["signature"] for kernel in everything["kernels"]} == {
        "apply<twice>(float *values)",
        "move(struct *all, struct shift, unsigned int, int count)",
        "fill(int *ints)",
        "fill(float *floats)",
        "detail::scale<double>(double *data, double factor)",
    }


def test_members_bounds_and_clusters(everything):
    move = next(kernel for kernel in everything["kernels"] if kernel["name"] == "move")
    for parameter in move["parameters"][:2]:
        members = [(member["offset"], member["type"]) for member in parameter["members"]]
        assert members == [(0, "float32[3]"), (12, "int32"), (16, "float64 *")]
        assert parameter["struct_size"] == 24
    assert (move["max_threads"], move["cluster"]) == (128, [2, 1, 1])
    assert [row["threads"] for row in move["occupancy"]] == [64, 128]


def test_variables(everything):
    found = {one["name"]: (one["type"], one["size"]) for one in everything["variables"]}
    assert found == {
        "taps": ("float32[2][8]", 64),
        "gain": ("float32", 4),
        "stats::last": ("struct", 24),
    }


def test_all_of_it_is_shown_to_people(counted, everything):
    text = counted.gpuctl("inspect", KERNELS / "everything.cu", "--arch", "sm_90").stdout
    for words in (
        "  a block has at most 128 threads\n  a cluster of 2 x 1 x 1\n",
        "  shift: a struct of 24 bytes\n    float32[3] at byte 0\n    int32 at byte 12\n",
        "variable taps: float32[2][8], 64 bytes\n",
    ):
        assert words in text


@pytest.mark.parametrize(
    "source",
    [
        "#define KERNEL __global__ void\nKERNEL k(const float *x, int n) {}",
        "#define FIRST const float *x,\n__global__ void k(FIRST int n) {}",
        "#define REST , int n\n__global__ void k(const float *x REST) {}",
        "#define MAKE(f, T) __global__ void f(const T *x, \\\n int n) {}\nMAKE(k, float)",
        "__global__ void k(const float *x\n#if 1\n, int n\n#endif\n) {}",
        "template <class... T> __global__ void k(T... all) {}\n"
        "template __global__ void k(const float *, int);",
    ],
    ids=["keyword", "first", "rest", "whole", "condition", "pack"],
)
def test_macros_do_not_hide_types(client, source):
    (kernel,) = kernels_of(client, source)
    assert [parameter["type"] for parameter in kernel["parameters"]] == ["const float *", "int"]


@pytest.mark.parametrize("tail", ["", "int main() { k<<<1, 1>>>(0); }"], ids=["nvrtc", "nvcc"])
def test_a_log_quotes_the_code_as_it_was_written(client, tail):
    source = "__global__ void k(int *o) { int idle; %s }\n" + tail
    log = client.call("inspect", {"source": source % "", "arch": "sm_90"})["log"]
    quoted, mark = log.splitlines()[1:3]
    assert "gpud" not in log.lower() and quoted[mark.index("^") :].startswith("idle")


def test_occupancy(client):
    source = """__global__ void k(float *o) {
        __shared__ float s[12000]; s[threadIdx.x] = *o; __syncthreads(); *o = s[(int)*o]; }"""
    for arch, blocks, percent in (("sm_90", 4, 50), ("sm_86", 2, 33), ("sm_75", 1, 25)):
        (kernel,) = kernels_of(client, source, arch=arch)
        row = {"threads": 256, "blocks": blocks, "percent": percent, "limit": "shared memory"}
        assert row in kernel["occupancy"] and kernel["shared_bytes"] == 48000


def test_compiler_flags_are_typed_as_for_nvcc(daemon, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(float *o) { *o = sinf(*o) * N; }")
    flags = ["-O3", "--use_fast_math", "-lineinfo", "-std", "c++20", "-DN=2", "-Xptxas", "-v,-O2"]
    result = inspect(daemon, tmp_path / "k.cu", *flags, "-arch=sm_80")
    assert all(word in result["ptx"] for word in ("sin.approx", ".loc", ".target sm_80"))
    assert "registers" in result["log"]
    assert len(inspect(daemon, tmp_path / "k.cu", "-DN=2", "-G")["kernels"]) == 1
    assert "takes c++11" in inspect(daemon, tmp_path / "k.cu", "-std=c99")["message"]


def test_the_cubin_is_the_one_that_nvcc_makes(daemon, tmp_path):
    source, ours, theirs = KERNELS / "halves.cu", tmp_path / "a.cubin", tmp_path / "b.cubin"
    assert "cubin" not in inspect(daemon, source, "-o", ours)
    nvcc = [TOOLKIT / "bin" / "nvcc", "-cubin", "-arch=sm_90a", source, "-o", theirs]
    subprocess.run(nvcc, check=True)
    found = [sorted(inspect(daemon, path)["kernels"], key=str) for path in (ours, theirs)]
    assert found[0] == found[1] and b"gpud" not in ours.read_bytes()


def test_what_cannot_be_written_or_shown_is_an_error(daemon, tmp_path):
    (source := tmp_path / "k.cu").write_text("__global__ void k() {}")
    assert "cannot write" in inspect(daemon, source, "-o", tmp_path / "no" / "k.cubin")["message"]
    assert "inspected" in inspect(daemon, source, "-o", source)["message"]
    inspect(daemon, source, "-o", tmp_path / "k.cubin")
    assert "no PTX" in inspect(daemon, tmp_path / "k.cubin", "--ptx")["message"]
    assert "only CUDA" in daemon.gpuctl("inspect", KERNELS / "crash.comp", "--sass").stderr


@needs_tool("nvdisasm")
def test_sass(daemon):
    text = daemon.gpuctl("inspect", KERNELS / "halves.cu", "--arch", "sm_90", "--sass").stdout
    assert text.index("occupancy") < text.index("HMUL2") and "gpud" not in text


def test_sass_without_nvdisasm(counted):
    error = inspect(counted, KERNELS / "halves.cu", "--sass")
    assert error["data"]["kind"] == "unsupported" and "nvdisasm" in error["message"]


@pytest.mark.parametrize("file", ["crash.cu", "program.cu", "scale.ptx"])
def test_a_card_that_the_toolkit_does_not_know(daemon, file):
    message = inspect(daemon, KERNELS / file, "--arch", "sm_30")["message"]
    assert "NVRTC 1" in message and "(sm_30)" in message and "an older CUDA" in message


def test_kernels_that_launch_kernels(daemon):
    result = inspect(daemon, KERNELS / "nested.cu")
    assert {kernel["signature"] for kernel in result["kernels"]} == {
        "add(int *o)",
        "parent(int *o, int n)",
        "descend(int *o, int depth)",
        "greet<7>()",
        "greeter()",
        "stray(int *o)",
    }
    assert result["variables"] == [{"name": "step", "size": 4, "type": "int32"}]
    assert {kernel["shared_bytes"] for kernel in result["kernels"]} == {0}
    assert inspect(daemon, KERNELS / "nested.cu", "parent")["kernels"][0]["name"] == "parent"


@pytest.mark.parametrize(
    "code",
    [
        "int main() { k<<<1, 1>>>([] __device__(int) {}); }",
        "#define ON_GPU __device__\nint main() { k<<<1, 1>>>([] ON_GPU(int) {}); }",
        "void f(std::function<void()>);\nint main() { k<<<1, 1>>>(1); }",
    ],
    ids=["lambda", "hidden lambda", "functional"],
)
def test_extended_lambdas_need_no_option(client, code):
    (kernel,) = kernels_of(client, "template <class F> __global__ void k(F f) {}\n" + code)
    assert [parameter["name"] for parameter in kernel["parameters"]] == ["f"]


def test_code_may_follow_a_brace_or_semicolon_at_once(client):
    source = "__device__ float v[3];int f();__global__ void k(float *x){v[0]=*x;}"
    result = client.call("inspect", {"source": source, "arch": "sm_90"})
    assert result["variables"] == [{"name": "v", "size": 12, "type": "float32[3]"}]


@pytest.mark.parametrize(
    "returned", ["typename std::enable_if<(sizeof(T) > 2)>::type", "decltype(void(T()))"]
)
def test_a_templates_name_is_without_its_return_type(client, returned):
    source = f"""#include <type_traits>
        namespace n {{ namespace {{ template <class T> __global__ {returned} k(T *x) {{}}
        template __global__ void k<float>(float *); }} }}"""
    (kernel,) = kernels_of(client, source)
    assert kernel["signature"] == "n::k<float>(float *x)"


CONDITIONS = """__global__ void k(float *out,
#ifdef TEXTURE
    unsigned long long texture,
#elif defined(BYTES)
    char *image,
#else
    float *image,
#endif
    int n
  #if EXTRA
    , float low,
    float high
  #endif
) {}"""


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (CONDITIONS, ["out", "", "n"]),
        ("#define EXTRA 1\n" + CONDITIONS, ["out", "", "n", "low", "high"]),
        (CONDITIONS.replace("long texture", "long image"), ["out", "image", "n"]),
        ("__global__ void k(\n#if 1\n#if 0\nint a\n#endif\nint b\n#endif\n) {}", [""]),
        ("__global__ void k(float (*__restrict__ rows)[4], int (*f)(int x)) {}", ["rows", "f"]),
        ("__global__ void k(int *p, decltype(*p + 1) n, float (*)[4]) {}", ["p", "n", ""]),
    ],
    ids=["conditions", "taken", "agreeing", "nested", "parentheses", "decltype"],
)
def test_a_parameter_has_its_own_name_or_none(client, source, names):
    (kernel,) = kernels_of(client, source)
    assert [parameter["name"] for parameter in kernel["parameters"]] == names


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("float __constant__ taps[2];", "taps"),
        ("__device__ struct S { int i; } s; __constant__ float taps[2];", "taps"),
        ("namespace cuda { __constant__ float taps[2]; }", "cuda::taps"),
        ("__device__ __managed__ float taps[2];", "taps"),
    ],
    ids=["late qualifier", "after a struct", "namespace cuda", "managed"],
)
def test_a_variable_has_its_type(client, source, name):
    result = client.call("inspect", {"source": source, "arch": "sm_90"})
    assert {"name": name, "size": 8, "type": "float32[2]"} in result["variables"]


def test_names_may_have_any_letters(client):
    (kernel,) = kernels_of(client, "__global__ void k(int *o) { int é = 1, a$ = 2; *o = é + a$; }")
    assert kernel["signature"] == "k(int *o)"


@pytest.mark.parametrize("flags", ["-rdc=true", "-Xcompiler -fPIC", "-gencode arch=compute_80"])
def test_a_flag_that_only_nvcc_takes_is_named(daemon, flags):
    error = inspect(daemon, KERNELS / "halves.cu", *flags.split())
    assert flags.split()[0].partition("=")[0] + " " in error["message"]
    assert "did you mean" not in error["message"]
