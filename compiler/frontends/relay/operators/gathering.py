"""Operators that pick elements by computed indices. An index outside its axis wraps round, as -1 does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.converter import along, axis_of, converts, need_rank, static_size
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand, TupleType, items
from compiler.ir.origin import fault, unsupported


def _indexed(builder: Builder, x: Operand, indices: Sequence[Operand]) -> Operand:
    """`x[indices]`, as in NumPy: the leading axes are merged, and one `take` picks from them."""
    if not 0 < len(indices) <= builder.rank(x):
        message = f"A tensor of rank {builder.rank(x)} cannot take {len(indices)} indices."
        raise fault(builder.origin, "shape-mismatch", message, "Give one index for each leading axis.")
    sizes, flat = [static_size(builder, x, axis) for axis in range(len(indices))], None
    for size, index in zip(sizes, indices, strict=True):
        if not builder.dtype(index).is_integer:
            raise unsupported(builder.origin, f"indices of type {builder.dtype(index)}", "Use integers.")
        place = builder.call("floor_mod", builder.call("astype", index, dtype=INT64), size)
        flat = place if flat is None else builder.call("add", builder.call("multiply", flat, size), place)
    assert flat is not None
    rows = builder.call("reshape", x, shape=[math.prod(sizes), *builder.shape(x)[len(sizes) :]])
    return builder.call("take", rows, flat, axis=0, mode="clip")


def _places(builder: Builder, x: Operand, axis: int) -> Operand:
    """Each element's own index along an axis."""
    counted = builder.call("arange", start=0, end=builder.shape(x)[axis], dtype=INT64)
    return along(builder, counted, axis, builder.rank(x))


@converts("adv_index")
def advanced_index(builder: Builder, tensors: Operand) -> Operand:
    if not isinstance(tensors.type, TupleType) or not tensors.type.fields:
        raise fault(builder.origin, "syntax", "`adv_index` takes one tuple.", "Write `adv_index((%x, %indices))`.")
    x, *indices = items(tensors)
    return _indexed(builder, x, indices)


@converts("gather")
def gather(builder: Builder, x: Operand, indices: Operand, *, axis: int) -> Operand:
    need_rank(builder, indices, rank := builder.rank(x))
    axis = axis_of(builder, axis, rank)
    return _indexed(builder, x, [indices if at == axis else _places(builder, indices, at) for at in range(rank)])


@converts("gather_nd")
def gather_nd(
    builder: Builder, x: Operand, indices: Operand, *, batch_dims: int = 0, index_rank: int | None = None
) -> Operand:
    """The first axis of `indices` runs over the axes of `x`."""
    if batch_dims:
        raise unsupported(builder.origin, "`gather_nd` with `batch_dims`", "Gather from each batch on its own.")
    count = min(static_size(builder, indices, axis_of(builder, 0, builder.rank(indices))), builder.rank(x) + 1)
    rows = [builder.call("take", indices, builder.number(row, INT64), axis=0) for row in range(count)]
    return _indexed(builder, x, rows)


@converts("trilu")
def triangle(builder: Builder, x: Operand, diagonal: Operand, *, upper: bool = True) -> Operand:
    rows, columns = (_places(builder, x, axis_of(builder, axis, builder.rank(x))) for axis in (-2, -1))
    edge = builder.call("add", rows, builder.call("astype", diagonal, dtype=INT64))
    return builder.call("where", builder.call("greater_equal" if upper else "less_equal", columns, edge), x, 0)
