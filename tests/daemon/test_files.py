"""gpuctl reads what NumPy and Pillow wrote, and they read what it writes."""

import io
import json
import os
import pty
import resource
import struct
import subprocess
import zlib

import numpy as np
import pytest
from harness import BIN
from PIL import Image

RNG = np.random.default_rng(5)


@pytest.fixture
def copy(daemon, any_target, tmp_path):
    """Passes a file through the device. Gives the output's path, or else the error's message."""

    def run(source, output="out.npy", fails=False, **keys):
        job = any_target.job(buffers={"x": {"file": source, "output": output, **keys}})
        status, reply = daemon.run_file(tmp_path, job)
        assert status == (2 if fails else 0), reply
        assert not list(tmp_path.glob(".*"))
        return reply["message"] if fails else tmp_path / output

    return run


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype.str[1:]) == (expected.shape, expected.dtype.str[1:])
    assert np.array_equal(actual, expected)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def npy_of_shape(shape):
    header = str({"descr": "<f4", "fortran_order": False, "shape": shape})
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()


@pytest.mark.parametrize(
    "dtype",
    ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">i2", ">f4", ">f8"],
)
def test_npy_of_every_dtype(copy, tmp_path, dtype):
    array = (RNG.random((3, 5)) * 100).astype(dtype)
    np.save(tmp_path / "in.npy", array)
    assert_same(np.load(copy("in.npy")), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "array",
    [
        np.float32(2.5),
        np.zeros((0, 3), "i4"),
        RNG.random((301, 257)).T,
        RNG.random((5, 70, 1, 33)).astype(">f4", order="F"),
        np.ones((1,) * 32, "u1"),
    ],
    ids=["scalar", "empty", "transposed", "fortran-big-endian", "rank-32"],
)
def test_npy_of_every_version_and_order(copy, tmp_path, array, version):
    (tmp_path / "in.npy").write_bytes(npy_bytes(array, version))
    assert_same(np.load(copy("in.npy")), np.asarray(array))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (npy_bytes(np.arange(10))[:-1], "is truncated"),
        (npy_bytes(np.arange(10))[:40], "inside its header"),
        (npy_bytes(np.arange(10)) * 2, "more than one array"),
        (npy_bytes(np.array([{}], object)), "Python objects"),
        (npy_bytes(np.zeros(1, "i4,f4")), "structured"),
        (npy_bytes(np.zeros(1, "c8")), "complex"),
        (
            npy_of_shape((2**40, 2**40)),
            "overflows",
        ),
        (npy_of_shape((-1,)), "damaged"),
        (b"1,2,3\n", "not a .npy"),
        (b"", "not a .npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy(copy, tmp_path, data, words):
    (tmp_path / "in.npy").write_bytes(data)
    message = copy("in.npy", fails=True)
    assert "buffers.x.file" in message and "in.npy" in message and words in message
    assert not (tmp_path / "out.npy").exists()


def test_what_the_job_states_must_agree_with_the_file(copy, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((2, 3)))
    assert "holds float64" in copy("in.npy", dtype="float32", fails=True)
    assert "[2, 3]" in copy("in.npy", shape=[3, 2], fails=True)
    assert np.load(copy("in.npy", shape=[6])).shape == (6,)


def test_raw_bytes(copy, tmp_path):
    array = np.arange(6, dtype="i2")
    for name in ("in.bin", "in.csv"):
        (tmp_path / name).write_bytes(array.tobytes())
    assert_same(np.load(copy("in.bin", dtype="int16", shape=[2, 3])), array.reshape(2, 3))
    assert copy("in.bin", "out.bin", dtype="int16").read_bytes() == array.tobytes()
    assert "needs `dtype`" in copy("in.bin", fails=True)
    assert "12 bytes" in copy("in.bin", dtype="int64", fails=True)
    assert "declared with [5]" in copy("in.bin", dtype="int16", shape=[5], fails=True)
    assert "does not decode" in copy("in.csv", dtype="int16", fails=True)
    assert "not a file" in copy(".", dtype="int16", fails=True)


def pixels(*shape):
    return RNG.integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(
    ("mode", "read_as"),
    [("L", "L"), ("LA", "LA"), ("RGB", "RGB"), ("RGBA", "RGBA"), ("P", "RGB"), ("1", "L")],
)
def test_png_in_and_out(copy, tmp_path, mode, read_as):
    image = Image.fromarray(pixels(9, 13, 4))
    image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    image.save(tmp_path / "in.png")
    expected = np.asarray(image.convert(read_as))
    assert_same(np.load(copy("in.png")), expected.reshape(9, 13, -1))
    assert_same(np.asarray(Image.open(copy("in.png", "out.png"))), expected)


def test_png_with_a_transparent_palette(copy, tmp_path):
    Image.fromarray(pixels(8, 8, 4)).quantize(16).save(tmp_path / "in.png")
    assert_same(
        np.load(copy("in.png")), np.asarray(Image.open(tmp_path / "in.png").convert("RGBA"))
    )


def test_png_of_16_bits_keeps_its_values(copy, tmp_path):
    grey = RNG.integers(0, 65536, (5, 7), np.uint16)
    Image.fromarray(grey).save(tmp_path / "in.png")
    assert_same(np.load(copy("in.png")), grey[..., None])
    assert np.array_equal(Image.open(copy("in.png", "out.png")), grey)
    assert np.allclose(np.load(copy("in.png", dtype="float32"))[..., 0], grey / 65535)


def test_interlaced_png_with_a_gamma(copy, tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    image = pixels(11, 9, 3)
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = b"".join(b"\0" + row.tobytes() for y, x, dy, dx in passes for row in image[y::dy, x::dx])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 9, 11, 8, 2, 0, 0, 1))
    body = chunk(b"gAMA", struct.pack(">I", 100000)) + chunk(b"IDAT", zlib.compress(rows))
    (tmp_path / "in.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))
    assert_same(np.asarray(Image.open(tmp_path / "in.png")), image)
    assert_same(np.load(copy("in.png")), image)


def test_channels_pad_and_floats_scale_both_ways(copy, tmp_path):
    image = pixels(16, 16, 3)
    Image.fromarray(image).save(tmp_path / "in.png")
    padded = np.dstack([image, np.full((16, 16), 255, np.uint8)])
    keys = {"dtype": "float32", "channels": 4}
    assert_same(np.load(copy("in.png", **keys)), (padded / 255).astype("f4"))
    assert_same(np.asarray(Image.open(copy("in.png", "out.png", **keys))), padded)
    assert "has colour" in copy("in.png", channels=1, fails=True)


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False)])
def test_jpeg_in_and_out(copy, tmp_path, mode, progressive):
    smooth = Image.fromarray(pixels(4, 4, 3)).resize((67, 45), Image.BICUBIC).convert(mode)
    smooth.save(tmp_path / "in.JPG", "JPEG", progressive=progressive)
    expected = np.asarray(Image.open(tmp_path / "in.JPG")).astype(int)
    assert abs(np.load(copy("in.JPG")).squeeze() - expected).max() <= 2
    assert abs(np.asarray(Image.open(copy("in.JPG", "out.jpg"))) - expected).mean() < 2


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
def test_a_truncated_image(copy, tmp_path, name):
    Image.fromarray(pixels(64, 64, 3)).save(tmp_path / name)
    os.truncate(tmp_path / name, 1500)
    assert "is damaged" in copy(name, fails=True)


def test_a_job_may_replace_its_input_and_a_failed_one_leaves_it(daemon, target, tmp_path):
    np.save(tmp_path / "real.npy", np.float32([1, 2, 3, 4]))
    (tmp_path / "real.npy").chmod(0o640)
    (tmp_path / "x.npy").symlink_to("real.npy")
    job = target.axpy({"file": "x.npy", "output": "x.npy"}, {"file": "x.npy"}, 4)
    status, result = daemon.run_file(tmp_path, job)
    assert (status, result["buffers"]["y"]["file"]) == (0, str(tmp_path / "x.npy"))
    assert np.load(tmp_path / "real.npy").tolist() == [2, 4, 6, 8]
    assert (tmp_path / "real.npy").stat().st_mode & 0o777 == 0o640

    before = (tmp_path / "x.npy").read_bytes()
    crash = target.crash()
    crash["buffers"] |= job["buffers"]
    assert daemon.run_file(tmp_path, crash)[0] == 4
    job["buffers"]["x"]["output"] = "not-an-image.png"
    assert daemon.run_file(tmp_path, job)[0] == 2
    assert (tmp_path / "x.npy").read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["job.json", "real.npy", "x.npy"]


def test_an_output_that_cannot_be_made(copy, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros(1))
    os.mkfifo(tmp_path / "pipe")
    assert "No such file" in copy("in.npy", "missing/out.npy", fails=True)
    assert "not a file" in copy("in.npy", "pipe", fails=True)


def test_a_file_that_cannot_grow_leaves_the_old_one(any_target, tmp_path):
    """A limit on the size of files stands in for a full disk, which would need a mount."""
    (tmp_path / "out.npy").write_text("old")
    job = any_target.job(buffers={"x": {"dtype": "uint8", "shape": [2**26], "output": "out.npy"}})
    (tmp_path / "job.json").write_text(json.dumps(job))
    output = subprocess.run(
        [BIN / "gpuctl", "--private", "submit", tmp_path / "job.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**25, 2**25)),
        capture_output=True,
        text=True,
    )
    assert output.returncode == 2 and "cannot write the file: File too large" in output.stderr
    assert (tmp_path / "out.npy").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["job.json", "out.npy"]


def test_jobs_of_one_command_hand_files_on(daemon, any_target, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 1, 1, 1]))
    double = any_target.axpy({"file": "x.npy", "output": "./x.npy"}, {"file": "x.npy"}, 4)
    (tmp_path / "double.json").write_text(json.dumps(double))
    (tmp_path / "bad.json").write_text(json.dumps(double | {"timeout": -1}))
    output = daemon.gpuctl(
        "--json", "submit", *["double.json"] * 5, "bad.json", "double.json", cwd=tmp_path
    )
    assert np.load(tmp_path / "x.npy").tolist() == [32] * 4
    assert json.loads(output.stdout.splitlines()[-1])["error"]["data"]["kind"] == "lost"


def test_a_terminal_is_told_of_progress(daemon, client, any_target, tmp_path):
    def await_text(text):
        seen = b""
        while text not in seen:
            seen += os.read(terminal, 1000)

    np.save(tmp_path / "x.npy", np.zeros(2**18, "f4"))
    job = any_target.spin(20)
    job["buffers"]["x"] = {"file": "x.npy"}
    (tmp_path / "job.json").write_text(json.dumps(job))
    ahead = client.submit(any_target.spin(20))
    client.wait_for_states("running")
    terminal, line = pty.openpty()
    command = [BIN / "gpuctl", "--socket", daemon.path, "submit", tmp_path / "job.json"]
    with subprocess.Popen(command, stderr=line) as process:
        os.close(line)
        await_text(b"queued, with 1 ahead")
        client.call("cancel", {"request": ahead})
        await_text(b"running, 1 MiB of 1 MiB moved")
        process.terminate()
    os.close(terminal)
