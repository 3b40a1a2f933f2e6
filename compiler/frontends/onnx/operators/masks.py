"""Operators that compare each element's own position with something."""

from __future__ import annotations

from compiler.frontends.graph.axes import diagonals, triangle
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand


@converts("Trilu")
def trilu(node: OnnxNode, x: Operand, k: Operand | None = None, *, upper: int) -> Operand:
    if k is None or node.if_constant(k) is not None:
        return node.call("triu" if upper else "tril", x, k=0 if k is None else node.only_int(k))
    return triangle(node, x, node.reshape(k, []), bool(upper))


@converts("EyeLike")
def eye_like(node: OnnxNode, x: Operand, *, k: int, dtype: int | None = None) -> Operand:
    if node.rank(x) != 2:
        raise node.invalid(f"`EyeLike` makes a matrix, but its input has rank {node.rank(x)}.")
    result = element_type(dtype, node.origin) if dtype else node.dtype(x)
    return node.cast(node.call("equal", diagonals(node, x), k), result)


@converts("OneHot")
def one_hot(node: OnnxNode, indices: Operand, depth: Operand, values: Operand, *, axis: int) -> Operand:
    count, indices = node.only_int(depth), node.cast(indices, INT64)
    if node.opset >= 11:
        indices = node.call("where", node.call("less", indices, 0), node.call("add", indices, count), indices)
    return node.call("one_hot", indices, node.pick(values, 1), node.pick(values, 0), depth=count, axis=axis)
