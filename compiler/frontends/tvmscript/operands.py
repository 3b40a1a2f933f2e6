"""TVM's typing of operands: a bare integer is int32, a bare float is float32, and the narrower side is widened."""

from __future__ import annotations

import sys

from compiler.frontends.tvmscript.scope import Value
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BOOL, FLOAT32, HANDLE, INT32, INT64, UINT64, DType, find_dtype, promote
from compiler.ir.expr import Buffer, Expr
from compiler.ir.intrinsics import INTRINSICS
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ops.checks import no_arithmetic

_ON_BOOLS: dict[type[e.Binary], type[e.Binary]] = {
    e.BitAnd: e.And,
    e.BitOr: e.Or,
    e.BitXor: e.NotEqual,
    e.Mul: e.And,
    e.Min: e.And,
    e.Max: e.Or,
    e.Equal: e.Equal,
    e.NotEqual: e.NotEqual,
}
_WIDENING = 'T.Cast("float32", ...)'
_INTEGERS_ONLY = (e.BitAnd, e.BitOr, e.BitXor, e.ShiftLeft, e.ShiftRight)


def is_number(value: Value) -> bool:
    return isinstance(value, int | float)


def as_dtype(value: Value, origin: Origin) -> DType:
    if isinstance(value, DType):
        return value
    if not isinstance(value, str):
        raise fault(origin, "syntax", "A dtype is needed here.", 'Write its name in quotes, such as "float32".')
    dtype = find_dtype(value)
    if dtype is None or dtype.kind == "handle":
        raise unsupported(origin, f"the dtype `{value}`", 'Use a type such as "int8", "bfloat16" or "float32".')
    return dtype


def natural_dtype(value: Value, origin: Origin) -> DType:
    if isinstance(value, Expr) and value.dtype is not HANDLE:
        return value.dtype
    if isinstance(value, bool | float):
        return BOOL if isinstance(value, bool) else FLOAT32
    if isinstance(value, int):
        for dtype in (INT32, INT64, UINT64):
            if dtype.holds(value):
                return dtype
        raise fault(
            origin, "dtype-mismatch", "This integer does not fit in 64 bits.", "Use a smaller one, below 2**63."
        )
    if isinstance(value, Buffer):
        raise fault(
            origin,
            "syntax",
            f"`{value.name}` is a whole buffer, but one number is needed here.",
            f"Pick an element: `{value.name}[{', '.join(f'i{axis}' for axis in range(len(value.shape))) or '()'}]`.",
        )
    raise fault(origin, "syntax", "A number is needed here.", "Use a constant, a variable or an element of a buffer.")


def _beside_floats(value: Value) -> Value:
    """Where a float is meant, an integer need not fit in 64 bits."""
    return float(value) if isinstance(value, int) and 2**63 < abs(value) <= sys.float_info.max else value


def as_expr(value: Value, origin: Origin, dtype: DType | None = None) -> Expr:
    """The value as an expression, converted to `dtype` if one is given."""
    if dtype and dtype.is_float:
        value = _beside_floats(value)
    natural = natural_dtype(value, origin)
    if not isinstance(value, Expr):
        return build.const(value, dtype or natural, origin)
    if dtype and natural.lanes not in (1, dtype.lanes):
        raise fault(
            origin,
            "dtype-mismatch",
            f"A vector of {natural.lanes} lanes stands where {dtype} is needed.",
            "Give both sides the same number of lanes.",
        )
    return build.cast(value, dtype or natural)


def as_condition(value: Value, origin: Origin, *, scalar: bool = False) -> Expr:
    return as_expr(value, origin, BOOL.with_lanes(1 if scalar else natural_dtype(value, origin).lanes))


def as_integer(value: Value, origin: Origin, role: str, *, vector: bool = False) -> Expr:
    expr = as_expr(value, origin)
    if expr.dtype is BOOL:
        return build.cast(expr, INT32)
    if not expr.dtype.is_integer or (expr.dtype.lanes > 1 and not vector):
        raise fault(
            origin,
            "dtype-mismatch",
            f"{role} must be an integer, but this is {expr.dtype}.",
            'Divide with `//`, or convert it with `T.Cast("int32", ...)`.',
        )
    return expr


def plain(size: Expr) -> Expr:
    """In a shape or a subscript, a constant's type makes no difference."""
    return build.index(size.value, size.origin) if isinstance(size, e.IntConst) and INT64.holds(size.value) else size


def meet(values: list[Value], origin: Origin) -> list[Expr]:
    """The operands in their common type. A bare literal goes there directly, so `0.1` beside a float64 is exact."""
    if any(isinstance(value, Expr) and value.dtype.is_float for value in values):
        values = list(map(_beside_floats, values))
    dtype = natural_dtype(values[0], origin)
    for value in values[1:]:
        dtype = promote(dtype, natural_dtype(value, origin))
    return [as_expr(value, origin, dtype) for value in values]


def apply_binary(operator: type[e.Binary], left: Value, right: Value, origin: Origin) -> Expr:
    if operator in (e.And, e.Or):
        left, right = as_condition(left, origin), as_condition(right, origin)
    a, b = meet([left, right], origin)
    if a.dtype.kind == "bool" and operator not in (e.And, e.Or):
        if operator in _ON_BOOLS:
            operator = _ON_BOOLS[operator]
        else:
            a, b = (build.cast(side, INT32.with_lanes(a.dtype.lanes)) for side in (a, b))
    if a.dtype.is_for_storage and not issubclass(operator, e.Compare):
        raise no_arithmetic(origin, a.dtype, _WIDENING)
    if a.dtype.is_float and operator in _INTEGERS_ONLY:
        raise fault(
            origin,
            "dtype-mismatch",
            f"Bitwise operators need integers, but this is {a.dtype}.",
            "Convert it with `T.Cast`, or read its bits with `T.reinterpret`.",
        )
    if a.dtype.is_float and operator in (e.FloorDiv, e.FloorMod):
        quotient = build.call("floor", build.binary(e.Div, a, b, origin))
        return quotient if operator is e.FloorDiv else build.binary(e.Sub, a, build.mul(quotient, b), origin)
    return build.binary(operator, a, b, origin)


def apply_intrinsic(name: str, values: list[Value], origin: Origin) -> Expr:
    args = meet(values, origin)
    dtype, wanted = args[0].dtype, INTRINSICS[name].operands
    if dtype.is_for_storage:
        raise no_arithmetic(origin, dtype, _WIDENING)
    if dtype.is_integer and name in ("floor", "ceil", "trunc", "nearbyint", "round_away"):
        return args[0]
    if dtype.kind == "bool" or wanted == ("integer" if dtype.is_float else "float"):
        if all(map(is_number, values)) and wanted == "float":
            return apply_intrinsic(name, [float(value) for value in values], origin)
        raise fault(
            origin,
            "dtype-mismatch",
            f"`T.{name}` needs {'an integer' if wanted == 'integer' else 'a float'}, but this is {dtype}.",
            f'Convert it first: `T.Cast("{"int32" if wanted == "integer" else "float32"}", ...)`.',
        )
    return build.call(name, *args).replace(origin=origin)


def apply_select(condition: Value, when_true: Value, when_false: Value, origin: Origin, *, guards: bool) -> Expr:
    test, (a, b) = as_condition(condition, origin), meet([when_true, when_false], origin)
    lanes = max(test.dtype.lanes, a.dtype.lanes)
    test, a = as_expr(test, origin, BOOL.with_lanes(lanes)), as_expr(a, origin, a.dtype.with_lanes(lanes))
    return build.select(test, a, b, guards=guards).replace(origin=origin)
