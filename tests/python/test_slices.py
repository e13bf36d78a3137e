"""A slice of a kept buffer is a view, which behaves as NumPy's would."""

import math
from concurrent.futures import ThreadPoolExecutor

import gpud
import numpy as np
import pytest
from harness import wait_until
from support import assert_same, held

INDICES = [
    np.s_[...],
    np.s_[()],
    np.s_[1],
    np.s_[-1, np.int64(2)],
    np.s_[3, 4, -1],
    np.s_[1:3],
    np.s_[-2:100],
    np.s_[2, 1, 1:4],
    np.s_[3:1],
    np.s_[:, 5:],
    np.s_[::2],
    np.s_[::-1],
    np.s_[:, 2],
    np.s_[..., 0],
    np.s_[1:, 4:0:-3, ::5],
    np.s_[None, 1, ..., None, 2:4],
]


def numbers(*shape, dtype="f4"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_reading(gpu, target, dtype):
    array = numbers(4, 5, 6, dtype=dtype)
    kept = gpu.keep(array, **target.job())
    for index in INDICES:
        view, expected = kept[index], np.asarray(array[index])
        assert (view.shape, view.dtype) == (expected.shape, kept.dtype), index
        assert_same(view.get(), expected)
        assert_same(np.asarray(view), expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_writing_changes_the_slice_alone(gpu, target, dtype):
    array = numbers(4, 5, 6, dtype=dtype)
    kept = gpu.keep(array, **target.job())
    for i, index in enumerate(INDICES):
        shape = array[index].shape
        for values in (i, numbers(*shape, dtype=dtype), numbers(*shape[-1:], dtype=dtype).tolist()):
            kept[index] = array[index] = values
            assert_same(kept.get(), array)


def test_slices_of_a_large_buffer(gpu, target):
    array = numbers(700, 1001)
    kept = gpu.keep(array, **target.job())
    for index in (np.s_[699, -10:], np.s_[1:-1], np.s_[:, 7], np.s_[::-2, 1::3]):
        assert_same(kept[index].get(), array[index])
        kept[index] = array[index] = -array[index]
    assert_same(kept.get(), array)


def test_a_view_of_a_view_shows_later_changes(gpu, any_target):
    array = numbers(6, 8)
    kept = gpu.keep(array, **any_target.job())
    view, expected = kept[1:][::-2, 2:][1], array[1:][::-2, 2:][1]
    kept[3] = array[3] = -1
    view[::2] = expected[::2] = [7, 8, 9]
    out = np.zeros(12, "f4")[::2]
    assert view.get(out=out) is out
    assert_same(out, expected)
    assert_same(kept.get(), array)


def test_the_values_may_change_once_they_are_assigned(gpu, any_target):
    kept, values = gpu.keep(np.zeros((8, 20_000), "i4"), **any_target.job()), np.zeros(20_000, "i4")
    for i in range(8):
        values[:] = i
        kept[i] = values
    assert [set(row) for row in kept.get().tolist()] == [{i} for i in range(8)]


@pytest.mark.parametrize("start", [0, 1, 10, 64])
def test_a_contiguous_view_is_an_argument(gpu, target, axpy, start):
    y, x = np.s_[start : start + 10], np.s_[start + 128 : start + 138]
    array = numbers(300)
    kept = gpu.keep(array, **target.job())
    assert axpy(kept[y], kept[x], 10, 2) is None
    array[y] += 2 * array[x]
    assert_same(axpy(gpud.out_like(kept[y]), kept[y], 10), array[y])
    assert_same(kept.get(), array)


def test_a_loop_over_rows(gpu, target, axpy):
    kept = gpu.keep(np.zeros((50, 3), "f4"), **target.job())
    ones = gpu.keep(np.ones(3, "f4"), **target.job())
    for i in range(50):
        axpy(kept[i], ones, 3, i)
    axpy(kept[7, 1], ones, 1, 100)
    expected = np.repeat(numbers(50, 1), 3, axis=1)
    expected[7, 1] += 100
    assert_same(kept.get(), expected)


def test_a_view_in_a_job_has_its_own_shape(gpu, target):
    kept = gpu.keep(numbers(4, 2, 3), **target.job())
    job = target.job(
        buffers={"x": kept[1:3], "s": {"output": True}},
        steps=[{"op": "sum", "args": ["x"], "axis": -1, "out": "s"}],
    )
    assert_same(gpu.run(job)["s"], numbers(4, 2, 3)[1:3].sum(-1))


def test_a_view_with_gaps_is_no_argument(gpu, target, axpy):
    kept = gpu.keep(numbers(4, 4), **target.job())
    for view in (kept[::2], kept[:, 1], kept[0, ::-1]):
        with pytest.raises(gpud.InvalidError, match="contiguous"):
            axpy(view, np.ones(4, "f4"), 4)
    assert_same(kept.get(), numbers(4, 4))


def test_wrong_indices_and_values_change_nothing(gpu, any_target):
    kept = gpu.keep(numbers(4, 5), **any_target.job())
    for index in (4, -5, (0, 5), (0, 0, 0), (..., ...), 2**70):
        with pytest.raises(IndexError):
            kept[index]
    for index in ([0, 1], np.array([0, 1]), np.ones(4, bool), True, 1.0, "a", np.s_[::0]):
        with pytest.raises((IndexError, TypeError, ValueError, gpud.InvalidError)):
            kept[index] = 1
    for values in (np.ones(4, "f4"), np.ones((2, 5), "f4"), "a"):
        with pytest.raises((ValueError, gpud.InvalidError)):
            kept[0] = values
    assert_same(kept.get(), numbers(4, 5))


def test_a_read_only_buffer_can_only_be_read(gpu, target):
    kept = gpu.keep(numbers(20), readonly=True, **target.job())
    with pytest.raises(gpud.Error, match="read-?only"):
        kept[2:4] = 0
        gpu.wait()
    assert kept[1:5].get().tolist() == [1, 2, 3, 4]


def test_a_view_holds_its_buffer_until_that_is_released(gpu, any_target):
    view = gpu.keep(numbers(20), **any_target.job())[3]
    assert (view.shape, view.get().item(), held(gpu)[1]) == ((), 3, 80)
    del view
    wait_until(lambda: held(gpu)[1] == 0)

    with gpu.keep(numbers(20), **any_target.job()) as kept:
        view = kept[2:]
    with pytest.raises(gpud.InvalidError, match="released"):
        view.get()


def test_threads_assign_to_interleaved_columns(gpu, any_target):
    kept = gpu.keep(np.zeros((100, 2), "i4"), **any_target.job())

    def count_up(column):
        for i in range(100):
            kept[:, column] = i
            assert (kept[:, column].get() == i).all()

    with ThreadPoolExecutor() as pool:
        list(pool.map(count_up, range(2)))


def test_what_cannot_be_assigned_changes_nothing(gpu, any_target):
    kept, other = (gpu.keep(numbers(6, dtype="i4"), **any_target.job()) for _ in range(2))
    for index in np.s_[:3], np.s_[::2]:
        for values, words in (
            (np.ma.array(np.int32([7, 8, 9]), mask=[0, 1, 0]), "mask"),
            (0.5, "0.5"),
        ):
            with pytest.raises(gpud.InvalidError, match=words):
                kept[index] = values
    with pytest.raises(gpud.InvalidError, match="assign to a slice"):
        other.get(out=kept)
    assert kept.get().tolist() == [0, 1, 2, 3, 4, 5]


def test_bfloat16_stays_so_between_kept_buffers(gpu, any_target):
    buffer = {"dtype": "bfloat16", "data": [1, 2, 3, 4], "keep": True}
    kept = gpu.run(any_target.job(buffers={"x": buffer})).kept["x"]
    kept[:] = kept[::-1]
    kept[::2] = kept[:2]
    copy = gpu.keep(kept, **any_target.job())
    assert (copy.dtype, copy.get().tolist()) == ("bfloat16", [4, 3, 3, 1])
