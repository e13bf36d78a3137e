"""Prepared jobs and held code: `prepare`, `run`, `hold` and `forget`."""

import array
import base64

import pytest
from harness import SUMS, contents, memfd, wait_until

N, A, DATA = {"var": "n"}, {"var": "a"}, {"var": "data"}


def prepare(client, job, name="job"):
    assert client.call("prepare", {"name": name, "job": job}) == {}


def start(client, name="job", **values):
    return client.send("run", {"name": name, "values": values})


def run(client, name="job", **values):
    return client.result(start(client, name, **values))


def output(result, name="y"):
    return result["buffers"][name]["data"]


def axpy(target, y=None, x=None, **step):
    """y += a * x, where y starts as n ones and x as n twos."""
    buffers = {
        "y": y or {"dtype": "float32", "shape": [N], "fill": 1, "output": True},
        "x": x or {"like": "y", "fill": 2},
    }
    launch = {"kernel": "k", "block": [4], "args": ["y", "x", N, A]}
    launch |= step if "grid" in step else {"size": [N]} | step
    return target.job(kernels={"k": target.kernel("axpy")}, buffers=buffers, steps=[launch])


def copy(target, **buffer):
    return target.job(buffers={"y": {"output": True} | buffer})


def written_out(value, values):
    if isinstance(value, list):
        return [written_out(item, values) for item in value]
    if not isinstance(value, dict):
        return value
    if "var" in value:
        return values[value["var"]]
    return {key: written_out(item, values) for key, item in value.items()}


def check_against_submit(client, job, *runs):
    """Each run must end as the job does with its values written out. Returns the kinds of error.

    The first run comes again after each other one, so that those all meet a job that is built."""

    def outcome(request):
        reply = client.reply(request)
        return reply["error"]["data"]["kind"] if "error" in reply else reply["result"]["buffers"]

    prepare(client, job)
    expected = [outcome(client.submit(written_out(job, values))) for values in runs]
    for values, wanted in zip(runs, expected, strict=True):
        assert outcome(start(client, **values)) == wanted, values
        assert outcome(start(client, **runs[0])) == expected[0], values
    return [wanted if isinstance(wanted, str) else None for wanted in expected]


@pytest.mark.parametrize(
    ("name", "dtype", "good", "bad"),
    [
        ("int", "int32", [1, -(2**31), 2.0, True, "7"], [2**31, 2.5, "NaN", None, [1], "o", {}]),
        ("unsigned", "uint32", [1, 2**32 - 1], [-1, 2**32]),
        ("long", "int64", [1, 2**63 - 1, -(2**63), "9007199254740993"], [2**63]),
        ("float", "float32", [1, 0.1, -0.0, "NaN", "-Infinity", 2**24 + 1], [1e39]),
    ],
)
@pytest.mark.parametrize("is_typed", [False, True])
def test_an_argument_is_checked_on_each_run(client, target, name, dtype, good, bad, is_typed):
    out = {"dtype": dtype, "shape": [1], "output": True}
    job = target.launch("store", {"out": out}, ["out", {dtype: A} if is_typed else A])
    job["kernels"]["k"]["defines"] = {"T": name}
    kinds = check_against_submit(client, job, *({"a": a} for a in good + bad))
    assert kinds == [None] * len(good) + ["invalid"] * len(bad)


def test_vars_in_a_vector(client, target):
    out = {"dtype": "int32", "shape": [2], "output": True}
    job = target.launch("store", {"out": out}, ["out", [N, A]])
    job["kernels"]["k"]["defines"] = {"T": "int2"}
    runs = [{"n": 1, "a": 2}, {"n": -3, "a": 4}, {"n": 1, "a": 0.5}]
    assert check_against_submit(client, job, *runs) == [None, None, "invalid"]


@pytest.mark.only("vulkan")
def test_vars_in_a_uniform_block(client, target):
    source = """#version 450
        layout(binding = 0) buffer Y { float y[]; };
        layout(binding = 1) uniform U { int n; float a; };
        void main() { y[0] = n; y[1] = a; }"""
    job = copy(target, dtype="float32", shape=[2]) | {"kernels": {"k": {"source": source}}}
    job["steps"] = [{"kernel": "k", "grid": 1, "args": ["y", {"struct": [N, A]}]}]
    prepare(client, job)
    requests = [start(client, n=i, a=i / 2) for i in range(100)]
    assert [output(client.result(r)) for r in requests] == [[i, i / 2] for i in range(100)]
    assert client.error(start(client, n=0.5, a=1))["kind"] == "invalid"


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [("uint8", 255, 256), ("bool", True, 2), ("float16", 0.1, 1e5), ("int64", 2**62 + 1, 0.5)],
)
@pytest.mark.parametrize("length", [3, 40000])
def test_fill(client, target, dtype, good, bad, length):
    job = copy(target, dtype=dtype, shape=[length], fill=A, output={"base64": True})
    runs = [{"a": a} for a in (1, good, 0, bad)]
    assert check_against_submit(client, job, *runs) == [None, None, None, "invalid"]


def test_data_brings_its_shape(client, target):
    good, bad = [[1, 2], [3, 4], [[1], [2]], [5], []], [[1.5], [[1], [2, 3]], [2**15], "a", None]
    job = copy(target, dtype="int16", data=DATA)
    kinds = check_against_submit(client, job, *({"data": data} for data in good + bad))
    assert kinds == [None] * len(good) + ["invalid"] * len(bad)
    encoded = base64.b64encode(array.array("h", [7, -8])).decode()
    assert output(run(client, data={"base64": encoded})) == [7, -8]
    for wrong in ({"base64": "AA=="}, {"base64": "?"}, {"base46": ""}, {}):
        assert client.error(start(client, data=wrong))["path"].startswith("values.data")


def test_data_must_fit_a_stated_shape(client, target):
    runs = [(1, [1, 2]), (2, [[1, 2], [3, 4]]), (2, [1, 2]), (1, [[1], [2]]), (1, 5)]
    job = copy(target, dtype="int32", shape=[N, 2], data=DATA)
    kinds = check_against_submit(client, job, *({"n": n, "data": data} for n, data in runs))
    assert kinds == [None, None, "invalid", "invalid", "invalid"]


def test_like_follows_the_data(client, target):
    y = {"like": "x", "fill": 1, "output": True}
    job = axpy(target, y, {"dtype": "float32", "data": DATA})
    runs = [{"n": n, "a": 2, "data": list(range(n))} for n in (3, 0, 9, 20000)]
    assert check_against_submit(client, job, *runs) == [None] * 4


def test_wrong_sizes(client, target):
    runs = [{"n": n, "a": 1} for n in (5, 0, 6.0, -1, 1.5, "NaN", 2**31, 2**62, 2**64)]
    kinds = check_against_submit(client, axpy(target), *runs)
    assert kinds[:3] == [None] * 3 and all(kinds[3:])


def test_more_sizes_than_stay_built(client, target):
    prepare(client, axpy(target))
    sizes = [*range(40), *range(40, 0, -1)]
    requests = [start(client, n=n, a=i) for i, n in enumerate(sizes)]
    for i, (n, request) in enumerate(zip(sizes, requests, strict=True)):
        assert output(client.result(request)) == [1 + 2 * i] * n


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [("grid", [1, 2], [0, 2**40]), ("tile", [4, 8], [0]), ("block", [4], [0, 4096])],
)
def test_a_launchs_dimensions(client, target, key, good, bad):
    job = axpy(target, **{key: [{"var": "side"}]})
    kinds = check_against_submit(client, job, *({"n": 8, "a": 1, "side": s} for s in good + bad))
    assert not any(kinds[: len(good)]) and all(kinds[len(good) :])


@pytest.mark.only("cuda")
def test_shared_bytes(client, target):
    runs = [{"n": 8, "a": 1, "bytes": size} for size in (0, 1024, 2**30)]
    kinds = check_against_submit(client, axpy(target, shared_bytes={"var": "bytes"}), *runs)
    assert kinds == [None, None, "limit"]


def test_an_arguments_offset(client, target):
    y = {"dtype": "float32", "shape": [128], "output": True}
    job = axpy(target, y, args=[{"buffer": "y", "offset": {"var": "at"}}, "x", N, A])
    runs = [{"n": 2, "a": 1, "at": at} for at in (0, 64, 129, -1)]
    assert check_against_submit(client, job, *runs) == [None, None, "invalid", "invalid"]


def test_repeat_with_an_index(client, target):
    job = axpy(target, args=["y", "x", N, {"var": "i"}])
    job["steps"] = [{"repeat": {"var": "rounds"}, "index": "i", "steps": job["steps"]}]
    prepare(client, job)
    for rounds, n in [(3, 2), (0, 2), (200, 2), (200, 3), (3, 2)]:
        assert output(run(client, n=n, rounds=rounds)) == [1 + rounds * (rounds - 1)] * n


def test_an_index_hides_a_var_but_no_other_index(client, target):
    job = axpy(target, args=["y", "x", N, {"float32": A}])
    loop = {"repeat": 3, "index": "a", "steps": job["steps"]}
    prepare(client, job | {"steps": [loop, *job["steps"]]})
    assert output(run(client, n=1, a=100)) == [1 + 2 * (0 + 1 + 2 + 100)]
    job["steps"] = [loop | {"steps": [loop]}]
    error = client.error(client.send("prepare", {"name": "job", "job": job}))
    assert error["path"] == "steps[0].steps[0].index"


@pytest.mark.parametrize("time", [False, {"runs": 2, "warmup": 1}])
def test_a_replayed_loop_takes_each_runs_values(client, target, time):
    job = axpy(target)
    job["steps"] = [{"repeat": 100, "steps": job["steps"], "time": time}]
    prepare(client, job)
    requests = [start(client, n=2, a=a) for a in range(12)]
    assert [output(client.result(r)) for r in requests] == [[1 + 200 * a] * 2 for a in range(12)]


def test_ops_follow_the_sizes(client, target):
    x = {"dtype": "float32", "shape": [N, 3], "random": {"seed": 1}}
    buffers = {"x": x, "w": {"dtype": "float32", "shape": [3, 2], "fill": A}, "p": {}}
    steps = [{"op": "matmul", "args": ["x", "w"], "out": "p"}]
    steps += [{"op": "max", "args": ["p"], "axis": 0, "out": "y"}]
    job = target.job(buffers=buffers | {"y": {"output": True}}, steps=steps)
    runs = [{"n": n, "a": a} for n, a in [(2, 1), (2, 3), (500, 1), (0, 1)]]
    assert check_against_submit(client, job, *runs) == [None, None, None, "invalid"]


@pytest.mark.parametrize("sealed", [False, True])
def test_offsets_in_regions(client, target, sealed):
    to = {"region": "r", "byte_offset": {"var": "to"}}
    prepare(client, copy(target, dtype="uint8", shape=[N], region="r", byte_offset=A, output=to))
    with memfd(b"abcd....", sealed=sealed) as file:
        client.attach("r", file)
        for request in [start(client, n=2, a=0, to=6), start(client, n=1, a=7, to=4)]:
            client.result(request)
        assert client.error(start(client, n=2, a=7, to=0))["kind"] == "invalid"
        assert client.error(start(client, n=2, a=0, to=7))["kind"] == "invalid"
        assert contents(file) == b"abcdb.ab"
    client.call("detach", {"region": "r"})
    with memfd(b"ABCD....", sealed=sealed) as file:
        client.attach("r", file)
        run(client, n=2, a=0, to=6)
        assert contents(file) == b"ABCD..AB"


def test_each_run_finds_the_kept_buffer_as_it_is_then(client, target):
    prepare(client, axpy(target, {"from": "w", "output": True}))
    assert client.error(start(client, n=1, a=1))["path"] == "buffers.y.from"
    for length in (2, 5, 2):
        client.run(copy(target, dtype="float32", shape=[length], keep="w"))
        requests = [start(client, n=length, a=1) for _ in range(20)]
        assert [output(client.result(r)) for r in requests] == [
            [2 * i] * length for i in range(1, 21)
        ]
    client.run(copy(target, dtype="int32", shape=[2], keep="w"))
    assert client.error(start(client, n=2, a=1))["kind"] == "invalid"


@pytest.mark.parametrize("wrong", [{"n": 1}, {"n": 1, "a": 1e39}, {"name": "jbo"}])
def test_a_failed_run_fails_those_behind_it(client, target, wrong):
    client.run(copy(target, dtype="float32", shape=[1], keep="w"))
    prepare(client, axpy(target, {"from": "w", "output": True}))
    before, bad, behind = (start(client, **v) for v in ({"n": 1, "a": 1}, wrong, {"n": 1, "a": 1}))
    assert output(client.result(before)) == [2]
    assert client.error(behind)["kind"] == "lost"
    assert client.error(bad)["kind"] == "invalid"
    assert output(run(client, n=1, a=1)) == [4]


@pytest.mark.parametrize(
    ("params", "path", "words"),
    [
        ({"values": {"n": 1}}, "values", 'needs a value for "a"'),
        ({"values": {"n": 1, "a": 1, "nn": 1}}, "values.nn", 'did you mean "n"'),
        ({"values": {"n": -1, "a": 1}}, "values.n", "0 or more"),
        ({"values": [1, 1]}, "values", "an object"),
        ({"valeus": {}}, "valeus", '"values"'),
        ({"name": "other"}, "name", "no job is prepared"),
    ],
)
def test_wrong_values_are_named(client, any_target, params, path, words):
    prepare(client, axpy(any_target))
    error = client.error(client.send("run", {"name": "job"} | params))
    assert (error["kind"], error["path"], error["all_unwritten"]) == ("invalid", path, True)
    assert words in error["message"]


@pytest.mark.parametrize(
    ("buffer", "words"),
    [
        ({"shape": [N], "data": [1]}, "must be a var too"),
        ({"shape": [N], "data": N}, "stands for a number"),
        ({"shape": [{"var": "2n"}]}, "a name such as"),
        ({"shape": [{"var": "n", "default": 1}]}, "default"),
        ({"shape": [1], "random": {"seed": N}}, "expected"),
        ({"shape": [1], "keep": N}, "expected"),
    ],
)
def test_misplaced_vars(client, any_target, buffer, words):
    job = copy(any_target, dtype="int32", **buffer)
    error = client.error(client.send("prepare", {"name": "job", "job": job}))
    assert error["kind"] == "invalid" and words in error["message"]
    assert "all_unwritten" not in error


def test_only_a_prepared_job_takes_values(client, any_target):
    assert "only a prepared job" in client.fail(axpy(any_target))["message"]
    prepare(client, any_target.add())
    assert output(client.call("run", {"name": "job"}), "c") == SUMS


def test_each_run_reports_code_that_does_not_compile(client, target):
    job = target.add()
    job["kernels"]["add"]["source"] += "nonsense"
    prepare(client, job)
    for request in [start(client), start(client)]:
        error = client.error(request)
        assert error["kind"] == "compile" and "error" in error["log"]


def test_a_run_gets_the_job_that_had_the_name_when_it_was_sent(client, target):
    requests = []
    for fill in range(30):
        job = axpy(target, x={"like": "y", "fill": fill})
        # Long requests are parsed on threads, and short ones must not overtake them.
        job["kernels"]["k"]["source"] += " " * (200000 if fill % 4 == 0 else 0)
        client.send("prepare", {"name": "job", "job": job})
        requests.append(start(client, n=1, a=1))
        if fill % 3 == 0:
            client.send("forget", {"name": "job"})
    assert [output(client.result(request)) for request in requests] == [[1 + i] for i in range(30)]


@pytest.mark.parametrize("method", ["prepare", "hold"])
def test_a_failed_replacement_leaves_nothing_under_the_name(client, any_target, method):
    prepare(client, any_target.add())
    bad, behind = client.send(method, {"name": "job", "jbo": {}}), start(client)
    assert "no job is prepared" in client.error(behind)["message"]
    assert client.error(bad)["kind"] == "invalid"
    assert client.error(client.send("forget", {"name": "job"}))["kind"] == "invalid"


def test_held_code(client, target):
    def hold(value):
        source = target.kernel("axpy")["source"].replace("a * x[i]", "VALUE * FACTOR")
        source = source.replace("void main", '#include "v.h"\nvoid main')
        source = source.replace("__global__", '#include "v.h"\n__global__')
        code = {"source": source, "headers": {"v.h": f"#define VALUE {value}\n"}}
        assert client.call("hold", {"name": "code", **code}) == {}

    def job(factor, **keys):
        return axpy(target) | {"kernels": {"k": {"code": "code", "defines": factor, **keys}}}

    def submit(*arguments, **keys):
        return client.submit(written_out(job(*arguments, **keys), {"n": 1, "a": 0}))

    hold(2)
    prepare(client, job({"FACTOR": 10}))
    assert output(client.result(submit({"FACTOR": 100}))) == [201]
    hold(3)
    assert output(client.result(submit({"FACTOR": 100}))) == [301]
    assert "not both" in client.error(submit({}, headers={}))["message"]
    assert "no job is prepared" in client.error(start(client, "code"))["message"]
    assert client.error(client.send("inspect", {"code": "code"}))["path"] == "code"
    client.call("forget", {"name": "code"})
    assert client.error(submit({}))["path"] == "kernels.k.code"
    assert output(run(client, n=1, a=0)) == [21]


def test_a_prepared_job_outlives_a_crash(client, target):
    prepare(client, axpy(target))
    prepare(client, target.crash(), "crash")
    requests = [start(client, n=1, a=a) for a in range(20)]
    crash = start(client, "crash")
    requests += [start(client, n=1, a=a) for a in range(20, 40)]
    error = client.error(crash)
    assert (error["kind"], error["step"], error["kernel"]) == ("fault", "steps[0]", "k")
    assert [output(client.result(r)) for r in requests] == [[1 + 2 * a] for a in range(40)]


def test_a_run_can_be_cancelled(client, any_target):
    prepare(client, any_target.endless_compile())
    request = start(client)
    client.wait_for_states("compiling")
    client.call("forget", {"name": "job"})
    client.call("cancel", {"request": request})
    assert client.error(request)["kind"] == "cancelled"


def test_handles_belong_to_their_connection_and_end_with_it(start_daemon, any_target):
    daemon = start_daemon("--max-handles", 2)
    first, second = daemon.connect(), daemon.connect()
    prepare(first, axpy(any_target))
    prepare(first, any_target.endless_compile(), "endless")
    prepare(first, axpy(any_target))  # a replacement needs no more room
    assert second.error(start(second, n=1, a=1))["path"] == "name"
    error = second.error(second.send("hold", {"name": "code", **any_target.kernel("axpy")}))
    assert error["kind"] == "limit" and "`handles`" in error["message"]
    run(first, n=1, a=1)
    start(first, "endless")
    for n in range(200):
        start(first, n=n % 20, a=1)
    first.close()
    idle = {"jobs": 0, "handles": 0, "handle_bytes": 0}
    wait_until(lambda: second.usage().items() >= idle.items())
    prepare(second, axpy(any_target))
    assert output(run(second, n=1, a=1)) == [3]


def test_what_was_built_gives_way_to_a_new_handle(start_daemon, any_target):
    client = start_daemon("--max-handle-bytes", "256K").connect()
    for name in "abcd":
        prepare(client, axpy(any_target), name)
        for n in range(16):
            assert output(run(client, name, n=n, a=1)) == [3] * n
    client.call("hold", {"name": "code", "source": "x" * 100000})
    for name in ["code", *"abcd"]:
        client.call("forget", {"name": name})
    assert client.usage()["handle_bytes"] == 0


def test_what_was_built_leaves_room_for_other_connections(start_daemon, any_target):
    daemon = start_daemon("--max-handle-bytes", "1M")
    client = daemon.connect()
    for name in "abcdefghij":
        prepare(client, axpy(any_target), name)
        for n in range(16):
            assert output(run(client, name, n=n, a=1)) == [3] * n
    assert daemon.connect().call("hold", {"name": "code", "source": "x" * 100000}) == {}


@pytest.mark.parametrize("method, name", [("perpare", "job"), ("hold", 5)])
def test_no_old_handle_stands_in_for_one_that_was_not_read(client, any_target, method, name):
    job = axpy(any_target)
    kernel = job["kernels"]["k"]
    client.call("hold", {"name": "code", "source": kernel.pop("source")})
    kernel["code"] = "code"
    prepare(client, job)

    unread = client.send(method, {"name": name})
    behind = [start(client, n=1, a=1), client.submit(written_out(job, {"n": 1, "a": 1}))]
    assert [client.error(request)["kind"] for request in behind] == ["lost", "lost"]
    client.error(unread)
    assert output(run(client, n=1, a=1)) == [3]


def test_check_finds_mistakes_and_runs_nothing(client, target):
    client.run(target.job(buffers={"w": {"dtype": "float32", "data": [1], "keep": "w"}}))
    job = {
        "kernels": {"k": target.kernel("poke")},
        "buffers": {"x": {"from": "w"}, "y": {"like": "x", "keep": "v"}},
        "steps": [{"kernel": "k", "grid": 1, "block": 1, "args": ["x", 0]}],
    }
    assert client.call("check", job) == {}
    assert output(client.run({"buffers": {"y": {"from": "w", "output": True}}})) == [1]
    assert client.fail({"buffers": {"y": {"from": "v"}}})["kind"] == "invalid"
    job["steps"][0]["args"][1] = 0.5
    assert client.error(client.send("check", job))["path"] == "steps[0].args[1]"
