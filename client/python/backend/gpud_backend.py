"""What pip calls to make the wheel (PEP 517). It runs gpud's own build, and packs the result.

Settings, given as --config-settings=NAME=VALUE:
    cuda=no      build the Vulkan side alone, and download nothing of NVIDIA's
    files=DIR    build nothing, and pack what `make wheel-files` wrote
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from gpud_debian import packages_to_install

SOURCE = Path(__file__).resolve().parents[3]
# Programs built with these run with CUDA 12 too.
CUDA_HEADERS = "cuda-toolkit[cccl,crt,cublas,cudart,nvrtc]==13.0.*"
TOOLS = ["autoreconf", "automake", "make", "pkg-config", "strip"]


def get_requires_for_build_wheel(config_settings=None):
    settings = config_settings or {}
    if "files" in settings:
        return []
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        fail(f"not on the PATH: {', '.join(missing)}")
    return [CUDA_HEADERS] if takes_headers_from_wheels(settings) else []


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    from gpud_packing import pack  # only now has pip installed what that imports

    settings = config_settings or {}
    with tempfile.TemporaryDirectory() as scratch:
        files = settings.get("files") or build(Path(scratch, "source"), settings)
        return pack(Path(files), SOURCE, Path(scratch), Path(wheel_directory))


def build_sdist(sdist_directory, config_settings=None):
    sys.exit("gpud's source archive comes from `make dist`, and pip can install that")


def takes_headers_from_wheels(settings):
    if settings.get("cuda", "yes") not in ("yes", "no"):
        sys.exit(f"the setting `cuda` is yes or no, not {settings['cuda']}")
    include = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "include")
    has_toolkit = all((include / name).exists() for name in ("nvrtc.h", "cublas_v2.h"))
    is_old = has_toolkit and "cublasGemmEx_64" not in (include / "cublas_api.h").read_text()
    return settings.get("cuda") != "no" and (is_old or not has_toolkit)


def cuda_options(settings):
    if not takes_headers_from_wheels(settings):
        return ["--without-cuda"] if settings.get("cuda") == "no" else []
    nvidia = importlib.util.find_spec("nvidia")
    for place in nvidia.submodule_search_locations if nvidia else []:
        if Path(place, "cu13/include/cublas_v2.h").exists():
            return [f"--with-cuda-headers={place}/cu13/include"]
    sys.exit(f"CUDA's headers are missing: install the toolkit, or {CUDA_HEADERS}, or set cuda=no")


def copy_sources(tree):
    """The build writes into its tree, and the user's may be read-only or configured already."""
    fragments = re.findall(r"^include (\w+)/", (SOURCE / "Makefile.am").read_text(), re.MULTILINE)
    products = shutil.ignore_patterns(".*", "*.[ao]", "__pycache__")
    for name in {*fragments, "kernels", "shaders"}:
        shutil.copytree(SOURCE / name, tree / name, ignore=products)
    for name in ("configure.ac", "Makefile.am"):
        shutil.copy(SOURCE / name, tree)
    subprocess.run(["chmod", "-R", "u+w", tree], check=True)


def build(tree, settings):
    copy_sources(tree)
    options = [f"PYTHON_CFLAGS=-I{sysconfig.get_path('include')}", "PYTHON_LIBS= "]
    # The wheel has no man pages and no tests.
    options += ["LOWDOWN=false", "HELP2MAN=false", "CHECK_CFLAGS= ", "CHECK_LIBS= "]
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    for command in (
        ["autoreconf", "--install"],
        ["./configure", "--quiet", *options, *cuda_options(settings)],
        ["make", "--silent", *jobs, "wheel-files"],
    ):
        if subprocess.run(command, cwd=tree).returncode:
            fail(f"{command[0]} failed, as it says above")
    return tree / "wheel"


def fail(cause):
    packages = " ".join(packages_to_install(SOURCE))
    sys.exit(f"cannot build gpud: {cause}\nOn Debian, the build needs: apt-get install {packages}")
