"""Work that is sent behind a failure: on the socket, and through gpuctl."""

import json
import socket

import numpy as np
import pytest
from harness import contents, is_sanitized, memfd

BYTE = {"dtype": "uint8", "shape": [1]}
READ_KEPT = {"buffers": {"x": {"from": "w", "output": True}}}


def job(target, **keys):
    return target.job(buffers={"x": BYTE | keys})


def failing(target, **keys):
    """It parses, and launches nothing."""
    return job(target, **keys) | {"device": "no such"}


def send_raw(client, params, fds=(), method="submit", **keys):
    """With no `errors_read`, unless it is among the keys."""
    line = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **keys})
    socket.send_fds(client.socket, [line.encode() + b"\n"], fds)
    return keys.get("id")


def outcome(client, request):
    """The data that a job read, or its kind of error."""
    reply = client.reply(request)
    if "error" in reply:
        return reply["error"]["data"]["kind"]
    return reply["result"]["buffers"]["x"].get("data")


@pytest.fixture
def region(client, any_target):
    """The client has [1] kept as w, and four such bytes in the region r."""
    client.run(job(any_target, fill=1, keep="w"))
    with memfd(b"\1" * 4) as file:
        client.attach("r", file)
        yield file


@pytest.mark.parametrize(
    "params",
    [
        {"buffers": {"x": BYTE | {"fill": 2, "kepp": "w"}}},
        {"buffers": {"x": {"form": "w"}}},
        {"buffers": {"x": BYTE | {"ouptut": {"region": "r"}}}},
        {"buffers": {"x": BYTE | {"output": {"regoin": "r"}}}},
        {"bufers": {"x": BYTE | {"keep": "w"}}},
        {"buffers": [BYTE | {"keep": "w"}]},
        {"buffers": {"x": BYTE | {"keep": ["w"]}}},
        None,
    ],
)
def test_a_job_that_does_not_parse_marks_every_name(client, any_target, region, params):
    readers = [READ_KEPT, job(any_target, region="r", output=True)]
    bad, *behind = map(client.submit, [params, *readers])
    assert [outcome(client, request) for request in behind] == ["lost", "lost"]
    assert client.error(bad)["all_unwritten"] is True
    assert [outcome(client, client.submit(reader)) for reader in readers] == [[1], [1]]


def test_a_client_that_does_not_count_is_told_what_to_add(client, any_target, region):
    client.error(client.send("release", {"name": "nothing"}))
    assert client.fail(failing(any_target, keep="w"))["unwritten"] == ["w"]
    error = client.error(send_raw(client, READ_KEPT, id="a"))
    assert error["kind"] == "lost" and 'add "errors_read": 2 beside' in error["message"]
    assert outcome(client, send_raw(client, READ_KEPT, id="b", errors_read=1)) == "lost"
    assert outcome(client, send_raw(client, READ_KEPT, id="c", errors_read=2)) == [1]
    assert outcome(client, send_raw(client, READ_KEPT, id="d")) == "lost"
    client.run(job(any_target, fill=2, keep="w"))
    assert outcome(client, send_raw(client, READ_KEPT, id="e")) == [2]


def test_an_error_comes_whole_before_any_of_it_is_read(client, any_target):
    client.result(send_raw(client, job(any_target, keep="w"), id="a"))
    send_raw(client, failing(any_target, keep="w"), id="b")
    assert client.socket.recv(65536, socket.MSG_PEEK).endswith(b"}\n")


def test_a_released_name_is_unknown_and_one_never_kept_is_lost(client, any_target, region):
    client.submit(job(any_target, keep="new") | {"stesp": []})
    client.send("release", {"name": "w"})
    readers = client.submit(READ_KEPT), client.submit({"buffers": {"x": {"from": "new"}}})
    assert [outcome(client, request) for request in readers] == ["invalid", "lost"]


def test_a_cancel_from_another_connection_marks_too(start_daemon, any_target):
    daemon = start_daemon()
    client, other = daemon.connect(), daemon.connect()
    client.run(job(any_target, fill=1, keep="w"))
    with daemon.runners_stopped():
        update = client.submit(job(any_target, fill=2, keep="w"))
        other.call("cancel", {"job": other.wait_for_states("running")[0]["job"]})
    assert outcome(client, client.submit(READ_KEPT)) == "lost"
    assert outcome(client, update) == "cancelled"
    assert outcome(client, client.submit(READ_KEPT)) == [1]


def test_no_count_covers_an_error_that_is_yet_to_come(start_daemon, any_target):
    daemon = start_daemon()
    client = daemon.connect()
    client.run(job(any_target, fill=1, keep="w"))
    with daemon.runners_stopped():
        update = client.submit(job(any_target, fill=2, keep="w"))
        reader = send_raw(client, READ_KEPT, id="a", errors_read=99)
        client.call("cancel", {"request": update})
    assert outcome(client, reader) == "lost"


@pytest.mark.parametrize("flaw", [{"device": "no such"}, {"stesp": []}])
def test_a_failed_notification_marks_until_the_next_write(client, any_target, region, flaw):
    send_raw(client, job(any_target, fill=2, keep="w") | flaw)
    client.call("jobs")
    client.error(client.send("release", {"name": "nothing"}))
    error = client.fail(READ_KEPT)
    assert error["kind"] == "lost" and "notification" in error["message"]
    client.run(job(any_target, fill=3, keep="w"))
    assert outcome(client, client.submit(READ_KEPT)) == [3]


def test_a_request_over_the_limit_marks_every_name(start_daemon, any_target):
    client = start_daemon("--max-request-bytes", "10K").connect()
    client.run(job(any_target, fill=1, keep="w"))
    client.submit(job(any_target, data=[2] * 10_000, keep="w"))
    assert outcome(client, client.submit(READ_KEPT)) == "lost"


def test_a_write_clears_just_its_own_bytes(client, any_target, region):
    client.submit({"stesp": []})
    client.submit(job(any_target, fill=2, output={"region": "r", "byte_offset": 1}))
    readers = [
        client.submit(job(any_target, region="r", byte_offset=i, output=True)) for i in range(3)
    ]
    assert [outcome(client, request) for request in readers] == ["lost", [2], "lost"]


def test_no_job_writes_a_file_that_a_malformed_attach_was_to_replace(client, any_target, region):
    client.send("detach", {"regoin": "r"})
    with memfd(size=4) as new:
        client.send("attach", {"regoin": "r"}, [new.fileno()])
    assert outcome(client, client.submit(job(any_target, output={"region": "r"}))) == "lost"
    assert contents(region) == b"\1" * 4


@pytest.mark.skipif(is_sanitized(), reason="the sanitizer holds on to freed memory")
def test_marks_take_no_more_memory_as_more_requests_fail(start_daemon, any_target):
    daemon = start_daemon()
    client = daemon.connect()

    def fail_many(first, count):
        for start in range(first, first + count, 100):
            for i in range(start, start + 100):
                client.submit(failing(any_target, output={"region": "r", "byte_offset": 2 * i}))
                client.submit({"stesp": []})
            assert all("error" in client.read() for _ in range(200))

    with memfd(b"\1") as file:
        client.attach("r", file)
        fail_many(0, 2000)
        before = daemon.memory()
        fail_many(2000, 40_000)
        assert daemon.memory() - before < 2**19  # a mark for each would take 960,000 bytes
        reader = job(any_target, region="r", output=True)
        assert outcome(client, send_raw(client, reader, id="a")) == "lost"
        assert outcome(client, client.submit(reader)) == [1]


def submit_files(daemon, folder, *jobs):
    """The jobs are 0.json, 1.json and so on. Gives each one's result or error."""
    for i, one in enumerate(jobs):
        if one is not None:
            (folder / f"{i}.json").write_text(one if isinstance(one, str) else json.dumps(one))
    names = [f"{i}.json" for i in range(len(jobs))]
    lines = daemon.gpuctl("--json", "submit", *names, cwd=folder).stdout.splitlines()
    return [line.get("error", line) for line in map(json.loads, lines)]


@pytest.mark.parametrize(
    "bad",
    [
        '{"buffers": {"x": {"output": "data.npy"',
        '{"buffers": {"x": {"output": "\\u0061.npy"',
        "",
        "[]",
        None,
        {"buffers": {"x": BYTE | {"output": "${NMAE}.npy"}}, "params": {"NAME": ["a"]}},
        {"buffers": {"x": BYTE | {"ouptut": "a.npy"}}},
        {"buffers": {"x": BYTE | {"kepp": "w"}}},
        {"buffers": {"x": {"file": "missing.npy", "ouptut": "a.npy"}}},
        {"buffers": {"x": {"file": "missing.npy", "output": {"file": "a.npy"}}}},
        {"buffers": {"x": {"file": "missing.npy", "keep": ["w"]}}},
        {"kernels": {"k": {"file": "missing.cu"}}, "bufers": {"x": BYTE | {"keep": "w"}}},
    ],
)
def test_gpuctl_says_that_an_earlier_file_is_broken(daemon, any_target, tmp_path, bad):
    np.save(tmp_path / "a.npy", np.uint8([1]))
    read_file = job(any_target, file="a.npy", output=True)
    _, broken, *behind, unrelated, _, fresh = submit_files(
        daemon,
        tmp_path,
        job(any_target, fill=1, keep="w"),
        bad,
        job(any_target, file="a.npy", output="copy.npy"),
        READ_KEPT,
        job(any_target, fill=3, output=True),
        job(any_target, fill=4, output="a.npy"),
        read_file,
    )
    assert broken["data"]["kind"] == "invalid"
    for error in behind:
        assert error["data"]["kind"] == "lost" and "1.json is broken" in error["message"]
    assert not (tmp_path / "copy.npy").exists()
    assert [result["buffers"]["x"]["data"] for result in (unrelated, fresh)] == [[3], [4]]


def test_gpuctl_goes_on_with_what_a_failed_job_was_not_to_write(daemon, any_target, tmp_path):
    np.save(tmp_path / "a.npy", np.uint8([1]))
    reader = job(any_target, file="a.npy", output=True)
    first, *_, last, _ = submit_files(
        daemon,
        tmp_path,
        reader,
        failing(any_target, output="data.npy"),
        job(any_target, file="missing.npy"),
        reader,
        "{",
    )
    assert first["buffers"]["x"]["data"] == last["buffers"]["x"]["data"] == [1]


def test_gpuctl_loses_just_the_kept_buffers_that_were_to_change(daemon, any_target, tmp_path):
    def kept(name):
        return {"dtype": "float32", "data": [1], "keep": name}

    judge = any_target.axpy({"from": "y"}, {"from": "w"}, 1)
    judge["steps"].append({"op": "compare", "args": ["y", "x"]})
    _, wrong, spared, lost = submit_files(
        daemon,
        tmp_path,
        any_target.job(buffers={name: kept(name) for name in "wy"}),
        judge,
        READ_KEPT,
        {"buffers": {"x": {"from": "y", "output": True}}},
    )
    assert (wrong["data"]["kind"], lost["data"]["kind"]) == ("mismatch", "lost")
    assert spared["buffers"]["x"]["data"] == [1]
