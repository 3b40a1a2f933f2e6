"""Reads an `@R.function`: its signature and its statements. Every value is typed as it is read."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from compiler.frontends.tvmscript.expressions import quote, read_value
from compiler.frontends.tvmscript.loop_function import declared_sizes
from compiler.frontends.tvmscript.relax_constants import Constants
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_types import check_annotation, full_type, read_annotation
from compiler.frontends.tvmscript.relax_values import ValueReader
from compiler.frontends.tvmscript.scope import Scope, Value
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ir.expr import Var
from compiler.ir.module import Function
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.sizes import solve_sizes


def read_graph_function(definition: ast.FunctionDef, outer: Scope, constants: Constants) -> g.GraphFunction:
    scope = outer.function_scope(definition)
    body = _declare_sizes(definition.body, scope)
    params = _read_parameters(definition, scope)
    sizes = g.sizes_in(*(param.type for param in params))
    operands = Operands(solve_sizes([(size, build.index(0, size.origin)) for size in sizes]).keys())
    for param in params:
        operands.check_bound(g.sizes_in(param.type), param.origin)
    declared_result = read_annotation(definition.returns, scope) if definition.returns else None
    for param in params:
        is_its_size = isinstance(param.type, g.ScalarType) and scope.get(param.name) is (param.type.value or param)
        if not is_its_size:
            scope.define(param.name, param)

    reader = _BodyReader(ValueReader(operands, constants))
    result = reader.body(body, scope, definition)
    if definition.returns:
        check_annotation(definition.returns, declared_result, result.type, f"The result of `{definition.name}`", scope)
    return g.GraphFunction(
        definition.name,
        params,
        tuple(reader.values.bindings),
        result,
        return_origin=scope.origin(body[-1]),
        is_primitive=reader.is_primitive,
        unannotated=frozenset(reader.values.unannotated),
        origin=scope.origin(definition),
    )


def check_graph_entry(entry: Function) -> None:
    """Inputs are arrays and numbers by name, and outputs are arrays."""
    if not isinstance(entry, g.GraphFunction):
        return
    if not g.has_flat_signature(entry):
        construct = "a tuple, a shape or a computed size as a parameter of the entry function"
        raise unsupported(entry.origin, construct, 'Give each item its own parameter; a size is `R.Prim(value="n")`.')
    outputs = g.leaf_types(entry.result.type)
    if not outputs or not all(isinstance(output, g.TensorType) for output in outputs):
        raise unsupported(entry.origin, "an entry function that returns anything but tensors", "Return tensors only.")


def _declare_sizes(body: Sequence[ast.stmt], scope: Scope) -> list[ast.stmt]:
    """Lines such as `n = T.int64()` declare sizes that the signature above them uses. Returns the other lines."""
    others = []
    for node in body:
        sizes = declared_sizes(node, scope)
        for name in sizes:
            if not isinstance(scope.names.get(name), Var):
                scope.define(name, Var(name, dtype=INT64, origin=scope.origin(node)))
        if not sizes:
            others.append(node)
    for name, value in scope.names.items():
        if isinstance(value, Var) and value.dtype is not INT64:
            scope.names[name] = value.replace(dtype=INT64)
    return others


def _read_parameters(definition: ast.FunctionDef, scope: Scope) -> tuple[g.GraphVar, ...]:
    arguments = definition.args
    if arguments.vararg or arguments.kwarg or arguments.defaults:
        raise unsupported(scope.origin(definition), "optional or variadic parameters", "List each parameter plainly.")
    params: dict[str, g.GraphVar] = {}
    for arg in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
        origin = scope.origin(arg)
        if arg.annotation is None:
            fix = f'Write `{arg.arg}: R.Tensor((2, 3), "float32")`.'
            raise fault(origin, "syntax", f"The parameter `{arg.arg}` has no type.", fix)
        if arg.arg in params:
            raise fault(origin, "syntax", f"Two parameters are called `{arg.arg}`.", "Rename one of them.")
        declared = full_type(read_annotation(arg.annotation, scope), origin, arg.arg)
        if scope.path(arg.annotation) == "T.int64":  # such a parameter can be a size itself
            if not isinstance(scope.get(arg.arg), Var):
                scope.define(arg.arg, Var(arg.arg, dtype=INT64, origin=origin))
            declared = g.ScalarType(INT64, scope.get(arg.arg))
        params[arg.arg] = g.GraphVar(arg.arg, declared, origin=origin)
    return tuple(params.values())


class _BodyReader:
    def __init__(self, values: ValueReader) -> None:
        self.values = values
        self.is_primitive = False

    def body(self, nodes: Sequence[ast.stmt], scope: Scope, definition: ast.FunctionDef) -> g.Operand:
        last = nodes[-1] if nodes else None
        if not isinstance(last, ast.Return) or last.value is None:
            for node in nodes:
                self._statement(node, scope)
            message = f"`{definition.name}` does not end by returning a value."
            raise scope.fault(definition, "syntax", message, "End it with a line such as `return out`.")
        for node in nodes[:-1]:
            self._statement(node, scope)
        return self.values.operands.operand(self.values.value(last.value, scope, "gv"), scope.origin(last))

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        origin = scope.origin(node)
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Assign([ast.Name(name)], value):
                self._assign(name, self.values.value_or_call(value, scope, name), scope, origin)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                read = self.values.value_or_call(value, scope, name)
                read = read if isinstance(read, g.GraphCall) else self.values.operands.operand(read, origin)
                var = self.values.bind(name, read, origin)
                check_annotation(annotation, read_annotation(annotation, scope), var.type, f"`{name}`", scope)
                self.values.unannotated.discard(var)
                scope.define(name, var)
            case ast.Assign([ast.Tuple() | ast.List() as target], value):
                self._unpack(target, self.values.value(value, scope), scope, origin)
            case ast.AugAssign(ast.Name(name) as target, op, value):
                combined = ast.copy_location(ast.BinOp(target, op, value), node)
                self._assign(name, self.values.value_or_call(combined, scope), scope, origin)
            case ast.With([ast.withitem(context, None)], body) if scope.path(context) == "R.dataflow":
                self._dataflow(body, scope)
            case ast.Expr(ast.Call(args=[ast.Dict() as attributes]) as call) if scope.path(call) == "R.func_attr":
                self._attributes(attributes, scope)
            case ast.Expr(call) if scope.path(call) == "R.output":
                message = "`R.output` stands outside a dataflow block."
                raise fault(origin, "syntax", message, "Indent it under `with R.dataflow():`, or delete it.")
            case ast.Expr(value):
                self.values.value(value, scope)
            case ast.Return():
                message = "A Relax function returns one value, on its last line."
                raise fault(origin, "syntax", message, "Move `return` to the end, outside any `with` block.")
            case ast.If():
                raise unsupported(origin, "`if` in a Relax function", "Compute both sides, and choose with `R.where`.")
            case ast.FunctionDef(name):
                fix = f"Move it up into the class, and call it as `Module.{name}(...)`."
                raise unsupported(origin, f"a nested function (`{name}`)", fix)
            case _:
                raise unsupported(origin, f"`{quote(node)}` in a Relax function")

    def _assign(self, name: str, value: Value, scope: Scope, origin: Origin) -> None:
        """A name for a plain value, such as `cls = Module` or `shape = (2, 3)`, needs no binding."""
        if isinstance(value, tuple) and _holds_operand(value):
            value = self.values.operands.operand(value, origin)
        is_graph = isinstance(value, g.GraphCall | g.Operand)
        scope.define(name, self.values.bind(name, value, origin) if is_graph else value)

    def _unpack(self, target: ast.expr, value: Value, scope: Scope, origin: Origin) -> None:
        if isinstance(target, ast.Name):
            return self._assign(target.id, value, scope, origin)
        if isinstance(value, g.Operand) and isinstance(value.type, g.TupleType):
            value = tuple(g.items(value))
        if (
            not isinstance(target, ast.Tuple | ast.List)
            or not isinstance(value, tuple)
            or len(value) != len(target.elts)
        ):
            found = f"has {len(value)} items" if isinstance(value, tuple) else "is no tuple"
            message = f"`{quote(target)}` cannot unpack this value, which {found}."
            raise fault(origin, "shape-mismatch", message, "Give one name for each item.")
        for part, item in zip(target.elts, value, strict=True):
            self._unpack(part, item, scope, origin)

    def _dataflow(self, body: Sequence[ast.stmt], outer: Scope) -> None:
        scope = outer.child()
        for node in _declare_sizes(body, outer):
            match node:
                case ast.Expr(ast.Call(args=outputs) as call) if scope.path(call) == "R.output":
                    for output in outputs:
                        if not isinstance(output, ast.Name):
                            raise scope.fault(output, "syntax", "`R.output` lists names.", "Assign this to one first.")
                        outer.define(output.id, scope.lookup(output))
                case _:
                    self._statement(node, scope)
        for name, value in scope.names.items():
            if isinstance(value, g.GraphVar) and name not in outer:
                self.values.hidden.add(name)
            else:
                outer.define(name, value)

    def _attributes(self, node: ast.Dict, scope: Scope) -> None:
        """Most attributes, such as `num_input`, are hints that do not bear on the result."""
        for key, value in zip(node.keys, node.values, strict=True):
            name = key and read_value(key, scope)
            if name == "Codegen":
                fix = "Remove the attribute, and the function is compiled like any other."
                raise unsupported(scope.origin(node), "handing a function to an external compiler (`Codegen`)", fix)
            if name == "Primitive":
                self.is_primitive = bool(self.values.operands.plain(read_value(value, scope), scope.origin(value)))


def _holds_operand(value: Value) -> bool:
    return any(map(_holds_operand, value)) if isinstance(value, tuple) else isinstance(value, g.Operand)
