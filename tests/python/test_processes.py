"""Errors, threads, signals, forks, and daemons that come and go."""

import os
import pickle
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpud
import numpy as np
import pytest
from harness import BIN, PATIENCE, SUMS, is_alive, wait_until
from support import copy_job, count_cancelled, environment, run_python


def children():
    return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def test_each_kind_of_error_has_an_exception(gpu):
    exported = [getattr(gpud, name) for name in gpud.__all__ if name.endswith("Error")]
    kinds = {error.kind for error in exported if error is not gpud.Error}
    assert kinds == set(gpu.status()["counters"]["failed"])


def test_errors_carry_their_details(gpu, target):
    with pytest.raises(gpud.JobTimeoutError):
        gpu.run(target.spin(timeout=0.05))
    with pytest.raises(gpud.NoDeviceError, match="fffff"):
        gpu.run(target.add(), device="fffff")
    with pytest.raises(gpud.InvalidError, match=r"\\x1b\[2J"):
        gpu.run(target.add() | {"\x1b[2J": 1})

    job = target.add()
    job["kernels"]["add"]["source"] += "\n#error words of the log\n"
    with pytest.raises(gpud.CompileError, match="words of the log") as caught:
        gpu.run(job)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.data) == (caught.type, str(caught.value), caught.value.data)


def test_a_request_over_the_limit_fails_alone(start_daemon, any_target):
    with gpud.connect(start_daemon("--max-request-bytes", "4K").path) as gpu:
        with pytest.raises(gpud.LimitError, match="request_bytes"):
            gpu.run(any_target.add(label="x" * 2**20))
        assert gpu.run(any_target.add())["c"].tolist() == SUMS


def test_threads_share_a_client(gpu, any_target):
    shared = gpud.empty((8, 10), "i8")

    def work(thread):
        for i in range(40):
            array = np.full(10 if i % 4 else 50_000, thread * 1000 + i)
            future = gpu.submit(copy_job(any_target, array[:10], shared[thread]))
            assert np.array_equal(gpu.run(copy_job(any_target, array))["x"], array)
            assert np.array_equal(future.result()["x"], array[:10])
        return thread

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8), timeout=PATIENCE)) == list(range(8))


def test_a_waiting_thread_holds_up_no_other_and_is_woken_by_close(daemon, any_target):
    gpu = gpud.connect(daemon.path)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(gpu.run, any_target.spin(20))
        wait_until(lambda: [job["state"] for job in gpu.jobs()] == ["running"])
        gpu.close()
        assert "closed" in str(waiting.exception(PATIENCE))


@pytest.mark.parametrize("wait", ["gpu.run(job)", "gpu.submit(job).result()", "gpu.map([job] * 3)"])
def test_ctrl_c_cancels_and_the_client_goes_on(daemon, gpu, any_target, wait):
    before = count_cancelled(gpu)
    code = f"""
import gpud, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
gpu, job = gpud.connect(), {any_target.spin(20)}
try:
    {wait}
except KeyboardInterrupt:
    print(gpu.jobs(), gpu.run({any_target.add()})["c"].tolist())
"""
    variables = environment(GPUD_SOCKET=str(daemon.path))
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(job["state"] == "running" for job in gpu.jobs()))
        wait_until(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == f"[] {SUMS}\n"
    assert count_cancelled(gpu) > before


def test_an_interrupt_at_any_moment_leaves_the_connection_in_step(gpu):
    """Jobs that the daemon refuses, so that no runner has to be killed, and large ones too."""

    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    chance = random.Random(1)
    try:
        for i in range(1000):
            job = {"$schema": "x" * (300_000 if i % 10 == 0 else 1), f"key{i}": 1}
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 1e-3))
                while True:
                    try:
                        gpu.run(job)
                    except gpud.InvalidError as error:
                        assert error.data["path"] == f"key{i}"
            assert gpu.status()["protocol"] == 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("opening", ["connect", "private"])
def test_a_forked_child_gets_its_own_connection(daemon, any_target, opening):
    code = f"""
import gpud, multiprocessing, numpy as np

def work(value):
    try:
        kept.get()
    except gpud.NoDaemonError as error:
        assert "forked" in str(error)
        buffer = dict(data=np.array([value]), output=shared[value])
        return gpu.run(dict(buffers=dict(x=buffer)), **{any_target.job()})["x"].item()

with gpud.{opening}() as gpu:
    shared = gpud.empty((6, 1), int)
    kept = gpu.keep(7, **{any_target.job()})
    future = gpu.submit({any_target.add()})
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(work, range(6)), shared.ravel().tolist())
    print(kept.get().item(), future.result()["c"].tolist())
"""
    output = run_python(code, GPUD_SOCKET=str(daemon.path))
    assert output == f"{list(range(6))} {list(range(6))}\n7 {SUMS}\n"


def test_no_daemon(tmp_path):
    with pytest.raises(gpud.NoDaemonError, match=f"no daemon answers at {tmp_path}/socket"):
        gpud.connect(tmp_path / "socket")
    with pytest.raises(gpud.NoDaemonError, match="cannot start .*/gpud"):
        gpud.private(program=tmp_path / "gpud")
    before = children()
    with pytest.raises(gpud.NoDaemonError, match="ended at once"):
        gpud.private("--no-such-flag", program=BIN / "gpud")
    assert children() == before


def test_a_daemon_that_dies_fails_every_request(start_daemon, any_target):
    daemon = start_daemon()
    gpu = gpud.connect(daemon.path)
    futures = [gpu.submit(any_target.spin(20)) for _ in range(2)]
    wait_until(lambda: len(gpu.jobs()) == 2)
    daemon.process.kill()
    daemon.process.wait()
    assert [type(future.exception()) for future in futures] == [gpud.NoDaemonError] * 2
    with pytest.raises(gpud.NoDaemonError, match="stopped or has crashed"):
        gpu.run(copy_job(any_target, np.ones(2**16)))
    gpu.close()


def test_a_private_daemon_ends_with_its_client(any_target):
    before, descriptors = children(), os.listdir("/proc/self/fd")
    with gpud.private("--max-steps", 7, program=BIN / "gpud") as gpu:
        (daemon,) = children() - before
        assert gpu.status()["limits"]["steps"] == 7
        assert gpu.run(any_target.add())["c"].tolist() == SUMS
    assert children() == before and not is_alive(daemon)
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)
    with pytest.raises(gpud.NoDaemonError, match="closed"):
        gpu.status()

    gpud.private(program=BIN / "gpud")  # and with one that is only dropped
    assert children() == before
