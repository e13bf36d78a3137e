"""A call that returns nothing and touches only kept buffers does not wait for the device."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gpud
import numpy as np
import pytest
from harness import PATIENCE, SUMS, tallied
from support import kernel


def warm_tally(gpu, target):
    """The kernel, past its first calls, which may wait, and a kept buffer that holds 0."""
    tally = partial(kernel(gpu, target, "tally"), grid=1, block=1024)
    kept = gpu.keep(np.zeros(2, "u4"), **target.job())
    for _ in range(5):
        tally(kept, 0, 0, 0, 0)
    gpu.wait()
    return tally, kept


def queue_a_crash(tally, kept):
    """Between good calls. Returns a pattern for what its error must name."""
    tally(kept, 1, 0, 0, 0)
    line = inspect.currentframe().f_lineno + 1
    tally(kept, 2, 0, 1, 0)
    for add in range(20):
        tally(kept, add, 0, 0, 0)
    return rf"(?s)(?=.*\btally\b)(?=.*test_queued\.py:{line}\b)"


def test_each_call_takes_effect_once_and_in_order(gpu, target):
    tally, kept = warm_tally(gpu, target)
    for add in range(2000):
        assert tally(kept, np.uint32(add) if add % 7 == 0 else add, 0, 0, 0) is None
    assert kept.get()[0] == tallied(0, *range(2000))


def test_calls_return_while_the_device_stands_still(gpu, daemon, target):
    tally, kept = warm_tally(gpu, target)
    with daemon.runners_stopped():
        for add in range(10):
            tally(kept, add, 0, 0, 0)
    assert gpu.wait() is None
    assert gpu.jobs() == []
    assert kept.get()[0] == tallied(0, *range(10))


def test_calls_keep_their_place_among_jobs_and_assignments(gpu, target):
    tally, kept = warm_tally(gpu, target)
    futures, expected, total = [], [], 0
    for i in range(30):
        if i % 3 == 0:
            kept[0] = total = i
        tally(kept, i, 0, 0, 0)
        futures.append(gpu.submit(target.tally({"from": kept, "output": True}, 100)))
        expected.append(total := tallied(total, i, 100))
    assert [future.result()["x"][0] for future in futures] == expected


def test_a_call_takes_its_buffers_and_its_grid_as_they_are_then(gpu, target, axpy):
    ys = [gpu.keep(np.zeros(n, "f4"), **target.job()) for n in (40, 3, 40)]
    expected = [np.zeros(y.shape, "f4") for y in ys]
    for i in range(60):
        n = min(i + 1, expected[i % 3].size)
        with gpu.keep(np.full(n, i, "f4"), **target.job()) as x:
            for a in (0.5, -2):
                axpy(ys[i % 3], x, n, a)
        expected[i % 3][:n] -= 1.5 * i
    assert [y.get().tolist() for y in ys] == [values.tolist() for values in expected]


@pytest.mark.parametrize("wrong", [2.5, -1, 2**32, float("nan"), None, [1, 2]], ids=repr)
def test_a_wrong_value_raises_at_once_after_many_good_ones(gpu, target, wrong):
    tally, kept = warm_tally(gpu, target)
    for add in range(300):
        tally(kept, add, 0, 0, 0)
    with pytest.raises(gpud.InvalidError) as caught:
        tally(kept, wrong, 0, 0, 0)
    assert caught.value.data["path"].startswith("steps[0].args[1]")
    tally(kept, 2**32 - 1, 0, 0, 0)
    assert kept.get()[0] == tallied(0, *range(300), 2**32 - 1)


def test_so_does_any_other_wrong_argument(gpu, target):
    tally, kept = warm_tally(gpu, target)
    floats = gpu.keep(np.zeros(2, "f4"), **target.job())
    released = gpu.keep(np.zeros(2, "u4"), **target.job())
    released.release()
    for arguments, keys in [
        ((floats, 1, 0, 0, 0), {}),
        ((released, 1, 0, 0, 0), {}),
        ((kept, 1, 0, 0), {}),
        ((kept, 1, 0, 0, 0), {"grid": -1}),
        ((kept, 1, 0, 0, 0), {"gird": 1}),
    ]:
        with pytest.raises(gpud.InvalidError):
            tally(*arguments, **keys)
    gpu.wait()


@pytest.mark.parametrize("wait", ["wait", "get", "call"])
def test_a_crash_is_raised_once_by_the_next_wait_and_names_its_call(gpu, target, wait):
    tally, kept = warm_tally(gpu, target)
    waits = {
        "wait": gpu.wait,
        "get": kept.get,
        "call": lambda: tally(gpud.out(2, "u4"), 7, 0, 0, 0),
    }
    names = queue_a_crash(tally, kept)
    with pytest.raises(gpud.FaultError, match=names):
        waits[wait]()
    gpu.wait()
    with pytest.raises(gpud.LostError):
        kept.get()
    assert waits["call"]().tolist() == [7, 0]


def test_the_end_of_with_raises_it_too(daemon, target):
    with pytest.raises(gpud.FaultError) as caught, gpud.connect(daemon.path) as gpu:
        names = queue_a_crash(*warm_tally(gpu, target))
    assert re.search(names, str(caught.value))


def test_a_crash_is_raised_in_the_thread_that_made_the_call(gpu, any_target):
    tally, kept = warm_tally(gpu, any_target)
    with ThreadPoolExecutor(1) as other:
        names = other.submit(queue_a_crash, tally, kept).result(PATIENCE)
        assert gpu.run(any_target.add())["c"].tolist() == SUMS
        with pytest.raises(gpud.FaultError, match=names):
            other.submit(gpu.wait).result(PATIENCE)


def test_threads_queue_calls_of_one_kernel(gpu, any_target):
    tally, _ = warm_tally(gpu, any_target)

    def work(first):
        with gpu.keep(np.zeros(2, "u4"), **any_target.job()) as kept:
            for add in range(first, 200):
                tally(kept, add, 0, 0, 0)
            return kept.get()[0]

    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(work, range(4), timeout=PATIENCE))
    assert totals == [tallied(0, *range(first, 200)) for first in range(4)]


@pytest.mark.only("cuda")
def test_what_queued_calls_print_is_shown_in_order(gpu, target, capsys):
    source = r'__global__ void k(int *x, int n) { printf("%d\n", *x + n); }'
    say = gpu.kernel(source=source, entry="k", device=target.uuid)
    with gpu.keep(np.int32([100]), **target.job()) as kept:
        for n in range(20):
            say(kept, n, grid=1, block=1)
        gpu.wait()
    assert capsys.readouterr().out.split() == [str(100 + n) for n in range(20)]
