from __future__ import annotations

from collections.abc import Callable
from functools import cache

from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ir.origin import join_origins, require_within
from compiler.ops.calls import graph_call_sizes, substitute_type
from compiler.ops.rewrite import GraphCopier, map_bodies, map_graph_functions
from compiler.passes.base import Context, Invariant, compiler_pass


def first_graph_call(module: Module, *, primitive: bool) -> g.CallGraph | None:
    calls = (binding.value for binding in g.module_bindings(module) if isinstance(binding.value, g.CallGraph))
    return next((call for call in calls if g.graph_function(module, call.function).is_group == primitive), None)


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
    gets loops with constant bounds. A function marked `Primitive`, `Composite` or `Codegen` is a group that is meant
    to stay together, and stays.
    """
    for function in g.graph_functions(module):
        if function.is_group and not _is_one_step(function, module):
            context.remark(f"`{function.name}` cannot stay together: it chooses, checks or moves between devices.")

    def wanted(caller: g.GraphFunction, callee: g.GraphFunction) -> bool:
        is_pattern_of_region = bool(caller.codegen and callee.composite)
        return not callee.is_group or not _is_one_step(callee, module) or (caller.is_group and not is_pattern_of_region)

    return inline_calls(module, wanted)


def _is_one_step(function: g.GraphFunction, module: Module) -> bool:
    """Whether it could be a single kernel or library call."""
    for value in (binding.value for binding in function.bindings):
        if isinstance(value, g.HostStep | g.Place | g.MatchCast):
            return False
        if isinstance(value, g.CallGraph) and not _is_one_step(g.graph_function(module, value.function), module):
            return False
    return True


def inline_calls(module: Module, wanted: Callable[[g.GraphFunction, g.GraphFunction], bool]) -> Module:
    """Inlines each call for which `wanted(caller, callee)` holds."""

    @cache
    def inlined(function: g.GraphFunction) -> g.GraphFunction:
        def expanded(body: g.Body) -> list[g.Binding]:
            bindings: list[g.Binding] = []
            pending = list(reversed(body.bindings))
            while pending:
                binding = pending.pop()
                call = binding.value
                if isinstance(call, g.CallGraph) and wanted(
                    function, callee := g.graph_function(module, call.function)
                ):
                    pending.extend(reversed(_Copier(call, inlined(callee), binding.var).run()))
                else:
                    bindings.append(binding)
                # A few functions that each call the next twice would otherwise grow without bound.
                subject = f"With its calls inlined, the operations of `{function.name}` number at least"
                count = len(bindings) + len(pending)
                require_within(binding.origin, "unrolled_size", subject, count, "Use a smaller graph")
            return bindings

        return map_bodies(function, expanded)

    return map_graph_functions(module, inlined)


class _Copier(GraphCopier):
    """Writes the callee's bindings in the caller's terms. They bind `var` to what it returns."""

    def __init__(self, call: g.CallGraph, callee: g.GraphFunction, var: g.GraphVar) -> None:
        super().__init__(callee, graph_call_sizes(call, callee))
        self.call, self.callee, self.var = call, callee, var

    def run(self) -> list[g.Binding]:
        for param, arg in zip(self.callee.params, self.call.args, strict=True):
            self.replacements[param] = self._where(arg, param)
        for binding in self.callee.bindings:
            self.visit(binding)
        if (returned := self.operand(self.callee.result)) is not self.var:
            self.emit(self.var, self._where(returned, self.var))
        return self.bindings

    def visit(self, binding: g.Binding) -> None:
        origin = join_origins([binding.origin, self.call.origin])
        var = g.GraphVar(binding.var.name, substitute_type(binding.var.type, self.sizes), origin=origin)
        if binding.var is self.callee.result and g.devices_of(var.type) == g.devices_of(self.var.type):
            var = self.var
        value = self.value(binding.value)
        self.replacements[binding.var] = var
        value = value.replace(origin=origin) if isinstance(value, g.GraphCall) else value
        self.bindings.append(g.Binding(var, value, origin=origin))

    def _where(self, operand: g.Operand, declared: g.GraphVar) -> g.Operand:
        """A device in the signature that is about to vanish lives on as a hint."""
        devices = iter(g.devices_of(declared.type))

        def hinted(leaf: g.Operand) -> g.Operand:
            if (device := next(devices)) is None or [device] == g.devices_of(leaf.type):
                return leaf
            var = g.GraphVar(declared.name, g.placed(leaf.type, iter([device])), origin=declared.origin)
            return self.emit(var, g.Place("hint_on_device", (leaf,), device, origin=declared.origin))

        return g.map_leaves(operand, hinted) if any(g.devices_of(declared.type)) else operand
