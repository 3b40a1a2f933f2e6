"""Arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from compiler.common.number_types import largest_float
from compiler.frontends.graph.integers import LARGEST_EXACT, power_of_float, power_of_integer, shifted
from compiler.frontends.graph.narrowing import computable
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.narrow_types import cast_to
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import FLOAT32, FLOAT64
from compiler.ir.graph import CallOperator, Operand

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Log1p Round Sigmoid Sign"
_OURS = {name: name.lower() for name in (*_SAME_NAME.split(), "Sin", "Sinh", "Sqrt", "Tan", "Tanh")}
_OURS |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "bitwise_not", "Relu": "nn.relu"}
_OURS |= {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Where": "where",
}
_BITS_TO_OVERFLOW = 6  # of an exponent: 2 ** 64 fits no integer


@converts(*_OURS)
def one_of_ours(node: OnnxNode, *inputs: Operand) -> Operand:
    return node.call(_OURS[node.op_type], *inputs)


@converts("Max", "Min")
def extreme(node: OnnxNode, *inputs: Operand) -> Operand:
    return reduce(partial(node.call, f"{node.op_type.lower()}imum"), inputs)


@converts("Sum", "Mean")
def total(node: OnnxNode, *inputs: Operand) -> Operand:
    result = reduce(partial(node.call, "add"), map(node.widened, inputs))
    if node.op_type == "Mean":
        result = node.call("divide", result, len(inputs))
    return node.cast(result, node.dtype(inputs[0]))


@converts("Reciprocal")
def reciprocal(node: OnnxNode, x: Operand) -> Operand:
    return node.call("divide", 1, x)


@converts("Log")
def log(node: OnnxNode, x: Operand) -> Operand:
    """A sum of halves accumulates in float32. Its logarithm is taken before it is rounded, as in ReduceLogSum."""
    made = node.definition(x)
    if node.dtype(x).is_half and isinstance(made, CallOperator) and made.operator == "sum":
        total = node.call("sum", node.cast(made.args[0], FLOAT32), **made.attributes)
        return node.cast(node.call("log", total), node.dtype(x))
    return node.call("log", x)


@converts("Erf")
def erf(node: OnnxNode, x: Operand) -> Operand:
    dtype = node.dtype(x)
    return node.cast(node.call("erf", x if dtype.is_float else node.cast(x, FLOAT32)), dtype)


@converts("IsNaN")
def is_nan(node: OnnxNode, x: Operand) -> Operand:
    return node.call("isnan", computable(node, x))


@converts("IsInf")
def is_inf(node: OnnxNode, x: Operand, *, detect_negative: int, detect_positive: int) -> Operand:
    x = computable(node, x)
    if detect_negative and detect_positive:
        return node.call("isinf", x)
    if detect_negative or detect_positive:
        return node.call("equal", x, float("inf" if detect_positive else "-inf"))
    return node.call("zeros_like", x, dtype="bool")


@converts("Mod")
def mod(node: OnnxNode, a: Operand, b: Operand, *, fmod: int) -> Operand:
    """The remainder has the sign of the dividend with `fmod`, and else that of the divisor."""
    return node.call("mod" if fmod else "floor_mod", a, b)


@converts("Pow")
def power(node: OnnxNode, base: Operand, exponent: Operand) -> Operand:
    """The result has the type of the base, whatever that of the exponent."""
    dtype, given = node.dtype(base), node.dtype(exponent)
    if dtype.is_integer and given.is_integer:
        return power_of_integer(node, base, exponent, _BITS_TO_OVERFLOW)
    known = node.if_constant(exponent)
    if node.rank(exponent) == 0 and known == 2:
        return node.call("square", base)
    wide = dtype if given is dtype else FLOAT64 if dtype.is_integer or FLOAT64 in (dtype, given) else FLOAT32
    if given.is_integer and (known is None or np.abs(known.astype(float)).max(initial=0) > LARGEST_EXACT):
        return node.cast(power_of_float(node, node.cast(base, wide), exponent), dtype)
    return node.cast(node.call("power", node.cast(base, wide), node.cast(exponent, wide)), dtype)


@converts("BitShift")
def bit_shift(node: OnnxNode, x: Operand, count: Operand, *, direction: str) -> Operand:
    node.need_choice("direction", direction, ("LEFT", "RIGHT"))
    return shifted(node, "left" if direction == "LEFT" else "right", x, count)


@converts("Clip", until=11)
def clip_to_attributes(node: OnnxNode, x: Operand, *, min: float | None = None, max: float | None = None) -> Operand:
    return clip(node, x, *(None if each is None else node.number(each, node.dtype(x)) for each in (min, max)))


@converts("Clip", since=11)
def clip(node: OnnxNode, x: Operand, lowest: Operand | None = None, highest: Operand | None = None) -> Operand:
    """Where the bounds cross, the upper one wins. One that is left out is the type's last finite number."""
    for operator, bound, sign in (("maximum", lowest, -1), ("minimum", highest, 1)):
        if bound is not None:
            x = node.call(operator, x, node.reshape(bound, ()))
        elif node.dtype(x).is_float:
            x = node.call(operator, x, sign * largest_float(node.dtype(x).name))
    return x


@converts("Cast")
def cast(node: OnnxNode, x: Operand, *, to: int, saturate: int = 1, round_mode: str = "up") -> Operand:
    return cast_to(node, x, element_type(to, node.origin), saturate=bool(saturate), round_mode=round_mode)


@converts("CastLike")
def cast_like(node: OnnxNode, x: Operand, like: Operand, *, saturate: int = 1, round_mode: str = "up") -> Operand:
    return cast_to(node, x, node.dtype(like), saturate=bool(saturate), round_mode=round_mode)
