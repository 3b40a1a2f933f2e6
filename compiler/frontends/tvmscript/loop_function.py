"""Reads a `@T.prim_func`: its parameters, symbolic sizes and attributes."""

from __future__ import annotations

import ast
from typing import Any

from compiler.frontends.tvmscript.buffers import BufferReader
from compiler.frontends.tvmscript.calls import read_context
from compiler.frontends.tvmscript.collectives import settle_lowered_reductions
from compiler.frontends.tvmscript.expressions import call_with, quote, read_value
from compiler.frontends.tvmscript.forward import declare_in_order
from compiler.frontends.tvmscript.jumps import remove_jumps
from compiler.frontends.tvmscript.layouts import settle_element_types
from compiler.frontends.tvmscript.operands import as_dtype
from compiler.frontends.tvmscript.pointers import read_pointers
from compiler.frontends.tvmscript.returns import returned_type, returning_last
from compiler.frontends.tvmscript.scope import Scope, Value
from compiler.frontends.tvmscript.statements import BodyReader
from compiler.frontends.tvmscript.variables import declared_sizes
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer, IntConst, Var
from compiler.ir.module import CallingConvention, LoopFunction, Target
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.sizes import solve_sizes
from compiler.ir.target import target_kind
from compiler.ir.visit import declared, statements, used_vars

_PYTHON_TYPES = {"int": "int32", "float": "float32", "bool": "bool"}


def read_loop_function(definition: ast.FunctionDef, outer: Scope) -> LoopFunction:
    scope, origin = outer.function_scope(definition), outer.origin(definition)
    remove_jumps(definition, scope)
    declare_in_order(definition, scope)
    arguments = [*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs]
    handles = {arg.arg for arg in arguments if arg.annotation and scope.path(arg.annotation) == "T.handle"}
    fields: dict[str, Any] = {}
    matches: dict[str, ast.Assign] = {}
    body: list[ast.stmt] = []
    for node in definition.body:
        match node:
            case _ if sizes := declared_sizes(node, scope):
                for name, dtype in sizes.items():
                    scope.define(name, Var(name, dtype=dtype, origin=scope.origin(node)))
            case ast.Expr(ast.Call(args=[ast.Dict() as attributes]) as call) if scope.path(call) == "T.func_attr":
                fields |= _read_attributes(attributes, scope)
                origin = Origin(origin.spans + scope.origin(node).spans)
            case ast.Assign([ast.Name()], ast.Call(args=[ast.Name(handle), *_]) as call) if (
                scope.path(call) == "T.match_buffer" and handle in handles and handle not in matches
            ):
                matches[handle] = node
            case ast.Assign([ast.Name(name)], ast.Constant() as constant) if len(matches) < len(handles):
                scope.define(name, read_value(constant, scope))  # a shape further down may need it
                body.append(node)
            case _:
                body.append(node)

    params: dict[str, Buffer | Var] = {}
    for arg in sorted(arguments, key=lambda arg: _is_buffer(arg, scope)):  # scalars first: they may be sizes
        if arg.arg not in handles:
            params[arg.arg] = _read_parameter(arg, scope)
    for handle, node in matches.items():
        assert isinstance(node.targets[0], ast.Name) and isinstance(node.value, ast.Call)
        matched = BufferReader(node.targets[0].id, scope, scope.origin(node))
        params[handle] = matched.parameter(matched.read(node.value, skip=1)[0])
    pointers, sizes_added = read_pointers([arg for arg in arguments if arg.arg not in params], body, params, scope)
    params |= pointers
    for arg in arguments:
        if arg.arg not in params:
            fix = f"Add `A = T.match_buffer({arg.arg}, shape, dtype)`."
            raise unsupported(scope.origin(arg), f"a handle (`{arg.arg}`) that no `T.match_buffer` gives a shape", fix)

    fields["returns"] = returned_type(definition, scope)
    reader = BodyReader(definition, fields["returns"])
    scalars = [param for param in params.values() if isinstance(param, Var)]
    moved = [stmt for var in scalars for stmt in reader.assignments.settle(var.name, var, scope, var.origin, body)]
    ordered = (*(params[arg.arg] for arg in arguments), *sizes_added)
    function = LoopFunction(
        definition.name,
        ordered,
        settle_lowered_reductions(settle_element_types((*moved, *reader.suite(body, scope)))),
        origin=origin,
        **fields,
    )
    _check_names(function)
    return function.replace(body=returning_last(function.body, origin)) if function.returns else function


def _is_buffer(arg: ast.arg, scope: Scope) -> bool:
    head = arg.annotation.value if isinstance(arg.annotation, ast.Subscript) else arg.annotation
    return head is not None and scope.path(head) == "T.Buffer"


def _read_parameter(arg: ast.arg, scope: Scope) -> Buffer | Var:
    origin, annotation = scope.origin(arg), arg.annotation
    reader = BufferReader(arg.arg, scope, origin)
    if _is_buffer(arg, scope) and isinstance(annotation, ast.Call):
        return reader.parameter(reader.read(annotation)[0])
    if _is_buffer(arg, scope) and isinstance(annotation, ast.Subscript):
        parts = read_value(annotation.slice, scope)
        typed = isinstance(parts, tuple) and len(parts) == 2 and isinstance(parts[1], str | DType)
        call = ast.copy_location(ast.Call(annotation.value, [], []), annotation)
        buffer: Buffer = call_with(reader.describe, call, scope, list(parts) if typed else [parts], {})[0]
        return reader.parameter(buffer)
    path = (scope.path(annotation) if annotation else None) or ""
    name = _PYTHON_TYPES.get(path) or (path[2:] if path.startswith("T.") and path[2:].islower() else None)
    if name is None:
        found = f"the type `{quote(annotation)}`" if annotation else "no type"
        fix = f'Write `{arg.arg}: T.Buffer((4, 4), "float32")`, `{arg.arg}: T.handle` or `{arg.arg}: T.int32`.'
        raise fault(origin, "syntax", f"The parameter `{arg.arg}` has {found}.", fix)
    dtype = as_dtype(name, origin)
    if dtype.lanes > 1:
        raise unsupported(origin, "vector parameters", "Pass a buffer.")
    scope.define(arg.arg, var := Var(arg.arg, dtype=dtype, origin=origin))
    return var


def _read_attributes(node: ast.Dict, scope: Scope) -> dict[str, Any]:
    """The attributes that bear on the result, as fields of the function. The others are hints."""
    fields: dict[str, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        name, origin = str(key and read_value(key, scope)).rpartition(".")[2], scope.origin(value)
        if name == "target":
            fields["target"] = _read_target(value, scope)
        elif name in ("is_host_func", "is_scheduled"):
            fields[name.removesuffix("_func")] = bool(_constant(read_value(value, scope)))
        elif name == "calling_conv":
            number = _constant(read_value(value, scope))
            if number not in list(CallingConvention):
                fix = "Use 0 (an ordinary function), 1 (a packed host function) or 2 (a kernel)."
                raise fault(origin, "calling-convention", f"`{quote(value)}` is no calling convention.", fix)
            fields["convention"] = CallingConvention(number)
        elif name == "device":
            fields["device"] = target_kind(str(read_value(value, scope)), origin)
        elif name == "device_context":
            fields["context"] = read_context(value, scope)
        elif name in ("results", "result_shapes") and isinstance(names := read_value(value, scope), tuple):
            fields[name] = tuple(map(str, names))
    return fields


def _constant(value: Value) -> Value:
    return value.value if isinstance(value, IntConst) else value


def _read_target(node: ast.expr, scope: Scope) -> Target:
    """`T.target("opencl", host="llvm")`, or the dictionary that TVM prints. Only the kinds matter."""
    origin = scope.origin(node)
    parts = [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else [node]
    own, host, *_ = [*(read_value(part, scope) for part in parts), None, None]
    if isinstance(own, dict):
        host = host or own.get("host")
        own = own.get("kind")
    if isinstance(host, dict):
        host = host.get("kind")
    return Target(target_kind(str(own), origin), target_kind(str(host), origin) if host else None)


def _check_names(function: LoopFunction) -> None:
    names = [param.name for param in function.params]
    for position, param in enumerate(function.params):
        if param.name in names[:position]:
            raise fault(param.origin, "syntax", f"Two parameters are called `{param.name}`.", "Rename one of them.")
    sizes = tuple(size for param in function.params if isinstance(param, Buffer) for size in param.shape)
    known = {param for param in function.params if isinstance(param, Var)}
    known |= solve_sizes([(size, build.index(0, size.origin)) for size in sizes], known).keys()
    unbound = (used_vars(sizes) | used_vars(function.body)) - known
    unbound = unbound.difference(*(declared(stmt) for stmt in statements(function.body)))
    if unbound:
        var = min(unbound, key=lambda each: each.name)
        message = f"Nothing gives `{var.name}` a value: it is no parameter, and no parameter's shape determines it."
        fix = f"Use it as a size of a buffer parameter, or add the parameter `{var.name}: T.{var.dtype}`."
        raise fault(var.origin, "undefined-name", message, fix)
