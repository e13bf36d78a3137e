"""--help, --version, the man pages and the completion for Bash."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BIN, TESTS, gpuctl

SOURCE = TESTS.parent
COMPLETION = SOURCE / "client" / "completion"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
needs_pages = pytest.mark.skipif(not (BIN / "man").exists(), reason="needs the build folder")


def examples():
    return dict(re.findall(r"^  gpuctl (\w+) (.*)", gpuctl("--help").stdout, re.MULTILINE))


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", text))


def man(page):
    env = os.environ | {"MANWIDTH": "1000", "LC_ALL": "C"}
    command = ["man", "--warnings", "--local-file", BIN / "man" / page]
    output = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (output.returncode, output.stderr) == (0, "")
    return output.stdout


def test_both_programs_have_one_version(client):
    version = client.call("status")["version"]
    assert gpuctl("--version").stdout == f"gpuctl {version}\n"
    assert subprocess.check_output([BIN / "gpud", "--version"], text=True) == f"gpud {version}\n"


def test_a_commands_help_has_the_options_of_its_example_and_no_foreign_ones():
    assert {"submit", "status"} < set(examples())
    for command, example in examples().items():
        options, _, rest = gpuctl(command, "--help").stdout.partition("Example:")
        assert flags_in(example) <= flags_in(options) and example in rest
        assert ("--axis" in options) == (command == "reduce")


@needs_pages
def test_the_man_pages_follow_the_tables():
    def names(table):
        return set(re.findall(r'^\w+\(\w+, "([\w-]+)"', (SOURCE / table).read_text(), re.MULTILINE))

    options = {f"--{name}" for name in names("client/gpuctl/options.def")}
    assert options == flags_in(man("gpuctl.1"))
    assert set(examples()) <= set(re.findall(r"\w+", man("gpuctl.1")))
    assert {f"--{name}" for name in names("protocol/limits.def")} < flags_in(man("gpud.8"))
    assert "no_device" in names("base/errors.def")
    assert names("base/errors.def") < set(man("gpud-protocol.7").split())


@needs_pages
@pytest.mark.parametrize(
    "page",
    [
        "gpuctl.1",
        "libgpud.3",
        "gpud-jobs.7",
        "gpud-kernels.7",
        "gpud-arguments.7",
        "gpud-ops.7",
        "gpud-protocol.7",
    ],
)
def test_no_markdown_is_left_in_a_man_page(page):
    assert not re.search(r"\|---|\]\(|```", man(page))


@pytest.fixture
def complete(tmp_path):
    if not BASH_COMPLETION.exists() or not COMPLETION.exists():
        pytest.skip("needs bash-completion and the source tree")
    for name in ("job.json", "x.npy", "photo.png"):
        (tmp_path / name).touch()
    script = f"""
        source {BASH_COMPLETION}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${{#COMP_LINE}}
        source {COMPLETION}/$1
        read -r _ _ function _ < <(complete -p "$1")
        $function "$1" "${{@: -1}}"
        echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "GPUD_SOCKET": f"{tmp_path}/none"}

    def offers(line):
        command = ["bash", "-c", script, "bash", *line.split(" ")]
        return set(subprocess.check_output(command, text=True, env=env, cwd=tmp_path).split())

    return offers


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gpuctl s", "submit sanitize status"),
        ("gpuctl --json --socket x m", "matmul mipmap"),
        ("gpuctl status --p", "--private --prometheus"),
        ("gpuctl submit --p", "--private --param"),
        ("gpuctl submit j", "job.json"),
        ("gpuctl profile j", "job.json"),
        ("gpuctl sanitize --tool r", "racecheck"),
        ("gpuctl submit x", ""),
        ("gpuctl submit --timeout j", ""),
        ("gpuctl reduce --axis 1 -o y arg", "argmax argmin"),
        ("gpuctl reduce --json sum x", "x.npy"),
        ("gpud --ca", "--cache-dir"),
    ],
)
def test_completion(complete, line, expected):
    assert complete(line) == set(expected.split())


def test_completion_asks_the_daemon_for_devices(complete, daemon, client, any_target):
    client.call("devices")
    assert any_target.uuid in complete(f"gpuctl --socket {daemon.path} submit --device ")
