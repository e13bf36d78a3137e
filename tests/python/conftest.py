import gc

import gpud
import pytest
from harness import wait_until
from support import held, kernel, open_files


@pytest.fixture
def gpu(daemon):
    """A client, which must have freed whatever the test used even before it is closed."""
    before = open_files()
    with gpud.connect(daemon.path) as client:
        yield client
        client.trim()
        if open_files() != before or held(client) != (0, 0):
            gc.collect()  # a caught exception holds its test's variables in a cycle
        wait_until(lambda: not client.jobs() and held(client) == (0, 0))
        assert open_files() == before


@pytest.fixture
def axpy(gpu, target):
    """Calls y += a * x, or with `job` only makes the job."""
    compiled = kernel(gpu, target, "axpy")

    def call(y, x, n, a=1, job=False):
        return (compiled.job if job else compiled)(y, x, n, a, size=n, block=4)

    return call
