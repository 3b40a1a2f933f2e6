"""Drops the bindings that no output needs, which are mostly shape arithmetic that has done its work."""

from __future__ import annotations

from typing import TypeVar

from compiler.ir import graph as g

AnyBody = TypeVar("AnyBody", g.GraphFunction, g.Branch)


def pruned(body: AnyBody) -> AnyBody:
    needed, kept = set(g.variables_read(body.result)), []
    for binding in reversed(body.bindings):
        value = binding.value
        if binding.var in needed or isinstance(value, g.AssertOp):
            if isinstance(value, g.IfElse):
                value = value.replace(then=pruned(value.then), otherwise=pruned(value.otherwise))
            needed.update(g.variables_read(value))
            kept.append(binding.replace(value=value))
    return body.replace(bindings=tuple(reversed(kept)))


def constants_used(function: g.GraphFunction) -> set[str]:
    values = [*(each.value for each in g.all_bindings(function)), *(body.result for body in g.bodies(function))]
    return {constant.name for value in values for constant in g.constants_read(value)}
