"""The 8-bit floats, against ml_dtypes, and the complex dtypes, against NumPy."""

import itertools
import json

import gpud
import numpy as np
import pytest
from support import SIZES, assert_same, copy_job

ml_dtypes = pytest.importorskip("ml_dtypes")

E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
C64, C128 = np.dtype("c8"), np.dtype("c16")
float8 = pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
complexes = pytest.mark.parametrize("dtype", [C64, C128], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflows are meant


def every_value(dtype):
    return np.arange(256, dtype="u1").view(dtype)


def complex_normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view("c16")[..., 0].astype(dtype)


def compile_source(gpu, target, sources):
    entry = "k" if target.api == "cuda" else "main"
    return gpu.kernel(source=sources[target.api], entry=entry, device=target.uuid)


def made(gpu, target, **buffer):
    return gpu.run(target.job(buffers={"x": buffer | {"output": True}}))["x"]


@float8
def test_numbers_round_as_in_ml_dtypes(gpu, any_target, dtype):
    values = np.unique(every_value(dtype).astype("f8"))
    values = values[np.isfinite(values)]
    ties = (values[1:] + values[:-1]) / 2
    near = [ties * (1 + step) for step in (0, 1e-6, -1e-6, 1e-12, -1e-12)]
    numbers = np.concatenate([values, *near, [-1e-30, 1e-300]])
    actual = made(gpu, any_target, dtype=dtype, data=numbers.tolist())
    assert_same(actual, numbers.astype(dtype).astype("f4"))


@float8
def test_every_value_comes_back(gpu, client, any_target, dtype):
    x, y = every_value(dtype), np.zeros(256, dtype)
    gpu.run(copy_job(any_target, x, y))
    assert_same(y, x)
    np.testing.assert_array_equal(gpu.run(copy_job(any_target, x))["x"], x.astype("f4"))
    with gpu.keep(x, **any_target.job()) as kept:
        kept[:2] = x[2:4]
        kept[2] = dtype.type(1.5)
        assert kept[:3].get().tolist() == [*x[2:4].tolist(), 1.5]
    buffer = {"dtype": dtype.name, "data": x[::5].astype("f8").tolist(), "output": True}
    printed = client.run(any_target.job(buffers={"x": buffer}))["buffers"]["x"]["data"]
    np.testing.assert_array_equal([float(number) for number in printed], buffer["data"])


@complexes
@pytest.mark.parametrize("size", SIZES)
def test_complex_arrays_of_any_layout(gpu, target, dtype, size):
    x = complex_normal((4, size // 4), dtype)
    for view in x, x.T, x[::-1, ::2], x.astype(dtype.newbyteorder()), x[1, 1, ...]:
        assert_same(gpu.run(copy_job(target, view))["x"], view)
        y = np.zeros((*view.shape, 2), view.dtype)[..., 0]
        gpu.run(copy_job(target, view, y))
        assert_same(y, view)


@complexes
@pytest.mark.parametrize("size", [3, 120_001])
def test_complex_fills(gpu, target, dtype, size):
    for value in 0.1 - 2j, 3j, np.complex64(1 + 1j), 7, 0j, 0.1 + 0.1j:
        actual = made(gpu, target, dtype=dtype, shape=[size], fill=value)
        assert_same(actual, np.full(size, value, dtype))


SCALE = {
    "cuda": """__global__ void k(float2 *y, const float2 *x, float2 a) {
        *y = {a.x * x->x - a.y * x->y, a.x * x->y + a.y * x->x};
    }""",
    "vulkan": """#version 450
    layout(binding = 0) buffer Y { vec2 y[]; };
    layout(binding = 1) readonly buffer X { vec2 x[]; };
    layout(push_constant) uniform Values { vec2 a; };
    void main() { y[0] = mat2(a.x, a.y, -a.y, a.x) * x[0]; }""",
}


def test_complex_arguments_change_from_call_to_call(gpu, target):
    scale = compile_source(gpu, target, SCALE)
    x = np.array([2 + 3j], C64)
    for a in 1j, 2 - 1j, np.complex64(3 + 4j), np.complex128(-1j), {"complex64": 2}:
        factor = 2 if isinstance(a, dict) else a
        assert scale(gpud.out_like(x), x, a, grid=1, block=1).tolist() == [factor * (2 + 3j)]


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [("f32", "f4"), ("FP16", "f2"), ("half", "f2"), ("double", "f8"), ("i32", "i4"), ("c64", "c8")],
)
def test_spellings(gpu, any_target, tmp_path, spelling, dtype):
    x = np.arange(3).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    assert_same(made(gpu, any_target, dtype=spelling, data=[0, 1, 2]), x)
    assert_same(made(gpu, any_target, dtype=spelling, data=x), x)
    assert_same(made(gpu, any_target, dtype=spelling, file=tmp_path / "x.npy"), x)
    assert gpud.out(3, spelling)["dtype"] == x.dtype.name


def test_u8_has_8_bits_in_a_job_and_8_bytes_as_a_numpy_dtype(gpu, any_target):
    assert made(gpu, any_target, dtype="u8", data=[1]).dtype == np.uint8
    assert gpud.out(1, "u8")["dtype"] == "uint64"


@pytest.mark.parametrize("dtype", [E4M3, E5M2, C64, C128], ids=str)
def test_files(gpu, any_target, tmp_path, dtype):
    x = complex_normal((5, 3), dtype) if dtype.kind == "c" else every_value(dtype)[:15]
    x = x.reshape(5, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    np.savez(tmp_path / "x.npz", x=x)
    paths = ["x.npy", "x.npz"]
    for name in ["y.npy", "y.npz"] + ["y.safetensors"] * (dtype != C128):
        gpu.run(copy_job(any_target, x, tmp_path / name))
        paths.append(name)
    if dtype.kind == "c":
        np.save(tmp_path / "swapped.npy", x.astype(dtype.newbyteorder()))
        paths.append("swapped.npy")
    for name in paths:
        y = np.zeros_like(x)
        gpu.run(copy_job(any_target, tmp_path / name, y))
        assert_same(y, x)
    assert_same(np.load(tmp_path / "y.npy").view(dtype), x)
    assert_same(np.load(tmp_path / "y.npz")["x"].view(dtype), x)


@float8
def test_a_table_of_8_bit_floats_reads_back(gpu, any_target, tmp_path, dtype):
    x, table = every_value(dtype).reshape(16, 16), tmp_path / "x.csv"
    gpu.run(copy_job(any_target, x, table))
    np.testing.assert_array_equal(made(gpu, any_target, file=table, dtype=dtype), x.astype("f4"))


def test_files_that_hold_no_complex_numbers(gpu, any_target, tmp_path):
    (tmp_path / "pairs.txt").write_text("1 2\n3 4\n")
    with pytest.raises(gpud.InvalidError, match="real numbers, not complex64"):
        made(gpu, any_target, file=tmp_path / "pairs.txt", dtype=C64)
    for name in "x.csv", "x.png", "x.safetensors":
        with pytest.raises(gpud.InvalidError, match="complex128"):
            gpu.run(copy_job(any_target, np.ones((2, 2), C128), tmp_path / name))
        assert not (tmp_path / name).exists()


def test_gpuctl_prints_complex_numbers(daemon, any_target, tmp_path):
    data = [{"re": 1.5, "im": -2}, 3, {"re": 0, "im": "NaN"}]
    job = any_target.job(buffers={"z": {"dtype": "complex64", "data": data, "output": True}})
    (tmp_path / "job.json").write_text(json.dumps(job))
    printed = daemon.gpuctl("submit", tmp_path / "job.json").stdout
    assert "z: complex64[3] = [1.5-2.0j, 3.0+0.0j, 0.0+NaNj]\n" in printed


@float8
def test_random_8_bit_floats_are_rounded_float32(gpu, target, dtype):
    values = every_value(dtype).astype("f4")
    for high in 2**-12, 0.03, 1, 448:
        keys = {"shape": [20_001], "random": {"seed": 1, "low": -high, "high": high}}
        allowed = values[(values >= -high) & (values < high)]
        wide = made(gpu, target, dtype="float32", **keys).clip(allowed.min(), allowed.max())
        np.testing.assert_array_equal(
            made(gpu, target, dtype=dtype, **keys), wide.astype(dtype).astype("f4")
        )


def test_normal_values_beyond_an_8_bit_float(gpu, target):
    keys = {"shape": [1000], "random": {"seed": 1, "std": 400}}
    wide = made(gpu, target, dtype="float32", **keys)
    assert_same(
        made(gpu, target, dtype=E4M3, **keys), wide.clip(-448, 448).astype(E4M3).astype("f4")
    )
    keys["random"]["std"] = 50_000
    wide = made(gpu, target, dtype="float32", **keys)
    assert_same(made(gpu, target, dtype=E5M2, **keys), wide.astype(E5M2).astype("f4"))
    with pytest.raises(gpud.InvalidError, match="has no value from"):
        made(gpu, target, dtype=E4M3, shape=[1], random={"seed": 1, "low": 450, "high": 460})


@complexes
def test_random_complex_numbers_are_pairs_of_floats(gpu, target, dtype):
    random = {"seed": 3, "low": -1, "high": 1}
    pairs = made(gpu, target, dtype=np.finfo(dtype).dtype, shape=[2002], random=random)
    assert_same(made(gpu, target, dtype=dtype, shape=[1001], random=random), pairs.view(dtype))


def compare(gpu, target, actual, expected, **keys):
    """The step's result or the error's data, either with the `count` of failures."""
    step = {"op": "compare", "args": ["a", "e"], **keys}
    try:
        return gpu.run(target.job(buffers={"a": actual, "e": expected}, steps=[step])).steps[0] | {
            "count": 0
        }
    except gpud.MismatchError as error:
        return error.data


def check_verdict(gpu, target, actual, expected, **keys):
    found = compare(gpu, target, actual, expected, **keys)
    a, e = (x.astype("c16" if x.dtype.kind == "c" else "f8") for x in (actual, expected))
    errors = np.where(np.isfinite(a) & np.isfinite(e), abs(a - e), np.inf)
    errors[(a == e) | (np.isnan(a) & np.isnan(e))] = 0
    fails = np.isinf(errors) | (errors > found["atol"] + found["rtol"] * abs(e))
    assert (found["count"], found.get("index", 0)) == (fails.sum(), fails.argmax())
    assert float(found["max_error"]) == pytest.approx(errors.max(), rel=5e-16, abs=5e-324)
    return found


@pytest.mark.parametrize(
    "dtypes",
    [(E4M3, E4M3), (E5M2, E5M2), (E4M3, E5M2), (E4M3, "f4"), ("f2", E4M3), (E5M2, "f8")],
    ids=str,
)
def test_every_pair_of_8_bit_floats_is_compared_as_float64(gpu, target, dtypes):
    a, e = (
        every_value(dtype)
        if dtype in (E4M3, E5M2)
        else every_value(E5M2).astype("f4").astype(dtype)
        for dtype in dtypes
    )
    actual, expected = np.repeat(a, 256)[:-3], np.tile(e, 256)[:-3]
    finite = np.isfinite(actual.astype("f4")) & np.isfinite(expected.astype("f4"))
    for keys in {}, {"rtol": 0}, {"rtol": 0.5, "atol": 0.01}, {"atol": 1e6}:
        check_verdict(gpu, target, actual, expected, **keys)
        check_verdict(gpu, target, actual[finite], expected[finite], **keys)


@float8
def test_8_bit_floats_may_be_one_step_off(gpu, target, dtype):
    exact = np.random.default_rng(0).normal(size=50_000).astype("f4")
    expected = exact.astype(dtype)
    stepped = (expected.view("u1") + 1).view(dtype)
    assert compare(gpu, target, expected, exact)["count"] == 0
    assert compare(gpu, target, stepped, expected)["count"] == 0
    zeroed = np.where(abs(exact) < 0.1, 0, exact)
    for wrong in exact * 0.6, zeroed:
        assert compare(gpu, target, wrong.astype(dtype), exact)["count"] > 0

    masked = np.array([448, np.nan] * 100).astype(dtype)
    ones = np.array([1, np.nan] * 100).astype(dtype)
    found = compare(gpu, target, masked, masked), compare(gpu, target, ones, ones)
    assert [one["atol"] / one["rtol"] for one in found] == [32, 1 / 8]


@pytest.mark.parametrize("dtypes", [(C64, C64), (C128, C128), (C64, C128)], ids=str)
def test_complex_numbers_are_compared_by_their_modulus(gpu, target, dtypes):
    scales = [1, 1e-42, 1e37] + [1e-310, 1e300] * (C64 not in dtypes)
    for length, scale in itertools.product([1003, 9001], scales):
        expected = complex_normal([length], C128) * scale
        actual = expected + complex_normal([length], C128, seed=1) * scale / 100
        for keys in {"rtol": 0.01, "atol": 0}, {"rtol": 0, "atol": scale / 50}, {"rtol": 100}:
            check_verdict(gpu, target, actual.astype(dtypes[0]), expected.astype(dtypes[1]), **keys)

    parts = [0, -0.0, 1, 1.00001, np.inf, -np.inf, np.nan]
    specials = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    actual, expected = np.repeat(specials, 49), np.tile(specials, 49)
    check_verdict(gpu, target, actual.astype(dtypes[0]), expected.astype(dtypes[1]))

    actual, expected = np.array([1, 4 + 6j], dtypes[0]), np.array([1, 1 + 2j], dtypes[1])
    found = compare(gpu, target, actual, expected)
    assert (found["actual"], found["expected"]) == ({"re": 4, "im": 6}, {"re": 1, "im": 2})
    assert (found["max_error"], found["rtol"]) == (5, 1e-4 if C64 in dtypes else 1e-9)


def test_the_default_tolerance_suits_a_fourier_transform(gpu, target):
    n = 256
    signals = np.random.default_rng(0).normal(5, size=(40, n))
    matrix = np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n)
    actual, expected = signals.astype(C64) @ matrix.astype(C64), np.fft.fft(signals)
    assert compare(gpu, target, actual, expected)["count"] == 0
    assert compare(gpu, target, actual.conj(), expected)["count"] > 0.9 * actual.size
    actual[3, 7] += 0.02j
    assert compare(gpu, target, actual, expected)["count"] == 1


# Copies n bytes from x + from to y + to.
COPY_BYTES = {
    "cuda": """__global__ void k(void *y, int to, const void *x, int from, int n) {
        memcpy((char *)y + to, (const char *)x + from, n);
    }""",
    "vulkan": """#version 450
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_shader_8bit_storage : require
    layout(buffer_reference) buffer Any { uint unused; };
    layout(buffer_reference) readonly buffer ConstAny { uint unused; };
    layout(buffer_reference, buffer_reference_align = 1) buffer Bytes { uint8_t at[]; };
    layout(push_constant) uniform Values { Any y; int to; ConstAny x; int from, n; };
    void main() {
        for (int i = 0; i < n; i++)
            Bytes(y).at[to + i] = Bytes(x).at[from + i];
    }""",
}


@pytest.mark.parametrize("dtype", [E4M3, E5M2, C64, C128], ids=str)
@pytest.mark.parametrize("length", [3, 40_001])
def test_guard_zones(gpu, target, dtype, length):
    def copy(y, to, x, start):
        compiled(gpud.into(y), to, x, start, dtype.itemsize, grid=1, block=1)
        return y

    compiled = compile_source(gpu, target, COPY_BYTES)
    x, nan = np.ones(length, dtype), np.array([np.nan], "f4").astype(dtype)
    found = copy(np.zeros(1, dtype), 0, x, x.nbytes)
    assert np.isnan(found.view(found.real.dtype)).all()
    # Neither what another zone holds nor a computed NaN passes for the zone's own bytes.
    for source, start in (x, x.nbytes), (nan, 0), (np.full(16, 0x7F, "u1"), 0):
        with pytest.raises(gpud.FaultError, match="past the end"):
            copy(np.zeros_like(x), x.nbytes, source, start)
