"""What a graph needs of its symbolic sizes, as far as its own lines show. Sizes that we make up should suit that.

A decoder's mask, for example, must be as long as its cache and its new tokens together, though its signature gives
each of the three a name of its own.
"""

from __future__ import annotations

from collections.abc import Iterator

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Expr, LessEqual
from compiler.ir.module import Module

_KEEP_ELEMENTS = ("reshape", "expand_dims", "squeeze", "broadcast_to", "permute_dims", "astype")

_Ends = dict[g.Operand, list[Expr | None]]  # the end of the range that a tensor counts through, or each column of it


def size_conditions(module: Module) -> list[Expr]:
    entry = module.functions[module.entry]
    return list(_conditions(entry)) if isinstance(entry, g.GraphFunction) else []


def _conditions(function: g.GraphFunction) -> Iterator[Expr]:
    ends: _Ends = {}
    for binding in function.bindings:
        match call := binding.value:
            case g.AssertOp((g.Scalar(condition),)):
                yield condition
            case g.MatchCast((tensor,)):
                yield from map(build.equal, g.sizes_in(tensor.type), g.sizes_in(binding.var.type))
            case g.CallOperator("arange") if call.attributes["step"] == 1 and isinstance(call.attributes["end"], Expr):
                ends[binding.var] = [call.attributes["end"]]
            case g.CallOperator(operator, (source,)) if operator in _KEEP_ELEMENTS and len(ends.get(source, [])) == 1:
                ends[binding.var] = ends[source]
            case g.CallOperator("concat" | "stack", (parts,)):
                ends[binding.var] = [ends.get(part, [None])[0] for part in g.items(parts)]
            case g.CallOperator("gather_nd", (data, indices)) if not call.attributes["batch_dims"]:
                for end, size in zip(ends.get(indices, []), g.sizes_in(data.type), strict=False):
                    if end is not None:
                        yield build.binary(LessEqual, end, size)
