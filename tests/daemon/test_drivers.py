"""Vulkan drivers differ. That must give the right result or an error, never a wrong number.

tests/quirks/quirks.c makes lavapipe behave as other drivers do.
"""

import base64
import os
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, SUMS, Target, list_targets, needs_root, wait_until
from shader_jobs import FLOATS, data_of, floats, glsl, launch
from test_ops import op_job, output
from test_regions import test_a_memfd_sealed_against_writing_is_an_input_only as check_sealed_input

LAVAPIPE = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)
OUTPUT = {"dtype": "uint32", "shape": [2], "output": True}


def with_quirks(quirks):
    # AddressSanitizer wants to be the first library.
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(BIN / "test-quirks.so"), "QUIRKS": quirks, "ASAN_OPTIONS": options}


@pytest.fixture
def start_lavapipe(start_daemon):
    """Gives a daemon whose one device is lavapipe with these quirks, a client, and the target."""
    if not LAVAPIPE:
        pytest.skip("needs lavapipe")

    def start(quirks, **environment):
        alone = {"VK_DRIVER_FILES": str(LAVAPIPE), "CUDA_VISIBLE_DEVICES": ""}
        daemon = start_daemon(env=alone | with_quirks(quirks) | environment)
        client = daemon.connect()
        return daemon, client, *list_targets(client.call("devices"))

    return start


@pytest.fixture
def lavapipe_with(start_lavapipe):
    return lambda quirks: start_lavapipe(quirks)[1:]


@pytest.fixture
def with_float_controls(start_lavapipe):
    # The validation layer knows that lavapipe has none.
    started = start_lavapipe("float_controls reports", VK_INSTANCE_LAYERS="")
    started[0].expects_output = True
    return started


def report_on(daemon):
    """What the driver was asked for with its first shader."""
    wait_until(lambda: "subgroups of" in daemon.log)
    return daemon.log


def shader_job(target, source, args, **buffers):
    head = """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(binding = 0) buffer O { uint o[]; };
    """
    step = {"kernel": "k", "grid": [1], "args": ["o", *args]}
    kernels = {"k": {"source": head + source}}
    return target.job(kernels=kernels, buffers={"o": OUTPUT, **buffers}, steps=[step])


def run_op(client, *arguments, **keys):
    return output(client.run(op_job(*arguments, **keys)))


# Lengths, and null and empty buffers

# The block's members, the buffer's dtype and count (None for null), and the right length.
LENGTHS = [
    ("float x[];", "float32", None, 0),
    ("float x[];", "float32", 0, 0),
    ("float x[];", "float32", 3, 3),
    ("uint8_t x[];", "uint8", None, 0),
    ("uint8_t x[];", "uint8", 0, 0),
    ("uint8_t x[];", "uint8", 5, 5),
    ("uint8_t x[];", "uint8", 8, 8),
    ("float16_t x[];", "float16", 3, 3),
    ("float16_t x[];", "float16", 4, 4),
    ("uint8_t head[2]; uint8_t x[];", "uint8", 7, 5),
    ("uint8_t head[2]; uint8_t x[];", "uint8", 8, 6),
    ("u8vec2 x[];", "uint8", 6, 3),
]


def measure_all(client, target):
    """Checks each length that comes back. Returns the dtypes and counts that were refused."""
    refused = set()
    for members, dtype, count, length in LENGTHS:
        source = (
            f"layout(binding = 1) buffer X {{ {members} }}; void main() {{ o[0] = x.length(); }}"
        )
        x = {"dtype": dtype, "shape": [count or 0]}
        job = shader_job(target, source, [None if count is None else "x"], x=x)
        reply = client.reply(client.submit(job))
        if "error" in reply:
            assert reply["error"]["data"]["kind"] == "unsupported", reply
            assert "length() of parameter 2" in reply["error"]["message"]
            refused.add((dtype, count))
        else:
            assert reply["result"]["buffers"]["o"]["data"][0] == length, (members, count)
    return refused


RAGGED = {("uint8", 5), ("uint8", 6), ("uint8", 7), ("float16", 3)}
EMPTY_BYTES = {("uint8", None), ("uint8", 0)}
EMPTY_FLOATS = {("float32", None), ("float32", 0)}


@pytest.mark.only("vulkan")
def test_a_length_is_right_or_refused(client, target):
    assert measure_all(client, target) <= (set() if target.kind == "cpu" else RAGGED)


@pytest.mark.parametrize(
    ("quirks", "refused"),
    [
        ("rounds_ranges", RAGGED),
        ("no_null_descriptors", EMPTY_BYTES),
        ("rounds_ranges no_null_descriptors", RAGGED | EMPTY_BYTES | EMPTY_FLOATS),
    ],
)
def test_only_a_length_that_would_be_wrong_is_refused(lavapipe_with, quirks, refused):
    assert measure_all(*lavapipe_with(quirks)) == refused


def check_nothing_carries_over(client, target):
    source = """layout(binding = 1) buffer X { uint8_t x[]; };
        void main() { o[0] = x[0]; o[1] = x[3]; x[0] = uint8_t(7); x[3] = uint8_t(9); }"""
    for argument in (None, None, "x", "x", None):
        job = shader_job(target, source, [argument], x={"dtype": "uint8", "shape": [0]})
        assert client.run(job)["buffers"]["o"]["data"] == [0, 0]


@pytest.mark.only("vulkan")
def test_what_is_written_to_a_null_buffer_is_gone(client, target):
    check_nothing_carries_over(client, target)


def test_it_is_gone_without_null_descriptors_too(lavapipe_with):
    check_nothing_carries_over(*lavapipe_with("rounds_ranges no_null_descriptors"))


def test_a_driver_may_pin_all_pages_for_writing(lavapipe_with):
    check_sealed_input(*lavapipe_with("discrete pins_for_writing"))


# Subgroups


def counting_lanes(target, x, y):
    source = f"""#extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = {x}, local_size_y = {y}) in;
        void main() {{ atomicMax(o[0], gl_SubgroupSize - subgroupAdd(1u)); atomicAdd(o[1], 1); }}"""
    return shader_job(target, source, [])


@pytest.mark.only("vulkan")
@pytest.mark.parametrize(("x", "y"), [(128, 1), (16, 8)])
def test_subgroups_are_as_wide_as_they_say(client, target, x, y):
    assert client.run(counting_lanes(target, x, y))["buffers"]["o"]["data"] == [0, 128]


# Vulkan allows a demand for full subgroups only if they divide the x side.
@pytest.mark.parametrize(("x", "y", "demand"), [(128, 1, "full"), (2, 64, "any")])
def test_the_driver_is_held_to_the_width_that_it_reports(start_lavapipe, x, y, demand):
    daemon, client, target = start_lavapipe("reports")
    daemon.expects_output = True
    client.run(counting_lanes(target, x, y))
    (device,) = client.call("devices")
    assert f"{demand} subgroups of {device['limits']['warp']}" in report_on(daemon)
    assert daemon.log.count(" says: ") == 1


# Denormals


def declaring(target, *modes):
    """A job whose shader has these float controls, each a mode and a width."""
    lines = [
        "OpCapability Shader",
        *(f"OpCapability {mode.split()[0]}" for mode in modes),
        'OpExtension "SPV_KHR_float_controls"',
        "OpMemoryModel Logical GLSL450",
        'OpEntryPoint GLCompute %main "main"',
        "OpExecutionMode %main LocalSize 1 1 1",
        *(f"OpExecutionMode %main {mode}" for mode in modes),
        "%void = OpTypeVoid",
        "%function = OpTypeFunction %void",
        "%main = OpFunction %void None %function",
        "%start = OpLabel",
        "OpReturn",
        "OpFunctionEnd",
    ]
    if not shutil.which("spirv-as"):
        pytest.skip("needs spirv-as")
    command = ["spirv-as", "--target-env", "vulkan1.1", "-o", "-", "-"]
    spirv = subprocess.check_output(command, input="\n".join(lines).encode())
    kernels = {"k": {"base64": base64.b64encode(spirv).decode()}}
    return target.job(kernels=kernels, steps=[{"kernel": "k", "grid": [1], "args": []}])


def widths_kept(daemon):
    return sorted(map(int, re.findall(r"keeps denormals of (\d+)", report_on(daemon))))


def test_shaders_keep_denormals(with_float_controls):
    daemon, client, target = with_float_controls
    assert client.run(target.add())["buffers"]["c"]["data"] == SUMS
    assert widths_kept(daemon) == [16, 32, 64]


def test_ops_keep_denormals(with_float_controls):
    daemon, client, target = with_float_controls
    assert run_op(client, target, "sum", np.ones(49, "f4")) == 49
    assert widths_kept(daemon) == [16, 32, 64]


@pytest.mark.parametrize(
    ("mode", "widths"),
    [
        ("DenormPreserve 32", [16, 32, 64]),
        ("DenormFlushToZero 32", [16, 64]),
        ("DenormFlushToZero 16", [32]),
    ],
)
def test_a_shader_may_have_float_controls_of_its_own(with_float_controls, mode, widths):
    daemon, client, target = with_float_controls
    client.run(declaring(target, mode))
    assert widths_kept(daemon) == widths


def test_float_controls_that_the_device_cannot_combine_are_refused(with_float_controls):
    _, client, target = with_float_controls
    error = client.fail(declaring(target, "DenormFlushToZero 16", "DenormPreserve 64"))
    assert error["kind"] == "unsupported" and "cannot set separately" in error["message"]


def test_a_float_control_that_the_device_lacks_is_named(lavapipe_with):
    client, target = lavapipe_with("")
    client.run(declaring(target, "SignedZeroInfNanPreserve 32"))
    error = client.fail(declaring(target, "DenormPreserve 32"))
    assert error["kind"] == "unsupported" and "DenormPreserve for float32" in error["message"]


def check_order_of_denormals(client, target, dtype):
    held_as = "float32" if dtype == "bfloat16" else dtype
    tiny = np.finfo(held_as).smallest_subnormal * (2**16 if dtype == "bfloat16" else 1)
    x = np.random.default_rng(1).integers(-100, 100, (20_000, 8)).astype(held_as) * tiny
    x[:, 0], x[5:, 1], x[9:, 2], x[7:, 3] = -0.0, np.nan, -np.nan, np.inf
    x[3, 0] = 0
    for op in ("max", "min", "argmax", "argmin"):
        for axis in (0, 1):
            actual = run_op(client, target, op, x, dtype=dtype, axis=axis)
            assert np.array_equal(actual, getattr(np, op)(x, axis), equal_nan=True), (op, axis)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_denormals_have_their_order(client, target, dtype):
    check_order_of_denormals(client, target, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_they_have_it_on_a_device_that_flushes_them(start_daemon, two_drivers, dtype):
    client = start_daemon(env=two_drivers).connect()
    for target in list_targets(client.call("devices")):
        check_order_of_denormals(client, target, dtype)


# Means


def check_exact_means(client, target, dtype):
    """Each row's sum is exact, so its mean must be the nearest value to the true one."""
    rng = np.random.default_rng(2)
    for count in (3, 41, 49, 1001):
        if dtype == "int32":
            x = rng.integers(-(2**31), 2**31, (300, count), dtype) >> rng.integers(
                0, 32, (300, 1), dtype
            )
        else:
            x = np.zeros((300, count), dtype)
            x[:, 0] = rng.standard_normal(300) * 2.0 ** rng.integers(-100, 100, 300)
        x[0], x[1] = 1, 0
        exact = [float(sum(map(Fraction, row.tolist())) / count) for row in x]
        actual = run_op(client, target, "mean", x, axis=1)
        assert np.array_equal(actual, np.array(exact).astype(actual.dtype)), count


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
def test_a_mean_is_rounded_once(client, target, dtype):
    check_exact_means(client, target, dtype)


def test_few_reductions_need_float64(lavapipe_with):
    client, target = lavapipe_with("no_float64")
    check_exact_means(client, target, "int32")
    check_exact_means(client, target, "float32")
    for dtype in ("bool", "int8", "uint8", "int16", "uint16", "uint32"):
        x = np.random.default_rng(3).integers(0, 2**32, (20_001, 3)).astype(dtype)
        assert np.array_equal(run_op(client, target, "mean", x, axis=0), x.mean(0)), dtype
    assert run_op(client, target, "max", np.array([-1.5, 2.5, 0.5])) == 2.5
    error = client.fail(op_job(target, "mean", np.ones(3, "int64")))
    assert error["kind"] == "unsupported" and "Float64" in error["message"]


# Which device a job gets


@pytest.fixture
def two_devices(start_daemon, two_drivers):
    """The devices that `two_drivers` gives, in the order of their UUIDs."""
    with start_daemon(env=two_drivers) as daemon:
        return daemon.connect().call("devices")


def add_anywhere():
    job = Target("", "vulkan", "").add()
    del job["device"]
    return job


def test_a_discrete_gpu_is_preferred(start_daemon, two_drivers, two_devices):
    for integrated, discrete in (two_devices, two_devices[::-1]):
        quirks = with_quirks("discrete") | {"QUIRKS_INTEGRATED": integrated["name"]}
        with start_daemon(env=two_drivers | quirks) as daemon:
            client = daemon.connect()
            for request in [client.submit(add_anywhere()) for _ in range(4)]:
                assert client.result(request)["device"]["name"] == discrete["name"]


def check_cpu_serves_only_by_name(client, cause):
    (cpu,) = client.call("devices")
    error = client.fail(add_anywhere())
    assert error["kind"] == "no_device" and cause in error["message"]
    assert client.run(add_anywhere() | {"device": cpu["uuid"]})["buffers"]["c"]["data"] == SUMS


@pytest.mark.parametrize(
    ("quirk", "cause"), [("nvidia", "CUDA_VISIBLE_DEVICES"), ("vulkan_1_1", "Vulkan 1.2")]
)
def test_jobs_do_not_slip_past_a_gpu(start_daemon, two_drivers, two_devices, quirk, cause):
    quirks = with_quirks(f"discrete {quirk}") | {"QUIRKS_CPU": two_devices[0]["name"]}
    check_cpu_serves_only_by_name(start_daemon(env=two_drivers | quirks).connect(), cause)


@pytest.fixture
def machine_with(start_daemon, tmp_path):
    """Starts a daemon that sees only these files of GPUs, in a mount namespace of its own."""
    if not LAVAPIPE or {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"} & set(os.environ):
        pytest.skip("needs lavapipe among the system's drivers")
    script = tmp_path / "gpud"
    script.write_text(f"""#!/usr/bin/env -S unshare --mount sh -e
        for node in null zero random urandom; do
            touch {tmp_path}/dev/$node
            mount --no-mtab --bind /dev/$node {tmp_path}/dev/$node
        done
        mount --no-mtab --bind {tmp_path}/pci /sys/bus/pci/devices
        mount --no-mtab --rbind {tmp_path}/dev /dev
        exec {BIN}/gpud "$@"
    """)
    script.chmod(0o755)
    (tmp_path / "dev").mkdir()
    (tmp_path / "pci").mkdir()
    if subprocess.run([script, "--help"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace and a PCI bus")

    def start(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return start_daemon(executable=script).connect()

    return start


@pytest.fixture
def cuda_driver(tmp_path, monkeypatch):
    if not (BIN / "test-cuda.so").exists():
        pytest.skip("needs a build with CUDA")
    (tmp_path / "driver").mkdir()
    shutil.copy(BIN / "test-cuda.so", tmp_path / "driver/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"), prepend=":")
    monkeypatch.setenv("QUIRKS_DRIVER", "99000")


@needs_root
def test_a_drivers_stated_failure_is_the_only_cause(machine_with, cuda_driver, monkeypatch):
    monkeypatch.setenv("QUIRKS_INIT", "803")
    client = machine_with({"dev/nvidia0": ""})
    check_cpu_serves_only_by_name(client, "code 803")
    assert "check" not in client.fail(add_anywhere())["message"]


@needs_root
@pytest.mark.parametrize(
    ("node", "opens"), [("nvmap", True), ("nvhost-ctrl-gpu", True), ("nvme0", False)]
)
def test_a_driver_may_open_the_nodes_of_jetson(machine_with, cuda_driver, monkeypatch, node, opens):
    monkeypatch.setenv("QUIRKS_NODE", f"/dev/{node}")
    devices = machine_with({f"dev/{node}": ""}).call("devices")
    assert any("cuda" in device["apis"] for device in devices) == opens


def card(vendor, *files, kind="0x030000"):
    folder = "pci/0000:01:00.0"
    names = {"vendor": vendor, "class": kind} | dict.fromkeys(files, "")
    return {f"{folder}/{name}": text for name, text in names.items()}


@needs_root
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (card("0x10de", kind="0x030200"), "0000:01:00.0"),
        (card("0x1002", "driver", "drm/renderD128") | {"dev/dri/renderD128": ""}, "0000:01:00.0"),
        ({"dev/nvidia3": ""}, "/dev/nvidia3"),
    ],
    ids=["no kernel driver", "no Vulkan driver", "no NVIDIA libraries"],
)
def test_jobs_do_not_slip_past_a_gpu_that_no_driver_shows(machine_with, files, cause):
    check_cpu_serves_only_by_name(machine_with(files), cause)


@needs_root
@pytest.mark.parametrize(
    "files",
    [
        {},
        card("0x1a03"),
        card("0x8086", kind="0x020000"),
        card("0x1002", "driver", "drm/renderD128"),
    ],
    ids=["nothing", "a server's display", "a network card", "a GPU outside the container"],
)
def test_without_a_gpu_the_cpu_serves(machine_with, files):
    assert machine_with(files).run(add_anywhere())["buffers"]["c"]["data"] == SUMS


def test_a_format_that_the_device_cannot_filter(lavapipe_with):
    client, target = lavapipe_with("no_float32_filter")
    kernel = glsl(
        f"{FLOATS} layout(binding = 1) uniform sampler2D a;"
        "layout(binding = 2) uniform texture2D b; layout(binding = 3) uniform sampler s;",
        "o[0] = texture(a, vec2(0)).r + texture(sampler2D(b, s), vec2(0)).r;",
    )

    def job(own, separate):
        combined = {"texture": {"buffer": "x", "filter": own, "normalized": True}}
        args = ["o", combined, "x", {"sampler": {"filter": separate, "normalized": True}}]
        return launch(target, kernel, {"o": floats([0], output=True), "x": floats([[3]])}, args)

    for filters, name in [(("linear", "nearest"), "a"), (("nearest", "linear"), "b")]:
        error = client.fail(job(*filters))
        assert error["kind"] == "unsupported"
        assert f'({name}): this device has no "linear" filter' in error["message"]
    assert data_of(client.run(job("nearest", "nearest"))) == [6]
