"""Powers and shifts by integers as ONNX and PyTorch define them, which none of our operators does alone."""

from __future__ import annotations

from typing import Literal

from compiler.frontends.graph.builder import Builder
from compiler.ir.dtype import BOOL, INT64, UINT64
from compiler.ir.graph import Operand

LARGEST_EXACT = 2**24  # beyond it, every float32 is even


def power_of_integer(builder: Builder, base: Operand, exponent: Operand, bits: int) -> Operand:
    """By repeated squaring, since a float would lose digits. It wraps round, as multiplication does.

    An exponent that is negative, or longer than `bits`, gives 0 unless the base is 1 or -1.
    """
    call, dtype = builder.call, builder.dtype(base)
    count = exponent if builder.dtype(exponent) in (INT64, UINT64) else call("astype", exponent, dtype=INT64)
    result: Operand = builder.number(1, dtype)
    factor = base
    for bit in range(bits):
        is_set = call("not_equal", call("bitwise_and", count, 1 << bit), 0)
        result = call("multiply", result, call("where", is_set, factor, 1))
        factor = call("square", factor)
    beyond = call("not_equal", call("right_shift", count, bits), 0)
    vanishes = call("logical_and", beyond, call("not_equal", call("abs", base), 1))
    return call("where", vanishes, builder.number(0, dtype), result)


def power_of_float(builder: Builder, base: Operand, exponent: Operand) -> Operand:
    """An odd exponent may turn even as a float, so the sign comes from the integer."""
    call = builder.call
    power = call("power", base, call("astype", exponent, dtype=builder.dtype(base)))
    is_odd = call("astype", call("bitwise_and", exponent, 1), dtype=BOOL)
    is_negative = call("less", call("minimum", base, call("divide", 1, base)), 0)  # the reciprocal is there for -0
    return call("where", call("logical_and", is_odd, is_negative), call("negative", call("abs", power)), power)


def shifted(builder: Builder, direction: Literal["left", "right"], x: Operand, count: Operand) -> Operand:
    """Our shifts take their count modulo the width. Here a count outside it shifts every bit out."""
    call, dtype = builder.call, builder.dtype(x)
    fits = call("equal", call("bitwise_and", count, dtype.bits - 1), count)
    keeps_sign = direction == "right" and dtype.kind == "int"
    emptied = call("right_shift", x, dtype.bits - 1) if keeps_sign else builder.number(0, dtype)
    return call("where", fits, call(f"{direction}_shift", x, count), emptied)
