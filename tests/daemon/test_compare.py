"""`compare`: its verdict against NumPy's float64, and its default atol on right and wrong answers.

An array of floats is held as float64 here, with values that its dtype can hold.
"""

import itertools
import json
from dataclasses import dataclass

import numpy as np
import pytest
from harness import from_numpy, list_targets
from test_drivers import LAVAPIPE, with_quirks

RTOL = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-4, "float64": 1e-9}
FLOATS = list(RTOL)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
LARGEST = {"float16": 65504, "bfloat16": 3.38e38, "float32": 3.4e38, "float64": 1.7e308}
DENORMAL = {"float16": 2**-24, "bfloat16": 2**-133, "float32": 2**-149, "float64": 2**-1074}
# For one block, and for many with a ragged end.
LENGTHS = [1003, 70_001]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflows are meant


def rounded(values, dtype):
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype).astype("f8")
    bits = np.asarray(values).astype("f4").view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("f4").astype("f8")


def buffer(values, dtype):
    if dtype == "bfloat16":
        return from_numpy(rounded(values, dtype).astype("f4"), dtype)
    return from_numpy(np.asarray(values).astype(dtype))


@dataclass
class Comparer:
    client: object
    target: object

    def __call__(self, actual, expected, dtype="float32", expected_dtype=None, **keys):
        """The step's result or the error's data, either with the `count` of failures."""
        buffers = {"a": buffer(actual, dtype), "e": buffer(expected, expected_dtype or dtype)}
        steps = [{"op": "compare", "args": ["a", "e"], **keys}]
        reply = self.client.reply(self.client.submit(self.target.job(buffers=buffers, steps=steps)))
        if "result" in reply:
            return reply["result"]["steps"][0] | {"count": 0}
        assert reply["error"]["data"]["kind"] == "mismatch", reply["error"]
        return reply["error"]["data"]

    def atol(self, expected, dtype="float32", **keys):
        return self(expected, expected, dtype, **keys)["atol"]


@pytest.fixture
def compare(client, target):
    return Comparer(client, target)


def assert_verdict(found, errors, sizes):
    """For the tolerance that was reported."""
    fails = np.isinf(errors) | (errors > found["atol"] + found["rtol"] * sizes)
    assert found["count"] == fails.sum()
    assert found.get("index", 0) == fails.argmax()
    assert float(found["max_error"]) == errors.max()


def assert_float_verdict(found, actual, expected):
    errors = np.where(np.isfinite(actual) & np.isfinite(expected), abs(actual - expected), np.inf)
    errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    assert_verdict(found, errors, abs(expected))


def at_the_limit(rng, expected, dtype, rtol, atol):
    """Values within a rounding or two of the last that pass, on both sides."""
    limits = (atol + rtol * abs(expected)) * rng.choice([-1, 1], expected.size)
    step = {"float16": 2**-11, "bfloat16": 2**-8, "float32": 2**-24, "float64": 2**-53}[dtype]
    return rounded((expected + limits) * (1 + step * rng.integers(-2, 3, expected.size)), dtype)


def check_floats(compare, dtype, expected_dtype):
    rng = np.random.default_rng(1)
    low, high = np.log2(DENORMAL[expected_dtype]), np.log2(LARGEST[expected_dtype])
    ranges = [(low, high), (low, low + 30), (high - 4, high), (-3, 3)]
    tolerances = [(1e-3, 0), (0.25, 0.5), (0, 5 * DENORMAL[dtype]), (2.7, 1e-30), (1e-12, 1e-320)]
    for length, (least, most), (rtol, atol) in itertools.product(LENGTHS, ranges, tolerances):
        sizes = 2 ** rng.uniform(least, most, length)
        expected = rounded(
            sizes * rng.choice([-1, 0, 1], length, p=[0.5, 0.1, 0.4]), expected_dtype
        )
        actual = at_the_limit(rng, expected, dtype, rtol, atol)
        found = compare(actual, expected, dtype, expected_dtype, rtol=rtol, atol=atol)
        assert (found["rtol"], found["atol"]) == (rtol, atol)
        assert_float_verdict(found, actual, expected)


def check_special_values(compare, dtype, expected_dtype):
    def specials(dtype):
        sizes = np.array([0, DENORMAL[dtype], 1, LARGEST[dtype], np.inf, np.nan])
        return rounded(np.concatenate([sizes, -sizes]), dtype)

    actual, expected = (x.ravel() for x in np.meshgrid(specials(dtype), specials(expected_dtype)))
    for keys in {}, {"rtol": 0}, {"rtol": -0.0, "atol": -0.0}, {"rtol": 1e308, "atol": 1e308}:
        found = compare(actual, expected, dtype, expected_dtype, **keys)
        assert_float_verdict(found, actual, expected)


def check_largest_error(compare, dtype):
    rng = np.random.default_rng(2)
    for length, scale in itertools.product(LENGTHS, [1, 3000 * DENORMAL[dtype]]):
        for centre in 0, 0.01, 100:  # the nearer to zero, the more digits a difference has
            actual, expected = rounded((centre + rng.normal(size=(2, length)) ** 3) * scale, dtype)
            found = compare(actual, expected, dtype, atol=1e4)
            assert (found["count"], found["max_error"]) == (0, abs(actual - expected).max())


@pytest.mark.parametrize(("dtype", "expected_dtype"), [*itertools.product(FLOATS, FLOATS)])
def test_the_verdict_on_floats_is_that_of_float64_arithmetic(compare, dtype, expected_dtype):
    check_floats(compare, dtype, expected_dtype)
    check_special_values(compare, dtype, expected_dtype)


def check_every_device(daemon):
    client = daemon.connect()
    for target in list_targets(client.call("devices")):
        compare = Comparer(client, target)
        for dtypes in *zip(FLOATS, FLOATS, strict=True), ("float32", "float64"):
            check_floats(compare, *dtypes)
            check_special_values(compare, *dtypes)
            check_largest_error(compare, dtypes[0])


@pytest.mark.skipif(not LAVAPIPE, reason="needs lavapipe")
def test_it_is_the_same_on_a_device_without_float64(start_daemon):
    alone = {"VK_DRIVER_FILES": str(LAVAPIPE), "CUDA_VISIBLE_DEVICES": ""}
    check_every_device(start_daemon(env=alone | with_quirks("no_float64")))


def test_it_is_the_same_on_a_device_that_flushes_denormals(start_daemon, two_drivers):
    check_every_device(start_daemon(env=two_drivers))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_pass_reports_its_largest_error_exactly(compare, dtype):
    check_largest_error(compare, dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_verdict_on_integers(compare, dtype):
    rng = np.random.default_rng(3)
    limits = np.iinfo(dtype)
    for length in LENGTHS:
        expected = rng.integers(limits.min, limits.max, length, dtype, endpoint=True)
        near = expected + rng.integers(-3, 4, length).astype(dtype)
        for actual in expected, near, rng.permutation(expected):
            errors = abs(actual.astype(object) - expected.astype(object)).astype("f8")
            for keys in {}, {"atol": 2.5}, {"rtol": 0.5, "atol": 1}, {"rtol": 0.01}, {"atol": 1e30}:
                found = compare(actual, expected, dtype, **keys)
                assert_verdict(found, errors, abs(expected.astype("f8")))
                assert keys or (found["rtol"], found["atol"]) == (0, 0)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_no_element_is_missed_at_any_length(compare, dtype):
    for length in [*range(1, 35), *(2**n + more for n in range(12, 17) for more in (-1, 0, 1))]:
        assert compare(np.zeros(length), np.ones(length), dtype)["count"] == length
        assert compare(np.ones(length), np.ones(length), dtype)["max_error"] == 0


@pytest.mark.parametrize(("dtype", "expected_dtype"), [*itertools.permutations(FLOATS, 2)])
def test_two_dtypes_get_the_coarser_tolerance(compare, dtype, expected_dtype):
    exact = np.exp(np.random.default_rng(4).uniform(-20, 5, 2000))
    found = compare(exact, exact, dtype, expected_dtype)
    assert (found["count"], found["rtol"]) == (0, max(RTOL[dtype], RTOL[expected_dtype]))
    found = compare([1, -2.5], [1, 0.75], dtype, expected_dtype)
    assert (found["actual"], found["expected"], found["max_error"]) == (-2.5, 0.75, 3.25)


def dot_products(rng, dtype, count, length):
    """Added one term at a time, as a plain kernel does, and exactly."""
    terms = np.prod(rounded(rng.normal(size=(2, count, length)), dtype), axis=0)
    total = "f8" if dtype == "float64" else "f4"
    return terms.astype(total).cumsum(axis=1)[:, -1], terms.astype(np.longdouble).sum(axis=1)


def honest_answers(rng, dtype):
    """Yields a name, what a kernel would compute, and the exact values."""
    work = "f8" if dtype == "float64" else "f4"

    def both(function, values):
        values = rounded(values, dtype)
        return function(values.astype(work)), function(values.astype(np.longdouble))

    def normalize(x):
        return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)

    def edges(image):
        def blur(x):
            return x[:-2] + 2 * x[1:-1] + x[2:]

        return both(lambda x: blur(x[:, 2:]) - blur(x[:, :-2]), image)

    def probabilities(x):
        return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

    yield "a few long sums", *dot_products(rng, dtype, 50, 20_000)
    sums, exact = dot_products(rng, dtype, 10_000, 200)
    yield "many sums", sums, exact
    yield "rectified", np.maximum(sums - 25, 0), np.maximum(exact - 25, 0)
    for scale in LARGEST[dtype] / 128, 1e4 * DENORMAL[dtype], DENORMAL[dtype]:
        yield f"scaled by {scale}", sums.astype("f8") * scale, exact * scale
    for mask in -1e4, -LARGEST[dtype], -np.inf, np.nan, 0:
        is_masked = rng.random(sums.size) < 0.7
        yield f"masked by {mask}", *(np.where(is_masked, mask, x) for x in (sums, exact))
    yield "with one stray tiny value", *(np.append(x, 1e-20) for x in (sums, exact))
    yield "layer norm", *both(normalize, rng.normal(2, 3, (40, 768)))
    yield "softmax", *both(probabilities, rng.normal(0, 5, (20, 3000)))
    for length in 200, 50_000:
        tail = both(lambda x: x * (1 + np.tanh(x)) / 2, rng.normal(0, 4, length))
        yield f"a tail of {length} that cancels", *tail
    weights, values = probabilities(rng.normal(size=(100, 300))), rng.normal(size=(300, 96))
    yield "attention with rounded weights", rounded(weights, dtype) @ values, weights @ values

    # Many of these are zeros but for rounding.
    yield "edges of an 8-bit image", *edges(rng.integers(0, 256, (200, 200)) / 255)
    yield "edges of a smooth one", *edges(rng.integers(120, 128, (200, 200)) / 255)
    for period in 8, 48:
        angles = np.arange(4800) % period * (2 * np.pi / period)
        yield f"a tone of period {period}", np.cos(angles.astype(work)), np.cos(angles)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", FLOATS)
def test_honest_kernels_pass(compare, dtype, seed):
    for name, actual, exact in honest_answers(np.random.default_rng(seed), dtype):
        assert compare(actual, exact, dtype)["count"] == 0, name


def masks(rng, dtype, length):
    """Yields a name, and values that say nothing of the size of the others."""
    huge = min(1e9, LARGEST[dtype] / 2)
    yield "one value", np.full(length, -huge)
    yield "the lowest value", np.full(length, -LARGEST[dtype])
    yield "two values", rng.choice([-1e4, -LARGEST[dtype]], length)
    yield "added to scores", -1e4 + rng.normal(0, 30, length)
    yield "astride a power of two", -8192 + rng.normal(0, 30, length)
    yield "added several times", -1e4 * rng.integers(1, 7, length)
    yield "of both signs", huge * rng.uniform(0.5, 2, length) * rng.choice([-1, 1], length)
    yield "of every size", 2 ** rng.uniform(13, np.log2(LARGEST[dtype]), length)
    yield "not finite", rng.choice([np.inf, -np.inf, np.nan], length)
    yield "zeros", np.zeros(length)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("n_live", "n_masked"), [(2, 1), (1, 7), (3, 500), (1, 70_000), (40, 70_000), (5000, 5000)]
)
def test_no_mask_or_outlier_changes_the_default_atol(compare, dtype, n_live, n_masked):
    rng = np.random.default_rng(5)
    for scale in (1, 1e-3) if dtype == "float16" else (1, 1e-9, 1e-25):
        live = rounded(rng.normal(size=n_live) * scale, dtype)
        atol = compare.atol(live, dtype)
        n_nonzero = np.sum(abs(live) > atol + RTOL[dtype] * abs(live))
        assert n_nonzero >= 0.95 * n_live
        for name, mask in masks(rng, dtype, n_masked):
            order = rng.permutation(n_live + n_masked)
            actual, expected = (np.append(x, mask)[order] for x in (0 * live, live))
            found = compare(actual, expected, dtype)
            assert (found["count"], found.get("atol")) == (n_nonzero, atol), (name, scale)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("live", "mask"), [([1, 2], -200), ([1], -100), ([0.3], -30), ([0.01], 1)])
def test_a_small_mask_in_a_short_array_does_not_either(compare, dtype, live, mask):
    for n_masked in 7, 30:
        assert compare.atol(np.append(live, [mask] * n_masked), dtype) == compare.atol(live, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_mask_over_zeros_leaves_them_exact(compare, dtype):
    for name, mask in masks(np.random.default_rng(6), dtype, 70_000):
        assert compare.atol(np.append(mask, np.zeros(50)), dtype) == DENORMAL[dtype], name


@pytest.mark.parametrize("filler", [[1], [-1] * 5000, [1e-3, 0.5, 100], [-100, -1] * 9000])
def test_ordinary_numbers_are_outliers_to_tiny_ones(compare, filler):
    live = np.random.default_rng(7).normal(size=300) * 1e-10
    assert compare.atol(np.append(live, filler)) == compare.atol(live)


@pytest.mark.parametrize("dtype", FLOATS)
def test_values_that_keep_away_from_zero_get_no_more_than_rtol_again(compare, dtype):
    rng = np.random.default_rng(8)
    for length, scale in itertools.product([1, 3, *LENGTHS], [1e3 * DENORMAL[dtype], 1, 3e4]):
        for sizes in np.ones(length), rng.uniform(1, 2, length):
            expected = rounded(sizes * scale, dtype)
            assert compare(np.zeros(length), expected, dtype)["count"] == length
            assert compare.atol(expected, dtype) <= max(
                RTOL[dtype] * expected.max(), DENORMAL[dtype]
            )


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_default_atol_of_normal_values_is_near_rtol_times_their_deviation(compare, dtype):
    rng = np.random.default_rng(9)
    for length, deviation in itertools.product(LENGTHS, [0.01, 1, 5000]):
        values = rng.normal(0, deviation, length)
        assert 0.7 < compare.atol(values, dtype) / (RTOL[dtype] * deviation) < 1.7
        assert 0.7 < compare.atol(values, dtype, rtol=0.05) / (0.05 * deviation) < 1.7


def test_a_softmax_without_its_small_values_fails(compare):
    exact = np.exp(np.random.default_rng(10).normal(0, 4, 30_000))
    exact /= exact.sum()
    for dtype in "bfloat16", "float32":
        assert compare(exact * (exact > np.median(exact)), exact, dtype)["count"] > 10_000


def test_every_device_and_api_finds_the_same(client):
    targets = list_targets(client.call("devices"))
    if len(targets) < 2:
        pytest.skip("needs two devices or APIs")
    for dtype in FLOATS:
        for name, actual, exact in honest_answers(np.random.default_rng(11), dtype):
            first, *others = (Comparer(client, one)(actual, exact, dtype) for one in targets)
            assert all(other == first for other in others), (name, dtype)


def test_tune_does_not_rank_a_variant_that_computes_nothing(daemon, target, tmp_path):
    y, x = {"dtype": "float32", "data": [0, 0, -1e9]}, {"dtype": "float32", "data": [1, 2, 0]}
    job = target.axpy(y, x, 3, "${A}", params={"A": [0, 1]})
    job["buffers"]["e"] = {"dtype": "float32", "data": [1, 2, -1e9]}
    job["steps"] = [job["steps"][0] | {"time": {"runs": 3}}, {"op": "compare", "args": ["y", "e"]}]
    (tmp_path / "job.json").write_text(json.dumps(job))
    output = daemon.gpuctl("tune", tmp_path / "job.json", "--json")
    best, worst = map(json.loads, output.stdout.splitlines())
    assert best["params"] == {"A": 1} and "error" not in best
    assert (worst["params"], worst["error"]["data"]["kind"]) == ({"A": 0}, "mismatch")


def test_gpuctl_shows_a_pass(daemon, target, tmp_path):
    step = {"op": "compare", "args": ["a", "e"], "rtol": 0.5, "atol": 0.125}
    buffers = {"a": buffer([1.25], "float32"), "e": buffer([1], "float32")}
    job = target.job(buffers=buffers, steps=[{"repeat": 2, "steps": [step]}])
    (tmp_path / "job.json").write_text(json.dumps(job))
    shown = daemon.gpuctl("submit", tmp_path / "job.json").stdout
    assert "steps[0].steps[0]: passed; the largest error is 0.25 (rtol 0.5, atol 0.125)\n" in shown
