"""Futures in asyncio and concurrent.futures, and jobs that nobody waits for."""

import asyncio
import concurrent.futures
import gc
import queue
import random
import signal
import subprocess
import sys
from contextlib import suppress

import gpud
import numpy as np
import pytest
from harness import KERNELS, PATIENCE, SUMS, wait_until
from support import SIZES, copy_job, count_cancelled, environment, held, open_files

MISMATCH = {
    "buffers": {"one": {"dtype": "int32", "data": [1]}, "two": {"dtype": "int32", "data": [2]}},
    "steps": [{"op": "compare", "args": ["one", "two"]}],
}


def numbered(target, number):
    return copy_job(target, np.int32([number]))


def test_as_completed_and_wait(gpu, any_target):
    futures = {gpu.submit(numbered(any_target, i)): i for i in range(50)}
    assert all(isinstance(future, concurrent.futures.Future) for future in futures)
    completed = list(concurrent.futures.as_completed(futures, PATIENCE))
    assert {future: future.result(0)["x"].item() for future in completed} == futures

    bad, never = gpu.submit(any_target.job(**MISMATCH)), concurrent.futures.Future()
    done, _ = concurrent.futures.wait([bad, never], PATIENCE, concurrent.futures.FIRST_EXCEPTION)
    assert done == {bad} and isinstance(bad.exception(0), gpud.MismatchError)


def test_a_cancelled_future_ends_a_wait(gpu, any_target):
    future = gpu.submit(any_target.spin(20))
    future.cancel()
    assert concurrent.futures.wait([future], PATIENCE).done == {future}


@pytest.mark.parametrize("size", SIZES)
def test_a_callback_comes_unasked_and_finds_the_outputs(gpu, any_target, tmp_path, size):
    x, y, seen = np.arange(size), np.zeros(size, int), queue.Queue()
    buffers = {"a": {"data": x, "output": y}, "b": {"data": x, "output": tmp_path / "b.npy"}}
    gpu.submit(any_target.job(buffers=buffers)).add_done_callback(
        lambda _: seen.put([y.copy(), np.load(tmp_path / "b.npy")])
    )
    assert np.array_equal(seen.get(timeout=PATIENCE), [x, x])


def test_a_callback_may_use_the_client_or_raise(gpu, daemon, any_target):
    seen = queue.Queue()
    gpu.run(any_target.add())
    with daemon.runners_stopped():
        future = gpu.submit(numbered(any_target, 7))
        future.add_done_callback(lambda _: 1 / 0)
        future.add_done_callback(
            lambda done: seen.put(gpu.run(copy_job(any_target, done.result()["x"] + 1)))
        )
    assert seen.get(timeout=PATIENCE)["x"].item() == 8
    assert gpu.submit(any_target.add()).result(PATIENCE)["c"].tolist() == SUMS


def test_await(gpu, target):
    async def main():
        future = gpu.submit(target.add())
        assert (await future)["c"].tolist() == SUMS
        assert await future is await asyncio.wrap_future(future) is future.result()
        with pytest.raises(gpud.MismatchError):
            await gpu.submit(target.job(**MISMATCH))
        results = await asyncio.gather(*(gpu.submit(numbered(target, i)) for i in range(100)))
        assert [result["x"].item() for result in results] == list(range(100))

    for _ in range(2):  # a client outlives an event loop
        asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_the_loop_runs_on_and_its_timeout_cancels_the_job(gpu, any_target):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(gpu.submit(any_target.spin(20)), 0.05)

    before = count_cancelled(gpu)
    asyncio.run(main())
    wait_until(lambda: count_cancelled(gpu) > before)
    assert gpu.run(any_target.add())["c"].tolist() == SUMS


@pytest.mark.parametrize("method", ["map", "imap"])
def test_return_exceptions_puts_each_error_in_its_place(gpu, any_target, tmp_path, method):
    bad = [
        (any_target.job(**MISMATCH), gpud.MismatchError),
        (copy_job(any_target, tmp_path / "missing.npy"), gpud.InvalidError),
        (any_target.add(tiemout=1), gpud.InvalidError),
        (any_target.crash(), gpud.FaultError),
    ]
    jobs = [job for i, (one, _) in enumerate(bad) for job in (one, numbered(any_target, i))]
    outcomes = list(getattr(gpu, method)(jobs, return_exceptions=True))
    assert [type(error) for error in outcomes[::2]] == [kind for _, kind in bad]
    assert [result["x"].item() for result in outcomes[1::2]] == [0, 1, 2, 3]


def test_wait_covers_submitted_jobs(gpu, any_target):
    x, ys = np.arange(50_000), np.zeros((20, 50_000), int)
    for y in ys:
        gpu.submit(copy_job(any_target, x, y))
    gpu.wait()
    assert (ys == x).all()


def run_to_its_end(daemon, folder, code):
    """Returns what the script wrote to standard error."""
    (folder / "script.py").write_text(f"import gpud, numpy as np, sys\n{code}")
    return subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=environment(GPUD_SOCKET=str(daemon.path)),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    ).stderr


@pytest.mark.parametrize(
    ("opening", "ending"), [("connect", ""), ("private", "sys.exit()"), ("connect", "del gpu")]
)
def test_outputs_are_written_at_exit(daemon, any_target, tmp_path, opening, ending):
    code = f"""
gpu = gpud.{opening}()
for i, size in enumerate({SIZES * 3}):
    buffer = dict(data=np.full(size, i), output=f"{{i}}.npy")
    gpu.submit(dict(buffers=dict(x=buffer)), **{any_target.job()})
{ending}
"""
    assert run_to_its_end(daemon, tmp_path, code) == ""
    for i, size in enumerate(SIZES * 3):
        assert np.array_equal(np.load(tmp_path / f"{i}.npy"), np.full(size, i))


@pytest.mark.parametrize(("use", "times"), [("", 1), (".exception()", 0)], ids=["unseen", "seen"])
def test_an_unseen_error_is_shown_at_exit(gpu, daemon, any_target, tmp_path, use, times):
    job = any_target.job(**MISMATCH)
    message = gpu.submit(job).exception().message
    errors = run_to_its_end(daemon, tmp_path, f"gpu = gpud.connect()\ngpu.submit({job}){use}")
    assert (errors.count(message), bool(errors)) == (times, bool(times)), errors


def test_so_is_that_of_a_queued_call(daemon, any_target, tmp_path):
    file = str(KERNELS / f"tally.{any_target.extension}")
    entry = "k" if any_target.api == "cuda" else "main"
    code = f"""gpu = gpud.connect()
tally = gpu.kernel({file!r}, entry={entry!r}, device={any_target.uuid!r})
kept = gpu.keep(np.zeros(2, "u4"), **{any_target.job()})
for crashes in [0] * 10 + [1]:
    tally(kept, 1, 0, crashes, 0, grid=1, block=1024)
"""
    errors = run_to_its_end(daemon, tmp_path, code)
    assert "tally" in errors and "script.py:6" in errors


def test_close_shows_the_error_of_another_threads_call(daemon, any_target, tmp_path):
    file = str(KERNELS / f"tally.{any_target.extension}")
    entry = "k" if any_target.api == "cuda" else "main"
    code = f"""import threading
gpu = gpud.connect()
tally = gpu.kernel({file!r}, entry={entry!r}, device={any_target.uuid!r})
kept = gpu.keep(np.zeros(2, "u4"), **{any_target.job()})
thread = threading.Thread(target=lambda: tally(kept, 1, 0, 1, 0, grid=1, block=1024))
thread.start()
thread.join()
while gpu.jobs():
    pass
gpu.close()
"""
    assert "the queued call of tally" in run_to_its_end(daemon, tmp_path, code)


def test_a_callback_finishes_before_the_program_does(daemon, any_target, tmp_path):
    code = f"""import sys, threading, time
gpu, has_begun = gpud.connect(), threading.Event()
def note(_):
    has_begun.set()
    time.sleep(0.2)
    print("called", file=sys.stderr)
gpu.submit({any_target.add()}).add_done_callback(note)
has_begun.wait()
"""
    assert run_to_its_end(daemon, tmp_path, code) == "called\n"


def test_interrupts_leave_no_shared_arrays_or_kept_buffers(daemon, any_target, tmp_path):
    code = f"""import gc, os, random, signal
def interrupt(*_):
    raise KeyboardInterrupt
def work():
    gpu.keep(gpud.empty(10), **{any_target.job()})
def holdings():
    gc.collect()
    while gpu.jobs():
        pass
    (user,) = gpu.status()["users"]
    return len(os.listdir("/proc/self/fd")), user["descriptors"], user["kept_bytes"]
gpu = gpud.private()
work(), work()
before = holdings()
signal.signal(signal.SIGALRM, interrupt)
for _ in range(500):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-4))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            work()
    except KeyboardInterrupt:
        pass
assert holdings() == before, (holdings(), before)
"""
    assert run_to_its_end(daemon, tmp_path, code) == ""


def test_interrupts_leave_no_descriptors_or_regions(gpu, any_target):
    """Most of the jobs are refused, since stopping a real one can take a new runner."""
    x, chance = np.ones(100_000), random.Random(1)
    gpu.run(copy_job(any_target, x))
    gpu.trim()
    before = open_files()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for i in range(2000):
            job = copy_job(any_target, x) | ({"steps": [{"op": "none"}]} if i % 200 else {})
            job["buffers"]["y"] = gpud.empty(10, "f4")
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, 1e-3))
                with suppress(gpud.InvalidError):
                    gpu.run(job)
                signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)

    del job
    gc.collect()
    assert np.array_equal(gpu.run(copy_job(any_target, x))["x"], x)
    wait_until(lambda: not gpu.jobs())
    gpu.trim()
    wait_until(lambda: held(gpu) == (0, 0))
    assert open_files() == before
