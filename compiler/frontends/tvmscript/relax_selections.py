"""Relax's operators whose results' sizes depend on data. Each is read as the steps that count, read and fill."""

from __future__ import annotations

from collections.abc import Callable

from compiler.frontends.graph import selections
from compiler.frontends.graph.builder import terms
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_sizes import KnownSizes
from compiler.frontends.tvmscript.scope import Value
from compiler.ir.origin import Origin


def selecting_calls(builder: KnownSizes, operands: Operands, origin: Origin) -> dict[str, Callable[..., Value]]:
    """By name, without `R.`."""

    def tensor_to_shape(expr: Value) -> Value:
        sizes = builder.shape_from(operands.operand(expr, origin), origin)
        return tuple(builder.formula(terms(size)) for size in sizes)

    def nonzero(x: Value, size: Value = None) -> Value:
        tensor = operands.operand(x, origin)
        if size is None:
            return selections.nonzero(builder, tensor)
        return builder.call("nonzero", tensor, size=operands.plain(size, origin))

    def unique(
        x: Value,
        sorted: Value = True,
        return_index: Value = False,
        return_inverse: Value = False,
        return_counts: Value = False,
        axis: Value = None,
    ) -> Value:
        tensor, along = operands.operand(x, origin), operands.plain(axis, origin)
        if along is None:
            tensor, along = selections.flattened(builder, tensor), 0
        if type(along) is not int:
            raise builder.invalid("The `axis` of `R.unique` must be an integer.", "Give it one, or leave it out.")
        found = selections.unique(builder, tensor, along, is_sorted=bool(operands.plain(sorted, origin)))
        wanted = (True, return_index, return_inverse, return_counts)
        return builder.one_or_tuple(
            [each for each, flag in zip(found, wanted, strict=True) if operands.plain(flag, origin)]
        )

    return {"tensor_to_shape": tensor_to_shape, "nonzero": nonzero, "unique": unique}
