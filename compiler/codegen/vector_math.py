"""`exp`, `tanh`, `erf` and `erfc` of float32 vectors, as polynomials.

A C library takes one lane at a time, and so does many an OpenCL driver. These have no branch and no table, so every
lane takes the same few steps. Each is as accurate as OpenCL asks of a driver. The coefficients are minimax fits of the
relative error, by Lawson's algorithm.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce

from compiler.codegen.formula import Formula, as_bits, as_float
from compiler.ir import build
from compiler.ir.dtype import FLOAT32, DType
from compiler.ir.expr import BitAnd, Call, Div, Expr, ShiftLeft, Var
from compiler.ir.origin import NOWHERE
from compiler.ir.stmt import Suite
from compiler.ir.visit import find

_WHOLE_NUMBERS = 1.5 * 2**23  # beside this, a float32 has no room for a fraction, so adding it rounds
_LN2_HIGH = 355 / 512  # so short that its product with a power's exponent is exact
_EXPM1_OVER_X = (1, 0.49999997, 0.16666543, 0.0416672, 0.008366599, 0.0013882512)  # within ln(2) / 2 of 0
# fmt: off
_LOG_ERFC_OVER_X = (  # from 0 to 4
    -1.1283792, -0.63661647, -0.10281445, 0.019321825, -0.0002058648, -0.0012516426, 0.0003809649, -4.0703173e-05
)
_SCALED_ERFC_OVER_T = (  # of erfc(x) * exp(x * x), in t = 1 / (1 + 0.375 * x), for x from 0 to 10.1
    0.21161282, 0.21066093, 0.20523149, 0.12183247, 0.27293658, -0.2282411, 0.4313439, -0.28680414, 0.06142704
)
# fmt: on


def vectorized_functions(body: Suite) -> set[str]:
    """The names of those that get a polynomial there. Scalars get it too, or a ragged end would round differently."""
    calls = find(body, Call)
    return {call.name for call in calls if call.name in _BODIES and call.dtype.lanes > 1}


def polynomial_for(call: Call, vectorized: set[str]) -> Formula | None:
    return _formula(call.name, call.dtype) if call.name in vectorized and call.dtype.scalar is FLOAT32 else None


@cache
def _formula(name: str, dtype: DType) -> Formula:
    body, x = _BODIES[name], Var("x", dtype=dtype, origin=NOWHERE)
    made = Formula(f"polynomial_{name}_float{dtype.lanes if dtype.lanes > 1 else ''}", str(body.__doc__), x)
    made.result = body(made, x)
    return made


def _exp(made: Formula, x: Expr) -> Expr:
    """exp(x) is exp(rest) * 2^n, where x is n * ln(2) + rest."""
    x = made.let("capped", _at_most(x, 89))  # beyond these two, the answers are infinity and 0
    x = made.let("clamped", build.select(build.less(x, -150), -150, x))
    return _whole_power(made, *_split_power(made, x, bias=2 * 127))


def _whole_power(made: Formula, exponents: Expr, rest: Expr) -> Expr:
    """exp(rest) * 2^n. The power is applied in two halves, since 2^n itself may be no float."""
    first = made.let("first", build.binary(BitAnd, build.binary(ShiftLeft, exponents, 22), 0xFF800000))
    second = made.let("second", build.sub(build.binary(ShiftLeft, exponents, 23), first))
    return build.mul(build.mul(_series(rest, (1, *_EXPM1_OVER_X)), as_float(first)), as_float(second))


def _tanh(made: Formula, x: Expr) -> Expr:
    """tanh(|x|) is -e / (e + 2), where e is exp(-2 * |x|) - 1."""
    size = made.let("size", _at_most(build.call("abs", x), 10))
    e = made.let("e", _expm1(made, made.let("doubled", build.mul(size, -2))))
    return build.call("copysign", build.binary(Div, e, build.add(e, 2)), x)


def _erf(made: Formula, x: Expr) -> Expr:
    """erf(|x|) is 1 - exp(log(erfc(|x|))), and that logarithm is nearly a parabola."""
    size = made.let("size", _at_most(build.call("abs", x), 4))
    logarithm = made.let("logarithm", build.mul(_series(size, _LOG_ERFC_OVER_X), size))
    return build.call("copysign", _expm1(made, logarithm), x)


def _erfc(made: Formula, x: Expr) -> Expr:
    """erfc(|x|) is exp(-x * x) times a smooth factor. The square is taken in two parts, the larger exactly."""
    size = made.let("size", _at_most(build.call("abs", x), 10.5))
    high = made.let("high", as_float(build.binary(BitAnd, as_bits(size), 0xFFFFF000)))
    small = made.let("small", build.mul(build.sub(high, size), build.add(high, size)))
    exponents, rest = _split_power(made, made.let("large", build.mul(build.mul(high, -1), high)), 2 * 127, small)
    t = made.let("t", build.binary(Div, 1, build.add(build.mul(size, 0.375), 1)))
    factor = made.let("factor", build.mul(_series(t, _SCALED_ERFC_OVER_T), t))
    tail = made.let("tail", build.mul(factor, _whole_power(made, exponents, rest)))
    return build.select(build.less(x, 0), build.sub(2, tail), tail)


_BODIES = {"exp": _exp, "tanh": _tanh, "erf": _erf, "erfc": _erfc}
POLYNOMIAL_KINDS = tuple(f"polynomial_{name}" for name in _BODIES)


def _expm1(made: Formula, x: Expr) -> Expr:
    """exp(x) - 1, with all its digits near 0. For x from -80 to 0."""
    exponent, rest = _split_power(made, x, bias=127)
    power = made.let("power", as_float(build.binary(ShiftLeft, exponent, 23)))
    return build.add(build.mul(build.mul(power, rest), _series(rest, _EXPM1_OVER_X)), build.sub(power, 1))


def _split_power(made: Formula, x: Expr, bias: int, more: Expr | None = None) -> tuple[Expr, Expr]:
    """Writes x, with a little more, as n * ln(2) + rest for a whole n. Returns bits that end in n + bias, and rest."""
    whole = build.add(x, more) if more else x
    rounded = made.let("rounded", build.add(build.mul(whole, 1 / math.log(2)), _WHOLE_NUMBERS + bias))
    n = made.let("n", build.sub(rounded, _WHOLE_NUMBERS + bias))
    rest = build.add(build.sub(x, build.mul(n, _LN2_HIGH)), build.mul(n, _LN2_HIGH - math.log(2)))
    return as_bits(rounded), made.let("rest", build.add(rest, more) if more else rest)


def _series(x: Expr, coefficients: Sequence[float]) -> Expr:
    """By Horner's rule. The constant term comes first."""
    highest = build.const(coefficients[-1], x.dtype, NOWHERE)
    return reduce(lambda total, each: build.add(build.mul(total, x), each), coefficients[-2::-1], highest)


def _at_most(x: Expr, limit: float) -> Expr:
    """A NaN stays one."""
    return build.select(build.less(limit, x), limit, x)
