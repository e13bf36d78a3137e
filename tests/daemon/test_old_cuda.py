"""Old drivers, toolkits and cards, and compute modes. tests/quirks/cuda/ plays NVIDIA's driver."""

import os
import platform
import re
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import BIN, PACKAGE, SUMS, TESTS, TOOLKIT, USERS, Target, needs_root, needs_tool
from test_drivers import LAVAPIPE, add_anywhere, with_quirks

pytestmark = [
    needs_tool("ptxas"),
    pytest.mark.skipif(not (BIN / "test-cuda.so").exists(), reason="needs a build with CUDA"),
    pytest.mark.skipif(not LAVAPIPE, reason="needs lavapipe"),
]
OLDEST = Path(os.environ.get("GPUD_TEST_OLDEST_CUDA", "/missing"))
needs_oldest = pytest.mark.skipif(not OLDEST.exists(), reason="needs CUDA 12.0's wheels")
CARD = "ab"  # every byte of its UUID
CUDA = Target(CARD, "cuda", "gpu")
ANY_API = {
    "buffers": {"x": {"dtype": "int32", "data": [1, 2, 3]}, "total": {"output": True}},
    "steps": [{"op": "sum", "args": ["x"], "out": "total"}],
}
KEEP = {"api": "cuda", "buffers": {"x": {"dtype": "int32", "data": [1], "keep": "x"}}}


def toolkit_version():
    return int(re.search(r"define CUDA_VERSION (\d+)", (TOOLKIT / "include/cuda.h").read_text())[1])


@pytest.fixture
def card_with(start_daemon, tmp_path):
    """Starts a daemon with one NVIDIA card, whose Vulkan side is lavapipe."""
    (tmp_path / "driver").mkdir()
    shutil.copy(BIN / "test-cuda.so", tmp_path / "driver/libcuda.so.1")
    libraries = f"{tmp_path}/driver:{os.environ.get('LD_LIBRARY_PATH', '')}"

    def start(environment=None, **quirks):
        quirks = {"driver": toolkit_version(), "uuid": CARD, "target": 80} | quirks
        return start_daemon(
            env=with_quirks("discrete nvidia")
            | {"VK_DRIVER_FILES": str(LAVAPIPE), "LD_LIBRARY_PATH": libraries}
            | {f"QUIRKS_{name.upper()}": str(value) for name, value in quirks.items()}
            | (environment or {})
        )

    return start


def fake_toolkit(folder, version, libraries="lib64"):
    """Its NVRTC is an empty file."""
    for name in ("include/cuda_fp16.h", f"{libraries}/libnvrtc.so.{version}"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / libraries / "libnvrtc.so").symlink_to(f"libnvrtc.so.{version}")
    return {"CUDA_HOME": str(folder), "GPUD_CUDA_WHEELS": ""}


def check_vulkan_serves(client):
    for job in (ANY_API, ANY_API | {"device": CARD}):
        result = client.run(job)
        assert (result["device"]["api"], result["buffers"]["total"]["data"]) == ("vulkan", [6])
    assert client.run(add_anywhere())["buffers"]["c"]["data"] == SUMS


@pytest.mark.parametrize("program", [BIN / "gpud-runner", PACKAGE / "gpud/_gpud.abi3.so"])
def test_the_driver_of_cuda_12_0_has_every_function_that_is_asked_for(program):
    """cudaTypedefs.h has a type for each version of a function, named after its first CUDA."""
    if not program.exists():
        pytest.skip("needs the Python package")
    types = (TOOLKIT / "include/cudaTypedefs.h").read_text()
    # Not every toolkit has the profiler's header. These two date from CUDA 4.
    types += "*PFN_cuProfilerStart_v4000) *PFN_cuProfilerStop_v4000)"
    asked = set(re.findall(r"(?<=\0)(cu[A-Z]\w+?)(?:_v(\d))?\0", program.read_text("latin-1")))
    assert ("cuInit", "") in asked
    for name, version in asked:
        since = sorted(set(map(int, re.findall(rf"\*PFN_{name}_v(\d+)\)", types))))
        assert since[min(int(version or 1), len(since)) - 1] <= 12000, (name, version)


@needs_oldest
def test_the_sources_compile_with_the_oldest_headers():
    """But for blas.c, since the wheel with cuBLAS's headers is huge."""
    if not (BIN / "Makefile").exists():
        pytest.skip("needs the build folder")
    flags = subprocess.check_output(["make", "-s", "print-cppflags"], cwd=BIN, text=True).split()
    headers = [f"-isystem{folder}" for folder in OLDEST.glob("*/include")]
    sources = [
        path
        for folder in ("daemon", "client")
        for path in (TESTS.parent / folder).rglob("*.c")
        if "cuda" in str(path.relative_to(TESTS.parent)) and path.name != "blas.c"
    ]
    subprocess.run(
        ["cc", "-fsyntax-only", "-Werror", *headers, *flags, *sources], cwd=BIN, check=True
    )


@needs_oldest
@pytest.mark.parametrize(
    ("dtype", "step"),
    [
        ("int8", {"op": "sum", "args": ["x"], "out": "y"}),
        ("bfloat16", {"op": "argmax", "args": ["x"], "out": "y", "axis": 0}),
        ("uint8", {"op": "mipmap", "args": ["x"], "out": "y"}),
        ("float16", {"op": "compare", "args": ["x", "x2"]}),
    ],
    ids=["sum", "argmax", "mipmap", "compare"],
)
def test_the_oldest_toolkit_compiles_ops_for_the_oldest_card(card_with, dtype, step):
    wheels = {"CUDA_HOME": "/missing", "GPUD_CUDA_WHEELS": str(OLDEST)}
    client = card_with(wheels, driver=12000, target=50).connect()
    x = {"dtype": dtype, "shape": [64, 64, 4]}
    other = {"y": {"output": True}} if "out" in step else {"x2": x}
    result = client.run({"buffers": {"x": x | {"random": {"seed": 1}}} | other, "steps": [step]})
    assert result["device"]["api"] == "cuda"


def test_a_driver_may_be_older_than_the_toolkit_by_minor_versions(card_with):
    client = card_with(driver=toolkit_version() // 1000 * 1000).connect()
    assert client.run(ANY_API)["device"]["api"] == "cuda"


@pytest.mark.parametrize(("driver", "limit"), [(12000, 4096), (12020, 32764)])
def test_the_drivers_of_cuda_12_serve_its_toolkits(card_with, tmp_path, driver, limit):
    client = card_with(fake_toolkit(tmp_path, "12.9.86"), driver=driver).connect()
    (card,) = client.call("devices")
    assert (card["apis"], card["limits"]["value_bytes"]) == (["cuda", "vulkan"], limit)
    assert client.run(KEEP)["device"]["api"] == "cuda"


@pytest.mark.parametrize(
    ("driver", "toolkit", "cause"),
    [
        (11040, "12", "is for CUDA 11.4, but gpud needs CUDA 12.0 (driver 525) or later"),
        (12020, "13", "is for CUDA 12.2, and cannot run what the toolkit of CUDA 13 compiles"),
    ],
)
def test_a_driver_that_is_too_old_is_named(card_with, tmp_path, driver, toolkit, cause):
    environment = fake_toolkit(tmp_path, toolkit) | {"CUDA_VISIBLE_DEVICES": "0"}
    client = card_with(environment, driver=driver).connect()
    error = client.fail(CUDA.add())
    assert error["kind"] == "no_device" and error["message"].count(cause) == 1
    assert cause in client.call("status")["driver_failures"]["cuda"]
    check_vulkan_serves(client)


def test_a_failing_driver_leaves_vulkan(card_with):
    client = card_with(init=803).connect()
    assert "code 803" in client.fail(CUDA.add())["message"]
    check_vulkan_serves(client)


@pytest.mark.parametrize("libraries", ["lib64", f"lib/{platform.machine()}-linux-gnu"])
def test_a_toolkit_that_is_too_old_is_named(card_with, tmp_path, libraries):
    client = card_with(fake_toolkit(tmp_path, "11.8.89", libraries)).connect()
    error = client.fail(CUDA.add())
    assert error["kind"] == "unsupported"
    assert f"{tmp_path} has CUDA 11, but gpud needs 12.0 or later" in error["message"]
    check_vulkan_serves(client)


@pytest.mark.parametrize("capability", [37, 250])
def test_ops_choose_vulkan_on_a_card_that_nvrtc_does_not_know(card_with, capability):
    check_vulkan_serves(card_with(target=capability).connect())


def test_they_choose_cuda_on_a_new_card_that_it_knows(card_with):
    if toolkit_version() < 12080:
        pytest.skip("needs CUDA 12.8")
    assert card_with(target=120).connect().run(ANY_API)["device"]["api"] == "cuda"


@pytest.mark.parametrize("code", [226, 721])
def test_the_faults_of_new_cards_are_faults(card_with, code):
    error = card_with(launch=code).connect().fail(CUDA.add())
    assert error["kind"] == "fault" and f"code {code}" in error["message"]


# Exclusive-process mode


@pytest.fixture
def exclusive_card(card_with):
    name = str(uuid.uuid4())
    return card_with(exclusive=name), name


def test_runners_take_turns_on_an_exclusive_card(exclusive_card):
    daemon, _ = exclusive_card
    client = daemon.connect()
    for request in [client.submit(CUDA.add(isolate=bool(i % 3))) for i in range(7)]:
        assert client.result(request)["device"]["api"] == "cuda"
    assert "compute mode" not in daemon.log


@needs_root
def test_users_take_turns_on_it_too(exclusive_card):
    daemon, _ = exclusive_card
    clients = [daemon.connect(uid) for uid in USERS]
    for client, request in [(client, client.submit(CUDA.add())) for client in clients]:
        assert client.result(request)["device"]["api"] == "cuda"


def test_kept_buffers_hold_an_exclusive_card(exclusive_card):
    daemon, _ = exclusive_card
    keeper, other = daemon.connect(), daemon.connect()
    keeper.run(KEEP)
    error = other.fail(CUDA.add())
    assert error["kind"] == "busy" and "exclusive-process mode" in error["message"]
    keeper.run(CUDA.add())
    keeper.call("release", {"name": "x"})
    other.run(CUDA.add())


def test_another_program_may_hold_it(exclusive_card):
    daemon, name = exclusive_card
    client = daemon.connect()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as program:
        program.bind(f"\0{name}".ljust(108, "\0"))
        error = client.fail(CUDA.add())
    assert error["kind"] == "busy" and "compute mode" in error["message"]
    client.run(CUDA.add())


def test_configure_leaves_out_a_toolkit_that_is_too_old(tmp_path):
    configure = TESTS.parent / "configure"
    if not configure.exists() or configure.with_name("config.status").exists():
        pytest.skip("needs a source tree that is not itself configured")
    (tmp_path / "include").mkdir()
    for name in ("cuda.h", "nvrtc.h", "cublas_v2.h"):
        (tmp_path / "include" / name).write_text("#define CUDA_VERSION 11080\n")
    command = [configure, "--quiet", "--no-create", "--disable-python", f"--with-cuda={tmp_path}"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "has CUDA 11.8, but gpud needs 12.0 or later" in output.stderr
    assert "define HAVE_CUDA" not in (tmp_path / "config.log").read_text()
