"""The largest or the average value of each window of an image."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.common.number_types import is_float, largest_float
from compiler.ir import build
from compiler.ir.expr import Add, Expr, Max
from compiler.ops.attributes import Ints
from compiler.ops.checks import need_elements
from compiler.ops.loops import Index, Loops, Tensor, identity
from compiler.ops.operator import Fusion, operator
from compiler.ops.reductions import range_meaning, share, share_meaning, summand
from compiler.ops.sizes import as_size, quotient
from compiler.ops.windows import (
    SPATIAL,
    WindowAxis,
    image_layouts,
    padded_image,
    per_axis,
    plan_slides,
    relayout_meaning,
    taps_meaning,
)


def _taps_counted(slide: WindowAxis, step: Expr, count_include_pad: bool) -> Expr:
    """How many of this window's taps an average divides by."""
    start = build.mul(build.cast(step, slide.padded.dtype), slide.stride)
    end = polynomial(slide.size) + slide.before + (slide.after if count_include_pad else 0)

    def taps_before(place: build.Operand) -> Expr:
        return build.ceildiv(build.maximum(build.sub(place, start), 0), slide.dilation)

    count = slide.taps
    if end != polynomial(slide.padded):
        count = build.minimum(count, taps_before(as_size(end, step.origin)))
    if slide.before and not count_include_pad:
        count = build.maximum(build.sub(count, taps_before(slide.before)), 0)
    return count


def _may_see_only_padding(pool_size: Ints, padding: Ints, dilation: Ints, rank: int, keep_outside: bool) -> bool:
    """Only TVM allows such a window. Its maximum there is the lowest finite number."""
    span = (np.resize(pool_size, rank) - 1) * np.resize(dilation, rank) + 1
    return keep_outside or bool((np.resize(padding, (2, rank)) >= span).any())


def _declare_pool(rank: int, *, average: bool) -> None:
    letters = "NC" + SPATIAL[rank]

    @operator(f"nn.{'avg' if average else 'max'}_pool{rank}d", Fusion.ANCHOR)
    def pool(
        loops: Loops,
        data: Tensor,
        pool_size: Ints = (1,) * rank,
        strides: Ints = (1,) * rank,
        padding: Ints = (0,) * (2 * rank),
        dilation: Ints = (1,) * rank,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        layout: str = letters,
        out_layout: str | None = None,
        keep_outside: bool = False,
    ) -> Tensor:
        need_elements(loops, "numbers", data)
        image, result = image_layouts(loops, data, rank, layout, out_layout)
        window = [loops.size(size) for size in per_axis(loops, "pool_size", pool_size, rank)]
        slides = plan_slides(loops, data, image, window, strides, padding, dilation, ceil_mode, keep_outside)
        fill = identity(Add if average else Max, data.dtype)
        if fill == -math.inf and _may_see_only_padding(pool_size, padding, dilation, rank, keep_outside):
            fill = -largest_float(data.dtype.name)
        padded = padded_image(loops, data, image, slides, fill)
        shape = result.from_standard([*image.to_standard(data.shape)[:2], *(slide.steps for slide in slides)])

        def tap(i: Index, k: Index) -> Expr:
            sample, channel, *steps = result.to_standard(i)
            place = [slide.position(step, at) for slide, step, at in zip(slides, steps, k, strict=True)]
            return padded[image.from_standard([sample, channel, *place])]

        if not average:
            return loops.reduce(Max, shape, window, tap)
        total = loops.reduce(Add, shape, window, lambda i, k: summand(tap(i, k)), "total")

        def mean(i: Index) -> Expr:
            steps = zip(slides, result.to_standard(i)[2:], strict=True)
            count = reduce(build.mul, (_taps_counted(slide, step, count_include_pad) for slide, step in steps))
            return share(total[i], count if build.int_value(count) else build.maximum(count, 1))

        return loops.compute(shape, lambda i: build.cast(mean(i), data.dtype))

    @pool.meaning
    def _meaning(
        data: Array,
        pool_size: Ints,
        strides: Ints,
        padding: Ints,
        dilation: Ints,
        ceil_mode: bool,
        count_include_pad: bool,
        layout: str,
        out_layout: str | None,
        keep_outside: bool,
    ) -> Array:
        def fold(combine: Any, image: Array, *fills: float) -> Any:
            window = (pool_size, strides, padding, dilation)
            taps = taps_meaning(image, *window, (fills[0], fills[-1]), ceil_mode, keep_outside)
            return reduce(combine, (seen for _, seen in taps))

        image = relayout_meaning(data, layout, letters)
        if average:
            counts = fold(np.add, np.ones((1, 1, *image.shape[2:])), count_include_pad, 0)
            pooled = share_meaning(fold(np.add, _widest(image), 0), np.maximum(counts, 1))
        elif is_float(data.dtype) and _may_see_only_padding(pool_size, padding, dilation, rank, keep_outside):
            pooled = fold(np.maximum, image, -largest_float(data.dtype))
        else:
            pooled = fold(np.maximum, image, range_meaning(data.dtype)[0])
        return relayout_meaning(pooled, letters, out_layout or layout)


def _declare_adaptive_pool(rank: int) -> None:
    letters = "NC" + SPATIAL[rank]

    @operator(f"nn.adaptive_avg_pool{rank}d", Fusion.ANCHOR)
    def adaptive_pool(
        loops: Loops,
        data: Tensor,
        output_size: Ints | None = None,
        layout: str = letters,
        out_layout: str | None = None,
    ) -> Tensor:
        """Cuts each axis into so many windows. They overlap where the sizes do not divide."""
        need_elements(loops, "numbers", data)
        image, result = image_layouts(loops, data, rank, layout, out_layout)
        batch, channels, *sizes = image.to_standard(data.shape)
        parts = (
            sizes if output_size is None else list(map(loops.size, per_axis(loops, "output_size", output_size, rank)))
        )
        cuts = [_AdaptiveAxis(loops, size, count) for size, count in zip(sizes, parts, strict=True)]
        shape = result.from_standard([batch, channels, *parts])

        def tap(i: Index, k: Index) -> Expr:
            sample, channel, *steps = result.to_standard(i)
            along = list(zip(cuts, steps, k, strict=True))
            place = [build.add(cut.start(step), at) for cut, step, at in along]
            value = summand(data[image.from_standard([sample, channel, *place])])
            inside = build.conjunction(build.less(at, cut.length(step)) for cut, step, at in along if not cut.is_even)
            return value if inside is None else build.select(inside, value, 0, guards=True)

        total = loops.reduce(Add, shape, [cut.longest for cut in cuts], tap, "total")

        def mean(i: Index) -> Expr:
            lengths = [cut.length(step) for cut, step in zip(cuts, result.to_standard(i)[2:], strict=True)]
            return share(total[i], build.product(lengths, loops.origin))

        return loops.compute(shape, lambda i: build.cast(mean(i), data.dtype))

    @adaptive_pool.meaning
    def _meaning(data: Array, output_size: Ints | None, layout: str, out_layout: str | None) -> Array:
        image = relayout_meaning(data, layout, letters)
        both = [_widest(image), np.ones((1, 1, *image.shape[2:]))]  # they become the totals and the counts
        for axis, count in enumerate(np.resize(output_size, rank).tolist() if output_size else [], start=2):
            size = image.shape[axis]
            windows = [np.arange(part * size // count, -(-(part + 1) * size // count)) for part in range(count)]
            both = [np.stack([each.take(window, axis).sum(axis) for window in windows], axis) for each in both]
        return relayout_meaning(share_meaning(*both), letters, out_layout or layout)


def _widest(image: Array) -> Array:
    return image.astype(float if is_float(image.dtype) else f"{image.dtype.kind}8")


class _AdaptiveAxis:
    """One axis of an adaptive pool."""

    def __init__(self, loops: Loops, size: Expr, parts: Expr) -> None:
        self.size, self.parts = size, parts
        whole, count = polynomial(size), polynomial(parts)
        self.is_even = whole.divide(count)[1] == 0
        # An uneven window may reach into one more element at either end.
        self.longest = as_size(quotient(whole, count, loops.origin) + (0 if self.is_even else 2), loops.origin)
        self.dtype = as_size((whole + 1) * count, loops.origin).dtype

    def start(self, step: Expr) -> Expr:
        if self.is_even:
            return build.mul(build.cast(step, self.size.dtype), self.longest)
        return build.floordiv(build.mul(build.cast(step, self.dtype), self.size), self.parts)

    def length(self, step: Expr) -> Expr:
        if self.is_even:
            return self.longest
        end = build.ceildiv(build.mul(build.add(build.cast(step, self.dtype), 1), self.size), self.parts)
        return build.sub(end, self.start(step))


for _rank in SPATIAL:
    _declare_pool(_rank, average=False)
    _declare_pool(_rank, average=True)
    _declare_adaptive_pool(_rank)
