"""How host functions call one another: in which form the arguments go, and who is handed the device context."""

from __future__ import annotations

from functools import cache

from compiler.analysis.threads import has_threads
from compiler.common.side import Side
from compiler.ir.expr import Buffer, Expr, Pointer, Var
from compiler.ir.module import LoopFunction, Module, Target
from compiler.ir.signature import parameters
from compiler.ir.stmt import CallFunction, CallLibrary, CallType, Copy, LaunchKernel, Stmt
from compiler.ir.visit import map_statements, statements, substitute_all


def runs_on_device(function: LoopFunction) -> bool:
    """Whether it is device code through and through, so that a call of it is, or will become, a launch."""
    return function.target == Target(Side.DEVICE)


def with_call_type(module: Module, call_type: CallType) -> Module:
    """Makes every plain call of a host function a call of that type."""

    def convert(stmt: Stmt, caller: LoopFunction) -> Stmt:
        if not isinstance(stmt, CallFunction) or stmt.call_type != "unpacked":
            return stmt
        if runs_on_device(callee := module.loop_function(stmt.function)):
            return stmt
        pairs = list(zip(parameters(callee), stmt.args, strict=True))
        scalars = {param: arg for param, arg in pairs if isinstance(param, Var)}

        def described(param: Buffer | Var, arg: Expr) -> Expr:
            """A graph passes tensors as they are. A call written by hand may see a buffer in any shape."""
            if not isinstance(arg, Pointer) or not isinstance(param, Buffer):
                return arg
            return arg.replace(shape=arg.buffer.shape if caller.results else substitute_all(param.shape, scalars))

        return stmt.replace(args=tuple(described(*pair) for pair in pairs), call_type=call_type)

    if call_type == "unpacked":
        return module
    return module.map_bodies(lambda function: map_statements(function.body, lambda stmt: convert(stmt, function)))


def with_contexts(module: Module) -> Module:
    """Gives the context to each function that queues work on the device, and to the calls that lead to one."""

    @cache
    def context_of(name: str) -> Side | None:
        function = module.loop_function(name)
        if function.context or runs_on_device(function):
            return function.context
        will_launch = function.memory is Side.DEVICE and has_threads(function.body)
        return Side.DEVICE if will_launch or any(needs(stmt, function) for stmt in statements(function.body)) else None

    def needs(stmt: Stmt, function: LoopFunction) -> bool:
        match stmt:
            case Copy(Pointer(destination), Pointer(source)):
                return Side.DEVICE in map(function.memory_of, (destination, source))
            case CallFunction(name):
                return runs_on_device(module.loop_function(name)) or context_of(name) is not None
        return isinstance(stmt, LaunchKernel | CallLibrary)

    def pass_on(stmt: Stmt) -> Stmt:
        if isinstance(stmt, CallFunction) and (context := context_of(stmt.function)) != stmt.context:
            return stmt.replace(context=context)
        return stmt

    passing = module.map_bodies(lambda function: map_statements(function.body, pass_on))
    return passing.map_loop_functions(
        lambda each: each if each.context == context_of(each.name) else each.replace(context=context_of(each.name))
    )
