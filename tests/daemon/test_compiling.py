import resource
import subprocess

import pytest
from harness import EXAMPLES, KERNELS, SUMS, TOOLKIT, needs_tool, wait_until


def counters(client):
    return client.call("status")["counters"]


def test_identical_compiles_are_shared_and_others_are_not(start_daemon, target):
    client = start_daemon().connect()
    requests = [client.submit(target.add()) for _ in range(10)]
    assert all(client.result(request)["buffers"]["c"]["data"] == SUMS for request in requests)
    assert counters(client)["compiles"] == 1
    for factor in (2, 3):
        job = target.add()
        source = job["kernels"]["add"]["source"].replace("= a[i]", "= F * a[i]")
        job["kernels"]["add"] = {"source": source, "defines": {"F": factor}}
        assert client.run(job)["buffers"]["c"]["data"][0] == 10 + factor
    assert counters(client)["compiles"] == 3


def test_the_disk_cache_outlives_the_daemon_and_heals(start_daemon, any_target):
    def compiles():
        with start_daemon() as daemon:
            client = daemon.connect()
            assert client.run(any_target.add())["buffers"]["c"]["data"] == SUMS
            return counters(client)["compiles"], daemon.cache

    count, cache = compiles()
    assert (count, compiles()[0]) == (1, 0)
    (entry,) = cache.glob("*.program")
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    entry.write_bytes(damaged)
    assert (compiles()[0], compiles()[0]) == (1, 0)


def test_an_unusable_cache_costs_only_time(start_daemon, any_target):
    daemon = start_daemon("--cache-dir", "/dev/null/cache")
    assert daemon.connect().run(any_target.add())["buffers"]["c"]["data"] == SUMS
    wait_until(lambda: "cannot write to the compile cache" in daemon.log)


def test_a_full_disk_costs_only_time(start_daemon, any_target):
    """To the daemon, a limit on the size of its files is a disk that fills in mid-write."""
    daemon = start_daemon()
    client = daemon.connect()
    client.run(any_target.add())
    wait_until(lambda: list(daemon.cache.glob("*.program")))
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (700, resource.RLIM_INFINITY))
    job = any_target.add()
    job["kernels"]["add"]["defines"] = {"VARIANT": 1}
    assert client.run(job)["buffers"]["c"]["data"] == SUMS
    wait_until(lambda: "cannot write to the compile cache" in daemon.log)
    wait_until(lambda: len(list(daemon.cache.iterdir())) == 1)


def test_the_disk_cache_keeps_to_its_size(start_daemon, any_target):
    with start_daemon("--max-cache-bytes", "32K") as daemon:
        daemon.cache.mkdir(exist_ok=True)
        (daemon.cache / "notes.txt").write_bytes(bytes(100_000))
        client = daemon.connect()
        for i in range(30):
            job = any_target.add()
            job["kernels"]["add"]["defines"] = {"VARIANT": i}
            client.run(job)
    assert 0 < sum(entry.stat().st_size for entry in daemon.cache.glob("*.program")) <= 32768
    assert (daemon.cache / "notes.txt").exists()


def test_a_slow_compile_holds_up_no_other_job_and_can_be_cancelled(client, any_target):
    client.run(any_target.add())
    slow = client.submit(any_target.endless_compile())
    client.wait_for_states("compiling")
    assert client.run(any_target.add())["buffers"]["c"]["data"] == SUMS
    client.call("cancel", {"request": slow})
    assert client.error(slow)["kind"] == "cancelled"


def test_a_compile_has_a_time_limit(start_daemon, any_target):
    error = start_daemon("--max-compile-seconds", 1).connect().fail(any_target.endless_compile())
    assert error["kind"] == "limit" and "compile_seconds" in error["message"]


def test_more_programs_than_a_runner_keeps(client, any_target):
    def variant(i):
        job = any_target.add()
        job["kernels"]["add"]["defines"] = {"VARIANT": i}
        return job

    requests = [client.submit(variant(i)) for i in range(270)]
    assert all(client.result(request)["buffers"]["c"]["data"] == SUMS for request in requests)
    assert client.run(variant(0))["buffers"]["c"]["data"] == SUMS


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("flags", ["--target-env=vulkan1.0 -O", "--target-env=vulkan1.3 -g"])
def test_spirv_from_glslc_runs(daemon, target, tmp_path, flags):
    try:
        command = ["glslc", *flags.split(), EXAMPLES / "add" / "add.comp", "-o", tmp_path / "a.spv"]
        subprocess.run(command, check=True)
    except FileNotFoundError:
        pytest.skip("needs glslc")
    job = (EXAMPLES / "add" / "vulkan.json").read_text().replace("add.comp", "a.spv")
    (tmp_path / "job.json").write_text(job)
    output = daemon.gpuctl("submit", tmp_path / "job.json", "--device", target.uuid)
    assert str(SUMS) in output.stdout, output.stderr


def store_job(target, **kernel):
    """For a kernel whose one parameter is a buffer of one int."""
    job = target.launch("store", {"o": {"dtype": "int32", "shape": [1], "output": True}}, ["o"])
    return job | {"kernels": {"k": kernel}}


def write_includer(target, path, header):
    """A kernel that stores its header's VALUE."""
    path = path.with_suffix(f".{target.extension}")
    path.parent.mkdir(exist_ok=True)
    if target.api == "cuda":
        path.write_text(f'#include "{header}"\n__global__ void k(int *o) {{ *o = VALUE; }}')
    else:
        path.write_text(f"""#version 450
            #include "{header}"
            layout(binding = 0) buffer O {{ int o; }};
            void main() {{ o = VALUE; }}""")
    return str(path)


def test_an_edit_to_a_header_is_seen(daemon, target, tmp_path):
    job = store_job(target, file=write_includer(target, tmp_path / "k", "outer.h"))
    (tmp_path / "outer.h").write_text('\ufeff#include "inner.h"\r\n')
    for value in (1, 2, 1):
        (tmp_path / "inner.h").write_text(f"\ufeff#define VALUE {value}")
        status, result = daemon.run_file(tmp_path, job)
        assert status == 0, result
        assert result["buffers"]["o"]["data"] == [value]


def test_an_oddly_named_header_outside_needs_include_dirs(daemon, target, tmp_path):
    job = store_job(target, file=write_includer(target, tmp_path / "src" / "k", "../value.txt"))
    (tmp_path / "value.txt").write_text("#define VALUE 3\n")
    status, error = daemon.run_file(tmp_path, job)
    assert status == 3 and "include_dirs" in error["message"]
    job["kernels"]["k"]["include_dirs"] = ["."]
    assert daemon.run_file(tmp_path, job)[1]["buffers"]["o"]["data"] == [3]


@needs_tool("ptxas")
@pytest.mark.only("cuda")
def test_a_cubin_runs_on_its_own_architecture_only(daemon, client, target, tmp_path):
    def run(arch):
        command = [TOOLKIT / "bin" / "ptxas", f"-arch={arch}", KERNELS / "scale.ptx"]
        subprocess.run([*command, "-o", tmp_path / "scale.cubin"], check=True)
        job = target.job(
            kernels={"scale": {"file": "scale.cubin"}},
            buffers={"x": {"dtype": "float32", "data": [1, 2], "output": True}},
            steps=[{"kernel": "scale", "grid": [1], "block": [2], "args": ["x", {"float32": 3}]}],
        )
        return daemon.run_file(tmp_path, job)

    own = client.call("inspect", target.kernel("crash") | {"device": target.uuid})["arch"]
    assert run(own)[1]["buffers"]["x"]["data"] == [3, 6]
    other = "sm_80" if own == "sm_75" else "sm_75"
    status, error = run(other)
    assert status == 6 and other in error["message"] and own in error["message"], error


@pytest.mark.only("vulkan")
def test_spirv_takes_constants_and_is_refused_when_damaged(daemon, target, tmp_path):
    path = tmp_path / "k.spv"
    try:
        subprocess.run(["glslc", "-O", KERNELS / "constants.comp", "-o", path], check=True)
    except FileNotFoundError:
        pytest.skip("needs glslc")
    job = store_job(target, file="k.spv", constants={"0": 2, "1": 5, "7": True})
    job["buffers"]["o"] |= {"dtype": "float32", "shape": [2]}
    job["steps"][0]["block"] = [2]
    assert daemon.run_file(tmp_path, job)[1]["buffers"]["o"]["data"] == [6, 5]
    whole = path.read_bytes()
    for size in (20, 41, len(whole) // 8 * 4, len(whole) - 4):
        path.write_bytes(whole[:size])
        status, error = daemon.run_file(tmp_path, job)
        assert status == 3 and "SPIR-V" in error["message"]
