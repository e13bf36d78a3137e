"""What users get from the last commit: a clone, the tarball, the wheel and the Debian packages.

Each is built outside the checkout, and is used only after its sources and its build are gone.
`./bootstrap package` runs this file. It is not named test_*, so that tests/run passes it by.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
JOBS = len(os.sched_getaffinity(0))
SUMS = "c: int32[5] = [11, 22, 33, 44, 55]"
SYSTEM_LIBRARIES = r"ld-linux|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so"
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
    """Made from a clone, which is also installed into from-clone, and leaves its wheel in dist."""
    sh(
        f"""git clone -q {CHECKOUT.as_uri()} clone
        cd clone
        autoreconf --install
        ./configure --prefix={work}/from-clone CFLAGS=-O0
        make install
        make dist wheel PYTHON={sys.executable}
        mv gpud-*.tar.gz dist ..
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


def pip_install(venv, arguments, **env):
    """Into a new venv. Returns the folder that holds the package."""
    sh(
        f"{sys.executable} -m venv {venv}; {venv}/bin/pip install {arguments}",
        venv.parent,
        CFLAGS="-O0",
        **env,
    )
    (site,) = venv.glob("lib/python3*/site-packages")
    return site


def package_files(site):
    return {path for path in files_in(site) if re.match("gpud(?!.*(pyc|direct_url))", path)}


def check_python(venv):
    """With nothing on the PATH, and so no gpud."""
    folder = venv.parent / f"{venv.name}-use"
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    readme = (CHECKOUT / "README.md").read_text()
    example = re.search(r"^```python\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)[1]
    (folder / "example.py").write_text(example)
    output = sh(
        """export PATH=/nowhere GPUD_SOCKET=$PWD/socket
        "$BIN/gpuctl" --private submit examples/add/vulkan.json
        "$BIN/gpud" &
        trap 'kill $!; wait' EXIT
        until "$BIN/gpuctl" status; do kill -0 $!; done >/dev/null 2>&1
        [[ $("$BIN/gpuctl" --json devices) = *'"cuda"'* ]] ||
            /bin/sed -i 's/add\\.cu/add.comp/' example.py
        "$BIN/python" example.py
        "$BIN/python" -c 'if True:
            import gpud, importlib.metadata
            with gpud.private() as gpu:
                assert gpu.status()["version"] == importlib.metadata.version("gpud")
                assert gpu.status()["version"] == gpud.__version__'
        """,
        folder,
        BIN=venv / "bin",
    )
    assert SUMS in output and "[11 22 33 44 55]" in output


@pytest.fixture(scope="module")
def from_wheel(work, tarball):
    (wheel,) = work.glob("dist/gpud-*-cp311-abi3-manylinux_*.whl")
    return pip_install(work / "from-wheel", wheel)


def test_the_wheel_needs_nothing_else(work, from_wheel):
    check_python(work / "from-wheel")
    needs = sh("readelf --dynamic gpud/bin/* gpud/*.so gpud.libs/*", from_wheel)
    outside = set(re.findall(r"NEEDED.*\[(.*)\]", needs)) - files_in(from_wheel / "gpud.libs")
    assert [name for name in outside if not re.match(SYSTEM_LIBRARIES, name)] == []
    exports = sh("nm --dynamic --defined-only --just-symbols gpud/*.so", from_wheel)
    assert exports == "PyInit__gpud\n"


def test_the_wheel_has_the_licence_of_each_library(from_wheel):
    (licences,) = from_wheel.glob("gpud-*.dist-info/licenses")
    shipped = sh(f"dpkg-query --listfiles {' '.join(files_in(licences))} || true", licences)
    for library in files_in(from_wheel / "gpud.libs"):
        assert f"/{library.partition('.so')[0].rpartition('-')[0]}.so" in shipped


def test_the_commands_find_their_programs_in_any_folder(work, tarball, tmp_path):
    (wheel,) = work.glob("dist/*.whl")
    script = f"""{sys.executable} -m venv venv
        venv/bin/pip install --no-deps --target "$PLACE" {wheel}
        "$PLACE/bin/gpuctl" --private submit {CHECKOUT}/examples/add/vulkan.json"""
    assert SUMS in sh(script, tmp_path, PLACE=tmp_path / "a [b] {c,d}*")


def test_pip_installs_from_the_repositorys_url(work, from_wheel):
    site = pip_install(work / "from-url", f"git+{CHECKOUT.as_uri()}")
    assert package_files(site) == package_files(from_wheel)
    check_python(work / "from-url")


def test_pip_installs_a_folder_with_cuda_from_nvidias_wheels(work, tarball, from_wheel, tmp_path):
    source = unpack(tarball, tmp_path)
    venv = work / "from-folder"
    site = pip_install(venv, f"'{source}/client/python[cuda,images]'", CUDA_HOME="/nowhere")
    shutil.rmtree(source)
    assert package_files(site) == package_files(from_wheel)
    for name in ("cub_block.cu 'sum<64>'", "curand.cu", "halves.cu", "program.cu saxpy", "wmma.cu"):
        inspect = f"{venv}/bin/gpuctl --private inspect --arch sm_90 {name}"
        assert "registers" in sh(inspect, CHECKOUT / "tests/jobs/kernels", CUDA_HOME="/nowhere")

    # Another venv's daemon finds these wheels once they are on sys.path.
    (tmp_path / "far.py").write_text(f"""
import os, sys
from gpud._programs import daemon_program
sys.path.append("{site}")
gpuctl = os.path.dirname(daemon_program()) + "/gpuctl"
os.execl(gpuctl, gpuctl, "--private", "inspect", "--arch", "sm_90", "wmma.cu")""")
    far = f"{work}/from-wheel/bin/python {tmp_path}/far.py"
    assert "registers" in sh(far, CHECKOUT / "tests/jobs/kernels", CUDA_HOME="/nowhere")


def test_pip_names_a_missing_library(work, from_wheel, tmp_path):
    pip = f"{work}/from-wheel/bin/pip wheel --config-settings=cuda=no {CHECKOUT}/client/python"
    output = sh(f"{pip} && exit 1 || true", tmp_path, PKG_CONFIG_LIBDIR=tmp_path)
    assert re.search("Package 'libcjson'.* not found", output)
    assert re.search("apt-get install .*libcjson-dev", output)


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
