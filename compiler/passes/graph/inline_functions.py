from __future__ import annotations

from collections.abc import Callable
from functools import cache

from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.origin import fault, join_origins
from compiler.ops.calls import graph_call_sizes, substitute_type
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.graph.rewrite import Rewriter, map_graph_functions

MAX_BINDINGS = 50_000  # a few functions that each call the next twice would otherwise grow without bound


def first_graph_call(module: Module, *, primitive: bool) -> g.CallGraph | None:
    for function in g.graph_functions(module):
        for binding in function.bindings:
            call = binding.value
            if isinstance(call, g.CallGraph) and g.graph_function(module, call.function).is_primitive == primitive:
                return call
    return None


INLINED = Invariant(
    "inlined",
    lambda module: first_graph_call(module, primitive=False),
    "This calls another graph function, but the host program can call only loop functions.",
    "copied the body of that function into its caller.",
)


@compiler_pass("InlineFunctions", ensures=[INLINED])
def inline_functions(module: Module, context: Context) -> Module:
    """Replace each call of a graph function by that function's body.

    Later passes look at one function at a time, so a call is a wall that no fusion crosses. Each copy of the body also
    learns the caller's sizes: a helper written for any (a, b) becomes (3, 7) at one call and (7, 5) at the next, and
    gets loops with constant bounds. A function marked `Primitive` is a group that is meant to stay together, and stays.
    """
    return inline_calls(module, lambda caller, callee: caller.is_primitive or not callee.is_primitive)


def inline_calls(module: Module, wanted: Callable[[g.GraphFunction, g.GraphFunction], bool]) -> Module:
    """Inlines each call for which `wanted(caller, callee)` holds."""

    @cache
    def inlined(function: g.GraphFunction) -> g.GraphFunction:
        bindings: list[g.Binding] = []
        pending = list(reversed(function.bindings))
        while pending:
            binding = pending.pop()
            call = binding.value
            if isinstance(call, g.CallGraph) and wanted(function, callee := g.graph_function(module, call.function)):
                pending.extend(reversed(_copy_body(inlined(callee), call, binding.var)))
            else:
                bindings.append(binding)
            if len(bindings) + len(pending) > MAX_BINDINGS:
                message = f"With its calls inlined, `{function.name}` passes the limit of {MAX_BINDINGS:,} operations."
                raise fault(binding.origin, "limit-exceeded", message, "Use a smaller graph.")
        return function if tuple(bindings) == function.bindings else function.replace(bindings=tuple(bindings))

    return map_graph_functions(module, inlined)


def _copy_body(callee: g.GraphFunction, call: g.CallGraph, result: g.GraphVar) -> list[g.Binding]:
    """The callee's bindings in the caller's terms. They bind `result` to what it returns."""
    copy = Rewriter(graph_call_sizes(call, callee))
    copy.replacements.update(zip(callee.params, call.args, strict=True))
    for binding in callee.bindings:
        origin = join_origins([binding.origin, call.origin])
        var = g.GraphVar(binding.var.name, substitute_type(binding.var.type, copy.sizes), origin=origin)
        value = copy.value(binding.value)
        copy.replacements[binding.var] = var = result if binding.var is callee.result else var
        value = value.replace(origin=origin) if isinstance(value, g.GraphCall) else value
        copy.bindings.append(g.Binding(var, value, origin=origin))
    if (returned := copy.operand(callee.result)) is not result:
        copy.emit(result, returned)
    return copy.bindings
