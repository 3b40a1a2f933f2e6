"""Operators that move blocks of pixels between an image's channels and its area."""

from __future__ import annotations

import math

import numpy as np

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import need_small_table, window_of
from compiler.ir.dtype import INT32
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints

# Capitals count blocks, and small letters count within a block.
_DEEP_ORDERS = {"DCR": "NhwCHW", "CRD": "NChwHW"}
_WIDE_ORDER = "NCHhWw"


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: OnnxNode, x: Operand, *, blocksize: int, mode: str = "DCR") -> Operand:
    if node.rank(x) != 4 or blocksize < 1 or mode not in _DEEP_ORDERS:
        raise node.invalid("This needs a tensor of rank 4, a positive `blocksize`, and the mode DCR or CRD.")

    def blocks(axis: int, each: int) -> int:
        if node.static_size(x, axis) % each:
            raise node.invalid(f"Axis {axis} does not divide into blocks of {each}.", "Use another `blocksize`.")
        return node.static_size(x, axis) // each

    sizes = dict(zip("NCHWhw", (*node.shape(x), *node.builder.sizes([blocksize] * 2)), strict=True))
    if node.op_type == "DepthToSpace":
        (sizes["C"],) = node.builder.sizes([blocks(1, blocksize**2)])
        old, new, merged = _DEEP_ORDERS[mode], _WIDE_ORDER, ["N", "C", "Hh", "Ww"]
    else:
        sizes["H"], sizes["W"] = node.builder.sizes([blocks(2, blocksize), blocks(3, blocksize)])
        old, new, merged = _WIDE_ORDER, _DEEP_ORDERS[mode], ["N", "Chw", "H", "W"]
    apart = node.reshape(x, [sizes[letter] for letter in old])
    moved = node.call("permute_dims", apart, axes=[old.index(letter) for letter in new])
    return node.reshape(moved, [node.builder.product(sizes[letter] for letter in axis) for axis in merged])


@converts("Col2Im")
def columns_to_image(
    node: OnnxNode,
    x: Operand,
    image_shape: Operand,
    block_shape: Operand,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> Operand:
    """Each pixel sums over the taps. A table says at which step a tap fell on it, or else points at a zero."""
    sizes = node.ints(image_shape)
    window = window_of(node, len(sizes), node.ints(block_shape), strides, dilations, pads)
    steps = [window.steps(axis, size) for axis, size in enumerate(sizes)]
    taps, count = math.prod(window.taps), math.prod(steps)
    fits = node.rank(x) == 3 and node.static_size(x, 1) % taps == 0 and node.static_size(x, 2) == count
    if not fits or min((*sizes, *steps), default=0) < 1:
        raise node.invalid(f"The input should have the shape (batch, channels * {taps}, {count}).")
    need_small_table(node, *sizes, taps)
    grids = np.indices([*sizes, *window.taps])
    entry, is_hit = np.ravel_multi_index(tuple(grids[window.rank :]), window.taps), np.True_
    for axis, stride in enumerate(window.strides):
        start = grids[axis] + window.pads[axis] - grids[window.rank + axis] * window.dilations[axis]
        entry = entry * steps[axis] + start // stride
        is_hit = is_hit & (start % stride == 0) & (start >= 0) & (start // stride < steps[axis])
    table = np.where(is_hit, entry, taps * count).reshape(*sizes, taps)
    rows = node.reshape(x, [node.shape(x)[0], node.static_size(x, 1) // taps, taps * count])
    rows = node.call("nn.pad", rows, pad_width=[0, 0, 0, 0, 0, 1])
    terms: Operand = node.call("take", rows, node.builder.constant(table, "entries"), axis=2)
    terms = node.cast(terms, INT32) if node.dtype(x).is_bool else terms
    return node.cast(node.call("sum", terms, axis=-1), node.dtype(x))
