"""Precompiled headers. A small header stands in for CuTe's, and the PTX shows what was compiled."""

import os
import re
import signal

import pytest
from harness import TOOLKIT, USERS, is_sanitized, needs_root, needs_tool, wait_until

API = "".join(path.read_text() for path in TOOLKIT.glob("include/nvrtc.h"))
pytestmark = [
    needs_tool("ptxas"),
    pytest.mark.skipif("nvrtcSetPCHHeapSize" not in API, reason="needs NVRTC 12.8"),
]
LIBRARY = """#pragma once
#include "detail.h"
#ifndef B
#define B 0
#endif
constexpr int from_library = A + B + (__cplusplus > 201703L) * 1000;
"""
HEADERS = {"cute/lib.h": LIBRARY, "detail.h": "#define A 1", "own.h": "#define OWN 0"}
CODE = """// A comment.
%s#include <cute/lib.h>
#include "own.h"
#define EDIT %s
__global__ void k(int *o) { *o = from_library + OWN + EDIT + 50000; }
"""


@pytest.fixture
def daemon(start_daemon, tmp_path):
    return start_daemon(env={"TMPDIR": str(tmp_path)})


def request(edit=0, opening="", headers=None, **keys):
    kernel = {"source": CODE % (opening, edit), "headers": HEADERS | (headers or {})}
    return kernel | {"arch": "sm_90", **keys}


def value(client, *arguments, **keys):
    result = client.call("inspect", request(*arguments, **keys))
    assert result["log"] == ""
    return int(re.search(r", (5\d{4});", result["ptx"])[1]) - 50000


def saved(folder):
    return {(path, path.stat().st_mtime_ns) for path in folder.rglob("*.pch")}


def test_edits_share_one_file(daemon, tmp_path):
    client = daemon.connect()
    assert value(client) == 1
    (first,) = saved(tmp_path)
    assert value(client, 2) == 3
    assert value(client, headers={"own.h": "#define OWN 10"}) == 11
    assert value(client, 4, filename="copy.cu") == 5
    assert saved(tmp_path) == {first}


@pytest.mark.parametrize(
    "change, expected",
    [
        ({"headers": {"cute/lib.h": LIBRARY.replace("A + B", "A - B - 1")}}, 0),
        ({"headers": {"detail.h": "#define A 2"}}, 2),
        ({"headers": {"cute/detail.h": "#define A 3"}}, 3),
        ({"defines": {"B": 4}}, 5),
        ({"opening": "#define B 5\n"}, 6),
        ({"options": "-std=c++20"}, 1001),
    ],
    ids=["library", "its header", "a new header", "defines", "opening", "options"],
)
def test_no_change_is_missed(client, change, expected):
    assert [value(client, 0), value(client, 10)] == [1, 11]
    assert [value(client, edit, **change) - edit for edit in (0, 10, 20)] == [expected] * 3
    assert value(client, 20) == 21


def test_a_header_that_the_library_reads_too(client):
    for own in (1, 2, 3):
        headers = {"detail.h": '#include "own.h"\nconstexpr int A = OWN;'}
        assert value(client, headers=headers | {"own.h": f"#define OWN {own}"}) == 2 * own


def test_mistakes_keep_their_lines(client):
    for edit in ("oops", "oops2"):
        error = client.error(client.send("inspect", request(edit, "#define \\\n NOTHING\n")))
        assert error["message"].startswith("source.cu(7): error: identifier")
        assert "precompiled" not in error["log"]


def test_a_lost_file_is_made_again(daemon, tmp_path):
    client = daemon.connect()
    value(client)
    ((path, _),) = saved(tmp_path)
    path.unlink()
    assert [value(client, 1), value(client, 2)] == [2, 3] and path.exists()


def test_the_files_are_few_and_go_with_their_compiler(daemon, tmp_path):
    client = daemon.connect()
    for b in range(5):
        assert value(client, defines={"B": b}) == 1 + b
    assert len(saved(tmp_path)) == 2
    for b in range(10):
        assert value(client, opening=f"#define B {b}\n") == 1 + b
    assert len(saved(tmp_path)) == 8
    (compiler,) = daemon.children("compiler")
    os.kill(compiler, signal.SIGKILL)
    wait_until(lambda: not list(tmp_path.rglob("*.pch")))


@pytest.mark.skipif(is_sanitized(), reason="the sanitizer's terabytes count towards the limit")
def test_little_memory_does_without(start_daemon, tmp_path):
    daemon = start_daemon("--max-compile-memory-bytes", "400M", env={"TMPDIR": str(tmp_path)})
    assert value(daemon.connect()) == 1 and not saved(tmp_path)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_an_edit_goes_to_the_compiler_that_has_the_file(daemon, tmp_path):
    client = daemon.connect()
    openings = ["", "#include <stdio.h>\n"]
    for sent in [client.send("inspect", request(0, opening)) for opening in openings]:
        client.result(sent)
    before = saved(tmp_path)
    assert [value(client, 1, opening) for opening in openings * 2 + openings[::-1]] == [2] * 6
    assert len(before) == 2 and saved(tmp_path) == before


@needs_root
def test_users_share_none(daemon, tmp_path):
    assert [value(daemon.connect(uid)) for uid in USERS[:2]] == [1, 1]
    assert len({path.parent for path, _ in saved(tmp_path)}) == 2


def test_all_of_cub_needs_no_nvcc(daemon, tmp_path):
    source = """#include <cuda_runtime.h>
        #include <cub/cub.cuh>
        __global__ void k(float *o) {
            using Sum = cub::BlockReduce<float, %d>;
            __shared__ Sum::TempStorage storage;
            *o = Sum(storage).Sum(o[threadIdx.x]); }"""
    client = daemon.connect()
    results = [client.call("inspect", {"source": source % n, "arch": "sm_90"}) for n in (64, 1024)]
    (small,), (large,) = (result["kernels"] for result in results)
    assert small["shared_bytes"] < large["shared_bytes"] and len(saved(tmp_path)) == 1
    assert [(result["log"], result["variables"]) for result in results] == [("", [])] * 2


@pytest.mark.parametrize("options", ["", "-lineinfo"])
def test_the_code_is_as_without(start_daemon, daemon, tmp_path, options):
    kernel = {"options": options, "filename": "edited.cu"}
    client = daemon.connect()
    client.call("inspect", request(1, options=options))
    result = client.call("inspect", request(2, **kernel))
    daemon.stop()
    plain = start_daemon("--max-compile-memory-bytes", "400M", "--cache-dir", tmp_path / "cache")
    assert plain.connect().call("inspect", request(2, **kernel)) == result
