"""Every op against a plain float64 reference, on seeded random shapes."""

import json

import numpy as np
import pytest
from harness import from_numpy, to_numpy
from PIL import Image

DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
EPSILON = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-21, "float64": 2**-48}

# One for each way of dividing the work, and the edges between them.
SHAPES = [
    (1,),
    (5,),
    (100_003,),
    (300_000,),
    (999, 1),
    (4000, 3),
    (3000, 8),
    (700, 127),
    (64, 1024),
    (9, 20_001),
    (20_001, 9),
    (8, 30_000),
    (3, 1001, 3),
    (300, 4, 6),
    (5, 300, 257),
    (2, 2100, 64),
    (2, 3, 5, 7),
]


def op_job(target, op, *arrays, dtype=None, **keys):
    buffers = {f"x{i}": from_numpy(array, dtype) for i, array in enumerate(arrays)}
    step = {"op": op, "args": list(buffers), "out": "y", **keys}
    return target.job(buffers=buffers | {"y": {"output": {"base64": True}}}, steps=[step])


def output(result):
    return to_numpy(result["buffers"]["y"])


def random_array(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.01
    if "int" in dtype:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape) + 0.1
    if dtype == "bfloat16":
        return (values.astype("f4").view("u4") & 0xFFFF0000).view("f4")
    return values.astype(dtype)


def check_reduction(actual, op, x, dtype, axis, keepdims):
    expected = np.asarray(getattr(np, op)(x, axis=axis, keepdims=keepdims))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if op not in ("sum", "mean") or expected.dtype.kind != "f":
        assert np.array_equal(actual, expected, equal_nan=True)
        return
    exact, scale = (
        getattr(np, op)(v, axis=axis, keepdims=keepdims)
        for v in (x.astype("f8"), abs(x.astype("f8")))
    )
    rounding = EPSILON.get(dtype, 2**-48) * abs(exact) + np.finfo(expected.dtype).smallest_subnormal
    summing = (2**-21 if x.dtype.kind == "f" and dtype != "float64" else 2**-46) * scale
    assert (abs(actual - exact) <= rounding + summing).all()


@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "argmax", "argmin"])
def test_reductions(client, target, op):
    rng = np.random.default_rng(list(op.encode()))
    cases = []
    for shape, dtype in zip(
        SHAPES + SHAPES[:9], rng.permutation(DTYPES + DTYPES).tolist(), strict=True
    ):
        if len(cases) >= len(SHAPES):
            shape = tuple(rng.integers(1, 60, rng.integers(1, 4)).tolist())
        x = random_array(rng, shape, dtype)
        if x.dtype.kind == "f" and op not in ("sum", "mean"):
            x.flat[rng.integers(0, x.size, rng.integers(0, 3))] = np.nan
        axis = None if rng.random() < 0.1 else int(rng.integers(-len(shape), len(shape)))
        keepdims = bool(rng.integers(2))
        request = client.submit(op_job(target, op, x, dtype=dtype, axis=axis, keepdims=keepdims))
        cases.append((request, x, dtype, axis, keepdims))
    for request, x, dtype, axis, keepdims in cases:
        print(x.shape, dtype, axis)
        check_reduction(output(client.result(request)), op, x, dtype, axis, keepdims)


@pytest.mark.parametrize("op", ["sum", "argmax"])
def test_every_axis_of_every_shape_gives_the_same_result_twice(client, target, op):
    rng = np.random.default_rng(2)
    arrays = [
        random_array(rng, shape, "float32").round(1 if op == "argmax" else 9) for shape in SHAPES
    ]
    cases = [(x, axis) for x in arrays for axis in range(x.ndim)]
    requests = [
        [client.submit(op_job(target, op, x, axis=axis)) for _ in range(2)] for x, axis in cases
    ]
    for (x, axis), pair in zip(cases, requests, strict=True):
        print(x.shape, axis)
        first, second = (output(client.result(request)) for request in pair)
        assert first.tobytes() == second.tobytes()
        check_reduction(first, op, x, "float32", axis, False)


MATMULS = [
    ((1, 1), (1, 1)),
    ((5,), (5,)),
    ((7,), (3, 7, 2)),
    ((33, 17), (17,)),
    ((130, 64), (64, 260)),
    ((257, 129), (129, 131)),
    ((3, 5000), (5000, 4)),
    ((2, 70_000), (70_000, 3)),
    ((2, 48), (48, 3000)),
    ((3000, 20), (20, 3)),
    ((1500, 32), (32, 1400)),
    ((900, 16), (16, 1100)),
    ((500, 32), (32, 1000)),
    ((4, 9, 6), (4, 6, 5)),
    ((2, 3, 9, 6), (6, 5)),
    ((2, 1, 3, 1024), (5, 1024, 4)),
    ((0, 3, 2), (2, 2)),
]


@pytest.mark.parametrize("dtype", EPSILON)
def test_matmul(client, target, dtype):
    if target.api == "vulkan" and dtype != "float32":
        assert (
            client.fail(op_job(target, "matmul", *[np.ones((1, 1), "f2")] * 2))["kind"]
            == "unsupported"
        )
        return
    rng = np.random.default_rng(3)
    pairs = [[random_array(rng, shape, dtype) for shape in shapes] for shapes in MATMULS]
    requests = [client.submit(op_job(target, "matmul", *pair, dtype=dtype)) for pair in pairs]
    for request, pair in zip(requests, pairs, strict=True):
        a, b = (x.astype("f8") for x in pair)
        actual, exact = output(client.result(request)), a @ b
        summing = (2**-46 if dtype == "float64" else 2**-19) * (abs(a) @ abs(b))
        assert actual.shape == exact.shape
        assert (abs(actual - exact) <= EPSILON[dtype] * abs(exact) + summing + 1e-7).all(), (
            a.shape,
            b.shape,
        )


def halve(image):
    """Area-weighted along the first axis: each result is the mean of an equal stretch."""
    old, new = len(image), max(len(image) // 2, 1)
    edges = np.arange(new + 1) * old / new
    covered = np.minimum(edges[1:, None], np.arange(1, old + 1)) - np.maximum(
        edges[:-1, None], np.arange(old)
    )
    return np.tensordot(covered.clip(0) * new / old, image, 1)


def mip_chain(image, srgb):
    full = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    colors = 1 if image.shape[2] < 3 else 3

    def alpha(level):
        return level[..., colors:] if level.shape[2] > colors else np.ones_like(level[..., :1])

    level = image.astype("f8") / full
    if srgb:
        c = level[..., :colors]
        c[:] = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)
    weighted = level[..., :colors] * alpha(level)
    while level.shape[:2] != (1, 1):
        level, weighted = (halve(halve(x).swapaxes(0, 1)).swapaxes(0, 1) for x in (level, weighted))
        shown = level.copy()
        if srgb:
            c = np.divide(weighted, alpha(level), shown[..., :colors], where=alpha(level) > 0)
            shown[..., :colors] = np.where(
                c <= 0.0031308, c * 12.92, 1.055 * c ** (1 / 2.4) - 0.055
            )
        yield shown * full


def check_levels(result, image, srgb):
    tolerance = {"uint8": 0.502, "uint16": 0.8, "float32": 1e-5}[image.dtype.name]
    for level, exact in zip(result["steps"][0]["levels"], mip_chain(image, srgb), strict=True):
        actual = output(result)[level["offset"] :][: exact.size].reshape(level["shape"])
        assert (abs(actual - exact) <= tolerance).all(), (image.shape, image.dtype, exact.shape)


def test_mipmap(client, target):
    rng = np.random.default_rng(4)
    sizes = [
        (1, 300),
        (301, 1),
        (64, 64),
        (256, 512),
        (255, 511),
        (66, 130),
        (67, 262),
        (700, 129),
        (3, 4099),
    ]
    sizes += [tuple(rng.integers(2, 400, 2).tolist()) for _ in range(15)]
    cases = []
    for i, size in enumerate(sizes):
        shape, dtype, srgb = (*size, i % 4 + 1), ("uint8", "uint16", "float32")[i % 3], i < 12
        image = rng.random(shape, "f4") if dtype == "float32" else random_array(rng, shape, dtype)
        cases.append(
            (
                client.submit(op_job(target, "mipmap", image, color="srgb" if srgb else "raw")),
                image,
                srgb,
            )
        )
    for request, image, srgb in cases:
        check_levels(client.result(request), image, srgb)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_transparent_pixels_keep_their_colour(client, target, dtype, channels):
    rng = np.random.default_rng(5)
    for size in ((2, 2), (1, 7), (256, 256), (131, 263)):
        shape = (*size, channels)
        image = rng.random(shape, "f4") if dtype == "float32" else random_array(rng, shape, dtype)
        # First only a corner shows, with holes in it, and then nothing.
        corner = np.zeros(size, bool)
        corner[: size[0] // 3, : size[1] // 3] = True
        for shows in (corner & (rng.random(size) < 0.3), False):
            image[..., -1] *= shows
            check_levels(client.run(op_job(target, "mipmap", image, color="srgb")), image, True)


def test_transparent_red_stays_red(client, target):
    image = np.full((2, 2, 4), (255, 0, 0, 0), "u1")
    assert output(client.run(op_job(target, "mipmap", image))).tolist() == [255, 0, 0, 0]


def test_a_longer_step_is_timed_as_longer(client, target):
    job = target.spin(0)
    timed = job["steps"][0] | {"time": {"runs": 5, "warmup": 1}}
    job["steps"] = [timed | {"args": ["o", rounds]} for rounds in (1, 60_000)]
    short, long = (step["time_us"] for step in client.run(job)["steps"])
    assert 0 < short["min"] <= short["median"] <= short["max"]
    assert short["min"] < long["min"]


def test_reduce_and_matmul_commands(daemon, any_target, tmp_path):
    x = np.arange(6, dtype="f4").reshape(2, 3)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "t.npy", x.T)
    assert (
        "result: int64[2] = [2, 2]"
        in daemon.gpuctl("reduce", "argmax", "x.npy", "--axis", -1, cwd=tmp_path).stdout
    )
    assert daemon.gpuctl("matmul", "x.npy", "t.npy", "-o", "y.npy", cwd=tmp_path).returncode == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), x @ x.T)
    for arguments in (
        ["reduce", "matmul", "x.npy"],
        ["reduce", "sum", "x.npy", "--axis", "x"],
        ["matmul", "x.npy", "x.npy"],
    ):
        assert daemon.gpuctl(*arguments, cwd=tmp_path).returncode == 2


def test_mipmap_command(daemon, any_target, tmp_path):
    image = np.random.default_rng(6).integers(0, 256, (6, 9, 3), np.uint8)
    names = [f"{i}.png" for i in range(8)] + ["photo.jpg"]
    for name in names:
        Image.fromarray(image).save(tmp_path / name)
    run = daemon.gpuctl("--json", "mipmap", "missing.png", *names, "-o", "out/levels", cwd=tmp_path)
    failure, *lines = map(json.loads, run.stdout.splitlines())
    assert run.returncode == 2 and "missing.png" in failure["error"]["message"]
    assert [(line["image"], line["width"], line["height"]) for line in lines] == [
        (name, 9, 6) for name in names
    ]
    assert set(lines[0]["times_us"]) == {"read", "process", "write"}
    for size, exact in zip(("4x3", "2x1", "1x1"), mip_chain(image, True), strict=True):
        assert (
            abs(np.asarray(Image.open(tmp_path / f"out/levels/mip_{size}_7.png")) - exact).max()
            < 0.502
        )
    assert Image.open(tmp_path / "out/levels/mip_4x3_photo.jpg").format == "JPEG"
    assert "9x6" in daemon.gpuctl("mipmap", "0.png", "--raw", "-o", "out", cwd=tmp_path).stdout
    assert (
        "one name" in daemon.gpuctl("mipmap", "0.png", "./0.png", "-o", "out", cwd=tmp_path).stderr
    )


@pytest.mark.parametrize(("shape", "axis"), [((4,), 0), ((3, 4096), 1), ((4096, 3), 0)])
def test_any_byte_but_zero_is_true(client, target, shape, axis):
    mask = np.resize(np.array([2, 0, 255, 1, 0], "u1"), shape)
    for op in ("sum", "argmax"):
        buffers = {"x": from_numpy(mask, "bool"), "y": {"output": {"base64": True}}}
        step = {"op": op, "args": ["x"], "out": "y", "axis": axis}
        result = to_numpy(client.run(target.job(buffers=buffers, steps=[step]))["buffers"]["y"])
        assert np.array_equal(result, getattr(mask != 0, op)(axis))
