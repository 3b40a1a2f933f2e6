"""Resizes a tensor along one axis.

Which old elements each new one reads, and with what weights, follows from the sizes alone. Those become two small
tables, so one `take` and one weighted sum serve every method:

    x = interpolated(builder, x, 2, source_places(builder, "half_pixel", old, new))
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.graph.builder import Builder
from compiler.ir.graph import Operand
from compiler.ir.origin import fault
from compiler.ops.sampling import kernel_meaning

MAX_RESIZED = 1 << 16


def _scaled(at: Array, old: int, length: float) -> Any:
    """Frameworks divide in float32, where 3 / 0.6 is 5 and not just below it. That decides which pixel is nearest."""
    return (at * old / length).astype(np.float32).astype(float)


# Where in the old axis each place of the new one falls. `length` is the new size before it was rounded.
COORDINATES: dict[str, Callable[[Array, int, int, float], Any]] = {
    "half_pixel": lambda at, old, new, length: _scaled(at + 0.5, old, length) - 0.5,
    "half_pixel_symmetric": lambda at, old, new, length: _scaled(at + (1 + length - new) / 2, old, length) - 0.5,
    "pytorch_half_pixel": lambda at, old, new, length: (_scaled(at + 0.5, old, length) - 0.5) * (new > 1),
    "tf_half_pixel_for_nn": lambda at, old, new, length: _scaled(at + 0.5, old, length),
    "align_corners": lambda at, old, new, length: at * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda at, old, new, length: _scaled(at, old, length),
}
ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def source_places(builder: Builder, mode: str, old: int, new: int, scale: float | None = None) -> Array:
    """A `scale` matters where `old * scale` is not a whole number."""
    if not (0 < new <= MAX_RESIZED and 0 < old <= MAX_RESIZED):
        message = f"This cannot resize {old} elements to {new}."
        raise fault(builder.origin, "bad-attribute", message, f"Use sizes from 1 to {MAX_RESIZED:,}.")
    places: Array = COORDINATES[mode](np.arange(new), old, new, old * scale if scale else new)
    return places


def nearest(builder: Builder, x: Operand, axis: int, places: Array, rounding: str) -> Operand:
    old = builder.static_size(x, axis)
    indices, (times, left_over) = ROUNDINGS[rounding](places), divmod(len(places), old)
    if left_over or not np.array_equal(indices.clip(0, old - 1), np.arange(len(places)) // times):
        return _picked(builder, x, axis, indices)
    # Plain repetition needs no table.
    before, after = builder.shape(x)[:axis], builder.shape(x)[axis + 1 :]
    spaced = builder.call("expand_dims", x, axis=axis + 1)
    copies = builder.call("broadcast_to", spaced, shape=[*before, old, times, *after])
    return builder.call("reshape", copies, shape=[*before, len(places), *after])


def interpolated(
    builder: Builder,
    x: Operand,
    axis: int,
    places: Array,
    cubic_slope: float | None = None,
    *,
    stretch: float = 1,
    exclude_outside: bool = False,
) -> Operand:
    """Linear, or with a slope, cubic. Antialiasing stretches the kernel by the factor that the axis shrinks by."""
    reach = math.ceil((1 if cubic_slope is None else 2) * stretch)
    indices = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
    weights = kernel_meaning((indices - places[:, None]) / stretch, cubic_slope)
    if exclude_outside:
        weights *= (indices >= 0) & (indices < builder.static_size(x, axis))
    totals = weights.sum(1, keepdims=True)
    weights = (weights / np.where(totals, totals, 1)).reshape(*indices.shape, *[1] * (builder.rank(x) - axis - 1))
    table = builder.constant(weights.astype(builder.dtype(x).name), "weights")
    return builder.call("sum", builder.call("multiply", _picked(builder, x, axis, indices), table), axis=axis + 1)


def _picked(builder: Builder, x: Operand, axis: int, indices: Array) -> Operand:
    inside = indices.clip(0, builder.static_size(x, axis) - 1).astype(np.int32)
    return builder.call("take", x, builder.constant(inside, "places"), axis=axis, mode="clip")
