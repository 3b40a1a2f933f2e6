"""The caller's part for an output whose shape depends on data.

It passes a flat array of any length, and a vector for the shape. The program always stores the shape, and fills the
array only if that is long enough. If it was not, the caller calls again with a longer one, as it would C's `snprintf`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError


def more_room(room: Array, shape: Sequence[int]) -> Array | None:
    """An array that is long enough, if this one is not."""
    if (count := math.prod(shape)) <= room.size:
        return None
    if count * room.itemsize > limits.allowed("output_mb"):
        message = f"An output has shape {tuple(shape)}, which is over {limits.described('output_mb')}."
        raise DiagnosticError.saying("limit-exceeded", message, limits.or_raise("output_mb", "Return a smaller tensor"))
    return np.zeros(count, room.dtype)


def filled_part(room: Array, shape: Sequence[int]) -> Array:
    return room[: math.prod(shape)].reshape(shape)
