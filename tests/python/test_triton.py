"""Triton's kernels. Without a GPU they are still compiled, and their launches are recorded."""

import importlib.util
import json
import subprocess
import sys
import threading
import weakref
from types import SimpleNamespace

import gpud
import numpy as np
import pytest
from gpud import _gpud
from gpud.kept import Kept
from gpud.loading import with_keys
from harness import EXAMPLES, PATIENCE
from support import code_blocks, environment, promised_output

triton = pytest.importorskip("triton")

import triton_cases as cases  # noqa: E402
from gpud.triton import compiler  # noqa: E402
from triton_cases import CASES, M, X, Y, blocks, tiles  # noqa: E402

SOFTMAX = EXAMPLES / "triton" / "softmax.py"
on_cuda = pytest.mark.only("cuda", "gpu")


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


@pytest.fixture
def gpu(daemon):
    """Without the check for open files, since Triton keeps some."""
    with gpud.connect(daemon.path) as client:
        yield client


@pytest.fixture
def hopper(gpu):
    return lambda function: gpu.kernel(function, arch="sm_90")


def run_with(monkeypatch, run):
    """Gives each call's job to `run`, and not to the daemon."""
    real = _gpud.Kernel
    monkeypatch.setattr(_gpud, "Kernel", lambda *a: SimpleNamespace(_job=real(*a)._job, _run=run))


def snapshot(job):
    step = step_of(job) | {"args": json.loads(_gpud.to_json(step_of(job)["args"]))}
    return job | {"buffers": dict(job["buffers"]), "steps": [step]}


@pytest.fixture
def recorded(monkeypatch):
    """A call returns the job that it would send. Gives the list of calls that asked Triton."""
    compile_for, asked = compiler.compile_for, []
    run_with(monkeypatch, snapshot)
    monkeypatch.setattr(compiler, "compile_for", lambda *a: asked.append(a) or compile_for(*a))
    return asked


@pytest.fixture
def hopper_only(gpu, target):
    (device,) = (device for device in gpu.devices() if device["uuid"] == target.uuid)
    if float(device["compute_capability"]) < 9:
        pytest.skip("needs compute capability 9.0")


def lowered(job, params=None):
    return with_keys(job, params, {})[0]


def step_of(job):
    (step,) = job["steps"]
    return step


def code_of(job):
    (kernel,) = job["kernels"].values()
    return kernel["code"].json() if "code" in kernel else kernel["base64"]


def size_of(argument):
    if not isinstance(argument, dict) or "buffer" in argument:
        return 8
    (key,) = argument
    return 128 if key == "tensor_map" else np.dtype(key).itemsize


def check_against_cubin(gpu, job, arch):
    step = step_of(job)
    (kernel,) = gpu.inspect(**job["kernels"][step["kernel"]], arch=arch)["kernels"]
    declared = kernel["signature"].partition("(")[2].rstrip(")").split(", ")
    assert declared == [f"{size_of(argument)} bytes" for argument in step["args"]]


# With no GPU.


@pytest.mark.parametrize("name", CASES)
def test_the_arguments_fit_the_cubin(gpu, hopper, name):
    function, args, keywords, _ = CASES[name]
    check_against_cubin(gpu, lowered(hopper(function).job(*args, **keywords)), "sm_90")


def test_descriptors_become_pointers_on_older_cards(gpu):
    function, args, keywords, _ = CASES["descriptors"]
    job = lowered(gpu.kernel(function, arch="sm_80").job(*args, **keywords))
    assert step_of(job)["args"][:3] == ["arg0", {"int64": 16}, {"int64": 64}]
    check_against_cubin(gpu, job, "sm_80")


@pytest.mark.parametrize("name", CASES)
def test_a_second_call_sends_the_same(hopper, recorded, name):
    function, args, keywords, _ = CASES[name]
    kernel = hopper(function)
    first, second = (kernel(*args, **keywords) for _ in range(2))
    for step in (step_of(first), step_of(second)):
        step["grid"] = np.ravel(step.get("grid", 0)).tolist()
    assert (code_of(first), first["steps"]) == (code_of(second), second["steps"])
    assert list(first["buffers"]) == list(second["buffers"])
    is_warm = name not in ("offset", "float8", "uint64", "named tuple", "descriptors", "hook")
    assert len(recorded) == (1 if is_warm else 2)


def test_the_launchs_keys(hopper):
    def keys(name):
        function, args, keywords, _ = CASES[name]
        return lowered(hopper(function).job(*args, **keywords))

    assert step_of(keys("cluster")).items() >= {"grid": (4,), "cluster": 2, "block": 128}.items()
    assert step_of(keys("cooperative"))["cooperative"]
    assert step_of(keys("empty grid"))["size"] == (0,)
    assert step_of(keys("shared memory"))["shared_bytes"] > 48 * 1024
    assert step_of(keys("shared memory"))["block"] == 256
    assert keys("scratch")["buffers"]["triton_scratch"] == {"dtype": "uint8", "shape": [2 * 256]}
    assert step_of(keys("hook"))["args"][0]["tensor_map"]["box"][0] == 16


def test_warm_calls_specialize_as_triton_does(hopper, recorded):
    """Each value goes to a kernel that has seen the others, and to one that has not."""
    warm, y = hopper(cases.put), gpud.out(1, "float64")
    numbers = [0, 16, -16, 2, 17, -1, 1, 2**31 - 1, -(2**31), 2**31, -(2**31) - 1, 2**63, 2**40]
    for value in [*numbers, True, False, 1.0, 0.5, None]:
        ours, fresh = warm[1](y, value), hopper(cases.put)[1](y, value)
        assert code_of(ours) == code_of(fresh), value
        assert step_of(ours)["args"] == step_of(fresh)["args"]
    assert step_of(warm[1](y, 1))["args"] == ["arg0", None, None]
    assert step_of(warm[1](y, 2**31))["args"][1] == {"int64": 2**31}
    scale = hopper(cases.scale)
    codes = [code_of(scale[2](Y, X, n, 1, 512)) for n in (1024, 1000, 1008, 1023)]
    assert codes[0] == codes[2] != codes[1] == codes[3]

    recorded.clear()
    assert step_of(warm[3](y, 4096))["args"][1] == {"int32": 4096}
    assert step_of(warm[0, 2](y, 0)).items() >= {"size": (0, 2), "block": 128}.items()
    assert not recorded


def test_equal_constants_do_not_share_code(hopper, recorded):
    kernel = hopper(cases.put_checksum)
    wrapped = [triton.language.constexpr(value) for value in (3, 3.0)]
    for values in ([1, 1.0], [0.0, -0.0], [(2,), (2.0,)], [*np.float32([0.0, -0.0])], wrapped):
        codes = [code_of(kernel[1](Y, value, type(value) is tuple)) for value in values * 2]
        assert codes[0] == codes[2] != codes[1] == codes[3], values
    assert len(recorded) == 10


def test_a_warm_call_sees_dtypes_and_strides(hopper, recorded):
    kernel, wide = hopper(cases.put), np.zeros(4, "float64")
    handle = SimpleNamespace(name="kept", is_chosen=False)

    def kept(array):
        return Kept(handle, array.dtype.name, gpud.indexing.whole(array.shape))

    forms = (gpud.out_like, gpud.into, gpud.inout, lambda array: array, kept)
    forms += (lambda array: gpud.Buffer({"from": kept(array)}),)  # is never warm
    for form in forms:
        codes = [code_of(kernel[1](form(array), 7)) for array in (wide, X, wide, X)]
        assert codes[0] == codes[2] != codes[1] == codes[3]
    assert len(recorded) == 2 * len(forms) + 2
    for form in forms[1:4]:
        with pytest.raises(gpud.InvalidError, match="y: the array is not contiguous"):
            kernel[1](form(M.T), 7)


def test_only_an_offset_can_lack_alignment(hopper, recorded):
    kernel = hopper(cases.scale)

    def code(x):
        return code_of(kernel[2](Y, x, 1024, 1, 512))

    assert code(X) == code(X[1:]) == code({"buffer": X, "offset": 4})
    assert code(X) != code({"buffer": X, "offset": 1})


def test_a_call_is_made_from_the_callers_frame(hopper, monkeypatch):
    """The error of a queued call names that frame's line."""
    run_with(monkeypatch, lambda _: sys._getframe(1))
    for name in ("plain", "cluster", "heuristics"):
        function, args, keywords, _ = CASES[name]
        kernel = hopper(function)
        assert kernel(*args, **keywords) is kernel(*args, **keywords) is sys._getframe()


def test_warm_calls_share_nothing(hopper, monkeypatch):
    """Another call may come while one waits for its job, and no array outlives its call."""
    kernel, x, jobs = hopper(cases.scale), X.copy(), []

    def run(job):
        if step_of(snapshot(job))["args"][2] == {"int32": 32}:
            kernel[3](Y, Y, 48)
        jobs.append((step_of(snapshot(job))["args"][:3], list(job["buffers"])))

    run_with(monkeypatch, run)
    for n in (16, 32, 64):
        kernel[1](Y, gpud.inout(x) if n == 64 else gpud.out_like(x), n)
    kernel[1](Y, gpud.inout(x), 80)
    assert jobs[1] == (["arg0", "arg0", {"int32": 48}], ["arg0"])
    assert jobs[2] == (["arg0", "arg1", {"int32": 32}], ["arg0", "arg1"])
    x = weakref.ref(x)
    assert x() is None


def test_a_changed_global_is_an_error(hopper, recorded, monkeypatch):
    kernel = hopper(cases.advance)
    kernel[1](Y)
    monkeypatch.setattr(cases, "STEP", triton.language.constexpr(2))
    with pytest.raises(gpud.CompileError, match="STEP has changed"):
        kernel[1](Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: k[1](Y, X), r"scale\(y, x, n, factor, BLOCK\): missing .* 'n'"),
        (lambda k: k[1](Y, X, 1, 2, 3, 4), "too many positional"),
        (lambda k: k[1](Y, X, 1, n=1), "multiple values for argument 'n'"),
        (lambda k: k[1](Y, X, 1, BLOK=8), '"BLOK" is neither .* nearest is BLOCK'),
        (lambda k: k[1](Y, X, 1, block=8), '"block" is neither'),
        (lambda k: k[1](Y, X, 1, time=True), "no timings"),
        (lambda k: k.job(Y, X, 1, kernel=3), "`kernel` is a step's own key"),
        (lambda k: k(Y, X, 1), "needs a grid"),
        (lambda k: k[1](Y, X, 1, grid=1), "given twice"),
        (lambda k: k[1, 1, 1, 1](Y, X, 1024), "grid: expected one to three"),
        (lambda k: k[2.5](Y, X, 1024), "grid: expected a whole number"),
        (lambda k: k[1](Y, X, 2**64), "n: Triton takes arrays, numbers of up to 64 bits"),
        (lambda k: k[1](Y, X, object()), "n: Triton takes"),
        (lambda k: k[1](Y, X, 1, BLOCK=X), "BLOCK: it is a constexpr"),
        (lambda k: k[1](Y, X.view("complex64"), 1), "x: Triton has no complex numbers"),
        (lambda k: k[1](Y, X[::2], 1), "x: the array is not contiguous"),
        (lambda k: k[1](Y, gpud.Buffer(file="x.npy"), 1), "x: .* state its `dtype`"),
        (lambda k: k[1](Y, tiles(M, swizzle=64), 1), "x: for Triton, which chooses the rest"),
        (lambda k: k[1](Y, tiles(X), 1), "a number for each axis"),
        (lambda k: k[1](X, X, 1024), "nothing that the kernel writes would come back"),
    ],
)
def test_a_wrong_call(hopper, call, message):
    with pytest.raises(gpud.InvalidError, match=message):
        call(hopper(cases.scale))


def test_annotations_are_checked(hopper):
    function, (y, *numbers), _, _ = CASES["annotations"]
    with pytest.raises(gpud.InvalidError, match=r"y: it is declared as \*fp64, .* holds float32"):
        hopper(function)[1](Y, *numbers)
    with pytest.raises(gpud.InvalidError, match="d: it is declared as float64, .* not an array"):
        hopper(function)[1](y, *numbers[:3], X, *numbers[4:])


def test_a_wrong_kernel(gpu):
    with pytest.raises(gpud.InvalidError, match="give `num_warps` to a Triton kernel's call"):
        gpu.kernel(cases.scale, num_warps=4)
    with pytest.raises(gpud.InvalidError, match=r"takes gpu.kernel\(function\)"):
        gpu.run({"kernels": {"k": cases.scale}})


def test_a_compile_error(hopper):
    line = cases.broken.fn.__code__.co_firstlineno + 2
    message = f"triton_cases.py:{line}: broken did not compile: .*power of 2"
    with pytest.raises(gpud.CompileError, match=message) as caught:
        hopper(cases.broken)[1](Y)
    assert "return tl.arange(0, 3)" in caught.value.data["log"]


def test_code_sees_the_daemons_device(gpu, monkeypatch):
    def having(*capabilities):
        found = [{"uuid": c, "apis": ["cuda"], "compute_capability": c} for c in capabilities]
        monkeypatch.setattr(gpu, "devices", lambda: [*found, {"apis": ["vulkan"]}])
        return lowered(gpu.kernel(cases.is_hopper).job(Y, grid=1))

    check_against_cubin(gpu, having("9.0"), "sm_90")
    with pytest.raises(gpud.CompileError, match="static_assert"):
        having("8.0")
    with pytest.raises(gpud.NoDeviceError, match="name a `device`"):
        having("8.0", "9.0")


def test_no_cuda_device(start_daemon):
    daemon = start_daemon(env={"CUDA_VISIBLE_DEVICES": ""})
    with gpud.connect(daemon.path) as gpu, pytest.raises(gpud.NoDeviceError):
        gpu.kernel(cases.put)[1](Y, 7)


def test_other_threads_keep_tritons_driver(hopper, monkeypatch):
    real, seen = SimpleNamespace(get_current_device=lambda: 5), []

    def look(*_, **__):
        active = triton.runtime.driver.active
        thread = threading.Thread(target=lambda: seen.append(active.get_current_device()))
        thread.start()
        thread.join()

    monkeypatch.setattr(triton.runtime.driver, "_active", real)
    monkeypatch.setattr(cases.put, "pre_run_hooks", [look])
    lowered(hopper(cases.put).job(Y, 7, grid=1))
    assert seen == [5] and triton.runtime.driver.active is real


def sweep(kernel, expected=X * 2):
    launch = {"kernel": "k", "args": ["y", "x", 1024], "grid": blocks, "time": {"runs": 3}}
    return {
        "params": {"BLOCK": [128, 512], "WARPS": [4, 8]},
        "kernels": {"k": kernel},
        "buffers": {"x": X, "y": {"like": "x", "output": True}, "expected": expected},
        "steps": [
            launch | {"BLOCK": "${BLOCK}", "num_warps": "${WARPS}"},
            {"op": "compare", "args": ["y", "expected"]},
        ],
    }


def test_params_feed_constexprs_and_options(hopper):
    job = sweep(hopper(cases.scale))
    for params, grid, block in ((None, (8,), 128), ({"BLOCK": 512, "WARPS": 8}, (2,), 256)):
        step = lowered(job, params)["steps"][0]
        assert (step["grid"], step["block"], step["time"]) == (grid, block, {"runs": 3})
    with pytest.raises(gpud.InvalidError, match='has no "BLOK"'):
        lowered(job, {"BLOK": 1})

    job = hopper(cases.put).job(Y, "${V}", grid=1) | {"params": {"V": [2.0]}}
    assert step_of(lowered(job))["args"][1] == {"float32": 2.0}


def loop(kernel):
    launch = {"kernel": "k", "grid": 8, "args": ["y", "y", 1024]}
    rounds = {"repeat": 3, "index": "i", "steps": [launch | {"factor": {"var": "i"}}]}
    steps = [launch, rounds, launch]
    return {"kernels": {"k": kernel}, "buffers": {"y": gpud.inout(X.copy())}, "steps": steps}


def test_each_step_has_its_variant(hopper):
    job = loop(hopper(cases.scale))
    job["steps"][2] = job["steps"][2] | {"factor": 0.5}
    first, rounds, last = lowered(job)["steps"]
    assert [step["kernel"] for step in (first, step_of(rounds), last)] == ["k", "k", "k_2"]
    assert step_of(rounds)["args"][3] == {"int32": {"var": "i"}}

    job["steps"][1]["steps"][0]["args"] = ["y", "z", 1024]
    job["steps"][0] = {"op": "sum"}
    with pytest.raises(gpud.InvalidError, match=r'steps\[1\].steps\[0\]: x: .* no buffer "z"'):
        lowered(job)


@pytest.fixture
def trials(gpu, recorded, monkeypatch):
    """The jobs that @triton.autotune times. The one with the smallest grid is the fastest."""
    jobs = []

    def run(job):
        jobs.append(job)
        return SimpleNamespace(steps=[{"time_us": {"median": step_of(job)["grid"][0]}}])

    monkeypatch.setattr(gpu, "run", run)
    return jobs


def test_autotune_takes_the_fastest_once(hopper, trials):
    kernel, y = hopper(cases.tuned), np.zeros(128, "int32")
    for _ in range(2):
        assert step_of(kernel[blocks](gpud.inout(y), 128))["grid"] == (2,)
    assert [set(job["buffers"]["arg0"]) for job in trials] == [{"dtype", "shape", "data"}] * 2
    assert step_of(lowered(kernel.job(gpud.inout(y), 100, grid=blocks)))["grid"] == (2,)
    assert len(trials) == 4 and cases.tuned.best_config.kwargs == {"BLOCK": 64}
    with pytest.raises(gpud.InvalidError, match="autotune chooses BLOCK"):
        kernel[blocks](gpud.inout(y), 128, BLOCK=32)


def test_trials_have_the_keys_of_their_job(hopper, trials):
    kernel, y = hopper(cases.tuned), gpud.out(128, "int32")
    kernel[blocks](y, 128, timeout=600, guard=False)
    lowered(kernel.job(y, 100, grid=blocks, timeout=600, guard=False))
    assert [(job["timeout"], job["guard"]) for job in trials] == [(600, False)] * 4


def test_autotune_on_an_array_or_an_index(hopper, trials):
    configs = [triton.Config({"BLOCK": n}) for n in (32, 64)]
    kernel = hopper(triton.autotune(configs, key=["x", "factor"])(cases.scale))
    for x in (X, X.copy(), X[:512]):
        kernel[blocks](Y, x, 512)
    assert len(trials) == 4
    job = lowered(loop(kernel))
    assert step_of(job["steps"][1])["args"][3] == {"int32": {"var": "i"}}
    assert step_of(trials[-1])["args"][3] == {"int32": 0}


def test_the_example_compiles(gpu, hopper):
    spec = importlib.util.spec_from_file_location("softmax", SOFTMAX)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    job = hopper(example.softmax).job(gpud.out_like(M), M, 64, BLOCK=64, grid=16)
    check_against_cubin(gpu, lowered(job), "sm_90")


# On a GPU.


@on_cuda
@pytest.mark.parametrize("name", CASES)
def test_a_case(gpu, target, request, name):
    if name == "cluster":
        request.getfixturevalue("hopper_only")
    function, args, keywords, expected = CASES[name]
    kernel = gpu.kernel(function, device=target.uuid)
    (of_job,) = gpu.run(kernel.job(*args, **keywords)).outputs.values()
    for result in (of_job, kernel(*args, **keywords), kernel(*args, **keywords)):
        np.testing.assert_allclose(result, expected, rtol=1e-12)


@on_cuda
def test_every_buffer_is_aligned(gpu, target):
    """Calls count on that, wherever the contents came from."""
    kernel, large = gpu.kernel(cases.address, device=target.uuid), np.zeros(3 << 20, "uint8")
    with gpu.keep(large, device=target.uuid) as kept:
        for whole in (large, kept, gpud.empty(large.size, "uint8")):
            for part in (whole[1:4], whole[3:], whole[256:], whole[1:40000]):
                for guard in (True, False):
                    assert kernel[1](gpud.out(1, "int64"), part, guard=guard)[0] % 256 == 0


@on_cuda
def test_queued_calls_on_views(gpu, target):
    kernel = gpu.kernel(cases.scale, device=target.uuid)
    with gpu.keep(X, device=target.uuid) as x, gpu.keep(X * 0, device=target.uuid) as y:
        for start in (0, 1, 2):
            assert kernel[blocks](y[start:], x[start:], 512, start + 3, BLOCK=512) is None
        assert y[:514].get().tolist() == [0, 4, *(X[2:514] * 5)]


@on_cuda
def test_jobs_compare_time_and_loop(gpu, target):
    kernel = gpu.kernel(cases.scale, device=target.uuid)
    results = [gpu.submit(sweep(kernel), {"BLOCK": 512}).result(), *gpu.map([sweep(kernel)] * 2)]
    for result in results:
        assert result.steps[0]["time_us"]["median"] > 0 and result.steps[1]["max_error"] == 0
    with pytest.raises(gpud.MismatchError):
        gpu.run(sweep(kernel, X))
    assert not gpu.run(loop(kernel))["y"].any()


@on_cuda
def test_autotune_leaves_kept_buffers_alone(gpu, target):
    kernel = gpu.kernel(cases.tuned, device=target.uuid)
    with gpu.keep(np.zeros(100, "int32"), device=target.uuid) as y:
        for _ in range(2):
            kernel[blocks](y, 100)
        assert y.get().tolist() == [2] * 100


@on_cuda
def test_prints_and_failures_cost_only_their_job(gpu, target, capsys):
    report, scale = (gpu.kernel(f, device=target.uuid) for f in (cases.report, cases.scale))
    y = gpud.out(1, "int32")
    with pytest.raises(gpud.FaultError, match="n is too large"):
        report[1](y, 11, debug=True, num_warps=1)
    with pytest.raises(gpud.FaultError):
        scale[blocks](Y, X, 1 << 28)
    with pytest.raises(gpud.FaultError, match="past the end"):
        scale[blocks](Y, X, 1025)
    assert report[1](y, 7, debug=True, num_warps=1) == [7]
    assert "n is: 7" in capsys.readouterr().out


@on_cuda
def test_tensors(gpu, target):
    torch = pytest.importorskip("torch")
    from triton.tools.tensor_descriptor import TensorDescriptor

    scale, tiled = (gpu.kernel(f, device=target.uuid) for f in (cases.scale, cases.copy_tiles))
    for device in ("cpu", "cuda"):
        x = torch.arange(1025, device=device).bfloat16()[1:]
        assert torch.equal(scale[2](gpud.out_like(x), x, 1024, BLOCK=512), x * 2)
        m = x.clone().reshape(16, 64)
        with pytest.raises(gpud.InvalidError, match="not contiguous"):
            scale[2](gpud.out_like(x), m.T, 1024)
        y = tiled[2](tiles(gpud.out_like(m)), TensorDescriptor.from_tensor(m, [8, 64]))
        assert torch.equal(y, m + 1)
    # Triton's own launcher still works, with the same function.
    cases.scale[(2,)](y, m, 1024, BLOCK=512)
    assert torch.equal(y, m * 2)


def run_script(path, text):
    """Triton reads a function's source from its file, and may warn."""
    path.write_text(text)
    output = subprocess.run(
        [sys.executable, path], env=environment(), capture_output=True, text=True, timeout=PATIENCE
    )
    assert output.returncode == 0, output.stderr
    return output.stdout


@on_cuda
def test_the_example_opens_no_gpu(target, tmp_path):
    pytest.importorskip("torch")
    check = """import ctypes
print(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())))"""
    lines = run_script(tmp_path / "softmax.py", SOFTMAX.read_text() + check).splitlines()
    not_initialized = "3"
    assert (lines[0], lines[-1]) == ("agrees with PyTorch", not_initialized)


@on_cuda
def test_the_manual(target, tmp_path):
    code = "".join(code_blocks("triton.md", "python"))
    assert run_script(tmp_path / "manual.py", code) == promised_output(code)
