"""`params`, `gpuctl tune`, and the checks that need files or a look at the daemon."""

import json
import os
import pty
import select
import signal
import subprocess

import numpy as np
import pytest
from harness import BIN, KERNELS, PATIENCE, SUMS, wait_until

NONE, WRONG, OVERRUNS, CRASHES, DOES_NOT_COMPILE = range(5)


def doubling(target, params, **launch):
    step = {"kernel": "k", "grid": [1], "block": [4], "args": ["y", "x", 0], "time": {"runs": 3}}
    file = str(KERNELS / f"variant.{target.extension}")
    return target.job(
        params=params,
        kernels={"k": {"file": file, "defines": {"FLAW": "${FLAW}"}}},
        buffers={
            "x": {"dtype": "uint32", "data": [1, 2, 3, 4]},
            "y": {"like": "x", "output": "y.npy"},
            "expected": {"like": "x", "data": [2, 4, 6, 8]},
        },
        steps=[step | launch, {"op": "compare", "args": ["y", "expected"]}],
    )


@pytest.fixture
def run(daemon, tmp_path):
    def run_job(command, job, *flags):
        (tmp_path / "job.json").write_text(json.dumps(job))
        return daemon.gpuctl(command, tmp_path / "job.json", *flags)

    return run_job


def lines_of(output):
    return [json.loads(line) for line in output.stdout.splitlines()]


def verdicts(output):
    return [
        (*line["params"].values(), line["error"]["data"]["kind"] if "error" in line else "ok")
        for line in lines_of(output)
    ]


def test_a_sweep_blames_each_flawed_variant_and_goes_on(run, target, tmp_path):
    flaws = [CRASHES, WRONG, DOES_NOT_COMPILE, NONE, OVERRUNS, CRASHES, NONE]
    output = run("tune", doubling(target, {"FLAW": flaws}), "--json")
    assert output.returncode == 0
    assert verdicts(output) == [
        (NONE, "ok"),
        (NONE, "ok"),
        (CRASHES, "fault"),
        (WRONG, "mismatch"),
        (DOES_NOT_COMPILE, "compile"),
        (OVERRUNS, "fault"),
        (CRASHES, "fault"),
    ]
    wrong, broken, overrun = (line["error"]["data"] for line in lines_of(output)[3:6])
    assert (wrong["index"], overrun["path"]) == (2, "buffers.y")
    assert "flawed" in broken["log"]
    assert not (tmp_path / "y.npy").exists()


def test_a_sweep_goes_on_after_a_hang(run, target):
    if (target.api, target.kind) == ("vulkan", "gpu"):
        pytest.skip("a shader that hangs can take the display with it")
    slow = target.spin()
    (step,) = slow["steps"]
    quick = {"ROUNDS": 1, "GRID": [1]}
    slow["params"] = [quick, {"ROUNDS": step["args"][1], "GRID": step["grid"]}, quick]
    step |= {"args": ["o", "${ROUNDS}"], "grid": "${GRID}", "time": {"runs": 20}}
    output = run("tune", slow, "--json", "--timeout", 2)
    assert [verdict[-1] for verdict in verdicts(output)] == ["ok", "ok", "timeout"]
    assert lines_of(output)[2]["params"] == slow["params"][1]


def test_every_combination_is_ranked_by_its_median(run, target):
    params = {"ROUNDS": [20000, 0, 2000], "FLAW": [WRONG, NONE]}
    lines = lines_of(run("tune", doubling(target, params, args=["y", "x", "${ROUNDS}"]), "--json"))
    times = [line["time_us"] for line in lines[:3]]
    assert all(0 < time["min"] <= time["median"] <= time["max"] for time in times)
    assert times == sorted(times, key=lambda time: time["median"])
    assert sorted(line["params"]["ROUNDS"] for line in lines[:3]) == [0, 2000, 20000]
    assert [line["params"] for line in lines[3:]] == [
        {"ROUNDS": rounds, "FLAW": WRONG} for rounds in params["ROUNDS"]
    ]


def test_the_table(run, any_target):
    output = run("tune", doubling(any_target, {"FLAW": [DOES_NOT_COMPILE, WRONG, NONE]}))
    heading, best, broken, wrong = (row.split() for row in output.stdout.splitlines())
    assert heading[:3] == ["RANK", "PARAMS", "MEDIAN"]
    assert (best[:2], best[-1]) == (["1", "FLAW=0"], "1.00x")
    assert (broken[:3], wrong[:3]) == (["-", "FLAW=4", "compile"], ["-", "FLAW=1", "mismatch"])


def test_a_sweep_with_no_good_variant_fails_as_its_first_did(run, any_target):
    assert run("tune", doubling(any_target, {"FLAW": [WRONG, DOES_NOT_COMPILE]})).returncode == 1


def test_a_sweep_longer_than_the_jobs_under_way(run, any_target):
    params = {"FLAW": [NONE, WRONG], "ROUNDS": list(range(150))}
    job = doubling(any_target, params, args=["y", "x", "${ROUNDS}"], time={"runs": 1, "warmup": 0})
    assert sorted(verdicts(run("tune", job, "--json"))) == [
        (flaw, rounds, kind)
        for flaw, kind in ((NONE, "ok"), (WRONG, "mismatch"))
        for rounds in range(150)
    ]


def test_a_sweep_can_fix_a_parameter(run, any_target):
    job = doubling(any_target, {"FLAW": [WRONG, CRASHES], "N": [1, 2]}, args=["y", "x", "${N}"])
    output = run("tune", job, "--json", "-P", f"FLAW={NONE}")
    assert sorted(verdicts(output)) == [(NONE, 1, "ok"), (NONE, 2, "ok")]


def test_a_sweep_shows_progress_and_an_interrupted_one_fails(daemon, client, any_target, tmp_path):
    job = any_target.spin(20)
    (step,) = job["steps"]
    job["params"] = [
        {"ROUNDS": 1, "GRID": [1]},
        {"ROUNDS": step["args"][1], "GRID": step["grid"]},
        {"ROUNDS": "refused at once", "GRID": [1]},
    ]
    step |= {"args": ["o", "${ROUNDS}"], "grid": "${GRID}", "time": True}
    (tmp_path / "job.json").write_text(json.dumps(job))
    terminal, line = pty.openpty()
    command = [BIN / "gpuctl", "--socket", daemon.path, "--json", "tune", tmp_path / "job.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=line, text=True) as process:
        os.close(line)
        shown = b""
        while b"1 of 3 done; running" not in shown:
            assert select.select([terminal], [], [], PATIENCE)[0], shown
            shown += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        output = subprocess.CompletedProcess(command, 0, process.communicate(timeout=PATIENCE)[0])
    os.close(terminal)
    assert [verdict[-1] for verdict in verdicts(output)] == ["ok", "cancelled", "invalid"]
    assert process.returncode == 5


def test_a_sweep_shows_each_warning_once(run, target):
    job = doubling(target, {"FLAW": [WRONG, NONE, NONE]})
    kernel = job["kernels"]["k"]
    del kernel["file"]
    doubtful = "#extension GL_doubtful : warn" if target.api == "vulkan" else "#warning doubtful"
    kernel["source"] = f"{target.kernel('variant')['source']}\n{doubtful}\n"
    shown = run("tune", job).stderr.splitlines()
    assert shown[0] == "gpuctl: with FLAW=1:"
    assert len([line for line in shown if "warning" in line and line[0] != " "]) == 1
    assert "doubtful" in lines_of(run("tune", job, "--json"))[0]["log"]


def test_a_sweep_warns_of_a_macro_that_the_code_never_mentions(run, any_target):
    job = doubling(any_target, {"FLAW": [NONE], "TILE": [8, 16]})
    job["kernels"]["k"]["defines"]["TLIE"] = "${TILE}"
    output = run("tune", job)
    assert (output.returncode, output.stderr.count("never mentions")) == (0, 1)
    assert "kernels.k never mentions TLIE" in output.stderr


@pytest.mark.parametrize(
    ("defines", "options", "idle"),
    [
        ({"FLA": "${TILE}"}, [], "FLA"),
        ({"LAW": "${TILE}"}, [], "LAW"),
        ({}, "-DFIXED=1 -DFOO=${TILE}", "FOO"),
        ({}, ["-D", "FOO=${TILE}"], "FOO"),
        ({"FOO": "${TILE}"}, "-DBAR=FOO", None),
        ({"BAR": "FOO"}, "-DFOO=${TILE}", None),
    ],
)
def test_a_sweep_looks_for_whole_names_and_at_options(run, any_target, defines, options, idle):
    job = doubling(any_target, {"FLAW": [NONE], "TILE": [8, 16]})
    job["kernels"]["k"]["defines"] |= defines
    job["kernels"]["k"]["options"] = options
    output = run("tune", job)
    assert (output.returncode, output.stderr.count("never mentions")) == (0, bool(idle))
    assert not idle or f"never mentions {idle}," in output.stderr


def test_a_sweep_refuses_a_param_that_changes_no_trial(run, any_target):
    job = doubling(any_target, {"FLAW": [NONE], "TILE": [8, 16]})
    for output, words in ("y.npy", "params.TILE: nothing uses"), ("${TILE}.npy", "only outputs"):
        job["buffers"]["y"]["output"] = output
        refusal = run("tune", job)
        assert refusal.returncode == 2 and words in refusal.stderr
    assert run("tune", job, "-P", "TILE=8").returncode == 0


def test_a_sweep_needs_a_timed_step(run, any_target):
    output = run("tune", doubling(any_target, {"FLAW": [NONE]}, time=False))
    assert output.returncode == 2 and '"time"' in output.stderr


def test_submit_takes_the_first_combination_unless_told_otherwise(run, any_target):
    def submit(*flags):
        (line,) = lines_of(run("submit", job, "--json", *flags))
        return line["buffers"]["x"]["dtype"], line["buffers"]["x"]["data"]

    buffer = {"dtype": "${KIND}${BITS}", "shape": "${SHAPE}", "fill": "${BITS}", "output": True}
    params = {"KIND": ["int", "uint"], "BITS": [8, 16], "SHAPE": [[2]]}
    job = any_target.job(params=params, buffers={"x": buffer})
    assert submit() == ("int8", [8, 8])
    assert submit("-P", "KIND=float", "-P", "BITS=32", "-P", "SHAPE=[1]") == ("float32", [32])
    job["params"] = [{"KIND": "uint", "BITS": 16, "SHAPE": [1]}, {"KIND": "int"}]
    assert submit() == ("uint16", [16])


def test_code_is_not_substituted(run, any_target):
    job = any_target.add(params={"N": [1]}, label="N=${N}")
    job["kernels"]["add"]["source"] += "// ${OTHER}\n"
    job["kernels"]["add"]["headers"] = {"unused.h": "${OTHER}"}
    assert lines_of(run("submit", job, "--json"))[0]["buffers"]["c"]["data"] == SUMS


@pytest.mark.parametrize("command", ["submit", "tune"])
@pytest.mark.parametrize(
    ("params", "flags", "words"),
    [
        ({"FLAWS": [0]}, [], "the nearest is FLAWS"),
        ({"FLAW": [0]}, ["-P", "FLOW=1"], "the nearest is FLAW"),
        ({"FLAW": [0]}, ["-P", "FLAW"], "NAME=VALUE"),
        ({"FLAW": []}, [], "params.FLAW"),
        ({"FLAW": 0}, [], "params.FLAW"),
        ([], [], "at least one"),
        ([0], [], "params[0]"),
        ("FLAW", [], "params"),
    ],
)
def test_bad_params(run, any_target, command, params, flags, words):
    output = run(command, doubling(any_target, params), *flags)
    assert output.returncode == 2 and words in output.stdout + output.stderr


def test_compare_against_a_file(run, target, tmp_path):
    job = doubling(target, {"FLAW": [NONE]})
    job["buffers"]["expected"] = {"file": "expected.npy"}
    np.save(tmp_path / "expected.npy", np.array([2, 4, 6, 9], "u4"))
    output = run("submit", job)
    assert output.returncode == 1 and "is 8 and should be 9" in output.stderr
    assert not (tmp_path / "y.npy").exists()
    np.save(tmp_path / "expected.npy", np.array([2, 4, 6, 8], "u4"))
    assert run("submit", job).returncode == 0
    assert np.load(tmp_path / "y.npy").tolist() == [2, 4, 6, 8]
    job["params"]["FLAW"] = [WRONG, NONE]
    assert verdicts(run("tune", job, "--json")) == [(NONE, "ok"), (WRONG, "mismatch")]


def test_a_sweep_over_a_file_gives_each_variant_the_same_input(run, target, tmp_path):
    np.save(tmp_path / "y.npy", np.ones(4, "f4"))
    job = target.axpy({"file": "y.npy", "output": "y.npy"}, {"like": "y", "fill": 1}, 4)
    job["buffers"]["expected"] = {"like": "y", "fill": 2}
    job["steps"] = [job["steps"][0] | {"time": True}, {"op": "compare", "args": ["y", "expected"]}]
    output = run("tune", job | {"params": {"N": [1, 2, 3]}, "label": "N=${N}"}, "--json")
    assert sorted(verdicts(output)) == [(1, "ok"), (2, "ok"), (3, "ok")]
    assert np.load(tmp_path / "y.npy").tolist() == [1] * 4


def test_an_isolated_job_takes_a_fresh_runner_and_ends_it(start_daemon, target):
    daemon = start_daemon()
    client = daemon.connect()
    client.run(target.job(buffers={"x": {"dtype": "int32", "data": [7], "keep": "x"}}))
    for _ in range(2):
        wait_until(lambda: len(daemon.children("runner")) >= 2)  # the keeper's, and a spare
        before = set(daemon.children("runner"))
        assert client.run(target.add(isolate=True))["buffers"]["c"]["data"] == SUMS
        wait_until(lambda before=before: before - set(daemon.children("runner")))
    assert client.fail(target.crash(isolate=True))["kind"] == "fault"
    kept = client.run({"buffers": {"x": {"from": "x", "output": True}}})
    assert kept["buffers"]["x"]["data"] == [7]
