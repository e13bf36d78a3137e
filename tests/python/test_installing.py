"""The package installs, and then runs far from the checkout."""

import shutil
import subprocess
import sys

import pytest
from harness import EXAMPLES, PATIENCE, SUMS
from support import ROOT, run_python

PACKAGE = ROOT / "client" / "python"

pytestmark = pytest.mark.skipif(
    not (ROOT / "pyproject.toml").exists(), reason="needs a checkout of the repository"
)


def run(*command, cwd):
    output = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE)
    assert output.returncode == 0, output.stdout + output.stderr


def pip(*arguments, cwd):
    """With the build tools and the NumPy that are here, so that it needs no network."""
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    run(sys.executable, "-m", "pip", *arguments, *offline, cwd=cwd)


@pytest.fixture
def source(tmp_path):
    """A copy, since a build writes into its tree."""
    for module in ("pip", "wheel"):
        pytest.importorskip(module)
    for name in ("client", "tests"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "source", follow_symlinks=False)
    return tmp_path / "source"


@pytest.fixture
def check_installed(tmp_path, source, any_target, gpu):
    def check(requirement):
        site = tmp_path / "site"
        pip("install", "--no-compile", "--target", site, requirement, cwd=tmp_path)
        shutil.rmtree(source)
        version = gpu.status()["version"]
        assert {path.name for path in site.iterdir()} == {"gpud", f"gpud-{version}.dist-info"}
        wanted = [*PACKAGE.glob("gpud/**/*.py"), PACKAGE / "gpud" / "py.typed"]
        assert [path for path in wanted if not (site / path.relative_to(PACKAGE)).exists()] == []

        shutil.copytree(EXAMPLES / "add", tmp_path / "add")
        code = f"""
import gpud
with gpud.private() as gpu:
    print(gpud.__file__, gpu.run("add/{any_target.api}.json")["c"].tolist())
"""
        assert (
            run_python(code, tmp_path, PYTHONPATH=str(site)) == f"{site}/gpud/__init__.py {SUMS}\n"
        )

    return check


def test_from_a_wheel(tmp_path, source, check_installed):
    pip("wheel", source / "client" / "python", cwd=tmp_path)
    (wheel,) = tmp_path.glob("gpud-*-py3-none-any.whl")
    check_installed(wheel)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_from_the_repositorys_url(source, check_installed):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test", cwd=source)
    check_installed(f"git+file://{source}")
