"""Operators that select by the data.

No kernel can allocate, so the size of a result is given here. A graph first counts, reads the count as a size, and only
then calls the operator that fills a result of that size.
"""

from __future__ import annotations

import numpy as np

from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import BOOL, INT32, INT64
from compiler.ir.expr import And, Div, Expr, LessEqual, ShiftLeft
from compiler.ops.checks import need_elements, need_rank, need_sizes, shape_mismatch, shaped
from compiler.ops.loops import Index, Loops, Tensor, widened
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, split_index, volume

_BITS_OF_A_SIZE = 31


@operator("nonzero", Fusion.OPAQUE)
def nonzero(loops: Loops, x: Tensor, size: Expr) -> Tensor:
    """The indices of the first `size` elements that are not zero, with a row for each axis. Zeros fill what is left.

    A running count is made. Each column then finds, bit by bit, the first place where the count passes its own number.
    """
    need_sizes(loops, [size])
    if not x.rank:
        raise shape_mismatch(loops, f"needs an axis, but {shaped(x)}", "Reshape it to (1,).")
    length = as_size(volume(x.shape), loops.origin)

    def counted(counts: Tensor, k: Index) -> tuple[Index, Expr]:
        is_set = build.cast(x[split_index(k[0], x.shape, loops.origin)], BOOL)
        return (build.add(k[0], 1),), build.add(counts[k], build.cast(is_set, INT32))

    edges = as_size(volume(x.shape) + 1, loops.origin)
    before = loops.update([edges], lambda i: loops.const(0, INT32), [length], [0], counted, "counts")

    def narrowed(places: Tensor, k: Index) -> tuple[Index, Expr]:
        bit = build.binary(ShiftLeft, loops.const(1, INT64), build.cast(build.sub(_BITS_OF_A_SIZE - 1, k[1]), INT64))
        further = build.minimum(build.add(places[k[:1]], bit), length)
        return k[:1], build.select(build.binary(LessEqual, before[(further,)], k[0]), further, places[k[:1]])

    rounds = [size, loops.size(_BITS_OF_A_SIZE)]
    places = loops.update([size], lambda i: loops.const(0, INT64), rounds, [1], narrowed, "places")

    def element(i: Index) -> Expr:
        place = places[i[1:]]
        *others, index = (build.cast(each, INT64) for each in split_index(place, x.shape, loops.origin))
        for axis, other in enumerate(others):
            index = build.select(build.equal(i[0], axis), other, index)
        return build.select(build.less(place, length), index, 0, guards=True)

    return loops.compute([loops.size(x.rank), size], element)


@nonzero.meaning
def _nonzero_meaning(x: Array, size: int) -> Array:
    found = np.stack(np.nonzero(x))[:, :size]
    return np.pad(found, ((0, 0), (0, size - found.shape[1])))


@operator("vision.survivors", Fusion.OPAQUE)
def survivors(loops: Loops, boxes: Tensor, threshold: Tensor) -> Tensor:
    """Non-maximum suppression of boxes that come best first, each as (low, low, high, high).

    A box survives unless an earlier survivor's intersection with it, over their union, is above the threshold.
    """
    need_elements(loops, "floats", boxes, threshold)
    need_rank(loops, threshold, 0)
    if boxes.rank < 2 or build.int_value(boxes.shape[-1]) != 4:
        raise shape_mismatch(loops, f"needs rows of four numbers, but {shaped(boxes)}", "Give it shape (n, 4).")
    shape = boxes.shape[:-1]

    def step(alive: Tensor, k: Index) -> tuple[Index, Expr]:
        later, earlier = k[:-1], (*k[:-2], k[-1])
        one, other = ([widened(boxes[(*at, loops.size(side))]) for side in range(4)] for at in (earlier, later))
        lows, highs = map(build.maximum, one[:2], other[:2]), map(build.minimum, one[2:], other[2:])
        shared = build.mul(*(build.maximum(build.sub(high, low), 0) for low, high in zip(lows, highs, strict=True)))
        areas = (build.mul(build.sub(box[2], box[0]), build.sub(box[3], box[1])) for box in (one, other))
        overlap = build.binary(Div, shared, build.sub(build.add(*areas), shared))
        may_suppress = build.binary(And, build.less(k[-1], k[-2]), build.binary(And, alive[earlier], alive[later]))
        is_apart = build.logical_not(build.less(build.cast(threshold[()], overlap.dtype), overlap))
        return later, build.select(may_suppress, is_apart, alive[later], guards=True)

    last = len(shape)
    return loops.update(shape, lambda i: loops.const(True, BOOL), [*shape, shape[-1]], [last - 1, last], step)


@survivors.meaning
def _survivors_meaning(boxes: Array, threshold: Array) -> Array:
    wide = boxes.astype(np.promote_types(boxes.dtype, np.float32))
    lows, highs = wide[..., :2], wide[..., 2:]
    areas, alive = (highs - lows).prod(-1), np.ones(boxes.shape[:-1], bool)
    for place in range(boxes.shape[-2]):
        own, rest = slice(place, place + 1), slice(place + 1, None)
        sides = np.minimum(highs[..., own, :], highs[..., rest, :]) - np.maximum(lows[..., own, :], lows[..., rest, :])
        shared = np.maximum(sides, 0).prod(-1)
        alive[..., rest] &= ~(alive[..., own] & (shared / (areas[..., own] + areas[..., rest] - shared) > threshold))
    return alive
