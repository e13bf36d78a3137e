"""Makes a wheel of built files. auditwheel adds the libraries that they need, and finds the tag."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from gpud_debian import add_licences
from pyproject_metadata import StandardMetadata


def pack(files, source, scratch, destination):
    """Returns the wheel's name."""
    tree = shutil.copytree(files, scratch / "plain")
    write_metadata(tree, source)
    run("wheel", "pack", "--dest-dir", scratch, tree)
    run("auditwheel", "repair", "--wheel-dir", scratch / "repaired", only(scratch, "*.whl"))
    run("wheel", "unpack", "--dest", scratch / "whole", only(scratch, "repaired/*.whl"))
    tree = only(scratch, "whole/*")
    add_licences(tree, source)
    run("wheel", "pack", "--dest-dir", scratch / "repaired", tree)
    return Path(shutil.copy(only(scratch, "repaired/*.whl"), destination)).name


def run(module, *arguments):
    if subprocess.run([sys.executable, "-m", module, *arguments]).returncode:
        sys.exit(f"cannot pack gpud: {module} failed, as it says above")


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def write_metadata(tree, source):
    version = re.search(r"AC_INIT\(\[gpud\], \[(.*?)\]", (source / "configure.ac").read_text())[1]
    document = tomllib.loads((source / "client/python/pyproject.toml").read_text())
    document["project"] |= {"version": version, "dynamic": []}
    platform = re.sub(r"\W", "_", sysconfig.get_platform())
    info = tree / f"gpud-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_bytes(bytes(StandardMetadata.from_pyproject(document).as_rfc822()))
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: gpud\nRoot-Is-Purelib: false\nTag: cp311-abi3-{platform}\n"
    )
