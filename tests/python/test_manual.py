"""The manual's examples, run as they stand there."""

import re
import shutil
import subprocess

import pytest
from harness import EXAMPLES, PATIENCE
from support import ROOT, code_blocks, environment, promised_output, run_python

pytestmark = pytest.mark.only("vulkan")


def socket_examples(language):
    pages = ("protocol.md", "clients.md")
    blocks = [block for page in pages for block in code_blocks(page, language)]
    return [block for block in blocks if "GPUD_SOCKET" in block]


def test_the_python_page(daemon, target, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    page = str(ROOT / "docs" / "python.md")
    code = f"import doctest; print(*doctest.testfile({page!r}, module_relative=False))"
    output = run_python(code, tmp_path, GPUD_SOCKET=str(daemon.path))
    assert output == f"0 {''.join(code_blocks('python.md', 'pycon')).count('>>> ')}\n"


def test_there_are_examples_for_the_socket():
    assert any("socat" in block for block in socket_examples("console"))
    assert any("aiorpcx" in block for block in socket_examples("python"))


@pytest.mark.parametrize("block", socket_examples("console"), ids=lambda block: block.split()[1])
def test_a_shell_on_the_socket(start_daemon, target, block):
    for tool in ("socat", "jq"):
        if tool in block and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    prompted = re.compile(r"^[$>] (.*\n)", re.MULTILINE)
    output = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "".join(prompted.findall(block))],
        cwd=EXAMPLES / "add",
        env=environment(GPUD_SOCKET=str(start_daemon().path)),
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    assert output.stdout == prompted.sub("", block)


@pytest.mark.parametrize("code", socket_examples("python"), ids=lambda code: code.split()[1])
def test_python_on_the_socket(daemon, target, code):
    if "aiorpcx" in code:
        pytest.importorskip("aiorpcx")
    assert run_python(code, GPUD_SOCKET=str(daemon.path)) == promised_output(code)
