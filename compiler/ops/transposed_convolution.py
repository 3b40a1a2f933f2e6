"""Transposed convolution: each pixel stamps a scaled copy of the kernel onto a larger image."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Add, Expr, LessEqual
from compiler.ops.attributes import Ints
from compiler.ops.checks import bad_attribute, need_rank, need_sizes, shape_mismatch, shaped
from compiler.ops.linear import factors_meaning, product_term, product_type
from compiler.ops.loops import Index, Loops, Tensor
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, same_size
from compiler.ops.windows import SPATIAL, Layout, image_layouts, per_axis, per_side, relayout_meaning


def _declare(rank: int) -> None:
    image_letters, kernel_letters = "NC" + SPATIAL[rank], "IO" + SPATIAL[rank]

    @operator(f"nn.conv{rank}d_transpose", Fusion.ANCHOR)
    def transposed(
        loops: Loops,
        data: Tensor,
        weight: Tensor,
        strides: Ints = (1,) * rank,
        padding: Ints = (0,) * (2 * rank),
        output_padding: Ints = (0,) * rank,
        dilation: Ints = (1,) * rank,
        groups: int = 1,
        data_layout: str = image_letters,
        kernel_layout: str = kernel_letters,
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Tensor:
        """Stamps overlap, so the loops gather instead: they convolve the image with zeros put between its pixels."""
        dtype, origin = product_type(loops, data, weight, out_dtype), loops.origin
        image, result = image_layouts(loops, data, rank, data_layout, out_layout)
        need_rank(loops, weight, rank + 2)
        kernel = Layout(loops, kernel_layout, kernel_letters)
        batch, channels, *sizes = image.to_standard(data.shape)
        kernel_channels, filters_per_group, *window = kernel.to_standard(weight.shape)
        if groups < 1:
            raise bad_attribute(loops, f"cannot have {groups} groups", "Use 1 or more.")
        per_group, left_over = polynomial(channels).divide(groups)
        if not same_size(channels, kernel_channels) or left_over != 0:
            shapes = f'{shaped(data)} as "{data_layout}", and {shaped(weight)} as "{kernel_layout}"'
            fix = f"Make C equal to I, and a multiple of `groups={groups}`."
            raise shape_mismatch(loops, f"cannot match channels: {shapes}", fix)
        if len(output_padding) not in (1, rank) or min(output_padding) < 0:
            fix = f"Give one amount of 0 or more, or {rank}."
            raise bad_attribute(loops, f"cannot use `output_padding={list(output_padding)}`", fix)
        strides, dilation = per_axis(loops, "strides", strides, rank), per_axis(loops, "dilation", dilation, rank)
        padding, extra = per_side(loops, padding, rank), output_padding * (rank // len(output_padding))
        reaches = [(polynomial(taps) - 1) * gap for taps, gap in zip(window, dilation, strict=True)]
        lengths = [
            (polynomial(size) - 1) * strides[axis] + reaches[axis] + 1 + extra[axis] - sum(padding[axis::rank])
            for axis, size in enumerate(sizes)
        ]
        filters = as_size(polynomial(filters_per_group) * groups, origin)
        shape = result.from_standard([batch, filters, *(as_size(length, origin) for length in lengths)])
        need_sizes(loops, shape)

        def pixel_or_zero(i: Index) -> Expr:
            sample, channel, *places = image.to_standard(i)
            source, inside = [], []
            for axis, at in enumerate(places):
                at = build.sub(at, as_size(reaches[axis] - padding[axis], origin))
                source.append(build.floordiv(at, strides[axis]))
                inside += [build.binary(LessEqual, 0, at), build.less(source[-1], sizes[axis])]
                inside += [build.equal(build.floormod(at, strides[axis]), 0)] if strides[axis] > 1 else []
            condition = build.conjunction(inside)
            assert condition is not None
            return build.select(condition, data[image.from_standard([sample, channel, *source])], 0, guards=True)

        padded = [as_size(length + reach, origin) for length, reach in zip(lengths, reaches, strict=True)]
        spread = loops.compute(image.from_standard([batch, channels, *padded]), pixel_or_zero, "spread")
        depth = as_size(per_group, origin)

        def term(i: Index, k: Index) -> Expr:
            sample, own_filter, *steps = result.to_standard(i)
            channel, *taps = k
            if groups > 1:
                channel = build.add(build.mul(build.floordiv(own_filter, filters_per_group), depth), channel)
                own_filter = build.floormod(own_filter, filters_per_group)
            place = [build.add(step, build.mul(tap, gap)) for step, tap, gap in zip(steps, taps, dilation, strict=True)]
            mirrored = [build.sub(build.sub(count, 1), tap) for count, tap in zip(window, taps, strict=True)]
            pixel = spread[image.from_standard([sample, channel, *place])]
            return product_term(pixel, weight[kernel.from_standard([channel, own_filter, *mirrored])], dtype)

        return loops.accumulate(Add, shape, [depth, *window], term, dtype)

    @transposed.meaning
    def _meaning(
        data: Array,
        weight: Array,
        strides: Ints,
        padding: Ints,
        output_padding: Ints,
        dilation: Ints,
        groups: int,
        data_layout: str,
        kernel_layout: str,
        out_layout: str | None,
        out_dtype: np.dtype[Any] | None,
    ) -> Array:
        data, weight = factors_meaning(data, weight, out_dtype)
        image = relayout_meaning(data, data_layout, image_letters)
        kernel = relayout_meaning(weight, kernel_layout, kernel_letters)
        (batch, channels, *sizes), (_, filters, *window) = image.shape, kernel.shape
        steps, gaps, extra = (np.resize(each, rank) for each in (strides, dilation, output_padding))
        spans = (np.array(sizes) - 1) * steps + 1
        whole = spans + (np.array(window) - 1) * gaps + extra
        total = np.zeros((batch, groups * filters, *whole), image.dtype)
        columns = image.reshape(batch, groups, channels // groups, np.prod(sizes))
        for tap in np.ndindex(*window):
            matrices = kernel[:, :, *tap].reshape(groups, channels // groups, filters).swapaxes(1, 2)
            stamped = total[:, :, *map(slice, gaps * tap, gaps * tap + spans, steps)]
            stamped += (matrices @ columns).reshape(stamped.shape)
        before, after = np.resize(padding, (2, rank))
        cropped = total[:, :, *map(slice, before, whole - after)]
        return relayout_meaning(cropped, image_letters, out_layout or data_layout)


for _rank in SPATIAL:
    _declare(_rank)
