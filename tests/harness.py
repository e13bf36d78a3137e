"""A real daemon, and a client that speaks the socket's protocol with nothing in between."""

import base64
import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

TESTS = Path(__file__).resolve().parent
EXAMPLES = TESTS.parent / "examples"
KERNELS = TESTS / "jobs" / "kernels"
BIN = Path(os.environ.get("GPUD_BIN", TESTS.parent / "bin")).resolve()
PACKAGE = BIN / "python"  # where `import gpud` finds what was built
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
PATIENCE = 60  # seconds; only a guard against hangs
SUMS = [11, 22, 33, 44, 55]
HANG_ROUNDS = 3_000_000  # with which a tally takes seconds
USERS = (61001, 61002, 61003)  # uids, which need no accounts


def needs_tool(name):
    missing = not (TOOLKIT / "bin" / name).exists()
    return pytest.mark.skipif(missing, reason=f"needs the CUDA toolkit's {name}")


def toolkit_without_nvcc(home):
    """Fills an empty folder with the real toolkit's headers, libraries and assembler."""
    (home / "bin").mkdir()
    for part in ("include", "lib64", "bin/ptxas"):
        (home / part).symlink_to(TOOLKIT / part)
    return home


needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")


@contextlib.contextmanager
def acting_as(uid):
    """The daemon knows a client by the effective uid that it had when it connected."""
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def is_sanitized():
    return b"__asan_init" in (BIN / "gpud").read_bytes()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def state_of(pid):
    """The letter that ps shows. A process that has gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def is_alive(pid):
    return state_of(pid) != "Z"


def gpuctl(*arguments, **options):
    command = [BIN / "gpuctl", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@dataclass(frozen=True)
class Target:
    """A device with one of its APIs, and the jobs that tests run on it."""

    uuid: str
    api: str
    kind: str

    def __str__(self):
        return f"{self.api}-{self.kind}"

    def job(self, **keys):
        return {"device": self.uuid, "api": self.api, **keys}

    def kernel(self, name, folder=KERNELS):
        return {"source": (folder / f"{name}.{self.extension}").read_text()}

    @property
    def extension(self):
        return "cu" if self.api == "cuda" else "comp"

    def add(self, **keys):
        job = json.loads((EXAMPLES / "add" / "cuda.json").read_text())
        return self.job(**job | {"kernels": {"add": self.kernel("add", EXAMPLES / "add")}}, **keys)

    def launch(self, name, buffers, args, grid=1, block=1, **keys):
        step = {"kernel": "k", "grid": [grid], "block": [block], "args": args}
        return self.job(kernels={"k": self.kernel(name)}, buffers=buffers, steps=[step], **keys)

    def axpy(self, y, x, n, a=1, **keys):
        """y += a * x over the first n elements of two float32 buffers."""
        grid = -(-n // 4)
        return self.launch("axpy", {"y": y, "x": x}, ["y", "x", n, a], grid, 4, **keys)

    def crash(self, **keys):
        return self.launch("crash", {"o": {"dtype": "int32", "shape": [1]}}, ["o"], **keys)

    def tally(self, x, add=0, stray=None, crashes=0, rounds=0, **keys):
        """x[0] = 3 * x[0] + add, in uint32s. With any `stray`, even 0, a shader gets a pointer."""
        args = ["x", add, stray or 0, crashes, rounds]
        job = self.launch("tally", {"x": x}, args, 1, 1024, **keys)
        job["kernels"]["k"]["defines"] = {} if stray is None else {"STRAYS": 1}
        return job

    def endless_compile(self, variant=0):
        """Its macros expand to 2^40 tokens, all of them empty, so it needs no memory."""
        job = self.add()
        macros = "#define M0\n" + "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
        job["kernels"]["add"]["source"] += f"{macros}M40 // {variant}\n"
        return job

    def spin(self, seconds=10, **keys):
        """One launch that ends by itself, after very roughly this long."""
        rounds = seconds * 2e8
        grid = 1 if self.kind == "gpu" else min(int(rounds / 60000 * os.cpu_count()) + 1, 65535)
        args = ["o", int(rounds) if self.kind == "gpu" else 60000]
        return self.launch("spin", {"o": {"dtype": "uint32", "shape": [1]}}, args, grid, **keys)


def tallied(total, *adds):
    """What tallies make of a number. It shows if one is lost, repeated or out of order."""
    for add in adds:
        total = (3 * total + add) % 2**32
    return total


def list_targets(devices):
    return [Target(d["uuid"], api, d["kind"]) for d in devices for api in d["apis"]]


def memfd(data=b"", size=0, sealed=True):
    """A file object; sealed against shrinking, the daemon pins it."""
    file = open(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", buffering=0)  # noqa: SIM115
    file.truncate(size)
    file.write(data)
    if sealed:
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return file


def contents(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def to_numpy(buffer):
    """A buffer that came as base64. bfloat16 becomes float32."""
    raw = base64.b64decode(buffer["base64"])
    if buffer["dtype"] == "bfloat16":
        return (np.frombuffer(raw, "u2").astype("u4") << 16).view("f4").reshape(buffer["shape"])
    return np.frombuffer(raw, buffer["dtype"]).reshape(buffer["shape"])


def from_numpy(array, dtype=None):
    """With the dtype bfloat16, the array is float32 and is cut short."""
    raw = (array.view("u4") >> 16).astype("u2") if dtype == "bfloat16" else array
    encoded = base64.b64encode(raw.tobytes()).decode()
    return {"dtype": dtype or array.dtype.name, "shape": list(array.shape), "base64": encoded}


class Client:
    """Its `errors_read` covers the errors that the test has taken, up to the first it has not."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")
        self.last_id = 0
        self.early = {}
        self.n_errors = 0
        self.untaken_errors = {}  # their numbers, by id

    def close(self):
        self.lines.close()
        self.socket.close()

    def send(self, method, params=None, fds=()):
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        request["errors_read"] = next(iter(self.untaken_errors.values()), self.n_errors + 1) - 1
        line = json.dumps(request).encode() + b"\n"
        sent = socket.send_fds(self.socket, [line], fds) if fds else 0
        self.socket.sendall(line[sent:])
        return self.last_id

    def read(self):
        line = self.lines.readline()
        reply = json.loads(line) if line else None
        self.n_errors += "error" in (reply or ())
        return reply

    def reply(self, request):
        while request not in self.early:
            reply = self.read()
            assert reply, "the daemon closed the connection"
            assert reply["id"] not in self.early, "two replies to one request"
            self.early[reply["id"]] = reply
            if "error" in reply:
                self.untaken_errors[reply["id"]] = self.n_errors
        self.untaken_errors.pop(request, None)
        return self.early.pop(request)

    def result(self, request):
        reply = self.reply(request)
        assert "result" in reply, reply["error"]
        return reply["result"]

    def error(self, request):
        """The error's data, with its message and code."""
        reply = self.reply(request)
        assert "error" in reply, reply["result"]
        return reply["error"]["data"] | {key: reply["error"][key] for key in ("message", "code")}

    def call(self, method, params=None, fds=()):
        return self.result(self.send(method, params, fds))

    def attach(self, region, file):
        return self.call("attach", {"region": region}, [file.fileno()])

    def submit(self, job):
        return self.send("submit", job)

    def prepare(self, name, job):
        return self.send("prepare", {"name": name, "job": job})

    def submit_prepared(self, name, **values):
        return self.send("run", {"name": name, "values": values})

    def run(self, job):
        return self.result(self.submit(job))

    def fail(self, job):
        return self.error(self.submit(job))

    def usage(self, uid=None):
        users = self.call("status")["users"]
        return next(user for user in users if user["uid"] == (uid or os.geteuid()))

    def wait_for_states(self, *states):
        def listed():
            jobs = self.call("jobs")
            return sorted(job["state"] for job in jobs) == sorted(states) and [jobs]

        return wait_until(listed)[0]


class Daemon:
    def __init__(self, folder, *flags, env=None, **options):
        self.folder = Path(folder)
        self.path = self.folder / "socket"
        self.cache = self.folder / "cache"
        self.clients = []
        self.expects_output = False
        command = [BIN / "gpud", "--socket", self.path, "--cache-dir", self.cache, *map(str, flags)]
        with open(self.folder / "log", "w") as log:
            environment = os.environ | (env or {})
            self.process = subprocess.Popen(command, stderr=log, env=environment, **options)
        wait_until(lambda: "listens" in self.log or self.process.poll() is not None)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def connect(self, uid=None):
        if uid:
            self.folder.chmod(0o755)
            self.path.chmod(0o666)
        with acting_as(uid) if uid else contextlib.nullcontext():
            self.clients.append(Client(self.path))
        return self.clients[-1]

    def gpuctl(self, *arguments, **options):
        return gpuctl("--socket", self.path, *arguments, **options)

    def run_file(self, folder, job):
        """gpuctl's exit status, and the result or the error."""
        (folder / "job.json").write_text(json.dumps(job))
        output = self.gpuctl("--json", "submit", folder / "job.json")
        line = json.loads(output.stdout)
        return output.returncode, line.get("error", line)

    def children(self, name=""):
        pid = self.process.pid
        found = []
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                if name in Path(f"/proc/{child}/comm").read_text() and is_alive(child):
                    found.append(int(child))
            except OSError:
                continue
        return found

    @contextlib.contextmanager
    def runners_stopped(self):
        """Meanwhile their jobs cannot start, though the first is listed as running."""
        runners = self.children("runner")

        def send(number):
            for pid in runners:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        try:
            send(signal.SIGSTOP)
            wait_until(lambda: all(state_of(pid) in "TZ" for pid in runners))
            yield
        finally:
            send(signal.SIGCONT)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def memory(self, key="RssAnon"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{key}:")[2].split()[0]) * 1024

    def stop(self):
        for client in self.clients:
            client.close()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(PATIENCE) == 0, self.log
        # This is where the validation layer and the children's sanitizers speak.
        assert self.expects_output or " says: " not in self.log, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
