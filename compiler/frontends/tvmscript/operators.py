"""Python's operators. Arithmetic on bare literals follows Python, as it does in TVM."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from compiler.frontends.tvmscript.builtins import invert, logical_not
from compiler.frontends.tvmscript.operands import apply_binary, apply_intrinsic, as_expr, is_number, meet
from compiler.frontends.tvmscript.scope import Value
from compiler.ir import expr as e
from compiler.ir.origin import Origin, fault, unsupported

# Each one's node in the IR, and what it does to two numbers.
PYTHON_OPERATORS: dict[type[ast.AST], tuple[type[e.Binary], Callable[[Any, Any], Any]]] = {
    ast.Add: (e.Add, operator.add),
    ast.Sub: (e.Sub, operator.sub),
    ast.Mult: (e.Mul, operator.mul),
    ast.Div: (e.Div, operator.truediv),
    ast.FloorDiv: (e.FloorDiv, operator.floordiv),
    ast.Mod: (e.FloorMod, operator.mod),
    ast.BitAnd: (e.BitAnd, operator.and_),
    ast.BitOr: (e.BitOr, operator.or_),
    ast.BitXor: (e.BitXor, operator.xor),
    ast.LShift: (e.ShiftLeft, lambda a, b: a << min(b, 1024)),
    ast.RShift: (e.ShiftRight, operator.rshift),
    ast.And: (e.And, lambda a, b: a and b),
    ast.Or: (e.Or, lambda a, b: a or b),
    ast.Eq: (e.Equal, operator.eq),
    ast.NotEq: (e.NotEqual, operator.ne),
    ast.Lt: (e.Less, operator.lt),
    ast.LtE: (e.LessEqual, operator.le),
    ast.Gt: (e.Greater, operator.gt),
    ast.GtE: (e.GreaterEqual, operator.ge),
}


def apply_operator(op: ast.AST, left: Value, right: Value, origin: Origin) -> Value:
    if not isinstance(op, ast.Pow) and type(op) not in PYTHON_OPERATORS:
        raise unsupported(origin, f"the Python operator `{type(op).__name__}`")
    if is_number(left) and is_number(right):
        return _fold(_power if isinstance(op, ast.Pow) else PYTHON_OPERATORS[type(op)][1], left, right, origin)
    if isinstance(op, ast.Pow):
        return apply_intrinsic("pow", [left, right], origin)
    if isinstance(op, ast.Div) and not meet([left, right], origin)[0].dtype.is_float:
        raise fault(
            origin,
            "dtype-mismatch",
            "`/` on two integers is ambiguous: it could round down, round toward zero or give a float.",
            'Write `a // b`, `T.truncdiv(a, b)` or `T.Cast("float32", a) / b`.',
        )
    return apply_binary(PYTHON_OPERATORS[type(op)][0], left, right, origin)


def _power(base: float, exponent: float) -> Any:
    math.pow(base, exponent)  # raises where the answer would be complex or take long to work out
    return base**exponent


def _fold(meaning: Callable[[Any, Any], Any], left: float, right: float, origin: Origin) -> Value:
    try:
        result = meaning(left, right)
        float(result)  # refuses integers too long to be of use
    except (ArithmeticError, TypeError, ValueError) as error:
        raise fault(origin, "syntax", f"This constant has no value: {error}.", "Correct the arithmetic.") from None
    return result


def apply_unary(op: ast.unaryop, value: Value, origin: Origin) -> Value:
    if isinstance(op, ast.Not):
        return not value if is_number(value) else logical_not(origin, value)
    if isinstance(op, ast.Invert):
        return ~value if type(value) is int else invert(origin, value)
    if isinstance(op, ast.UAdd):
        return value
    if is_number(value):
        return -value
    expr = as_expr(value, origin)
    if expr.dtype.kind == "bool":
        raise fault(origin, "dtype-mismatch", "A bool cannot be negated with `-`.", "Use `not`, or cast it first.")
    return e.Negate(expr, dtype=expr.dtype, origin=origin)
