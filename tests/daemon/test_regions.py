import fcntl
import json
import os
import socket
from pathlib import Path

import numpy as np
import pytest
from harness import SUMS, contents, memfd, wait_until


def region(name, size, offset=0, dtype="uint8", **keys):
    return {"dtype": dtype, "shape": [size], "region": name, "byte_offset": offset, **keys}


def into(name, offset=0):
    return {"region": name, "byte_offset": offset}


@pytest.fixture(params=["sealed", "unsealed", "file"])
def make_file(request, tmp_path):
    def make(data=b"", size=0):
        if request.param != "file":
            return memfd(data, size, sealed=request.param == "sealed")
        file = open(tmp_path / os.urandom(4).hex(), "w+b", buffering=0)  # noqa: SIM115
        file.truncate(size)
        file.write(data)
        return file

    return make


@pytest.mark.parametrize("size", [0, 5, 40_001, 70_000_003])
def test_bytes_pass_through_at_odd_offsets(client, target, make_file, size):
    data = np.random.default_rng(size).bytes(size + 10)
    with make_file(data) as source, make_file(size=size + 5000) as sink:
        client.attach("in", source)
        client.attach("out", sink)
        job = target.job(buffers={"x": region("in", size, 7, output=into("out", 4099))})
        assert client.run(job)["buffers"]["x"]["shape"] == [size]
        assert contents(sink) == bytes(4099) + data[7:-3] + bytes(901)


@pytest.mark.parametrize("size", [5, 40_001, 1_000_003])
@pytest.mark.parametrize("offset", [0, 3, 2_000_000], ids=["in place", "overlapping", "apart"])
def test_eager_outputs_end_up_as_others_do(client, target, make_file, size, offset):
    data = np.random.default_rng(size).bytes(size)
    with make_file(data, size=offset + size) as file:
        client.attach("r", file)
        output = into("r", offset) | {"eager": True}
        client.run(target.job(buffers={"x": region("r", size, output=output)}))
        assert contents(file) == (data + bytes(offset))[:offset] + data


def test_eager_outputs_to_one_place_keep_their_order(client, target):
    with memfd(size=100_000) as file:
        client.attach("r", file)
        buffer = {"dtype": "uint8", "shape": [100_000]}
        for first in range(0, 100, 10):
            buffers = [
                buffer | {"fill": value, "output": into("r") | {"eager": value % 2 == 1}}
                for value in range(first, first + 10)
            ]
            for request in [client.submit(target.job(buffers={"x": x})) for x in buffers]:
                client.result(request)
            assert contents(file) == bytes([first + 9]) * 100_000


def test_each_job_sees_the_regions_present_contents_and_size(client, target, make_file):
    with make_file(size=100_000) as file:
        client.attach("r", file)
        for count in (25_000, 25_000, 50_000):
            values = np.random.default_rng().integers(0, 99, count).astype(np.float32)
            os.pwrite(file.fileno(), values.tobytes(), 0)
            x = region("r", count, dtype="float32")
            client.run(target.axpy(x | {"output": into("r")}, x, count))
            assert contents(file) == (2 * values).tobytes()


def test_a_memfd_sealed_against_writing_is_an_input_only(client, target):
    with memfd(bytes(range(256)) * 1000) as file, memfd(size=256_000) as sink:
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
        client.attach("r", file)
        client.attach("out", sink)
        client.run(target.job(buffers={"x": region("r", 256_000, output=into("out"))}))
        assert contents(sink) == contents(file)
        error = client.fail(target.job(buffers={"x": region("r", 1, output=into("r"))}))
        assert (error["kind"], error["path"]) == ("invalid", "buffers.x.output")


def test_a_sparse_memfd_stays_sparse(client, target):
    with memfd(size=2**35) as file:
        client.attach("r", file)
        client.run(target.job(buffers={"x": region("r", 2**20, 2**34)}))
        assert os.fstat(file.fileno()).st_blocks * 512 <= 2**27


def test_requests_on_a_region_take_effect_in_order(client, target):
    with (
        memfd(np.float32([1] * 4).tobytes()) as first,
        memfd(np.float32([5] * 4).tobytes()) as second,
    ):
        x = region("r", 4, dtype="float32")
        double = target.axpy(x | {"output": into("r")}, x, 4)
        slow_to_compile = json.loads(json.dumps(double))
        slow_to_compile["kernels"]["k"]["defines"] = {
            "NEW": int.from_bytes(os.urandom(4), "little")
        }
        requests = [client.send("attach", {"region": "r"}, [first.fileno()])]
        requests += [client.submit(job) for job in [slow_to_compile] + [double] * 9]
        requests += [client.send("detach", {"region": "r"})]
        requests += [
            client.send("attach", {"region": "r"}, [second.fileno()]),
            client.submit(double),
        ]
        for request in requests:
            client.result(request)
        assert (
            np.frombuffer(contents(first) + contents(second), "f4").tolist()
            == [1024] * 4 + [10] * 4
        )


@pytest.mark.parametrize("failure", ["fault", "compile", "invalid"])
def test_a_failed_job_writes_nothing_and_marks_only_its_own_bytes(client, target, failure):
    bad = target.crash()
    bad["buffers"]["o"]["output"] = into("r")
    if failure == "compile":
        bad["kernels"]["k"]["source"] += "oops"
    if failure == "invalid":
        bad["steps"][0]["args"] = []

    def read(offset):
        return target.job(buffers={"x": region("r", 4, offset, output=True)})

    with memfd(b"abcdefgh") as file:
        client.attach("r", file)
        failing, stale, unrelated = (client.submit(job) for job in (bad, read(0), read(4)))
        assert client.error(failing)["kind"] == failure
        assert client.error(stale)["kind"] == "lost"
        assert bytes(client.result(unrelated)["buffers"]["x"]["data"]) == b"efgh"
        assert bytes(client.run(read(0))["buffers"]["x"]["data"]) == b"abcd"


def test_a_region_that_is_too_short(client, any_target, make_file):
    with make_file(size=100) as file:
        client.attach("r", file)
        for buffer in (region("r", 50, 51), region("r", 50, output=into("r", 51))):
            error = client.fail(any_target.job(buffers={"x": buffer}))
            assert (error["kind"], error["path"]) == ("invalid", "buffers.x")
            assert "100 bytes" in error["message"]


def test_a_region_truncated_in_mid_job(client, target):
    client.run(target.spin(0))
    job = target.spin(1)
    job["buffers"]["o"]["output"] = into("r")
    with memfd(size=4, sealed=False) as file:
        client.attach("r", file)
        request = client.submit(job)
        client.wait_for_states("running")
        file.truncate(0)
        assert "too short" in client.error(request)["message"]
        assert contents(file) == b""
    assert client.run(target.add())["buffers"]["c"]["data"] == SUMS


@pytest.mark.parametrize(
    ("mode", "words"), [("rb", "read-only"), ("ab+", "append"), ("wb", "write-only")]
)
def test_a_file_opened_the_wrong_way(client, any_target, tmp_path, mode, words):
    (tmp_path / "file").write_bytes(b"data")
    with open(tmp_path / "file", mode) as file:
        client.attach("r", file)
    error = client.fail(any_target.job(buffers={"x": region("r", 4, output=into("r"))}))
    assert error["kind"] == "invalid" and words in error["message"]


def test_outputs_must_not_overlap(client, any_target):
    buffers = {"x": region("r", 4, output=into("r")), "y": region("r", 4, output=into("r", 3))}
    assert "overlaps" in client.fail(any_target.job(buffers=buffers))["message"]


def test_wrong_descriptors_are_refused_and_closed(start_daemon, tmp_path):
    daemon = start_daemon("--max-descriptors", 2)
    client = daemon.connect()

    def refusal(fds, method="attach", name="r"):
        return client.error(client.send(method, {"region": name} if name else None, fds))["message"]

    def n_open():
        return sum(
            "memfd:test" in os.path.realpath(fd)
            for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
        )

    with memfd() as file, socket.socket(socket.AF_UNIX) as other, open("/dev/zero") as device:
        folder = os.open(tmp_path, os.O_RDONLY)
        for fd in (other.fileno(), device.fileno(), folder):
            assert "not an open file" in refusal([fd])
        os.close(folder)
        assert "needs a descriptor" in refusal([])
        for count in (2, 200):
            assert "more descriptors" in refusal([file.fileno()] * count)
        assert "more descriptors" in refusal([file.fileno()], "status", None)
        assert "no region" in refusal([], "detach")
        client.attach("r", file)
        assert "attached already" in refusal([file.fileno()])
        client.attach("s", file)
        assert "`descriptors`" in refusal([file.fileno()], name="t")
    wait_until(lambda: n_open() == 2)
    client.close()
    wait_until(lambda: n_open() == 0)


def test_a_job_behind_a_refused_attach_leaves_the_old_file_alone(client, any_target):
    with memfd(b"kept") as old, memfd(size=4) as new:
        client.result(client.send("attach", {"region": "r"}, [old.fileno()]))
        again = client.send("attach", {"region": "r"}, [new.fileno()])
        buffer = {"dtype": "uint8", "shape": [4], "output": {"region": "r"}}
        job = client.submit(any_target.job(buffers={"x": buffer}))
        assert (client.error(again)["kind"], client.error(job)["kind"]) == ("invalid", "lost")
        assert contents(old) == b"kept"
