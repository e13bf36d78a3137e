"""Arrays of PyTorch, CuPy and JAX, and any others with DLPack or the CUDA array interface."""

import gc
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import gpud
import numpy as np
import pytest
from support import SIZES, assert_same, kernel, run_python

# Or JAX takes most of the device's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

on_cuda = pytest.mark.only("cuda", "gpu")
VIEWS = {
    "plain": lambda array: array,
    "strided": lambda array: array[::2, 1:],
    "transposed": lambda array: array.T,
    "row": lambda array: array[1],
    "column": lambda array: array[:, 1],
    "scalar": lambda array: array[1, 1, ...],
    "empty": lambda array: array[:0],
}


@pytest.fixture
def gpu(daemon):
    """Without the check for open files, since the frameworks and CUDA keep some."""
    with gpud.connect(daemon.path) as client:
        yield client


def numbers(size):
    return np.arange(size, dtype="f4").reshape(4, -1)


def copied(gpu, target, array, output):
    return gpu.run(target.job(buffers={"x": {"data": array, "output": output}}))["x"]


class Exported:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **keys):
        return self._array.__dlpack__(**keys)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class ExportedAsOfOld(Exported):
    """From before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__(stream=stream)


@pytest.mark.parametrize("export", [Exported, ExportedAsOfOld])
@pytest.mark.parametrize("size", SIZES)
def test_dlpack_alone_is_enough(axpy, export, size):
    for view in [*VIEWS.values(), lambda array: array[::-1, ::-2]]:
        base, expected = numbers(size), numbers(size)
        x, y = view(numbers(size) + 1), export(view(base))
        assert_same(np.from_dlpack(axpy(gpud.out_like(y), export(x), x.size)), x)
        assert axpy(gpud.inout(y), export(x), x.size, 2) is y
        view(expected)[...] += 2 * x
        assert_same(base, expected)
        assert axpy(gpud.into(y), export(x), x.size) is y
        view(expected)[...] = x
        assert_same(base, expected)


def test_dlpack_wherever_an_array_goes(gpu, any_target):
    for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"):
        x, y = np.arange(6).astype(dtype), np.zeros(6, dtype)
        copied(gpu, any_target, Exported(x), Exported(y))
        assert_same(y, x)
        with gpu.keep(Exported(x), **any_target.job()) as kept:
            kept[:2] = Exported(x[4:])
            kept.get(out=Exported(y))
        assert y.tolist() == [4, 5, 2, 3, 4, 5]


def test_an_exported_array_is_let_go_even_after_an_error(axpy):
    x = np.ones(4, "f4")
    alive = weakref.ref(x)
    axpy(gpud.inout(Exported(x)), Exported(x), 4)
    with pytest.raises(gpud.InvalidError):
        axpy(gpud.inout(Exported(x)), Exported(x), 4, "two")
    assert x.tolist() == [2] * 4
    del x
    gc.collect()
    assert alive() is None


def test_what_dlpack_cannot_give(axpy):
    class OnRocm(Exported):
        def __dlpack_device__(self):
            return 10, 0

    class Broken(Exported):
        def __dlpack__(self, **_):
            return "no capsule"

    x, fixed = np.ones(4, "f4"), np.frombuffer(bytes(16), "f4")
    with pytest.raises(gpud.InvalidError, match="read-?only"):
        axpy(gpud.into(Exported(fixed)), x, 4)
    with pytest.raises(gpud.UnsupportedError, match="device"):
        axpy(gpud.out_like(x), OnRocm(x), 4)
    with pytest.raises(gpud.InvalidError, match="(?i)dlpack"):
        axpy(gpud.out_like(x), Broken(x), 4)
    assert not fixed.any()


def test_no_framework_is_imported(daemon, any_target):
    code = f"""
import gpud, sys
gpud.connect().run({any_target.add()})
print(sorted(sys.modules.keys() & ["torch", "cupy", "jax"]))
"""
    assert run_python(code, GPUD_SOCKET=str(daemon.path)) == "[]\n"


@dataclass
class Framework:
    make: Callable  # a copy of a NumPy array
    read: Callable  # the reverse
    cast: Callable = lambda array, dtype: array.astype(dtype)
    is_mutable: bool = True


def with_gpu(name):
    module = pytest.importorskip(name)
    if not module.cuda.is_available():
        pytest.skip(f"{name} has no GPU")
    return module


def torch_on(place):
    torch = with_gpu("torch") if place == "cuda" else pytest.importorskip("torch")
    return Framework(
        lambda array: torch.tensor(array, device=place),
        lambda tensor: tensor.detach().cpu().numpy(),
        lambda tensor, dtype: tensor.to(getattr(torch, dtype)),
    )


def cupy_on(_):
    return Framework(with_gpu("cupy").asarray, lambda array: array.get())


def jax_on(place):
    jax = pytest.importorskip("jax")
    if place == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("jax has no GPU")
    device = jax.devices(place)[0]
    return Framework(lambda array: jax.device_put(array.copy(), device), np.array, is_mutable=False)


@pytest.fixture(params=["torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def framework(request, target):
    name, place = request.param.split("-")
    if place == "cuda" and (target.api, target.kind) != ("cuda", "gpu"):
        pytest.skip("needs a CUDA target")
    return {"torch": torch_on, "cupy": cupy_on, "jax": jax_on}[name](place)


@pytest.fixture
def torch():
    return with_gpu("torch")


@pytest.fixture
def cupy():
    return with_gpu("cupy")


def assert_alike(result, model):
    def kind(array):
        return type(array), array.__dlpack_device__(), array.dtype, array.shape

    assert kind(result) == kind(model)


@pytest.mark.parametrize("size", SIZES)
def test_out_like_gives_the_same_kind_in_the_same_place(axpy, framework, size):
    made = []
    for view in VIEWS.values():
        x, expected = view(framework.make(numbers(size))), view(numbers(size))
        made.append((axpy(gpud.out_like(x), x, expected.size, 2), x, expected))
    for y, x, expected in made:
        assert_alike(y, x)
        assert_same(framework.read(y), np.asarray(2 * expected))
        assert_same(framework.read(x), expected)


@pytest.mark.parametrize("mark", [gpud.into, gpud.inout])
@pytest.mark.parametrize("size", SIZES)
def test_into_and_inout_write_a_view_alone_or_replace_it(axpy, framework, mark, size):
    for view in VIEWS.values():
        base, expected = framework.make(numbers(size)), numbers(size)
        y, x = view(base), view(numbers(size) + 1)
        result = axpy(mark(y), x, x.size, 2)
        view(expected)[...] = 2 * x + (view(expected) if mark is gpud.inout else 0)
        assert_alike(result, y)
        assert (result is y) == framework.is_mutable
        assert_same(framework.read(result), view(expected))
        assert_same(framework.read(base), expected if framework.is_mutable else numbers(size))
        if not framework.is_mutable:
            assert_same(framework.read(y), view(numbers(size)))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "float16", "bfloat16"])
def test_dtypes(gpu, target, framework, dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")  # from which CuPy has it
    expected = numbers(200) % (2 if dtype == "bool" else 100)
    x = framework.cast(framework.make(expected), dtype).T
    zeros = gpu.run(target.job(buffers={"x": gpud.out_like(x)}))["x"]
    y = copied(gpu, target, x, zeros)
    assert_alike(y, x)
    assert_same(framework.read(framework.cast(y, "float32")), expected.T)


def test_complex_numbers(gpu, target, framework):
    expected = numbers(200) + 1j * numbers(200)[::-1]
    for conjugate in (lambda array: array), (lambda array: array.conj()):
        x = conjugate(framework.make(expected)).T
        y = gpu.run(target.job(buffers={"x": {"data": x} | gpud.out_like(x)}))["x"]
        assert_alike(y, x)
        assert_same(framework.read(y), conjugate(expected).T)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("place", ["cpu", "cuda"])
@on_cuda
def test_pytorchs_8_bit_floats(gpu, target, torch, place, dtype):
    x = (torch.arange(-100, 100, device=place) / 7).to(getattr(torch, dtype)).reshape(4, -1).T
    expected = x.float().cpu().numpy()
    assert_same(copied(gpu, target, x, True), expected)
    y = copied(gpu, target, x, torch.empty_like(x))
    assert_same(y.float().cpu().numpy(), expected)
    with gpu.keep(x, **target.job()) as kept:
        assert_same(torch.from_dlpack(kept).float().cpu().numpy(), expected)


def test_keeping_an_array_copies_it(gpu, target, axpy, framework):
    x = framework.make(numbers(12))
    with gpu.keep(x, **target.job()) as kept:
        axpy(kept, x, 12)
        kept[0] = x[1]
        assert_same(kept.get(), np.vstack([numbers(12)[1], 2 * numbers(12)[1:]]))
    assert_same(framework.read(x), numbers(12))


def test_a_crash_harms_no_array(gpu, target, axpy, framework):
    given, other = framework.make(np.int32([4, 5])), framework.make(numbers(12))
    earlier = axpy(gpud.out_like(other), other, 12)
    with pytest.raises(gpud.FaultError):
        kernel(gpu, target, "crash")(gpud.inout(given), grid=1, block=1)
    assert framework.read(given + 1).tolist() == [5, 6]
    for array in (other, earlier, axpy(gpud.out_like(other), other, 12)):
        assert_same(framework.read(array), numbers(12))


@pytest.mark.parametrize("framework", ["torch-cpu", "torch-cuda"], indirect=True)
def test_tensors_that_are_more_than_their_memory(axpy, framework):
    x = framework.make(np.float32([1, 2, 3]))
    for tensor in (x.clone().requires_grad_(), x[1].expand(3), (x * 1j).conj().imag):
        y = axpy(gpud.out_like(tensor), tensor, 3)
        assert (y.tolist(), y.requires_grad) == (tensor.tolist(), False)
    with pytest.raises(gpud.InvalidError):
        axpy(gpud.into(x[1].expand(3)), x, 3)
    with pytest.raises(gpud.InvalidError):
        axpy(gpud.out_like(x), x.to_sparse(), 3)


@on_cuda
def test_any_strides_on_the_device(gpu, target, cupy):
    for dtype in ("u1", "f2", "f4", "i8"):
        expected = (np.arange(2**12) % 251).astype(dtype).reshape((2,) * 12)
        base = cupy.asarray(expected)
        for view in (
            lambda array: array.T,
            lambda array: array.reshape(64, 64)[::-1, ::-3],
            lambda array: array.reshape(64, 64)[1::2, 16:48],
            lambda array: array.reshape(-1)[1:],
        ):
            copied(gpu, target, view(base + 1), view(base))
            view(expected)[...] += 1
            assert_same(base.get(), expected)


@on_cuda
def test_more_than_four_billion_strided_elements(gpu, target, torch):
    column = (torch.arange(65_600, device="cuda") % 251).to(torch.uint8)
    with gpu.keep(column[:, None].expand(-1, 65_537), **target.job()) as kept:
        for row in (0, 40_000, 65_599):
            assert set(kept[row].get().tolist()) == {row % 251}


def check_order(axpy, x, y, stall):
    """The stream is busy before each call. The first round loads kernels, which waits."""
    for value in (1, 2, 3):
        stall()
        x[...] = value
        new = axpy(gpud.out_like(x), x, len(x)) + 10
        stall()
        before = y + 0
        axpy(gpud.into(y), np.full(len(y), value, "f4"), len(y))
        after = y + 0
        seen = [set(array.tolist()) for array in (new, before, after)]
        assert seen == [{value + 10}, {value - 1}, {value}]


@on_cuda
def test_order_against_a_stream_of_pytorch(target, axpy, torch):
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        with torch.cuda.stream(stream):
            x, y = torch.zeros((2, 100_000), device="cuda")
            check_order(axpy, x, y, lambda: torch.cuda._sleep(100_000_000))


class WithInterface:
    """Has the CUDA array interface and nothing else."""

    def __init__(self, array):
        self._array = array

    @property
    def __cuda_array_interface__(self):
        return self._array.__cuda_array_interface__


def cupy_stall(cupy):
    source = """extern "C" __global__ void stall()
    { for (long long start = clock64(); clock64() - start < 100000000;); }"""
    stall = cupy.RawKernel(source, "stall")
    return lambda: stall((1,), (1,), ())


@on_cuda
def test_order_against_a_stream_of_cupy(target, axpy, cupy):
    for stream in (cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.null):
        with stream:
            check_order(axpy, *cupy.zeros((2, 100_000), "f4"), cupy_stall(cupy))


@on_cuda
def test_the_cuda_array_interface_alone_is_enough(target, axpy, cupy):
    stall, streams = cupy_stall(cupy), cupy.cuda.Stream
    for stream in (streams.null, streams.ptds, streams(non_blocking=True)):
        with stream:
            x, base = cupy.zeros(4, "f4"), cupy.ones(8, "f4")
            stall()
            x += 3
            y = WithInterface(base[::-2])
            assert axpy(gpud.inout(y), WithInterface(x), 4, 2) is y
            assert base.tolist() == [1, 7] * 4


@on_cuda
def test_from_dlpack_gives_the_kept_buffer_itself(gpu, target, axpy, torch):
    kept = gpu.keep(np.zeros((4, 3), "f4"), **target.job())
    ones = gpu.keep(np.ones(12, "f4"), **target.job())
    for _ in range(100):
        axpy(kept, ones, 12)
    tensor, column = torch.from_dlpack(kept), torch.from_dlpack(kept[1:, 2])
    assert tensor.is_cuda and tensor.tolist() == [[100] * 3] * 4

    for expected in (202, 406):
        torch.cuda._sleep(100_000_000)
        tensor *= 2
        axpy(kept, ones, 12, 2)
        gpu.wait()
        assert column.tolist() == [expected] * 3
    column.zero_()
    assert kept.get()[:, 2].tolist() == [406, 0, 0, 0]

    kept.release()
    with gpu.keep(np.ones((4, 3), "f4"), **target.job()), pytest.raises(gpud.FaultError):
        gpu.run(target.crash())
    gpu.close()
    assert (tensor + 1).tolist() == [[407] * 3] + [[407, 407, 1]] * 3


@on_cuda
def test_the_other_frameworks_take_a_kept_buffer_too(gpu, target, cupy):
    jax = pytest.importorskip("jax")
    with gpu.keep(numbers(12), **target.job()) as kept:
        assert_same(cupy.from_dlpack(kept).get(), numbers(12))
        assert_same(np.array(jax.numpy.from_dlpack(kept)), numbers(12))


@on_cuda
def test_a_forked_child_is_told_why_it_has_no_cuda(daemon, target, cupy):
    code = f"""
import cupy, gpud, os, types
gpu, array = gpud.connect(), cupy.ones(4)
x = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
gpu.keep(x, **{target.job()})
if os.fork() == 0:
    try:
        gpu.keep(x, **{target.job()})
    except gpud.UnsupportedError as error:
        print("fork" in str(error), flush=True)
    os._exit(0)
print(os.wait()[1], gpu.keep(x, **{target.job()}).get().sum())
"""
    output = run_python(code, GPUD_SOCKET=str(daemon.path), PYTHONWARNINGS="ignore:This process")
    assert output == "True\n0 4.0\n"


@pytest.mark.only("vulkan", "gpu")
def test_a_shader_refuses_a_cuda_tensor(target, axpy, torch):
    x = torch.ones(4, device="cuda")
    with pytest.raises(gpud.UnsupportedError, match="(?i)vulkan"):
        axpy(gpud.inout(x), x, 4)
    assert x.tolist() == [1] * 4


@pytest.mark.only("vulkan")
def test_a_buffer_kept_by_vulkan_is_not_exported(gpu, target):
    refusal = pytest.raises((BufferError, gpud.UnsupportedError), match="(?i)vulkan|cuda")
    with gpu.keep(numbers(12), **target.job()) as kept, refusal:
        kept.__dlpack__()


def test_pytorch_knows_that_an_output_has_changed(gpu, any_target):
    torch = pytest.importorskip("torch")
    weights, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weights * x).sum()
    gpu.run(any_target.job(buffers={"x": {"data": np.zeros(4, "f4"), "output": x}}))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
