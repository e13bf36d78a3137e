"""What Debian's packages say: which of them the build needs, and their licences."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# Packages whose code is compiled or linked in, so that auditwheel cannot see them.
LINKED_IN = ["glslang-dev", "libdlpack-dev", "libshaderc-dev", "spirv-tools", "uthash-dev"]


def dpkg_query(*arguments):
    """Nothing, on other systems."""
    if not shutil.which("dpkg-query"):
        return ""
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def packages_to_install(source):
    """Those that the build needs and this machine lacks. If it seems to lack none, all of them."""
    control = (source / "debian" / "control").read_text()
    listed = re.search(r"^Build-Depends:\n((?: .*\n)+)", control, re.MULTILINE)[1]
    names = {line.split()[0].rstrip(",") for line in listed.splitlines()}
    names -= {"check", "debhelper-compat", "help2man", "lowdown"}
    names |= {"autoconf", "automake", "build-essential", "libdlpack-dev", "python3-dev"}
    states = dpkg_query("-Wf", "${Package} ${db:Status-Status}\n", *names).splitlines()
    return sorted([name for name in names if f"{name} installed" not in states] or names)


def add_licences(tree, source):
    """Of all that the unpacked wheel holds. SOURCES lists the source packages."""
    (info,) = tree.glob("*.dist-info")
    folder = info / "licenses"
    folder.mkdir()
    shutil.copy(source / "debian" / "copyright", folder / "gpud")
    # auditwheel has put a hash into each name.
    libraries = [re.sub(r"-\w{8}\.", ".", path.name) for path in tree.glob("gpud.libs/*")]
    packages = list(LINKED_IN)
    for library in libraries:
        packages.append(dpkg_query("--search", f"*/{library}").partition(":")[0] or library)
    versions = []
    for package in sorted(set(packages)):
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.exists():
            print(f"warning: the wheel lacks the licence of {package}", file=sys.stderr)
            continue
        shutil.copy(notice, folder / package)
        versions.append(dpkg_query("-Wf", "${source:Package} ${source:Version}\n", package))
        # A notice only points to the longer licences.
        for common in Path("/usr/share/common-licenses").glob("*"):
            if bytes(common) in notice.read_bytes():
                shutil.copy(common, folder)
    (folder / "SOURCES").write_text("".join(versions))
