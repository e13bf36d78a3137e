"""What one user's load costs the others: waits and shares under floods, the daemon's answers while
it works on the largest requests, and how soon it refuses excess. Needs root."""

import json
import multiprocessing
import statistics
import time

from common import gpu_daemon, median_seconds, row
from harness import SUMS, USERS
from overload import EXCESSES, cap_memory

FLOOD_SECONDS = 2


def flood(client, job, stop):
    for _ in range(64):
        client.submit(job)
    while not stop.is_set():
        assert "result" in client.read()
        client.submit(job)


def start_flood(daemon, uid, job, stop):
    client = daemon.connect(uid)
    client.run(job)
    process = multiprocessing.get_context("fork").Process(target=flood, args=(client, job, stop))
    process.start()
    return process


def millisecond_job(client, target):
    seconds = 0.001
    for _ in range(4):
        runs = [client.run(target.spin(seconds))["phases_us"]["run"] for _ in range(5)]
        seconds *= 1000 / statistics.median(runs)
    return target.spin(seconds), statistics.median(runs)


def fairness(daemon, watcher, target):
    def device_seconds():
        return [watcher.usage(uid)["device_seconds"] for uid in USERS[:2]]

    def add():
        assert other.run(target.add())["buffers"]["c"]["data"] == SUMS

    job, length_us = millisecond_job(watcher, target)
    other, stop = daemon.connect(USERS[2]), multiprocessing.Event()
    alone = median_seconds(add, 300)
    floods = [start_flood(daemon, USERS[0], job, stop)]
    time.sleep(1)
    flooded = median_seconds(add, 300)
    row(
        f"{target.api}: an add beside a flood of {length_us:.0f} us jobs",
        f"{flooded * 1e3:.2f} ms",
        f"alone {alone * 1e3:.2f} ms",
    )
    floods.append(start_flood(daemon, USERS[1], job, stop))
    time.sleep(1)
    before = device_seconds()
    time.sleep(FLOOD_SECONDS)
    first, second = (now - then for now, then in zip(device_seconds(), before, strict=True))
    shares = f"{first / (first + second):.1%} : {second / (first + second):.1%}"
    row(f"{target.api}: two floods' shares", shares, f"{(first + second) / FLOOD_SECONDS:.0%} busy")
    stop.set()
    for process in floods:
        process.join()
        assert process.exitcode == 0


def largest_jobs(target, limits):
    """By what makes each large."""
    room = limits["request_bytes"] - 4096
    numbers = [0.123456789012] * (limits["request_values"] - 100)
    long_source = target.add()
    long_source["kernels"]["add"]["source"] += "\n" + " " * room
    many_steps = target.add()
    many_steps["steps"] *= limits["steps"]
    output = {
        "dtype": "uint8",
        "shape": [limits["inline_output_bytes"]],
        "output": {"base64": True},
    }
    return {
        "numbers": target.job(buffers={"x": {"dtype": "float64", "data": numbers}}),
        "base64": target.job(buffers={"x": {"dtype": "uint8", "base64": "A" * room}}),
        "source": long_source,
        "steps": many_steps,
        "output": target.job(buffers={"x": output}),
    }


def send_and_check(client, line):
    client.socket.sendall(line)
    start = client.lines.readline()[:1000]
    assert b'"result"' in start, start


def stalls(daemon, watcher, target):
    for what, job in largest_jobs(target, watcher.call("status")["limits"]).items():
        line = json.dumps({"id": 1, "method": "submit", "params": job}).encode() + b"\n"
        arguments = daemon.connect(USERS[0]), line
        sender = multiprocessing.get_context("fork").Process(target=send_and_check, args=arguments)
        sender.start()
        times = []
        while sender.is_alive():
            times.append(median_seconds(lambda: watcher.call("status"), 1, warmup=0))
            time.sleep(0.001)
        assert sender.exitcode == 0
        row(
            f"slowest status beside the largest {what}",
            f"{max(times) * 1e3:.1f} ms",
            f"of {len(times)}; the request has {len(line) / 2**20:.0f} MiB",
        )


def refusals():
    for limit, excess in EXCESSES.items():
        with gpu_daemon(*excess.flags, quiet=True) as (daemon, client, targets):
            target = next(iter(targets.values()))
            client.run(target.add())
            cap_memory(daemon)
            provoke = excess.prepare(daemon, target, 10 * client.call("status")["limits"][limit])
            start = time.perf_counter()
            assert f"`{limit}`" in provoke()["message"]
            seconds, peak = time.perf_counter() - start, daemon.memory("VmHWM") / 2**20
            row(f"refusal at ten times {limit}", f"{seconds * 1e3:.0f} ms", f"peak {peak:.0f} MiB")


if __name__ == "__main__":
    with gpu_daemon() as (daemon, watcher, targets):
        for target in targets.values():
            fairness(daemon, watcher, target)
            for client in daemon.clients[1:]:
                client.close()
        stalls(daemon, watcher, next(iter(targets.values())))
    refusals()
