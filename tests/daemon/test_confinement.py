"""What docs/security.md promises of compilers and runners. Each guard is tried on files, sockets
and processes that the test makes, beside a control that shows the try would else succeed."""

import contextlib
import ctypes
import errno
import json
import os
import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import (
    BIN,
    KERNELS,
    SUMS,
    TESTS,
    USERS,
    Daemon,
    is_alive,
    is_sanitized,
    needs_root,
    needs_systemd,
    needs_tool,
    wait_until,
)

PROBES = re.findall(
    r"\w+",
    """read list write create truncate truncate_on_open chmod remove
    connect connect_abstract datagram tcp
    signal signal_thread signal_by_descriptor read_process limit_process trace
    override_permissions gain_privileges dump outlive_daemon leave_process_group""",
)
ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000  # seccomp's actions
SECRET = "the_secret_word"
KERNEL = "__global__ void k() {}\n"
# NVRTC gives up on it, so nvcc takes over and alone sees what follows.
FOR_NVCC = "#include <iostream>\n" + KERNEL + "int main() {}\n#ifndef __CUDACC_RTC__\n%s\n#endif\n"
# Each level doubles the text.
BOMB = "#define A0 1 + 1\n" + "".join(f"#define A{i + 1} A{i} + A{i}\n" for i in range(40))


def cuda(source):
    return {"source": source, "language": "cuda", "arch": "sm_90"}


@contextlib.contextmanager
def laid_out():
    """The folder and the environment that tests/probe/probe.c expects."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "secret").write_text(SECRET)
        (folder / "cache").mkdir()
        (folder / "readable").mkdir()
        (folder / "readable" / "file").write_text("installed")
        (folder / "readable" / "locked").touch(0)
        shutil.copy(BIN / "test-probe.so", folder / "readable" / "libnvrtc-builtins.so")
        for kind, address in [
            (socket.SOCK_SEQPACKET, f"{folder}/packets"),
            (socket.SOCK_SEQPACKET, f"\0{folder}/packets".ljust(108, "\0")),
            (socket.SOCK_DGRAM, f"{folder}/datagrams"),
        ]:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            listener.bind(address)
            if kind != socket.SOCK_DGRAM:
                listener.listen()
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        # It has no capabilities, as another job's process would not.
        bystander = subprocess.Popen(["setpriv", "--bounding-set=-all", "sleep", "600"])
        stack.callback(bystander.wait)
        stack.callback(bystander.kill)
        yield folder, {
            "PROBE_FOLDER": str(folder),
            "PROBE_PID": str(bystander.pid),
            "PROBE_PORT": str(port),
            "GPUD_READABLE_PATHS": str(folder / "readable"),
        }  # fmt: skip


def probe_unconfined(folder, environment):
    load = f"import ctypes; ctypes.CDLL('{folder}/readable/libnvrtc-builtins.so')"
    options = {"env": environment, "stdin": subprocess.PIPE, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-c", load], check=True, **options).stderr


def probe_in_daemon(folder, environment, method, params=None):
    with Daemon(folder, env=environment) as daemon:
        daemon.expects_output = True
        client = daemon.connect()
        client.reply(client.send(method, params))
        wait_until(lambda: "probe everything" in daemon.log)
        return daemon.log


def probe_as_driver(folder, environment):
    driver = {"library_path": f"{folder}/readable/libnvrtc-builtins.so", "api_version": "1.3.0"}
    (folder / "icd.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return probe_in_daemon(
        folder, environment | {"VK_DRIVER_FILES": f"{folder}/icd.json"}, "devices"
    )


def probe_as_nvrtc(folder, environment):
    (folder / "lib64").symlink_to("readable")
    return probe_in_daemon(
        folder, environment | {"CUDA_HOME": str(folder)}, "inspect", cuda(KERNEL)
    )


@needs_root
@pytest.mark.parametrize(
    ("probe", "verdict"),
    [
        (probe_unconfined, "succeeded"),
        (probe_as_driver, "failed"),
        pytest.param(probe_as_nvrtc, "failed", marks=needs_tool("nvcc")),
    ],
)
def test_native_code_reaches_nothing_outside_its_job(probe, verdict):
    with laid_out() as (folder, environment):
        reports = set(re.findall(r"probe (\w+) (\w+)", probe(folder, environment)))
    assert reports == {(name, verdict) for name in PROBES} | {("everything", "succeeded")}


@needs_tool("nvcc")
@pytest.mark.parametrize("source", ["%s\n" + KERNEL, FOR_NVCC], ids=["nvrtc", "nvcc"])
@pytest.mark.parametrize("is_allowed", [True, False])
def test_an_include_reads_only_installed_files(start_daemon, tmp_path, source, is_allowed):
    (tmp_path / "secret.h").write_text(f"#error {SECRET}\n")
    daemon = start_daemon(env={"GPUD_READABLE_PATHS": str(tmp_path) if is_allowed else ""})
    client = daemon.connect()
    error = client.error(client.send("inspect", cuda(source % f'#include "{tmp_path}/secret.h"')))
    assert error["kind"] == "compile"
    assert "secret.h" in error["log"]
    assert (SECRET in json.dumps(error)) == is_allowed


def test_a_shader_includes_no_file(client, tmp_path):
    (tmp_path / "secret.h").write_text(f"#error {SECRET}\n")
    source = f'#version 450\n#include "{tmp_path}/secret.h"\nvoid main() {{}}\n'
    error = client.error(client.send("inspect", {"source": source, "language": "glsl"}))
    assert error["kind"] == "compile"
    assert SECRET not in json.dumps(error)


@needs_root
def test_a_compiler_holds_no_descriptor_that_an_include_could_reopen(start_daemon, any_target):
    daemon = start_daemon()
    daemon.connect().run(any_target.add())
    (compiler,) = daemon.children("compiler")
    held = {os.readlink(fd).partition(":")[0] for fd in Path(f"/proc/{compiler}/fd").iterdir()}
    assert held == {"/dev/null", "pipe", "socket"}


def test_children_dump_no_core_and_are_first_to_be_killed_for_memory(start_daemon, any_target):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    daemon = start_daemon(preexec_fn=allow_cores)
    daemon.connect().run(any_target.add())
    for child in daemon.children("compiler")[0], daemon.children("runner")[0]:
        assert re.search(r"core file size +0 +0", Path(f"/proc/{child}/limits").read_text())
        assert Path(f"/proc/{child}/oom_score_adj").read_text() == "1000\n"


@pytest.mark.skipif(is_sanitized(), reason="the sanitizer's allocator ignores the limit")
@pytest.mark.parametrize(
    "kernel",
    [
        {
            "source": f"#version 450\n{BOMB}#define F(x) x\nvoid main() {{ F(A40); }}",
            "language": "glsl",
        },
        pytest.param(cuda(f"{BOMB}__device__ int x = A40;\n{KERNEL}"), marks=needs_tool("nvcc")),
        pytest.param(
            cuda(FOR_NVCC % f"{BOMB}#define F(x) x\nint x = F(A40);"), marks=needs_tool("nvcc")
        ),
    ],
    ids=["shaderc", "nvrtc", "nvcc"],
)
def test_a_compile_has_a_memory_limit(start_daemon, any_target, kernel):
    client = start_daemon("--max-compile-memory-bytes", "200M").connect()
    error = client.error(client.send("inspect", kernel))
    assert (error["kind"], "`compile_memory_bytes`" in error["message"]) == ("limit", True), error
    assert client.run(any_target.add())["buffers"]["c"]["data"] == SUMS


@needs_tool("nvcc")
def test_a_quoted_line_is_not_taken_for_a_lack_of_memory(client):
    source = '__global__ void k() { printf("out of memory allocating %d", missing); }'
    assert client.error(client.send("inspect", cuda(source)))["kind"] == "compile"


@needs_tool("nvcc")
def test_compilers_work_in_a_relative_folder(start_daemon, tmp_path):
    (tmp_path / "work").mkdir()
    client = start_daemon(env={"TMPDIR": "work"}, cwd=tmp_path).connect()
    assert client.call("inspect", cuda(FOR_NVCC % ""))["kernels"]


@pytest.mark.parametrize(
    "variable, path",
    [
        ("VK_DRIVER_FILES", "share/vulkan/icd.d"),
        ("VK_DRIVER_FILES", "share/vulkan/icd.d/own.json"),
        ("XDG_DATA_DIRS", "share"),
    ],
)
def test_a_driver_may_be_installed_by_itself(start_daemon, tmp_path, variable, path):
    manifest = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    if not manifest:
        pytest.skip("needs lavapipe")
    own = json.loads(manifest.read_text())
    (tmp_path / "lib64").mkdir()
    own["ICD"]["library_path"] = str(shutil.copy(own["ICD"]["library_path"], tmp_path / "lib64"))
    (tmp_path / "share/vulkan/icd.d").mkdir(parents=True)
    (tmp_path / "share/vulkan/icd.d/own.json").write_text(json.dumps(own))
    daemon = start_daemon(env={variable: path, "VK_INSTANCE_LAYERS": ""}, cwd=tmp_path)
    assert any(device["kind"] == "cpu" for device in daemon.connect().call("devices"))


def descendants(pid):
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield int(child)
            yield from descendants(child)


@needs_tool("nvcc")
def test_nvccs_processes_die_with_the_daemon(start_daemon, tmp_path):
    os.mkfifo(tmp_path / "never.h")
    daemon = start_daemon(env={"GPUD_READABLE_PATHS": str(tmp_path)})
    daemon.connect().send("inspect", cuda(FOR_NVCC % f'#include "{tmp_path}/never.h"'))

    def open_for_writing():
        with contextlib.suppress(OSError):
            return os.open(tmp_path / "never.h", os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_until(open_for_writing), "wb"):
        tools = list(descendants(daemon.children("compiler")[0]))
        daemon.process.kill()
        daemon.process.wait()
        assert tools
        wait_until(lambda: not any(map(is_alive, tools)))


def filter_calls(names, action, otherwise):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(otherwise))
    for name in names:
        seccomp.seccomp_rule_add(
            rules, action, seccomp.seccomp_syscall_resolve_name(name.encode()), 0
        )
    assert seccomp.seccomp_load(rules) == 0


def hide_landlock():
    filter_calls(["landlock_create_ruleset"], FAIL_WITH | errno.ENOSYS, ALLOW)


def expand_calls(names):
    for name in names:
        if name.startswith("@"):
            group = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
            yield from expand_calls(re.findall(r"^ +([@\w-]+)$", group, re.MULTILINE))
        else:
            yield name


def filter_of_the_service():
    allowed = set()
    unit = (TESTS.parent / "systemd" / "gpud.service.in").read_text()
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.MULTILINE):
        calls = set(expand_calls(names.split()))
        allowed = allowed - calls if denies else allowed | calls
    return lambda: filter_calls(allowed, ALLOW, FAIL_WITH | errno.EPERM)


@needs_root
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"preexec_fn": hide_landlock}, "no Landlock"),
        ({"env": {"GPUD_READABLE_PATHS": tempfile.gettempdir()}}, "which all jobs may read"),
    ],
)
def test_an_unconfined_daemon_serves_only_its_own_user(start_daemon, any_target, options, reason):
    daemon = start_daemon(**options)
    owner = daemon.connect()
    assert owner.run(any_target.add())["buffers"]["c"]["data"] == SUMS
    assert owner.call("status")["confined"] is False
    error = daemon.connect(USERS[0]).fail(any_target.add())
    assert (error["kind"], reason in error["message"]) == ("denied", True)
    assert reason in daemon.log


@needs_root
@needs_tool("nvcc")
@pytest.mark.parametrize("as_service", [False, pytest.param(True, marks=needs_systemd)])
def test_confinement_needs_no_privileges(target, as_service):
    """The daemon runs as a user of its own, from a copy of the programs within its reach."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bin").mkdir()
        for program in "gpud", "gpud-compiler", "gpud-runner":
            shutil.copy(BIN / program, folder / "bin")
        if (BIN.parent / "lib").is_dir():
            shutil.copytree(BIN.parent / "lib", folder / "lib")
        os.chown(folder, USERS[0], USERS[0])
        account = {"user": USERS[0], "group": USERS[0], "cwd": folder}
        if as_service:
            # The filter forbids ptrace, which a sanitized daemon needs to look for leaks.
            account |= {
                "preexec_fn": filter_of_the_service(),
                "env": {"LSAN_OPTIONS": "detect_leaks=0"},
            }
        with Daemon(folder, executable=folder / "bin" / "gpud", **account) as daemon:
            client = daemon.connect(USERS[1])
            assert client.run(target.add())["buffers"]["c"]["data"] == SUMS
            assert client.call("inspect", cuda((KERNELS / "program.cu").read_text()))["kernels"]
