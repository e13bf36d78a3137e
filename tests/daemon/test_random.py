import numpy as np
import pytest
from harness import to_numpy

MASK = np.uint64(0xFFFFFFFF)


def philox(count, seed):
    """The first two words of Philox4x32-10 for the counters 0 to count."""
    x = [np.arange(count, dtype=np.uint64)] + [np.zeros(count, np.uint64)] * 3
    key = [seed & 0xFFFFFFFF, seed >> 32]
    for _ in range(10):
        first, second = x[0] * np.uint64(0xD2511F53), x[2] * np.uint64(0xCD9E8D57)
        x = [
            second >> np.uint64(32) ^ x[1] ^ np.uint64(key[0]),
            second & MASK,
            first >> np.uint64(32) ^ x[3] ^ np.uint64(key[1]),
            first & MASK,
        ]
        key = [(key[0] + 0x9E3779B9) & 0xFFFFFFFF, (key[1] + 0xBB67AE85) & 0xFFFFFFFF]
    return x[0], x[1]


def draw(client, target, dtype, count, **random):
    buffer = {"dtype": dtype, "shape": [count], "random": random, "output": {"base64": True}}
    return to_numpy(client.run(target.job(buffers={"x": buffer}))["buffers"]["x"])


def test_the_reference_gives_philoxs_known_answer():
    assert [int(word[0]) for word in philox(1, 0)] == [0x6627E8D5, 0xE169C58D]


def test_uniform_floats_are_the_same_on_every_device(client, target):
    seed = 2**40 + 7
    low, high = philox(50_001, seed)
    single = np.float32(-2.5) + np.float32(3.6) * ((low >> np.uint64(8)) * 2.0**-24).astype(
        np.float32
    )
    double = -2.5 + (1.1 + 2.5) * (((high << np.uint64(32) | low) >> np.uint64(11)) * 2.0**-53)
    for dtype, expected in (
        ("float32", single),
        ("float64", double),
        ("float16", single.astype("f2")),
    ):
        actual = draw(client, target, dtype, 50_001, seed=seed, low=-2.5, high=1.1)
        assert np.array_equal(actual, expected), dtype


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("bool", 0, 2),
        ("int8", -128, 128),
        ("uint16", 5, 9),
        ("int32", -7, 10**9),
        ("uint64", 0, 2**64),
    ],
)
def test_integers_are_the_same_on_every_device(client, target, dtype, low, high):
    words = zip(*philox(1001, 3), strict=True)
    expected = [low + ((int(b) << 32 | int(a)) * (high - low) >> 64) for a, b in words]
    assert draw(client, target, dtype, 1001, seed=3, low=low, high=high).tolist() == expected


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_high_is_excluded_even_where_rounding_would_reach_it(client, target, dtype):
    values = draw(client, target, dtype, 100_000, seed=1, low=0.1, high=1).astype(np.float64)
    assert values.min() >= 0.1 and 0.99 < values.max() < 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_values(client, target, dtype):
    z = (draw(client, target, dtype, 400_000, seed=2, mean=10, std=3) - 10) / 3
    assert abs(z.mean()) < 0.01 and abs(z.std() - 1) < 0.01
    assert abs((abs(z) > 2).mean() - 0.0455) < 0.002


@pytest.mark.parametrize(
    ("dtype", "random"),
    [
        ("float32", {}),
        ("float32", {"seed": 1, "low": 1, "high": 1}),
        ("float32", {"seed": 1, "low": 0, "std": 1}),
        ("float32", {"seed": 1, "std": -1}),
        ("float16", {"seed": 1, "high": 1e6}),
        ("uint8", {"seed": 1, "high": 257}),
        ("int32", {"seed": 1, "high": 2.5}),
        ("int32", {"seed": 1, "mean": 0}),
    ],
)
def test_bad_settings(client, any_target, dtype, random):
    error = client.fail(
        any_target.job(buffers={"x": {"dtype": dtype, "shape": [1], "random": random}})
    )
    assert (error["kind"], error["path"]) == ("invalid", "buffers.x.random")
