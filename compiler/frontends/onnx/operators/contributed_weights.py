"""ONNX Runtime's weights of a few bits, packed into bytes. Each block of a row has a scale and a zero point."""

from __future__ import annotations

import numpy as np

from compiler.frontends.graph.builder import Size
from compiler.frontends.onnx.contributed import contributed
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.operators.contributed_layers import summed
from compiler.frontends.onnx.operators.slicing import gather
from compiler.ir.dtype import FLOAT32, UINT4, UINT8
from compiler.ir.graph import Operand


def _unpacked(node: OnnxNode, packed: Operand, bits: int, count: int) -> Operand:
    """The first `count` codes of each row. A byte's lowest bits come first."""
    if bits not in (2, 4, 8) or node.dtype(packed) is not UINT8:
        raise node.unsupported(f"with codes of {bits} bits in {node.dtype(packed)}", "Use 2, 4 or 8 bits, in uint8.")
    if bits == 4:
        packed = node.call("unpack", packed, dtype=UINT4)
    elif bits == 2:
        shifts = node.constant(np.arange(0, 8, bits, dtype=np.uint8), "shifts")
        shifted = node.call("right_shift", node.call("expand_dims", packed, axis=-1), shifts)
        shape: list[Size] = [*node.shape(packed)[:-1], node.static_size(packed, -1) * 8 // bits]
        packed = node.reshape(node.call("bitwise_and", shifted, 2**bits - 1), shape)
    return node.slice(node.cast(packed, FLOAT32), -1, 0, count)


def _over_blocks(node: OnnxNode, values: Operand, block_size: int, count: int, axis: int = -1) -> Operand:
    """From a value for each block to one for each of `count` elements."""
    return node.slice(node.call("repeat", values, repeats=block_size, axis=axis), axis, 0, count)


def _count_blocks(node: OnnxNode, count: int, block_size: int) -> int:
    if block_size < 1:
        raise node.invalid(f"`block_size` cannot be {block_size}.")
    return -(-count // block_size)


@contributed("MatMulNBits", weight_prepacked=0)
def packed_product(
    node: OnnxNode,
    a: Operand,
    b: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    block_of_column: Operand | None = None,
    bias: Operand | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # allows `a` to be rounded, which we never do
) -> Operand:
    """`b` stands for N rows of K weights. Its zero points are packed like it, or are floats."""
    blocks = _count_blocks(node, K, block_size)

    def for_each_weight(values: Operand) -> Operand:
        values = node.reshape(node.cast(values, FLOAT32), [N, blocks])
        if block_of_column is not None:
            return node.call("take", values, node.slice(block_of_column, 0, 0, K), axis=1)
        return _over_blocks(node, values, block_size, K)

    if zero_points is not None and node.dtype(zero_points).is_integer:
        zero_points = _unpacked(node, node.reshape(zero_points, [N, -1]), bits, blocks)
    codes = _unpacked(node, node.reshape(b, [N, -1]), bits, K)
    steps = node.call("subtract", codes, for_each_weight(zero_points) if zero_points else 2 ** (bits - 1))
    weights = node.call("multiply", steps, for_each_weight(scales))
    return node.cast(summed(node, node.call("linear", node.cast(a, FLOAT32), weights), bias), node.dtype(a))


@contributed("GatherBlockQuantized")
def packed_rows(
    node: OnnxNode,
    table: Operand,
    indices: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Operand:
    """Only the rows that are picked are scaled. A table of uint8 is packed along its last axis."""
    axis, is_packed = node.axis(table, quantize_axis) - node.rank(table), node.dtype(table) is UINT8
    if node.axis(table, quantize_axis) <= node.axis(table, gather_axis) or (is_packed and axis != -1):
        raise node.unsupported("with blocks along this axis", "Quantize along the last axis.")
    count = node.static_size(table, axis) * (8 // max(bits, 1) if is_packed else 1)
    block_size = block_size or count
    blocks = _count_blocks(node, count, block_size)

    def picked(x: Operand, length: int) -> Operand:
        if node.dtype(x) is UINT8:
            return _unpacked(node, gather(node, x, indices, axis=gather_axis), bits, length)
        return gather(node, node.cast(x, FLOAT32), indices, axis=gather_axis)

    middle = 2 ** (bits - 1) if is_packed else 0
    zeros = _over_blocks(node, picked(zero_points, blocks), block_size, count, axis) if zero_points else middle
    steps = node.call("subtract", picked(table, count), zeros)
    real = node.call("multiply", steps, _over_blocks(node, picked(scales, blocks), block_size, count, axis))
    return node.cast(real, node.dtype(scales))
