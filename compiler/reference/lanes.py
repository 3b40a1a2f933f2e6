"""Many iterations at once.

A value is a NumPy array with one axis for each loop that runs as lanes, and size 1 along those that it does not depend
on, so broadcasting computes nothing twice. Axes are counted from the end: position 0 holds the elements of a vector,
inner loops come next, and work-items and work-groups stand furthest out. A value that no lane changes is a scalar.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from compiler.common.arrays import Array

Value: TypeAlias = Any  # an array or a NumPy scalar
Mask: TypeAlias = Array | None  # the active lanes, of which there is always one at least; None when all are active

MAX_LANES = 1 << 15  # enough to hide the interpreter's own cost, and few enough to stay in the processor's cache


class LaneAxis(NamedTuple):
    position: int
    extent: int

    def indices(self) -> Array:
        return np.arange(self.extent).reshape((-1,) + (1,) * self.position)


def lane_count(axes: Iterable[LaneAxis]) -> int:
    return math.prod(axis.extent for axis in axes)


def lane_numbers(axes: Iterable[LaneAxis]) -> Value:
    """Numbers the lanes of these axes from 0, the last axis fastest."""
    numbers: Value = np.intp(0)
    for axis in axes:
        if axis.extent > 1:
            numbers = numbers * axis.extent + axis.indices()
    return numbers


def varies(value: Value, position: int) -> bool:
    return bool(value.ndim > position and value.shape[-1 - position] > 1)


def axes_of(value: Value, positions: Iterable[int]) -> tuple[int, ...]:
    """NumPy's numbers for those of the positions along which the value varies."""
    return tuple(-1 - position for position in positions if varies(value, position))


def within(mask: Mask, condition: Value) -> Value:
    """Where the condition holds and the lane is active."""
    return condition if mask is None else mask & condition


def split(mask: Mask, condition: Value) -> tuple[bool, Mask]:
    """Whether the condition holds in any active lane, and if so, the mask of those lanes."""
    if not condition.ndim:
        return bool(condition), mask
    count = np.count_nonzero(condition)
    if count in (0, condition.size):
        return bool(count), mask
    narrowed = within(mask, condition)
    return mask is None or bool(narrowed.any()), narrowed


def active(mask: Mask, *values: Value) -> list[Array]:
    """The values of the active lanes, as flat arrays in the order of the iterations."""
    if mask is None:
        return [value.reshape(-1) for value in np.broadcast_arrays(*values)]
    chosen, *spread = np.broadcast_arrays(mask, *values)
    return [value[chosen] for value in spread]


def narrow(value: Value, chosen: Mapping[int, int]) -> Value:
    """Keeps one lane along some positions."""
    for position, lane in chosen.items():
        if varies(value, position):
            value = value[(..., slice(lane, lane + 1)) + (slice(None),) * position]
    return value


def first_lane(condition: Value) -> dict[int, int]:
    """The first lane in which the condition holds, by position."""
    place = np.unravel_index(np.argmax(condition), np.shape(condition))
    return {position: int(lane) for position, lane in enumerate(reversed(place))}


def in_lane(value: Value, lane: Mapping[int, int]) -> int:
    return int(narrow(np.asarray(value), lane).flat[0])
