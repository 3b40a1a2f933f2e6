"""Convolution in one, two and three dimensions. As in every neural network, the kernel is not flipped."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Add, Expr
from compiler.ir.printer.expressions import show
from compiler.ops.attributes import Ints
from compiler.ops.checks import bad_attribute, need_rank, shape_mismatch, shaped
from compiler.ops.linear import factors_meaning, product_term, product_type
from compiler.ops.loops import Index, Loops, Tensor
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size
from compiler.ops.windows import (
    SPATIAL,
    Layout,
    image_layouts,
    padded_image,
    plan_slides,
    relayout_meaning,
    taps_meaning,
)


def _declare_convolution(rank: int) -> None:
    image_letters, kernel_letters = "NC" + SPATIAL[rank], "OI" + SPATIAL[rank]

    @operator(f"nn.conv{rank}d", Fusion.ANCHOR)
    def convolution(
        loops: Loops,
        data: Tensor,
        weight: Tensor,
        strides: Ints = (1,) * rank,
        padding: Ints = (0,) * (2 * rank),
        dilation: Ints = (1,) * rank,
        groups: int = 1,
        data_layout: str = image_letters,
        kernel_layout: str = kernel_letters,
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Tensor:
        dtype = product_type(loops, data, weight, out_dtype)
        image, result = image_layouts(loops, data, rank, data_layout, out_layout)
        need_rank(loops, weight, rank + 2)
        kernel = Layout(loops, kernel_layout, kernel_letters)
        batch, channels, *_ = image.to_standard(data.shape)
        filters, depth, *window = kernel.to_standard(weight.shape)
        if groups < 1:
            raise bad_attribute(loops, f"cannot have {groups} groups", "Use 1 or more.")
        filters_per_group, left_over = polynomial(filters).divide(groups)
        if polynomial(channels) != polynomial(depth) * groups or left_over != 0:
            problem = (
                f'cannot match channels: {shaped(data)} as "{data_layout}", and {shaped(weight)} as "{kernel_layout}", '
                f"so {show(filters)} filters read {show(depth)} channels each, of {show(channels)}"
            )
            raise shape_mismatch(
                loops, problem, f"With `groups={groups}`, make C = I * groups, and O a multiple of it."
            )
        slides = plan_slides(loops, data, image, window, strides, padding, dilation)
        padded = padded_image(loops, data, image, slides, 0)

        def term(i: Index, k: Index) -> Expr:
            sample, output_channel, *steps = result.to_standard(i)
            channel, *taps = k
            if groups > 1:
                group = build.floordiv(output_channel, as_size(filters_per_group, loops.origin))
                channel = build.add(build.mul(build.cast(group, channels.dtype), depth), channel)
            place = [slide.position(step, tap) for slide, step, tap in zip(slides, steps, taps, strict=True)]
            pixel = padded[image.from_standard([sample, channel, *place])]
            return product_term(pixel, weight[kernel.from_standard([output_channel, *k])], dtype)

        shape = result.from_standard([batch, filters, *(slide.steps for slide in slides)])
        return loops.accumulate(Add, shape, [depth, *window], term, dtype)

    @convolution.meaning
    def _meaning(
        data: Array,
        weight: Array,
        strides: Ints,
        padding: Ints,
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
        batch, (filters, depth, *window) = len(image), kernel.shape
        total: Any = 0
        for tap, seen in taps_meaning(image, tuple(window), strides, padding, dilation, (0, 0)):
            matrices = kernel[np.s_[:, :] + tap].reshape(groups, filters // groups, depth)
            columns = seen.reshape(batch, groups, depth, np.prod(seen.shape[2:]))
            total += (matrices @ columns).reshape(batch, filters, *seen.shape[2:])
        return relayout_meaning(total, image_letters, out_layout or data_layout)


for _rank in SPATIAL:
    _declare_convolution(_rank)
