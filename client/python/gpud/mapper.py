"""map(), for a client and for a cluster."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from .errors import Error, InvalidError
from .jobfile.loading import Job, load
from .progress import Progress
from .result import Result

Started = TypeVar("Started")


class Mapper(ABC, Generic[Started]):
    _window: int  # how many jobs may be under way

    def map(
        self, jobs: Iterable[Job], *, progress: bool | None = None, **keys: Any
    ) -> list[Result]:
        """Runs many jobs, and returns their results in order. The first error cancels the rest."""
        return list(self.imap(jobs, progress=progress, **keys))

    def imap(
        self, jobs: Iterable[Job], *, progress: bool | None = None, **keys: Any
    ) -> Generator[Result, None, None]:
        """As map(), but takes jobs and yields results as it goes."""
        if isinstance(jobs, Mapping | str | os.PathLike):
            raise InvalidError("this is one job, and not a list of jobs; use run()")
        params = keys.pop("params", None)
        started: deque[Started] = deque()

        def finish(leaving: int) -> Iterator[Result]:
            while len(started) > leaving:
                result = self._finish(started[0])
                started.popleft()
                bar.advance()
                yield result

        with Progress(jobs, progress) as bar:
            try:
                for job in jobs:
                    try:
                        started.append(self._start(load(job, params) | keys))
                    except Error:
                        yield from finish(0)
                        raise
                    yield from finish(self._window)
                yield from finish(0)
            finally:
                self._abandon(started)

    @abstractmethod
    def _start(self, job: dict[str, Any]) -> Started: ...

    @abstractmethod
    def _finish(self, started: Started) -> Result: ...

    @abstractmethod
    def _abandon(self, started: Sequence[Started]) -> None: ...
