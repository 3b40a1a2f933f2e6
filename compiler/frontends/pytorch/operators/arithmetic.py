"""Elementwise operators. Ours need operands of one type, so PyTorch's promotion is written out."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Literal

from compiler.common.number_types import largest_float
from compiler.frontends.graph.integers import LARGEST_EXACT, power_of_float, power_of_integer, shifted
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Value
from compiler.frontends.pytorch.operators.converter import converts, rounds_once
from compiler.ir.dtype import FLOAT32, UINT8, DType

_ON_BOOLS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}


def binary(aten: Aten, operator: str, x: Value, other: Value, dtype: DType | None = None) -> Tensor:
    dtype = dtype or aten.common_type(x, other)
    is_scaled = operator in ("multiply", "divide") and not (isinstance(other, Tensor) and aten.rank(other))
    if dtype.is_half and is_scaled:  # the factor keeps its digits, and may be beyond float16's range
        return aten.cast(binary(aten, operator, x, other, FLOAT32), dtype)
    if dtype.is_bool and operator.startswith(("less", "greater")):
        dtype = UINT8
    operator = _ON_BOOLS.get(operator, operator) if dtype.is_bool else operator
    return aten.call(operator, aten.cast(x, dtype), aten.cast(other, dtype))


def _declare_binary(operator: str, names: str) -> None:
    @converts(*names.split())
    def promoted(aten: Aten, x: Value, other: Value) -> Tensor:
        if operator.startswith("logical"):
            dtype = aten.common_type(x, other)
            return aten.call(operator, *(aten.truth(aten.cast(each, dtype)) for each in (x, other)))
        return binary(aten, operator, x, other)


for _operator, _names in {
    "multiply": "mul multiply",
    "maximum": "maximum clamp_min",
    "minimum": "minimum clamp_max",
    "floor_mod": "remainder",
    "mod": "fmod",
    "equal": "eq",
    "not_equal": "ne not_equal",
    "less": "lt less",
    "less_equal": "le less_equal",
    "greater": "gt greater",
    "greater_equal": "ge greater_equal",
    **{f"bitwise_{word}": f"bitwise_{word} __{word}__" for word in ("and", "or", "xor")},
    **{f"logical_{word}": f"logical_{word}" for word in ("and", "or", "xor")},
}.items():
    _declare_binary(_operator, _names)


def _declare_shift(direction: Literal["left", "right"]) -> None:
    @converts(f"bitwise_{direction}_shift", f"__{direction[0]}shift__")
    def shift(aten: Aten, x: Value, other: Value) -> Tensor:
        dtype = aten.common_type(x, other)
        return shifted(aten, direction, aten.cast(x, dtype), aten.cast(other, dtype))


_declare_shift("left")
_declare_shift("right")


def scaled(aten: Aten, x: Tensor, factor: Value) -> Tensor:
    """The factor takes the tensor's type, so that of an integer loses its fraction."""
    return x if factor == 1 else binary(aten, "multiply", x, factor, aten.dtype(x))


def _sum(aten: Aten, operator: str, x: Value, other: Value, alpha: Value) -> Tensor:
    dtype = aten.common_type(x, other)
    if alpha == 1:
        return binary(aten, operator, x, other, dtype)
    left, right = (aten.widened(aten.cast(each, dtype)) for each in (x, other))
    return aten.cast(binary(aten, operator, left, scaled(aten, right, alpha), aten.dtype(left)), dtype)


@converts("add")
def add(aten: Aten, x: Value, other: Value, alpha: Value = 1) -> Tensor:
    return _sum(aten, "add", x, other, alpha)


@converts("sub", "subtract")
def sub(aten: Aten, x: Value, other: Value, alpha: Value = 1) -> Tensor:
    return _sum(aten, "subtract", x, other, alpha)


@converts("rsub")
def rsub(aten: Aten, x: Value, other: Value, alpha: Value = 1) -> Tensor:
    return _sum(aten, "subtract", other, x, alpha)


@converts("div", "divide", "true_divide")
def div(aten: Aten, x: Value, other: Value, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return binary(aten, "divide", x, other, aten.float_type(x, other))
    if rounding_mode == "floor":
        return floor_divide(aten, x, other)
    quotient = binary(aten, "divide", x, other)
    return aten.call("trunc", quotient) if aten.dtype(quotient).is_float else quotient


@converts("floor_divide", "floordiv")
def floor_divide(aten: Aten, x: Value, other: Value) -> Tensor:
    """On floats it goes by the remainder, as Python does, so `1 // 0.1` is 9."""
    dtype = aten.common_type(x, other)
    x, other = aten.cast(x, dtype), aten.cast(other, dtype)
    if not dtype.is_float:
        return aten.call("floor_divide", x, other)
    whole = aten.call("round", aten.call("divide", aten.call("subtract", x, aten.call("mod", x, other)), other))
    signs_differ = aten.call("not_equal", aten.call("mod", x, other), aten.call("floor_mod", x, other))
    floored = aten.call("subtract", whole, aten.cast(signs_differ, dtype))
    return aten.call("where", aten.call("equal", other, 0), aten.call("divide", x, other), floored)


@converts("pow")
def power(aten: Aten, x: Value, exponent: Value) -> Tensor:
    dtype = aten.common_type(x, exponent)
    x = aten.cast(x, dtype)
    if isinstance(exponent, int | float):
        if exponent in (0.5, -0.5):
            return aten.call("sqrt" if exponent == 0.5 else "rsqrt", x)
        if exponent == 0:
            return aten.call("ones_like", x)
        if exponent in (1, 2, 3):
            return aten.cast(reduce(partial(aten.call, "multiply"), [aten.widened(x)] * int(exponent)), dtype)
        if dtype is FLOAT32 and isinstance(exponent, int) and abs(exponent) > LARGEST_EXACT:
            return power_of_float(aten, x, aten.tensor(exponent))
    if dtype.is_float:
        return binary(aten, "power", x, exponent, dtype)
    if dtype.is_bool:
        raise aten.refuse("a power of bools", "Convert the base with `.int()`.")
    bits = exponent.bit_length() if isinstance(exponent, int) else dtype.highest.bit_length()
    return power_of_integer(aten, x, aten.cast(exponent, dtype), bits)


@converts("where")
def where(aten: Aten, condition: Tensor, x: Value, other: Value) -> Tensor:
    dtype = aten.common_type(x, other)
    return aten.call("where", aten.truth(condition), aten.cast(x, dtype), aten.cast(other, dtype))


@converts("masked_fill")
def masked_fill(aten: Aten, x: Tensor, mask: Tensor, value: Value) -> Tensor:
    return aten.call("where", aten.truth(mask), aten.cast(value, aten.dtype(x)), x)


@converts("clamp", "clip")
def clamp(aten: Aten, x: Tensor, min: Value | None = None, max: Value | None = None) -> Tensor:
    dtype = aten.common_type(x, *(bound for bound in (min, max) if bound is not None))
    x = x if min is None else binary(aten, "maximum", x, min, dtype)
    return x if max is None else binary(aten, "minimum", x, max, dtype)


@converts("lerp")
@rounds_once
def lerp(aten: Aten, x: Tensor, end: Tensor, weight: Value) -> Tensor:
    """It starts from the nearer end, so that a weight of 1 gives exactly `end`."""
    share, distance = aten.cast(weight, aten.dtype(x)), sub(aten, end, x)
    is_near = aten.call("less", aten.call("abs", share), 0.5)
    rest = aten.call("where", is_near, share, aten.call("subtract", share, 1))
    return add(aten, aten.call("where", is_near, x, end), aten.call("multiply", distance, rest))


@converts("addcmul")
@rounds_once
def addcmul(aten: Aten, x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Value = 1) -> Tensor:
    return add(aten, x, binary(aten, "multiply", scaled(aten, tensor1, value), tensor2))


@converts("addcdiv")
@rounds_once
def addcdiv(aten: Aten, x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Value = 1) -> Tensor:
    return add(aten, x, div(aten, scaled(aten, tensor1, value), tensor2))


@converts("nan_to_num")
def nan_to_num(
    aten: Aten, x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if not aten.dtype(x).is_float:
        return x
    largest = largest_float(aten.dtype(x).name)
    result = masked_fill(aten, x, aten.call("equal", x, math.inf), largest if posinf is None else posinf)
    result = masked_fill(aten, result, aten.call("equal", x, -math.inf), -largest if neginf is None else neginf)
    return masked_fill(aten, result, aten.call("isnan", x), nan or 0.0)


def _sign(aten: Aten, x: Tensor) -> Tensor:
    """That of NaN is 0."""
    if aten.dtype(x).is_bool:
        return x
    return aten.call("sign", masked_fill(aten, x, aten.call("isnan", x), 0) if aten.dtype(x).is_float else x)


def declare_unary(names: str, formula: str | Callable[[Aten, Tensor], Tensor], *, on_floats: bool = True) -> None:
    @converts(*names.split())
    def unary(aten: Aten, x: Tensor) -> Tensor:
        x = aten.floats(x) if on_floats else x
        if isinstance(formula, str):
            return aten.call(formula, x)
        return rounds_once(formula)(aten, x) if on_floats else formula(aten, x)


for _name in ("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "isnan", "isinf", "isfinite"):
    declare_unary(_name, _name)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    declare_unary(_name, _name)
    declare_unary(f"a{_name} arc{_name}", f"a{_name}")
for _name in ("abs", "floor", "ceil", "trunc", "round", "bitwise_not"):
    declare_unary(_name, _name, on_floats=False)
declare_unary("neg negative", "negative", on_floats=False)
declare_unary("sign sgn", _sign, on_floats=False)
declare_unary("logical_not", lambda aten, x: aten.call("logical_not", aten.truth(x)), on_floats=False)
declare_unary("square", lambda aten, x: aten.call("square", aten.cast(x, aten.common_type(x, 2))), on_floats=False)
declare_unary("sigmoid special_expit", "sigmoid")
declare_unary("reciprocal", lambda aten, x: aten.call("divide", 1, x))
declare_unary("exp2", lambda aten, x: aten.call("power", 2, x))
declare_unary("frac", lambda aten, x: aten.call("subtract", x, aten.call("trunc", x)))
