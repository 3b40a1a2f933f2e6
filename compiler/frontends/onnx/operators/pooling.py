"""Pooling, over windows and over whole images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import OnnxWindow, need_small_table, spatial_rank, window_of
from compiler.ir.graph import Operand
from compiler.ops.sizes import as_size
from compiler.ops.windows import SPATIAL


def pooled(node: OnnxNode, kind: str, x: Operand, window: OnnxWindow, **options: Any) -> Operand:
    geometry = {"pool_size": window.taps, "strides": window.strides, "dilation": window.dilations}
    return node.call(f"nn.{kind}_pool{window.rank}d", x, padding=window.pads, **geometry, **options)


@converts("MaxPool", "AveragePool", "LpPool")
def pool(
    node: OnnxNode,
    x: Operand,
    *,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    storage_order: int = 0,
    p: float = 2,
    **window: Any,
) -> Operand | tuple[Operand, Operand]:
    """The documents give `auto_pad` the same number of windows in either `ceil_mode`."""
    slide = window_of(node, spatial_rank(node, x), window).fitted(node, x)
    rounds_up = bool(ceil_mode) and slide.auto_pad == "NOTSET"
    if node.op_type == "AveragePool":
        if rounds_up and count_include_pad and max(slide.dilations) > 1 and max(slide.strides) > 1:
            # ONNX's tests count what overhangs the padding here, though not in a window without dilations.
            return pooled(node, "avg", x, _with_whole_windows(node, x, slide), count_include_pad=True)
        return pooled(node, "avg", x, slide, ceil_mode=rounds_up, count_include_pad=count_include_pad)
    if node.op_type == "LpPool":
        return _norm_of_windows(node, x, slide, rounds_up, p)
    largest = pooled(node, "max", x, slide, ceil_mode=rounds_up)
    return (largest, _places_of(node, largest, x, slide, storage_order)) if node.wants(1) else largest


def _with_whole_windows(node: OnnxNode, x: Operand, window: OnnxWindow) -> OnnxWindow:
    """Padded further, so that the window that `ceil_mode` adds does not overhang."""
    pads = list(window.pads)
    for axis, stride in enumerate(window.strides):
        size = node.static_size(x, axis + 2)
        following = window.steps(axis, size) * stride - pads[axis]
        missing = following + window.span(axis) - size - pads[window.rank + axis]
        pads[window.rank + axis] += missing if missing < stride and following < size else 0
    return window._replace(pads=tuple(pads))


def _norm_of_windows(node: OnnxNode, x: Operand, window: OnnxWindow, rounds_up: bool, p: float) -> Operand:
    """A sum is an average times the number of taps, once padding has made every window whole."""
    whole = _with_whole_windows(node, x, window) if rounds_up else window
    average = pooled(node, "avg", _powers(node, x, p), whole, count_include_pad=True)
    return node.cast(node.call("power", node.call("multiply", average, math.prod(window.taps)), 1 / p), node.dtype(x))


def _powers(node: OnnxNode, x: Operand, p: float) -> Operand:
    if p <= 0:
        raise node.invalid(f"`p` cannot be {p}.", "Use a positive number.")
    return node.call("power", node.call("abs", node.widened(x)), p)


def _places_of(node: OnnxNode, largest: Operand, x: Operand, window: OnnxWindow, column_major: int) -> Operand:
    """Where in the flattened `x` each window has its first maximum. A table lists the pixels of every window."""
    sizes = [node.static_size(x, axis + 2) for axis in range(window.rank)]
    steps = [node.static_size(largest, axis + 2) for axis in range(window.rank)]
    need_small_table(node, *steps, *window.taps)
    grids, places = np.indices([*steps, *window.taps], sparse=True), []
    for axis, size in enumerate(sizes):
        gap, start = window.dilations[axis], grids[axis] * window.strides[axis] - window.pads[axis]
        # A tap on the padding reads the nearest tap on the image again, which changes no maximum.
        tap = np.clip(grids[window.rank + axis], -(start // gap), (size - 1 - start) // gap)
        places.append(start + tap * gap)
    pixels, reported = (
        np.ravel_multi_index(places, sizes, "clip", order).reshape(math.prod(steps), -1)
        for order in ("C", "F" if column_major else "C")
    )
    (batch, channels, *_), area, table = node.shape(x), math.prod(sizes), node.constant
    images = node.product([batch, channels])
    seen = node.call("take", node.reshape(x, [images, area]), table(pixels, "pixels"), axis=1)
    entry = node.call(
        "add", node.call("argmax", seen, axis=2), node.call("arange", start=0, end=pixels.size, step=pixels.shape[1])
    )
    first = node.call("multiply", node.reshape(node.call("arange", start=images), [images, 1]), area)
    within = node.call("take", table(reported.ravel(), "places"), entry, axis=0)
    return node.reshape(node.call("add", first, within), node.shape(largest))


@converts("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: OnnxNode, x: Operand, *, p: float = 2) -> Operand:
    axes = range(2, node.rank(x))
    if node.op_type == "GlobalLpPool":
        total = node.call("sum", _powers(node, x, p), axis=axes, keepdims=True)
        return node.cast(node.call("power", total, 1 / p), node.dtype(x))
    if node.op_type == "GlobalAveragePool" and len(axes) in SPATIAL:
        return node.call(f"nn.adaptive_avg_pool{len(axes)}d", x, output_size=[1] * len(axes))
    return node.call("max" if node.op_type == "GlobalMaxPool" else "mean", x, axis=axes, keepdims=True)


@converts("MaxUnpool")
def max_unpool(
    node: OnnxNode, x: Operand, indices: Operand, output_shape: Operand | None = None, **window: Any
) -> Operand:
    """The indices are places in the flattened result."""
    slide = window_of(node, node.rank(x) - 2, window)
    shape = list(node.shape(x) if output_shape is None else node.as_sizes(output_shape))
    for axis, stride in enumerate(slide.strides if output_shape is None else ()):
        size = (polynomial(shape[axis + 2]) - 1) * stride + slide.span(axis) - sum(slide.pads[axis :: slide.rank])
        shape[axis + 2] = as_size(size, node.origin)
    zeros = node.call("zeros", shape=[node.product(shape)], dtype=node.dtype(x))
    filled = node.call("scatter_elements", zeros, node.call("flatten", indices), node.call("flatten", x))
    return node.reshape(filled, shape)
