from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import repeat

from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.equal import function_key
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import join_origins
from compiler.ir.stmt import Stmt
from compiler.libraries.patterns import Match, cover
from compiler.ops.calls import graph_call_sizes, substitute_type
from compiler.ops.loops import Tensor
from compiler.ops.rewrite import GraphRewriter, map_graph_functions, only_calls, operands_in, reachable
from compiler.passes.base import Context, compiler_pass
from compiler.passes.graph.storage import Storage, borrowed_outputs
from compiler.passes.placement.libraries import usable_library
from compiler.passes.placement.plan_devices import DEVICES_PLANNED, plan_devices
from compiler.passes.placement.reading import runs_on
from compiler.schedule.state import with_distinct_block_names


@compiler_pass("RunCodegen", requires=[DEVICES_PLANNED])
def run_codegen(module: Module, context: Context) -> Module:
    """Have each region call its library, and take back the regions that no library can run.

    A region becomes a loop function that calls the library with `T.call_library`. The library works on our buffers and
    puts its kernels on our queue, so nothing is copied and nobody waits. What the routine cannot do, such as
    broadcasting a bias, is written as loops, which become a kernel like any others.

    A region is still an ordinary graph, so there is always a way back. If its library is absent, if it was placed on
    the CPU, or if its body is not what the library computes, it is inlined and we compile it ourselves.
    """
    marked = {each.name for each in g.graph_functions(module) if each.codegen or each.composite}
    if not marked:
        return module
    generated = _Generated(module, context)

    def resolve(function: g.GraphFunction) -> g.GraphFunction:
        if function.name not in marked:
            return _Resolver(module, generated, None).body(function)
        if function.name != module.entry:
            return function
        if function.codegen:
            usable_library(function.codegen, function.origin, context)
        resolved = _Resolver(module, generated, function.codegen).body(function)
        return resolved.replace(codegen=None, composite=None, is_primitive=False)

    resolved = map_graph_functions(module, resolve)
    written = {function.name: function for function in generated.functions.values()}
    resolved = resolved.with_functions(written.get(name, each) for name, each in resolved.functions.items())
    kept = reachable(resolved, ({*module.functions} - marked) | {module.entry})
    resolved = resolved.with_functions(each for each in resolved.functions.values() if each.name in kept)
    inside = (operand for name in marked for operand in operands_in(g.graph_function(module, name)))
    if any(isinstance(each, g.Constant) for each in inside) and "PlanDevices" not in context.options.disable_pass:
        return plan_devices.run(resolved, context)  # a constant that a region hid may now be read on both devices
    return resolved


class _Resolver(GraphRewriter):
    """Replaces each call of a region or a composite: by a call of generated code if possible, or else by its body."""

    def __init__(self, module: Module, generated: _Generated | None, library: str | None) -> None:
        super().__init__()
        self.module, self.generated, self.library = module, generated, library

    def visit(self, binding: g.Binding) -> None:
        call = binding.value
        callee = g.graph_function(self.module, call.function) if isinstance(call, g.CallGraph) else None
        if callee is None or not (callee.codegen or callee.composite):
            return self.keep(binding)
        call, device, library = self.value(call), runs_on(binding), callee.codegen or self.library
        assert isinstance(call, g.CallGraph)
        if self.generated and library and (made := self.generated.call(binding.replace(value=call), callee, library)):
            self.emit(binding.var, made)
        else:
            self._inline(binding.var, call, _flattened(callee, self.module), device)

    def _inline(self, result: g.GraphVar, call: g.CallGraph, callee: g.GraphFunction, device: Side | None) -> None:
        """Devices are planned already, so every copied line goes where the call was."""
        inside = GraphRewriter(graph_call_sizes(call, callee))
        inside.replacements.update(zip(callee.params, call.args, strict=True))
        for binding in callee.bindings:
            origin = join_origins([binding.origin, call.origin])
            placed = g.placed(substitute_type(binding.var.type, inside.sizes), repeat(device))
            var = result if binding.var is callee.result else g.GraphVar(binding.var.name, placed, origin=origin)
            value = inside.value(binding.value).replace(origin=origin)
            value = value.replace(result=var.type) if isinstance(value, g.CallLoops) else value
            inside.replacements[binding.var] = self.emit(var, value)
        self.replacements[result] = inside.operand(callee.result)


def _flattened(region: g.GraphFunction, module: Module) -> g.GraphFunction:
    """The region's operators, with the composites around them gone."""
    return only_calls(_Resolver(module, None, None).body(region))


class _Generated:
    """The loop functions that call libraries. Regions that come out alike share one."""

    def __init__(self, module: Module, context: Context) -> None:
        self.module, self.context = module, context
        self.functions: dict[Hashable, LoopFunction] = {}

    def call(self, binding: g.Binding, region: g.GraphFunction, name: str) -> g.CallLoops | None:
        call, context = binding.value, self.context
        assert isinstance(call, g.CallGraph)
        if not (library := usable_library(name, region.origin, context)):
            return None
        if runs_on(binding) is Side.HOST:
            text = f"`{binding.var.name}` is computed on the CPU, where `{name}` does not run."
            context.remark(text, binding.origin, declined=True)
            return None
        flat = _flattened(region, self.module)
        matches = cover(flat, library.patterns)
        if isinstance(matches, str) or not _has_plain_signature(flat):
            why = (
                matches if isinstance(matches, str) else "it must take plain tensors and sizes, and return new tensors"
            )
            text = f"`{region.name}` is not given to `{name}`, and is inlined: {why}."
            context.remark(text, region.origin, declined=True)
            return None
        function = _loop_function(flat, matches)
        name = self.functions.setdefault(function_key(function), function).name
        constants = {each.name: each for each in operands_in(flat) if isinstance(each, g.Constant)}
        return g.CallLoops(name, (*call.args, *constants.values()), binding.var.type, origin=call.origin)


def _has_plain_signature(region: g.GraphFunction) -> bool:
    result = region.result.type
    results = result.fields if isinstance(result, g.TupleType) and len(result.fields) > 1 else [result]
    are_tensors = all(isinstance(each, g.TensorType) for each in results)
    return are_tensors and g.has_flat_signature(region) and not borrowed_outputs(region)


def _loop_function(region: g.GraphFunction, matches: Sequence[Match]) -> LoopFunction:
    storage = Storage(region)

    def tensor(name: str, operand: g.Operand) -> Tensor:
        if isinstance(operand, g.Number):
            return Tensor(Buffer(name, (), operand.type.dtype, origin=operand.origin), name, operand.value)
        buffer = storage.value(operand)
        assert isinstance(buffer, Buffer)
        return Tensor(buffer, name)

    # Storage would take an operator's binding for a view, so each is shown as the call that it becomes.
    calls = [match.root.replace(value=g.CallGraph(match.pattern.name, (), origin=region.origin)) for match in matches]
    body: list[Stmt] = [stmt for call in calls for stmt in storage.declare(call)]
    for match in matches:
        inputs = {name: tensor(name, operand) for name, operand in match.inputs.items()}
        origin = join_origins(member.origin for member in match.members)
        body += match.pattern.generate(inputs, tensor("result", match.root.var).buffer, origin)
    params = (*storage.inputs, *storage.constants, *storage.outputs)
    return with_distinct_block_names(LoopFunction(region.name, params, tuple(body), origin=region.origin))
