"""Random pipelines on a real daemon, against a model that takes one request at a time.

Only the daemon can say in which order its errors came, and whether a cancel was in time. The model
takes just that from the replies, and predicts all else.
"""

import collections
import contextlib
import json
import os
import random
import socket
from dataclasses import dataclass

import numpy as np
import pytest
from harness import contents, memfd

FIRST_SEED = int(os.environ.get("GPUD_TEST_SEED", 1))
KEPT, REGIONS, N_CELLS = ("u", "v", "w"), ("r", "s"), 3
CELLS = [(region, i) for region in REGIONS for i in range(N_CELLS)]
NEVER = float("inf")
LOST = "lost"
TYPOS = {'"keep"': '"kepp"', '"from"': '"form"', '"output"': '"ouptut"', '"dtype"': '"dtpye"'}
MALFORMED = ("typo", "broken JSON", "unknown method")


@dataclass
class Request:
    """A job moves one float32 from `source` to `sink`. Each is a kept buffer's name, a region's
    cell, or None for `value` and the reply. If both are one kept buffer, it adds `value` to it."""

    method: str
    source: object = None
    sink: object = None
    value: int = 0
    flaw: str | None = None
    is_notification: bool = False
    was_cancelled: bool = False
    errors_read: int = 0
    line: str = ""
    reply: dict | None = None
    error_number: float = NEVER

    @property
    def updates(self):
        return self.source in KEPT and self.source == self.sink

    @property
    def observed(self):
        if "error" in self.reply:
            return self.reply["error"]["data"]["kind"]
        is_read = self.method == "submit" and not self.sink
        return self.reply["result"]["buffers"]["y"]["data"][0] if is_read else "done"

    def job(self, target):
        y = {"dtype": "float32", "shape": [1]}
        if self.source in CELLS:
            y |= {"region": self.source[0], "byte_offset": 4 * self.source[1]}
        else:
            y |= {"from": self.source} if self.source else {"fill": self.value}
        if self.sink in CELLS:
            y["output"] = {"region": self.sink[0], "byte_offset": 4 * self.sink[1]}
        elif not self.updates:
            y |= {"keep": self.sink} if self.sink else {"output": True}
        job = target.job(buffers={"y": y}, steps=[])
        if self.updates:
            job = target.axpy(y, {"like": "y", "fill": self.value}, 1)
        if self.flaw == "mismatch":
            job["buffers"] |= {name: {"dtype": "int32", "data": [ord(name)]} for name in "ab"}
            job["steps"].append({"op": "compare", "args": ["a", "b"]})
        return job | ({"device": "no such"} if self.flaw == "no_device" else {})


class Model:
    def __init__(self):
        self.values = dict.fromkeys(CELLS, 0)
        self.marks = collections.defaultdict(int)
        self.seen = collections.Counter()

    def take(self, request):
        """Returns what the request must get: a value, "done" or a kind of error."""
        if request.flaw in MALFORMED:
            for place in self.values:
                self.marks[place] = max(self.marks[place], request.error_number)
            if request.flaw == "typo" and '"keep"' in request.line:
                self.values.setdefault(request.sink, LOST)
            return "invalid"
        if request.method == "release":
            return "done" if self.values.pop(request.sink, None) is not None else "invalid"
        if request.method == "attach":
            for i in range(N_CELLS):
                self.write((request.sink, i), request.value)
        return self.run(request) if request.method == "submit" else "done"

    def run(self, job):
        if kind := self.failure_of(job):
            if job.updates and kind == "mismatch":
                self.values[job.sink] = LOST
            elif job.sink in KEPT and not job.updates:
                self.values.setdefault(job.sink, LOST)
            self.marks[job.sink] = max(self.marks[job.sink], job.error_number)
            self.seen[kind] += 1
            return kind
        self.seen["read past a mark"] += bool(job.source and self.marks[job.source])
        value = self.values[job.source] if job.source else job.value
        if not job.sink:
            return value
        self.write(job.sink, value + job.value if job.updates else value)
        return "done"

    def failure_of(self, job):
        if job.was_cancelled and job.observed == "cancelled":
            return "cancelled"
        if job.source and job.source not in self.values:
            return "invalid"
        if job.source and (
            self.values[job.source] is LOST or self.marks[job.source] > job.errors_read
        ):
            return "lost"
        return job.flaw

    def write(self, place, value):
        self.values[place], self.marks[place] = value, 0


class Pipeline:
    """Sends requests without waiting, and reads a reply only now and then."""

    def __init__(self, daemon, target, dice, counts):
        self.daemon, self.target, self.dice, self.counts = daemon, target, dice, counts
        self.client, self.other = daemon.connect(), daemon.connect()
        self.requests = []
        self.awaited = {}  # by id
        self.broken = collections.deque()  # whose replies have no id
        self.files = {}
        self.all_files = contextlib.ExitStack()

    def send(self, request, params, fds=()):
        self.requests.append(request)
        number = len(self.requests)
        message = {"jsonrpc": "2.0", "method": request.method, "params": params}
        if not request.is_notification:
            message["id"] = number
        if self.counts and self.dice.random() < 0.9:
            message["errors_read"] = request.errors_read = self.client.n_errors
        line = json.dumps(message)
        if request.flaw == "typo":
            key = self.dice.choice([key for key in TYPOS if key in line])
            line = line.replace(key, TYPOS[key])
        elif request.flaw == "unknown method":
            line = line.replace('"submit"', '"sumbit"')
        if request.flaw == "broken JSON":
            line = line[: self.dice.randrange(1, len(line))]
            self.broken.append(request)
        elif not request.is_notification:
            self.awaited[number] = request
        request.line = line
        socket.send_fds(self.client.socket, [line.encode() + b"\n"], fds)
        return request

    def receive(self):
        reply = self.client.read()
        request = self.awaited.pop(reply["id"]) if reply["id"] else self.broken.popleft()
        request.reply = reply
        if "error" in reply:
            request.error_number = self.client.n_errors

    def wait(self, request):
        while not request.reply:
            self.receive()

    def attach(self, region):
        if region in self.files:
            self.send(Request("detach"), {"region": region})
        value = self.dice.randrange(1000)
        file = self.all_files.enter_context(memfd(np.float32([value] * N_CELLS).tobytes()))
        self.files[region] = file
        self.send(Request("attach", None, region, value), {"region": region}, [file.fileno()])

    def submit(self, may_be_notification=True):
        dice = self.dice
        name, cell = dice.choice(KEPT), dice.choice(CELLS)
        writes = [(None, name), (None, cell), (name, name), (cell, name)]
        source, sink = dice.choice([*writes, (name, cell), (name, None), (cell, None)])
        job = Request("submit", source, sink, dice.randrange(1000))
        if dice.random() < 0.15:
            # A step would make the job a possible writer of a kept buffer that it only reads.
            late = ["mismatch"] * 2 if (source, sink) in writes else []
            job.flaw = dice.choice([*MALFORMED, "no_device", "no_device", *late])
        job.is_notification = may_be_notification and dice.random() < 0.05
        label = str(len(self.requests) + 1)
        return self.send(job, job.job(self.target) | {"label": label}), label

    def cancel_one(self):
        """The runners are stopped, since cancelling a running job would lose all kept buffers."""
        with self.daemon.runners_stopped():
            jobs = [self.submit(may_be_notification=False) for _ in range(3)]
            job, label = self.dice.choice(jobs)
            job.was_cancelled = True
            if self.dice.random() < 0.5:
                self.wait(self.send(Request("cancel"), {"request": int(label)}))
                return
            self.wait(self.send(Request("status"), None))
            for listed in self.other.call("jobs"):
                if listed["label"] == label:
                    self.other.reply(self.other.send("cancel", {"job": listed["job"]}))

    def move(self):
        luck = self.dice.random()
        if luck < 0.7:
            self.submit()
        elif luck < 0.73:
            name = self.dice.choice(KEPT)
            self.send(Request("release", None, name), {"name": name})
        elif luck < 0.76:
            self.attach(self.dice.choice(REGIONS))
        elif luck < 0.8:
            self.cancel_one()
        else:
            for _ in range(self.dice.randrange(len(self.awaited) + len(self.broken) + 1)):
                self.receive()

    def finish(self):
        """The daemon closes the connection once the notifications have ended too."""
        self.client.socket.shutdown(socket.SHUT_WR)
        while self.awaited or self.broken:
            self.receive()
        assert self.client.read() is None


@pytest.mark.parametrize("counts", [True, False], ids=["errors_read", "no rule"])
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 3))
def test_a_pipeline_does_what_its_requests_would_one_at_a_time(start_daemon, target, seed, counts):
    pipeline = Pipeline(start_daemon(), target, random.Random(seed), counts)
    model = Model()
    with pipeline.all_files:
        for region in REGIONS:
            pipeline.attach(region)
        for name in KEPT:
            job = Request("submit", None, name)
            pipeline.wait(pipeline.send(job, job.job(target)))
        for _ in range(1000):
            pipeline.move()
        pipeline.finish()

        for number, request in enumerate(pipeline.requests, 1):
            expected = model.take(request)
            if request.reply and request.method != "cancel":
                assert request.observed == expected, f"request {number}: {request}"
        for region, file in pipeline.files.items():
            expected = [model.values[region, i] for i in range(N_CELLS)]
            assert np.frombuffer(contents(file), "f4").tolist() == expected
    assert all(model.seen[kind] for kind in ("lost", "cancelled", "mismatch", "no_device"))
    assert bool(model.seen["read past a mark"]) == counts
