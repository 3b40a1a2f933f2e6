"""Elementwise operators: arithmetic, comparisons, functions of one number, and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.common.number_types import converted, integer_range, is_float, is_integer
from compiler.ir import build, expr
from compiler.ir.dtype import BOOL, DType
from compiler.ir.expr import Expr
from compiler.ops.attributes import Amount
from compiler.ops.checks import Elements, bad_attribute, broadcast_shape, need_choice, need_elements
from compiler.ops.loops import Loops, Tensor, widened
from compiler.ops.operator import Fusion, operator


def declare_unary(name: str, elements: Elements, formula: Callable[[Expr], Expr], meaning: Callable[..., Any]) -> None:
    @operator(name, Fusion.ELEMENTWISE)
    def unary(loops: Loops, x: Tensor) -> Tensor:
        need_elements(loops, elements, x)
        return loops.compute(x.shape, lambda i: formula(x[i]))

    unary.meaning(meaning)


def _declare_binary(
    name: str, elements: Elements, formula: Callable[[Expr, Expr], Expr], meaning: Callable[..., Any]
) -> None:
    @operator(name, Fusion.ELEMENTWISE)
    def binary(loops: Loops, x1: Tensor, x2: Tensor) -> Tensor:
        need_elements(loops, elements, x1, x2)
        return loops.compute(broadcast_shape(loops, x1, x2), lambda i: formula(x1.stretched(i), x2.stretched(i)))

    binary.meaning(meaning)


def negate(x: Expr) -> Expr:
    return expr.Negate(x, dtype=x.dtype, origin=x.origin)


def divide(dividend: build.Operand, divisor: build.Operand) -> Expr:
    return build.binary(expr.Div, dividend, divisor)


def _floor_divide(a: Expr, b: Expr) -> Expr:
    return build.call("floor", divide(a, b)) if a.dtype.is_float else build.binary(expr.FloorDiv, a, b)


def _floor_mod(a: Expr, b: Expr) -> Expr:
    if not a.dtype.is_float:
        return build.binary(expr.FloorMod, a, b)
    rest = build.binary(expr.Mod, a, b)
    signs_differ = build.binary(expr.NotEqual, build.less(rest, 0), build.less(b, 0))
    wrong_sign = build.binary(expr.And, build.binary(expr.NotEqual, rest, 0), signs_differ)
    return build.select(wrong_sign, build.add(rest, b), rest)


def _sign(x: Expr) -> Expr:
    one = build.const(1, x.dtype, x.origin)
    return build.select(build.less(0, x), one, build.select(build.less(x, 0), build.const(-1, x.dtype, x.origin), x))


def _rounding(intrinsic: str, x: Expr) -> Expr:
    return build.call(intrinsic, x) if x.dtype.is_float else x


def _sigmoid(x: Expr) -> Expr:
    """`exp(-x)` is beyond float16 before the result is."""
    return build.cast(build.call("sigmoid", widened(x)), x.dtype)


def _logical(combine: type[expr.Binary], a: Expr, b: Expr) -> Expr:
    return build.cast(build.binary(combine, build.cast(a, BOOL), build.cast(b, BOOL)), a.dtype)


def _logical_not(x: Expr) -> Expr:
    return build.cast(build.logical_not(build.cast(x, BOOL)), x.dtype)


def _bitwise(on_integers: type[expr.Binary], on_bools: type[expr.Binary], a: Expr, b: Expr) -> Expr:
    return build.binary(on_bools if a.dtype is BOOL else on_integers, a, b)


def _bitwise_not(x: Expr) -> Expr:
    if x.dtype is BOOL:
        return build.logical_not(x)
    return build.binary(expr.BitXor, x, build.const(-1, x.dtype, x.origin))


def _division(on_integers: Callable[..., Any], on_floats: Callable[..., Any], a: Array, b: Array) -> Any:
    if is_float(a.dtype):
        return on_floats(a, b)
    if np.broadcast(a, b).size and not b.all():
        raise ZeroDivisionError
    return on_integers(a, b)


def _shift(direction: Callable[..., Any], a: Array, count: Array) -> Any:
    return direction(a, count % a.dtype.type(8 * a.itemsize))


_AS_IN_NUMPY = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf isfinite"

for _name in (*_AS_IN_NUMPY.split(), "expm1", "log1p"):
    declare_unary(_name, "floats", partial(build.call, _name), getattr(np, _name))
declare_unary("log2", "floats", partial(build.call, "log2"), lambda x: np.log2(x, dtype=float))
declare_unary("log10", "floats", partial(build.call, "log10"), lambda x: np.log10(x, dtype=float))
declare_unary("rsqrt", "floats", partial(build.call, "rsqrt"), lambda x: 1 / np.sqrt(x))
declare_unary("sigmoid", "floats", _sigmoid, lambda x: np.exp(-np.logaddexp(0, -x, dtype=float)))
declare_unary("erf", "floats", partial(build.call, "erf"), np.vectorize(math.erf, otypes=[float]))
for _name in ("floor", "ceil", "trunc"):
    declare_unary(_name, "numbers", partial(_rounding, _name), getattr(np, _name))
declare_unary("abs", "numbers", partial(build.call, "abs"), np.abs)
declare_unary("negative", "numbers", negate, np.negative)
declare_unary("square", "numbers", lambda x: build.binary(expr.Mul, x, x), np.square)
declare_unary("sign", "numbers", _sign, np.sign)
declare_unary("logical_not", "anything", _logical_not, np.logical_not)
declare_unary("bitwise_not", "integers or bools", _bitwise_not, np.invert)

for _name, _node in {
    "add": expr.Add,
    "subtract": expr.Sub,
    "multiply": expr.Mul,
    "maximum": expr.Max,
    "minimum": expr.Min,
    "less": expr.Less,
    "less_equal": expr.LessEqual,
    "greater": expr.Greater,
    "greater_equal": expr.GreaterEqual,
}.items():
    _declare_binary(_name, "numbers", partial(build.binary, _node), getattr(np, _name))
_declare_binary("equal", "anything", build.equal, np.equal)
_declare_binary("not_equal", "anything", partial(build.binary, expr.NotEqual), np.not_equal)
_declare_binary("divide", "numbers", divide, partial(_division, lambda a, b: (a - np.fmod(a, b)) // b, np.divide))
_declare_binary("mod", "numbers", partial(build.binary, expr.Mod), partial(_division, np.fmod, np.fmod))
_declare_binary(
    "floor_divide", "numbers", _floor_divide, partial(_division, np.floor_divide, lambda a, b: np.floor(a / b))
)
_declare_binary("floor_mod", "numbers", _floor_mod, partial(_division, np.mod, np.mod))
_declare_binary("power", "floats", partial(build.call, "pow"), np.power)
_declare_binary("left_shift", "integers", partial(build.binary, expr.ShiftLeft), partial(_shift, np.left_shift))
_declare_binary("right_shift", "integers", partial(build.binary, expr.ShiftRight), partial(_shift, np.right_shift))
for _name, _on_integers, _on_bools in [
    ("and", expr.BitAnd, expr.And),
    ("or", expr.BitOr, expr.Or),
    ("xor", expr.BitXor, expr.NotEqual),
]:
    _logic, _bits = f"logical_{_name}", f"bitwise_{_name}"
    _declare_binary(_logic, "anything", partial(_logical, _on_bools), getattr(np, _logic))
    _declare_binary(_bits, "integers or bools", partial(_bitwise, _on_integers, _on_bools), getattr(np, _bits))


@operator("round", Fusion.ELEMENTWISE)
def round_to_nearest(loops: Loops, x: Tensor, ties: str = "even") -> Tensor:
    need_elements(loops, "numbers", x)
    need_choice(loops, "ties", ties, ["even", "away"])
    return loops.compute(x.shape, lambda i: _rounding("nearbyint" if ties == "even" else "round_away", x[i]))


@round_to_nearest.meaning
def _round_meaning(x: Array, ties: str) -> Any:
    if ties == "even" or not is_float(x.dtype):
        return np.round(x)
    return np.where(np.abs(x) % 1 == 0.5, x + np.copysign(0.5, x), np.round(x))


@operator("where", Fusion.ELEMENTWISE)
def where(loops: Loops, condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    need_elements(loops, "bools", condition)
    need_elements(loops, "anything", x1, x2)
    shape = broadcast_shape(loops, condition, x1, x2)
    return loops.compute(shape, lambda i: build.select(condition.stretched(i), x1.stretched(i), x2.stretched(i)))


where.meaning(np.where)


def amount_as(loops: Loops, amount: Amount, dtype: DType) -> Expr:
    """A scalar attribute takes the tensor's type. One that is beyond the type's range becomes its nearest value."""
    if isinstance(amount, Expr):
        return build.cast(amount, dtype)
    return loops.const(min(max(amount, dtype.lowest), dtype.highest) if dtype.is_integer else amount, dtype)


@operator("clip", Fusion.ELEMENTWISE)
def clip(loops: Loops, x: Tensor, min: Amount, max: Amount) -> Tensor:
    need_elements(loops, "numbers", x)
    lowest, highest = amount_as(loops, min, x.dtype), amount_as(loops, max, x.dtype)
    return loops.compute(x.shape, lambda i: build.maximum(build.minimum(x[i], highest), lowest))


@clip.meaning
def _clip_meaning(x: Array, lowest: float, highest: float) -> Any:
    return np.maximum(np.minimum(x, number_meaning(highest, x.dtype)), number_meaning(lowest, x.dtype))


def number_meaning(number: float, dtype: np.dtype[Any]) -> Array:
    if isinstance(number, int) and is_integer(dtype):
        lowest, highest = integer_range(dtype)
        return np.array(min(max(number, lowest), highest), dtype)
    return astype_meaning(np.array(number), dtype)


@operator("astype", Fusion.ELEMENTWISE)
def astype(loops: Loops, x: Tensor, dtype: DType) -> Tensor:
    return loops.compute(x.shape, lambda i: build.cast(x[i], dtype))


@astype.meaning
def astype_meaning(x: Array, dtype: np.dtype[Any]) -> Array:
    if not is_float(x.dtype) or not is_integer(dtype):
        return np.asarray(converted(x, dtype))
    # NumPy leaves a float beyond the range to the processor. Here it saturates, and NaN becomes 0.
    (lowest, highest), exact = integer_range(dtype), x.astype(np.float64)
    whole = np.where(np.isnan(exact), 0, exact).astype(dtype)
    whole = np.where(exact >= float(highest), dtype.type(highest), whole)
    return np.where(exact <= float(lowest), dtype.type(lowest), whole)


@operator("bitcast", Fusion.ELEMENTWISE)
def bitcast(loops: Loops, x: Tensor, dtype: DType) -> Tensor:
    need_elements(loops, "anything" if x.dtype.is_for_storage else "numbers", x)
    if dtype.bits != x.dtype.bits:
        raise bad_attribute(loops, f"cannot read {x.dtype} as {dtype}", f"Choose a type of {x.dtype.bits} bits.")
    return loops.compute(x.shape, lambda i: expr.Reinterpret(x[i], dtype=dtype, origin=loops.origin))


bitcast.meaning(lambda x, dtype: x.view(dtype))
