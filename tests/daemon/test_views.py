"""Parts of kept buffers: views, and outputs that go into one."""

import numpy as np
import pytest
from harness import contents, from_numpy, memfd, tallied, to_numpy

BASE64 = {"base64": True}
LARGE = 300_000  # floats, of which a view needs no copy


def keep(client, target, array, name="w", **keys):
    client.run(target.job(buffers={"x": from_numpy(array) | {"keep": name} | keys}))
    return array.copy()


def floats(count):
    return np.arange(count, dtype="f4") % 1000


def view(start, count, itemsize=4, **keys):
    return {"from": "w", "byte_offset": start * itemsize, "shape": [count], **keys}


def fetch(client, buffer=None):
    buffers = {"x": (buffer or {"from": "w"}) | {"output": BASE64}}
    return to_numpy(client.run({"buffers": buffers})["buffers"]["x"])


def into(start, itemsize=4, name="w"):
    return {"output": {"kept": name, "byte_offset": start * itemsize}}


def axpy(target, y, x, n, **keys):
    """Any n fits the grid, if the elements past the first thousand are left out."""
    return target.axpy(y, x, min(n, 1000), **keys)


@pytest.mark.parametrize("readonly", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
def test_any_part_can_be_fetched(client, target, dtype, readonly):
    w = keep(client, target, (np.arange(100_000) % 251).astype(dtype), readonly=readonly)
    for start, count in (0, 10), (3, 7), (99_999, 1), (100_000, 0), (1, 70_001), (0, 100_000):
        assert (fetch(client, view(start, count, w.itemsize)) == w[start : start + count]).all()


def test_a_view_goes_to_a_region_or_is_kept_as_a_copy(client, target):
    w = keep(client, target, floats(20_000))
    with memfd(size=60_000) as file:
        client.attach("r", file)
        client.run({"buffers": {"x": view(3, 15_000, output={"region": "r"})}})
        assert contents(file) == w[3:15_003].tobytes()
    client.run({"buffers": {"x": view(3, 5, keep="v"), "y": view(9, 2, keep="u")}})
    client.run({"buffers": {"x": {"dtype": "float32", "shape": [20]} | into(0)}})
    assert (fetch(client, {"from": "v"}) == w[3:8]).all()


@pytest.mark.parametrize("guard", [{}, {"guard": False}, {"guard": True}], ids=str)
def test_what_a_kernel_writes_lasts(client, target, guard):
    w = keep(client, target, floats(2 * LARGE + 128))
    for start, count in (1, 5), (64, 8), (64, 7), (64, LARGE), (65, LARGE - 1):
        other, n = LARGE + 128, min(count, 1000)
        y = view(start, count, output=BASE64)
        reply = client.run(axpy(target, y, view(other, count), count, **guard))
        w[start : start + n] += w[other : other + n]
        assert (to_numpy(reply["buffers"]["y"]) == w[start : start + count]).all()
    assert (fetch(client) == w).all()


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("start", [0, 1, 64])
def test_a_shader_sees_the_length_of_the_view(client, target, start):
    w = keep(client, target, floats(200))
    source = """#version 450
        layout(binding = 0) buffer X { float x[]; };
        void main() { x[x.length() - 1] = -x.length(); }"""
    steps = [{"kernel": "k", "grid": 1, "args": ["x"]}]
    client.run(
        {"kernels": {"k": {"source": source}}, "buffers": {"x": view(start, 8)}, "steps": steps}
    )
    w[start + 7] = -8
    assert (fetch(client) == w).all()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("start, count", [(1, 999), (256, 1024), (256, 1022)])
def test_ops_read_and_write_views(client, target, dtype, start, count):
    w = keep(client, target, (np.arange(3000) * 7 % 251).astype(dtype))
    x = view(start, count, w.itemsize)
    out = {"from": "w", "byte_offset": 2048 * w.itemsize}
    client.run({"buffers": {"x": x, "m": out}, "steps": [{"op": "max", "args": ["x"], "out": "m"}]})
    w[2048] = w[start : start + count].max()
    assert (fetch(client) == w).all()


def test_a_matmul_of_views(client, target):
    w = keep(client, target, np.arange(1000, dtype="f4") % 7)
    a, b, c = (view(start, 0) | {"shape": [16, 16]} for start in (1, 130, 515))
    steps = [{"op": "matmul", "args": ["a", "b"], "out": "c"}]
    client.run({"buffers": {"a": a, "b": b, "c": c}, "steps": steps})
    w[515:771] = (w[1:257].reshape(16, 16) @ w[130:386].reshape(16, 16)).ravel()
    assert (fetch(client) == w).all()


def test_outputs_show_what_was_written_through_another_view(client, target):
    w = keep(client, target, floats(16))
    job = target.axpy(view(1, 4), {"dtype": "float32", "shape": [4], "fill": 1}, 4)
    job["buffers"] |= {"all": {"from": "w", "output": True}, "part": view(3, 4, output=True)}
    found = client.run(job)["buffers"]
    w[1:5] += 1
    assert (found["all"]["data"], found["part"]["data"]) == (w.tolist(), w[3:7].tolist())


def test_views_of_the_same_bytes_are_one_buffer(client, target):
    w = keep(client, target, floats(16))
    job = target.axpy(view(1, 4), view(1, 4), 4)
    job["steps"] *= 2
    client.run(job)
    client.run(target.axpy({"from": "w"}, view(0, 16), 16))
    w[1:5] *= 4
    assert (fetch(client) == 2 * w).all()


def test_a_step_cannot_write_one_of_two_that_overlap(client, target):
    w = keep(client, target, floats(16))
    for other in view(2, 4), {"from": "w"}:
        error = client.fail(target.axpy(view(1, 4), other, 4))
        assert error["kind"] == "invalid" and "overlaps" in error["message"]
    steps = [{"op": "max", "args": ["x"], "out": "m"}]
    error = client.fail({"buffers": {"x": view(1, 1), "m": view(1, 1)}, "steps": steps})
    assert (error["kind"], error["path"]) == ("invalid", "steps[0].out")
    assert (fetch(client) == w).all()


def test_a_write_past_a_view_is_a_fault(client, target):
    keep(client, target, np.zeros(256, "u4"))
    error = client.fail(target.tally(view(64, 4), stray=4))
    assert (error["kind"], error["path"], error["lost"]) == ("fault", "buffers.x", ["w"])


@pytest.mark.parametrize("start, count", [(1, 4), (64, LARGE)])
def test_a_view_of_a_read_only_buffer_is_read_only(client, target, start, count):
    w = keep(client, target, floats(LARGE + 64), readonly=True)
    y = {"dtype": "float32", "shape": [4], "output": True}
    reply = client.run(target.axpy(y, view(start, count), 4, isolate=True))
    assert reply["buffers"]["y"]["data"] == w[start : start + 4].tolist()
    ones = {"dtype": "float32", "shape": [4], "fill": 1}
    assert client.fail(target.axpy(view(start, count), ones, 4))["kind"] == "fault"
    assert client.fail({"buffers": {"x": ones | into(0)}})["kind"] == "fault"
    assert (fetch(client) == w).all()


def test_a_timed_step_changes_a_view_once(client, target):
    w = keep(client, target, floats(256))
    job = target.axpy(view(64, 4), view(1, 4), 4, guard=False)
    job["steps"][0]["time"] = {"runs": 3}
    client.run(job)
    w[64:68] += w[1:5]
    assert (fetch(client) == w).all()


@pytest.mark.parametrize("start, count", [(0, 1), (3, 5), (1, 40_001), (7, 0)])
def test_an_output_goes_into_a_part(client, target, start, count):
    w = keep(client, target, np.zeros(40_002, "u1"))
    part = (np.arange(count) % 250 + 1).astype("u1")
    reply = client.run({"buffers": {"x": from_numpy(part) | into(start, 1)}})["buffers"]["x"]
    assert (reply["kept"], reply["byte_offset"]) == ("w", start)
    w[start : start + count] = part
    assert (fetch(client) == w).all()


@pytest.mark.parametrize("count", [5, 20_000])
def test_outputs_take_parts_as_the_steps_left_them(client, target, count):
    w = keep(client, target, floats(2 * count))
    client.run({"buffers": {"x": view(0, count) | into(1)}})
    w[1 : count + 1] = w[:count].copy()
    client.run({"buffers": {"x": view(0, count) | into(count), "y": view(count, count) | into(0)}})
    assert (fetch(client) == np.roll(w, count)).all()


def test_a_job_that_fails_leaves_the_part_as_it_was(client, target):
    w = keep(client, target, floats(8))
    ones = {"dtype": "float32", "shape": [4], "fill": 1}
    buffers = {"x": ones | into(2), "y": ones | {"fill": 2}}
    bad = client.submit({"buffers": buffers, "steps": [{"op": "compare", "args": ["x", "y"]}]})
    behind = client.submit({"buffers": {"x": view(2, 4, output=True)}})
    error = client.error(bad)
    assert (error["kind"], error["unwritten"], "lost" in error) == ("mismatch", ["w"], False)
    assert client.error(behind)["kind"] == "lost"
    assert (fetch(client) == w).all()


FLOAT = {"dtype": "float32", "shape": [2]}
MISTAKES = {
    "past the end": ({"x": view(7, 2)}, "buffers.x.from"),
    "far past the end": ({"x": view(2**58, 2)}, "buffers.x.from"),
    "inside an element": ({"x": view(1, 2, 2)}, "buffers.x.from"),
    "another dtype": ({"x": view(0, 2, dtype="int32")}, "buffers.x.from"),
    "no shape": ({"x": {"from": "w", "byte_offset": 0}}, "buffers.x"),
    "not kept": ({"x": view(0, 2) | {"from": "v"}}, "buffers.x.from"),
    "output past the end": ({"x": FLOAT | into(7)}, "buffers.x.output"),
    "output of another dtype": ({"x": FLOAT | {"dtype": "int32"} | into(0)}, "buffers.x.output"),
    "output not kept": ({"x": FLOAT | into(0, name="v")}, "buffers.x.output"),
    "outputs overlap": ({"x": FLOAT | into(0), "y": FLOAT | into(1)}, "buffers.y.output"),
    "output grows": ({"x": FLOAT | {"output": {"kept": "w", "grow": True}}}, "buffers.x.output"),
    "output of all": (
        {"x": FLOAT | into(0), "y": {"from": "w", "output": True}},
        "buffers.x.output",
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_refused(client, any_target, case):
    w = keep(client, any_target, floats(8))
    buffers, path = MISTAKES[case]
    error = client.fail({"buffers": buffers})
    assert (error["kind"], error["path"]) == ("invalid", path)
    assert (fetch(client) == w).all()


def test_prepared_jobs_on_parts_keep_their_order(client, target):
    w = keep(client, target, np.zeros(128, "u4")).tolist()
    part = {"from": "w", "byte_offset": {"var": "at"}, "shape": [{"var": "n"}]}
    data = {"dtype": "uint32", "data": {"var": "data"}}
    output = {"kept": "w", "byte_offset": {"var": "at"}}
    client.prepare("tally", target.tally(part, {"var": "add"}))
    client.prepare("set", {"buffers": {"x": data | {"output": output}}})
    client.prepare("get", {"buffers": {"x": part | {"output": True}}})
    expected = {}
    for i in range(60):
        at = (0, 1, 64)[i % 3]
        client.submit_prepared("set", at=4 * at + 4, data=[i, i])
        client.submit_prepared("tally", at=4 * at, n=4, add=i)
        w[at : at + 3] = tallied(w[at], i), i, i
        expected[client.submit_prepared("get", at=4 * at, n=3)] = w[at : at + 3]
    assert {r: client.result(r)["buffers"]["x"]["data"] for r in expected} == expected


def test_a_chain_on_views_in_place_counts_each_job_once(client, target):
    keep(client, target, np.zeros(128, "u4"))
    part = {"from": "w", "byte_offset": {"var": "at"}, "shape": [4]}
    client.prepare("tally", target.tally(part, {"var": "add"}, guard=False))
    for i in range(300):
        client.submit_prepared("tally", at=i % 2 * 256, add=i)
    assert fetch(client)[::64].tolist() == [tallied(0, *range(i, 300, 2)) for i in (0, 1)]
