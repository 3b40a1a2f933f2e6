"""What each operator and intrinsic computes, on lanes. NumPy wraps integers and rounds halves just as the IR does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.common.number_types import converted, integer_range, is_float, is_integer
from compiler.ir import expr
from compiler.reference.lanes import Value


def _divide(left: Value, right: Value) -> Value:
    return left / right if is_float(left.dtype) else (left - np.fmod(left, right)) // right


def _shift_count(count: Value) -> Value:
    return count & (count.dtype.itemsize * 8 - 1)


OPERATORS: dict[type[expr.Binary], Callable[[Value, Value], Value]] = {
    expr.Add: operator.add,
    expr.Sub: operator.sub,
    expr.Mul: operator.mul,
    expr.Div: _divide,
    expr.Mod: np.fmod,
    expr.FloorDiv: operator.floordiv,
    expr.FloorMod: operator.mod,
    expr.Min: np.minimum,
    expr.Max: np.maximum,
    expr.BitAnd: operator.and_,
    expr.BitOr: operator.or_,
    expr.BitXor: operator.xor,
    expr.ShiftLeft: lambda value, count: value << _shift_count(count),
    expr.ShiftRight: lambda value, count: value >> _shift_count(count),
    expr.Equal: operator.eq,
    expr.NotEqual: operator.ne,
    expr.Less: operator.lt,
    expr.LessEqual: operator.le,
    expr.Greater: operator.gt,
    expr.GreaterEqual: operator.ge,
}
DIVISIONS = (expr.Div, expr.Mod, expr.FloorDiv, expr.FloorMod)


def on_bools(kind: type[expr.Binary], left: Value, right: Value) -> Value:
    """A bool is an integer of one bit, and wraps like one."""
    if kind in (expr.ShiftLeft, expr.ShiftRight):
        return left
    return (OPERATORS[kind](left.astype(np.uint8), right.astype(np.uint8)) & 1).astype(bool)


def convert(value: Value, dtype: np.dtype[Any]) -> Value:
    if not is_float(value.dtype) or not is_integer(dtype):
        return converted(value, dtype)
    lowest, highest = integer_range(dtype)
    wide = value.astype(np.float64)
    too_high = wide >= float(highest + 1)  # a power of two, which a double holds exactly
    fitting = np.where(too_high | np.isnan(wide), 0.0, np.maximum(wide, float(lowest)))
    return np.where(too_high, dtype.type(highest), fitting.astype(dtype))[()]


def _each(function: Callable[[float], float], value: Value) -> Value:
    return np.fromiter(map(function, value.reshape(-1).tolist()), np.float64, value.size).reshape(value.shape)[()]


def _population(value: Value) -> Value:
    return np.bitwise_count(value.astype(f"u{value.dtype.itemsize}")).astype(value.dtype)


def _leading_zeros(value: Value) -> Value:
    width = value.dtype.itemsize * 8
    for step in range(width.bit_length() - 1):  # smear the highest set bit downward
        value = value | (value >> (1 << step))
    return _population(~value)


_EXACT: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in ("abs", "floor", "ceil", "trunc", "copysign", "isnan", "isinf", "isfinite")},
    "nearbyint": np.rint,
    "round_away": lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0]),
    "popcount": _population,
    "clz": _leading_zeros,
}

_NAMED_AS_IN_NUMPY = (
    "exp exp2 expm1 log log2 log10 log1p sqrt pow hypot "
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
)
_ROUNDED: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    "erf": lambda x: _each(math.erf, x),
    "erfc": lambda x: _each(math.erfc, x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: np.power(10.0, x),
}


def intrinsic(name: str, arguments: list[Value]) -> Value:
    """Inexact functions are worked out in doubles and rounded once."""
    if name in _EXACT:
        return _EXACT[name](*arguments)
    return _ROUNDED[name](*(argument.astype(np.float64) for argument in arguments)).astype(arguments[0].dtype)
