"""Arrays of every kind reach a kernel and come back."""

import os
import pickle
import re

import gpud
import numpy as np
import pytest
from harness import EXAMPLES, KERNELS, SUMS, wait_until
from support import SIZES, assert_same, copy_job, held, kernel

VIEWS = {
    "plain": lambda array: array,
    "strided": lambda array: array[::2, 1:],
    "reversed": lambda array: array[::-1],
    "transposed": lambda array: array.T,
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(">f4"),
    "row": lambda array: array[1],
    "scalar": lambda array: array[1, 1, ...],
    "empty": lambda array: array[:0],
}


def grid(size, allocate=np.empty):
    array = allocate((4, size // 4), np.float32)
    array.flat = np.arange(size)
    return array


def test_add(gpu, target):
    a = np.int32([1, 2, 3, 4, 5])
    add = gpu.kernel(EXAMPLES / "add" / f"add.{target.extension}", device=target.uuid)
    c = add(gpud.out_like(a), a, a * 10, grid=1, block=5)
    assert_same(c, np.int32(SUMS))
    assert c.flags.writeable


@pytest.mark.parametrize("size", SIZES)
def test_every_dtype_survives_to_the_bit(gpu, target, size):
    noise = np.random.default_rng(1).bytes(size * 8)
    for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">i8", "?"):
        array = np.frombuffer(noise, dtype) if dtype != "?" else np.frombuffer(noise, "i1") > 0
        assert_same(gpu.run(copy_job(target, array))["x"], array)


@pytest.mark.parametrize("size", SIZES)
def test_bfloat16(gpu, any_target, size):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    array = grid(size).astype(bfloat16).T
    assert_same(gpu.run(copy_job(any_target, array))["x"], array.astype(np.float32))
    for destination in (np.zeros_like(array, order="C"), np.zeros_like(array, order="F")):
        assert gpu.run(copy_job(any_target, array, destination))["x"] is destination
        assert np.array_equal(destination, array)


@pytest.mark.parametrize("allocate", [np.empty, gpud.empty], ids=["ordinary", "shared"])
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_read_and_written_row_major_and_alone(axpy, view, size, allocate):
    base, expected_base = grid(size, allocate), grid(size)
    y, expected = VIEWS[view](base), VIEWS[view](expected_base)
    x = np.arange(y.size, dtype="f4")
    expected += 2 * x.reshape(y.shape)
    assert axpy(gpud.inout(y), x, y.size, 2) is y
    assert_same(y, expected)
    assert_same(base, expected_base)


def test_only_marked_arrays_change(gpu, axpy):
    x, y = np.float32([1, 2]), np.float32([10, 20])
    gpu.run(axpy(y, x, 2, job=True))
    assert y.tolist() == [10, 20]
    with pytest.raises(gpud.InvalidError, match="mark its outputs"):
        axpy(y, x, 2)
    assert axpy(gpud.into(y), np.broadcast_to(np.float32(3), 2), 2).tolist() == [3, 3]
    first, second = axpy(
        gpud.Buffer(dtype=np.float32, shape=2, fill=1, output=True), gpud.inout(x), 2
    )
    assert first.tolist() == [2, 3] and second is x


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("float", np.float32(0.1), np.float32([0.1])),
        ("float", np.float16(2.5), np.float32([2.5])),
        ("float", -0.0, np.float32([-0.0])),
        ("float", float("nan"), np.float32([np.nan])),
        ("float", np.float32("-inf"), np.float32([-np.inf])),
        ("int", np.int64(-7), np.int32([-7])),
        ("int", np.True_, np.int32([1])),
        ("long", 2**63 - 1, np.int64([2**63 - 1])),
        ("long", np.int64(-(2**53) - 1), np.int64([-(2**53) - 1])),
        ("int2", (np.uint8(3), 4), np.int32([3, 4])),
    ],
    ids=repr,
)
def test_scalars(gpu, target, name, value, expected):
    store = kernel(gpu, target, "store", defines={"T": name})
    assert_same(store(gpud.out_like(expected), value, grid=1, block=1), expected)


def test_numpy_scalars_carry_their_types_where_the_code_has_none(gpu):
    x = np.zeros(1, "f4")
    job = gpu.kernel(KERNELS / "scale.ptx").job(x, np.float32(2), grid=1, block=1)
    assert job["steps"][0]["args"] == ["arg0", {"float32": 2}]
    job = gpu.kernel(KERNELS / "store.cu").job({"struct": [np.int32(7), x]}, grid=1, block=1)
    assert job["steps"][0]["args"] == [{"struct": [{"int32": 7}, "arg0_1"]}]
    assert job["buffers"]["arg0_1"] is x


@pytest.mark.only("cuda")
def test_what_a_kernel_prints_is_shown_as_text(gpu, target, capsys):
    source = r'__global__ void k(int n) { printf("%d \033[2J\n", n); }'
    assert gpu.kernel(source=source, entry="k", device=target.uuid)(7, grid=1, block=1) is None
    assert capsys.readouterr().out == "7 \\x1b[2J\n"


@pytest.mark.parametrize(
    ("buffer", "words"),
    [
        (np.zeros(2, "c32"), "buffers.x: its dtype, complex256"),
        (np.array([{}]), "Python objects"),
        (np.zeros(2, "i4,f4"), "structured"),
        (np.ma.array([1, 2], mask=[0, 1]), "mask"),
        ({"data": np.zeros(2), "dtype": "float32"}, "holds float64"),
        ({"data": np.zeros((2, 3)), "shape": (3, 2)}, "declared with [3, 2]"),
        ({"data": np.zeros(2), "fill": 1}, "not both"),
        ({"data": np.zeros(3), "output": np.zeros(2)}, "buffers.x.output: its data has the shape"),
        ({"data": np.zeros(2), "output": np.zeros(2, "f4")}, "holds float32"),
        ({"output": np.frombuffer(b"abcd", "u1")}, "read-only"),
        ({"dtype": "int32", "data": {1, 2}}, "of the type set"),
        ({"dtype": "int32", "shape": [1], "keep": "a\0b"}, "\\u0000"),
        ({"dtype": "int32", "shape": [1], "keep": "\ud800"}, "surrogate"),
        (7, "buffers.x"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_buffer_that_cannot_be(gpu, any_target, buffer, words):
    with pytest.raises(gpud.InvalidError, match=re.escape(words)):
        gpu.run(any_target.job(buffers={"x": buffer}))


def test_a_job_cannot_write_past_a_shared_view(gpu, any_target):
    shared = gpud.empty(8, np.int32)
    shared[:] = 5
    with pytest.raises(gpud.InvalidError, match="8 elements"):
        gpu.run(any_target.job(buffers={"x": {"data": [1] * 8, "output": shared[:4]}}))
    with pytest.raises(gpud.InvalidError, match="written there too"):
        gpu.run(any_target.job(buffers={"x": {"output": shared[:4]}, "y": {"output": shared[::3]}}))
    assert shared.tolist() == [5] * 8


def test_data_beyond_the_inline_limits_travels_unasked(start_daemon, any_target):
    daemon = start_daemon("--max-request-bytes", "64K", "--max-inline-output-bytes", "64K")
    column = np.arange(600, dtype="f4").reshape(-1, 1)
    job = any_target.job(
        buffers={"a": column, "b": column.T, "c": {"output": True}, "large": np.ones(2**16)},
        steps=[{"op": "matmul", "args": ["a", "b"], "out": "c"}],
    )
    with gpud.connect(daemon.path) as gpu:
        assert_same(gpu.run(job)["c"], column @ column.T)


def test_more_large_arrays_than_a_job_has_regions(gpu, any_target):
    buffers = {f"x{i}": {"data": np.full(9000, i, "i4"), "output": True} for i in range(150)}
    result = gpu.run(any_target.job(buffers=buffers))
    assert [set(array.tolist()) for array in result.values()] == [{i} for i in range(150)]


def test_shared_memory_is_attached_once_and_goes_with_its_last_view(gpu, target):
    shared = gpud.empty(3 * 4096, np.uint8)
    shared[:] = np.arange(shared.size) % 251
    expected = shared[1:4000].copy()
    gpu.run(copy_job(target, shared[1:4000], shared[5003:9002]))
    view = shared[5003:9002]
    del shared
    assert_same(gpu.run(copy_job(target, view))["x"], expected)
    (user,) = (user for user in gpu.status()["users"] if user["uid"] == os.getuid())
    assert (user["descriptors"], user["pinned_bytes"]) == (1, 3 * 4096)
    del view
    wait_until(lambda: held(gpu) == (0, 0))


def test_a_refused_region_is_named_as_the_cause(start_daemon, any_target):
    daemon = start_daemon("--max-pinned-bytes", "1M", "--max-descriptors", "1")
    with gpud.connect(daemon.path) as gpu:
        with pytest.raises(gpud.LimitError, match="pinned_bytes"):
            gpu.run(copy_job(any_target, gpud.empty(2**21, np.uint8)))
        shared = gpud.empty(1, np.uint8)
        gpu.run(copy_job(any_target, shared))
        with pytest.raises(gpud.LimitError, match="descriptors"):
            gpu.run(copy_job(any_target, np.ones(2**16)))


def test_empty_refuses_what_numpy_would():
    with pytest.raises(MemoryError):
        gpud.empty(2**60, np.uint8)
    with pytest.raises(gpud.InvalidError, match="-1"):
        gpud.empty((2, -1))


@pytest.mark.parametrize("size", SIZES)
def test_kept_buffers(gpu, target, axpy, size):
    x = np.arange(size, dtype="f4")
    kept_x = gpu.keep(x, device=target.uuid, api=target.api)
    y = axpy(gpud.out_like(kept_x, keep=True), kept_x, size)
    assert axpy(y, x, size, 2) is None
    assert (y.dtype, y.shape) == ("float32", (size,))
    assert_same(np.asarray(y), 3 * x)
    assert_same(y.get(out=gpud.empty(size, "f4")), 3 * x)
    assert held(gpu)[1] == 2 * x.nbytes

    del kept_x
    wait_until(lambda: held(gpu)[1] == x.nbytes)
    y.release()
    with pytest.raises(gpud.InvalidError, match="released"):
        y.get()


def test_a_buffer_kept_by_name_outlives_its_handle(gpu, any_target):
    gpu.run(any_target.job(buffers={"x": {"data": np.arange(3), "keep": "w"}}))
    result = gpu.run({"buffers": {"x": {"from": "w", "keep": "v", "output": True}}})
    assert result["x"].tolist() == [0, 1, 2]
    result.kept["x"].release()


def test_a_kept_buffer_stays_with_its_client(gpu, daemon, any_target):
    with gpu.keep([1, 2], **any_target.job()) as kept, gpud.connect(daemon.path) as other:
        with pytest.raises(gpud.InvalidError, match="another client"):
            other.run({"buffers": {"x": kept}})
        with pytest.raises(TypeError, match="get"):
            pickle.dumps(kept)


def test_a_fault_loses_kept_buffers(gpu, target):
    with gpu.keep([1, 2], **target.job()) as kept:
        with pytest.raises(gpud.FaultError) as caught:
            gpu.run(target.crash())
        assert caught.value.data["lost"] == [kept.name]
        with pytest.raises(gpud.LostError):
            kept.get()


def test_an_output_whose_windows_overlap(gpu, any_target):
    windows = np.lib.stride_tricks.sliding_window_view(np.zeros(5), 2, writeable=True)
    with pytest.raises(gpud.InvalidError, match="elements overlap"):
        gpu.run(copy_job(any_target, np.ones((4, 2)), windows))
