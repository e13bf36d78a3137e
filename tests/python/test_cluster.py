"""A real Ray cluster, with loopback as its only network."""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, TESTS
from support import PACKAGE, environment, run_python

# When the first process of a PID namespace ends, so does whatever Ray has started in it.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SCENARIOS = Path(__file__).with_name("cluster_scenarios.py")
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # To notice a dead node in a few seconds.
    "RAY_health_check_period_ms": "500",
}


@pytest.fixture(scope="module")
def transcript():
    """One cluster serves all the scenarios, since it is slow to start."""
    if not importlib.util.find_spec("ray") or not shutil.which("ip"):
        pytest.skip("needs Ray and iproute2")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("may not make namespaces")
    script = 'ip link set lo up && "$@"'
    with tempfile.TemporaryDirectory() as folder:  # short, for the paths of Ray's sockets
        places = {"PYTHONPATH": f"{PACKAGE}:{TESTS}", "HOME": folder, "RAY_TMPDIR": folder}
        return subprocess.run(
            [*UNSHARE, "sh", "-c", script, "sh", sys.executable, SCENARIOS],
            cwd=folder,
            env=environment(**places, **RAY_SETTINGS),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=5 * PATIENCE,
        ).stdout


@pytest.mark.parametrize(
    "scenario",
    [
        "the manual",
        "spreading",
        "files",
        "a dead daemon",
        "the memory monitor",
        "an error",
        "a dead node",
        "closing",
        "no daemon",
    ],
)
def test_cluster(transcript, scenario):
    assert f"passed: {scenario}\n" in transcript, transcript


def test_without_ray_the_import_names_the_extra():
    code = """
import sys
sys.modules["ray"] = None
try:
    import gpud.cluster
except ImportError as error:
    print(error)
"""
    assert "gpud[ray]" in run_python(code)
