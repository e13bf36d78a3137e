"""The daemon under systemd: its units, socket activation, readiness and the watchdog."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BIN, PATIENCE, SUMS, TESTS, Client, needs_systemd, wait_until

UNITS = TESTS.parent / "systemd"


@pytest.fixture
def folder():
    """Short enough for sockets."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def notices(folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        manager.settimeout(PATIENCE)
        yield manager


@pytest.fixture
def units(folder):
    service = (UNITS / "gpud.service.in").read_text().replace("@sysconfdir@", "/etc")
    (folder / "gpud.service").write_text(service.replace("@bindir@", str(BIN)))
    shutil.copy(UNITS / "gpud.socket", folder)
    shutil.copy(UNITS / "gpud-nvidia.service", folder)
    return [folder / name for name in ("gpud.service", "gpud.socket", "gpud-nvidia.service")]


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def add_works(path, target):
    client = Client(path)
    result = client.run(target.add())
    client.close()
    return result["buffers"]["c"]["data"] == SUMS


def start_on(listener, folder):
    """As a service manager does, which keeps the socket for itself."""
    script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
    command = ["sh", "-c", script, "sh", BIN / "gpud", "--cache-dir", folder / "cache"]
    unused = os.environ | {"GPUD_SOCKET": str(folder / "unused")}
    return subprocess.Popen(command, stdin=listener, stderr=subprocess.PIPE, text=True, env=unused)


@needs_systemd
def test_the_units_are_valid(units):
    verified = analyze("verify", "--man=no", *units)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")


@needs_systemd
def test_the_service_is_hardened(units):
    report = analyze("security", "--offline=true", units[0]).stdout
    assert float(re.search(r"exposure level for gpud.service: (\S+)", report)[1]) <= 2.5


@needs_systemd
def test_activation_readiness_and_the_watchdog(folder, notices, any_target):
    path = folder / "socket"
    settings = {
        "NOTIFY_SOCKET": folder / "notify",
        "WATCHDOG_USEC": 300_000,
        "GPUD_SOCKET": folder / "unused",
    }
    variables = [f"--setenv={name}={value}" for name, value in (os.environ | settings).items()]
    command = [BIN / "gpud", "--cache-dir", folder / "cache"]
    daemon = subprocess.Popen(["systemd-socket-activate", "--listen", path, *variables, *command])
    try:
        wait_until(path.exists)
        client = Client(path)
        request = client.submit(any_target.add())
        wait_until(lambda: notices.recv(100) == b"READY=1")
        # The daemon would block if these were left unread.
        while not select.select([client.socket], [], [], 0)[0]:
            assert notices.recv(100) == b"WATCHDOG=1"
        assert [notices.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        assert client.result(request)["buffers"]["c"]["data"] == SUMS
        client.close()
    finally:
        daemon.terminate()
    wait_until(lambda: notices.recv(100) == b"STOPPING=1")
    assert daemon.wait(PATIENCE) == 0
    assert path.exists()
    assert not (folder / "unused").exists()


def test_a_daemon_that_cannot_serve_never_reports_ready(start_daemon, folder, notices):
    daemon = start_daemon("--device", "ffffffff0", env={"NOTIFY_SOCKET": str(folder / "notify")})
    assert daemon.process.wait(PATIENCE) == 6
    notices.setblocking(False)
    with pytest.raises(BlockingIOError):
        notices.recv(100)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_restart_refuses_no_connection(folder, any_target, stop):
    """After SIGTERM even the clients that come at that very moment are served."""
    path, done, served = folder / "socket", threading.Event(), []

    def keep_connecting():
        while stop == signal.SIGTERM and not done.is_set():
            served.append(add_works(path, any_target))

    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as threads:
        listener.bind(str(path))
        listener.listen()
        daemon = start_on(listener, folder)
        visitors = threads.submit(keep_connecting)
        try:
            for _ in range(2):
                assert add_works(path, any_target)
                daemon.send_signal(stop)
                daemon.communicate(timeout=PATIENCE)
                meanwhile = Client(path)
                request = meanwhile.submit(any_target.add())
                daemon = start_on(listener, folder)
                assert meanwhile.result(request)["buffers"]["c"]["data"] == SUMS
                meanwhile.close()
        finally:
            done.set()
            failure = visitors.exception()
            daemon.terminate()
            daemon.communicate()
    assert not failure and all(served)


def test_activation_takes_no_socket_that_hides_who_connects(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        daemon = start_on(listener, folder)
        assert "Unix stream socket" in daemon.communicate(timeout=PATIENCE)[1]
    assert daemon.returncode == 2


def test_a_daemon_leaves_a_service_managers_socket_alone(start_daemon):
    with start_daemon() as earlier:
        pass
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(earlier.path))
        listener.listen()
        before = earlier.path.stat().st_ino
        daemon = start_daemon()
        assert (daemon.process.wait(PATIENCE), "is serving" in daemon.log) == (7, True)
        assert earlier.path.stat().st_ino == before
