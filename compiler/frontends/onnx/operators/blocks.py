"""Operators that move blocks of pixels between an image's channels and its area."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from compiler.frontends.graph.movement import DEPTH_ORDERS, blocks_moved
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import need_small_table, window_of
from compiler.ir.dtype import INT32
from compiler.ir.graph import Operand


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: OnnxNode, x: Operand, *, blocksize: int, mode: str = "DCR") -> Operand:
    if node.rank(x) != 4 or blocksize < 1 or mode not in DEPTH_ORDERS:
        raise node.invalid("This needs a tensor of rank 4, a positive `blocksize`, and the mode DCR or CRD.")
    to_space = node.op_type == "DepthToSpace"
    for axis in [1] if to_space else [2, 3]:
        node.static_size(x, axis)  # so that a size which does not divide is found now
    return blocks_moved(node, x, blocksize, "NCHW", mode, to_space=to_space)


@converts("Col2Im")
def columns_to_image(node: OnnxNode, x: Operand, image_shape: Operand, block_shape: Operand, **window: Any) -> Operand:
    """Each pixel sums over the taps. A table says at which step a tap fell on it, or else points at a zero."""
    sizes = node.ints(image_shape)
    slide = window_of(node, len(sizes), window | {"kernel_shape": node.ints(block_shape)})
    steps = [slide.steps(axis, size) for axis, size in enumerate(sizes)]
    taps, count = math.prod(slide.taps), math.prod(steps)
    fits = node.rank(x) == 3 and node.static_size(x, 1) % taps == 0 and node.static_size(x, 2) == count
    if not fits or min((*sizes, *steps), default=0) < 1:
        raise node.invalid(f"The input should have the shape (batch, channels * {taps}, {count}).")
    need_small_table(node, *sizes, taps)
    grids = np.indices([*sizes, *slide.taps])
    entry, is_hit = np.ravel_multi_index(tuple(grids[slide.rank :]), slide.taps), np.True_
    for axis, stride in enumerate(slide.strides):
        start = grids[axis] + slide.pads[axis] - grids[slide.rank + axis] * slide.dilations[axis]
        entry = entry * steps[axis] + start // stride
        is_hit = is_hit & (start % stride == 0) & (start >= 0) & (start // stride < steps[axis])
    table = np.where(is_hit, entry, taps * count).reshape(*sizes, taps)
    rows = node.reshape(x, [node.shape(x)[0], node.static_size(x, 1) // taps, taps * count])
    rows = node.call("nn.pad", rows, pad_width=[0, 0, 0, 0, 0, 1])
    terms: Operand = node.call("take", rows, node.constant(table, "entries"), axis=2)
    terms = node.cast(terms, INT32) if node.dtype(x).is_bool else terms
    return node.cast(node.call("sum", terms, axis=-1), node.dtype(x))
