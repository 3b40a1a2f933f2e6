"""Operators that pick elements by computed indices.

For an index outside its axis, even -1, TVM reads whatever lies there. So the reference reports one as a mistake.
"""

from __future__ import annotations

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.broadcasting import common_shape, stretched
from compiler.frontends.relay.operators.converter import along, axis_of, converts, in_type, need_rank, permuted
from compiler.ir.build import int_value
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand, TupleType, items
from compiler.ir.origin import fault, unsupported


def _places(builder: Builder, x: Operand, axis: int) -> Operand:
    """Each element's own index along an axis."""
    counted = builder.call("arange", start=0, end=builder.shape(x)[axis], dtype=INT64)
    return along(builder, counted, axis, builder.rank(x))


@converts("adv_index")
def advanced_index(builder: Builder, tensors: Operand) -> Operand:
    """`x[indices]`, as in NumPy: there is a tensor of indices for each leading axis, and they broadcast."""
    if not isinstance(tensors.type, TupleType) or len(tensors.type.fields) < 2:
        raise fault(builder.origin, "syntax", "`adv_index` takes one tuple.", "Write `adv_index((%x, %indices))`.")
    x, *indices = items(tensors)
    for each in indices:
        if not builder.dtype(each).is_integer:
            raise unsupported(builder.origin, f"indices of type {builder.dtype(each)}", "Use integers.")
    shape = common_shape(builder, *indices)
    wide = (stretched(builder, in_type(builder, each, INT64), shape) for each in indices)
    rows = builder.tuple_of([builder.call("broadcast_to", each, shape=shape) for each in wide])
    return builder.call("gather_nd", x, builder.call("stack", rows, axis=-1), from_end=False)


@converts("gather")
def gather(builder: Builder, x: Operand, indices: Operand, *, axis: int) -> Operand:
    """But for `axis`, both have one shape."""
    need_rank(builder, indices, rank := builder.rank(x))
    axis = axis_of(builder, axis, rank)
    sizes = enumerate(zip(builder.shape(x), builder.shape(indices), strict=True))
    shape = [own if at != axis and None in (int_value(own), int_value(its)) else its for at, (own, its) in sizes]
    return builder.call("gather_elements", x, builder.match_cast(indices, shape), axis=axis, from_end=False)


@converts("gather_nd")
def gather_nd(
    builder: Builder, x: Operand, indices: Operand, *, batch_dims: int = 0, index_rank: int | None = None
) -> Operand:
    """The first axis of `indices` runs over the axes of `x`. `index_rank` repeats its size."""
    first = axis_of(builder, 0, builder.rank(indices))
    rows = permuted(builder, indices, [*range(1, builder.rank(indices)), first])
    return builder.call("gather_nd", x, rows, batch_dims=batch_dims, from_end=False)


@converts("trilu")
def triangle(builder: Builder, x: Operand, diagonal: Operand, *, upper: bool = True) -> Operand:
    rows, columns = (_places(builder, x, axis_of(builder, axis, builder.rank(x))) for axis in (-2, -1))
    edge = builder.call("add", rows, builder.call("astype", diagonal, dtype=INT64))
    return builder.call("where", builder.call("greater_equal" if upper else "less_equal", columns, edge), x, 0)
