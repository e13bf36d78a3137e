"""A kernel that strays from its buffers through a pointer, with default settings."""

import fcntl
import random
import resource

import numpy as np
import pytest
from harness import is_sanitized, memfd, to_numpy

MIB = 1 << 18  # in float32 elements
SECRET = 1234.5


def floats(count, **keys):
    return {"dtype": "float32", "shape": [count], **keys}


def sweep(target, x, first, count, **keys):
    """Adds 1 to a range of x, which is passed between two other buffers."""
    buffers = {"before": floats(5), "x": x, "after": floats(5)}
    args = ["before", "x", "after", first, count]
    return target.launch("sweep", buffers, args, count // 256 + 1, 256, **keys)


def keep(client, target, name, count, value=7):
    client.run(target.job(buffers={"x": floats(count, fill=value, keep=name)}))


def fetch(client, target, name):
    """None if it is lost."""
    job = target.job(buffers={"x": {"from": name, "output": {"base64": True}}})
    reply = client.reply(client.submit(job))
    if "error" in reply:
        assert reply["error"]["data"]["kind"] == "lost"
        return None
    return to_numpy(reply["result"]["buffers"]["x"])


@pytest.mark.parametrize(
    ("size", "first", "count", "byte"),
    [
        (5, 0, 256, 20),
        (5, 0, 1024, 20),
        (5, 5, 1, 20),
        (5, 200, 1, 800),
        (0, 0, 1, 0),
        (64, -1, 65, -1),
        (64, -700, 764, -1),
        (8192, 0, 8448, 32768),
        (10001, 0, 10240, 40004),
        (MIB, 0, MIB + 256, 4 * MIB),
        (MIB, -256, 512, -1),
    ],
)
def test_an_overrun_is_a_fault_that_names_its_buffer(client, target, size, first, count, byte):
    error = client.fail(sweep(target, floats(size), first, count))
    assert (error["kind"], error["path"]) == ("fault", "buffers.x")
    assert ("past the end" if byte >= 0 else "before the start") in error["message"]
    # Which bytes of an element change is up to the device.
    assert int(error["message"].rpartition(" ")[2]) // 4 == byte // 4


@pytest.mark.parametrize(
    ("first", "count"), [(0, MIB + 256), (0, 40 * MIB), (-256, 512), (-40 * MIB, 41 * MIB)]
)
def test_an_overrun_leaves_other_kept_buffers_intact_or_lost(client, target, first, count):
    keep(client, target, "earlier", MIB)
    client.run(sweep(target, floats(MIB), 0, MIB))
    keep(client, target, "later", MIB)
    assert client.fail(sweep(target, floats(MIB), first, count))["kind"] == "fault"
    for name in "earlier", "later":
        found = fetch(client, target, name)
        assert found is None or np.all(found == 7)


@pytest.mark.parametrize("first", [-16 * MIB, -2 * MIB, 2 * MIB, 16 * MIB])
def test_a_write_far_from_its_buffer_reaches_no_kept_one(client, target, first):
    names = [f"k{i}" for i in range(8)]
    for name in names:
        keep(client, target, name, MIB)
    client.reply(client.submit(sweep(target, {"from": names.pop(4)}, first, MIB)))
    for name in names:
        found = fetch(client, target, name)
        assert found is None or np.all(found == 7)


@pytest.mark.parametrize("size", [3, MIB])
def test_a_kept_buffer_is_guarded(client, target, size):
    keep(client, target, "w", size)
    client.run(sweep(target, {"from": "w"}, 0, size))
    assert np.all(fetch(client, target, "w") == 8)
    error = client.fail(sweep(target, {"from": "w"}, 0, size + 1))
    assert (error["kind"], error["path"], error["lost"]) == ("fault", "buffers.x", ["w"])


def test_a_kept_buffer_under_two_names_is_guarded(client, target):
    keep(client, target, "w", 3)
    job = sweep(target, {"from": "w"}, 0, 3)
    job["buffers"]["before"] = {"from": "w"}
    client.run(job)
    job["steps"][0]["args"][-1] = 4
    assert client.fail(job)["kind"] == "fault"


def test_an_overrun_is_blamed_before_the_mismatch_that_it_causes(client, target):
    job = sweep(target, floats(5), 0, 6)
    job["steps"].append({"op": "compare", "args": ["x", "after"]})
    error = client.fail(job)
    assert (error["kind"], error["path"]) == ("fault", "buffers.x")


def test_a_job_that_overruns_writes_no_output(client, target):
    with memfd(b"\xff" * 4 * MIB) as file:
        client.attach("r", file)
        job = sweep(target, floats(MIB, output={"region": "r"}), 0, MIB + 1)
        assert client.fail(job)["kind"] == "fault"
        file.seek(0)
        assert set(file.read()) == {0xFF}


@pytest.mark.parametrize("size", [5, 9000, MIB])
@pytest.mark.parametrize("reach", [100, 4000, MIB // 2, 8 * MIB])
def test_a_stray_read_finds_nothing_of_an_earlier_job(client, target, size, reach):
    sizes = [5, 64, 8000, 9000, 9100, 20000, MIB, MIB + 9000, 2 * MIB]
    for first, count in (-reach, reach), (size, reach):
        earlier = sweep(target, floats(size + 2, fill=SECRET), 0, 1)
        earlier["buffers"] |= {f"b{i}": floats(n, fill=SECRET) for i, n in enumerate(sizes)}
        client.run(earlier)
        buffers = {"found": {"dtype": "int32", "shape": [1], "output": True}, "x": floats(size)}
        args = ["found", "x", SECRET, first, count]
        reply = client.reply(
            client.submit(target.launch("search", buffers, args, count // 256 + 1, 256))
        )
        if "error" in reply:
            assert reply["error"]["data"]["kind"] == "fault" and reach > 100
        else:
            assert reply["result"]["buffers"]["found"]["data"] == [0]


def test_the_search_finds_what_is_there(client, target):
    buffers = {"found": {"dtype": "int32", "shape": [1], "output": True}}
    buffers["x"] = floats(5, fill=SECRET)
    job = target.launch("search", buffers, ["found", "x", SECRET, 4, 1], 1, 256)
    assert client.run(job)["buffers"]["found"]["data"] == [1]


@pytest.mark.parametrize("size", [5, MIB])
def test_an_unguarded_overrun_is_not_blamed_on_the_next_job(client, target, size):
    for guard in {}, {"guard": True}:
        client.run(sweep(target, floats(size), 0, size, **guard))
        client.run(sweep(target, floats(size), -100, size + 200, guard=False))
        client.run(sweep(target, floats(size), 0, size, **guard))


@pytest.mark.parametrize("size", [5, MIB])
def test_nor_does_the_next_job_find_what_it_wrote(client, target, size):
    client.run(sweep(target, floats(size), -2000, 2000, guard=False))
    buffers = {"found": {"dtype": "int32", "shape": [1], "output": True}, "x": floats(size)}
    job = target.launch("search", buffers, ["found", "x", 1, -3000, 3000], 12, 256)
    assert client.run(job)["buffers"]["found"]["data"] == [0]


def test_a_write_that_jumps_the_zone_is_not_blamed_on_a_stricter_job(client, target):
    client.run(sweep(target, floats(MIB), MIB + 3000, 1))
    client.run(sweep(target, floats(MIB), 0, MIB, guard=True))
    assert client.fail(sweep(target, floats(MIB), MIB + 3000, 1, guard=True))["kind"] == "fault"


@pytest.mark.only("cpu")
@pytest.mark.skipif(is_sanitized(), reason="the sanitizer needs terabytes of addresses")
def test_the_gaps_fit_a_limit_on_addresses(start_daemon, target):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))

    client = start_daemon(preexec_fn=limit).connect()
    for i in range(20):
        keep(client, target, f"w{i}", 3)
    assert client.fail(sweep(target, {"from": "w0"}, 0, MIB))["kind"] == "fault"


def test_honest_jobs_of_any_size_pass(client, target):
    """Blocks are reused for other sizes, dtypes and settings, and must never raise an alarm."""
    chance = random.Random(11)
    for _ in range(150):
        size = chance.choice([0, 1, 63, 8192, 8193, 9000, 9001, 60000, 60001])
        guard = chance.choice([{}, {}, {"guard": True}, {"guard": False}])
        start = chance.choice([{}, {"fill": 2}])
        x = floats(size, output={"base64": True}, **start, **chance.choice([{}, {"keep": "w"}]))
        job = sweep(target, x, 0, size, **guard)
        odd = [chance.choice([1, 3, 32770, 36001, 36002, 36003])]
        job["buffers"]["odd"] = {"dtype": "uint8", "shape": odd, "fill": 9}
        assert np.all(to_numpy(client.run(job)["buffers"]["x"]) == start.get("fill", 0) + 1)


def test_more_buffers_than_are_set_apart_are_still_guarded(client, target):
    kept = {f"k{i}": floats(3, fill=i, keep=f"k{i}") for i in range(300)}
    client.run(target.job(buffers=kept))
    job = sweep(target, floats(3), 0, 3, guard=True)
    job["buffers"] |= {f"b{i}": floats(3) for i in range(300)}
    job["buffers"]["x"] = job["buffers"].pop("x")
    client.run(job)
    client.run(sweep(target, {"from": "k299"}, 0, 3))
    assert list(fetch(client, target, "k299")) == [300] * 3
    assert client.fail(sweep(target, {"from": "k299"}, 0, 4))["path"] == "buffers.x"


C_TYPES = {
    "uint8": "unsigned char",
    "int16": "short",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "int32": "int",
    "float64": "double",
    "int64": "long long",
}


@pytest.mark.only("cuda")
@pytest.mark.parametrize("size", [3, 40001])
@pytest.mark.parametrize("dtype", C_TYPES)
def test_one_element_too_many_is_caught_in_any_dtype(client, target, dtype, size):
    def job(statement, index):
        source = f"""#include <cuda_fp16.h>
            #include <cuda_bf16.h>
            typedef {C_TYPES[dtype]} T;
            __global__ void k(T *y, const T *x, int i) {{ {statement}; }}"""
        buffers = {name: {"dtype": dtype, "shape": [size], "fill": 1} for name in "yx"}
        step = {"kernel": "k", "grid": [1], "block": [1], "args": ["y", "x", index]}
        return target.job(kernels={"k": {"source": source}}, buffers=buffers, steps=[step])

    for statement in "y[i] = x[i]", "y[i] += T(1)":
        client.run(job(statement, size - 1))
        assert client.fail(job(statement, size))["path"] == "buffers.y"


@pytest.mark.only("cuda")
def test_a_buffer_of_gibibytes_is_guarded(client, target):
    size = 3 * 1024 * MIB + 1
    client.run(sweep(target, floats(size), size - 1, 1))
    assert client.fail(sweep(target, floats(size), size, 1))["path"] == "buffers.x"


def cast(target, *steps):
    job = target.launch("cast", {"x": {"from": "w"}, "other": {"like": "x"}}, ["x"])
    job["steps"] += steps
    return job


@pytest.mark.parametrize("size", [4, MIB])
def test_a_mismatch_leaves_no_trace_of_a_write_that_cast_const_away(client, target, size):
    keep(client, target, "w", size)
    error = client.fail(cast(target, {"op": "compare", "args": ["other", "x"]}))
    assert error["kind"] == "mismatch"
    assert "lost" not in error and np.all(fetch(client, target, "w") == 7)


@pytest.mark.parametrize("op", ["sum", "argmax", "matmul", "mipmap"])
def test_nor_does_it_lose_what_ops_have_read(client, target, op):
    client.run(target.job(buffers={"x": floats(0, shape=[4, 4], fill=7, keep="w")}))
    steps = [
        {"op": op, "args": ["x"] * (2 if op == "matmul" else 1), "out": "y"},
        {"op": "compare", "args": ["zeros", "x"]},
    ]
    buffers = {"x": {"from": "w"}, "y": {}, "zeros": {"like": "x"}}
    error = client.fail(target.job(buffers=buffers, steps=steps))
    assert error["kind"] == "mismatch" and np.all(fetch(client, target, "w") == 7)


def test_another_failure_loses_an_input_whose_const_may_have_been_cast_away(client, target):
    keep(client, target, "w", 4)
    job = cast(target)
    # A region that cannot grow fails the job after its steps.
    job["buffers"]["other"]["output"] = {"region": "r", "grow": True}
    with memfd() as file:
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
        client.attach("r", file)
        assert client.fail(job)["lost"] == ["w"]
    assert fetch(client, target, "w") is None


@pytest.mark.only("cuda")
def test_a_launch_that_is_refused_loses_no_input(client, target):
    keep(client, target, "w", 4)
    job = cast(target)
    job["kernels"]["k"]["source"] = "__global__ void __launch_bounds__(32) k(const float *x) {}"
    job["steps"][0]["block"] = [64]
    assert client.fail(job)["kind"] == "limit"
    assert np.all(fetch(client, target, "w") == 7)
