"""Runs jobs on the GPUs of a Ray cluster: one actor a GPU, each with a private daemon."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from .client import Client, private
from .errors import CancelledError, Error, InternalError, NoDaemonError, NoDeviceError
from .result import Result

# One runs while the next one's data arrives.
_JOBS_A_WORKER = 2
# So that a job which kills whatever runs it does not do so for ever.
_MAX_DEATHS = 4
_DEATHS = (
    ray.exceptions.RayActorError,
    ray.exceptions.ObjectLostError,
    ray.exceptions.OutOfMemoryError,  # Ray's memory monitor has killed the actor
)


class _Actor:
    """Ray gives it one GPU, by CUDA_VISIBLE_DEVICES, which the daemon obeys for both APIs."""

    def __init__(self, flags: list[str], program: str | None) -> None:
        self._flags, self._program = flags, program
        self._client: Client | None = None

    def start(self) -> Error | None:
        try:
            self._client = self._client or private(*self._flags, program=self._program)
        except Error as error:
            return error
        return None

    def run(self, job: dict[str, Any]) -> Result | Error:
        assert self._client
        try:
            return self._client.run(job)
        except Error as error:
            return error


@dataclass(eq=False)
class Task:
    job: Any  # in Ray's object store
    on_end: Callable[[Result | Error], None]
    deaths: int = 0
    has_ended: bool = False

    def end(self, outcome: Result | Error) -> None:
        if not self.has_ended:
            self.has_ended, self.job = True, None
            self.on_end(outcome)


@dataclass(eq=False)
class _Worker:
    actor: Any
    starting: Any  # None once Ray has found it a GPU and its daemon runs
    running: dict[Any, Task] = field(default_factory=dict)


class Workers:
    """For one thread. Jobs whose node, actor or daemon dies are run again."""

    def __init__(self, count: int, flags: list[str], program: str | None) -> None:
        self._actor_class = ray.remote(num_gpus=1, num_cpus=0)(_Actor)
        self._arguments = flags, program
        self._queue: deque[Task] = deque()
        self._workers = [self._new_worker() for _ in range(count)]

    def start(self, job: dict[str, Any], on_end: Callable[[Result | Error], None]) -> Task:
        self._queue.append(task := Task(ray.put(job), on_end))
        return task

    def cancel(self, task: Task) -> None:
        task.end(CancelledError("the job was cancelled"))
        # Ray cannot interrupt an actor's call, but a daemon stops its job when its actor dies.
        for worker in self._workers.copy():
            if task in worker.running.values():
                self._replace(worker)

    def step(self, timeout: float) -> bool:
        """Hands out jobs, and takes one answer. Returns whether one came."""
        ready = [worker for worker in self._workers if worker.starting is None]
        while self._queue and ready:
            worker = min(ready, key=lambda worker: len(worker.running))
            if len(worker.running) >= _JOBS_A_WORKER:
                break
            if not (task := self._queue.popleft()).has_ended:
                worker.running[worker.actor.run.remote(task.job)] = task

        calls = {
            call: worker
            for worker in self._workers
            for call in (worker.running if worker.starting is None else [worker.starting])
        }
        answered, _ = ray.wait(list(calls), timeout=timeout)
        for call in answered:
            self._take_answer(calls[call], call)
        return bool(answered)

    def close(self) -> None:
        """Ends the actors, and with them their daemons."""
        while self._workers:
            ray.kill(self._workers.pop().actor)

    def _new_worker(self) -> _Worker:
        actor = self._actor_class.remote(*self._arguments)
        return _Worker(actor, actor.start.remote())

    def _replace(self, worker: _Worker) -> None:
        """Its jobs go back in line, and its successor waits until Ray has a GPU for it."""
        ray.kill(worker.actor)
        self._workers[self._workers.index(worker)] = self._new_worker()
        self._queue.extendleft(reversed(worker.running.values()))

    def _take_answer(self, worker: _Worker, call: Any) -> None:
        try:
            answer = ray.get(call)
        except _DEATHS as error:
            # Such as a node without the package, where another try would end the same way.
            if worker.starting is not None and getattr(error, "actor_init_failed", False):
                raise InternalError(f"a worker could not start: {error}") from None
            self._recover(worker, error)
            return
        if worker.starting is not None:
            if answer:
                raise answer
            worker.starting = None
        elif isinstance(answer, NoDaemonError):
            self._recover(worker, answer)
        else:
            worker.running.pop(call).end(answer)

    def _recover(self, worker: _Worker, cause: Exception) -> None:
        for task in worker.running.values():
            task.deaths += 1
            if task.deaths == _MAX_DEATHS:
                task.end(InternalError(f"the job's worker died {task.deaths} times: {cause}"))
        self._replace(worker)


def count_gpus() -> int:
    count = int(ray.cluster_resources().get("GPU", 0))
    if not count:
        raise NoDeviceError("no live node of the Ray cluster has a GPU")
    return count
