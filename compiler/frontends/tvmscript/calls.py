"""Calls and launches of other functions of the module."""

from __future__ import annotations

import ast

from compiler.analysis.polynomial import index_polynomial
from compiler.frontends.tvmscript.expressions import read_value
from compiler.frontends.tvmscript.operands import as_expr, as_integer, plain
from compiler.frontends.tvmscript.scope import Scope, ThisModule
from compiler.ir import build
from compiler.ir.expr import Buffer, Expr, Pointer, Var
from compiler.ir.module import LoopFunction
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.signature import size_vars
from compiler.ir.stmt import CallFunction, LaunchKernel
from compiler.ir.visit import substitute


def names_a_function(node: ast.expr, scope: Scope) -> bool:
    match node:
        case ast.Attribute(ast.Name(owner)):
            return isinstance(scope.get(owner), ThisModule)
    return False


def read_call(node: ast.Call, scope: Scope) -> CallFunction:
    callee = _callee(node.func, scope)
    return CallFunction(
        callee.name, _read_arguments(callee, node.args, scope, scope.origin(node)), origin=scope.origin(node)
    )


def read_launch(node: ast.Call, scope: Scope) -> LaunchKernel:
    origin = scope.origin(node)
    keywords = {each.arg: read_value(each.value, scope) for each in node.keywords}
    match keywords:
        case {"groups": tuple(groups), "group_size": tuple(items)} if node.args and 1 <= len(groups) == len(items) <= 3:
            kernel = _callee(node.args[0], scope)
            grid = (tuple(plain(as_integer(size, origin, "A size")) for size in sizes) for sizes in (groups, items))
            return LaunchKernel(
                kernel.name, _read_arguments(kernel, node.args[1:], scope, origin), *grid, origin=origin
            )
    fix = "Write `T.launch_kernel(Module.kernel, A, B, groups=(4,), group_size=(64,))`, with one to three axes."
    raise fault(origin, "syntax", "A launch needs a kernel and a grid.", fix)


def _callee(node: ast.expr, scope: Scope) -> LoopFunction:
    owner = read_value(node.value, scope) if isinstance(node, ast.Attribute) else None
    if not isinstance(node, ast.Attribute) or not isinstance(owner, ThisModule):
        raise scope.fault(node, "syntax", "A function of this module is needed here.", "Write `Module.name`.")
    callee = owner.function(node.attr, scope.origin(node))
    if not isinstance(callee, LoopFunction):
        raise unsupported(scope.origin(node), "calling a Relax function from a PrimFunc")
    return callee


def _read_arguments(callee: LoopFunction, nodes: list[ast.expr], scope: Scope, origin: Origin) -> tuple[Expr, ...]:
    if len(nodes) != len(callee.params):
        message = f"`{callee.name}` takes {len(callee.params)} argument(s), but gets {len(nodes)}."
        raise fault(origin, "syntax", message, f"Pass {', '.join(f'`{param.name}`' for param in callee.params)}.")
    if implicit := [size.name for size in size_vars(callee) if size not in callee.params]:
        fix = f"Make `{implicit[0]}` a parameter of `{callee.name}`, and pass it."
        raise unsupported(origin, "a call between PrimFuncs that leaves a symbolic size to the buffers' shapes", fix)
    args: dict[Buffer | Var, Expr] = {}
    for param, node in zip(callee.params, nodes, strict=True):
        value = read_value(node, scope)
        if isinstance(param, Var):
            args[param] = as_expr(value, scope.origin(node), param.dtype)
            continue
        buffer = value.buffer if isinstance(value, Pointer) else value
        if not isinstance(buffer, Buffer) or buffer.dtype is not param.dtype:
            message = f"`{callee.name}` needs a {param.dtype} buffer for `{param.name}`."
            raise scope.fault(node, "dtype-mismatch", message, "Pass a buffer of that type.")
        args[param] = build.pointer(buffer, scope.origin(node))
    for param, arg in args.items():
        if isinstance(param, Buffer) and isinstance(arg, Pointer):
            wanted = substitute(
                build.product(param.shape, origin), {k: v for k, v in args.items() if isinstance(k, Var)}
            )
            lacking = (index_polynomial(wanted) - index_polynomial(build.product(arg.buffer.shape, origin))).constant
            if lacking is not None and lacking > 0:
                message = f"`{arg.buffer.name}` has {lacking} fewer elements than `{param.name}` of `{callee.name}`."
                raise fault(arg.origin, "shape-mismatch", message, "Make the two shapes agree.")
    return tuple(args.values())
