"""gpuctl sanitize and profile. Stand-ins replay what NVIDIA's tools of CUDA 13.0 printed, which is
in printed/, less most of the profiler's columns. The real tools are tested where they are."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from harness import BIN, EXAMPLES, PATIENCE, TESTS, TOOLKIT, gpuctl, needs_tool

PRINTED = TESTS / "daemon" / "printed"
PROGRAMS = {"sanitize": "compute-sanitizer", "profile": "ncu"}
ADD = EXAMPLES / "add" / "cuda.json"
BANNER = "========= COMPUTE-SANITIZER\n"
needs_sanitizer = needs_tool("compute-sanitizer")
needs_profiler = needs_tool("ncu")


def printed(name):
    return (PRINTED / f"{name}.txt").read_text()


def outcome(output):
    """The result, or the error's data with its message."""
    line = json.loads(output.stdout)
    return (
        line["error"]["data"] | {"message": line["error"]["message"]} if "error" in line else line
    )


@pytest.fixture
def stand_in(tmp_path):
    """Runs a command with a tool that notes its flags, runs the runner, and only then prints."""

    def run(command, text, *arguments, runs='"$@"', job=ADD):
        (tmp_path / "text").write_text(text)
        tool = tmp_path / PROGRAMS[command]
        tool.write_text(
            f'#!/bin/sh\necho "$@" >>{tmp_path}/flags\nshift $(($# - 3))\n{runs}\n'
            f"cat {tmp_path}/text\n"
        )
        tool.chmod(0o755)
        path = f"{tmp_path}:{os.environ['PATH']}"
        return gpuctl(command, job, *arguments, env=os.environ | {"PATH": path})

    return run


@pytest.mark.parametrize(
    ("name", "problem", "line", "thread"),
    [
        ("past", "Invalid __global__ read of size 4 bytes", 8, 3),
        ("inlined", "Invalid __global__ read of size 4 bytes", 6, 3),
        ("shared", "Invalid __shared__ write of size 4 bytes", 16, 0),
        ("race", "Potential RAW hazard", 11, 31),
        ("warp_race", "(Warp Level Programming) Potential RAW hazard", 13, 31),
        ("barrier", "Barrier error detected. Invalid arguments.", 15, 0),
        ("unwritten", "Uninitialized __global__ memory read of size 4 bytes", 8, 0),
    ],
)
def test_a_finding_is_a_fault_with_its_place(stand_in, name, problem, line, thread):
    output = stand_in("sanitize", printed(name), "--json")
    error = outcome(output)
    place = {"file": "k.cu", "line": line, "thread": [thread, 0, 0], "block": [0, 0, 0]}
    assert output.returncode == 4
    assert error.items() >= (place | {"kind": "fault", "problem": problem}).items()
    (finding,) = error["findings"]
    assert finding.items() >= place.items()
    assert error["message"].startswith(f"k.cu:{line}: ")


def test_a_race_names_both_threads(stand_in):
    output = stand_in("sanitize", printed("race"), "--tool", "racecheck")
    assert output.stderr.endswith(
        "fault: k.cu:11: Potential RAW hazard by thread (31,0,0) in block (0,0,0), "
        "with thread (32,0,0) at k.cu:12\n"
    )
    assert output.stderr.count("Read Thread (32,0,0) at race(float *)+0xc0 in k.cu:12") == 1


def test_findings_at_other_places_are_listed_too(stand_in):
    error = outcome(stand_in("sanitize", printed("assert") + printed("past"), "--json"))
    assert error["message"] == "__assertfail: Warp assert by thread (0,0,0) in block (0,0,0)"
    assert [finding.get("line") for finding in error["findings"]] == [None, 8]


def test_output_that_is_cut_anywhere_is_no_pass(stand_in):
    text = printed("race")
    for end in ("COMPUTE", "in block (0,", "Write Thread (3", "at race(", "+0xb0 in ", "k.cu:"):
        output = stand_in("sanitize", text[: text.index(end) + len(end)], "--json")
        assert outcome(output)["kind"] in ("fault", "unsupported")


@pytest.mark.parametrize(("command", "name"), [("sanitize", "past"), ("profile", "profile")])
def test_a_tools_output_stays_text(stand_in, command, name):
    text = printed(name).replace("k.cu", "\x1b[2J.cu").replace("add(", "\x1b[2J(")
    output = stand_in(command, text)
    assert "[2J" in output.stdout + output.stderr
    assert "\x1b" not in output.stdout + output.stderr


@pytest.mark.parametrize(
    ("command", "text", "kind", "words"),
    [
        (
            "sanitize",
            "========= Error: Device not supported.\n========= ERROR SUMMARY: 0 errors\n",
            "unsupported",
            "memcheck cannot check this job: Device not supported.",
        ),
        ("sanitize", printed("nested"), "unsupported", "Dynamic Parallelism"),
        ("sanitize", BANNER, "unsupported", "without a verdict"),
        ("sanitize", "========= ERROR SUMMARY: 10 errors\n", "unsupported", "without a verdict"),
        ("sanitize", printed("clean") + BANNER, "unsupported", "without a verdict"),
        (
            "sanitize",
            f"{BANNER}========= ERROR SUMMARY: 1 error\n{printed('clean')}",
            "unsupported",
            "without a verdict",
        ),
        ("profile", "==ERROR== ERR_NVGPUCTRPERM - no permission\n", "denied", "ERR_NVGPUCTRPERM"),
        ("profile", "==ERROR== Profiling is not supported\n", "unsupported", "not supported"),
        ("profile", printed("profile_crash"), "fault", "gpuctl sanitize"),
    ],
    ids=range(9),
)
def test_a_tool_that_cannot_work_is_an_error(stand_in, command, text, kind, words):
    error = outcome(stand_in(command, text, "--json"))
    assert error["kind"] == kind and words in error["message"]
    assert text.splitlines()[0] in error["log"]
    assert not error.get("passed") and not error.get("launches")


def test_no_device_is_the_daemons_to_explain(stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    text = f"{BANNER}========= Target application terminated before first instrumented API call\n"
    error = outcome(stand_in("sanitize", text, "--json"))
    assert error["kind"] == "no_device" and not error["passed"]


@pytest.mark.parametrize("command", PROGRAMS)
def test_a_tool_that_starts_nothing_is_an_error(stand_in, command):
    output = stand_in(command, "unrecognised option\n", runs="")
    assert output.returncode == 6 and "unrecognised option" in output.stderr


@pytest.mark.parametrize("command", PROGRAMS)
def test_a_missing_tool_is_named(command, tmp_path):
    (tmp_path / PROGRAMS[command]).mkdir()
    bare = os.environ | {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    output = gpuctl(command, ADD, env=bare)
    assert output.returncode == 6
    assert f"{PROGRAMS[command]} is neither on the PATH nor in {tmp_path}/bin" in output.stderr


@pytest.mark.parametrize("command", PROGRAMS)
def test_a_vulkan_job_is_refused(command):
    shader = json.loads((EXAMPLES / "add" / "vulkan.json").read_text())
    for job in (shader, shader | {"api": "vulkan"}):
        output = gpuctl(command, "-", input=json.dumps(job), cwd=EXAMPLES / "add")
        assert output.returncode == 6 and "this is a Vulkan job" in output.stderr


@pytest.mark.parametrize(
    ("arguments", "job", "words"),
    [
        (["--tool", "leakcheck"], {}, "--tool takes memcheck"),
        (["--socket", "x"], {}, "does not take --socket"),
        ([], {"kernels": {}}, "no `kernels`"),
        ([], {"timeout": -1}, "timeout"),
        ([], {"steps": [7]}, "steps[0]"),
        ([], {"buffers": [7]}, "buffers"),
        ([], {"buffers": {"a": {"file": "missing.npy"}}}, "missing.npy"),
    ],
)
def test_mistakes_come_before_the_tool(arguments, job, words):
    text = json.dumps(json.loads(ADD.read_text()) | job)
    output = gpuctl("sanitize", "-", *arguments, input=text, cwd=ADD.parent)
    assert output.returncode == 2 and words in output.stderr


def test_a_profile_is_short(stand_in):
    first, _, rest = stand_in("profile", printed("profile")).stdout.partition("void inl")
    assert first.splitlines() == [
        "add(float *, const float *)",
        "  launch     grid 65536 x 1 x 1, block 256 x 1 x 1, 16 registers, 0 B shared",
        "  time       70 us",
        "  throughput compute 29%, memory 79% of the peak",
        "  DRAM       2658.2 GB/s, 79% of the peak",
        "  cache hits L1 33%, L2 34%",
        "  occupancy  76%, where its resources allow 100%",
        "  stalls     89% long_scoreboard: waits for global, local or texture memory",
        "             3% wait: waits for the result of an instruction",
    ]
    assert rest.endswith("the full report is in /src/r.ncu-rep\n")


def test_a_profile_as_json(stand_in, tmp_path):
    text = printed("profile").replace('"32.89"', '"n/a"')
    first, second = outcome(stand_in("profile", text, "--json", "-o", "a%b"))["launches"]
    assert (first["time_us"], first["grid"], second["block"]) == (69.984, [65536, 1, 1], [2, 1, 1])
    assert first["stalls"][0] == {"reason": "long_scoreboard", "cycles": 96.01}
    assert "l1_hit_percent" not in first
    assert " --export=a%%b " in (tmp_path / "flags").read_text()


def test_only_a_private_daemon_takes_a_tool(tmp_path):
    flags = ["--socket", tmp_path / "s", "--tool", "sanitizer", "--tool-output", tmp_path / "o"]
    command = [BIN / "gpud", *flags, "--", "env"]
    output = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert output.returncode == 2 and "needs --private" in output.stderr


@pytest.mark.parametrize(("name", "command"), [("SANITIZER", "sanitize"), ("NSIGHT", "profile")])
def test_a_runner_says_that_it_cannot_run_under_a_tool(name, command):
    wrapped = os.environ | {f"NV_{name}_INJECTION_PORT_BASE": "49152"}
    output = gpuctl("--private", "submit", EXAMPLES / "add" / "vulkan.json", env=wrapped)
    assert output.returncode == 6 and f"use `gpuctl {command} JOB.json`" in output.stderr


@pytest.fixture
def stand_in_driver(tmp_path, monkeypatch):
    """A card whose kernels do nothing, from tests/quirks/cuda/."""
    if not (BIN / "test-cuda.so").exists() or not (TOOLKIT / "bin/ptxas").exists():
        pytest.skip("needs a build with CUDA, and its toolkit")
    shutil.copy(BIN / "test-cuda.so", tmp_path / "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    for name, value in {"DRIVER": "99000", "UUID": "ab", "TARGET": "80"}.items():
        monkeypatch.setenv(f"QUIRKS_{name}", value)


@pytest.mark.parametrize("repeat", [1, 50])
@pytest.mark.parametrize("name", ["ampere_sgemm_128x64_nn", "my_cublasGemv", "gpud_k", "my_gemm"])
def test_a_kernel_that_would_be_passed_over_is_no_pass(
    stand_in, stand_in_driver, tmp_path, name, repeat
):
    kernel = {"source": f'extern "C" __global__ void {name}() {{}}'}
    job = {"kernels": {"k": kernel}, "steps": [{"repeat": repeat, "steps": [launch(1)]}]}
    (path := tmp_path / "job.json").write_text(json.dumps(job))
    result = outcome(stand_in("sanitize", printed("clean"), "--json", job=path))
    if name == "my_gemm":
        assert result["passed"] == ["memcheck", "racecheck", "synccheck"]
    else:
        assert not result["passed"] and f"{name} is named like" in result["message"]


# On a CUDA device.


@pytest.fixture
def run(tmp_path, target):
    """Runs a command on a job whose kernel `k` is in k.cu, from another folder than the job's."""

    def run_job(command, source, buffers, steps, *arguments, **keys):
        (tmp_path / "k.cu").write_text(source)
        keys = {"kernels": {"k": {"file": "k.cu"}}, "buffers": buffers, "steps": steps} | keys
        (tmp_path / "job.json").write_text(json.dumps(target.job(**keys)))
        path = f"{tmp_path.name}/job.json"
        return outcome(gpuctl(command, path, "--json", *arguments, cwd=tmp_path.parent))

    return run_job


def launch(threads, *args, grid=1, **keys):
    return {"kernel": "k", "grid": [grid], "block": [threads], "args": args, **keys}


def floats(count, **keys):
    return {"dtype": "float32", "shape": [count], **keys}


COPY = """__global__ void k(float *o, const float *x)
{
    o[threadIdx.x] = x[threadIdx.x];
}
"""


@pytest.mark.only("cuda")
def test_only_a_verdict_is_a_pass(stand_in, target):
    result = outcome(stand_in("sanitize", printed("clean"), "--json"))
    assert result["passed"] == ["memcheck", "racecheck", "synccheck"]
    for command in PROGRAMS:
        assert outcome(stand_in(command, "", "--json"))["kind"] == "unsupported"


@pytest.mark.only("cuda")
def test_checks_that_know_no_nested_launches_are_skipped(stand_in, tmp_path, target):
    later = f"[ $(wc -l <{tmp_path}/flags) = 1 ] || exec cat {PRINTED}/nested.txt"
    result = outcome(stand_in("sanitize", printed("clean"), "--json", runs=f'"$@"; {later}'))
    assert (result["passed"], result["skipped"]) == (["memcheck"], ["racecheck", "synccheck"])


@needs_sanitizer
@pytest.mark.only("cuda")
@pytest.mark.parametrize(
    ("count", "keys"), [(3, {}), (128, {"readonly": True, "keep": "x", "random": {"seed": 1}})]
)
def test_a_read_just_past_a_buffer(run, count, keys):
    buffers = {"x": floats(count, **keys), "o": floats(256)}
    error = run("sanitize", COPY, buffers, [launch(1, "o", "x"), launch(count + 1, "o", "x")])
    assert (error["kind"], error["path"], error["tool"]) == ("fault", "steps[1]", "memcheck")
    assert (error["file"], error["line"], error["thread"]) == ("k.cu", 3, [count, 0, 0])


@needs_sanitizer
@pytest.mark.only("cuda")
@pytest.mark.parametrize("host_code", ["", "int main() { k<<<1, 1>>>(0); }"], ids=["", "nvcc"])
def test_a_finding_in_a_header_by_many_threads(run, tmp_path, host_code):
    (tmp_path / "h.cuh").write_text("\n__device__ void add(int *p) { atomicAdd(p, 1); }\n")
    source = f"""#include "h.cuh"
    #include <cstdio>
    __global__ void k(int *o) {{ add(o + threadIdx.x); if (*o < 0) printf("?"); }}
    {host_code}"""
    buffers = {"o": {"dtype": "int32", "shape": [1]}}
    error = run("sanitize", source, buffers, [launch(256, "o", grid=10000)])
    assert (error["file"], error["line"]) == ("h.cuh", 2)


@pytest.fixture
def run_busy_job(run, tmp_path):
    """Most of what a job can have. Its kernel has a built-in one's name."""
    np.save(tmp_path / "x.npy", np.arange(64, dtype="f4").reshape(8, 8))
    source = """template <int N> __global__ void compare(float *o, const float *x, char *odd) {
        o[threadIdx.x] = x[threadIdx.x] * N + odd[threadIdx.x % 3] - 7;
        if (!threadIdx.x && !odd[2]) printf("never");
    }"""
    buffers = {
        "x": {"file": "x.npy", "readonly": True},
        "odd": {"dtype": "int8", "shape": [3], "fill": 7},
        "noise": {"dtype": "uint8", "shape": [5], "random": {"seed": 1}, "keep": "noise"},
        "o": {"like": "x", "output": "o.npy"},
        "square": {},
        "product": {"like": "x"},
        "total": {"output": True},
    }
    steps = [
        {"op": "matmul", "args": ["x", "x"], "out": "square"},
        launch(64, "product", "square", "odd", time={"runs": 10000}),
        {"repeat": 200, "steps": [launch(64, "o", "x", "odd")]},
        {"op": "compare", "args": ["product", "square"]},
        {"op": "sum", "args": ["o"], "out": "total"},
    ]
    keys = {"kernels": {"k": {"file": "k.cu", "entry": "compare<${N}>"}}, "params": {"N": [2, 1]}}

    def run_it(command, *arguments):
        result = run(command, source, buffers, steps, "-P", "N=1", *arguments, guard=True, **keys)
        assert result["buffers"]["total"]["data"] == [2016], result
        assert not (tmp_path / "o.npy").exists()
        return result

    return run_it


@needs_sanitizer
@pytest.mark.only("cuda")
def test_a_sound_job_passes(run_busy_job):
    assert run_busy_job("sanitize")["passed"] == ["memcheck", "racecheck", "synccheck"]
    assert run_busy_job("sanitize", "--tool", "initcheck")["passed"] == ["initcheck"]


@needs_sanitizer
@pytest.mark.only("cuda")
def test_zeros_count_as_written_only_if_the_job_asks_for_them(run):
    def check(**keys):
        buffers = {"x": floats(3, **keys), "o": floats(4, output=True)}
        return run("sanitize", COPY, buffers, [launch(3, "o", "x")], "--tool", "initcheck")

    error = check()
    assert (error["kind"], error["line"]) == ("fault", 3) and '"fill": 0' in error["message"]
    assert check(fill=0)["buffers"]["o"]["data"] == [0] * 4


@needs_sanitizer
@pytest.mark.only("cuda")
def test_a_mismatch_is_still_reported(run):
    steps = [launch(1, "o", "x"), {"op": "compare", "args": ["o", "x"]}]
    error = run("sanitize", COPY, {"x": floats(3, fill=1), "o": floats(3)}, steps)
    assert (error["kind"], len(error["passed"])) == ("mismatch", 3)


@needs_sanitizer
@pytest.mark.only("cuda")
def test_a_barrier_in_a_library_header_is_blamed_on_its_caller(run):
    source = "__global__ void k()\n{ if (threadIdx.x < 17) __syncwarp(0xffff); }"
    error = run("sanitize", source, {}, [launch(32)], "--tool", "synccheck")
    assert (error["file"], error["line"]) == ("k.cu", 2)


@needs_profiler
@pytest.mark.only("cuda")
def test_a_profile_has_each_step_of_the_jobs_own_kernels_once(run_busy_job, tmp_path):
    result = run_busy_job("profile", "-o", tmp_path / "100%.ncu-rep")
    assert [("compare<" in one["kernel"], one["block"]) for one in result["launches"]] == [
        (True, [64, 1, 1])
    ] * 2
    assert all(one["time_us"] > 0 and one["stalls"] for one in result["launches"])
    assert result["report"] == str(tmp_path / "100%.ncu-rep")
    assert os.path.getsize(result["report"]) > 10000


@needs_profiler
@pytest.mark.only("cuda")
def test_a_profile_has_eight_steps_of_a_kernel_at_most(run):
    steps = [launch(threads + 1, "o", "x") for threads in range(20)]
    launches = run("profile", COPY, {"x": floats(20), "o": floats(20)}, steps)["launches"]
    assert [one["block"][0] for one in launches] == list(range(1, 9))
    assert all(len(one) == 16 for one in launches)


@needs_sanitizer
@needs_profiler
@pytest.mark.only("cuda")
@pytest.mark.parametrize("command", PROGRAMS)
def test_a_long_kernel_times_out(target, command):
    output = gpuctl(command, "-", "--timeout", 1, input=json.dumps(target.spin(5)))
    assert output.returncode == 5 and "--timeout gives more time" in output.stderr


@needs_sanitizer
@needs_profiler
@pytest.mark.only("cuda")
@pytest.mark.parametrize("command", PROGRAMS)
def test_a_tool_around_gpuctl_does_not_hang(target, command):
    tool = TOOLKIT / "bin" / PROGRAMS[command]
    flags = ["--clock-control", "none"] if command == "profile" else []
    wrapped = [
        tool,
        *flags,
        "--target-processes",
        "all",
        BIN / "gpuctl",
        "--private",
        "submit",
        ADD,
    ]
    output = subprocess.run(wrapped, capture_output=True, text=True, timeout=PATIENCE)
    assert output.returncode and f"use `gpuctl {command} JOB.json`" in output.stderr
