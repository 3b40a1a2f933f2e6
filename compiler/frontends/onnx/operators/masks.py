"""Operators that compare each element's own position with something."""

from __future__ import annotations

from compiler.frontends.onnx.axes import only_int, positions
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand


def _diagonals(node: OnnxNode, x: Operand) -> Operand:
    return node.call("subtract", positions(node, x, -1), positions(node, x, -2))


@converts("Trilu")
def triangle(node: OnnxNode, x: Operand, k: Operand | None = None, *, upper: int) -> Operand:
    if k is None or node.constant(k) is not None:
        return node.call("triu" if upper else "tril", x, k=0 if k is None else only_int(node, k))
    kept = node.call("greater_equal" if upper else "less_equal", _diagonals(node, x), node.reshape(k, []))
    return node.call("where", kept, x, 0)


@converts("EyeLike")
def eye_like(node: OnnxNode, x: Operand, *, k: int, dtype: int | None = None) -> Operand:
    if node.rank(x) != 2:
        raise node.invalid(f"`EyeLike` makes a matrix, but its input has rank {node.rank(x)}.")
    result = element_type(dtype, node.builder.origin) if dtype else node.dtype(x)
    return node.cast(node.call("equal", _diagonals(node, x), k), result)


@converts("OneHot")
def one_hot(node: OnnxNode, indices: Operand, depth: Operand, values: Operand, *, axis: int) -> Operand:
    count, indices = only_int(node, depth), node.cast(indices, INT64)
    if node.opset >= 11:
        indices = node.call("where", node.call("less", indices, 0), node.call("add", indices, count), indices)
    off, on = (node.call("take", values, node.builder.number(at, INT64), axis=0) for at in (0, 1))
    return node.call("one_hot", indices, on, off, depth=count, axis=axis)


@converts("Hardmax", since=13)
def hardmax(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    for size in node.shape(x):
        if node.given_size(size) == 0:  # there is nothing to search, but only at this size
            node.static(size)
            return x
    best = node.call("argmax", x, axis=axis, keepdims=True)
    return node.cast(node.call("equal", positions(node, x, axis), best), node.dtype(x))


@converts("Hardmax", until=13)
def hardmax_of_rows(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    """The axes from `axis` on count as one."""
    shape, axis = node.shape(x), node.axis(axis, node.rank(x))
    rows = node.reshape(x, [*shape[:axis], node.builder.product(shape[axis:])])
    return node.reshape(hardmax(node, rows, axis=-1), shape)
