"""An input file that changes while its job waits: on the socket, and through gpuctl."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import BIN, PATIENCE, memfd, wait_until

READ_KEPT = {"buffers": {"x": {"from": "w", "output": True}}}


def rewrite(path):
    path.write_bytes(b"\2" * path.stat().st_size)


def rewrite_and_set_time_back(path):
    old = path.stat()
    rewrite(path)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def rewrite_and_delete(path):
    rewrite(path)
    path.unlink()


def replace(path):
    path.with_name("new").write_bytes(b"\2" * path.stat().st_size)
    path.with_name("new").rename(path)


def reading(target, size, **keys):
    return target.job(buffers={"x": {"dtype": "uint8", "shape": [size], "region": "r", **keys}})


def make_old(path, data):
    """So old that a write shows however coarse the file system's times are."""
    path.write_bytes(data)
    os.utime(path, (0, 0))
    return path


@pytest.fixture
def own(start_daemon, any_target):
    """A daemon, and a client that has [0] kept as w."""
    daemon = start_daemon()
    client = daemon.connect()
    client.run(any_target.job(buffers={"x": {"dtype": "uint8", "data": [0], "keep": "w"}}))
    return daemon, client


@pytest.mark.parametrize(
    ("change", "mode", "size"),
    [
        (rewrite, "rb", 4),
        (rewrite, "r+b", 3_000_000),
        (rewrite_and_set_time_back, "rb", 4),
        (rewrite_and_delete, "rb", 4),
    ],
)
def test_it_fails_the_job_and_nothing_is_kept(own, any_target, tmp_path, change, mode, size):
    daemon, client = own
    path = make_old(tmp_path / "x", b"\1" * size)
    with open(path, mode) as file, daemon.runners_stopped():
        client.submit(READ_KEPT)  # so that the job has not even had its turn
        client.send("attach", {"region": "r"}, [file.fileno()])
        request = client.submit(reading(any_target, size, keep="w"))
        client.call("status")
        change(path)
    error = client.error(request)
    assert (error["kind"], error["path"]) == ("invalid", "buffers.x")
    assert "was changed" in error["message"]
    assert client.run(READ_KEPT)["buffers"]["x"]["data"] == [0]
    client.run(reading(any_target, size))


@pytest.mark.parametrize("change", [replace, os.unlink])
def test_a_file_may_be_replaced_or_deleted(own, any_target, tmp_path, change):
    daemon, client = own
    path = make_old(tmp_path / "x", b"\1")
    with open(path, "rb") as file, daemon.runners_stopped():
        client.attach("r", file)
        request = client.submit(reading(any_target, 1, output=True))
        client.call("status")
        change(path)
    assert client.result(request)["buffers"]["x"]["data"] == [1]


def test_a_job_expects_what_the_jobs_ahead_of_it_write(own, any_target, tmp_path):
    daemon, client = own
    store = {"dtype": "uint8", "data": [7], "output": {"region": "r"}}
    with open(make_old(tmp_path / "x", b"\1"), "r+b") as file, daemon.runners_stopped():
        client.attach("r", file)
        client.submit(any_target.job(buffers={"x": store}))
        request = client.submit(reading(any_target, 1, output=True))
        client.call("status")
    assert client.result(request)["buffers"]["x"]["data"] == [7]


@pytest.fixture
def file_server(tmp_path):
    """A process that serves the folder `mount`, whose attributes the kernel caches as for NFS."""
    if not shutil.which("bindfs"):
        pytest.skip("needs bindfs")
    for name in "served", "mount":
        (tmp_path / name).mkdir()
    server = subprocess.Popen(["bindfs", "-f", "served", "mount"], cwd=tmp_path)
    wait_until(lambda: os.path.ismount(tmp_path / "mount") or server.poll() is not None)
    if server.returncode:
        pytest.skip("cannot mount through FUSE")
    yield server
    server.terminate()
    server.send_signal(signal.SIGCONT)
    server.wait()


def test_cached_times_are_not_taken_for_a_change(own, file_server, any_target, tmp_path):
    _, client = own
    read = reading(any_target, 1, output=True)
    make_old(tmp_path / "served" / "x", b"\1")
    with open(tmp_path / "mount" / "x", "r+b", buffering=0) as file:
        file.write(b"\2")
        client.send("attach", {"region": "r"}, [file.fileno()])
        assert client.run(read)["buffers"]["x"]["data"] == [2]
    for value in range(3, 20):
        store = {"dtype": "uint8", "data": [value], "output": {"region": "r"}}
        request = client.submit(any_target.job(buffers={"x": store}))
        if value % 2:
            client.result(request)
        assert client.run(read)["buffers"]["x"]["data"] == [value]


def test_a_file_that_does_not_answer_holds_up_no_other_client(
    own, file_server, any_target, tmp_path
):
    daemon, client = own
    with open(tmp_path / "mount" / "x", "w+b", buffering=0) as file:
        client.attach("r", file)
        file.write(b"\2")
        file_server.send_signal(signal.SIGSTOP)
        try:
            request = client.submit(reading(any_target, 1, output=True))
            other = daemon.connect()
            assert all(other.call("status") for _ in range(10))
        finally:
            file_server.send_signal(signal.SIGCONT)
    assert client.result(request)["buffers"]["x"]["data"] == [2]


@pytest.mark.parametrize("is_memfd", [True, False])
def test_shared_memory_may_be_filled_while_jobs_wait(own, any_target, tmp_path, is_memfd):
    daemon, client = own
    keys = {} if is_memfd else {"stamp": False}
    with (
        memfd(b"\1", sealed=False) if is_memfd else open(tmp_path / "x", "w+b") as file,
        daemon.runners_stopped(),
    ):
        client.attach("r", file)
        request = client.submit(reading(any_target, 2, output=True, **keys))
        client.call("status")
        os.pwrite(file.fileno(), b"\3\4", 0)
    assert client.result(request)["buffers"]["x"]["data"] == [3, 4]


def test_a_client_may_stamp_a_file_before_it_sends_the_job(client, any_target, tmp_path):
    path = make_old(tmp_path / "x", b"\1")
    old = path.stat()
    stamp = {"size": 1, "mtime_ns": old.st_mtime_ns, "ctime_ns": old.st_ctime_ns}
    with open(path, "rb") as file:
        client.attach("r", file)
    assert "needs `links`" in client.fail(reading(any_target, 1, stamp=stamp))["message"]
    job = reading(any_target, 1, stamp=stamp | {"links": 1})
    client.run(job)
    rewrite(path)
    assert "was changed" in client.fail(job)["message"]


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_gpuctl_returns_and_keeps_nothing(start_daemon, any_target, tmp_path, dtype):
    daemon = start_daemon()
    watcher = daemon.connect()
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    load = any_target.job(buffers={"x": {"file": "x.npy", "keep": "w", "output": "y.npy"}})
    for name, job in ("load.json", load), ("read.json", READ_KEPT):
        (tmp_path / name).write_text(json.dumps(job))
    command = [BIN / "gpuctl", "--socket", daemon.path, "--json", "submit"]
    watcher.run(any_target.add())
    with daemon.runners_stopped():
        # It takes the device, so that no new runner can run gpuctl's job either.
        watcher.submit(any_target.add())
        watcher.wait_for_states("running")
        process = subprocess.Popen(
            [*command, "load.json", "read.json"], cwd=tmp_path, stdout=subprocess.PIPE
        )
        watcher.wait_for_states("running", "queued", "queued")
        np.save(tmp_path / "x.npy", np.array([4, 5, 6], dtype))
    changed, behind = map(json.loads, process.communicate(timeout=PATIENCE)[0].splitlines())
    assert "was changed" in changed["error"]["message"]
    assert behind["error"]["data"]["kind"] == "lost"
    assert not (tmp_path / "y.npy").exists()
