"""Futures and map(): order, back-pressure, and what they hold."""

import resource
import sys

import gpud
import numpy as np
import pytest
from harness import SUMS, wait_until
from support import SIZES, copy_job, count_cancelled, open_files

PLACES = {
    "ordinary": np.empty,
    "shared": gpud.empty,
    "shared-strided": lambda size, dtype: gpud.empty(2 * size, dtype)[::2],
}


def mismatching(job):
    """The same job, which fails only after its steps have run."""
    job["buffers"] |= {"one": np.ones(1, "i4"), "zero": np.zeros(1, "i4")}
    job["steps"] = [*job.get("steps", []), {"op": "compare", "args": ["one", "zero"]}]
    return job


def test_thousands_of_futures_keep_their_results_apart(gpu, any_target):
    futures = [gpu.submit(copy_job(any_target, np.int32([i]))) for i in range(4500)]
    assert [future.result()["x"][0] for future in reversed(futures)] == list(range(4500))[::-1]


def test_it_reads_while_the_daemon_takes_no_more(gpu, any_target):
    """The replies come to more than the daemon holds for a client that does not read."""
    outputs = {f"y{i}": {"dtype": "int64", "shape": [4096], "output": True} for i in range(8)}
    futures = []
    for i in range(500):
        job = copy_job(any_target, np.full(4096, i))
        futures.append(gpu.submit(job | {"buffers": job["buffers"] | outputs}))
    assert [future.result()["x"][-1] for future in futures] == list(range(500))


def test_futures_and_their_results_do_not_use_up_descriptors(gpu, any_target):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(open_files()) + 300, limits[1]))
    try:
        futures = [gpu.submit(copy_job(any_target, np.full(5000, i))) for i in range(400)]
        assert [future.result()["x"][-1] for future in futures] == list(range(400))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("size", SIZES)
def test_an_ordinary_input_may_change_once_it_is_submitted(gpu, any_target, size):
    array, futures = np.empty(size, "i4"), []
    for i in range(5):
        array[:] = i
        futures.append(gpu.submit(copy_job(any_target, array)))
    assert [set(future.result()["x"]) for future in futures] == [{i} for i in range(5)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("place", PLACES)
def test_jobs_on_one_array_take_effect_in_order(gpu, axpy, place, size):
    y = PLACES[place](size, "f4")
    y[:] = 1
    for _ in range(4):
        gpu.submit(axpy(gpud.inout(y), y, size, job=True))
    assert set(axpy(gpud.out(size // 2, "f4"), y[::2], size // 2)) == {16}


@pytest.mark.parametrize("error_is_read", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_nothing_reads_what_a_failed_job_was_to_write(gpu, axpy, place, error_is_read):
    y = PLACES[place](4, "f4")
    y[:] = 1
    failed = gpu.submit(mismatching(axpy(gpud.inout(y), y, 4, job=True)))
    if error_is_read:
        wait_until(lambda: not gpu.jobs())
    with pytest.raises(gpud.LostError):
        axpy(gpud.out_like(y), y, 4)
    assert isinstance(failed.exception(), gpud.MismatchError)
    assert axpy(gpud.out_like(y), y, 4).tolist() == [1] * 4


def test_nothing_reads_a_kept_buffer_behind_an_error_that_was_only_read(gpu, target, axpy):
    with gpu.keep(np.ones(4, "f4"), **target.job()) as y:
        reader = gpu.submit(mismatching(target.job(buffers={"y": y})))
        wait_until(lambda: not gpu.jobs())
        assert y.get().tolist() == [1] * 4
        writer = gpu.submit(axpy(y, y, 4, a=[], job=True))
        wait_until(lambda: not gpu.jobs())
        with pytest.raises(gpud.LostError):
            y.get()
        assert (reader.exception().kind, writer.exception().kind) == ("mismatch", "invalid")
        assert y.get().tolist() == [1] * 4


def test_jobs_hand_files_on(gpu, any_target, tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.float32([1, 1, 1, 1]))
    double = any_target.axpy({"file": path, "output": f"{tmp_path}/./x.npy"}, {"file": path}, 4)
    gpu.map([double] * 5)
    assert np.load(path).tolist() == [32] * 4
    with pytest.raises(gpud.InvalidError, match="timeout"):
        gpu.map([double | {"timeout": -1}, double])
    assert np.load(path).tolist() == [32] * 4


def test_a_future_times_out_and_is_cancelled(gpu, target):
    future = gpu.submit(target.spin(20))
    with pytest.raises(TimeoutError):
        future.result(0.01)
    assert not future.done()
    future.cancel()
    wait_until(future.done)
    with pytest.raises(gpud.CancelledError):
        future.result()


def test_the_end_of_with_waits_and_reports(daemon, any_target, tmp_path):
    with pytest.raises(gpud.MismatchError), gpud.connect(daemon.path) as gpu:
        gpu.submit(any_target.spin(20)).cancel()
        gpu.submit(mismatching(copy_job(any_target, np.arange(3), tmp_path / "bad.npy")))
        gpu.submit(copy_job(any_target, np.arange(3), tmp_path / "good.npy"))
    assert [path.name for path in tmp_path.iterdir()] == ["good.npy"]
    assert np.load(tmp_path / "good.npy").tolist() == [0, 1, 2]


def test_an_exception_in_with_cancels(gpu, daemon, any_target, tmp_path):
    job = any_target.spin(20)
    job["buffers"]["o"]["output"] = tmp_path / "o.npy"
    with pytest.raises(ZeroDivisionError), gpud.connect(daemon.path) as other:
        future = other.submit(job)
        raise ZeroDivisionError
    assert isinstance(future.exception(), gpud.NoDaemonError)
    assert not list(tmp_path.iterdir())


def test_map_keeps_order_and_shows_progress_only_if_wanted(gpu, any_target, capsys, monkeypatch):
    jobs = [copy_job(any_target, np.int32([i])) for i in range(200)]
    assert [result["x"][0] for result in gpu.map(jobs)] == list(range(200))
    assert capsys.readouterr().err == ""
    gpu.map(iter(job for job in jobs), progress=True)
    assert "\r200 jobs" in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gpu.map(jobs)
    assert f"[{'#' * 24}] 200/200 jobs" in capsys.readouterr().err


@pytest.mark.parametrize("bad", [{"timeout": -1}, {"buffers": {"x": {"file": "/missing.npy"}}}])
def test_imap_yields_up_to_the_first_error_and_cancels_the_rest(gpu, any_target, bad):
    gpu.run(any_target.add())  # compiled, so that the long job cannot overtake it
    before = count_cancelled(gpu)
    results = gpu.imap([any_target.add(), any_target.add() | bad, any_target.spin(20)])
    assert next(results)["c"].tolist() == SUMS
    with pytest.raises(gpud.InvalidError):
        next(results)
    # After a job that cannot even be sent, no other is.
    assert (gpu.jobs(), count_cancelled(gpu) - before) == ([], int("timeout" in bad))


def test_imap_takes_jobs_as_it_needs_them(gpu, any_target):
    results = gpu.imap(iter(any_target.add, None))
    assert next(results)["c"].tolist() == SUMS
    results.close()
    assert gpu.jobs() == []


def test_an_error_that_has_come_but_is_unread_still_counts(gpu, daemon, any_target):
    watcher = daemon.connect()
    x = gpud.empty(4, np.int32)
    gpu.run(copy_job(any_target, x))
    for _ in range(20):
        before = watcher.call("status")["counters"]["failed"]["invalid"]
        writer = {"buffers": {"x": {"data": np.int32([1, 2, 3, 4]), "output": x}}, "stepz": []}
        failed = gpu.submit(any_target.job(**writer))
        wait_until(lambda n=before: watcher.call("status")["counters"]["failed"]["invalid"] > n)
        with pytest.raises(gpud.LostError):
            gpu.run(copy_job(any_target, x))
        assert isinstance(failed.exception(), gpud.InvalidError)


def test_a_small_file_may_be_reused_once_its_job_is_submitted(gpu, any_target, tmp_path):
    def jobs():
        for i in range(20):
            np.save(tmp_path / "x.npy", np.int32([i]))
            yield any_target.job(buffers={"x": {"file": tmp_path / "x.npy", "output": True}})

    assert [result["x"][0] for result in gpu.map(jobs())] == list(range(20))


def test_leaving_a_map_early_loses_no_kept_buffer(gpu, any_target):
    with gpu.keep(np.int32([7]), **any_target.job()) as kept:
        for _ in gpu.imap([any_target.spin(0.1)] * 3):
            break
        assert kept.get().tolist() == [7]


def test_map_takes_a_list_of_jobs(gpu, any_target):
    with pytest.raises(gpud.InvalidError, match="one job"):
        gpu.map(any_target.add())


def test_a_wait_may_be_endless(gpu, any_target):
    assert gpu.submit(any_target.add()).result(float("inf"))["c"].tolist() == SUMS
