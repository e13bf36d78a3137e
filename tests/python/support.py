"""What the tests of the Python package and of the manual share."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
from harness import BIN, KERNELS, PACKAGE, PATIENCE, TESTS

ROOT = TESTS.parent
# Elements of float32 that travel inline, and by region.
SIZES = [12, 120_000]


def environment(**more):
    """For a program that imports the package, and finds gpud on its PATH."""
    path = f"{BIN}:{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(PACKAGE), "PATH": path} | more


def run_python(code, cwd=None, **variables):
    output = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (output.returncode, output.stderr) == (0, ""), output.stderr
    return output.stdout


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def promised_output(code):
    """An example states what it prints in a comment after each print()."""
    lines = re.findall(r"print\(.*  # (.*)", code)
    assert lines, "the example promises nothing"
    return "".join(f"{line}\n" for line in lines)


def kernel(gpu, target, name, **keys):
    entry = {"entry": "k"} if target.api == "cuda" else {}
    return gpu.kernel(KERNELS / f"{name}.{target.extension}", device=target.uuid, **entry, **keys)


def copy_job(target, source, output=True, **keys):
    """Passes an array, or a file, through the device as the buffer x."""
    contents = {"data" if isinstance(source, np.ndarray) else "file": source}
    return target.job(buffers={"x": {**contents, "output": output, **keys}})


def open_files():
    """Of this process, less sockets, which fixtures open too."""
    links = []
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            links.append(os.readlink(f"/proc/self/fd/{descriptor}"))
    return sorted(link for link in links if not link.startswith("socket:"))


def held(gpu):
    """What the daemon holds for us: regions, and bytes of kept buffers."""
    (user,) = (user for user in gpu.status()["users"] if user["uid"] == os.getuid())
    return user["descriptors"], user["kept_bytes"]


def count_cancelled(gpu):
    return gpu.status()["counters"]["failed"]["cancelled"]


def assert_same(actual, expected):
    """To the bit, so that NaN and -0 count."""
    native = expected.dtype.newbyteorder("=")
    assert (actual.dtype.newbyteorder("="), actual.shape) == (native, expected.shape)
    assert actual.astype(native).tobytes() == expected.astype(native).tobytes()
