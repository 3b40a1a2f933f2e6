"""Reads an `@R.function`: its signature and its statements. Every value is typed as it is read."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from typing import Any

from compiler.common.counts import counted
from compiler.frontends.closures import close_over
from compiler.frontends.graph.control import with_equal_shapes
from compiler.frontends.tvmscript.expressions import quote, read_value
from compiler.frontends.tvmscript.relax_casts import parameter_annotation
from compiler.frontends.tvmscript.relax_constants import RelaxConstants
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_types import annotated_devices, check_annotation, full_type, read_annotation
from compiler.frontends.tvmscript.relax_values import Closure, ValueReader
from compiler.frontends.tvmscript.scope import Scope, Value
from compiler.frontends.tvmscript.variables import declared_sizes
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Function
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.sizes import solve_sizes
from compiler.ir.writer import Names
from compiler.ops.control import check_state


def read_graph_function(
    definition: ast.FunctionDef, outer: Scope, constants: RelaxConstants, nested: NestedFunctions
) -> g.GraphFunction:
    return _read(definition, outer.function_scope(definition), constants, nested, ())


def _read(
    definition: ast.FunctionDef,
    scope: Scope,
    constants: RelaxConstants,
    nested: NestedFunctions,
    around: Collection[Var],
) -> g.GraphFunction:
    """`around` are the sizes that the enclosing function has bound."""
    body = declare_sizes(definition.body, scope, around)
    params = read_parameters(definition, scope)
    sizes = g.sizes_in(*(param.type for param in params))
    operands = Operands({*around, *solve_sizes([(size, build.index(0, size.origin)) for size in sizes], around)})
    for param in params:
        operands.check_bound(g.sizes_in(param.type), param.origin)
    for param in params:
        is_its_size = isinstance(param.type, g.ScalarType) and scope.get(param.name) is (param.type.value or param)
        if not is_its_size:
            scope.define(param.name, param)

    reader = _BodyReader(ValueReader(operands, constants, nested.known), nested)
    result = reader.body(body, scope, definition)
    if definition.returns:
        declared_result = read_annotation(definition.returns, _without_tensors(scope))
        check_annotation(definition.returns, declared_result, result.type, f"The result of `{definition.name}`", scope)
        devices = annotated_devices(declared_result, result.type)
        result = reader.values.hinted(result, devices, scope.origin(definition))
    return g.GraphFunction(
        definition.name,
        params,
        tuple(reader.values.bindings),
        result,
        return_origin=scope.origin(body[-1]),
        unannotated=frozenset(reader.values.unannotated),
        origin=scope.origin(definition),
        **reader.attributes,
    )


class NestedFunctions:
    """Functions that were defined inside others. They join the module, under names of their own."""

    def __init__(self, taken: Collection[str]) -> None:
        self.lifted: list[g.GraphFunction] = []
        self.known: dict[str, Function] = {}  # every function that some graph has called so far
        self._names = Names(taken)

    def lift(self, function: g.GraphFunction) -> Closure:
        closed, captured = close_over(function)
        closed = closed.replace(name=self._names.fresh(function.name))
        self.known[closed.name] = closed
        self.lifted.append(closed)
        return Closure(closed.name, captured)


def declare_sizes(body: Sequence[ast.stmt], scope: Scope, bound: Collection[Var]) -> list[ast.stmt]:
    """Lines such as `n = T.int64()` declare sizes that the signature above them uses. Returns the other lines."""
    others = []
    for node in body:
        sizes = declared_sizes(node, scope)
        for name in sizes:
            if not isinstance(scope.names.get(name), Expr) and scope.get(name) not in bound:
                scope.define(name, Var(name, dtype=INT64, origin=scope.origin(node)))
        if not sizes:
            others.append(node)
    for name, value in scope.names.items():
        if isinstance(value, Var) and value.dtype is not INT64:
            scope.names[name] = value.replace(dtype=INT64)
    return others


def read_parameters(definition: ast.FunctionDef, scope: Scope) -> tuple[g.GraphVar, ...]:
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
        declared = full_type(parameter_annotation(arg, definition, scope), origin, arg.arg)
        if scope.path(arg.annotation) == "T.int64":  # such a parameter can be a size itself
            if not isinstance(scope.get(arg.arg), Var):
                scope.define(arg.arg, Var(arg.arg, dtype=INT64, origin=origin))
            declared = g.ScalarType(INT64, scope.get(arg.arg))
        params[arg.arg] = g.GraphVar(arg.arg, declared, origin=origin)
    return tuple(params.values())


class _BodyReader:
    def __init__(self, values: ValueReader, nested: NestedFunctions) -> None:
        self.values, self.nested = values, nested
        self.attributes: dict[str, Any] = {}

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
            case ast.Assign([ast.Name(name)], ast.Call(args=[count]) as call) if scope.path(call) == "R.read_size":
                self._read_size(name, count, scope, origin)
            case ast.Assign([ast.Name(name)], value):
                self._assign(name, self.values.value_or_call(value, scope, name), scope, origin)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                read = self.values.annotated_value(value, annotation, scope, name)
                read = read if isinstance(read, g.GraphCall) else self.values.operands.operand(read, origin)
                scope.define(name, self._annotated(self.values.bind(name, read, origin), [annotation], scope))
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
                self._if(node, scope)
            case ast.While():
                self._while(node, scope)
            case ast.FunctionDef(name) if "R.function" in map(scope.path, node.decorator_list):
                bound = self.values.operands.bound
                scope.define(
                    name, self.nested.lift(_read(node, scope.child(), self.values.constants, self.nested, bound))
                )
            case _:
                raise unsupported(origin, f"`{quote(node)}` in a Relax function")

    def _annotated(self, var: g.GraphVar, nodes: Sequence[ast.expr], scope: Scope) -> g.GraphVar:
        for node in nodes:
            annotation = read_annotation(node, scope)
            check_annotation(node, annotation, var.type, f"`{var.name}`", scope)
            self.values.unannotated.discard(var)
            var = self.values.pin(var, annotated_devices(annotation, var.type))
        return var

    def _if(self, node: ast.If, scope: Scope) -> None:
        origin, suites = scope.origin(node), (node.body, node.orelse)
        names = {bound_last(suite) for suite in suites}
        if len(names) > 1 or (name := names.pop()) is None:
            message = "In Relax an `if` gives a value: it needs an `else`, and both must end by assigning one name."
            raise fault(origin, "syntax", message, "End each branch with `y = ...`, and return `y` after the `if`.")
        condition = self.values.operands.operand(self.values.value(node.test, scope), origin)
        choice = g.IfElse(
            condition, self._branch(node.body, name, scope), self._branch(node.orelse, name, scope), origin=origin
        )
        with self.values.building(origin):
            equalised = with_equal_shapes(self.values.builder, choice)
        annotations = [suite[-1].annotation for suite in suites if isinstance(suite[-1], ast.AnnAssign)]
        chosen = self.values.bind(name, equalised, origin)
        scope.define(name, self._annotated(chosen, annotations if equalised is choice else [], scope))

    def _while(self, node: ast.While, scope: Scope) -> None:
        origin, name, values = scope.origin(node), bound_last(node.body), self.values
        if name is None or node.orelse or ast.unparse(node.test) != f"{name}[0]" or name not in scope:
            message = "A `while` in a graph tests the first item of a tuple, and ends by assigning that tuple anew."
            fix = "Write `state = (condition, x)`, then `while state[0]:`, and end its body with `state = (...)`."
            raise fault(origin, "syntax", message, fix)
        for target in (each for line in node.body for each in ast.walk(line) if isinstance(each, ast.Name)):
            if isinstance(target.ctx, ast.Store) and target.id != name and isinstance(scope.get(target.id), g.Operand):
                message = f"Only `{name}` is carried from one iteration to the next, so `{target.id}` cannot change."
                raise scope.fault(target, "syntax", message, f"Make it an item of `{name}`, or use a new name here.")
        initial = first = values.operands.operand(scope.get(name), origin)
        check_state(initial, origin)
        if values.bindings and (last := values.bindings[-1]).var is first and isinstance(last.value, g.Tuple):
            initial = last.value  # the line before is a part of the loop
            values.bindings.pop()
        inner = scope.child()
        inner.define(name, state := g.GraphVar(name, first.type, origin=origin))
        loop = g.WhileLoop(initial, state, self._branch(node.body, name, inner), origin=origin)
        scope.define(name, values.pin(values.bind(name, loop, origin), g.devices_of(first.type)))

    def _read_size(self, name: str, count: ast.expr, scope: Scope, origin: Origin) -> None:
        operands, size = self.values.operands, Var(name, dtype=INT64, origin=origin)
        source = operands.operand(self.values.value(count, scope), origin)
        self.values.bind(name, g.ReadSize((source,), size, origin=origin), origin)
        operands.bound.add(size)
        scope.define(name, size)

    def _branch(self, body: Sequence[ast.stmt], name: str, outer: Scope) -> g.Branch:
        scope, values, origin = outer.child(), self.values, outer.origin(body[-1])
        around, values.bindings, bound = values.bindings, [], set(values.operands.bound)
        *others, last = declare_sizes(body, scope, values.operands.bound)
        for node in others:
            self._statement(node, scope)
        if isinstance(last, ast.Assign | ast.AnnAssign) and last.value:
            if isinstance(last, ast.AnnAssign):
                values.annotations[scope.origin(last.value)] = last.annotation, scope
            result = values.value(last.value, scope, name)
        else:
            self._statement(last, scope)
            result = scope.get(name)
        result = values.operands.operand(result, origin)
        inside, values.bindings, values.operands.bound = values.bindings, around, bound
        return g.Branch(tuple(inside), result, origin, origin=origin)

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
            found = f"has {counted(len(value), 'item')}" if isinstance(value, tuple) else "is no tuple"
            message = f"`{quote(target)}` cannot unpack this value, which {found}."
            raise fault(origin, "shape-mismatch", message, "Give one name for each item.")
        for part, item in zip(target.elts, value, strict=True):
            self._unpack(part, item, scope, origin)

    def _dataflow(self, body: Sequence[ast.stmt], outer: Scope) -> None:
        scope = outer.child()
        for node in declare_sizes(body, outer, self.values.operands.bound):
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
            if name in ("Codegen", "Composite", "Primitive"):
                given = self.values.operands.plain(read_value(value, scope), scope.origin(value))
                self.attributes |= {"is_primitive": bool(given)} if name == "Primitive" else {name.lower(): str(given)}


def _without_tensors(scope: Scope) -> Scope:
    """For the result's annotation. It is read last, since a cast may bind its sizes, yet it stands above the body."""
    above = scope.parent.child() if scope.parent else scope.child()
    above.names |= {name: value for name, value in scope.names.items() if not isinstance(value, g.Operand)}
    return above


def bound_last(suite: Sequence[ast.stmt]) -> str | None:
    match suite:
        case [*_, ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name))]:
            return name
        case [*_, ast.If(body=body)]:
            return bound_last(body)
    return None


def _holds_operand(value: Value) -> bool:
    return any(map(_holds_operand, value)) if isinstance(value, tuple) else isinstance(value, g.Operand)
