from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

import numpy as np

from compiler.common.arrays import Array
from compiler.common.contents import release_mapped_pages
from compiler.common.diagnostic import DiagnosticError
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Buffer, Load, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Allocate, Stmt
from compiler.ir.visit import find, mentioned, written_buffers
from compiler.ir.writer import Names
from compiler.ops.rewrite import map_bodies, map_graph_functions, operands_in
from compiler.passes.base import Context, compiler_pass
from compiler.reference.budget import Skipped
from compiler.reference.evaluate import evaluate


@compiler_pass("PackConstants")
def pack_constants(module: Module, context: Context) -> Module:
    """Rearrange weights once, now, and not on every run.

    A register tile wants its operand in panels, so the schedule put a copying kernel in front of it. Where that operand
    is a constant, the copy comes out the same every time. The compiler runs it here and keeps the result as a new
    constant, and the kernel goes.
    """
    constants, names = dict(module.constants), Names(_names_in_use(module))
    for name, fixed in constant_parameters(module).items():
        for param in fixed_buffers(module.loop_function(name), fixed):
            function = module.loop_function(name)
            if (packing := _packing(function, param)) is None:
                continue
            stmt, packed = packing
            with suppress(Skipped, DiagnosticError):
                position = function.params.index(param)
                sources = {str(getattr(call.args[position], "name", "")) for call in _calls(module)[name]}
                arrays = {source: _run(stmt, param, packed, constants[source]) for source in sorted(sources)}
                renamed = {source: names.fresh(f"{source}_packed") for source in arrays}
                constants |= {renamed[source]: array for source, array in arrays.items()}
                module = _taking(module, _without(function, stmt, param, packed), position, renamed)
                context.remark(f"`{name}` takes `{packed.name}` ready made, in place of `{param.name}`.")
    if len(constants) == len(module.constants):
        return module
    used = {each.name for f in g.graph_functions(module) for each in operands_in(f) if isinstance(each, g.Constant)}
    return module.replace(constants={name: array for name, array in constants.items() if name in used})


def constant_parameters(module: Module) -> dict[str, frozenset[str]]:
    """For each loop function that graphs call, the parameters that are given a constant at every call."""
    found = {}
    for name, calls in _calls(module).items():
        columns = zip(module.loop_function(name).params, *(call.args for call in calls), strict=False)
        found[name] = frozenset(
            param.name for param, *args in columns if all(isinstance(arg, g.Constant) for arg in args)
        )
    return found


def fixed_buffers(function: LoopFunction, names: frozenset[str]) -> list[Buffer]:
    return [param for param in function.params if isinstance(param, Buffer) and param.name in names]


def _calls(module: Module) -> dict[str, list[g.CallLoops]]:
    calls: dict[str, list[g.CallLoops]] = defaultdict(list)
    for binding in g.module_bindings(module):
        if isinstance(binding.value, g.CallLoops):
            calls[binding.value.function].append(binding.value)
    return calls


def _names_in_use(module: Module) -> list[str]:
    return [*module.constants, *(param.name for function in g.graph_functions(module) for param in function.params)]


def _packing(function: LoopFunction, param: Buffer) -> tuple[Stmt, Buffer] | None:
    """The one statement that uses the parameter, if it only fills a temporary from it, and that temporary."""
    users = [stmt for stmt in function.body if param in mentioned(stmt)]
    written = written_buffers(tuple(users))
    if len(users) != 1 or len(written) != 1 or any(load.buffer is not param for load in find(users[0], Load)):
        return None
    (packed,), inner = written, {var for var in mentioned(users[0]) if isinstance(var, Var)}
    is_temporary = any(isinstance(stmt, Allocate) and stmt.buffer is packed for stmt in function.body)
    is_fixed = all(build.int_value(size) is not None for size in (*packed.shape, *param.shape))
    others = [stmt for stmt in function.body if stmt is not users[0]]
    if not (is_temporary and is_fixed and packed.scope == "global") or not inner.isdisjoint(
        (*function.params, *size_vars(function))
    ):
        return None
    return None if packed in written_buffers(tuple(others)) else (users[0], packed)


def _run(stmt: Stmt, param: Buffer, packed: Buffer, source: Array) -> Array:
    alone = LoopFunction("pack", (param, packed), (stmt,), origin=stmt.origin)
    result = np.asarray(evaluate(Module({"pack": alone}, "pack"), {param.name: source})[packed.name])
    release_mapped_pages()
    return result


def _without(function: LoopFunction, stmt: Stmt, param: Buffer, packed: Buffer) -> LoopFunction:
    body = (
        each
        for each in function.body
        if each is not stmt and not (isinstance(each, Allocate) and each.buffer is packed)
    )
    return function.replace(
        params=tuple(packed if each is param else each for each in function.params), body=tuple(body)
    )


def _taking(module: Module, function: LoopFunction, position: int, renamed: dict[str, str]) -> Module:
    """The module with the new function, and with its calls passing the packed constants."""
    param = function.params[position]
    assert isinstance(param, Buffer)

    def redirect(binding: g.Binding) -> g.Binding:
        call = binding.value
        if not isinstance(call, g.CallLoops) or call.function != function.name:
            return binding
        old = call.args[position]
        assert isinstance(old, g.Constant)
        new = g.Constant(renamed[old.name], g.TensorType(param.shape, param.dtype), origin=old.origin)
        return binding.replace(value=call.replace(args=(*call.args[:position], new, *call.args[position + 1 :])))

    module = module.map_loop_functions(lambda each: function if each.name == function.name else each)
    return map_graph_functions(module, lambda each: map_bodies(each, lambda body: map(redirect, body.bindings)))
