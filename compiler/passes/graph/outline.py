"""Moves bindings into a function of their own: the opposite of inlining."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ir.expr import Var
from compiler.ir.origin import join_origins
from compiler.ops.calls import substitute_type
from compiler.ops.rewrite import GraphRewriter, NewFunctions, identity


def outline(members: Sequence[g.Binding], sizes: list[Var], new: NewFunctions, name: str, **marks: Any) -> g.Binding:
    """Adds a function that returns the last member's value, and returns the binding that calls it.

    `sizes` are the caller's symbolic sizes, and `marks` are fields of the new function.
    """
    origin = join_origins(member.origin for member in members)
    own_sizes = {size: size.replace() for size in sizes}
    inside = GraphRewriter(own_sizes)
    params: dict[Hashable, g.GraphVar] = {}
    args: list[g.Operand] = []

    def own_type(outer: g.GraphType) -> g.GraphType:
        """Groups for a library are made before devices are planned, and go wherever their calls are put."""
        inner = substitute_type(outer, own_sizes)
        return inner if marks.get("is_primitive") else g.placed(inner, repeat(None))

    def parameter(operand: g.Operand) -> g.Operand:
        if isinstance(operand, g.Tuple):
            return operand.replace(fields=tuple(map(parameter, operand.fields)))
        if isinstance(operand.type, g.ScalarType) and operand.type.value:
            operand = g.Scalar(operand.type.value, origin=operand.origin)
        if isinstance(operand, g.Scalar | g.Number) or operand in inside.replacements:
            return inside.operand(operand)
        if identity(operand) not in params:
            args.append(operand)
            params[identity(operand)] = g.GraphVar(g.name_of(operand), own_type(operand.type), origin=origin)
        return params[identity(operand)]

    for member in members:
        assert isinstance(member.value, g.GraphCall)
        call = inside.value(member.value).replace(args=tuple(map(parameter, member.value.args)))
        var = member.var.replace(type=own_type(member.var.type))
        inside.replacements[member.var] = inside.emit(var, call)

    shown = g.sizes_in(*(param.type for param in params.values()))
    needed = g.variables_in([*shown, *(size for binding in inside.bindings for size in g.sizes_used(binding))])
    for size, own in own_sizes.items():
        if own in needed and own not in shown:
            args.append(g.Scalar(size, origin=origin))
            params[own] = g.GraphVar(own.name, g.ScalarType(INT64, own), origin=origin)

    body = tuple(inside.bindings)
    function = g.GraphFunction(name, tuple(params.values()), body, var, var.origin, origin=origin, **marks)
    return g.Binding(members[-1].var, g.CallGraph(new.add(function), tuple(args), origin=origin), origin=origin)
