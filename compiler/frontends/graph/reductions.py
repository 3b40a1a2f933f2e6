"""Reductions that none of our operators does alone."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.frontends.graph.builder import Builder, terms
from compiler.ir.dtype import BOOL, UINT8
from compiler.ir.graph import Operand
from compiler.ops.sizes import as_size


def reduced(builder: Builder, operator: str, x: Operand, axes: Sequence[int] | None, keepdims: bool) -> Operand:
    """None is every axis, and an empty list is none. The `max` of bools is "any", and their `min` is "all"."""
    if axes is not None and not axes:
        return x
    if builder.dtype(x).is_bool and operator in ("max", "min"):  # an empty minimum is 255, which is true
        return builder.cast(reduced(builder, operator, builder.cast(x, UINT8), axes, keepdims), BOOL)
    return builder.call(operator, x, axis=axes, keepdims=keepdims)


def log_sum_exp(builder: Builder, x: Operand, axes: Sequence[int] | None, keepdims: bool) -> Operand:
    """The largest element is taken out first, so that nothing overflows."""
    peak = reduced(builder, "max", x, axes, keepdims=True)
    shift = builder.call("where", builder.call("isfinite", peak), peak, 0)
    total = reduced(builder, "sum", builder.call("exp", builder.call("subtract", x, shift)), axes, keepdims)
    return builder.call("add", builder.call("log", total), builder.reshape(shift, builder.shape(total)))


def searched(builder: Builder, operator: str, x: Operand, axis: int, keepdims: bool, finds_last: bool) -> Operand:
    """`argmax` or `argmin`, which on their own find the first of equal elements."""
    if not finds_last:
        return builder.call(operator, x, axis=axis, keepdims=keepdims)
    from_the_end = builder.call(operator, builder.call("flip", x, axis=axis), axis=axis, keepdims=keepdims)
    last = builder.size_scalar(as_size(terms(builder.size(x, axis)) - 1, builder.origin))
    return builder.call("subtract", last, from_the_end)
