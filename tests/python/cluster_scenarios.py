"""Runs on two Ray nodes. test_cluster.py starts it, in namespaces of its own."""

import contextlib
import io
import os
import signal
import socket
from pathlib import Path
from unittest import mock

import gpud
import numpy as np
import pytest
import ray
import ray.cluster_utils
from gpud.cluster import Cluster
from harness import EXAMPLES, KERNELS, SUMS, is_alive, wait_until
from support import code_blocks, promised_output

LONG_JOB = {
    "kernels": {"k": {"file": KERNELS / "spin.comp"}},
    "buffers": {"o": {"dtype": "uint32", "shape": [1]}},
    "steps": [{"kernel": "k", "grid": [65535, 100], "args": ["o", 60000]}],
}


def daemons():
    """The process ids of all that there are in this namespace, by their nodes' names."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "gpud\n" and is_alive(process.name):
                variables = (process / "environ").read_bytes().split(b"\0")
                (node,) = (one[10:] for one in variables if one.startswith(b"TEST_NODE="))
                found[node.decode()] = int(process.name)
    return found


def summing(value, size=50_000):
    return {
        "buffers": {"x": np.full(size, value), "total": {"output": True}},
        "steps": [{"op": "sum", "args": ["x"], "out": "total"}],
    }


def the_manuals_example():
    (code,) = code_blocks("cluster.md", "python")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, {})
    assert output.getvalue() == promised_output(code)
    wait_until(lambda: not daemons())


def wait_until_both_work(cluster):
    """A daemon starts a runner only for its first job."""

    def both_have_runners():
        cluster.map([summing(0)] * 8)
        children = [Path(f"/proc/{pid}/task/{pid}/children") for pid in daemons().values()]
        return len(children) == 2 and all(path.read_text() for path in children)

    wait_until(both_have_runners)


def jobs_spread_and_come_in_order(cluster):
    wait_until_both_work(cluster)
    results = cluster.map(summing(i) for i in range(60))
    assert [result["total"] for result in results] == [i * 50_000 for i in range(60)]
    assert results[0]["total"].flags.writeable


def files_and_arrays_stay_with_the_caller(cluster):
    np.save("x.npy", np.arange(6, dtype="f4").reshape(2, 3))
    shared = gpud.empty((3, 2), "f4").T
    added, _, _ = cluster.map(
        [
            EXAMPLES / "add" / "vulkan.json",
            {"buffers": {"x": {"file": "x.npy", "output": "y.npy"}}},
            {"buffers": {"y": {"file": "y.npy", "output": shared}}},
        ]
    )
    assert added["c"].tolist() == SUMS
    assert shared.tolist() == np.load("y.npy").tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(gpud.InvalidError, match="cannot keep"):
        cluster.map([{"buffers": {"x": {"data": np.ones(1), "keep": "x"}}}])


def an_error_stops_the_other_jobs(cluster):
    wait_until_both_work(cluster)
    before = daemons()
    with pytest.raises(gpud.InvalidError, match="timeout"):
        cluster.map([summing(1) | {"timeout": -1}, LONG_JOB, LONG_JOB])
    wait_until(lambda: len(daemons()) == 2 and not set(daemons().values()) & set(before.values()))


def survive(cluster, node, kill):
    """The node's daemon is frozen first, so that it is sure to hold jobs when the end comes."""
    wait_until_both_work(cluster)
    daemon = daemons()[node]

    def jobs():
        os.kill(daemon, signal.SIGSTOP)
        yield from map(summing, range(20))
        kill(daemon)
        with contextlib.suppress(ProcessLookupError):
            os.kill(daemon, signal.SIGCONT)
        yield from map(summing, range(20, 60))

    assert [result["total"] for result in cluster.map(jobs())] == [i * 50_000 for i in range(60)]


def survive_the_memory_monitor(cluster):
    """Really running out of memory would harm the machine, so only Ray's answer is staged."""
    wait_until_both_work(cluster)
    errors, get = [ray.exceptions.OutOfMemoryError("the actor was killed")], ray.get

    def get_or_fail(call):
        if errors:
            raise errors.pop()
        return get(call)

    with mock.patch.object(ray, "get", get_or_fail):
        assert cluster.map([summing(2)])[0]["total"] == 100_000 and not errors


def add_node(nodes, options):
    """Now and then Ray fails to start one, before gpud has any part in it."""
    try:
        return nodes.add_node(**options)
    except Exception as error:
        if "timed out during startup" not in str(error):
            raise
        return nodes.add_node(**options)


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must reach no network"
    nodes = ray.cluster_utils.Cluster()
    options = {"num_cpus": 0, "num_gpus": 1, "object_store_memory": 2**27}
    options |= {"node_ip_address": "127.0.0.1", "include_dashboard": False}
    os.environ["TEST_NODE"] = "head"
    nodes.add_node(**options)
    os.environ["TEST_NODE"] = "second"
    second = add_node(nodes, options)
    os.environ["RAY_ADDRESS"] = nodes.address

    the_manuals_example()
    print("passed: the manual", flush=True)
    with Cluster() as cluster:
        jobs_spread_and_come_in_order(cluster)
        print("passed: spreading", flush=True)
        files_and_arrays_stay_with_the_caller(cluster)
        print("passed: files", flush=True)

        survive(cluster, "head", lambda daemon: os.kill(daemon, signal.SIGKILL))
        print("passed: a dead daemon", flush=True)
        survive_the_memory_monitor(cluster)
        print("passed: the memory monitor", flush=True)
        an_error_stops_the_other_jobs(cluster)
        print("passed: an error", flush=True)

        survive(cluster, "second", lambda _: nodes.remove_node(second, allow_graceful=False))
        wait_until(lambda: list(daemons()) == ["head"])
        wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1)
        print("passed: a dead node", flush=True)
    wait_until(lambda: not daemons())
    print("passed: closing", flush=True)

    with Cluster(program="missing") as cluster, pytest.raises(gpud.NoDaemonError, match="missing"):
        cluster.map([summing(1)])
    print("passed: no daemon", flush=True)


if __name__ == "__main__":
    main()
