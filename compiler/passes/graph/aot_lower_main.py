from __future__ import annotations

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module, Target
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Assert, CallFunction, Stmt
from compiler.ops.sizes import as_size, shape_text, volume
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.graph.fuse_tir import GROUPS_MERGED
from compiler.passes.graph.inline_functions import INLINED
from compiler.passes.graph.legalize_ops import LEGALIZED
from compiler.passes.graph.rewrite import only_calls
from compiler.passes.graph.storage import Storage

ONLY_LOOP_FUNCTIONS = Invariant(
    "only loop functions",
    lambda module: next(g.graph_functions(module), None),
    "This is still a graph function, and code is generated only for loop functions.",
    "turned the graph into a host function that allocates memory and calls the loop functions in order.",
)


@compiler_pass("AOTLowerMain", requires=[LEGALIZED, INLINED, GROUPS_MERGED], ensures=[ONLY_LOOP_FUNCTIONS])
def lower_main(module: Module, context: Context) -> Module:
    """Turn the graph into a host program: allocate, call, allocate, call.

    Many frameworks keep the graph, and walk it with an interpreter on every run. Ahead-of-time compilation does that
    walk once, now, and writes down the calls. Values become memory here: each tensor in between gets an allocation, a
    reshape becomes a view, and the constants and the outputs become parameters, which the caller allocates.

    A callee will get bare pointers, which carry no shapes. So each symbolic size that it used to read from its
    arguments' shapes becomes a parameter of its own.
    """
    entry = module.functions[module.entry]
    lowered = {each.name: _with_size_parameters(each) for each in module.loop_functions() if each is not entry}
    if isinstance(entry, g.GraphFunction):
        lowered[entry.name] = _host_program(only_calls(entry), module, lowered, context.target)
    functions = (lowered.get(name, function) for name, function in module.functions.items())
    return module.with_functions(function for function in functions if isinstance(function, LoopFunction))


def _with_size_parameters(function: LoopFunction) -> LoopFunction:
    implicit = tuple(size for size in size_vars(function) if size not in function.params)
    return function.replace(params=function.params + implicit) if implicit and function.params else function


def _host_program(
    entry: g.GraphFunction, module: Module, called: dict[str, LoopFunction], target: Target
) -> LoopFunction:
    storage = Storage(entry)
    body: list[Stmt] = [check for binding in entry.bindings if (check := _reshape_check(binding, storage))]
    for binding in entry.bindings:
        body += storage.declare(binding)
        if isinstance(call := binding.value, g.CallLoops):
            bound = storage.arguments(binding.var, call, module.loop_function(call.function))
            values = (bound[param] for param in called[call.function].params)
            args = tuple(build.pointer(each, call.origin) if isinstance(each, Buffer) else each for each in values)
            body.append(CallFunction(call.function, args, origin=call.origin))
    return LoopFunction(
        entry.name,
        (*storage.inputs, *storage.constants, *storage.outputs),
        tuple(body),
        target=target,
        is_scheduled=True,
        results=tuple(output.name for output in storage.outputs),
        origin=entry.origin,
    )


def _reshape_check(binding: g.Binding, storage: Storage) -> Assert | None:
    """Whether (n,) fits (n // 2, 2) is known only when `n` is. It is checked before anything is written."""
    if not isinstance(binding.value, g.CallOperator):
        return None
    old, new = g.sizes_in(binding.value.args[0].type), g.sizes_in(binding.var.type)
    if volume(old) == volume(new):
        return None
    condition = build.equal(*(storage.size(as_size(volume(shape), binding.origin)) for shape in (old, new)))
    return Assert(condition, f"cannot reshape {shape_text(old)} to {shape_text(new)}", origin=binding.origin)
