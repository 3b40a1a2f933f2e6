"""What a loop function takes and what it writes, at any stage."""

from __future__ import annotations

from functools import lru_cache

from compiler.ir.expr import Buffer, Pointer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.stmt import (
    Atomic,
    CallFunction,
    CallLibrary,
    Copy,
    LaunchKernel,
    Store,
    UnpackBuffer,
    UnpackScalar,
    View,
    Window,
)
from compiler.ir.visit import Tree, find, statements


def parameters(function: LoopFunction) -> tuple[Buffer | Var, ...]:
    """The parameters in order, also of a packed function, which unpacks them itself."""
    if function.params:
        return function.params
    unpacked: dict[int, Buffer | Var] = {
        stmt.index: stmt.buffer if isinstance(stmt, UnpackBuffer) else stmt.var
        for stmt in function.body
        if isinstance(stmt, UnpackBuffer | UnpackScalar)
    }
    return tuple(unpacked[index] for index in sorted(unpacked))


@lru_cache(maxsize=16)
def size_vars(function: LoopFunction) -> tuple[Var, ...]:
    """The variables in the parameters' shapes, in order of appearance."""
    shapes = tuple(size for param in parameters(function) if isinstance(param, Buffer) for size in param.shape)
    return tuple(dict.fromkeys(find(shapes, Var)))


def with_size_parameters(function: LoopFunction) -> LoopFunction:
    """Bare pointers carry no shapes, so each symbolic size becomes a parameter of its own, after the others."""
    implicit = tuple(size for size in size_vars(function) if size not in function.params)
    return function.replace(params=function.params + implicit) if implicit and function.params else function


def storage_roots(tree: Tree) -> dict[Buffer, Buffer]:
    """For each view and window declared in the tree, the buffer whose memory it is."""
    roots: dict[Buffer, Buffer] = {}
    for stmt in statements(tree):
        if isinstance(stmt, View | Window):
            roots[stmt.buffer] = roots.get(stmt.base, stmt.base)
    return roots


def written_parameters(module: Module, function: LoopFunction) -> list[Buffer]:
    """The buffer parameters that the function, or anything that it calls, may store to."""
    written: set[Buffer] = set()
    for stmt in statements(function.body):
        if isinstance(stmt, Store | Atomic):
            written.add(stmt.buffer)
        elif isinstance(stmt, Copy) and isinstance(stmt.destination, Pointer):
            written.add(stmt.destination.buffer)
        elif isinstance(stmt, CallLibrary):
            written.update(each.buffer for position in stmt.written for each in find(stmt.args[position], Pointer))
        elif isinstance(stmt, CallFunction | LaunchKernel):
            callee = module.loop_function(stmt.function)
            changed = written_parameters(module, callee)
            passed = zip(parameters(callee), stmt.args, strict=True)
            written.update(arg.buffer for param, arg in passed if isinstance(arg, Pointer) and param in changed)
    roots = storage_roots(function.body)
    written = {roots.get(buffer, buffer) for buffer in written}
    return [param for param in parameters(function) if isinstance(param, Buffer) and param in written]


def output_keys(module: Module, function: LoopFunction) -> dict[str, str]:
    """For each parameter that is an output, by name, its key among the outputs."""
    if function.results is not None:
        return {name: str(position) for position, name in enumerate(function.results)}
    return {buffer.name: buffer.name for buffer in written_parameters(module, function)}


def shape_holders(function: LoopFunction) -> dict[str, str]:
    """For each output whose shape depends on data, by name, the parameter that the function stores that shape in."""
    pairs = zip(function.results or (), function.result_shapes, strict=False)
    return {name: holder for name, holder in pairs if holder}
