"""Expressions as TVMScript. A literal's type is left out wherever the parser would infer the same one."""

from __future__ import annotations

import json
import keyword
import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np

from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BOOL, FLOAT32, INT32, DType, promote
from compiler.ir.expr import Buffer, Expr, FloatConst, IntConst
from compiler.ir.writer import Names

_OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _UNARY, ATOM = range(8)
_INFIX: dict[type[Expr], tuple[str, int]] = {
    e.Or: ("or", _OR),
    e.And: ("and", _AND),
    e.Equal: ("==", _COMPARE),
    e.NotEqual: ("!=", _COMPARE),
    e.Less: ("<", _COMPARE),
    e.LessEqual: ("<=", _COMPARE),
    e.Greater: (">", _COMPARE),
    e.GreaterEqual: (">=", _COMPARE),
    e.Add: ("+", _SUM),
    e.Sub: ("-", _SUM),
    e.Mul: ("*", _PRODUCT),
    e.Div: ("/", _PRODUCT),
    e.FloorDiv: ("//", _PRODUCT),
    e.FloorMod: ("%", _PRODUCT),
}
_CALLED: dict[type[Expr], str] = {
    e.Div: "truncdiv",
    e.Mod: "truncmod",
    e.Min: "min",
    e.Max: "max",
    e.BitAnd: "bitwise_and",
    e.BitOr: "bitwise_or",
    e.BitXor: "bitwise_xor",
    e.ShiftLeft: "shift_left",
    e.ShiftRight: "shift_right",
}


def python_names(namespaces: Iterable[str] = ("T", "R", "Module", "range")) -> Names:
    """`namespaces` are the names that the printed function needs for itself."""
    return Names((*keyword.kwlist, *namespaces), identifier)


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Python reads names in this normal form, in which `x²` is `x2`."""
    name = "".join(each if f"_{each}".isidentifier() else "_" for each in unicodedata.normalize("NFKC", name))
    return name if name.isidentifier() else f"_{name}"


def show(expr: Expr) -> str:
    """An expression for a message."""
    return ExprPrinter(Names()).untyped(expr)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def as_tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' if len(listed) == 1 else ''})"


def number(constant: IntConst | FloatConst) -> str:
    """The shortest digits that give the value back."""
    if isinstance(constant, IntConst):
        return str(bool(constant.value) if constant.dtype is BOOL else constant.value)
    short = float(str(np.dtype(constant.dtype.name).type(constant.value)))
    exact = build.const(short, constant.dtype, constant.origin)
    return repr(short if isinstance(exact, FloatConst) and exact.value == constant.value else constant.value)


class ExprPrinter:
    def __init__(self, names: Names) -> None:
        self.names = names

    def __call__(self, expr: Expr) -> str:
        return self._print(expr, _OR)

    def untyped(self, expr: Expr) -> str:
        """For a place that converts a literal to the type that it needs: a size, an index, a stored value."""
        return number(expr) if isinstance(expr, IntConst | FloatConst) and math.isfinite(expr.value) else self(expr)

    def shape(self, sizes: Sequence[Expr]) -> str:
        return as_tuple(map(self.untyped, sizes))

    def element(self, buffer: Buffer, indices: Sequence[Expr]) -> str:
        return f"{self.names[buffer]}[{', '.join(map(self._index, indices)) or '()'}]"

    def _index(self, index: Expr) -> str:
        match index:
            case e.Ramp(base, IntConst(1)) if index.dtype.scalar is INT32 or not isinstance(base, IntConst):
                stop = build.add(base, index.dtype.lanes)
                if index.dtype.kind == "int" and index.dtype.bits >= 32:
                    return f"{self(base)}:{self(stop)}"
        return self.untyped(index)

    def _print(self, expr: Expr, context: int) -> str:
        if type(expr) is e.Var:
            return self.names[expr]
        text, level = self._with_level(expr)
        return f"({text})" if level < context else text

    def _with_level(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case IntConst() | FloatConst():
                plain = expr.dtype in (INT32, FLOAT32) and math.isfinite(expr.value)
                return number(expr) if plain else _typed(expr), ATOM
            case e.Binary(left, right) if type(expr) in _INFIX and (type(expr) is not e.Div or expr.dtype.is_float):
                symbol, level = _INFIX[type(expr)]
                first, second = self._pair(left, right, level + (level == _COMPARE), level + 1)
                return f"{first} {symbol} {second}", level
            case e.Not(value):
                return f"not {self._print(value, _NOT)}", _NOT
            case e.Negate(value):
                return (
                    f"-{_typed(value) if isinstance(value, IntConst | FloatConst) else self._print(value, ATOM)}",
                    _UNARY,
                )
            case e.Load(buffer, indices):
                return self.element(buffer, indices), ATOM
            case e.Pointer(buffer):
                return self.names[buffer], ATOM
        name, *args = self._as_call(expr)
        return f"T.{name}({', '.join(args)})", ATOM

    def _as_call(self, expr: Expr) -> list[str]:
        match expr:
            case e.Binary(left, right):
                return [_CALLED[type(expr)], *self._pair(left, right)]
            case e.Cast(value) | e.Reinterpret(value):
                return ["Cast" if isinstance(expr, e.Cast) else "reinterpret", f'"{expr.dtype}"', self(value)]
            case e.Select(condition, when_true, when_false, guards):
                return ["if_then_else" if guards else "Select", self(condition), *self._pair(when_true, when_false)]
            case e.Call(name, args):
                return [name, *map(self, args)]
            case e.Ramp(base, stride):
                return ["Ramp", *self._pair(base, stride), str(expr.dtype.lanes)]
            case e.Broadcast(value):
                return ["Broadcast", self(value), str(expr.dtype.lanes)]
            case e.Lane(vector, index):
                return ["Shuffle", f"[{self(vector)}]", f"[{index}]"]
            case e.ArgumentIs(index, element, rank, memory):
                tensor = [f"ndim={rank}"] * (rank is not None) + [f'memory="{memory}"'] * bool(memory)
                return ["arg_is", str(index), f'"{element}"', *tensor]
            case e.ArgumentSize(index, axis):
                return ["arg_size", str(index), str(axis)]
        assert isinstance(expr, e.ArgumentCount), f"cannot print a {type(expr).__name__}"
        return ["arg_count"]

    def _pair(self, left: Expr, right: Expr, left_context: int = _OR, right_context: int = _OR) -> tuple[str, str]:
        """Two operands of one type. One may be a bare literal; two would be folded by Python's rules."""
        if isinstance(left, IntConst | FloatConst) and isinstance(right, IntConst | FloatConst):
            folded = left_context != _OR or right_context != _OR
            return _typed(left) if folded else self(left), self._beside(right, right_context)
        return self._beside(left, left_context), self._beside(right, right_context)

    def _beside(self, expr: Expr, context: int) -> str:
        if isinstance(expr, IntConst) and INT32.holds(expr.value) and _absorbs_int32(expr.dtype):
            return number(expr)
        if isinstance(expr, FloatConst) and math.isfinite(expr.value) and expr.dtype.bits >= 32:
            return number(expr)
        return self._print(expr, context)


@cache
def _absorbs_int32(dtype: DType) -> bool:
    return promote(INT32, dtype) is dtype


def _typed(constant: IntConst | FloatConst) -> str:
    digits = number(constant)
    return f"T.{constant.dtype}({digits if math.isfinite(constant.value) else quoted(digits)})"
