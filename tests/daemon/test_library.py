"""libgpud, through the C programs of tests/library."""

import os
import re
import shutil
import subprocess

import pytest
from harness import BIN, PATIENCE, TESTS
from stand_in import answering, stand_in

HEADER = TESTS.parent / "client" / "lib" / "gpud.h"
needs_build_folder = pytest.mark.skipif(not HEADER.exists(), reason="needs the source tree")


def run(socket, program, *arguments, env=None, **options):
    env = os.environ | {"GPUD_SOCKET": str(socket)} | (env or {})
    command = [BIN / program, *arguments]
    output = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, env=env, **options
    )
    assert output.returncode == 0 and not output.stderr, output.stderr
    return output.stdout


def play(socket, scenario, target=None, kernel="axpy", **options):
    arguments = [target.uuid, target.kernel(kernel)["source"]] if target else []
    return run(socket, "test-library", scenario, *arguments, **options)


@pytest.mark.parametrize("scenario", ["arrays", "wrong_arguments", "wrong_launches"])
def test_a_kernel_on_the_callers_arrays(daemon, target, scenario):
    play(daemon.path, scenario, target)


@pytest.mark.parametrize("scenario", ["wrong_values", "changed_code"])
def test_a_later_run_owes_nothing_to_an_earlier_one(daemon, target, scenario):
    play(daemon.path, scenario, target)


@pytest.mark.parametrize("scenario", ["pipelined", "polled", "failures_in_flight", "forked"])
def test_runs_that_are_not_waited_for(daemon, target, scenario):
    play(daemon.path, scenario, target)


def test_whole_jobs_on_the_callers_arrays(daemon, any_target):
    play(daemon.path, "whole_jobs", any_target)


def test_a_kernel_that_the_caller_prepares(start_daemon, target):
    play(start_daemon().path, "prepared", target)


@pytest.mark.parametrize(
    "flags", [[], ["--max-handles", 2], ["--max-handle-bytes", "256K"]], ids=str
)
def test_the_library_forgets_what_it_prepared_unasked(start_daemon, any_target, flags):
    play(start_daemon(*flags).path, "many_kernels", any_target)


def test_a_launch_in_two_dimensions(daemon, target):
    play(daemon.path, "two_dimensions", target, "coordinates")


@pytest.mark.parametrize("scenario", ["requests", "regions", "no_stale_data", "file_size_limit"])
def test_any_request(daemon, any_target, scenario):
    play(daemon.path, scenario, any_target)


@pytest.mark.parametrize("scenario", ["errors_out_of_order", "changed_file"])
def test_no_job_gets_the_wrong_data(daemon, any_target, tmp_path, scenario):
    play(daemon.path, scenario, any_target, cwd=tmp_path)


def test_a_daemon_of_its_own(daemon, any_target):
    play(daemon.path, "own_daemon", any_target, env={"PATH": f"{BIN}:{os.environ['PATH']}"})


def test_the_callers_locale_changes_no_number(daemon, any_target, tmp_path):
    (tmp_path / "definition").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    command = ["localedef", "--force", "-i", tmp_path / "definition", tmp_path / "comma"]
    subprocess.run(command, capture_output=True)  # it warns of the other categories
    if not (tmp_path / "comma" / "LC_NUMERIC").exists():
        pytest.skip("localedef needs the package locales")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "", "LANG": "C", "LC_NUMERIC": "comma"}
    play(daemon.path, "decimal_comma", any_target, env=env)


def test_more_requests_than_the_daemon_takes_at_once(daemon):
    assert sorted(play(daemon.path, "flood").splitlines()) == sorted(
        f"{request} ok" for request in range(1, 20001)
    )


def test_it_reads_while_it_writes_and_answers_for_a_daemon_that_dies():
    def answer_some(connection):
        # Each reply is more than the socket holds, so nothing is read until it has been taken.
        with connection.makefile("rb") as lines:
            for request in range(1, 6):
                lines.readline()
                connection.sendall(b'{"id":%d,"result":"%s"}\n' % (request, b"x" * 2**20))

    with stand_in(answer_some) as path:
        assert play(path, "flood").splitlines() == [
            f"{request} {'ok' if request < 6 else 'internal'}" for request in range(1, 20001)
        ]


def test_it_answers_the_runs_of_a_daemon_that_dies(any_target):
    def answer_until_prepared(connection):
        with connection.makefile("rb") as lines:
            for request in range(1, 4):  # channel, hold and prepare
                lines.readline()
                connection.sendall(b'{"id":%d,"result":{}}\n' % request)

    with stand_in(answer_until_prepared) as path:
        play(path, "abandoned", any_target)


def test_a_wait_can_run_out():
    with stand_in(lambda connection: connection.makefile("rb").read()) as path:
        play(path, "silence")


def test_no_daemon(tmp_path):
    assert f"internal: no daemon answers at {tmp_path}/none" in play(tmp_path / "none", "failure")


def test_a_refused_connection():
    line = b'{"id":null,"error":{"message":"too many","data":{"kind":"busy"}}}\n'
    with stand_in(lambda connection: connection.sendall(line)) as path:
        assert play(path, "failure") == "busy: the daemon refused the connection: too many\n"


@pytest.mark.parametrize("members", [{}, {"id": 2, "result": 1}, {"id": -1e300, "result": 1}])
def test_something_else_on_the_socket(members):
    with answering(**members) as path:
        assert "is not gpud" in play(path, "failure")


def test_no_permission_says_what_to_do(start_daemon):
    daemon = start_daemon()
    daemon.path.chmod(0)
    command = [BIN / "gpuctl", "--socket", daemon.path, "status"]
    if os.geteuid() == 0:
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    output = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert output.returncode == 6 and "join the group gpud" in output.stderr


@pytest.mark.only("vulkan")
def test_the_manuals_example(daemon, target):
    assert run(daemon.path, "example-manual") == "2.5 5 7.5 10 12.5\n"


def test_the_saxpy_example(daemon, target):
    assert run(daemon.path, "example-saxpy", target.api).startswith("y[999999] = 500000.5, ")


def declared_functions():
    code = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    return set(re.findall(r"(gpud_\w+)\(", code))


@needs_build_folder
@pytest.mark.parametrize(("library", "flag"), [("libgpud.so", "-D"), ("libgpud.a", "-g")])
def test_only_the_headers_functions_are_exported(library, flag):
    names = subprocess.check_output(["nm", flag, "--defined-only", "-j", BIN / library], text=True)
    assert set(names.split()) == declared_functions()


@needs_build_folder
def test_the_manual_has_every_function():
    manual = (TESTS.parent / "docs" / "library.md").read_text()
    assert set(re.findall(r"(gpud_\w+)\(", manual)) == declared_functions()


@needs_build_folder
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_stands_alone(tmp_path, language, standard):
    shutil.copy(HEADER, tmp_path)
    flags = ["-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    program = '#include "gpud.h"\nint main(void) { return !gpud_version(); }\n'
    command = ["cc", *flags, "-S", "-o", "-", "-"]
    assembly = subprocess.check_output(command, input=program, text=True, cwd=tmp_path)
    assert re.search(r"\bgpud_version\b", assembly)
