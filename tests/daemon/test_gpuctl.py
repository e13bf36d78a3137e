import json
import signal
import subprocess

import pytest
from harness import BIN, EXAMPLES, PATIENCE, SUMS, gpuctl


def save(path, job):
    path.write_text(json.dumps(job))
    return path


def test_the_example_runs_on_a_private_daemon(target):
    output = gpuctl(
        "submit", EXAMPLES / "add" / f"{target.api}.json", "--private", "--device", target.uuid
    )
    assert (output.returncode, output.stderr) == (0, "")
    assert output.stdout.startswith(f"c: int32[5] = {SUMS}\n")


def test_json_is_a_line_a_job_in_order_and_the_first_failure_decides(daemon, any_target, tmp_path):
    broken = any_target.add()
    broken["kernels"]["add"]["source"] += "oops"
    good = save(tmp_path / "good.json", any_target.add())
    paths = [good, save(tmp_path / "broken.json", broken), tmp_path / "missing.json", "-"] + [
        good
    ] * 100
    output = daemon.gpuctl("--json", "submit", *paths, input=good.read_text())
    lines = [json.loads(line) for line in output.stdout.splitlines()]
    kinds = [line["error"]["data"]["kind"] if "error" in line else None for line in lines]
    assert (output.returncode, kinds) == (3, [None, "compile", "invalid"] + [None] * 101)
    assert lines[3]["buffers"]["c"]["data"] == SUMS


def test_exit_statuses(daemon, any_target, tmp_path):
    def status(job, *options):
        return daemon.gpuctl("submit", save(tmp_path / "job.json", job), *options).returncode

    assert status(any_target.add(lable="x")) == 2
    assert status(any_target.crash()) == 4
    assert status(any_target.spin(), "--timeout", "0.2") == 5
    assert status(any_target.add(), "--device", "xyz") == 6
    assert gpuctl("--socket", tmp_path / "none", "status").returncode == 7


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give a command"),
        (["sumbit"], "did you mean submit"),
        (["submit"], "usage: gpuctl submit"),
        (["submit", "a.json", "--devcie", "x"], "did you mean --device"),
        (["submit", "a.json", "--device"], "needs a value"),
        (["jobs", "--timeout", "1"], "does not take --timeout"),
        (["submit", EXAMPLES / "add" / "cuda.json", "--timeout", "soon"], "takes seconds"),
        (["submit", EXAMPLES], "Is a directory"),
    ],
)
def test_bad_usage(arguments, words):
    output = gpuctl(*arguments)
    assert output.returncode == 2 and words in output.stderr


def test_errors_in_a_file_say_where(tmp_path):
    (tmp_path / "job.json").write_text('{\n  "steps": []]\n}\n')
    assert "job.json: invalid: line 2, column 14" in gpuctl("submit", tmp_path / "job.json").stderr
    save(tmp_path / "job.json", {"kernels": {"k": {"file": "gone.cu"}}})
    assert (
        f"kernels.k.file: cannot open {tmp_path}/gone.cu"
        in gpuctl("submit", tmp_path / "job.json").stderr
    )


def test_files_from_windows_run_as_they_are(daemon, target, tmp_path):
    for name in (f"{target.api}.json", f"add.{target.extension}"):
        text = (EXAMPLES / "add" / name).read_bytes().replace(b"\n", b"\r\n")
        comment = b"" if name.endswith("json") else b"// caf\xe9"
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text + comment)
    output = daemon.gpuctl("submit", tmp_path / f"{target.api}.json", "--device", target.uuid)
    assert str(SUMS) in output.stdout, output.stderr


def test_numbers_pass_through_exactly(daemon, any_target, tmp_path):
    buffers = {
        "i": {"dtype": "int64", "data": [2**53 + 1, 5000000000000001], "output": True},
        "f": {"dtype": "float64", "data": [0.1 + 0.2, 1.0, -0.0, float("nan")], "output": True},
    }
    output = daemon.gpuctl(
        "submit", "--json", save(tmp_path / "a.json", any_target.job(buffers=buffers))
    )
    assert '["9007199254740993",5000000000000001]' in output.stdout
    assert '[0.30000000000000004,1.0,-0.0,"NaN"]' in output.stdout


def test_ctrl_c_cancels_and_a_label_cannot_reach_the_terminal(daemon, client, any_target, tmp_path):
    path = save(tmp_path / "job.json", any_target.spin(label="a\x1b[2J\nb"))
    command = [BIN / "gpuctl", "--socket", daemon.path, "submit", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        client.wait_for_states("running")
        assert daemon.gpuctl("jobs").stdout.splitlines()[1].endswith("a\\x1b[2J\\x0ab")
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 5 and client.call("jobs") == []


def test_devices_and_status_for_people(daemon, any_target):
    assert any_target.uuid in daemon.gpuctl("devices").stdout
    assert "request_bytes" in daemon.gpuctl("status").stdout


def test_no_job_takes_a_kept_buffer_that_a_failed_one_was_to_replace(daemon, any_target, tmp_path):
    buffers = [
        {"dtype": "float32", "data": [1], "keep": "x"},
        {"file": "missing.npy", "keep": "x"},
        {"from": "x", "output": True},
    ]
    paths = [
        save(tmp_path / f"{i}.json", any_target.job(buffers={"x": buffer}))
        for i, buffer in enumerate(buffers)
    ]
    lines = daemon.gpuctl("--json", "submit", *paths).stdout.splitlines()
    assert [json.loads(line)["error"]["data"]["kind"] for line in lines[1:]] == ["invalid", "lost"]
