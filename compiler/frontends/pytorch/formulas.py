"""The formulas of dynamic sizes in an export. They are Python text, which is parsed and never evaluated.

Sizes are SymPy's `Mul(Integer(3), Symbol('s77'))`, and guards are `L['x'].size()[0] % 2 == 0`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from functools import partial, reduce

from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, Var
from compiler.ir.origin import NOWHERE
from compiler.ops.sizes import tidy

_MAX_POWER = 8
_SPELLINGS: dict[type[e.Binary], str] = {  # as SymPy's classes, Python's functions and the nodes of `ast`
    e.Add: "Add",
    e.Sub: "Sub",
    e.Mul: "Mul Mult",
    e.FloorDiv: "FloorDiv CleanDiv",
    e.FloorMod: "Mod PythonMod",
    e.Max: "Max max",
    e.Min: "Min min",
    e.And: "And",
    e.Or: "Or",
    e.Equal: "Equality Eq",
    e.NotEqual: "Unequality NotEq",
    e.Less: "StrictLessThan Lt",
    e.LessEqual: "LessThan LtE",
    e.Greater: "StrictGreaterThan Gt",
    e.GreaterEqual: "GreaterThan GtE",
}
_OPERATIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    name: partial(build.binary, node) for node, names in _SPELLINGS.items() for name in names.split()
}


class Unreadable(Exception):
    """A formula that reads a tensor's data, or uses more than integer arithmetic."""


def symbols_in(text: str) -> list[str]:
    return [symbol for node in ast.walk(ast.parse(text, mode="eval")) if (symbol := _symbol(node))]


def _symbol(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
    return None


def _input_name(node: ast.expr) -> str:
    """Export calls the tensor `L['xs'][0]` `xs_0`."""
    match node:
        case ast.Subscript(ast.Name("L"), ast.Constant(str(name))):
            return name
        case ast.Subscript(whole, ast.Constant(key)):
            return f"{_input_name(whole)}_{key!s}"
    return ""


def read_formula(text: str, symbols: Mapping[str, Var], shapes: Mapping[str, list[int | Expr]]) -> int | Expr:
    """`shapes` are those of the inputs, by name."""

    def combine(name: str, *operands: ast.expr) -> Expr:
        if name not in _OPERATIONS:
            raise Unreadable
        return reduce(_OPERATIONS[name], map(read, operands))

    def read(node: ast.expr) -> Expr:
        match node:
            case ast.Call() if _symbol(node) in symbols:
                return symbols[str(_symbol(node))]
            case ast.Constant(int(value)) if INT64.holds(value):
                return build.const(value, INT64, NOWHERE)
            case ast.UnaryOp(ast.USub(), operand):
                return build.sub(0, read(operand))
            case ast.UnaryOp(ast.Not(), operand) | ast.Call(ast.Name("Not"), [operand]):
                return build.logical_not(read(operand))
            case ast.Call(ast.Name("Integer" | "Identity"), [operand]):
                return read(operand)
            case ast.Call(ast.Name("Pow" | "PowByNatural"), [base, exponent]):
                if 1 <= (count := build.int_value(read(exponent)) or 0) <= _MAX_POWER:
                    return reduce(build.mul, [read(base)] * count)
            case ast.Call(ast.Name(name), operands):
                return combine(name, *operands)
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return combine(type(operation).__name__, left, right)
            case ast.BoolOp(logic, operands):
                return combine(type(logic).__name__, *operands)
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(axis))) if (
                name := _input_name(tensor)
            ) in shapes:
                size = shapes[name][axis]
                return size if isinstance(size, Expr) else build.const(size, INT64, NOWHERE)
        raise Unreadable

    formula = tidy(read(ast.parse(text, mode="eval").body))
    return formula if (known := build.int_value(formula)) is None else known
