"""Which of a fatbin's images is taken, and which devices a cubin suits."""

import base64
import functools
import random
import struct
import subprocess

import pytest
from harness import TOOLKIT, needs_tool

pytestmark = needs_tool("fatbinary")
PTX = """.version 8.8
.target sm_%s
.address_size 64
.visible .entry %s(.param .u64 o) {
    .reg .b64 address; ld.param.u64 address, [o]; st.u32 [address], 7; ret; }
"""


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """A fatbin of images such as sm_90 and compute_80, each with a kernel of that name."""
    folder = tmp_path_factory.mktemp("images")

    def run(tool, *arguments):
        subprocess.run([TOOLKIT / "bin" / tool, *arguments], cwd=folder, check=True)

    @functools.cache
    def image(name):
        kind, arch = name.split("_")
        (folder / f"{name}.ptx").write_text(PTX % (arch, name))
        if kind == "compute":
            return f"--image3=kind=ptx,sm={arch},file={name}.ptx"
        run("ptxas", f"-arch={name}", f"{name}.ptx", "-o", f"{name}.cubin")
        return f"--image3=kind=elf,sm={arch},file={name}.cubin"

    def fatbin(names, *flags):
        run("fatbinary", "--create=made", "-64", *flags, *map(image, names.split()))
        return (folder / "made").read_bytes()

    return fatbin


def inspect(client, code, arch, **keys):
    kernel = {"base64": base64.b64encode(code).decode(), "arch": arch, **keys}
    reply = client.reply(client.send("inspect", kernel))
    return reply["result"]["kernels"][0]["name"] if "result" in reply else reply["error"]["message"]


@pytest.mark.parametrize(
    "images, arch, chosen",
    [
        ("sm_80 sm_86 sm_90 compute_80", "sm_89", "sm_86"),
        ("sm_80 sm_86 compute_86", "sm_80", "sm_80"),
        ("sm_90 sm_90a compute_90", "sm_90", "sm_90a"),
        ("sm_80 compute_75 compute_80 compute_100", "sm_90", "compute_80"),
        ("sm_100a compute_100a compute_90", "sm_103", "compute_90"),
        ("sm_100a sm_100f", "sm_103", "sm_100f"),
        ("compute_90a compute_100f", "sm_103", "compute_100f"),
        ("sm_100f compute_100f compute_90", "sm_120", "compute_90"),
    ],
)
def test_the_best_image_is_taken(client, make, images, arch, chosen):
    assert inspect(client, make(images), arch) == chosen


@pytest.mark.parametrize(
    "built, device, suits",
    [
        ("sm_100a", "sm_100", True),
        ("sm_100a", "sm_103", False),
        ("sm_100f", "sm_103", True),
        ("sm_103f", "sm_100", False),
        ("sm_100f", "sm_120", False),
        ("sm_80", "sm_89", True),
    ],
)
def test_which_devices_a_cubin_suits(client, make, built, device, suits):
    code = make(built)
    kernel = {"base64": base64.b64encode(code[code.index(b"\x7fELF") :]).decode(), "arch": device}
    assert ("but this device is" not in client.call("inspect", kernel)["log"]) == suits


def test_a_cubins_tables_must_stay_inside(client, make):
    code = make("sm_80")
    start = code.index(b"\x7fELF")
    segments, sections = (start + offset for offset in struct.unpack_from("<QQ", code, start + 32))
    for size in (segments + 32, sections + 3 * 64 + 32):
        assert "damaged" in inspect(client, code[:size] + b"\xff" * 4 + code[size + 4 :], "sm_80")


def test_when_none_suits_they_are_listed(client, make):
    message = inspect(client, make("sm_100a compute_100a sm_90"), "sm_103")
    assert all(word in message for word in ("sm_103", "sm_100a", "compute_100a", "sm_90"))


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_compression(client, make, mode):
    flags = [f"--compress-mode={mode}", *["--compress-all"] * (mode != "none")]
    code = make("sm_80 compute_80", *flags)
    assert [inspect(client, code, arch) for arch in ("sm_80", "sm_90")] == ["sm_80", "compute_80"]


def test_damage_is_refused(client, make):
    code = make("sm_80 compute_80", "--compress-all")
    for size in (4, 16, 60, 100, len(code) - 1):
        assert "damaged" in inspect(client, code[:size], "sm_80")
    assert "not a fatbin" in inspect(client, code[1:], "sm_80", language="fatbin")
    chance = random.Random(1)
    for _ in range(100):
        damaged = bytearray(code)
        damaged[chance.randrange(4, 120)] = chance.choice([0, 0x7F, 0xFF])
        assert "the compiler" not in inspect(client, damaged, "sm_80")


@pytest.mark.only("cuda")
@pytest.mark.parametrize("images", ["compute_75", "sm_75 sm_80 sm_90 sm_100 sm_120 compute_75"])
def test_a_fatbin_runs_with_no_entry(daemon, make, target, tmp_path, images):
    (tmp_path / "k.fatbin").write_bytes(make(images))
    buffers = {"o": {"dtype": "uint32", "shape": [1], "output": True}}
    job = target.launch("store", buffers, ["o"]) | {"kernels": {"k": {"file": "k.fatbin"}}}
    assert daemon.run_file(tmp_path, job)[1]["buffers"]["o"]["data"] == [7]
