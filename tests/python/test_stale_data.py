"""No job gets old data behind a failure that the caller has not seen, or from a changed file."""

import gpud
import numpy as np
import pytest
from harness import wait_until
from support import copy_job

READ_KEPT = {"buffers": {"x": {"from": "w", "output": True}}}


def store(target, value, **keys):
    return target.job(buffers={"x": {"data": np.int32([value]), **keys}})


def read_file(target, path, **keys):
    return target.job(buffers={"x": {"file": path, "output": True, **keys}})


@pytest.fixture
def own(start_daemon, any_target):
    """A daemon, and a client that has [1] kept as w."""
    daemon = start_daemon()
    gpu = gpud.connect(daemon.path)
    gpu.run(store(any_target, 1, keep="w"))
    yield daemon, gpu
    gpu.close()


@pytest.mark.parametrize("error_has_come", [False, True])
@pytest.mark.parametrize("place", ["kept", "file", "array", "shared array"])
def test_behind_a_misspelt_key(own, any_target, tmp_path, place, error_has_come):
    _, gpu = own
    if place == "kept":
        typo, reader = {"kepp": "w"}, READ_KEPT
    elif place == "file":
        np.save(tmp_path / "x.npy", np.int32([1]))
        typo, reader = {"ouptut": tmp_path / "x.npy"}, read_file(any_target, tmp_path / "x.npy")
    else:
        array = np.empty(1, "i4") if place == "array" else gpud.empty(1, "i4")
        array[:] = 1
        typo, reader = {"ouptut": array}, copy_job(any_target, array)
    bad = gpu.submit(store(any_target, 2, **typo))
    if error_has_come:
        gpu.status()
    for _ in range(2):
        with pytest.raises(gpud.LostError):
            gpu.run(reader)
    assert gpu.run(copy_job(any_target, np.int32([5])))["x"] == [5]
    assert isinstance(bad.exception(), gpud.InvalidError)
    assert gpu.run(reader)["x"] == [1]


def test_what_is_written_again_is_not_lost(own, any_target, tmp_path):
    _, gpu = own
    gpu.submit(store(any_target, 2, kepp="w"))
    gpu.submit(store(any_target, 2, keep="w") | {"device": "no such"})
    wait_until(lambda: not gpu.jobs())
    gpu.submit(store(any_target, 3, keep="w", output=tmp_path / "x.npy"))
    assert gpu.run(READ_KEPT)["x"] == [3]
    assert gpu.run(read_file(any_target, tmp_path / "x.npy"))["x"] == [3]
    assert gpu.keep(np.int32([4]), **any_target.job()).get() == [4]


@pytest.mark.parametrize("key", ["output", "ouptut"])
@pytest.mark.parametrize("empty", [np.empty, gpud.empty])
def test_nor_is_an_array_that_is_written_again(own, any_target, empty, key):
    _, gpu = own
    array = empty(2, "i4")
    for part in array[:1], array[1:]:
        gpu.submit(store(any_target, 2, **{key: part}) | {"device": "no such"})
    gpu.run(store(any_target, 3, output=array[:1]))
    assert gpu.run(copy_job(any_target, array[:1]))["x"] == [3]
    with pytest.raises(gpud.LostError):
        gpu.run(copy_job(any_target, array))


def test_an_error_that_is_seen_counts_though_an_earlier_one_is_not(own, any_target):
    _, gpu = own
    gpu.submit(store(any_target, 2) | {"device": "no such"})
    wait_until(lambda: not gpu.jobs())
    assert gpu.submit(store(any_target, 2, kepp="w")).exception()
    assert gpu.run(READ_KEPT)["x"] == [1]


@pytest.mark.parametrize("by_itself", [False, True])
def test_behind_a_cancelled_update(own, any_target, by_itself):
    daemon, gpu = own
    gpu.run(any_target.job(buffers={"x": {"data": np.float32([1]), "keep": "w"}}))
    increment = any_target.axpy({"from": "w"}, np.float32([1]), 1)
    gpu.run(increment)
    with daemon.runners_stopped():
        update = gpu.submit(increment)
        if by_itself:
            update.cancel()
        else:
            daemon.connect().call("cancel", {"job": gpu.jobs()[0]["job"]})
        wait_until(lambda: not gpu.jobs())
    if not by_itself:
        with pytest.raises(gpud.LostError):
            gpu.run(READ_KEPT)
        assert isinstance(update.exception(), gpud.CancelledError)
    assert gpu.run(READ_KEPT)["x"] == [2]


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_a_file_that_changes_under_its_job_fails_it(own, any_target, tmp_path, dtype):
    daemon, gpu = own
    path = tmp_path / "x.npy"
    with daemon.runners_stopped():
        np.save(path, np.zeros(2**19, np.float32))
        future = gpu.submit(read_file(any_target, path, keep="w"))
        np.save(path, np.ones(2**19, dtype))
    with pytest.raises(gpud.InvalidError, match="was changed"):
        future.result()
    assert gpu.run(READ_KEPT)["x"].tolist() == [1]


def test_a_file_may_be_deleted_once_its_job_is_submitted(own, any_target, tmp_path):
    daemon, gpu = own
    np.save(tmp_path / "x.npy", np.arange(2**19))
    with daemon.runners_stopped():
        future = gpu.submit(read_file(any_target, tmp_path / "x.npy"))
        (tmp_path / "x.npy").unlink()
    assert future.result()["x"][-1] == 2**19 - 1
