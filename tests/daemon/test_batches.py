"""Jobs that share the device, and replayed or sliced launches, act as if each ran alone."""

import contextlib
import fcntl
import tempfile

import numpy as np
import pytest
from harness import HANG_ROUNDS, Daemon, contents, memfd, tallied, to_numpy
from test_drivers import LAVAPIPE, with_quirks

N_JOBS = 24
CULPRIT = 9
PAIR = {"dtype": "uint32", "shape": [2]}
OUTPUT = PAIR | {"output": True}


@pytest.fixture(scope="module")
def discrete_daemon():
    """Its lavapipe passes for a GPU, on which jobs start behind each other."""
    alone = {"VK_DRIVER_FILES": str(LAVAPIPE), "CUDA_VISIBLE_DEVICES": ""}
    environment = alone | with_quirks("discrete")
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, env=environment) as daemon:
        yield daemon


# Not for crashes, which end lavapipe's process as they would not end a GPU's.
also_discrete = pytest.mark.parametrize("quirk", ["plain", "discrete"])


@pytest.fixture
def quirk():
    return "plain"


@pytest.fixture
def daemon(request, daemon, quirk, target):
    if quirk == "plain":
        return daemon
    other = LAVAPIPE and request.getfixturevalue("discrete_daemon")
    if not other or target.uuid not in other.gpuctl("--json", "devices").stdout:
        pytest.skip("only lavapipe has quirks")
    return other


@pytest.fixture
def attach(client):
    with contextlib.ExitStack() as files:

        def attach(name, data):
            file = files.enter_context(memfd(data.tobytes()))
            client.attach(name, file)
            return lambda: np.frombuffer(contents(file), data.dtype)

        yield attach


def in_place(region):
    return PAIR | {"region": region, "output": {"region": region}}


def make_known(client, job):
    """A runner lets jobs share the device once it has seen that their like is quick."""
    for _ in range(12):
        client.run(job)


def submit_together(daemon, client, jobs):
    """The runner finds them all waiting."""
    with daemon.runners_stopped():
        requests = [client.submit(job) for job in jobs]
        client.call("status")
    return requests


def kinds(client, requests):
    replies = map(client.reply, requests)
    return [reply["error"]["data"]["kind"] if "error" in reply else None for reply in replies]


def first_of(result):
    return result["buffers"]["x"]["data"][0]


MISHAPS = {
    "crash": {"crashes": 1},
    "overrun": {"stray": 2},
    "underrun": {"stray": -1},
    "hang": {"rounds": HANG_ROUNDS, "timeout": 0.1},
}
WITH_QUIRKS = [*((mishap, "plain") for mishap in MISHAPS), ("hang", "discrete")]


def beside(mishap):
    """What gives a harmless job the same kernel."""
    return {"stray": 0} if "stray" in MISHAPS[mishap] else {}


def assert_blamed(error, mishap):
    if mishap == "hang":
        assert error["kind"] == "timeout"
    else:
        assert (error["kind"], error["step"], error["kernel"]) == ("fault", "steps[0]", "k")


@also_discrete
def test_runs_of_a_prepared_job_keep_their_own_values(client, target):
    x = {"dtype": "uint32", "data": {"var": "x"}, "output": True}
    client.prepare("tally", target.tally(x, {"var": "add"}))
    requests = [client.submit_prepared("tally", x=[i, 7 * i], add=i % 13) for i in range(600)]
    for i, request in enumerate(requests):
        assert client.result(request)["buffers"]["x"]["data"] == [tallied(i, i % 13), 7 * i]


@pytest.mark.parametrize(("mishap", "quirk"), WITH_QUIRKS)
def test_a_mishap_in_a_batch_costs_one_job(daemon, client, target, attach, mishap):
    """Every other job changes a region in place, which shows if it takes effect twice."""
    reads = {i: attach(f"r{i}", np.uint32([i, 0])) for i in range(1, N_JOBS, 2)}
    jobs = [
        target.tally(
            in_place(f"r{i}") if i in reads else OUTPUT | {"fill": i},
            add=5,
            **MISHAPS[mishap] if i == CULPRIT else beside(mishap),
        )
        for i in range(N_JOBS)
    ]
    # A region that is new to the runner would end the batch.
    client.run(target.job(buffers={f"x{i}": PAIR | {"region": f"r{i}"} for i in reads}))
    make_known(client, jobs[0])
    for i, request in enumerate(submit_together(daemon, client, jobs)):
        if i == CULPRIT:
            assert_blamed(client.error(request), mishap)
            assert reads[i]()[0] == i
        else:
            result = client.result(request)
            assert (reads[i]()[0] if i in reads else first_of(result)) == tallied(i, 5)


@pytest.mark.parametrize("guard", [{}, {"guard": False}], ids=["guarded", "unguarded"])
@pytest.mark.parametrize("distance", [-16384, -1344, 1344, 16384, 2**19])
def test_a_stray_write_changes_no_other_job_of_its_batch(daemon, client, target, distance, guard):
    """The distances are those at which the next job's buffer would lie, with nothing between."""
    jobs = [
        target.tally(OUTPUT | {"fill": i}, 5, distance if i == CULPRIT else 0, **guard)
        for i in range(N_JOBS)
    ]
    make_known(client, jobs[0])
    for i, request in enumerate(submit_together(daemon, client, jobs)):
        if i == CULPRIT:
            assert kinds(client, [request]) in ([None], ["fault"])
        else:
            assert client.result(request)["buffers"]["x"]["data"] == [tallied(i, 5), i]


@pytest.mark.parametrize("mishap", ["crash", "overrun"])
def test_a_chain_on_a_region_ends_at_a_fault(daemon, client, target, attach, mishap):
    read = attach("r", np.uint32([1, 0]))
    make_known(client, target.tally(OUTPUT, **beside(mishap)))
    jobs = [
        target.tally(in_place("r"), i, **MISHAPS[mishap] if i == CULPRIT else beside(mishap))
        for i in range(N_JOBS)
    ]
    found = kinds(client, submit_together(daemon, client, jobs))
    assert found == [None] * CULPRIT + ["fault"] + ["lost"] * (N_JOBS - CULPRIT - 1)
    assert read()[0] == tallied(1, *range(CULPRIT))


def start_chain(client, target, **keys):
    """Returns the jobs of a chain on a kept buffer, which holds 0."""
    client.run(target.job(buffers={"x": PAIR | {"keep": "x"}}))
    make_known(client, target.tally({"from": "x"}, **keys))
    return [target.tally({"from": "x"}, i, **keys) for i in range(N_JOBS)]


def read_kept(client):
    return first_of(client.run({"buffers": {"x": {"from": "x", "output": True}}}))


@also_discrete
def test_a_chain_on_a_kept_buffer_counts_each_job_once(client, target):
    start_chain(client, target)
    client.prepare("tally", target.tally({"from": "x"}, {"var": "add"}))
    requests = [client.submit_prepared("tally", add=i) for i in range(500)]
    assert read_kept(client) == tallied(0, *range(500))
    assert not any(kinds(client, requests))


@pytest.mark.parametrize(("mishap", "quirk"), WITH_QUIRKS)
def test_a_chain_on_a_kept_buffer_ends_at_a_mishap(daemon, client, target, mishap):
    jobs = start_chain(client, target, **beside(mishap))
    jobs[CULPRIT] = target.tally({"from": "x"}, **MISHAPS[mishap])
    requests = submit_together(daemon, client, jobs)
    assert not any(kinds(client, requests[:CULPRIT]))
    error = client.error(requests[CULPRIT])
    assert_blamed(error, mishap)
    assert error["lost"] == ["x"]
    assert set(kinds(client, requests[CULPRIT + 1 :])) == {"lost"}


@pytest.mark.only("cuda")
@pytest.mark.parametrize("size", [2, 3, 64, 1001])
def test_a_chain_names_the_buffer_and_the_byte_of_an_overrun(daemon, client, target, size):
    def axpy(n):
        buffers = {"x": {"from": "x"}, "y": {"from": "y"}}
        return target.launch("axpy", buffers, ["y", "x", n, 1], 1, 1024)

    floats = {"dtype": "float32", "shape": [size]}
    client.run(target.job(buffers={name: floats | {"keep": name} for name in "xy"}))
    make_known(client, axpy(size))
    jobs = [axpy(size + (i == CULPRIT)) for i in range(N_JOBS)]
    requests = submit_together(daemon, client, jobs)
    assert not any(kinds(client, requests[:CULPRIT]))
    error = client.error(requests[CULPRIT])
    assert error["path"] == "buffers.y"
    assert int(error["message"].rpartition("at its byte ")[2]) // 4 == size
    assert set(kinds(client, requests[CULPRIT + 1 :])) == {"lost"}


@also_discrete
def test_a_chain_may_change_its_kept_buffers_and_their_guards(daemon, client, target):
    """Each buffer is kept alone, so at first all have the same poison in their zones."""
    expected = {}
    for name in "abc":
        client.run(target.job(buffers={"x": {"dtype": "float32", "data": [1], "keep": name}}))
        expected[name] = 1
    jobs = []
    for i, (y, x) in enumerate(["ab", "bc", "ca", "ac", "bb"] * 40):
        guard = {"guard": False} if i % 17 == 0 else {}
        jobs.append(target.axpy({"from": y}, {"from": x}, 1, 1 / 64, **guard))
        expected[y] += expected[x] / 64
    assert not any(kinds(client, submit_together(daemon, client, jobs)))
    found = client.run({"buffers": {name: {"from": name, "output": True} for name in "abc"}})
    assert {name: found["buffers"][name]["data"][0] for name in "abc"} == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("is_early", [True, False])
@also_discrete
def test_a_cancel_in_a_chain_leaves_what_succeeded(daemon, client, target, is_early):
    """A late cancel may find its job running or done."""
    jobs = start_chain(client, target)
    with daemon.runners_stopped() if is_early else contextlib.nullcontext():
        requests = [client.submit(job) for job in jobs]
        client.reply(client.send("cancel", {"request": requests[CULPRIT]}))
    found = kinds(client, requests)
    cut = [None] * CULPRIT + ["cancelled"] + ["lost"] * (N_JOBS - CULPRIT - 1)
    assert found == cut or not (is_early or any(found))
    assert read_kept(client) == tallied(0, *range(found.count(None)))


@also_discrete
def test_a_chain_ends_at_a_job_that_cannot_write_its_output(daemon, client, target):
    """That shows only after the job has run, when others may have started behind it."""
    jobs = start_chain(client, target)
    with memfd(size=8) as file:
        client.attach("r", file)
        jobs[CULPRIT]["buffers"]["y"] = PAIR | {"output": {"region": "r"}}
        make_known(client, jobs[CULPRIT])
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
    found = kinds(client, submit_together(daemon, client, jobs))
    assert found == [None] * CULPRIT + ["invalid"] + ["lost"] * (N_JOBS - CULPRIT - 1)


def test_readers_of_a_read_only_buffer_outlive_a_crash_among_them(daemon, client, target):
    x = {"dtype": "float32", "data": [1, 2, 3], "keep": "x", "readonly": True}
    client.run(target.job(buffers={"x": x}))
    y = {"dtype": "float32", "shape": [3], "output": True}
    jobs = [target.axpy(y, {"from": "x"}, 3, i) for i in range(N_JOBS)]
    jobs[CULPRIT] = target.tally(OUTPUT, crashes=1)
    make_known(client, target.tally(OUTPUT))
    make_known(client, jobs[0])
    for i, request in enumerate(submit_together(daemon, client, jobs)):
        if i == CULPRIT:
            assert_blamed(client.error(request), "crash")
        else:
            assert client.result(request)["buffers"]["y"]["data"] == [i, 2 * i, 3 * i]


LARGE = 300_000  # elements, of which a job changes the first
WORDS = np.arange(LARGE, dtype=np.uint32)


def large(source, sink):
    return {"dtype": "uint32", "shape": [LARGE], "region": source, "output": {"region": sink}}


ROUTES = {
    "apart": lambda i: (2 * i, 2 * i + 1),
    "in place": lambda i: (i, i),
    "one source": lambda i: (0, i + 1),
    "one sink": lambda i: (i + 1, 0),
    "one region": lambda i: (0, 0),
    "onwards": lambda i: (i, i + 1),
    "backwards": lambda i: (i + 1, i),
    "to and fro": lambda i: (i % 2, 1 - i % 2),
}


@pytest.mark.parametrize("route", ROUTES)
@also_discrete
def test_a_stream_of_large_jobs_moves_the_right_data(daemon, client, target, attach, route):
    routes = [ROUTES[route](i) for i in range(10)]
    model = {place: WORDS + 1000 * place for pair in routes for place in pair}
    reads = {place: attach(f"r{place}", data) for place, data in model.items()}
    attach("spare", WORDS)
    make_known(client, target.tally(large("spare", "spare")))
    # The second time, the runner has the regions already.
    for _ in range(2):
        jobs = [target.tally(large(f"r{a}", f"r{b}"), i) for i, (a, b) in enumerate(routes)]
        assert not any(kinds(client, submit_together(daemon, client, jobs)))
        for i, (source, sink) in enumerate(routes):
            model[sink] = model[source].copy()
            model[sink][0] = tallied(int(model[sink][0]), i)
        assert all(np.array_equal(reads[place](), model[place]) for place in model)


@pytest.mark.parametrize("mishap", ["crash", "underrun", "hang"])
@pytest.mark.parametrize("route", ["apart", "in place"])
def test_a_mishap_in_a_stream_of_large_jobs_costs_one_job(
    daemon, client, target, attach, route, mishap
):
    routes = [ROUTES[route](i) for i in range(8)]
    reads = {place: attach(f"r{place}", WORDS) for place in np.unique(routes)}
    buffers = [large(f"r{source}", f"r{sink}") for source, sink in routes]
    for x in buffers * 2:
        client.run(target.tally(x, **beside(mishap)))
    jobs = [target.tally(x, 5, **beside(mishap)) for x in buffers]
    jobs[4] = target.tally(buffers[4], 5, **MISHAPS[mishap])
    requests = submit_together(daemon, client, jobs)
    assert_blamed(client.error(requests.pop(4)), mishap)
    assert not any(kinds(client, requests))
    for i, (_, sink) in enumerate(routes):
        assert reads[sink]()[0] == (0 if i == 4 else 5)
        assert np.array_equal(reads[sink]()[1:], WORDS[1:])


@also_discrete
def test_a_hang_holds_up_no_earlier_download(daemon, client, target, attach):
    attach("r", WORDS[:10_000])
    x = {"dtype": "uint32", "shape": [10_000], "output": {"region": "r"}}
    make_known(client, target.tally(x))
    jobs = [target.tally(x, timeout=1), target.tally(x, **MISHAPS["hang"]), target.tally(x)]
    assert kinds(client, submit_together(daemon, client, jobs)) == [None, "timeout", None]


@pytest.mark.only("cpu")
@pytest.mark.parametrize("neighbours", ["small", "large"])
def test_a_loop_that_lavapipe_cuts_short_fails_its_own_job(
    daemon, client, target, attach, neighbours
):
    """Small neighbours share its batch, and large ones could be uploaded while it runs."""
    attach("r", WORDS[:10_000])
    x = OUTPUT if neighbours == "small" else {"dtype": "uint32", "shape": [10_000], "region": "r"}
    harmless = target.launch("spin", {"x": x}, ["x", 0], 40)
    endless = target.launch("spin", {"x": OUTPUT}, ["x", 70_000], 40)
    (alone,) = kinds(client, [client.submit(endless)])
    make_known(client, harmless)
    requests = submit_together(daemon, client, [harmless, endless] * 20)
    assert kinds(client, requests) == [None, alone] * 20


def step(add=0, crashes=0, kernel="k", x="x", stray=0):
    return {"kernel": kernel, "grid": [1], "block": [1024], "args": [x, add, stray, crashes, 0]}


def loop(repeat, *steps, **keys):
    return {"repeat": repeat, "steps": steps, **keys}


def program(target, *steps):
    entry = "k" if target.api == "cuda" else "main"
    kernel = target.kernel("tally") | {"entry": entry, "defines": {"STRAYS": 1}}
    kernels = {"k": kernel, "other": kernel}
    return target.job(kernels=kernels, buffers={"x": OUTPUT, "y": PAIR}, steps=steps)


INDEX, OUTER = {"var": "i"}, {"var": "o"}
CRASH = step(crashes=1, kernel="other")
LATE_CRASH = step(crashes=INDEX, kernel="other")
FAULTS = {
    "first": ([CRASH, step(), step()], "steps[0]", "other"),
    "middle": ([step(), CRASH, step()], "steps[1]", "other"),
    "last": ([step(), step(), CRASH], "steps[2]", "other"),
    "after a loop": ([loop(100, step(), step()), CRASH], "steps[1]", "other"),
    "first round": ([step(), loop(100, step(), CRASH)], "steps[1].steps[1]", "other"),
    "short loop": ([loop(2, step(), LATE_CRASH, index="i")], "steps[0].steps[1]", "other"),
    "replayed step": ([step(), loop(100, LATE_CRASH, index="i")], "steps[1].steps[0]", "other"),
    "replayed steps": ([step(), loop(100, step(), LATE_CRASH, index="i")], "steps[1]", None),
    "timed": ([step(), CRASH | {"time": True}, step()], "steps[1]", "other"),
    "overrun": ([step(), step(kernel="other", x="y", stray=2), step()], "steps[1]", "other"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_names_its_step_and_kernel(client, target, case):
    steps, path, kernel = FAULTS[case]
    error = client.fail(program(target, *steps))
    assert (error["kind"], error["step"], error.get("kernel")) == ("fault", path, kernel)


def unroll(steps, indices):
    """The numbers that the steps add, in order."""
    for one in steps:
        if "repeat" in one:
            for index in range(one["repeat"]):
                yield from unroll(one["steps"], indices | {one.get("index"): index})
        else:
            add = one["args"][1]
            yield indices[add["var"]] if isinstance(add, dict) else add


TIMED = {"time": {"runs": 2, "warmup": 1}}
LOOPS = {
    "around the least that is replayed": [loop(n, step(n)) for n in (0, 1, 3, 4, 15, 16, 17)],
    "with a remainder": [loop(701, step(1), step(2, kernel="other"), step(3))],
    "with an index": [loop(300, step(INDEX), step(1), index="i")],
    "nested": [loop(40, step(1), loop(7, step(2), step(3)), loop(0, step(4)))],
    "with an inner index": [loop(40, loop(20, step(INDEX), index="i"))],
    "with an outer index": [loop(20, loop(20, step(OUTER)), index="o")],
    "with both": [loop(9, loop(30, step(OUTER), step(INDEX), index="i"), index="o")],
    "with long rounds": [loop(4, loop(1030, step(OUTER)), index="o")],
    "timed": [step(1), loop(100, step(2), step(INDEX), index="i", **TIMED), step(3)],
    "with a timed step": [loop(20, step(2), step(INDEX) | TIMED, index="i")],
}


@pytest.mark.parametrize("case", LOOPS)
@also_discrete
def test_a_loop_does_what_its_steps_would_do_one_by_one(client, target, case):
    # The second run finds what the first has recorded and learnt.
    for _ in range(2):
        result = client.run(program(target, *LOOPS[case]))
        assert first_of(result) == tallied(0, *unroll(LOOPS[case], {}))


@pytest.mark.only("cuda")
def test_a_replayed_loop_takes_nothing_over_from_the_last_one(client, target):
    """They have as many launches, so each is an update of the same graph."""

    def run(entry, args, **shape):
        launch = {"kernel": entry, "grid": [8], "block": [1], "args": args, **shape}
        buffers = {"o": {"dtype": "int32", "shape": [8], "output": True}, "n": {"like": "o"}}
        job = target.job(kernels={entry: target.kernel("groups")}, buffers=buffers)
        return client.run(job | {"steps": [loop(20, launch)]})["buffers"]["o"]["data"]

    for _ in range(2):
        assert run("rotate", ["o"], cluster=[4]) == [1, 2, 3, 0, 5, 6, 7, 4]
        assert run("rotate", ["o"], cluster=[2]) == [1, 0, 3, 2, 5, 4, 7, 6]
        assert run("rotate", ["o"]) == list(range(8))
        assert run("sum_tiles", ["o"], block=[32]) == [496] + [0] * 7
        assert run("rotate_pairs", ["o"]) == [1, 0, 3, 2, 5, 4, 7, 6]
        assert run("count_grid", ["o", "n"], cooperative=True) == [160] * 8


MARK = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { uint x[]; };
layout(push_constant) uniform Values { uint width; uint height; };
void main()
{
	uvec3 at = gl_WorkGroupID;
	uint i = (at.z * HEIGHT + at.y) * width + gl_GlobalInvocationID.x;
	x[i] += i + 1;
}
"""


@pytest.mark.only("vulkan")
@pytest.mark.parametrize("height", ["height", "gl_NumWorkGroups.y"])
@pytest.mark.parametrize(
    "grid", [[20001, 1, 1], [5000, 3, 2], [100, 70, 3], [10, 11, 130]], ids=str
)
@also_discrete
def test_a_sliced_grid_runs_each_workgroup_once(client, target, grid, height):
    """A shader's first launch goes in small slices, since its speed is not known yet."""
    count = int(np.prod(grid))
    source = MARK.replace("HEIGHT", height) + f"const uint variant = {count};"
    job = target.job(
        kernels={"k": {"source": source}},
        buffers={"x": {"dtype": "uint32", "shape": [count], "output": {"base64": True}}},
        steps=[loop(2, {"kernel": "k", "grid": grid, "args": ["x", *grid[:2]]})],
    )
    found = to_numpy(client.run(job)["buffers"]["x"])
    assert np.array_equal(found, 2 * np.arange(1, count + 1))
