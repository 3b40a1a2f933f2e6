"""Operators that read an image at computed places. All go through `image.grid_sample`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler.frontends.graph.layers import with_bias
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import need_small_table, spatial_rank, window_of
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand, items
from compiler.ops.loops import working_type


@converts("GridSample")
def grid_sample(
    node: OnnxNode, x: Operand, grid: Operand, *, mode: str, padding_mode: str, align_corners: int
) -> Operand:
    if not node.dtype(x).is_float:
        raise node.unsupported(f"on {node.dtype(x)}", "Cast the image to float.")
    method = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return node.call(
        "image.grid_sample", x, grid, method=method, padding_mode=padding_mode, align_corners=align_corners
    )


@converts("AffineGrid")
def affine_grid(node: OnnxNode, theta: Operand, size: Operand, *, align_corners: int) -> Operand:
    """Each pixel's own place, as (x, y, 1) from -1 to 1, is multiplied by the matrix of its image."""
    sizes = [node.static(each) for each in node.as_sizes(size)[2:]]
    if min(sizes, default=0) < 1:
        raise node.unsupported("of an empty image", "Give each axis a size of 1 or more.")
    need_small_table(node, *sizes)
    lines = [np.linspace(1, -1, count)[::-1] * (1 if align_corners else 1 - 1 / count) for count in sizes]
    places = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1).reshape(math.prod(sizes), -1)
    table = node.constant(places.astype(working_type(node.dtype(theta)).name), "places")
    grid = node.call("matmul", table, node.call("permute_dims", node.widened(theta), axes=[0, 2, 1]))
    return node.reshape(node.cast(grid, node.dtype(theta)), [node.shape(theta)[0], *sizes, len(sizes)])


def _at_pixels(
    node: OnnxNode, x: Operand, places: Sequence[Operand], padding_mode: str, method: str = "bilinear"
) -> Operand:
    """There is a tensor of places for each spatial axis of `x`, counted in pixels."""
    shares = [
        node.call("subtract", node.call("divide", node.call("add", place, 0.5), node.static_size(x, axis) / 2), 1)
        for axis, place in enumerate(places, start=2)
    ]
    grid = node.stack(reversed(shares), -1)
    return node.call("image.grid_sample", x, grid, method=method, padding_mode=padding_mode)


@converts("DeformConv")
def deformable_convolution(
    node: OnnxNode,
    x: Operand,
    weight: Operand,
    offset: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    group: int,
    offset_group: int,
    **window: Any,
) -> Operand:
    """Samples what every tap sees at every step, which leaves a matrix product for each group."""
    rank, batch, channels = spatial_rank(node, x), node.shape(x)[0], node.static_size(x, 1)
    slide = window_of(node, rank, window, weight)
    steps = [slide.steps(axis, node.static_size(x, axis + 2)) for axis in range(rank)]
    taps, area, filters = math.prod(slide.taps), math.prod(steps), node.static_size(weight, 0)
    if min(group, offset_group, *steps) < 1 or channels % group or channels % offset_group or filters % group:
        raise node.invalid("The groups do not divide the channels, or the window does not fit the image.")
    if [build.int_value(size) for size in node.shape(offset)[1:]] != [offset_group * taps * rank, *steps]:
        raise node.invalid(f"`offset` needs {offset_group * taps * rank} channels of size {steps}.")
    need_small_table(node, taps, area)
    images, exact = node.product([batch, offset_group]), working_type(node.dtype(x))
    offset = node.reshape(node.cast(offset, exact), [images, taps, rank, area])
    grids = np.indices([*slide.taps, *steps])
    places = []
    for axis in range(rank):
        usual = grids[axis] * slide.dilations[axis] + grids[rank + axis] * slide.strides[axis] - slide.pads[axis]
        table = node.constant(usual.reshape(taps, area).astype(exact.name), "places")
        moved = node.call("add", node.pick(offset, axis, 2), table)
        places.append(node.reshape(moved, [images, taps * area, *[1] * (rank - 1)]))
    grouped = node.reshape(node.widened(x), [images, channels // offset_group, *node.shape(x)[2:]])
    seen = _at_pixels(node, grouped, places, "zeros")
    if mask is not None:
        seen = node.call("multiply", seen, node.reshape(node.widened(mask), [images, 1, *node.shape(seen)[2:]]))
    depth = channels // group * taps
    matrices = node.reshape(node.widened(weight), [group, filters // group, depth])
    columns = node.reshape(seen, [batch, group, depth, area])
    result = node.reshape(node.call("matmul", matrices, columns), [batch, filters, *steps])
    return with_bias(node, result, bias, node.dtype(x))


@converts("RoiAlign")
def roi_align(
    node: OnnxNode,
    x: Operand,
    regions: Operand,
    batch_indices: Operand,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Operand:
    """Samples each bin of each region on an even grid. Without a `sampling_ratio`, there is a sample for each pixel."""
    node.need_choice("mode", mode, ("avg", "max"))
    if coordinate_transformation_mode not in ("half_pixel", "output_half_pixel") or spatial_rank(node, x) != 2:
        raise node.invalid("This needs an image of rank 4, and half_pixel or output_half_pixel coordinates.")
    call, is_shifted, exact = node.call, coordinate_transformation_mode == "half_pixel", working_type(node.dtype(x))
    corners = call("subtract", call("multiply", node.cast(regions, exact), spatial_scale), is_shifted / 2)
    left, top, right, bottom = items(call("split", corners, indices_or_sections=4, axis=1))
    rows, columns = (
        _samples(
            node, start, call("subtract", end, start), is_shifted, bins, sampling_ratio, node.static_size(x, axis), mode
        )
        for axis, start, end, bins in ((2, top, bottom, output_height), (3, left, right, output_width))
    )
    count, lines = node.shape(regions)[0], [node.product(node.shape(each.places)[1:]) for each in (rows, columns)]
    places = [
        node.broadcast(node.reshape(rows.places, [count, lines[0], 1]), [count, *lines]),
        node.broadcast(node.reshape(columns.places, [count, 1, lines[1]]), [count, *lines]),
    ]
    images = node.widened(call("take", x, batch_indices, axis=0))
    seen = _at_pixels(node, images, places, "border", "bilinear" if mode == "avg" else "nearest")
    seen = node.reshape(seen, [*node.shape(seen)[:2], *node.shape(rows.places)[1:], *node.shape(columns.places)[1:]])
    shares = call("expand_dims", rows.weights, axis=[1, 4, 5]), call("expand_dims", columns.weights, axis=[1, 2, 3])
    weighted = call("multiply", call("multiply", *shares), seen)
    return node.cast(call("sum" if mode == "avg" else "max", weighted, axis=[3, 5]), node.dtype(x))


class _Samples(NamedTuple):
    """Along one axis of the image. Both tensors are (regions, bins, samples)."""

    places: Operand
    weights: Operand


def _samples(
    node: OnnxNode, start: Operand, length: Operand, is_shifted: bool, bins: int, ratio: int, size: int, mode: str
) -> _Samples:
    """Every region gets as many samples as the largest needs. Its spare ones repeat its last, or weigh nothing."""
    call, exact = node.call, node.dtype(start)
    start, length = (call("expand_dims", each, axis=2) for each in (start, length))
    width = call("divide", length if is_shifted else call("maximum", length, 1), bins)
    own: Operand
    if ratio > 0:
        own, most = node.number(ratio, exact), node.sizes([ratio])[0]
    else:
        own = call("ceil", width)
        padded = node.join([call("flatten", own), call("ones", shape=[1], dtype=exact)], 0)  # there may be no region
        most = node.read_size(node.cast(call("max", padded), INT64), "samples")
    steps, divisor = node.cast(call("arange", start=0, end=most), exact), call("maximum", own, 1)
    taken = call("minimum", steps, call("subtract", divisor, 1))
    bin_starts = call(
        "add", start, call("multiply", call("expand_dims", call("arange", start=bins, dtype=exact), axis=1), width)
    )
    places = call("add", bin_starts, call("divide", call("multiply", call("add", taken, 0.5), width), divisor))
    is_near = call("logical_and", call("greater_equal", places, -1), call("less_equal", places, size))
    counts = node.cast(call("logical_and", is_near, call("less", steps if mode == "avg" else taken, own)), exact)
    if mode == "avg":
        return _Samples(places, call("divide", counts, divisor))
    # ONNX takes the maximum of the terms of each interpolation, and not of their sum.
    places = call("minimum", call("maximum", places, 0), size - 1)
    below = call("floor", places)
    upper_share = call("multiply", call("subtract", places, below), counts)
    neighbours, shares = [below, call("add", below, 1)], [call("subtract", counts, upper_share), upper_share]
    return _Samples(node.join(neighbours, 2), node.join(shares, 2))
