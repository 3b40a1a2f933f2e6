"""The parameters of a kernel that TVM has split off: `A_ptr: T.handle("float32", "global")`, with no shape."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from compiler.frontends.tvmscript.buffers import BufferReader
from compiler.frontends.tvmscript.expressions import read_value
from compiler.frontends.tvmscript.operands import as_dtype
from compiler.frontends.tvmscript.scope import Scope
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction
from compiler.ir.visit import used_vars

_LENGTH = "_length"


def read_pointers(
    handles: list[ast.arg], body: list[ast.stmt], params: Mapping[str, Buffer | Var], scope: Scope
) -> tuple[dict[str, Buffer], list[Var]]:
    """A buffer for each handle that has an element type, and the parameters to add for lengths that are not known.

    Where the body declares a buffer over a handle, that buffer is the parameter, and its line is taken out of `body`.
    """
    buffers, lengths = {}, []
    for arg in handles:
        if not isinstance(arg.annotation, ast.Call) or not arg.annotation.args:
            continue
        origin, name, shape = scope.origin(arg), arg.arg, None
        dtype = as_dtype(read_value(arg.annotation.args[0], scope), origin).scalar
        if declaration := _plain_declaration(arg.arg, body, scope):
            stmt, seen = declaration
            if seen.dtype is dtype and (len(seen.shape) == 1 or used_vars(seen.shape) <= set(params.values())):
                body.remove(stmt)
                name, shape = seen.name, seen.shape
        if shape is None or not used_vars(shape) <= set(params.values()):
            lengths.append(Var(name + _LENGTH, dtype=INT64, origin=origin))
            shape = (lengths[-1],)
        buffer = buffers[arg.arg] = Buffer(name, shape, dtype, origin=origin)
        scope.define(arg.arg, build.pointer(buffer, origin))
        if name != arg.arg:
            scope.define(name, buffer)
    return buffers, lengths


def pointer_lengths(function: LoopFunction) -> dict[Var, Buffer]:
    """The parameters that `read_pointers` has added, each with its buffer. A caller does not write them."""
    return {
        size: param
        for param in function.params
        if isinstance(param, Buffer) and len(param.shape) == 1
        if isinstance(size := param.shape[0], Var) and size.name == param.name + _LENGTH and size in function.params
    }


def _plain_declaration(handle: str, body: list[ast.stmt], scope: Scope) -> tuple[ast.stmt, Buffer] | None:
    """The first line of the body that lays a row-major buffer over the handle, if its shape is known at the top."""
    for stmt in body:
        match stmt:
            case ast.Assign([ast.Name(name)], ast.Call() as call) if scope.path(call) in ("T.decl_buffer", "T.Buffer"):
                given = {each.arg: ast.unparse(each.value) for each in call.keywords}
                if given.get("data") == handle and given.get("elem_offset", "0") == "0" and "strides" not in given:
                    bare = ast.Call(call.func, call.args, [each for each in call.keywords if each.arg != "data"])
                    return stmt, BufferReader(name, scope, scope.origin(stmt)).read(ast.copy_location(bare, call))[0]
            case _:
                break
    return None
