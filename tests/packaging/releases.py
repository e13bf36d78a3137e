"""What users get from the last commit: a clone, the tarball and the Debian packages.

Each is built outside the checkout, and is used only after its sources and its build are gone.
`./bootstrap package` runs this file. It is not named test_*, so that tests/run passes it by.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
JOBS = len(os.sched_getaffinity(0))
SUMS = "c: int32[5] = [11, 22, 33, 44, 55]"
SAXPY = "y[999999] = 500000.5"


def sh(script, folder, **env):
    output = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if output.returncode:
        pytest.fail(output.stdout[-6000:])
    return output.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaging")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"/usr/lib/ccache:{os.environ['PATH']}")
        patch.setenv("CCACHE_DIR", str(folder / "ccache"))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("GPUD_SOCKET", str(folder / "no-daemon"))
        patch.setenv("MAKEFLAGS", f"-j{JOBS}")
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def tarball(work):
    """Made from a clone, which is also installed into from-clone."""
    sh(
        f"""git clone -q {CHECKOUT.as_uri()} clone
        cd clone
        autoreconf --install
        ./configure --prefix={work}/from-clone CFLAGS=-O0
        make install
        make dist
        mv gpud-*.tar.gz ..
        git ls-files >../tracked
        rm -rf "$PWD"
        """,
        work,
    )
    (path,) = work.glob("gpud-*.tar.gz")
    return path


def unpack(tarball, folder):
    sh(f"tar -xf {tarball}", folder)
    return folder / tarball.name.removesuffix(".tar.gz")


def check_installation(prefix):
    output = sh(
        """examples=share/doc/gpud/examples
        gpuctl --private submit $examples/add/vulkan.json
        cc $examples/library/saxpy.c $(pkg-config --cflags --libs gpud) -o ../shared
        LD_LIBRARY_PATH=lib ../shared
        libs=$(pkg-config --static --libs gpud)
        cc $examples/library/saxpy.c $(pkg-config --cflags gpud) ${libs/-lgpud/-l:libgpud.a} \
            -o ../static
        ../static
        readelf --dynamic ../shared
        """,
        prefix,
        PATH=f"{prefix}/bin:{os.environ['PATH']}",
        PKG_CONFIG_PATH=prefix / "lib" / "pkgconfig",
    )
    assert SUMS in output and output.count(SAXPY) == 2
    assert "[libgpud.so.0]" in output


def test_a_clone_installs(work, tarball):
    check_installation(work / "from-clone")


def test_the_tarball_has_every_file(work, tarball):
    packed = {line.partition("/")[2] for line in sh(f"tar -tf {tarball}", work).splitlines()}
    tracked = set((work / "tracked").read_text().splitlines())
    assert {path for path in tracked - packed if not re.match(r"\.ci/|(.*/)?\.git", path)} == set()


def test_the_tarball_installs_and_uninstalls(tarball, tmp_path):
    source = unpack(tarball, tmp_path)
    prefix = tmp_path / "prefix"
    defaults = prefix / "etc" / "default" / "gpud"

    sh(f"./configure --prefix={prefix} CFLAGS=-O0; make install", source)
    assert {"lib/sysusers.d/gpud.conf", "lib/systemd/system/gpud.socket"} <= files_in(prefix)
    assert f"={prefix}/bin/gpud " in (prefix / "lib/systemd/system/gpud.service").read_text()
    sh("make uninstall", source)
    assert files_in(prefix) == set()

    sh("make install", source)
    defaults.write_text("edited")
    sh("make uninstall; make install", source)
    assert defaults.read_text() == "edited"

    shutil.rmtree(source)
    check_installation(prefix)


def test_distcheck(tarball, tmp_path):
    script = "./configure; make distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0 TEST_PARTS=unit"
    assert "archives ready for distribution" in sh(script, unpack(tarball, tmp_path))


@pytest.fixture(scope="module")
def debs(work, tarball):
    folder = work / "debs"
    folder.mkdir()
    source = unpack(tarball, folder)
    sh("dpkg-buildpackage --build=binary --no-sign", source, DEB_BUILD_OPTIONS="noopt nocheck")
    shutil.rmtree(source)
    return folder


def test_the_debs_have_the_tarballs_version_and_need_no_cuda(debs, tarball):
    version = tarball.name.removeprefix("gpud-").removesuffix(".tar.gz")
    depends = sh(f"dpkg-deb --field gpud_{version}_*.deb Depends", debs)
    assert "libvulkan1" in depends and not re.search("cuda|cublas|nvidia|nvrtc", depends)


def test_lintian(debs):
    sh("lintian --fail-on error,warning *.changes", debs)


def test_the_debs_install(debs, tmp_path):
    throwaway = [HERE / "throwaway-root", tmp_path, debs]
    probe = subprocess.run([*throwaway, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"needs root, a mount namespace and an overlay: {probe.stderr}")
    shutil.copy(HERE / "use-debs", debs)
    output = sh(f"{' '.join(map(str, throwaway))} ./use-debs", debs, GPUD_SOCKET="")
    assert SUMS in output and SAXPY in output
