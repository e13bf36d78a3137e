"""Kept buffers that a client maps for itself."""

import json
import os
import socket

import numpy as np
import pytest
from cuda_memory import DeviceMemory
from harness import from_numpy, wait_until

cuda = pytest.mark.only("cuda")
X = np.arange(1001, dtype="f4")


def keep(target, array=X, **keys):
    return target.job(buffers={"x": from_numpy(array) | {"keep": "w"} | keys})


def increment(target):
    return target.axpy({"from": "w"}, {"like": "y", "fill": 1}, X.size)


def fetch(client):
    return client.run({"buffers": {"x": {"from": "w", "output": True}}})["buffers"]["x"]["data"]


def receive(client, count):
    """So many replies, each with the descriptors that came with its first byte."""
    for _ in range(count):
        line, fds, *_ = socket.recv_fds(client.socket, 1, 2)
        while not line.endswith(b"\n"):
            byte, late, *_ = socket.recv_fds(client.socket, 1, 2)
            assert byte and not late
            line += byte
        reply = json.loads(line)
        client.n_errors += "error" in reply
        yield reply, fds


def export(client, n_ahead=0):
    client.send("export", {"name": "w"})
    *ahead, (reply, (fd,)) = receive(client, n_ahead + 1)
    assert not any(fds for _, fds in ahead)
    result = reply["result"]
    return DeviceMemory(result["device"], result["bytes"], fd), result


@cuda
def test_both_sides_see_the_same_memory(client, target):
    for job in [keep(target)] + [increment(target)] * 20:
        client.submit(job)
    first, result = export(client, 21)
    second, again = export(client)
    start = result["byte_offset"]
    with first, second:
        assert result == again and (result["device"], result["readonly"]) == (target.uuid, False)
        assert (first.read(start, X.size) == X + 20).all()
        first.write(start, 2 * X)
        client.run(increment(target))
        assert (second.read(start, X.size) == 2 * X + 1).all()
        assert fetch(client) == (2 * X + 1).tolist()


@cuda
@pytest.mark.parametrize("readonly", [False, True])
@pytest.mark.parametrize("size", [0, 1001])
def test_it_shows_nothing_else(client, target, size, readonly):
    client.run(keep(target, np.full(1 << 20, 7, "u1")))
    client.call("release", {"name": "w"})
    client.run(keep(target, np.full(size, 9, "u1"), readonly=readonly))
    memory, result = export(client)
    with memory:
        expected = np.zeros(memory.size, "u1")
        expected[result["byte_offset"] :][:size] = 9
        assert (memory.read(0, memory.size, "u1") == expected).all()
    assert result["readonly"] == readonly


@cuda
@pytest.mark.parametrize("end", ["release", "crash"])
def test_the_memory_outlives_the_buffer(client, target, end):
    client.run(keep(target))
    memory, result = export(client)
    with memory:
        if end == "release":
            client.call("release", {"name": "w"})
        else:
            client.fail(target.crash())
            assert client.error(client.send("export", {"name": "w"}))["kind"] == "lost"
        client.run(keep(target, 0 * X))
        export(client)[0].close()
        client.run(increment(target))
        assert (memory.read(result["byte_offset"], X.size) == X).all()


@cuda
def test_an_overrun_is_still_a_fault(client, target):
    client.run(keep(target, np.zeros(2, "u4")))
    export(client)[0].close()
    assert client.fail(target.tally({"from": "w"}, stray=2))["kind"] == "fault"


@cuda
def test_unread_descriptors_are_limited(start_daemon, target):
    daemon = start_daemon("--max-descriptors", 3)
    client, watcher = daemon.connect(), daemon.connect()
    client.run(keep(target))
    export(client)[0].close()
    before = watcher.call("status")["counters"]["submitted"]
    for _ in range(8):
        client.send("export", {"name": "w"})
    wait_until(lambda: watcher.call("status")["counters"]["submitted"] == before + 8)
    watcher.wait_for_states()
    if not watcher.usage()["descriptors"]:
        pytest.skip("this system does not tell what a socket's peer has yet to read")
    replies = list(receive(client, 8))
    assert [len(fds) for _, fds in replies] == [1] * 3 + [0] * 5
    assert {reply["error"]["data"]["kind"] for reply, _ in replies[3:]} == {"limit"}
    for _, (fd,) in replies[:3]:
        os.close(fd)
    assert client.usage()["descriptors"] == 0 and fetch(client) == X.tolist()


@pytest.mark.only("vulkan")
def test_vulkan_exports_nothing(client, target):
    client.run(keep(target))
    request, behind = client.send("export", {"name": "w"}), client.submit(increment(target))
    assert client.result(behind) and client.error(request)["kind"] == "unsupported"


def test_it_waits_for_a_write_that_fails(client, any_target):
    error = client.error(client.send("export", {"name": "w"}))
    assert (error["kind"], error["path"]) == ("invalid", "name")
    client.run(keep(any_target))
    bad = increment(any_target)
    bad["steps"][0]["args"].pop()
    requests = client.submit(bad), client.send("export", {"name": "w"})
    assert [client.error(request)["kind"] for request in requests] == ["invalid", "lost"]
