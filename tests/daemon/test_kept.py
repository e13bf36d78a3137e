import pytest
from harness import SUMS, wait_until

ONES = {"dtype": "float32", "shape": [2, 2], "fill": 1}


def keep(target, name="x", **keys):
    return target.job(buffers={"x": ONES | {"keep": name} | keys})


def increment(target, name="x"):
    return target.axpy({"from": name}, {"like": "y", "fill": 1}, 4)


def read(name="x"):
    return {"buffers": {"x": {"from": name, "output": True}}}


def values(result):
    return result["buffers"]["x"]["data"]


def kept_bytes(client):
    return client.call("status")["users"][0]["kept_bytes"]


def test_pipelined_jobs_change_a_kept_buffer_in_order(client, target):
    jobs = [keep(target)] + [increment(target), read()] * 50
    requests = [client.submit(job) for job in jobs]
    results = [client.result(request) for request in requests]
    assert [values(result)[0] for result in results[2::2]] == list(range(2, 52))
    assert results[-1]["buffers"]["x"]["shape"] == [2, 2]
    assert (results[-1]["device"]["uuid"], results[-1]["device"]["api"]) == (
        target.uuid,
        target.api,
    )


def test_release_replace_and_rename(client, target):
    requests = [client.submit(keep(target)), client.submit(keep(target, fill=7, shape=[4]))]
    requests += [
        client.submit({"buffers": {"x": {"from": "x", "keep": "y"}}}),
        client.submit(read("y")),
    ]
    assert values([client.result(request) for request in requests][-1]) == [7] * 4
    assert kept_bytes(client) == 16
    assert client.fail(read("x"))["kind"] == "invalid"
    reading, release = client.submit(read("y")), client.send("release", {"name": "y"})
    assert values(client.result(reading)) == [7] * 4 and client.result(release) == {}
    assert kept_bytes(client) == 0
    assert client.error(client.send("release", {"name": "y"}))["kind"] == "invalid"


def test_a_stated_layout_must_agree(client, any_target):
    client.run(keep(any_target))
    for keys in ({"dtype": "int32"}, {"shape": [5]}):
        error = client.fail({"buffers": {"x": {"from": "x", **keys}}})
        assert (error["kind"], error["path"]) == ("invalid", "buffers.x.from")


def test_kept_buffers_belong_to_their_connection(daemon, client, target):
    other = daemon.connect()
    other.run(keep(target))
    assert client.fail(read())["kind"] == "invalid"
    assert "lost" not in client.fail(target.crash())
    assert values(other.run(read())) == [1] * 4
    other.close()
    wait_until(lambda: kept_bytes(client) == 0)


@pytest.mark.parametrize("kind", ["fault", "timeout"])
def test_a_fault_or_timeout_loses_them_and_says_so(client, target, kind):
    client.run(target.spin(0))
    client.run(keep(target))
    client.run(keep(target, "y"))
    error = client.fail(target.crash() if kind == "fault" else target.spin(2, timeout=0.2))
    assert (error["kind"], sorted(error["lost"])) == (kind, ["x", "y"])
    error = client.fail(read())
    assert (error["kind"], error["lost"]) == ("lost", ["x"])
    client.run(keep(target, fill=3))
    assert values(client.run(read())) == [3] * 4


@pytest.mark.parametrize(
    "mistake", [{"stesp": []}, {"steps": [{"kernel": "k", "grid": 1, "block": 4}]}]
)
def test_a_mistake_fails_those_sent_behind_it_but_loses_nothing(client, target, mistake):
    client.run(keep(target))
    bad, behind, further = (
        client.submit(job) for job in (increment(target) | mistake, increment(target), read())
    )
    assert [client.error(r)["kind"] for r in (bad, behind, further)] == ["invalid", "lost", "lost"]
    assert values(client.run(read())) == [1] * 4


def test_cancelling_a_job_that_has_not_started_loses_nothing(client, target):
    client.run(keep(target))
    slow = target.spin(1)
    slow["buffers"]["x"] = {"from": "x"}
    running = client.submit(slow)
    client.wait_for_states("running")
    waiting, behind = client.submit(increment(target)), client.submit(read())
    client.call("cancel", {"request": waiting})
    assert client.error(waiting)["kind"] == "cancelled"
    later = client.submit(read())
    client.result(running)
    assert client.error(behind)["kind"] == "lost"
    assert values(client.result(later)) == [1] * 4


def test_keepers_and_kept_bytes_are_limited(start_daemon, any_target):
    daemon = start_daemon("--max-keepers", 1, "--max-kept-bytes", 40)
    first, second = daemon.connect(), daemon.connect()
    first.run(keep(any_target))
    error = first.fail(keep(any_target, "y", shape=[7]))
    assert error["kind"] == "limit" and "kept_bytes" in error["message"]
    error = second.fail(keep(any_target))
    assert error["kind"] == "busy" and "keepers" in error["message"]
    assert second.run(any_target.add())["buffers"]["c"]["data"] == SUMS
    first.call("release", {"name": "x"})
    second.run(keep(any_target))


@pytest.mark.only("gpu")
def test_a_full_device_is_an_error_with_the_sizes(client, target):
    size = 3 * 2**30
    job = target.job(buffers={"x": {"dtype": "uint8", "shape": [size]}})
    for i in range(100):
        job["buffers"]["x"]["keep"] = f"block{i}"
        reply = client.reply(client.submit(job))
        if "error" in reply:
            break
    assert (
        reply["error"]["data"]["kind"] == "out_of_memory" and str(size) in reply["error"]["message"]
    )
    client.call("release", {"name": "block0"})
    client.run(job)


def test_pooled_memory_shows_no_earlier_job(client, target):
    for size in (64, 1_000_000):
        client.run(target.job(buffers={"x": {"dtype": "uint8", "shape": [size], "fill": 255}}))
        fresh = {"dtype": "uint8", "shape": [size], "output": {"base64": True}}
        assert set(client.run(target.job(buffers={"x": fresh}))["buffers"]["x"]["base64"]) == {
            "A",
            "=",
        }


def test_a_kept_buffer_may_be_regrouped_but_not_transposed(client, any_target):
    client.run(keep(any_target, shape=[2, 3, 4]))
    for shape in ([6, 4], [24], [2, 3, 2, 2], [1, 2, 12, 1]):
        client.run({"buffers": {"x": {"from": "x", "shape": shape}}})
    for shape in ([4, 3, 2], [3, 8]):
        assert client.fail({"buffers": {"x": {"from": "x", "shape": shape}}})["kind"] == "invalid"


def test_data_cannot_be_like_a_buffer_of_unknown_layout(client, any_target):
    client.run(keep(any_target))
    buffers = {"x": {"from": "x"}, "y": {"like": "x", "dtype": "float32", "data": [1, 2]}}
    assert client.fail({"buffers": buffers})["path"] == "buffers.y.like"


@pytest.mark.parametrize("method", ["sumbit", "submit"])
def test_an_unread_request_may_have_replaced_any_kept_buffer(client, any_target, method):
    client.run(keep(any_target))
    refused = client.send(method, [keep(any_target, fill=2)])
    stale = client.submit(read())
    fresh = [client.submit(keep(any_target, "y", fill=3)), client.submit(read("y"))]
    assert client.error(refused)["kind"] == "invalid"
    assert client.error(stale)["kind"] == "lost"
    assert values([client.result(request) for request in fresh][-1]) == [3] * 4
    assert values(client.run(read())) == [1] * 4
