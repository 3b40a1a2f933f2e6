"""Reads the expressions of a Relax function. A call inside another gets a binding of its own, ahead of it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from compiler.frontends.tvmscript.calls import names_a_function
from compiler.frontends.tvmscript.expressions import apply_operator, call_with, quote, read_value
from compiler.frontends.tvmscript.relax_constants import Constants
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_types import full_type, read_annotation
from compiler.frontends.tvmscript.scope import Scope, Value, suggestion
from compiler.ir import graph as g
from compiler.ir.module import Function, Module
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.stmt import CallFunction, LaunchKernel
from compiler.ir.visit import statements
from compiler.job.diagnostic import DiagnosticError
from compiler.ops.attributes import make_call
from compiler.ops.calls import type_of
from compiler.ops.operator import REQUIRED
from compiler.ops.table import OPERATORS

MAX_TUPLE_LEAVES = 4096

_INFIX: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_FIXES = {
    "R.match_cast": 'Name the sizes in the parameter\'s type instead: `R.Tensor(("n", "m"), "float32")`.',
    "R.to_vdevice": "Remove it: `--target` picks one device for the whole graph.",
    "R.hint_on_device": "Remove it: `--target` picks one device for the whole graph.",
}


class ValueReader:
    """A value is an operand, a size expression, a plain Python constant, or a Python tuple of values."""

    def __init__(self, operands: Operands, constants: Constants) -> None:
        self.operands = operands
        self.constants = constants
        self.bindings: list[g.Binding] = []
        self.unannotated: set[g.GraphVar] = set()
        self.hidden: set[str] = set()  # names that a finished dataflow block kept to itself
        self._callees: dict[str, Function] = {}

    def bind(self, name: str, value: g.GraphCall | g.Operand, origin: Origin) -> g.GraphVar:
        var = g.GraphVar(name, type_of(value, Module(self._callees, "")), origin=origin)
        if len(g.leaf_types(var.type)) > MAX_TUPLE_LEAVES:
            message = f"A tuple is limited to {MAX_TUPLE_LEAVES:,} values, nested ones included."
            raise fault(origin, "limit-exceeded", message, "Use fewer, larger tensors.")
        self.bindings.append(g.Binding(var, value, origin=origin))
        if not isinstance(value, g.CallLoops):
            self.unannotated.add(var)
        return var

    def value(self, node: ast.expr, scope: Scope, hint: str = "lv") -> Value:
        value = self.value_or_call(node, scope)
        return self.bind(hint, value, value.origin) if isinstance(value, g.GraphCall) else value

    def value_or_call(self, node: ast.expr, scope: Scope, name: str = "const") -> Value:
        origin = scope.origin(node)
        match node:
            case ast.Name(hidden) if hidden in self.hidden and hidden not in scope:
                message = f"`{hidden}` is not visible outside its dataflow block."
                raise fault(origin, "undefined-name", message, f"Add it to the block's `R.output({hidden})`.")
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(self.value(part, scope) for part in parts)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                sides = [self.value(left, scope), self.value(right, scope)]
                if not any(map(_is_tensor, sides)):
                    first, second = (self.operands.plain(side, origin) for side in sides)
                    return apply_operator(op, first, second, origin)
                if type(op) not in _INFIX:
                    raise unsupported(origin, f"the Python operator `{type(op).__name__}` on tensors")
                return self._operator(_INFIX[type(op)], sides, {}, origin)
            case ast.UnaryOp(ast.USub(), operand) if _is_tensor(value := self.value(operand, scope)):
                return self._operator("negative", [value], {}, origin)
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Call() if scope.path(node) == "R.const":
                return self.constants.read(node, scope, name)
            case ast.Call():
                return self._call(node, scope)
        return read_value(node, scope)

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        origin = scope.origin(node)
        match node.value:
            case ast.Attribute(attr="constants") if names_a_function(node.value, scope):
                return self.constants.named(read_value(node.slice, scope), origin)
            case ast.Subscript(ast.Name("metadata")):
                fix = "Make the tensor a parameter of the function, or write its data with `R.const([...])`."
                raise unsupported(origin, "constants that are kept in TVM's `metadata` table", fix)
        whole = self.value(node.value, scope)
        if isinstance(whole, g.Operand) and isinstance(whole.type, g.TupleType):
            whole = tuple(g.items(whole))
        if not isinstance(whole, tuple):
            message = f"`{quote(node.value)}` is not a tuple, so it has no items."
            raise fault(origin, "syntax", message, "To take part of a tensor, use `R.strided_slice` or `R.take`.")
        index = read_value(node.slice, scope)
        if type(index) is not int or not -len(whole) <= index < len(whole):
            message = f"`{quote(node.value)}` has {len(whole)} items, and `{quote(node.slice)}` is not one of them."
            raise fault(origin, "shape-mismatch", message, f"Use a number from 0 to {len(whole) - 1}.")
        return whole[index].replace(origin=origin) if isinstance(whole[index], g.Item) else whole[index]

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        path, origin = scope.path(node) or "", scope.origin(node)
        if path == "R.call_tir":
            return self._call_loops(node, scope)
        if names_a_function(node.func, scope):
            callee = self._callee(node.func, scope)
            if not isinstance(callee, g.GraphFunction) or node.keywords:
                construct = "keyword arguments here" if node.keywords else "calling a PrimFunc directly from a graph"
                raise unsupported(origin, construct, "Pass arguments in order, and call a PrimFunc with `R.call_tir`.")
            args = tuple(self.operands.operand(self.value(arg, scope), origin) for arg in node.args)
            return g.CallGraph(callee.name, args, origin=origin)
        if not path and isinstance(node.func, ast.Attribute) and node.func.attr == "astype":
            path, node = "R.astype", ast.Call(node.func, [node.func.value, *node.args], node.keywords)
        if not path.startswith("R."):
            return read_value(node, scope)
        name = path.removeprefix("R.").removeprefix("op.")
        helper = self.operands.helpers(origin).get(name)
        if helper is None and name not in OPERATORS:
            raise _unknown_operator(f"R.{name}", origin)
        values = [self.value(arg, scope) for arg in node.args]
        keywords = {str(each.arg): self.value(each.value, scope) for each in node.keywords}
        if helper:
            return call_with(helper, node, scope, values, keywords)
        return self._operator(name, values, keywords, origin)

    def _operator(self, name: str, values: Sequence[Value], keywords: dict[str, Value], origin: Origin) -> Value:
        declared = OPERATORS[name]
        unnamed = [parameter.name for parameter in declared.parameters if parameter.name not in keywords]
        usage = f"Write `R.{name}({', '.join(parameter.name for parameter in declared.parameters)})`."
        if len(values) > len(unnamed):
            raise fault(origin, "syntax", f"`R.{name}` is given too many arguments.", usage)
        given = keywords | dict(zip(unnamed, values, strict=False))
        inputs = []
        for parameter in declared.inputs:
            if (value := given.pop(parameter.name, None)) is not None:
                inputs.append(value)
            elif parameter.default is REQUIRED:
                raise fault(origin, "syntax", f"`R.{name}` needs a tensor for `{parameter.name}`.", usage)
        plain = {key: self.operands.plain(value, origin) for key, value in given.items()}
        call = make_call(declared, (), plain, origin)
        return call.replace(args=self.operands.tensors(inputs, call.attributes.get("dtype"), origin))

    def _call_loops(self, node: ast.Call, scope: Scope) -> g.CallLoops:
        origin = scope.origin(node)

        def call_tir(gvar: ast.expr, args: ast.expr, out_sinfo: ast.expr, tir_vars: ast.expr | None = None) -> Value:
            callee = self._callee(gvar, scope)
            if isinstance(callee, g.GraphFunction):
                message = f"`{callee.name}` is a Relax function, and `R.call_tir` calls PrimFuncs."
                raise fault(origin, "syntax", message, f"Call it directly: `{quote(gvar)}(...)`.")
            given = self.operands.operand(self.value(args, scope), origin)
            inputs = g.items(given) if isinstance(given.type, g.TupleType) else [given]
            result = full_type(read_annotation(out_sinfo, scope), scope.origin(out_sinfo))
            fields = result.fields if isinstance(result, g.TupleType) else (result,)
            if not fields or not all(isinstance(field, g.TensorType) for field in fields):
                raise scope.fault(out_sinfo, "syntax", "`R.call_tir` gives tensors.", "Give a type, or a list of them.")
            self.operands.check_bound(g.sizes_in(result), origin)
            sizes = self.operands.scalars(self.value(tir_vars, scope), origin) if tir_vars else ()
            # As in TVM, a list of one type gives a tensor.
            return g.CallLoops(
                callee.name, tuple(inputs), fields[0] if len(fields) == 1 else result, sizes, origin=origin
            )

        keywords = {"out_sinfo" if each.arg == "out_ty" else str(each.arg): each.value for each in node.keywords}
        call: g.CallLoops = call_with(call_tir, node, scope, list(node.args), keywords)
        return call

    def _callee(self, node: ast.expr, scope: Scope) -> Function:
        if not isinstance(node, ast.Attribute) or not names_a_function(node, scope):
            raise scope.fault(node, "syntax", "A function of this module is needed here.", "Write `Module.name`.")
        module, wanted = read_value(node.value, scope), [node.attr]
        while wanted:  # a call is checked against all that its callee calls in turn
            if (name := wanted.pop()) not in self._callees:
                callee = self._callees[name] = module.function(name, scope.origin(node))
                wanted += [
                    stmt.function for stmt in statements(callee) if isinstance(stmt, CallFunction | LaunchKernel)
                ]
        return self._callees[node.attr]


def _is_tensor(value: Value) -> bool:
    return isinstance(value, g.Operand) and not isinstance(value.type, g.ScalarType)


def _unknown_operator(path: str, origin: Origin) -> DiagnosticError:
    """A near miss of a name that we know is a slip. Any other may well be one of TVM's operators."""
    known = [f"R.{name}" for name in OPERATORS]
    moved = next((name for name in known if name.rpartition(".")[2] == path.rpartition(".")[2]), None)
    if fix := f"Did you mean `{moved}`?" if moved else suggestion(path, known, cutoff=0.9):
        return fault(origin, "undefined-name", f"Relax has no `{path}`.", fix)
    fix = "Write it as a `@T.prim_func` and call that with `R.call_tir`, or build it from other operators."
    return unsupported(origin, f"`{path}`", _FIXES.get(path, fix))
