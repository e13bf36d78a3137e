"""Job files, with their params, headers and data files, as the package runs them."""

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
from harness import EXAMPLES, SUMS
from PIL import Image
from support import assert_same, copy_job

RNG = np.random.default_rng(7)


@pytest.fixture
def run_file(gpu, tmp_path):
    """Saves a job in the folder and runs it. Gives the result, or the error."""

    def run(job, *, name="job.json", device=None, **params):
        if job is not None:
            text = job if isinstance(job, bytes) else json.dumps(job).encode()
            (tmp_path / name).write_bytes(text)
        try:
            return gpu.run(tmp_path / name, params, **({"device": device} if device else {}))
        except gpud.Error as error:
            return error

    return run


@pytest.mark.parametrize("job", sorted(EXAMPLES.glob("*/*.json")), ids=lambda job: job.parent.name)
def test_examples(run_file, tmp_path, target, job):
    if f'.{target.extension}"' not in job.read_text():
        pytest.skip(f"not a job for {target.api}")
    shutil.copytree(job.parent, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if job.parent.name == "matmul":  # smaller, to spare a CPU device
        (tmp_path / job.name).write_text(job.read_text().replace("1024", "128"))
    assert len(run_file(None, name=job.name, device=target.uuid)) > 0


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
BAD_FILES = {
    "is truncated": ("in.npy", npy(MATRIX)[:-1], "out.npy", {}),
    "truncated inside its header": ("in.npy", npy(MATRIX)[:40], "out.npy", {}),
    "more than one array": ("in.npy", npy(MATRIX) * 2, "out.npy", {}),
    "header is damaged": ("in.npy", npy_with_header(NO_SIDES % "-1,"), "out.npy", {}),
    "header is": ("in.npy", npy_with_header("{'descr': ("), "out.npy", {}),
    "version 9": ("in.npy", b"\x93NUMPY\x09\x00\x00\x00", "out.npy", {}),
    "Python objects": ("in.npy", npy(np.array([{}])), "out.npy", {}),
    "c32, is not one of": ("in.npy", npy(np.zeros(1, "c32")), "out.npy", {}),
    "not a .npy": ("in.npy", b"1,2,3\n", "out.npy", {}),
    "holds float32": ("in.npy", npy(MATRIX), "out.npy", {"dtype": "float64"}),
    "unknown dtype": ("in.npy", npy(np.zeros(1)), "out.npy", {"dtype": "float63"}),
    "declared with [4, 6]": ("in.npy", npy(MATRIX), "out.npy", {"shape": [4, 6]}),
    "whole number": ("in.npy", npy(MATRIX), "out.npy", {"shape": [1.5]}),
    "goes with an image": ("in.npy", npy(MATRIX), "out.npy", {"channels": 4}),
    "not both": ("in.npy", npy(MATRIX), "out.npy", {"fill": 1}),
    "needs `dtype`": ("in.bin", b"abcd", "out.npy", {}),
    "its 3 bytes": ("in.bin", b"abc", "out.npy", {"dtype": "int16"}),
    "No such file": ("in.npy", b"", "out.npy", {"file": "missing.npy"}),
    "a folder or a device": ("in.npy", b"", "out.npy", {"file": ".", "dtype": "uint8"}),
    "expected a file's path": ("in.npy", b"", "out.npy", {"file": 7}),
    "a GIF image": ("in.png", b"GIF89a", "out.npy", {}),
    "is damaged": ("in.png", RGB[:-30], "out.npy", {}),
    "checksum": ("in.png", flip_a_bit(RGB, len(RGB) - 14), "out.npy", {}),
    "JPEG is damaged": ("in.jpg", picture("RGB", "JPEG")[:-30], "out.npy", {}),
    "CMYK": ("in.jpg", picture("CMYK", "JPEG"), "out.npy", {}),
    "has colour": ("in.png", RGB, "out.npy", {"channels": 1}),
    "from 1 to 4": ("in.png", RGB, "out.npy", {"channels": 5}),
    "holds uint8": ("in.png", RGB, "out.npy", {"dtype": "uint16"}),
    "transparent pixels": ("in.png", picture("RGBA"), "out.jpg", {}),
    "an image is": ("in.npy", npy(np.zeros(5)), "out.png", {}),
    "an image holds": ("in.npy", npy(np.zeros((2, 2), "i4")), "out.png", {}),
    "does not write": ("in.npy", npy(MATRIX), "out.h5", {}),
    "No such file or": ("in.npy", npy(MATRIX), "missing/out.npy", {}),
    "a folder, a pipe": ("in.npy", npy(MATRIX), ".", {}),
    "without quotes": ("in.npy", npy(MATRIX), "true", {}),
    "a file's path": ("in.npy", npy(MATRIX), "", {}),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_data_files(run_file, tmp_path, any_target, words):
    name, data, output, keys = BAD_FILES[words]
    (tmp_path / name).write_bytes(data)
    error = run_file(copy_job(any_target, name, output, **keys))
    assert words in error.message and error.data["path"].startswith("buffers.x")


def test_jpeg_output(run_file, tmp_path, any_target):
    for name, mode in ("colour", "RGBA"), ("grey", "L"):
        (tmp_path / "in.png").write_bytes(picture(mode, channels=3))
        assert (
            run_file(copy_job(any_target, "in.png", f"{name}.jpg"))["x"] == tmp_path / f"{name}.jpg"
        )


def test_likes_between_files(run_file, tmp_path, any_target):
    (tmp_path / "a.npy").write_bytes(npy(MATRIX))
    (tmp_path / "b.bin").write_bytes(MATRIX.tobytes())
    buffers = {"b": {"like": "a", "file": "b.bin", "output": True}, "a": {"file": "a.npy"}}
    assert_same(run_file(any_target.job(buffers=buffers))["b"], MATRIX)


def test_outputs_appear_together_or_not_at_all(run_file, tmp_path, any_target):
    (tmp_path / "real.npy").write_text("old")
    (tmp_path / "real.npy").chmod(0o640)
    (tmp_path / "link.npy").symlink_to("real.npy")
    buffers = {"x": {"dtype": "int32", "data": [1], "output": "link.npy"}}
    for output in ("real.npy", "not-an-image.png"):
        job = any_target.job(buffers=buffers | {"y": {"like": "x", "output": output}})
        assert run_file(job).kind == "invalid"
    assert run_file(any_target.job(buffers=buffers | {"y": {}})).kind == "invalid"
    assert (tmp_path / "real.npy").read_text() == "old"
    run_file(any_target.job(buffers=buffers))
    assert np.load(tmp_path / "real.npy").tolist() == [1]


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
        (job_text(b'"dtype": "int32", "data": [1],'), "[1]"),
        (job_text(b'"dtype": "int32", "data": [1] /* one */'), "[1]"),
        (
            job_text(b'"dtype": "int32", "data": [1], "keep": "caf\xe9"'),
            "column 78: this is not UTF-8",
        ),
        (job_text(b'"dtype": "int32", "data": [1], "keep": "\\u0000"'), "u0000"),
        (PLAIN.decode().encode("utf-16"), "[1]"),
        (PLAIN.decode().encode("utf-16-le"), "looks like UTF-16"),
        (PLAIN * 2, "expected the end of the text"),
        (b"", "is empty"),
        (b"```json\n" + PLAIN, "line 1, column 1: expected a value; remove Markdown's"),
        (b"[]", "a job is an object"),
        (b"[" * 100_000, "nested"),
        (b'{"buffers": [], "kernels": {"k": 7}}', "kernels.k"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_text_of_a_job(run_file, any_target, text, expected):
    outcome = run_file(text, device=any_target.uuid)
    assert expected in str(outcome if isinstance(outcome, gpud.Error) else outcome["x"].tolist())


def test_params(run_file, tmp_path, any_target):
    buffer = {
        "dtype": "${TYPE}",
        "shape": "${SHAPE}",
        "fill": "${N}",
        "output": "${N}-${SHAPE}.npy",
    }
    values = {"TYPE": ["int8", "uint8"], "SHAPE": [[2, 1]], "N": [3, 4]}
    job = any_target.job(params=values, buffers={"x": buffer})
    assert_same(np.load(run_file(job)["x"]), np.int8([[3], [3]]))
    assert run_file(job, N=0.5, TYPE="float32")["x"] == tmp_path / "0.5-[2,1].npy"
    assert (
        run_file(json.dumps(job).replace("[3, 4]", "[1e1]").encode())["x"].name == "1e1-[2,1].npy"
    )
    assert "x" in run_file(job | {"params": [{"TYPE": "bool", "SHAPE": 1, "N": True}, {}]})
    assert "nearest is TYPE" in run_file(job, TYPO=1).message
    assert run_file(job | {"label": "${M}"}).data["path"] == "label"
    for params in ([], [7], 7, {"N": 3}, {"N": []}, {"no name": [1]}):
        assert run_file(job | {"params": params}).data["path"].startswith("params")


@pytest.mark.parametrize(
    ("params", "settings", "path"),
    [
        ({"N": [1], "TILE": [8, 16]}, {}, "params.TILE"),
        ({"N": [1], "TILE": [8, 16]}, {"TILE": 8}, "params.TILE"),
        ({"N": [1], "TILE": ["${TILE}"]}, {}, "params.TILE"),
        ([{"N": 1}, {"N": 2, "TILE": 8}], {}, "params[1].TILE"),
    ],
)
def test_a_param_that_nothing_uses(run_file, any_target, params, settings, path):
    job = any_target.add(params=params, label="${N} TILE $TILE")
    job["kernels"]["add"]["source"] += "// ${TILE}\n"
    error = run_file(job, **settings)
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
        ('#include "../include/lib.h"', {}, 3),
        ('#include "link.h"', {}, 3),
        ('#include "wide.h"', {}, "not UTF-16"),
        ("", {}, "src/k.COMP:4"),
        ("", {"include_dirs": ["missing"]}, "cannot open the folder"),
        ("", {"include_dirs": "."}, "a list of folders"),
        ("", {"source": "x"}, "only one of"),
        ("", {"file": "missing.comp"}, "missing.comp: No such file"),
    ],
)
def test_headers(run_file, tmp_path, target, lines, keys, expected):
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
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text)
    (tmp_path / "src" / "link.h").symlink_to("../include/lib.h")
    job = target.job(
        params={"N": [5]},
        label="N=${N}",
        kernels={"k": {"file": "../src/k.COMP"} | keys},
        buffers={"o": {"dtype": "int32", "shape": [], "output": True}},
        steps=[{"kernel": "k", "grid": 1, "args": ["o"]}],
    )
    outcome = run_file(job, name="src/job.json")
    assert expected in str(outcome) if isinstance(expected, str) else outcome["o"] == expected


@pytest.mark.only("vulkan")
def test_a_binary_kernel(run_file, tmp_path, target):
    if not shutil.which("glslc"):
        pytest.skip("needs glslc")
    subprocess.run(["glslc", EXAMPLES / "add" / "add.comp", "-o", tmp_path / "add.spv"], check=True)
    assert run_file(target.add() | {"kernels": {"add": {"file": "add.spv"}}})["c"].tolist() == SUMS
