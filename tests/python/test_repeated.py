"""From its third run on, a job takes the quickest way, which must change nothing but its time."""

import gpud
import numpy as np
import pytest
from harness import KERNELS
from support import assert_same, copy_job, kernel

N_RUNS = 5
# Around each limit of a route, of a move's block, and of a move.
BYTES = [1, 15, 4096, 4097, 8191, 32769, 100_003, 2**24, 2**24 + 1]


def code(target, name):
    entry = {"entry": "k"} if target.api == "cuda" else {}
    return {"source": (KERNELS / f"{name}.{target.extension}").read_text(), **entry}


def poke(buffer, index):
    return {"kernel": "poke", "args": [buffer, index], "grid": 1, "block": 1}


def test_sizes_and_values_that_change(axpy):
    chance = np.random.default_rng(1)
    for n in chance.integers(1, [3000, 3000, 100_000] * 10).tolist() * 2:
        x, y = chance.integers(0, 99, (2, n)).astype("f4")
        expected = y + n % 7 * x
        assert_same(axpy(gpud.out_like(x), x, n, n % 7), n % 7 * x)
        assert axpy(gpud.inout(y), x, n, n % 7) is y
        assert_same(y, expected)


@pytest.mark.parametrize("size", BYTES)
@pytest.mark.parametrize("n_steps", [1, 3, 9])
def test_bytes_of_any_length_beside_several_steps(gpu, target, size, n_steps):
    chance = np.random.default_rng(size)
    for run in range(N_RUNS):
        data = chance.integers(0, 256, size, "u1")
        buffers = {
            "data": {"data": data, "output": True},
            "filled": {"dtype": "uint8", "shape": [size], "fill": 7, "output": True},
            "x": {"data": np.full(2000, run, "f4"), "output": True},
        }
        steps = [poke("x", 0)] * n_steps
        job = target.job(kernels={"poke": code(target, "poke")}, buffers=buffers, steps=steps)
        result = gpu.run(job)
        assert_same(result["data"], data)
        assert_same(result["filled"], np.full(size, 7, "u1"))
        assert result["x"].tolist() == [run + n_steps] + [run] * 1999


def test_more_buffers_than_one_launch_moves(gpu, target):
    for run in range(N_RUNS):
        arrays = {f"x{i}": np.full(1500 + i, run + i, "f4") for i in range(40)}
        buffers = {name: {"data": array, "output": True} for name, array in arrays.items()}
        kernels = {"poke": code(target, "poke")}
        result = gpu.run(target.job(kernels=kernels, buffers=buffers, steps=[poke("x39", 1)]))
        arrays["x39"][1] += 1
        assert all(np.array_equal(result[name], array) for name, array in arrays.items())


@pytest.mark.parametrize("n", [5, 5000])
@pytest.mark.parametrize("index", [-1, 2**30])
def test_a_late_overrun_fails_and_leaves_the_array_alone(gpu, target, n, index):
    if target.api != "cuda":
        pytest.skip("a shader's access to a bound buffer stays within it")
    add_one, x = kernel(gpu, target, "poke"), np.zeros(n, "f4")
    for _ in range(N_RUNS):
        add_one(gpud.inout(x), 1, grid=1, block=1)
    with pytest.raises(gpud.Error) as caught:
        add_one(gpud.inout(x), index, grid=1, block=1)
    assert caught.value.kind == "fault"
    add_one(gpud.inout(x), 1, grid=1, block=1)
    assert x.tolist() == [0, N_RUNS + 1] + [0] * (n - 2)


def test_jobs_in_flight_keep_their_own_outputs(gpu, target):
    arrays = [np.full(5000, i, "f4") for i in range(200)]
    results = gpu.map([copy_job(target, x) for x in arrays], progress=False)
    assert all(np.array_equal(result["x"], x) for result, x in zip(results, arrays, strict=True))
