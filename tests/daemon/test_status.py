"""How gpuctl shows what the daemon says: to people, to Prometheus, and never as an escape."""

import json
import unicodedata

import pytest
from harness import gpuctl
from stand_in import answering

STATUS = {
    "version": "9.9",
    "confined": False,
    "limits": {"kept_bytes": 2**50 + 1, "novel_bytes": 7},
    "counters": {"submitted": 3, "failed": {"fault": 2}, "novelties": 4},
    "devices": [
        {"uuid": "a", "name": "First", "state": "busy", "queued": 2},
        {"uuid": "b", "name": "Second", "state": "unavailable", "queued": 0, "reason": "stuck"},
    ],
    "users": [
        {"uid": 1000, "jobs": 1, "connections": 2, "runners": 3, "device_seconds": 1.5},
        {"uid": 4294967294, "jobs": 5, "connections": 6, "runners": 7, "novel": 8},
    ],
}
HOSTILE = "<\x1b[2J\x07\r\x7f\x85\x9b31m\u061c\u200f\u2028\u202e\u2066é>"
FORGERY = '\\"} 1\ngpud_forged 1\n# \\'


def parse_metrics(output):
    """The samples, as {(name, label values...): value}, and the families' types."""
    parser = pytest.importorskip("prometheus_client.parser")
    assert (output.returncode, output.stderr) == (0, "")
    families = list(parser.text_string_to_metric_families(output.stdout))
    assert len({family.name for family in families}) == len(families)
    assert all(family.documentation and family.type != "unknown" for family in families)
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples)
    # The parser would add a counter's missing suffix by itself.
    assert all(f"# TYPE {sample.name} " in output.stdout for sample in samples)
    return values, {family.name: family.type for family in families}


def show(result, *arguments):
    with answering(result=result) as path:
        return gpuctl("--socket", path, *arguments)


def test_metrics_of_a_real_daemon(start_daemon, any_target):
    daemon = start_daemon("--max-steps", 77)
    client = daemon.connect()
    client.run(any_target.add())
    client.fail(any_target.crash())
    values, types = parse_metrics(daemon.gpuctl("status", "--prometheus"))
    (user,) = client.call("status")["users"]
    assert values["gpud_jobs_submitted_total",] == 2
    assert values["gpud_jobs_failed_total", "fault"] == 1
    assert values["gpud_limit_steps",] == 77
    assert values["gpud_device_queued_jobs", any_target.uuid] == 0
    assert values["gpud_user_device_seconds_total", str(user["uid"])] > 0
    assert (types["gpud_compiles"], types["gpud_uptime_seconds"]) == ("counter", "gauge")


def test_new_numbers_appear_and_absent_ones_do_not():
    values, _ = parse_metrics(show(STATUS, "status", "--prometheus"))
    states = {key[1:]: values.pop(key) for key in list(values) if key[0] == "gpud_device_state"}
    assert len(states) == 6
    assert [key for key in states if states[key]] == [("a", "busy"), ("b", "unavailable")]
    assert values == {
        ("gpud_build_info", "9.9"): 1,
        ("gpud_confined",): 0,
        ("gpud_limit_kept_bytes",): 2**50 + 1,
        ("gpud_limit_novel_bytes",): 7,
        ("gpud_jobs_submitted_total",): 3,
        ("gpud_jobs_failed_total", "fault"): 2,
        ("gpud_novelties_total",): 4,
        ("gpud_device_info", "a", "First"): 1,
        ("gpud_device_info", "b", "Second", "stuck"): 1,
        ("gpud_device_queued_jobs", "a"): 2,
        ("gpud_device_queued_jobs", "b"): 0,
        ("gpud_user_jobs", "1000"): 1,
        ("gpud_user_jobs", "4294967294"): 5,
        ("gpud_user_connections", "1000"): 2,
        ("gpud_user_connections", "4294967294"): 6,
        ("gpud_user_runners", "1000"): 3,
        ("gpud_user_runners", "4294967294"): 7,
        ("gpud_user_device_seconds_total", "1000"): 1.5,
        ("gpud_user_novel", "4294967294"): 8,
    }


def status_full_of(text):
    device = dict.fromkeys(["uuid", "name", "kind", "state", "reason"], text) | {"apis": [text]}
    return {
        "version": text,
        "limits": {text: 1},
        "counters": {text: 1, "failed": {text: 1}},
        "devices": [device],
        "users": [{text: 1}],
        "driver_failures": {text: text},
    }


def test_no_text_forges_a_metric():
    values, types = parse_metrics(show(status_full_of(FORGERY), "status", "--prometheus"))
    assert values["gpud_build_info", FORGERY.replace("\n", "\\x0a")] == 1
    assert set(types) == {
        "gpud_build_info",
        "gpud_jobs_failed",
        "gpud_device_info",
        "gpud_device_state",
        "gpud_driver_failure_info",
    }


def test_status_for_people():
    lines = [" ".join(line.split()) for line in show(STATUS, "status").stdout.splitlines()]
    assert lines[0].endswith(", not confined")
    assert any(line.startswith("b Second") and "unavailable: stuck" in line for line in lines)
    heading = lines.index("uid jobs connections runners device_seconds")
    assert lines[heading + 1] == "1000 1 2 3 1.5"


ERROR = {"message": HOSTILE, "data": dict.fromkeys(["kind", "log", "printed"], HOSTILE)}
JOBS = [dict.fromkeys(["state", "device", "label"], HOSTILE)]


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("jobs", {"result": JOBS}),
        ("jobs --json", {"result": JOBS}),
        ("status", {"result": status_full_of(HOSTILE)}),
        ("status --prometheus", {"result": status_full_of(HOSTILE)}),
        ("cancel 1", {"error": ERROR}),
        ("cancel 1 --json", {"error": ERROR}),
        ("cancel 1", {"error": ERROR, "id": None}),
    ],
)
def test_no_text_controls_the_terminal(command, reply):
    with answering(**reply) as path:
        output = gpuctl("--socket", path, *command.split())
    text = output.stdout + output.stderr
    assert "é>" in text
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl")} == {"\n"}
    assert all(line.count("<") >= line.count(">") for line in text.splitlines())


def test_json_keeps_the_text_that_it_escapes():
    assert json.loads(show(JOBS, "jobs", "--json").stdout) == JOBS
