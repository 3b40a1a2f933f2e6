"""Results whose sizes depend on data. In each, a kernel counts, the host reads the count, and more kernels fill in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from compiler.frontends.graph.builder import Builder, Size
from compiler.frontends.graph.constants import EvaluatingBuilder
from compiler.ir.dtype import BOOL, INT32, INT64
from compiler.ir.graph import Operand

_WIDEST_UNIQUE = 64  # elements of a slice, for each of which the slices are sorted once


def as_size_of(builder: EvaluatingBuilder, count: Operand, name: str) -> Size:
    known = builder.if_constant(count)
    return builder.read_size(count, name) if known is None else int(known.item())


def nonzero(builder: EvaluatingBuilder, x: Operand) -> Operand:
    """The indices of the elements that are not zero, with a row for each axis."""
    mask = builder.cast(builder.reshape(x, builder.shape(x) or [1]), BOOL)
    with builder.at(builder.origin, "count"):
        count = builder.call("sum", builder.cast(mask, INT32))
    return builder.call("nonzero", mask, size=as_size_of(builder, count, "found"))


def places_of(builder: EvaluatingBuilder, mask: Operand) -> Operand:
    """Those of the true elements, counted in row-major order."""
    found = nonzero(builder, flattened(builder, mask))
    return builder.reshape(found, builder.shape(found)[1:])


def flattened(builder: Builder, x: Operand) -> Operand:
    return builder.reshape(x, [builder.product(builder.shape(x))])


class Unique(NamedTuple):
    values: Operand
    first_places: Operand  # where each value is first found
    inverse: Operand  # for each slice of the input, which value it is
    counts: Operand


def unique(builder: EvaluatingBuilder, x: Operand, axis: int, *, is_sorted: bool = True) -> Unique:
    """The different slices along an axis: in ascending order, or else in the order that they first appear."""
    call, axis = builder.call, builder.axis(x, axis)
    others = [each for each in range(builder.rank(x)) if each != axis]
    length, width = builder.size(x, axis), builder.static(builder.product(builder.shape(x)[each] for each in others))
    if not 0 < width <= _WIDEST_UNIQUE:
        raise builder.refuse(f"unique slices of {width} elements each", f"Use slices of 1 to {_WIDEST_UNIQUE}.")
    numbers = builder.cast(x, INT32) if builder.dtype(x) is BOOL else x
    rows = builder.reshape(builder.permute(numbers, [axis, *others]), [length, width])
    order = positions = call("arange", start=0, end=length, dtype=INT64)
    for column in reversed(range(width)):  # each sort is stable, so the first column counts most
        keys = call("take", builder.pick(rows, column, 1), order, axis=0)
        order = call("take", order, call("argsort", keys, dtype=INT64), axis=0)

    ordered = call("take", rows, order, axis=0)
    before = call("take", ordered, call("maximum", call("subtract", positions, 1), 0), axis=0)
    differences = call("sum", builder.cast(call("not_equal", ordered, before), INT32), axis=[1])
    is_new = call("logical_or", call("greater", differences, 0), call("equal", positions, 0))
    first_places = call("take", order, places_of(builder, is_new), axis=0)
    groups = call("subtract", call("cumsum", builder.cast(is_new, INT64), axis=0), 1)
    inverse = call("scatter_elements", positions, order, groups, axis=0)
    if not is_sorted:
        appearing = call("argsort", first_places, dtype=INT64)
        first_places = call("take", first_places, appearing, axis=0)
        inverse = call("take", call("argsort", appearing, dtype=INT64), inverse, axis=0)
    zeros, ones = call("zeros_like", first_places), call("ones_like", inverse)
    counts = call("scatter_elements", zeros, inverse, ones, axis=0, reduction="add")
    return Unique(call("take", x, first_places, axis=axis), first_places, inverse, counts)


def unsuppressed(
    builder: EvaluatingBuilder,
    boxes: Operand,
    scores: Operand,
    overlap: Operand,
    lowest: Operand | None = None,
    most: Operand | None = None,
) -> Operand:
    """Non-maximum suppression: a row of (image, class, box) for each survivor, the best of each class first.

    `boxes` are (images, n, 4) and `scores` are (images, classes, n). Only a score above `lowest` counts, and a class
    keeps at most `most`. Sorting and suppressing take quadratic time, so the boxes that count are counted first.
    """
    call, candidates = builder.call, builder.size(scores, 2)
    if lowest is not None:
        is_counted = call("greater", scores, lowest)
        each = flattened(builder, call("sum", builder.cast(is_counted, INT32), axis=[2]))
        at_least_one = builder.join([each, builder.constant(np.zeros(1, np.int32), "none")], 0)
        candidates = as_size_of(builder, call("max", at_least_one), "candidates")
        scores = call("where", is_counted, scores, -np.inf)  # a NaN would rank first
    order = call("top_places", scores, size=candidates, axis=2)
    ranked = call("gather_nd", boxes, call("expand_dims", order, axis=[3]), batch_dims=1)
    alive = call("vision.survivors", ranked, overlap)
    if lowest is not None:
        alive = call("logical_and", alive, call("gather_elements", is_counted, order, axis=2))
    if most is not None:
        so_far = call("cumsum", builder.cast(alive, INT64), axis=2)
        alive = call("logical_and", alive, call("less_equal", so_far, most))
    found = builder.permute(nonzero(builder, alive), [1, 0])
    box = call("expand_dims", call("gather_nd", order, found), axis=[1])
    return builder.join([builder.slice(found, 1, 0, 2), box], 1)
