"""Helpers for converters that work along one axis."""

from __future__ import annotations

from compiler.frontends.onnx.converter import OnnxNode
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr
from compiler.ir.graph import Operand


def along(node: OnnxNode, vector: Operand, axis: int, rank: int) -> Operand:
    """The vector, shaped to broadcast along one axis of a tensor of this rank."""
    return node.reshape(vector, [node.builder.product(node.shape(vector)), *[1] * (rank - 1 - node.axis(axis, rank))])


def positions(node: OnnxNode, x: Operand, axis: int) -> Operand:
    """Each element's own index along an axis."""
    size = node.shape(x)[node.axis(axis, node.rank(x))]
    return along(node, node.call("arange", start=0, end=size, dtype=INT64), axis, node.rank(x))


def part(node: OnnxNode, x: Operand, axis: int, begin: int, end: int | Expr = INT64.highest) -> Operand:
    return node.call("strided_slice", x, axes=[axis], begin=[begin], end=[end])


def only_int(node: OnnxNode, tensor: Operand) -> int:
    """The one number in an input that decides a shape or an axis."""
    numbers = node.ints(tensor)
    if len(numbers) != 1:
        raise node.invalid(f"`{node.op_type}` is given {len(numbers)} numbers where it takes one.")
    return numbers[0]
