"""NumPy's basic indexing, for an array that is not here."""

import math
import operator
from typing import Any, NamedTuple

from .layout import Shape


class Part(NamedTuple):
    """Of a row-major array. All is in elements."""

    offset: int
    shape: Shape
    strides: Shape

    @property
    def is_contiguous(self) -> bool:
        size = 1
        for side, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if side != 1 and stride != size:
                return 0 in self.shape
            size *= side
        return True

    def span(self) -> range:
        """The elements from its first to its last."""
        reaches = [
            (side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True)
        ]
        below, above = (
            sum(min(reach, 0) for reach in reaches),
            sum(max(reach, 0) for reach in reaches),
        )
        return range(self.offset + below, self.offset + above + 1)


def whole(shape: Shape) -> Part:
    return Part(0, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def select(part: Part, index: Any) -> Part:
    offset, sides, steps = part
    shape: Shape = ()
    strides: Shape = ()
    axis = 0
    for item in (index,) if type(index) is slice and sides else _spell_out(index, len(sides)):
        if item is None:
            shape, strides = (*shape, 1), (*strides, 0)
            continue
        if type(item) is slice:
            taken = range(sides[axis])[item]
            shape, strides = (*shape, len(taken)), (*strides, taken.step * steps[axis])
            offset += taken.start * steps[axis] if taken else 0
        elif -sides[axis] <= item < sides[axis]:
            offset += item % sides[axis] * steps[axis]
        else:
            raise IndexError(
                f"index {item} is out of bounds for axis {axis} with size {sides[axis]}"
            )
        axis += 1
    return Part(offset, shape + sides[axis:], strides + steps[axis:])


def _spell_out(index: Any, rank: int) -> list[Any]:
    """As integers, slices and None."""
    items = [_parse_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = rank - sum(item is not None and item is not ... for item in items)
    if spare < 0 or items.count(...) > 1:
        raise IndexError(f"too many indices for a buffer of {rank} dimensions")
    if ... in items:
        at = items.index(...)
        items[at : at + 1] = [slice(None)] * spare
    return items


def _parse_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, bool) or not hasattr(item, "__index__") or getattr(item, "ndim", 0) > 0:
        raise IndexError("a kept buffer takes integers, slices, None and ... as indices")
    return operator.index(item)
