import base64
import json
import os
import socket

import numpy as np
import pytest
from harness import SUMS


def exchange(client, line):
    client.socket.sendall(line + b"\n")
    return client.read()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        (b'{"id": 1, "method": ', -32700, "line 1, column 21"),
        (b"\xff\x00\x01", -32700, "expected a value"),
        (b"[]", -32600, "one request a line"),
        (b'{"id": 1, "method": "status", "jsonrpc": "1.0"}', -32600, '"2.0"'),
        (b'{"id": {}, "method": "status"}', -32600, "a number or a string"),
        (b'{"id": 1, "method": "sumbit"}', -32601, 'mean "submit"'),
        (b'{"id": 1, "method": "submit"}', -32602, "a job is an object"),
        (b'{"id": 1, "method": "submit", "params": {"label": "", "label": ""}}', -32602, "repeat"),
        (b'{"id": 1, "method": "status", "params": {"x": 1}}', -32602, 'unknown key "x"'),
        (b'{"id": 1, "method": "cancel", "params": {"job": 99999999}}', -32602, "no such job"),
    ],
)
def test_a_bad_request_gets_one_error_and_the_connection_lives(client, line, code, words):
    error = exchange(client, line)["error"]
    assert (error["code"], error["data"]["kind"]) == (code, "invalid")
    assert words in error["message"]
    assert client.call("status")["protocol"] == 1


@pytest.mark.parametrize("request_id", ["é\n", 2**70, -1.5, None])
def test_ids_come_back_exactly(client, request_id):
    line = json.dumps({"jsonrpc": "2.0", "id": request_id, "method": "jobs"}).encode()
    assert exchange(client, line) == {"jsonrpc": "2.0", "id": request_id, "result": []}


@pytest.mark.parametrize(
    ("value", "words"),
    [(rb'"a\u0000"', r"\u0000"), (rb'"\ud800\u0000"', "surrogate"), (b"1e999", "too large")],
)
def test_json_that_the_daemon_cannot_hold_is_refused_by_its_id(client, value, words):
    line = b'{"method": "submit", "params": {"label": %s}, "id": %d}' % (value, 2**70)
    reply = exchange(client, line)
    assert (reply["id"], reply["error"]["code"]) == (2**70, -32602)
    assert words in reply["error"]["message"] and "line 1, column 4" in reply["error"]["message"]


def test_a_notification_gets_no_reply(client):
    line = b'{"jsonrpc": "2.0", "method": "jobs"}\r\n\n{"id": 5, "method": "jobs"}'
    assert exchange(client, line)["id"] == 5


def test_the_daemon_opens_no_path(client):
    error = client.fail({"kernels": {"k": {"file": "add.cu"}}})
    assert (error["kind"], error["path"]) == ("invalid", "kernels.k.file")


def test_pipelined_jobs_each_get_their_own_result(client, target):
    requests = []
    for i in range(300):
        job = target.add()
        job["buffers"]["a"]["data"][0] = i
        requests.append(client.submit(job))
    assert [client.result(r)["buffers"]["c"]["data"][0] for r in requests] == list(range(10, 310))


def test_a_client_that_stops_sending_still_gets_its_replies(client, any_target):
    client.socket.sendall(
        json.dumps({"id": 1, "method": "submit", "params": any_target.add()}).encode()
    )
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read()["result"]["buffers"]["c"]["data"] == SUMS
    assert client.read() is None


def test_large_inline_data_survives(client, target):
    values = np.random.default_rng(1).standard_normal(100_000)
    raw = base64.b64encode(os.urandom(9_000_001)).decode()
    buffers = {
        "x": {"dtype": "float64", "data": values.tolist(), "output": True},
        "y": {"dtype": "uint8", "base64": raw, "output": {"base64": True}},
    }
    result = client.run(target.job(buffers=buffers))["buffers"]
    assert result["x"]["data"] == values.tolist()
    assert result["y"]["base64"] == raw


def test_many_small_buffers_do_not_overlap(client, target):
    buffers = {
        f"b{i}": {"dtype": "int16", "shape": [i], "fill": i, "output": True} for i in range(700)
    }
    result = client.run(target.job(buffers=buffers))["buffers"]
    assert all(result[f"b{i}"]["data"] == [i] * i for i in range(700))


def test_a_request_over_the_limit_is_refused_by_id(start_daemon, any_target):
    client = start_daemon("--max-request-bytes", "100K").connect()
    error = client.fail(any_target.add(label="x" * 1_000_000))
    assert error["kind"] == "limit" and "request_bytes" in error["message"]
    assert client.run(any_target.add())["buffers"]["c"]["data"] == SUMS


def test_a_client_that_does_not_read_is_not_read_from(daemon, client, any_target):
    job = any_target.job(
        buffers={"x": {"dtype": "uint8", "shape": [2**22], "output": {"base64": True}}}
    )
    before = client.call("status")["counters"]["submitted"]
    deaf = daemon.connect()
    deaf.socket.sendall(
        (json.dumps({"id": 1, "method": "submit", "params": job}) + "\n").encode() * 100
    )
    client.wait_for_states()
    assert client.call("status")["counters"]["submitted"] - before < 60
    assert all("result" in deaf.read() for _ in range(100))
