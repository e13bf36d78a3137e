"""Regions that are a client's own memory on a CUDA device."""

import numpy as np
import pytest
from cuda_memory import GAP, PAGE, DeviceMemory
from harness import HANG_ROUNDS, SUMS, contents, memfd, tallied

cuda = pytest.mark.only("cuda")
X = np.arange(1001, dtype="f4")
FIRST, SECOND, THIRD = (GAP + i * (4096 + GAP) for i in range(3))


def at(offset):
    return {"region": "r", "byte_offset": offset}


def floats(count=X.size, **keys):
    return {"dtype": "float32", "shape": [count], "in_place": True, **keys}


def counter(offset=FIRST):
    return {"dtype": "uint32", "shape": [2], "in_place": True, **at(offset), "output": at(offset)}


@pytest.fixture
def memory(client, target):
    with DeviceMemory(target.uuid) as made:
        made.write(0, np.full(PAGE, 0xEE, "u1"))
        made.attach(client)
        yield made


def attach_nonsense(client, device):
    with open("/dev/null") as file:
        client.call("attach", {"region": "r", "device": device, "bytes": PAGE}, [file.fileno()])


@cuda
@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("guard", [{}, {"guard": False}, {"guard": True}], ids=str)
def test_a_kernel_reads_and_writes_the_clients_memory(client, target, memory, in_place, guard):
    memory.write(FIRST, X)
    x = floats(**at(FIRST), in_place=in_place)
    for y, expected in (
        (floats(output=at(SECOND)), 2 * X),
        (floats(**at(SECOND), output=at(SECOND)), 4 * X),
        (floats(fill=1, output=at(SECOND)), 2 * X + 1),
    ):
        job = target.axpy(y | {"in_place": in_place}, x, X.size, 2, **guard)
        del job["device"], job["api"]
        assert client.run(job)["device"]["uuid"] == target.uuid
        assert (memory.read(SECOND, X.size) == expected).all()
    assert (memory.read(FIRST, X.size) == X).all()
    assert (memory.read(THIRD, 1000, "u1") == 0xEE).all()


@cuda
def test_other_outputs_and_kept_buffers_get_copies(client, memory):
    memory.write(FIRST, X)
    assert (
        client.run({"buffers": {"x": floats(**at(FIRST), output=True)}})["buffers"]["x"]["data"]
        == X.tolist()
    )
    with memfd(size=X.nbytes) as file:
        client.attach("host", file)
        client.run({"buffers": {"x": floats(**at(FIRST), output={"region": "host"})}})
        assert contents(file) == X.tobytes()
        client.run({"buffers": {"x": floats(region="host", output=at(SECOND))}})
    client.run({"buffers": {"x": floats(**at(SECOND), keep="w")}})
    client.run({"buffers": {"x": floats(3, **at(FIRST), output={"kept": "w", "byte_offset": 4})}})
    memory.write(SECOND, 0 * X)
    client.run({"buffers": {"x": {"from": "w", "in_place": True, "output": at(THIRD)}}})
    assert memory.read(THIRD, 6).tolist() == [0, 0, 1, 2, 4, 5]
    part = {"from": "w", "byte_offset": 20, "shape": [2], "in_place": True, "output": at(THIRD)}
    client.run({"buffers": {"x": part}})
    assert memory.read(THIRD, 3).tolist() == [5, 6, 1]


@cuda
def test_an_op_works_in_place(client, memory):
    memory.write(FIRST, (X % 251).astype("u1"))
    x = floats(**at(FIRST), dtype="uint8", readonly=True)
    buffers = {"x": x, "m": {"in_place": True, "output": at(SECOND)}}
    client.run({"buffers": buffers, "steps": [{"op": "max", "args": ["x"], "out": "m"}]})
    assert memory.read(SECOND, 1, "u1") == 250


@cuda
def test_prepared_runs_each_count_once_around_a_crash(client, target, memory):
    memory.write(FIRST, np.zeros(2, "u4"))
    client.prepare("tally", target.tally(counter({"var": "at"}), {"var": "add"}))
    runs = [client.submit_prepared("tally", at=FIRST, add=i) for i in range(30)]
    crash = client.submit(target.crash())
    runs += [client.submit_prepared("tally", at=FIRST, add=i) for i in range(30, 60)]
    assert client.error(crash)["kind"] == "fault"
    assert all(client.result(run) for run in runs)
    assert memory.read(FIRST, 1, "u4") == tallied(0, *range(60))


@cuda
def test_a_prepared_job_follows_the_kind_of_its_region(client, target, memory):
    client.prepare(
        "fill", target.job(buffers={"x": floats(2, fill=7, in_place=False, output=at(0))})
    )
    client.result(client.submit_prepared("fill"))
    client.call("detach", {"region": "r"})
    with memfd(size=8) as file:
        client.attach("r", file)
        client.result(client.submit_prepared("fill"))
        assert contents(file) == memory.read(0, 2).tobytes() == np.full(2, 7, "f4").tobytes()


@cuda
@pytest.mark.parametrize(
    "mishap, kind",
    [({"stray": 2}, "fault"), ({"stray": -1}, "fault"), ({"crashes": 1}, "fault"),
     ({"rounds": HANG_ROUNDS, "timeout": 0.2}, "timeout")],
    ids=str,
)  # fmt: skip
def test_a_mishap_marks_the_bytes_and_spares_the_client(client, target, memory, mishap, kind):
    bad, behind = (client.submit(target.tally(counter(), **keys)) for keys in (mishap, {}))
    assert (client.error(bad)["kind"], client.error(behind)["kind"]) == (kind, "lost")
    memory.write(FIRST, np.ones(2, "u4"))
    client.run(target.tally(counter(), 1))
    assert memory.read(FIRST, 1, "u4") == 4


@cuda
def test_a_read_only_buffer_in_place_cannot_be_written(client, target, memory):
    assert client.fail(target.tally(counter() | {"readonly": True}, 1))["kind"] == "fault"
    assert memory.read(FIRST, 1, "u4") == 0xEEEEEEEE


@cuda
@pytest.mark.parametrize("size", [None, PAGE - 4096, 2 * PAGE])
def test_a_wrong_descriptor_or_size_harms_nothing(client, target, size):
    client.run(target.job(buffers={"x": {"dtype": "int32", "data": [5], "keep": "w"}}))
    with DeviceMemory(target.uuid) as memory:
        if size:
            memory.attach(client, bytes=size)
        else:
            attach_nonsense(client, target.uuid)
        error = client.fail(target.tally(counter()))
    assert (error["kind"], error["path"]) == ("invalid", "buffers.x")
    assert client.run({"buffers": {"x": {"from": "w", "output": True}}})["buffers"]["x"][
        "data"
    ] == [5]
    assert client.run(target.add())["buffers"]["c"]["data"] == SUMS


@pytest.mark.parametrize(
    "keys", [{"device": "0"}, {"bytes": 1}, {"device": "", "bytes": 1}, {"device": "0", "bytes": 0}]
)
def test_attach_needs_a_device_and_a_size(client, keys):
    with open("/dev/null") as file:
        request = client.send("attach", {"region": "r"} | keys, [file.fileno()])
        assert client.error(request)["path"] in keys


def test_a_file_is_no_device_memory(client):
    with memfd(size=PAGE) as file:
        request = client.send(
            "attach", {"region": "r", "device": "0", "bytes": PAGE}, [file.fileno()]
        )
        assert "cuMemExportToShareableHandle" in client.error(request)["message"]
        client.attach("r", file)
        assert client.fail({"buffers": {"x": counter()}})["path"] == "buffers.x.in_place"


@pytest.mark.only("vulkan")
def test_vulkan_takes_no_device_region(client, target):
    attach_nonsense(client, target.uuid)
    assert client.fail(target.tally(counter()))["kind"] == "unsupported"


def test_the_device_must_exist(client):
    attach_nonsense(client, "GPU-0123456789abcdef")
    assert client.fail({"buffers": {"x": counter()}})["kind"] == "no_device"


MISTAKES = {
    "not aligned": ({"x": counter(FIRST + 4)}, "buffers.x.in_place"),
    "no gap before": ({"x": counter(GAP - 256)}, "buffers.x.in_place"),
    "no gap after": ({"x": counter(PAGE - GAP)}, "buffers.x.in_place"),
    "past the end": ({"x": counter(PAGE) | {"in_place": False}}, "buffers.x.region"),
    "too close": ({"x": counter(), "y": counter(FIRST + GAP)}, "buffers.x.in_place"),
    "one place": ({"x": counter(), "y": floats(**at(FIRST))}, "buffers.x.in_place"),
    "output in the gap": ({"x": counter() | {"output": at(FIRST + 256)}}, "buffers.x.in_place"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_place_needs_room(client, any_target, case):
    attach_nonsense(client, any_target.uuid)
    buffers, path = MISTAKES[case]
    error = client.fail({"buffers": buffers})
    assert (error["kind"], error["path"]) == ("invalid", path)
