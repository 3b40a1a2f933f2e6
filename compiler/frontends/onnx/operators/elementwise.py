"""Arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

from functools import partial, reduce

from compiler.frontends.onnx.converter import Node, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import FLOAT16, FLOAT32, FLOAT64, INT64, UINT64
from compiler.ir.graph import CallOperator, Operand

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor IsNaN Log1p Round Sigmoid Sign"
_UNARY = {name: name.lower() for name in (*_SAME_NAME.split(), "Sin", "Sinh", "Sqrt", "Tan", "Tanh")}
_UNARY |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "bitwise_not", "Relu": "nn.relu"}
_BINARY = {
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
}
_VARIADIC = {"Sum": "add", "Max": "maximum", "Min": "minimum"}


@converts(*_UNARY)
def unary(node: Node, x: Operand) -> Operand:
    return node.call(_UNARY[node.op_type], x)


@converts(*_BINARY)
def binary(node: Node, a: Operand, b: Operand) -> Operand:
    return node.call(_BINARY[node.op_type], a, b)


@converts(*_VARIADIC)
def variadic(node: Node, *inputs: Operand) -> Operand:
    return reduce(partial(node.call, _VARIADIC[node.op_type]), inputs)


@converts("Mean")
def mean(node: Node, *inputs: Operand) -> Operand:
    return node.call("divide", reduce(partial(node.call, "add"), inputs), len(inputs))


@converts("Reciprocal")
def reciprocal(node: Node, x: Operand) -> Operand:
    return node.call("divide", 1, x)


@converts("Log")
def log(node: Node, x: Operand) -> Operand:
    """A sum of float16 accumulates in float32. Its logarithm is taken before it is rounded, as in ReduceLogSum."""
    made = node.builder.definition(x)
    if node.dtype(x) is FLOAT16 and isinstance(made, CallOperator) and made.operator == "sum":
        total = node.call("sum", node.cast(made.args[0], FLOAT32), **made.attributes)
        return node.cast(node.call("log", total), FLOAT16)
    return node.call("log", x)


@converts("Erf")
def erf(node: Node, x: Operand) -> Operand:
    dtype = node.dtype(x)
    return node.cast(node.call("erf", x if dtype.is_float else node.cast(x, FLOAT32)), dtype)


@converts("IsInf")
def is_inf(node: Node, x: Operand, *, detect_negative: int, detect_positive: int) -> Operand:
    if detect_negative and detect_positive:
        return node.call("isinf", x)
    if detect_negative or detect_positive:
        return node.call("equal", x, float("inf" if detect_positive else "-inf"))
    return node.call("zeros_like", x, dtype="bool")


@converts("Mod")
def mod(node: Node, a: Operand, b: Operand, *, fmod: int) -> Operand:
    """The remainder has the sign of the dividend with `fmod`, and else that of the divisor."""
    return node.call("mod" if fmod else "floor_mod", a, b)


@converts("Pow")
def power(node: Node, base: Operand, exponent: Operand) -> Operand:
    """The result has the type of the base, whatever that of the exponent."""
    dtype = node.dtype(base)
    if dtype.is_integer and node.dtype(exponent).is_integer:
        return _integer_power(node, base, exponent)
    if node.rank(exponent) == 0 and node.constant(exponent) == 2:
        return node.call("square", base)
    wide = dtype if node.dtype(exponent) is dtype or dtype is FLOAT32 else FLOAT64
    return node.cast(node.call("power", node.cast(base, wide), node.cast(exponent, wide)), dtype)


def _integer_power(node: Node, base: Operand, exponent: Operand) -> Operand:
    """By repeated squaring, since a float would lose digits. Six bits of the exponent are enough to overflow."""
    dtype = node.dtype(base)
    count = node.cast(exponent, UINT64 if node.dtype(exponent) is UINT64 else INT64)
    result: Operand = node.builder.number(1, dtype)
    factor = base
    for bit in range(6):
        is_set = node.call("not_equal", node.call("bitwise_and", count, 1 << bit), 0)
        result = node.call("multiply", result, node.call("where", is_set, factor, 1))
        factor = node.call("square", factor)
    beyond = node.call("logical_or", node.call("less", count, 0), node.call("greater", count, 63))
    vanishes = node.call("logical_and", beyond, node.call("not_equal", node.call("abs", base), 1))
    return node.call("where", vanishes, node.builder.number(0, dtype), result)


@converts("BitShift")
def bit_shift(node: Node, x: Operand, count: Operand, *, direction: str) -> Operand:
    """Our shifts take their count modulo the width. Here a count outside it shifts every bit out."""
    if direction not in ("LEFT", "RIGHT"):
        raise node.invalid(f'The direction is "{direction}".', 'Use "LEFT" or "RIGHT".')
    dtype = node.dtype(x)
    fits = node.call("equal", node.call("bitwise_and", count, dtype.bits - 1), count)
    keeps_sign = direction == "RIGHT" and dtype.kind == "int"
    emptied = node.call("right_shift", x, dtype.bits - 1) if keeps_sign else node.builder.number(0, dtype)
    return node.call("where", fits, node.call(f"{direction.lower()}_shift", x, count), emptied)


@converts("Where")
def where(node: Node, condition: Operand, a: Operand, b: Operand) -> Operand:
    return node.call("where", condition, a, b)


@converts("Clip", until=11)
def clip_to_attributes(node: Node, x: Operand, *, min: float | None = None, max: float | None = None) -> Operand:
    return clip(node, x, *(None if each is None else node.builder.number(each, node.dtype(x)) for each in (min, max)))


@converts("Clip", since=11)
def clip(node: Node, x: Operand, lowest: Operand | None = None, highest: Operand | None = None) -> Operand:
    """Where the bounds cross, the upper one wins."""
    for operator, bound in (("maximum", lowest), ("minimum", highest)):
        if bound is not None:
            x = node.call(operator, x, node.reshape(bound, ()))
    return x


@converts("Cast")
def cast(node: Node, x: Operand, *, to: int, saturate: int = 1, round_mode: str = "up") -> Operand:
    """`saturate` and `round_mode` concern only 8-bit floats."""
    return node.cast(x, element_type(to, node.builder.origin))


@converts("CastLike")
def cast_like(node: Node, x: Operand, like: Operand, *, saturate: int = 1, round_mode: str = "up") -> Operand:
    return node.cast(x, node.dtype(like))
