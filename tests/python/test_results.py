"""Results are ordinary arrays, and the memory that they travel through is given back."""

import os
import pickle
from pathlib import Path

import gpud
import numpy as np
import pytest
from harness import wait_until
from support import SIZES, assert_same, copy_job, held, open_files, run_python

# Elements of float32. The last takes many chunks, and ends within one.
ALL_SIZES = [*SIZES, 5_000_003]


def pinned_bytes(gpu):
    (user,) = (user for user in gpu.status()["users"] if user["uid"] == os.getuid())
    return user["pinned_bytes"]


def count_mappings():
    return len(Path("/proc/self/maps").read_text().splitlines())


@pytest.mark.parametrize("size", ALL_SIZES)
def test_a_result_is_an_array_like_any_other(gpu, target, size):
    x = np.arange(size, dtype="f4")
    y = gpu.run(copy_job(target, x))["x"]
    assert type(y) is np.ndarray and y.base is None
    assert y.flags.owndata and y.flags.writeable and y.flags.c_contiguous and y.flags.aligned
    assert_same(pickle.loads(pickle.dumps(y)), x)
    y.resize(size + 5, refcheck=False)
    assert_same(y, np.append(x, np.zeros(5, "f4")))


@pytest.mark.parametrize("size", ALL_SIZES)
def test_a_view_of_a_result_outlives_later_jobs_and_the_client(daemon, target, size):
    x = np.arange(size, dtype="f4")
    with gpud.connect(daemon.path) as gpu:
        views = [gpu.run(copy_job(target, x + i))["x"][1:] for i in range(4)]
    for i, view in enumerate(views):
        view -= i
    assert all(np.array_equal(view, x[1:]) for view in views)


@pytest.mark.parametrize("size", ALL_SIZES)
def test_a_new_output_holds_nothing_of_an_earlier_one(gpu, target, axpy, size):
    for _ in range(2):
        gpu.run(copy_job(target, np.ones(size, "f4")))
        y = axpy(gpud.out(size, "f4"), np.float32([5]), 1)
        assert y[0] == 5 and not y[1:].any()


def test_a_result_is_private_after_a_fork(daemon, any_target):
    code = f"""
import gpud, numpy as np, os

def copies(value):
    buffers = [dict(data=np.full(size, value, "f4"), output=True) for size in {ALL_SIZES}]
    return [gpu.run(dict(buffers=dict(x=x)), **{any_target.job()})["x"] for x in buffers]

def all_are(arrays, value):
    return all((array == value).all() for array in arrays)

gpu = gpud.connect()
results = copies(1)
reader, writer = os.pipe()
if os.fork() == 0:
    os.close(writer)
    os.read(reader, 1)
    print(all_are(results, 1), all_are(copies(4), 4))
    for result in results:
        result[:] = 5
    raise SystemExit
for result in results:
    result[:] = 2
later = copies(3)
os.close(writer)
print(os.wait()[1], all_are(results, 2), all_are(later, 3), all_are(copies(6), 6))
"""
    output = run_python(code, GPUD_SOCKET=str(daemon.path), PYTHONWARNINGS="ignore:This process")
    assert output == "True True\n0 True True True\n"


@pytest.mark.parametrize(("count", "size"), [(100_000, 1), (2000, 10_000)])
def test_live_results_hold_no_descriptors_or_regions(gpu, any_target, count, size):
    def hundred(first):
        values = np.arange(first, first + 100, dtype="i4").repeat(size).reshape(100, size)
        buffers = {f"x{i}": {"data": row, "output": True} for i, row in enumerate(values)}
        return gpu.run(any_target.job(buffers=buffers)).values()

    hundred(0)
    gpu.trim()
    files, mappings = open_files(), count_mappings()
    results = [array for first in range(0, count, 100) for array in hundred(first)]
    gpu.trim()
    assert (held(gpu), pinned_bytes(gpu), open_files()) == ((0, 0), 0, files)
    assert count_mappings() < mappings + 200
    assert (np.stack(results) == np.arange(count)[:, None]).all()


def test_trim_gives_the_pool_back_at_once(gpu, target):
    x = np.arange(2**20)
    for _ in range(2):
        assert_same(gpu.run(copy_job(target, x))["x"], x)
        assert pinned_bytes(gpu) > 0
        gpu.trim()
        assert (pinned_bytes(gpu), held(gpu)) == (0, (0, 0))


def test_trim_spares_jobs_under_way(gpu, any_target):
    x = np.arange(2**17)
    gpu.run(copy_job(any_target, x))
    futures = [gpu.submit(copy_job(any_target, x + i)) for i in range(10)]
    gpu.trim()
    assert all(np.array_equal(future.result()["x"], x + i) for i, future in enumerate(futures))


def test_an_idle_client_gives_the_pool_back_by_itself(gpu, client, any_target):
    """This takes ten seconds. Another client watches, so that this one is never called."""
    x = np.arange(2**20)
    y = gpu.run(copy_job(any_target, x))["x"]
    assert client.usage()["pinned_bytes"] > 0
    wait_until(lambda: client.usage()["pinned_bytes"] == 0)
    assert_same(gpu.run(copy_job(any_target, y))["x"], x)


def test_ever_changing_sizes_do_not_grow_the_pool(gpu, any_target):
    x = np.arange(2**20, dtype="f4")
    gpu.run(copy_job(any_target, x))
    for_one = pinned_bytes(gpu)
    for size in range(x.size // 2, x.size, 10_007):
        assert_same(gpu.run(copy_job(any_target, x[:size]))["x"], x[:size])
    assert pinned_bytes(gpu) <= 2 * for_one


def test_ordinary_arrays_need_no_more_pinned_memory_than_the_daemon_grants(
    start_daemon, any_target
):
    with gpud.connect(start_daemon("--max-pinned-bytes", "1M").path) as gpu:
        for size in ALL_SIZES:
            x = np.arange(size, dtype="f4")
            assert_same(gpu.run(copy_job(any_target, x))["x"], x)
