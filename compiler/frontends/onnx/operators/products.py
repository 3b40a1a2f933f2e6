"""Products of matrices."""

from __future__ import annotations

from types import NotImplementedType

from compiler.frontends.onnx.converter import Node, converts
from compiler.ir.graph import Operand


@converts("MatMul")
def matmul(node: Node, a: Operand, b: Operand) -> Operand:
    return node.call("matmul", a, b)


@converts("Gemm")
def gemm(
    node: Node,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Operand | NotImplementedType:
    if (node.rank(a), node.rank(b)) != (2, 2):
        raise node.invalid(f"It multiplies two matrices, but is given ranks {node.rank(a)} and {node.rank(b)}.")
    if not node.dtype(a).is_float and not (alpha.is_integer() and beta.is_integer()):
        return NotImplemented
    product = node.call("linear" if transB else "matmul", node.call("permute_dims", a) if transA else a, b)
    if alpha != 1:
        product = node.call("multiply", product, alpha)
    if c is None or beta == 0:
        return product
    return node.call("add", product, c if beta == 1 else node.call("multiply", c, beta))
