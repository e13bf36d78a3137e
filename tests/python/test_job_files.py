"""A job file means the same to the package as to gpuctl: each case runs through both."""

import base64
import io
import json
import os
import shutil
import struct
import subprocess
import threading

import gpud
import numpy as np
import pytest
from harness import EXAMPLES, KERNELS, SUMS
from PIL import Image
from support import assert_same, copy_job, run_python

RNG = np.random.default_rng(7)


def files_in(folder):
    return {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}


def pixels_in(path):
    _, _, rows, info = pytest.importorskip("png").Reader(bytes=path.read_bytes()).read()
    return np.array(list(rows), f"u{info['bitdepth'] // 8}")


def assert_same_files(ours, theirs):
    assert files_in(ours).keys() == files_in(theirs).keys()
    for name, path in files_in(ours).items():
        assert path.lstat().st_mode == (theirs / name).lstat().st_mode
        if path.read_bytes() == (theirs / name).read_bytes():
            continue
        if path.suffix == ".jpg":  # the two encoders round their transforms differently
            pair = [np.asarray(Image.open(one), float) for one in (path, theirs / name)]
            assert pair[0].shape == pair[1].shape and abs(pair[0] - pair[1]).mean() < 3
        else:
            assert path.suffix == ".png", f"{name} differs"
            assert_same(pixels_in(path), pixels_in(theirs / name))


def assert_same_outputs(result, reply):
    assert result.keys() == reply["buffers"].keys()
    for name, buffer in reply["buffers"].items():
        if "file" in buffer:
            assert result[name].name == os.path.basename(buffer["file"])
        elif "base64" in buffer:
            assert result[name].tobytes() == base64.b64decode(buffer["base64"])
        else:
            number = float if "float" in buffer["dtype"] else int
            expected = np.array([number(value) for value in buffer["data"]], result[name].dtype)
            assert buffer["dtype"] in (expected.dtype.name, "bfloat16")
            assert_same(result[name], expected.reshape(buffer["shape"]))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ours").mkdir()
    return tmp_path / "ours"


@pytest.fixture
def both(gpu, daemon, folder):
    """Runs a job in the folder, and gpuctl in a copy. Gives the result, or the error."""

    def run(job, *, name="job.json", device=None, **params):
        if job is not None:
            (folder / name).write_bytes(job if isinstance(job, bytes) else json.dumps(job).encode())
        theirs = folder.with_name("theirs")
        shutil.rmtree(theirs, ignore_errors=True)
        shutil.copytree(folder, theirs, symlinks=True)
        flags = [f"-P{key}={json.dumps(value)}" for key, value in params.items()]
        flags += ["--device", device] if device else []
        reply = json.loads(daemon.gpuctl("--json", "submit", theirs / name, *flags).stdout)
        try:
            outcome = gpu.run(folder / name, params, **({"device": device} if device else {}))
            assert "error" not in reply
            assert_same_outputs(outcome, reply)
        except gpud.Error as error:
            assert "error" in reply, error
            assert error.kind == reply["error"]["data"]["kind"], (error, reply)
            assert error.data.get("log") == reply["error"]["data"].get("log")
            outcome = error
        assert_same_files(folder, theirs)
        return outcome

    return run


@pytest.mark.parametrize("job", sorted(EXAMPLES.glob("*/*.json")), ids=lambda job: job.parent.name)
def test_examples(both, folder, target, job):
    if f'.{target.extension}"' not in job.read_text():
        pytest.skip(f"not a job for {target.api}")
    shutil.copytree(job.parent, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if job.parent.name == "matmul":  # smaller, to spare a CPU device
        (folder / job.name).write_text(job.read_text().replace("1024", "128"))
    assert len(both(None, name=job.name, device=target.uuid)) > 0


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def picture(mode, kind="PNG", channels=4, **options):
    image = Image.fromarray(RNG.integers(0, 4, (9, 13, channels), np.uint8) * 85)
    file = io.BytesIO()
    (image.quantize(16) if mode == "P" else image.convert(mode)).save(file, kind, **options)
    return file.getvalue()


def flip_a_bit(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


MATRIX = RNG.normal(0.5, 0.5, (6, 4)).astype("f4")
RGB = picture("RGB")
NO_SIDES = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}"
GOOD_FILES = {
    "npy": ("in.npy", npy(MATRIX), "out.npy", {}),
    "npy-inline": ("in.NPY", npy(np.uint64([2**64 - 1])), True, {}),
    "npy-base64": ("in.npy", npy(MATRIX), {"base64": True}, {}),
    "npy-version-2": ("in.npy", npy(MATRIX > 0.5, (2, 0)), "out.npy", {}),
    "npy-version-3": ("in.npy", npy(np.float16(2.5), (3, 0)), "out.npy", {}),
    "npy-empty": ("in.npy", npy(np.zeros((0, 3))), "out.npy", {}),
    "npy-fortran": ("in.npy", npy(RNG.random((5, 70, 33)).astype(">f4", "F")), "out.npy", {}),
    "npy-bfloat16": ("in.npy", npy(np.uint16([0x3F80, 0xC000]).view("V2")), "out.npy", {}),
    "npy-bfloat16-inline": ("in.npy", npy(np.uint16([0x3F80]).view("V2")), True, {}),
    "npy-python-2": ("in.npy", npy_with_header(NO_SIDES % "1L,", b"abcd"), "out.bin", {}),
    "npy-disguised": ("in.bin", npy(MATRIX), "out", {}),
    "npy-regrouped": ("in.npy", npy(MATRIX), "out.npy", {"shape": [2, 3.0, "4"]}),
    "npy-over-itself": ("in.npy", npy(MATRIX.T), "in.npy", {"dtype": "FLOAT32"}),
    "raw": ("ïn put.bin", bytes(range(12)), "out.npy", {"dtype": "int16", "shape": [2, 3]}),
    "raw-empty": ("in.bin", b"", "out.bin", {"dtype": "int16"}),
    "foreign-as-bytes": ("in.csv", b"1,2\n", "out.bin", {"dtype": "uint8"}),
    **{f"png-{m}": ("in.png", picture(m), "out.png", {}) for m in ("L", "LA", "RGB", "RGBA", "P")},
    "png-opaque-palette": ("in.png", picture("P", channels=3), "out.npy", {}),
    "png-clear-grey": ("in.png", picture("L", transparency=85), "out.npy", {}),
    "png-clear-colour": ("in.png", picture("RGB", transparency=(0, 85, 0)), "out.npy", {}),
    "png-padded": ("in.png", picture("L"), "out.npy", {"channels": 4}),
    "png-unpadded": ("in.png", picture("RGBA", channels=3), "out.npy", {"channels": 3}),
    **{
        f"png-as-{dtype}": ("in.png", RGB, "out.npy", {"dtype": dtype, "channels": 4})
        for dtype in ("float16", "bfloat16", "float32", "float64")
    },
    "png-named-jpeg": ("in.jpeg", RGB, "out.npy", {}),
    "jpeg": ("in.JPG", picture("RGB", "JPEG", progressive=True), "out.npy", {}),
    "jpeg-grey": ("in.jpg", picture("L", "JPEG"), "out.png", {}),
    "floats-to-png": ("in.npy", npy(np.append(MATRIX, [[np.nan] * 4], 0)), "out.png", {}),
    "bfloat16-to-png": ("in.png", RGB, "out.png", {"dtype": "bfloat16"}),
}
BAD_FILES = {
    "is truncated": ("in.npy", npy(MATRIX)[:-1], "out.npy", {}),
    "damaged or truncated": ("in.npy", npy(MATRIX)[:40], "out.npy", {}),
    "more than one array": ("in.npy", npy(MATRIX) * 2, "out.npy", {}),
    "header is damaged": ("in.npy", npy_with_header(NO_SIDES % "-1,"), "out.npy", {}),
    "header is": ("in.npy", npy_with_header("{'descr': ("), "out.npy", {}),
    "version 9": ("in.npy", b"\x93NUMPY\x09\x00\x00\x00", "out.npy", {}),
    "Python objects": ("in.npy", npy(np.array([{}])), "out.npy", {}),
    "complex": ("in.npy", npy(np.zeros(1, "c8")), "out.npy", {}),
    "not a .npy": ("in.npy", b"1,2,3\n", "out.npy", {}),
    "holds float32": ("in.npy", npy(MATRIX), "out.npy", {"dtype": "float64"}),
    "not one of the dtypes": ("in.npy", npy(np.zeros(1)), "out.npy", {"dtype": "float"}),
    "declared with [4, 6]": ("in.npy", npy(MATRIX), "out.npy", {"shape": [4, 6]}),
    "whole number": ("in.npy", npy(MATRIX), "out.npy", {"shape": [1.5]}),
    "goes with an image": ("in.npy", npy(MATRIX), "out.npy", {"channels": 4}),
    "not both": ("in.npy", npy(MATRIX), "out.npy", {"fill": 1}),
    "needs `dtype`": ("in.bin", b"abcd", "out.npy", {}),
    "its 3 bytes": ("in.bin", b"abc", "out.npy", {"dtype": "int16"}),
    "does not decode": ("in.csv", b"1,2\n", "out.npy", {"dtype": "int16"}),
    "No such file": ("in.npy", b"", "out.npy", {"file": "missing.npy"}),
    "a folder or a device": ("in.npy", b"", "out.npy", {"file": ".", "dtype": "uint8"}),
    "expected a file's path": ("in.npy", b"", "out.npy", {"file": 7}),
    "neither a PNG": ("in.png", b"GIF89a", "out.npy", {}),
    "is damaged": ("in.png", RGB[:-30], "out.npy", {}),
    "checksum": ("in.png", flip_a_bit(RGB, len(RGB) - 14), "out.npy", {}),
    "image is damaged": ("in.jpg", picture("RGB", "JPEG")[:-30], "out.npy", {}),
    "CMYK": ("in.jpg", picture("CMYK", "JPEG"), "out.npy", {}),
    "has colour": ("in.png", RGB, "out.npy", {"channels": 1}),
    "from 1 to 4": ("in.png", RGB, "out.npy", {"channels": 5}),
    "holds uint8": ("in.png", RGB, "out.npy", {"dtype": "uint16"}),
    "transparent pixels": ("in.png", picture("RGBA"), "out.jpg", {}),
    "an image is": ("in.npy", npy(np.zeros(5)), "out.png", {}),
    "an image holds": ("in.npy", npy(np.zeros((2, 2), "i4")), "out.png", {}),
    "does not write": ("in.npy", npy(MATRIX), "out.csv", {}),
    "No such file or": ("in.npy", npy(MATRIX), "missing/out.npy", {}),
    "a folder, a pipe": ("in.npy", npy(MATRIX), ".", {}),
    "without quotes": ("in.npy", npy(MATRIX), "true", {}),
    "a file's path": ("in.npy", npy(MATRIX), "", {}),
}


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("case", GOOD_FILES)
def test_data_files(both, folder, any_target, case):
    name, data, output, keys = GOOD_FILES[case]
    (folder / name).write_bytes(data)
    assert "x" in both(copy_job(any_target, name, output, **keys))


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_data_files(both, folder, any_target, words):
    name, data, output, keys = BAD_FILES[words]
    (folder / name).write_bytes(data)
    error = both(copy_job(any_target, name, output, **keys))
    assert words in error.message and error.data["path"].startswith("buffers.x")


@pytest.mark.parametrize(
    ("depth", "planes", "options"),
    [
        *((16, planes, {}) for planes in (1, 2, 3, 4)),
        (16, 3, {"interlace": True, "transparent": (0, 0, 0), "gamma": 1.0}),
        (8, 3, {"interlace": True, "gamma": 1.0}),
        (1, 1, {}),
        (2, 1, {"transparent": 1}),
    ],
)
def test_png_of_every_depth(both, folder, any_target, depth, planes, options):
    png = pytest.importorskip("png")
    rows = RNG.integers(0, 2**depth, (7, 5 * planes))
    rows[0] = 0
    kind = {"bitdepth": depth, "greyscale": planes <= 2, "alpha": planes % 2 == 0}
    with open(folder / "in.png", "wb") as file:
        png.Writer(5, 7, **kind, **options).write(file, rows.tolist())
    for output, keys in ("out.npy", {}), ("out.png", {}), ("out.npy", {"dtype": "bfloat16"}):
        assert "x" in both(copy_job(any_target, "in.png", output, **keys))


def test_jpeg_output(both, folder, any_target):
    for name, mode in ("colour", "RGBA"), ("grey", "L"):
        (folder / "in.png").write_bytes(picture(mode, channels=3))
        assert both(copy_job(any_target, "in.png", f"{name}.jpg"))["x"] == folder / f"{name}.jpg"


def test_likes_between_files(both, folder, any_target):
    (folder / "a.npy").write_bytes(npy(MATRIX))
    (folder / "b.bin").write_bytes(MATRIX.tobytes())
    buffers = {"b": {"like": "a", "file": "b.bin", "output": True}, "a": {"file": "a.npy"}}
    assert_same(both(any_target.job(buffers=buffers))["b"], MATRIX)


def test_outputs_appear_together_or_not_at_all(both, folder, any_target):
    (folder / "real.npy").write_text("old")
    (folder / "real.npy").chmod(0o640)
    (folder / "link.npy").symlink_to("real.npy")
    buffers = {"x": {"dtype": "int32", "data": [1], "output": "link.npy"}}
    for output in ("real.npy", "not-an-image.png"):
        job = any_target.job(buffers=buffers | {"y": {"like": "x", "output": output}})
        assert both(job).kind == "invalid"
    assert both(any_target.job(buffers=buffers | {"y": {}})).kind == "invalid"
    assert (folder / "real.npy").read_text() == "old"
    both(any_target.job(buffers=buffers))
    assert np.load(folder / "real.npy").tolist() == [1]


def test_a_pipe_as_a_file(gpu, any_target, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[npy(MATRIX)]).start()
    assert_same(gpu.run(copy_job(any_target, tmp_path / "pipe"))["x"], MATRIX)


def job_text(buffer):
    return b'{\n"buffers": {"x": {"output": true, %b}}\n}' % buffer


PLAIN = job_text(b'"dtype": "int32", "data": [1]')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"\xef\xbb\xbf" + PLAIN.replace(b"\n", b"\r\n"), "[1]"),
        (job_text(b'"dtype": "float32", "data": [NaN, "-Infinity", -0]'), "[nan, -inf, -0.0]"),
        (
            job_text(b'"dtype": "int64", "data": [9007199254740993.0, 1e3]'),
            "9007199254740993, 1000",
        ),
        (job_text(b'"dtype": "int64", "data": [9.007199254740993e15]'), "may have been rounded"),
        (job_text(b'"dtype": "int32", "data": [1.00000000000000001]'), "may have been rounded"),
        (job_text(b'"dtype": "float64", "data": [1e999]'), "too large"),
        (job_text(b'"dtype": "int32", "data": [1], "data": [2]'), '"data" is repeated'),
        (job_text(b'"dtype": "int32", "data": [1],'), "trailing comma"),
        (job_text(b'"dtype": "int32", "data": [1] /* one */'), "no comments"),
        (
            job_text(b'"dtype": "int32", "data": [1], "keep": "caf\xe9"'),
            "line 2: this is not UTF-8",
        ),
        (job_text(b'"dtype": "int32", "data": [1], "keep": "\\u0000"'), "u0000"),
        (PLAIN.decode().encode("utf-16"), "save the file as UTF-8"),
        (PLAIN.decode().encode("utf-16-le"), "not UTF-16"),
        (PLAIN * 2, "Extra data"),
        (b"", "is empty"),
        (b"```json\n" + PLAIN, "line 1, column 1: Expecting value; found '```json"),
        (b"[]", "a job is an object"),
        (b"[" * 100_000, "nested"),
        (b'{"buffers": [], "kernels": {"k": 7}}', "kernels.k"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_text_of_a_job(both, any_target, text, expected):
    outcome = both(text, device=any_target.uuid)
    assert expected in str(outcome if isinstance(outcome, gpud.Error) else outcome["x"].tolist())


def test_params(both, folder, any_target):
    buffer = {
        "dtype": "${TYPE}",
        "shape": "${SHAPE}",
        "fill": "${N}",
        "output": "${N}-${SHAPE}.npy",
    }
    values = {"TYPE": ["int8", "uint8"], "SHAPE": [[2, 1]], "N": [3, 4]}
    job = any_target.job(params=values, buffers={"x": buffer})
    assert_same(np.load(both(job)["x"]), np.int8([[3], [3]]))
    assert both(job, N=0.5, TYPE="float32")["x"] == folder / "0.5-[2,1].npy"
    assert both(json.dumps(job).replace("[3, 4]", "[1e1]").encode())["x"].name == "1e1-[2,1].npy"
    assert "x" in both(job | {"params": [{"TYPE": "bool", "SHAPE": 1, "N": True}, {}]})
    assert "nearest is TYPE" in both(job, TYPO=1).message
    assert both(job | {"label": "${M}"}).data["path"] == "label"
    for params in ([], [7], 7, {"N": 3}, {"N": []}, {"no name": [1]}):
        assert both(job | {"params": params}).data["path"].startswith("params")


@pytest.mark.parametrize(
    ("params", "settings", "path"),
    [
        ({"N": [1], "TILE": [8, 16]}, {}, "params.TILE"),
        ({"N": [1], "TILE": [8, 16]}, {"TILE": 8}, "params.TILE"),
        ({"N": [1], "TILE": ["${TILE}"]}, {}, "params.TILE"),
        ([{"N": 1}, {"N": 2, "TILE": 8}], {}, "params[1].TILE"),
    ],
)
def test_a_param_that_nothing_uses(both, any_target, params, settings, path):
    job = any_target.add(params=params, label="${N} TILE $TILE")
    job["kernels"]["add"]["source"] += "// ${TILE}\n"
    error = both(job, **settings)
    assert (error.kind, error.data["path"]) == ("invalid", path) and "nothing uses" in error.message


SHADER = """#version 450
layout(binding = 0) buffer Out { int result[]; };
%s
void main() { result[0] = VALUE; } // ${NOT_A_PARAM}
"""


@pytest.mark.only("vulkan")
@pytest.mark.parametrize(
    ("lines", "keys", "expected"),
    [
        ('#include "a.h"', {}, 1),
        ('  #  include"sub/a.h" // twice over', {}, 12),
        ("#include <lib.h>", {"include_dirs": ["../include"]}, 3),
        ('#include "../include/lib.h"', {"include_dirs": ["../include"]}, 3),
        ('#include "a.h"', {"headers": {"a.h": "#define VALUE 4"}}, 4),
        ('#include "./a.h"', {"headers": {"a.h": "#define VALUE 4"}}, 4),
        (
            '#include "../include/lib.h"',
            {"include_dirs": ["../include"], "headers": {"lib.h": ""}},
            3,
        ),
        ('#include "windows.h"', {}, 1),
        ('#if 0\n#include "missing.h"\n#endif', {"defines": {"VALUE": "${N}"}}, 5),
        ("#include <a.h>", {}, "a.h"),
        ('#include "../include/lib.h"', {}, "lies outside"),
        ('#include "link.h"', {}, "lies outside"),
        ('#include "wide.h"', {}, "not UTF-16"),
        ("", {}, "src/k.COMP:4"),
        ("", {"include_dirs": ["missing"]}, "cannot open the folder"),
        ("", {"include_dirs": "."}, "a list of folders"),
        ("", {"source": "x"}, "only one of"),
        ("", {"file": "missing.comp"}, "missing.comp: No such file"),
    ],
)
def test_headers(both, folder, target, lines, keys, expected):
    files = {
        "src/k.COMP": (SHADER % lines).encode(),
        "src/a.h": b"#define VALUE 1",
        "src/b.h": b"#define TEN 10\n",
        "src/sub/a.h": b'#ifndef A\n#define A\n#include "a.h"\n#include "b.h"\n#endif\n',
        "src/sub/b.h": b'#include "../b.h"\n#define VALUE TEN + 2\n',
        "src/windows.h": b'\xef\xbb\xbf#include "a.h"\r\n// caf\xe9\r\n',
        "src/wide.h": "#define VALUE 1".encode("utf-16"),
        "include/lib.h": b"#define VALUE 3\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text)
    (folder / "src" / "link.h").symlink_to("../include/lib.h")
    job = target.job(
        params={"N": [5]},
        label="N=${N}",
        kernels={"k": {"file": "../src/k.COMP"} | keys},
        buffers={"o": {"dtype": "int32", "shape": [], "output": True}},
        steps=[{"kernel": "k", "grid": 1, "args": ["o"]}],
    )
    outcome = both(job, name="src/job.json")
    assert expected in str(outcome) if isinstance(expected, str) else outcome["o"] == expected


def test_cuda_headers_are_gathered(gpu, daemon):
    project = KERNELS / "project"
    arguments = project / "src" / "kernel.cu", "-I", project / "include", "--arch", "sm_90"
    theirs = daemon.gpuctl("--json", "inspect", *arguments)
    if theirs.returncode == 6:
        pytest.skip(theirs.stdout)
    ours = gpu.inspect(arguments[0], include_dirs=[project / "include"], arch="sm_90")
    assert ours["ptx"] == json.loads(theirs.stdout)["ptx"]


@pytest.mark.only("vulkan")
def test_a_binary_kernel(both, folder, target):
    if not shutil.which("glslc"):
        pytest.skip("needs glslc")
    subprocess.run(["glslc", EXAMPLES / "add" / "add.comp", "-o", folder / "add.spv"], check=True)
    assert both(target.add() | {"kernels": {"add": {"file": "add.spv"}}})["c"].tolist() == SUMS


def test_without_pillow_images_name_the_extra(daemon, tmp_path):
    (tmp_path / "in.png").write_bytes(RGB)
    code = """
import sys
sys.modules["PIL"] = None
import gpud
for buffer in {"file": "in.png"}, {"dtype": "uint8", "shape": [2, 2], "output": "out.png"}:
    try:
        gpud.connect().run({"buffers": {"x": buffer}})
    except gpud.UnsupportedError as error:
        print(error)
"""
    assert run_python(code, tmp_path, GPUD_SOCKET=str(daemon.path)).count("gpud[images]") == 2
