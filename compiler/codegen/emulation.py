"""Types that neither OpenCL C nor most processors have: bfloat16, the 8-bit floats and the types of 4 bits.

Generated code holds such a value as its bits, in an unsigned integer, so that moving one costs nothing. To compute with
it, the code widens it to a float32 or an int32, computes there, and narrows the result. The two conversions are a few
integer operations, written here as formulas.
"""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from compiler.codegen.formula import Formula, as_bits, as_float
from compiler.common.number_types import float_layout, largest_float
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BFLOAT16, FLOAT8_E8M0, FLOAT32, INT32, UINT8, UINT16, UINT32, DType
from compiler.ir.expr import Expr, Var
from compiler.ir.origin import NOWHERE

# A float32 has a sign, 8 bits of exponent and 23 of fraction.
_FRACTION_BITS, _BIAS = 23, 127
_ALL_BUT_SIGN, _INFINITY, _NAN = 0x7FFFFFFF, 0x7F800000, 0x7FC00000

_and, _or, _xor = (partial(build.binary, operator) for operator in (e.BitAnd, e.BitOr, e.BitXor))
_up, _down = (partial(build.binary, operator) for operator in (e.ShiftLeft, e.ShiftRight))


def bits_type(dtype: DType) -> DType:
    """What holds an emulated value. One of 4 bits is the lower half of a byte."""
    return (UINT16 if dtype.bits == 16 else UINT8).with_lanes(dtype.lanes)


def bits_of(number: float, dtype: DType) -> int:
    return int(np.array(number, dtype.name).view(bits_type(dtype).name))


def _wide_type(dtype: DType) -> DType:
    return (FLOAT32 if dtype.is_float else INT32).with_lanes(dtype.lanes)


def _wide(value: Expr) -> Expr:
    return build.cast(value, _wide_type(value.dtype))


def in_wide_type(expr: Expr) -> Expr | None:
    """The same operation with its emulated operands widened and its result narrowed. None if it needs neither."""
    match expr:
        case e.Binary(left, right) if left.dtype.is_emulated:
            return build.cast(build.binary(type(expr), _wide(left), _wide(right), expr.origin), expr.dtype)
        case e.Call(name, args) if args[0].dtype.is_emulated:
            return build.cast(build.call(name, *map(_wide, args)), expr.dtype)
        case e.Negate(value) if value.dtype.is_emulated:
            return build.cast(e.Negate(_wide(value), dtype=_wide_type(value.dtype), origin=expr.origin), expr.dtype)
        case e.Cast(value) if value.dtype.is_emulated and expr.dtype is not _wide_type(value.dtype):
            return build.cast(_wide(value), expr.dtype)
        case e.Cast(value) if expr.dtype.is_emulated and value.dtype is not _wide_type(expr.dtype):
            wide = build.cast(value, _wide_type(expr.dtype))
            if value.dtype.is_float and expr.dtype.is_integer:  # it saturates, where an integer wraps
                wide = build.minimum(build.maximum(wide, expr.dtype.lowest), expr.dtype.highest)
            return build.cast(wide, expr.dtype)
    return None


def conversion_for(expr: Expr) -> Formula | None:
    """For a cast that `in_wide_type` leaves as it is, if one of its two types is emulated."""
    if isinstance(expr, e.Cast) and expr.dtype.is_emulated:
        return _narrowing(expr.dtype)
    return _widening(expr.value.dtype) if isinstance(expr, e.Cast) and expr.value.dtype.is_emulated else None


@cache
def _widening(dtype: DType) -> Formula:
    given = Var("bits", dtype=bits_type(dtype), origin=NOWHERE)
    made = Formula(f"widen_{dtype.scalar}", f"The number that the bits of a {dtype.scalar} stand for.", given)
    bits = build.cast(given, UINT32.with_lanes(dtype.lanes))
    if dtype.is_integer:  # flipping the sign bit counts up from the lowest number
        made.result = build.add(build.cast(_xor(_and(bits, 15), -dtype.lowest), _wide_type(dtype)), dtype.lowest)
    elif dtype.scalar is BFLOAT16:  # it is the upper half of a float32
        made.result = as_float(_up(bits, 16))
    elif dtype.scalar is FLOAT8_E8M0:  # it is only an exponent, and its least is a subnormal float32
        power = build.maximum(_up(bits, _FRACTION_BITS), 1 << _FRACTION_BITS - 1)
        made.result = as_float(build.select(build.equal(bits, 255), _NAN, power))
    else:
        made.result = _widen_small_float(made, bits, dtype.scalar)
    return made


@cache
def _narrowing(dtype: DType) -> Formula:
    value = Var("value", dtype=_wide_type(dtype), origin=NOWHERE)
    summary = f"The bits of the nearest {dtype.scalar}." if dtype.is_float else "The lowest four bits."
    made = Formula(f"narrow_to_{dtype.scalar}", summary, value)
    if dtype.is_integer:
        code = _and(value, 15)
    elif dtype.scalar is BFLOAT16:  # rounding could carry a NaN into an infinity, or past it
        bits = made.let("bits", as_bits(value))
        code = build.select(build.call("isnan", value), _or(_down(bits, 16), 0x40), _without_last(16, bits))
    elif dtype.scalar is FLOAT8_E8M0:  # ties go up. It has no zero and no sign, so those become NaN
        bits = made.let("bits", as_bits(value))
        nearest = build.select(build.less(bits, 3 << 21), 0, _down(build.add(bits, 1 << 22), _FRACTION_BITS))
        code = build.select(build.less(build.sub(bits, 1), _INFINITY), nearest, 255)
    else:
        code = _narrow_to_small_float(made, value, dtype.scalar)
    made.result = build.cast(code, bits_type(dtype))
    return made


def _widen_small_float(made: Formula, bits: Expr, dtype: DType) -> Expr:
    """The exponent and the fraction move up to where a float32 has them, and the exponent gets its bias."""
    layout, sign_bit = float_layout(dtype.name), 1 << dtype.bits - 1
    size = made.let("size", _and(bits, sign_bit - 1))
    moved = made.let("moved", _up(size, _FRACTION_BITS - layout.nmant))
    normal = made.let("normal", build.add(moved, _BIAS + layout.minexp - 1 << _FRACTION_BITS))
    steps = build.cast(size, FLOAT32.with_lanes(size.dtype.lanes))
    subnormal = made.let("subnormal", as_bits(build.mul(steps, float(layout.smallest_subnormal))))
    wide: Expr = made.let("finite", build.select(build.less(size, 1 << layout.nmant), subnormal, normal))
    if not bits_of(-0.0, dtype):  # NaN has taken the place of -0
        wide = build.select(build.equal(bits, sign_bit), _NAN, wide)
    elif (largest := bits_of(largest_float(dtype.name), dtype)) < sign_bit - 1:  # then come infinity and NaN
        wide = build.select(build.less(largest, size), _or(moved, _INFINITY), wide)
    return as_float(_or(wide, _up(_and(bits, sign_bit), 32 - dtype.bits)))


def _narrow_to_small_float(made: Formula, value: Expr, dtype: DType) -> Expr:
    """A number that is too large becomes what infinity does: infinity, or else NaN, or else the largest number."""
    layout = float_layout(dtype.name)
    dropped, bits = _FRACTION_BITS - layout.nmant, made.let("bits", as_bits(value))
    size = made.let("size", _and(bits, _ALL_BUT_SIGN))
    normal = made.let("normal", build.sub(_without_last(dropped, size), _BIAS + layout.minexp - 1 << layout.nmant))
    # Beside this power of two, the last bit of a float32 is worth the least subnormal. So adding it does the rounding.
    large = layout.minexp + dropped
    beside = as_bits(build.add(as_float(size), 2.0**large))
    subnormal = made.let("subnormal", build.sub(beside, _BIAS + large << _FRACTION_BITS))
    is_subnormal = build.less(size, _BIAS + layout.minexp << _FRACTION_BITS)
    rounded = made.let("rounded", build.select(is_subnormal, subnormal, build.minimum(normal, bits_of(np.inf, dtype))))
    sign = _up(_down(bits, 31), dtype.bits - 1)
    if not bits_of(-0.0, dtype):
        sign = build.select(build.equal(rounded, 0), 0, sign)
    return build.select(build.call("isnan", value), bits_of(np.nan, dtype), _or(rounded, sign))


def _without_last(count: int, bits: Expr) -> Expr:
    """Rounds to the nearest, and a tie to even: just under a half is added, and one more if what stays is odd."""
    return _down(build.add(build.add(bits, (1 << count - 1) - 1), _and(_down(bits, count), 1)), count)
