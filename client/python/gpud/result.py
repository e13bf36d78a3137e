"""What a job gives back."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .layout import widen

if TYPE_CHECKING:
    from .kept import Kept


def widened(output: Any) -> Any:
    return widen(output) if type(output) is np.ndarray else output


class Result(Mapping[str, Any]):
    """Maps the name of each buffer with an `output` to its array, or to its file's path."""

    def __init__(self, outputs: dict[str, Any], kept: dict[str, "Kept"], reply: str) -> None:
        self.outputs = outputs  # with bfloat16 and fp8 as they came, not widened
        self.kept = kept
        self._reply = reply

    @cached_property
    def details(self) -> dict[str, Any]:
        """The reply's result. Most callers never look at it, so it is parsed late."""
        return dict(json.loads(self._reply)["result"])

    @property
    def job(self) -> int:
        return int(self.details["job"])

    @property
    def device(self) -> dict[str, str]:
        return dict(self.details["device"])

    @property
    def steps(self) -> list[dict[str, Any]]:
        return list(self.details["steps"])

    @property
    def printed(self) -> str:
        return str(self.details["printed"])

    @property
    def log(self) -> str:
        return str(self.details["log"])

    @property
    def phases_us(self) -> dict[str, int]:
        return dict(self.details["phases_us"])

    def __getitem__(self, name: str) -> Any:
        return widened(self.outputs[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        return f"Result(outputs={self.outputs!r}, kept={self.kept!r}, job={self.job})"
