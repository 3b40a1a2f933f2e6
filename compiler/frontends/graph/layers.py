"""Products with a factor or a bias, and pooling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from compiler.frontends.graph.builder import Builder
from compiler.ir.dtype import FLOAT32, DType
from compiler.ir.graph import Operand
from compiler.ops.slicing import MAX_PARTS


def wider_type(dtype: DType) -> DType | None:
    """The `out_dtype` of a product that a factor or a bias may bring back into range. None leaves it as it is."""
    return FLOAT32 if dtype.is_half else None


def with_bias(builder: Builder, image: Operand, bias: Operand | None, dtype: DType) -> Operand:
    """Adds a bias to each channel. An image that has been left in its `wider_type` is rounded here."""
    if bias is not None:
        column = builder.reshape(builder.widened(bias), [builder.size(image, 1), *[1] * (builder.rank(image) - 2)])
        image = builder.call("add", image, column)
    return builder.cast(image, dtype)


def scaled_product(
    builder: Builder, operator: str, a: Operand, b: Operand, c: Operand | None, factors: Sequence[Operand | float]
) -> Operand:
    """`alpha * operator(a, b) + beta * c`, for the factors alpha and beta. With a beta of 0, `c` is not read."""
    (alpha, beta), dtype = factors, builder.dtype(a)
    if alpha == 1 and (c is None or beta == 0):
        return builder.call(operator, a, b)
    total = builder.call(operator, a, b, out_dtype=wider_type(dtype))
    total = total if alpha == 1 else builder.call("multiply", total, alpha)
    if c is not None and beta != 0:
        c = builder.widened(c)
        total = builder.call("add", total, c if beta == 1 else builder.call("multiply", c, beta))
    return builder.cast(total, dtype)


def adaptive_max_pool(builder: Builder, x: Operand, counts: Mapping[int, int]) -> Operand:
    """Brings each axis down to its count of windows. They overlap where that does not divide its size."""
    if whole := [axis for axis, count in counts.items() if count == 1]:
        x = builder.call("max", x, axis=whole, keepdims=True)
    for axis, count in ((builder.axis(x, axis), count) for axis, count in counts.items() if count != 1):
        shape, size = builder.shape(x), builder.static_size(x, axis)
        if size == 0:
            raise builder.invalid(f"Axis {axis} has no elements to pool.", "Give it one or more.")
        if count > 0 and size % count == 0:
            windows = builder.reshape(x, [*shape[:axis], count, size // count, *shape[axis + 1 :]])
            x = builder.call("max", windows, axis=axis + 1)
        elif 0 < count <= MAX_PARTS:
            parts = (builder.slice(x, axis, at * size // count, -(-(at + 1) * size // count)) for at in range(count))
            x = builder.join([builder.call("max", part, axis=axis, keepdims=True) for part in parts], axis)
        else:
            raise builder.refuse(f"an adaptive max pool to {count} places", f"Use a size from 1 to {MAX_PARTS}.")
    return x
