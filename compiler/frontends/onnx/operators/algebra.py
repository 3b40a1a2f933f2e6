"""Products of matrices, and other linear algebra."""

from __future__ import annotations

from compiler.frontends.graph.axes import matrices_transposed, positions
from compiler.frontends.graph.layers import scaled_product
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand
from compiler.ops.loops import working_type

MAX_DETERMINANT_ROWS = 16  # each row adds kernels to the program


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
    a = matrices_transposed(node, a) if transA else a
    return scaled_product(node, "linear" if transB else "matmul", a, b, c, (alpha, beta))


@converts("Einsum")
def einsum(node: OnnxNode, *operands: Operand, equation: str) -> Operand:
    return node.call("einsum", node.tuple_of(operands), subscripts=equation)


@converts("Det")
def determinant(node: OnnxNode, x: Operand) -> Operand:
    """Gaussian elimination with row swaps. Each round takes one row and one column off the matrix."""
    batch, dtype = node.shape(x)[:-2], node.dtype(x)
    if node.rank(x) < 2 or (rows := node.static_size(x, -2)) != node.static_size(x, -1):
        raise node.invalid("`Det` needs square matrices.")
    if rows > MAX_DETERMINANT_ROWS:
        raise node.unsupported(f"of more than {MAX_DETERMINANT_ROWS} rows")
    matrix = node.widened(x)
    product = node.call("ones", shape=[*batch, 1, 1], dtype=working_type(dtype))
    for size in range(rows, 0, -1):
        chosen = node.call("argmax", node.call("abs", node.slice(matrix, -1, 0, 1)), axis=-2, keepdims=True)
        top = node.call("gather_elements", matrix, node.call("broadcast_to", chosen, shape=[*batch, 1, size]), axis=-2)
        pivot = node.slice(top, -1, 0, 1)
        signed = node.call("where", node.call("equal", chosen, 0), pivot, node.call("negative", pivot))
        product = node.call("multiply", product, signed)
        if size > 1:
            is_chosen = node.call("equal", positions(node, matrix, -2), chosen)
            below = node.slice(node.call("where", is_chosen, node.slice(matrix, -2, 0, 1), matrix), -2, 1)
            divisor = node.call("where", node.call("equal", pivot, 0), 1, pivot)
            factors = node.call("divide", node.slice(below, -1, 0, 1), divisor)
            matrix = node.slice(node.call("subtract", below, node.call("multiply", factors, top)), -1, 1)
    return node.cast(node.reshape(product, batch), dtype)
