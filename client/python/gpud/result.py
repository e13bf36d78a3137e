"""What a job gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .layout import BFLOAT16, widen_bfloat16

if TYPE_CHECKING:
    from .kept import Kept


@dataclass(eq=False, slots=True)
class Result(Mapping[str, Any]):
    """Maps the name of each buffer with an `output` to its array, or to its file's path."""

    outputs: dict[str, Any]  # with bfloat16 as it came, in two bytes
    kept: dict[str, Kept]
    job: int
    device: dict[str, str]
    steps: list[dict[str, Any]]
    printed: str
    log: str
    phases_us: dict[str, int]

    def __getitem__(self, name: str) -> Any:
        value = self.outputs[name]
        is_bfloat16 = isinstance(value, np.ndarray) and value.dtype == BFLOAT16
        return widen_bfloat16(value) if is_bfloat16 else value

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)
