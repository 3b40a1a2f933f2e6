"""Products of matrices."""

from __future__ import annotations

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
) -> Operand:
    """Since opset 29, `a` may have any rank but 0."""
    rank = node.rank(a)
    if node.rank(b) != 2 or not (rank == 2 or (rank and node.opset >= 29)):
        raise node.invalid(f"It multiplies two matrices, but is given ranks {rank} and {node.rank(b)}.")
    if not node.dtype(a).is_float and not (alpha.is_integer() and beta.is_integer()):
        raise node.unsupported("of integers with a fractional `alpha` or `beta`", "Cast the operands to floats.")
    if transA and rank > 1:
        a = node.call("permute_dims", a, axes=[*range(rank - 2), rank - 1, rank - 2])
    product = node.call("linear" if transB else "matmul", a, b)
    if alpha != 1:
        product = node.call("multiply", product, alpha)
    if c is None or beta == 0:
        return product
    return node.call("add", product, c if beta == 1 else node.call("multiply", c, beta))
