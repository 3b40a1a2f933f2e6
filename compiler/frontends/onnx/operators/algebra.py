"""Linear algebra beyond the plain matrix product."""

from __future__ import annotations

from compiler.frontends.onnx.axes import part, positions
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand
from compiler.ops.loops import working_type

MAX_DETERMINANT_ROWS = 16  # each row adds kernels to the program


@converts("Einsum")
def einsum(node: OnnxNode, *operands: Operand, equation: str) -> Operand:
    return node.call("einsum", node.builder.tuple_of(operands), subscripts=equation)


@converts("Det")
def determinant(node: OnnxNode, x: Operand) -> Operand:
    """Gaussian elimination with row swaps. Each round takes one row and one column off the matrix."""
    batch, dtype = node.shape(x)[:-2], node.dtype(x)
    if node.rank(x) < 2 or (rows := node.static_size(x, -2)) != node.static_size(x, -1):
        raise node.invalid("`Det` needs square matrices.")
    if rows > MAX_DETERMINANT_ROWS:
        raise node.unsupported(f"of more than {MAX_DETERMINANT_ROWS} rows")
    matrix = node.cast(x, working_type(dtype))
    product = node.call("ones", shape=[*batch, 1, 1], dtype=working_type(dtype))
    for size in range(rows, 0, -1):
        chosen = node.call("argmax", node.call("abs", part(node, matrix, -1, 0, 1)), axis=-2, keepdims=True)
        top = node.call("gather_elements", matrix, node.call("broadcast_to", chosen, shape=[*batch, 1, size]), axis=-2)
        pivot = part(node, top, -1, 0, 1)
        signed = node.call("where", node.call("equal", chosen, 0), pivot, node.call("negative", pivot))
        product = node.call("multiply", product, signed)
        if size > 1:
            is_chosen = node.call("equal", positions(node, matrix, -2), chosen)
            below = part(node, node.call("where", is_chosen, part(node, matrix, -2, 0, 1), matrix), -2, 1)
            divisor = node.call("where", node.call("equal", pivot, 0), 1, pivot)
            factors = node.call("divide", part(node, below, -1, 0, 1), divisor)
            matrix = part(node, node.call("subtract", below, node.call("multiply", factors, top)), -1, 1)
    return node.cast(node.reshape(product, batch), dtype)
