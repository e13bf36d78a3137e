import functools
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from harness import PACKAGE, Daemon, gpuctl, list_targets

sys.path.insert(0, str(PACKAGE))


@functools.cache
def all_targets():
    listing = gpuctl("--private", "--json", "devices")
    assert listing.returncode == 0, listing.stdout + listing.stderr
    return list_targets(json.loads(listing.stdout))


def pytest_generate_tests(metafunc):
    """A test that takes `target` runs on every device and API, and skips if there is none."""
    if "target" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        needs = set(only.args) if only else set()
        targets = [target for target in all_targets() if needs <= {target.api, target.kind}]
        missing = pytest.param(None, marks=pytest.mark.skip(f"no device for {sorted(needs)}"))
        metafunc.parametrize("target", targets or [missing], ids=str)


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*needs): the APIs or kinds that a target must have")


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(name, [])) for name in ("passed", "failed", "error", "skipped")
    )
    print(f"python: {passed} passed, {failed + errors} failed, {skipped} skipped")


@pytest.fixture
def any_target():
    """For tests of what does not depend on the device."""
    if not all_targets():
        pytest.skip("no device")
    return all_targets()[0]


@pytest.fixture(scope="session")
def daemon():
    """One daemon for all the tests that leave it as they found it."""
    with tempfile.TemporaryDirectory() as folder, Daemon(folder) as shared:
        yield shared


@pytest.fixture
def client(daemon):
    connection = daemon.connect()
    yield connection
    connection.close()
    watcher = daemon.connect()
    watcher.wait_for_states()
    watcher.close()


@pytest.fixture
def start_daemon():
    """Starts daemons of the test's own, which all have the same socket and cache."""
    started = []
    with tempfile.TemporaryDirectory() as folder:

        def start(*flags, **options):
            started.append(Daemon(folder, *flags, **options))
            return started[-1]

        yield start
        for one in started:
            one.stop()


@pytest.fixture
def two_drivers():
    """The environment in which a daemon sees exactly two devices, both of them CPUs."""
    first = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    second = Path(os.environ.get("GPUD_TEST_SECOND_DRIVER", "/missing"))
    if not first or not second.exists():
        pytest.skip("needs two lavapipe drivers; see docs/development.md")
    # The second comes first, since it needs its own, newer C++ library.
    return {"VK_DRIVER_FILES": f"{second}:{first}", "CUDA_VISIBLE_DEVICES": ""}
