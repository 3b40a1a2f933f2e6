"""Makes a nested graph function stand alone, so that the IR needs no closures."""

from __future__ import annotations

from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ops.rewrite import GraphCopier


def close_over(function: g.GraphFunction) -> tuple[g.GraphFunction, tuple[g.Operand, ...]]:
    """The function with a last parameter for each tensor and size that it read from around it, and those operands."""
    own = {*function.params, *(binding.var for binding in function.bindings)}
    values = (*(binding.value for binding in function.bindings), function.result)
    tensors = list(dict.fromkeys(var for value in values for var in g.variables_read(value) if var not in own))
    shown = g.sizes_in(*(var.type for var in (*function.params, *tensors)))
    needed = g.variables_in([*shown, *(size for each in g.all_bindings(function) for size in g.sizes_used(each))])
    needed = [size for size in needed if size not in g.sizes_read(function)]
    sizes = [size for size in needed if size not in shown]

    copier = GraphCopier(function, {size: size.replace() for size in needed})
    params = [copier.renew(var) for var in (*function.params, *tensors)]
    params += [g.GraphVar(size.name, g.ScalarType(INT64, copier.size(size)), origin=size.origin) for size in sizes]
    closed = copier.body(function)
    unannotated = frozenset(new for old, new in copier.replacements.items() if old in function.unannotated)
    captured: tuple[g.Operand, ...] = (*tensors, *(g.Scalar(size, origin=function.origin) for size in sizes))
    return closed.replace(params=tuple(params), unannotated=unannotated), captured
