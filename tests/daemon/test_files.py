"""gpuctl reads what NumPy and Pillow wrote, and they read what it writes."""

import gzip
import io
import json
import os
import pty
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import png
import pytest
from harness import BIN
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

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
        (npy_bytes(np.zeros(1, "c32")), "c32, is not one of"),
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


def zip_bytes(members, **options):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", **options) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, *offsets):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def load_safetensors(path):
    """Also holds the file to the format's rules: no gaps, and each array aligned."""
    data = path.read_bytes()
    at = start = 8 + struct.unpack_from("<Q", data)[0]
    arrays = {}
    for key, found in json.loads(data[8:start]).items():
        name = found["dtype"]
        dtype = np.dtype("?" if name == "BOOL" else f"{name[0].lower()}{int(name[1:]) // 8}")
        first, end = (start + offset for offset in found["data_offsets"])
        assert first == at and first % dtype.itemsize == 0
        arrays[key] = np.frombuffer(data[first:end], dtype).reshape(found["shape"])
        at = end
    assert at == len(data)
    return arrays


def load_archive(path):
    return dict(np.load(path)) if path.suffix == ".npz" else load_safetensors(path)


ARRAYS = {
    "mask": np.array([True, False, True]),
    "layer.0/é": RNG.random((70, 90)).astype("f4"),
    "scalar": np.array(-7),
    "empty": np.zeros((0, 3), "f2"),
    "fortran": RNG.random((40, 3)).astype(">f8").T,
}
NPZ = zip_bytes({"a.npy": npy_bytes(np.arange(99)), "b.npy": npy_bytes(np.arange(2))})
PAIR = {"__metadata__": {"by": "me"}, "a": entry("U8", [1], 4, 5), "b": entry("BF16", [2], 0, 4)}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_key(copy, tmp_path, save):
    save(tmp_path / "in.npz", **ARRAYS)
    for key, array in ARRAYS.items():
        assert_same(np.load(copy("in.npz", key=key)), array)
    assert 'needs `key`: "mask", "layer.0/é"' in copy("in.npz", fails=True)
    assert 'did you mean "scalar"' in copy("in.npz", key="scaler", fails=True)
    assert "holds int64" in copy("in.npz", key="scalar", dtype="int32", fails=True)
    save(tmp_path / "in.npz", np.arange(3))
    assert np.load(copy("in.npz")).tolist() == [0, 1, 2]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_in_the_form_for_over_4_gib(copy, tmp_path, monkeypatch, save):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 200)
    save(tmp_path / "in.npz", **ARRAYS)
    for key, array in ARRAYS.items():
        assert_same(np.load(copy("in.npz", key=key)), array)


def test_safetensors_by_key(copy, tmp_path):
    (tmp_path / "in.safetensors").write_bytes(safetensors_bytes(PAIR, b"\x80\x3f\x00\xc0\x07"))
    assert np.load(copy("in.safetensors", key="a")).tolist() == [7]
    assert copy("in.safetensors", "out.txt", key="b").read_text() == "1.0\n-2.0\n"
    assert 'needs `key`: "a", "b"' in copy("in.safetensors", fails=True)


@pytest.mark.parametrize("name", ["out.npz", "out.safetensors"])
def test_buffers_share_an_archive(daemon, any_target, copy, tmp_path, name):
    np.savez(tmp_path / "in.npz", **ARRAYS)
    buffers = {
        f"b{i}": {"file": "in.npz", "key": key, "output": "./" * i + name}
        for i, key in enumerate(ARRAYS)
    }
    buffers["own"] = {"dtype": "uint16", "data": [9], "output": name}
    status, result = daemon.run_file(tmp_path, any_target.job(buffers=buffers))
    assert (status, result["buffers"]["own"]["key"]) == (0, "own")
    expected = ARRAYS | {"own": np.uint16([9])}
    written = load_archive(tmp_path / name)
    assert written.keys() == expected.keys()
    for key, array in expected.items():
        assert_same(written[key], array)
        assert_same(np.load(copy(name, key=key)), array)

    buffers["own"]["key"] = "empty"
    error = daemon.run_file(tmp_path, any_target.job(buffers=buffers))[1]
    assert '"b3" is written there too' in error["message"]
    assert "would be lost" in copy(name, name, key="mask", fails=True)
    assert load_archive(tmp_path / name).keys() == expected.keys()
    copy(name, "one" + name, key="mask")
    assert list(load_archive(copy("one" + name, "one" + name, key="mask"))) == ["mask"]


def changed(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


DEFLATED = zip_bytes({"a.npy": npy_bytes(np.arange(99))}, compression=zipfile.ZIP_DEFLATED)
BAD_ARCHIVES = {
    "may be truncated": ("npz", NPZ[:-30]),
    "checksum is wrong": ("npz", changed(NPZ, 400)),
    "is damaged": ("npz", changed(DEFLATED, 100)),
    "no arrays": ("npz", zip_bytes({"notes.txt": "1"})),
    "method 12": ("npz", zip_bytes({"a.npy": b"1"}, compression=zipfile.ZIP_BZIP2)),
    "Python objects": ("npz", zip_bytes({"a.npy": npy_bytes(np.array([{}]))})),
    "needs 72 bytes": ("npz", zip_bytes({"a.npy": npy_bytes(np.arange(9))[:-8]})),
    "is empty": ("npz", b""),
    "is truncated:": ("safetensors", safetensors_bytes(PAIR, b"1234")),
    "is too long": ("safetensors", safetensors_bytes(PAIR, b"123456")),
    "inside its header": ("safetensors", safetensors_bytes(PAIR, b"")[:40]),
    "header is damaged": ("safetensors", changed(safetensors_bytes(PAIR, b"12345"), 23)),
    "overlap": ("safetensors", safetensors_bytes(PAIR | {"c": PAIR["a"]}, b"12345")),
    "needs 4 bytes, not 1": ("safetensors", safetensors_bytes({"a": entry("F32", [], 0, 1)}, b"1")),
    '"F4", is not one': ("safetensors", safetensors_bytes({"a": entry("F4", [2], 0, 1)}, b"1")),
    "lacks its shape": ("safetensors", safetensors_bytes({"a": 1}, b"")),
    "git lfs pull": ("safetensors", b"version https://git-lfs.github.com/spec/v1\n"),
}


@pytest.mark.parametrize("words", BAD_ARCHIVES)
def test_a_bad_archive(copy, tmp_path, words):
    extension, data = BAD_ARCHIVES[words]
    (tmp_path / f"in.{extension}").write_bytes(data)
    assert words in copy(f"in.{extension}", key="a", fails=True)


def test_keys_that_nothing_uses(daemon, any_target, copy, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros(1))
    assert "buffers.x.key: `key` goes with" in copy("in.npy", key="a", fails=True)
    assert list(np.load(copy("in.npy", "out.npz", key="a"))) == ["a"]
    for key, value in ("key", "a"), ("raw", True):
        job = any_target.job(buffers={"x": {"dtype": "int8", "shape": [1], key: value}})
        assert f"`{key}` goes with" in daemon.run_file(tmp_path, job)[1]["message"]


def test_a_file_is_known_by_its_content(copy, tmp_path):
    array = pixels(2, 3, 3)
    picture = io.BytesIO()
    Image.fromarray(array).save(picture, "PNG")
    for data in (
        npy_bytes(array),
        zip_bytes({"a.npy": npy_bytes(array)}),
        safetensors_bytes({"a": entry("U8", [2, 3, 3], 0, 18)}, array.tobytes()),
        picture.getvalue(),
    ):
        for name in ("in.bin", "in.csv", "in.jpg", "in.npy"):
            (tmp_path / name).write_bytes(data)
            assert_same(np.load(copy(name, dtype="uint8")), array)
        assert copy("in.bin", "out.bin", dtype="uint8", raw=True).read_bytes() == data


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (zip_bytes({"archive/data.pkl": b"1"}), "a zip archive"),
        (b"\x89HDF\r\n\x1a\n" + bytes(8), "an HDF5 file"),
        (gzip.compress(b"1,2\n"), "a gzip file"),
        (b"P5\n# me\n2 1\n255\n\0\1", "a Netpbm image"),
        (b"BM\x0c" + bytes(9), "a BMP image"),
        (b"1,2,3\n", "numbers in text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_not_taken_for_raw_data(copy, tmp_path, data, words):
    (tmp_path / "in.bin").write_bytes(data)
    for dtype in ("uint8", "int16"):
        message = copy("in.bin", dtype=dtype, fails=True)
        assert words in message and '"raw": true' in message


def test_bytes_that_are_asked_for_stay_bytes(copy, tmp_path):
    for name, data in (
        ("in.gz", gzip.compress(b"1")),
        ("in.json", b"[\n1\n]"),
        ("in.fasta", b">one\nACGTACGTACGTACGT\n"),
        ("in.dat", b"1234"),
    ):
        (tmp_path / name).write_bytes(data)
        assert copy(name, "out.bin", dtype="uint8").read_bytes() == data
    assert "no numbers" in copy("in.fasta", dtype="int16", fails=True)


TABLE = [[1.5, -2, 300], [0.25, 5, 0.006]]
SAVED_TABLES = {
    "plain": "1.5,-2,300\n0.25,5,0.006",
    "header": 'a,"b, in ""m""",c2\r\n1.5, -2, +300\r\n.25, 5., 6e-3\r\n',
    "title": "Results of run 3\n\nRate,1000\nx,y,z\n1.5,-2,300\n,,\n\n0.25,5,0.006\n,,\n",
    "semicolons": "\ufeffsep=;\rx;y;z\r1,5;\u22122;300\r0,25;5;6,0E-03\r",
    "tabs": "x\ty\tz\t\n1,5\t-2\t300\t\n0,25\t5\t0,006\t\n",
    "quoted": '"1,5","-2","300"\n"0,25","5","0,006"\n',
    "margins": ",x,y,z,\n,1.5,-2,300\u00a0,\n,0.25,5,0.006,\n\x1a",
    "aligned": "# 1 2 3\n  x  y  z\n ---- -- ---\n 1.5  -2 3D2 # one\n#Note\n0.25 \t5 0.006 \n",
    "markdown": "| x | y | z |\n|---|---|---|\n| 1.5 | -2 | 300 |\n| 0.25 | 5 | 0.006 |\n",
}


@pytest.mark.parametrize("case", SAVED_TABLES)
def test_tables_as_people_save_them(copy, tmp_path, case):
    for name, encoding in ("in.csv", "utf-8"), ("in.dat", "utf-8"), ("in.TXT", "utf-16"):
        text = SAVED_TABLES[case]
        text = text if encoding == "utf-8" else text.removeprefix("\ufeff")
        (tmp_path / name).write_bytes(text.encode(encoding))
        assert np.load(copy(name, dtype="float64")).tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        (b"1,2,3", "uint8", [1, 2, 3]),
        (b"\xb0C\n1\n2\n", "int8", [1, 2]),
        (b'Title\n""\nv\n1\n', "int8", [1]),
        (b"9007199254740993 4503599627370497.5", "float64", [2**53, 2**52 + 2]),
        (b"PAR1,PAR2\n1,2\n", "int8", [1, 2]),
        (b"7", "float16", [7]),
        (b"True,FALSE,1", "bool", [True, False, True]),
        (b"18446744073709551615 1.000000000000000000e+03 2.0", "uint64", [2**64 - 1, 1000, 2]),
        (b"-9223372036854775808", "int64", [-(2**63)]),
        (b"1,234;\n2,345;\n", "float64", [1.234, 2.345]),
        (b"Title\n1,2\n3,4\n", "int32", [[1, 2], [3, 4]]),
        (b"-inf Infinity 1e-999", "float32", [-np.inf, np.inf, 0]),
    ],
)
def test_a_table_gives_its_numbers(copy, tmp_path, text, dtype, expected):
    (tmp_path / "in.csv").write_bytes(text)
    assert_same(np.load(copy("in.csv", dtype=dtype)), np.array(expected, dtype))


@pytest.mark.parametrize(
    ("text", "dtype", "words"),
    [
        ("1,2\n", None, "needs `dtype`"),
        ("", "float32", "no numbers"),
        ("1,2\n\n3\n", "float32", "2 on line 1, and 1 on line 3"),
        ("1,2,3\r\n4,,6\r\n", "float32", "line 2: column 2 is empty"),
        ("1\t\t3\n\t5\t6\n", "float32", "line 1: column 2 is empty"),
        ("a,b\n1,\n2,\n", "float32", "has a name is empty"),
        ("1,x,3\n4,5,6\n", "float32", 'line 1: "x" is not a number'),
        (",2\n3,4\n", "float32", "line 1: column 1 is empty"),
        ('v\n""\n1\n', "float32", "line 2: column 1 is empty"),
        ('1\n""\n2\n', "float32", "line 2: column 1 is empty"),
        ("v\nabout 1.5\n2\n", "float32", 'line 2: "about"'),
        ("v\n\uff11\n2\n", "float32", "line 2"),
        ("NA,NA\n4,5\n", "float32", "line 1"),
        ("1.2.3\n4\n", "float32", "line 1"),
        ("a,1\nb,2\n3\n", "float32", "line 1"),
        ("name,n\nann,1\n", "float32", 'line 2: "ann" is not a number'),
        ("1,2\n#N/A,4\n", "float32", 'line 2: "#N/A"'),
        ("1\n0x10\n", "float32", 'line 2: "0x10"'),
        ("1 234\t5\n", "float32", "thousands"),
        ('"1,234.5",2\n', "float32", "thousands"),
        ("1,234\t5\n", "float32", "decimals or thousands"),
        ("1.000;5\n", "int32", "decimals or thousands"),
        ("1,5;2.5\n", "float32", "another decimal mark"),
        ("price\n1,5\n2,25\n", "float32", "decimal comma"),
        ("1,5\n2,05\n", "float32", "decimal comma"),
        ("3\n1,5\n", "float32", "one number or two"),
        (",a,b\n0,1.5,2.5\n", "float32", "row numbers"),
        ("0,1\n0.5,0.25\n", "float32", "pandas"),
        ("1\n256\n", "uint8", "line 2: 256 is outside the range"),
        ("1.5", "int32", "not a whole number"),
        ("9.007199254740993e15", "int64", "may have been rounded"),
        ("1.0000000000000000000001", "int64", "may have been rounded"),
        ("1e39", "float32", "too large"),
        ("1e999", "float64", "too large"),
    ],
)
def test_a_bad_or_ambiguous_table(copy, tmp_path, text, dtype, words):
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert words in copy("in.csv", fails=True, **({"dtype": dtype} if dtype else {}))


@pytest.mark.parametrize("form", ["%.18e", "%.6f", "%.15g", "%s"])
def test_a_table_reads_as_numpy_does(copy, tmp_path, form):
    np.savetxt(
        tmp_path / "x.dat",
        RNG.normal(size=(500, 4)) * 10.0 ** RNG.integers(-30, 30, (500, 4)),
        form,
    )
    assert_same(np.load(copy("x.dat", dtype="float64")), np.loadtxt(tmp_path / "x.dat"))


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o.tsv", "\t"), ("o.txt", " ")])
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u8", "f2", "f4", "f8"])
def test_a_written_table_keeps_every_value(copy, tmp_path, dtype, name, separator):
    array = RNG.integers(0, 2 if dtype == "?" else 256, (900, 16), "u1").view(dtype)
    if "f" in dtype:
        array[0, 0], array[1, 0], array[2, 0] = np.nan, -np.inf, -0.0
    np.save(tmp_path / "in.npy", array)
    by_numpy = np.loadtxt(copy("in.npy", name), dtype, delimiter=separator)
    for read in by_numpy, np.load(copy(name, dtype=array.dtype.name)):
        assert np.array_equal(read, array, equal_nan=True)
        assert np.signbit(read[2, 0]) == np.signbit(array[2, 0])


def test_a_table_with_long_rows_is_still_known(copy, tmp_path):
    for indent in range(5):
        (tmp_path / "in.dat").write_text(" " * indent + "-1e0 " * 20_000)
        assert np.load(copy("in.dat", dtype="int8")).tolist() == [-1] * 20_000


def test_a_table_has_two_dimensions(copy, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((2, 2, 2)))
    assert "at most two dimensions" in copy("in.npy", "out.csv", fails=True)
    assert not (tmp_path / "out.csv").exists()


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


@pytest.mark.parametrize(
    ("depth", "planes", "clear"), [(16, 2, None), (16, 4, None), (16, 3, (0, 0, 0)), (2, 1, 0)]
)
def test_png_of_unusual_depths(copy, tmp_path, depth, planes, clear):
    stored = RNG.integers(1, 2**depth, (7, 5, planes))
    stored[0] = 0
    kind = {"bitdepth": depth, "greyscale": planes <= 2, "alpha": planes % 2 == 0}
    with open(tmp_path / "in.png", "wb") as file:
        png.Writer(5, 7, **kind, transparent=clear).write(file, stored.reshape(7, -1).tolist())
    if clear is not None:
        stored = np.dstack([stored, stored.any(axis=2) * (2**depth - 1)])
    expected = stored.astype("u2") if depth == 16 else stored.astype("u1") * 85
    assert_same(np.load(copy(copy("in.png", "out.png").name)), expected)


def test_a_png_of_any_side_that_gpud_writes(copy, tmp_path):
    for image in pixels(1, 1_000_001, 1), np.zeros((1_000_001, 1, 1), "u1"):
        np.save(tmp_path / "in.npy", image)
        assert_same(np.load(copy(copy("in.npy", "out.png").name)), image)


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("orientation", range(10))
def test_a_jpeg_comes_upright(copy, tmp_path, orientation):
    Image.fromarray(pixels(70, 131, 3)).save(tmp_path / "in.jfif", exif=oriented(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "in.jfif")))
    assert_same(np.load(copy("in.jfif")), expected)
    written = Image.open(copy("in.jfif", "out.jfif"))
    assert written.size == expected.shape[1::-1] and not written.getexif()


def cjpeg(*options):
    picture = io.BytesIO()
    Image.fromarray(np.random.default_rng(1).integers(0, 256, (64, 64, 3), "u1")).save(
        picture, "PPM"
    )
    command = ["cjpeg", *options]
    return subprocess.run(command, input=picture.getvalue(), capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("options", "change"),
    [
        *((["-sample", sampling], bytes) for sampling in ("4x2", "1x4", "3x1", "2x2,2x1,1x1")),
        (["-rgb"], bytes),
        (["-restart", "1"], bytes),
        ([], lambda data: data[:-2] + bytes(16) + data[-2:]),
        (["-progressive"], lambda data: data[:-2] + bytes(999) + data[-2:]),
        ([], lambda data: data[:20] + b"junk" + data[20:] + b"trailer"),
        ([], lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2")),
    ],
)
def test_unusual_jpegs(copy, tmp_path, options, change):
    data = cjpeg(*options)
    (tmp_path / "in.jpg").write_bytes(change(data))
    assert_same(np.load(copy("in.jpg")), np.asarray(Image.open(io.BytesIO(data))))


def test_a_jpeg_that_has_lost_bytes(copy, tmp_path):
    """With no checksum, some cuts leave a valid JPEG. libjpeg's own decoder tells which."""
    data = cjpeg()
    warnings = b""
    for at in range(800, 2000, 50):
        (tmp_path / "in.jpg").write_bytes(data[:at] + data[at + 60 :])
        warning = subprocess.run(["djpeg", tmp_path / "in.jpg"], capture_output=True).stderr
        assert not warning or "the JPEG is damaged" in copy("in.jpg", fails=True)
        warnings += warning
    assert b"extraneous bytes" in warnings
    Image.new("CMYK", (8, 8)).save(tmp_path / "in.jpg")
    assert "CMYK" in copy("in.jpg", fails=True)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
WIDE = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


def save_tagged(path, image, **chunks):
    info = PngImagePlugin.PngInfo()
    for name, data in chunks.items():
        info.add(name.encode(), data)
    Image.fromarray(image).save(path, pnginfo=info)


def gamma(value):
    return struct.pack(">I", round(value * 100000))


def shown(path):
    """In sRGB, by way of the file's ICC profile."""
    image = Image.open(path)
    profile = io.BytesIO(image.info["icc_profile"])
    return np.asarray(ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB"), int)


def test_tags_go_on_to_outputs_and_leave_the_numbers(copy, tmp_path):
    image = pixels(4, 8, 3)
    save_tagged(tmp_path / "in.png", image, gAMA=gamma(1), cHRM=WIDE)
    assert_same(np.load(copy("in.png")), image)
    written = Image.open(copy("in.png", "out.png", dtype="float32"))
    assert written.info == Image.open(tmp_path / "in.png").info != {}
    assert_same(np.asarray(written), image)

    for source in "in.png", "in.jpg":
        Image.fromarray(image).save(tmp_path / source, icc_profile=SRGB.tobytes())
        for output in "out.png", "out.jpg":
            assert Image.open(copy(source, output)).info["icc_profile"] == SRGB.tobytes()

    Image.fromarray(image).save(tmp_path / "in.png", exif=oriented(6))
    assert_same(np.load(copy("in.png")), image)
    for output in "out.png", "out.jpg":
        assert Image.open(copy("in.png", output)).getexif()[0x0112] == 6


def test_tags_are_translated_where_an_output_cannot_take_them(copy, tmp_path):
    save_tagged(tmp_path / "in.png", np.full((8, 8), 128, "u1"), gAMA=gamma(1))
    assert abs(shown(copy("in.png", "grey.jpg")) - 188).max() <= 1
    assert abs(shown(copy("grey.jpg", "colour.png", channels=3)) - 188).max() <= 1
    save_tagged(tmp_path / "in.png", np.full((8, 8, 3), (200, 100, 100), "u1"), cHRM=WIDE)
    assert abs(shown(copy("in.png", "wide.jpg")) - (215, 93, 97)).max() <= 2


def test_which_image_gives_an_output_its_tags(daemon, any_target, tmp_path):
    def gammas(*sources):
        buffers = {name: {"file": f"{name}.png"} for name in sources}
        buffers["alike"] = {"like": sources[0], "output": "alike.png"}
        buffers["other"] = {"dtype": "uint8", "shape": [2, 2], "output": "other.png"}
        assert daemon.run_file(tmp_path, any_target.job(buffers=buffers))[0] == 0
        return [
            Image.open(tmp_path / f"{name}.png").info.get("gamma") for name in ("alike", "other")
        ]

    for name, chunks in ("a", {"gAMA": gamma(1)}), ("b", {"gAMA": gamma(0.5)}), ("plain", {}):
        save_tagged(tmp_path / f"{name}.png", pixels(2, 2), **chunks)
    assert gammas("plain", "a") == [None, 1]
    assert gammas("b", "a") == [0.5, None]


def test_levels_display_as_their_source_does(daemon, target, copy, tmp_path):
    def levels(name, *options):
        where = "--device", target.uuid, "-o", tmp_path / "levels"
        output = daemon.gpuctl("mipmap", tmp_path / name, *where, *options)
        assert output.returncode == 0, output.stderr
        return {
            path.name.split("_")[1]: Image.open(path) for path in tmp_path.glob(f"levels/*_{name}")
        }

    Image.fromarray(pixels(4, 8, 3)).save(
        tmp_path / "photo", "JPEG", exif=oriented(6), icc_profile=SRGB.tobytes()
    )
    photo = levels("photo")
    assert sorted(photo) == ["1x1", "1x2", "2x4"] and photo["2x4"].format == "JPEG"
    assert photo["2x4"].info["icc_profile"] == SRGB.tobytes() and not photo["2x4"].getexif()

    # A third of the light, however it is stored.
    stripes = np.uint8([[255, 0, 0]] * 3)
    for chunks, grey in (
        ({"gAMA": gamma(1)}, 85),
        ({"gAMA": gamma(0.5)}, 147),
        ({"gAMA": gamma(1), "sRGB": b"\0"}, 156),
    ):
        save_tagged(tmp_path / "in.png", np.dstack([stripes, np.full_like(stripes, 77)]), **chunks)
        level = levels("in.png")["1x1"]
        assert (level.getpixel((0, 0)), level.info) == (
            (grey, 77),
            Image.open(tmp_path / "in.png").info,
        )
    assert levels("in.png", "--raw")["1x1"].getpixel((0, 0)) == (85, 77)

    save_tagged(tmp_path / "in.png", stripes, gAMA=gamma(1))
    copy(copy("in.png", "linear.jpg").name, "linear.png", channels=3)
    assert abs(np.asarray(levels("linear.png")["1x1"], int) - 85).max() <= 2

    every = np.arange(256, dtype="u1").reshape(16, 16)
    save_tagged(tmp_path / "in.png", every.repeat(2, 0).repeat(2, 1), gAMA=gamma(1 / 1.8))
    assert_same(np.asarray(levels("in.png")["16x16"]), every)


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
