"""Vectors along one axis of a tensor, and what follows from each element's own place."""

from __future__ import annotations

from collections.abc import Collection

from compiler.frontends.graph.builder import Builder
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand


def along(builder: Builder, vector: Operand, axis: int, rank: int) -> Operand:
    """The vector, shaped to broadcast along one axis, counted from the front, of a tensor of this rank."""
    vector = builder.reshape(vector, [builder.product(builder.shape(vector))])
    return builder.call("expand_dims", vector, axis=range(1, rank - axis)) if axis < rank - 1 else vector


def positions(builder: Builder, x: Operand, axis: int) -> Operand:
    """Each element's own index along an axis."""
    counted = builder.call("arange", start=0, end=builder.size(x, axis), dtype=INT64)
    return along(builder, counted, builder.axis(x, axis), builder.rank(x))


def diagonals(builder: Builder, x: Operand) -> Operand:
    """Which diagonal of its matrix each element is on. Those above the main one count up from 1."""
    return builder.call("subtract", positions(builder, x, -1), positions(builder, x, -2))


def triangle(builder: Builder, x: Operand, diagonal: Operand, upper: bool) -> Operand:
    """Like `triu` and `tril`, for a diagonal that is known only when the program runs."""
    edge = builder.cast(diagonal, INT64)
    kept = builder.call("greater_equal" if upper else "less_equal", diagonals(builder, x), edge)
    return builder.call("where", kept, x, 0)


def squeezed(builder: Builder, x: Operand, axes: Collection[int]) -> Operand:
    """Where the size of one of the axes is symbolic, the program checks that it is 1."""
    dropped = sorted({builder.axis(x, axis) for axis in axes})
    ones = (1 if at in dropped and build.int_value(size) is None else size for at, size in enumerate(builder.shape(x)))
    return builder.call("squeeze", builder.match_cast(x, builder.sizes(ones)), axis=dropped) if dropped else x


def matrices_transposed(builder: Builder, x: Operand) -> Operand:
    rank = builder.rank(x)
    return builder.permute(x, [*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else x
