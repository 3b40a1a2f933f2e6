"""Products of matrices."""

from __future__ import annotations

from compiler.frontends.halves import wider_type
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand


@converts("MatMul")
def matmul(node: OnnxNode, a: Operand, b: Operand) -> Operand:
    return node.call("matmul", a, b)


@converts("Gemm")
def gemm(
    node: OnnxNode,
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
    operator, dtype, addend = "linear" if transB else "matmul", node.dtype(a), None if beta == 0 else c
    if alpha == 1 and addend is None:
        return node.call(operator, a, b)
    total = node.call(operator, a, b, out_dtype=wider_type(dtype))
    if alpha != 1:
        total = node.call("multiply", total, alpha)
    if addend is not None:
        addend = node.widened(addend)
        total = node.call("add", total, addend if beta == 1 else node.call("multiply", addend, beta))
    return node.cast(total, dtype)
