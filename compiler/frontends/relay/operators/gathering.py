"""Operators that pick elements by computed indices.

For an index outside its axis, even -1, TVM reads whatever lies there. So the reference reports one as a mistake.
"""

from __future__ import annotations

from compiler.frontends.graph.axes import triangle
from compiler.frontends.graph.broadcasting import common_shape, stretched
from compiler.frontends.relay.operators.converter import Relay, converts
from compiler.ir.build import int_value
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand, TupleType, items
from compiler.ir.origin import fault


@converts("adv_index")
def advanced_index(relay: Relay, tensors: Operand) -> Operand:
    """`x[indices]`, as in NumPy: there is a tensor of indices for each leading axis, and they broadcast."""
    if not isinstance(tensors.type, TupleType) or len(tensors.type.fields) < 2:
        raise fault(relay.origin, "syntax", "`adv_index` takes one tuple.", "Write `adv_index((%x, %indices))`.")
    x, *indices = items(tensors)
    for each in indices:
        if not relay.dtype(each).is_integer:
            raise relay.refuse(f"indices of type {relay.dtype(each)}", "Use integers.")
    shape = common_shape(relay, *indices)
    wide = (stretched(relay, relay.cast(each, INT64), shape) for each in indices)
    return relay.call("gather_nd", x, relay.stack((relay.broadcast(each, shape) for each in wide), -1), from_end=False)


@converts("gather")
def gather(relay: Relay, x: Operand, indices: Operand, *, axis: int) -> Operand:
    """But for `axis`, both have one shape."""
    relay.need_rank(indices, relay.rank(x))
    axis = relay.axis(x, axis)
    sizes = enumerate(zip(relay.shape(x), relay.shape(indices), strict=True))
    shape = [own if at != axis and None in (int_value(own), int_value(its)) else its for at, (own, its) in sizes]
    return relay.call("gather_elements", x, relay.match_cast(indices, shape), axis=axis, from_end=False)


@converts("gather_nd")
def gather_nd(
    relay: Relay, x: Operand, indices: Operand, *, batch_dims: int = 0, index_rank: int | None = None
) -> Operand:
    """The first axis of `indices` runs over the axes of `x`. `index_rank` repeats its size."""
    rows = relay.permute(indices, [*range(1, relay.rank(indices)), relay.axis(indices, 0)])
    return relay.call("gather_nd", x, rows, batch_dims=batch_dims, from_end=False)


@converts("trilu")
def trilu(relay: Relay, x: Operand, diagonal: Operand, *, upper: bool = True) -> Operand:
    return triangle(relay, x, diagonal, upper)
