"""The `T.name(...)` calls that give a value. Each takes its origin first, then the arguments as TVM names them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from compiler.common.number_types import largest_float
from compiler.frontends.tvmscript.composed import COMPOSED, regroup_bits
from compiler.frontends.tvmscript.externs import ARITIES, function_called
from compiler.frontends.tvmscript.operands import (
    apply_binary,
    apply_intrinsic,
    apply_select,
    as_condition,
    as_dtype,
    as_expr,
    as_integer,
    is_number,
    meet,
)
from compiler.frontends.tvmscript.scope import Value
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BOOL, INT32, INT64, MAX_LANES, UINT32, DType, find_dtype
from compiler.ir.expr import Expr
from compiler.ir.intrinsics import INTRINSICS
from compiler.ir.origin import Origin, fault, unsupported

Builtin = Callable[..., Value]

BINARY_NAMES: dict[type[e.Binary], str] = {
    e.Add: "Add add",
    e.Sub: "Sub subtract",
    e.Mul: "Mul multiply",
    e.Div: "Div div truncdiv",
    e.Mod: "Mod truncmod fmod",
    e.FloorDiv: "FloorDiv floordiv indexdiv",
    e.FloorMod: "FloorMod floormod indexmod",
    e.Min: "Min min",
    e.Max: "Max max",
    e.BitAnd: "BitwiseAnd bitwise_and",
    e.BitOr: "BitwiseOr bitwise_or",
    e.BitXor: "BitwiseXor bitwise_xor",
    e.ShiftLeft: "LShift shift_left",
    e.ShiftRight: "RShift shift_right",
    e.And: "And all",
    e.Or: "Or any",
    e.Equal: "EQ",
    e.NotEqual: "NE",
    e.Less: "LT",
    e.LessEqual: "LE",
    e.Greater: "GT",
    e.GreaterEqual: "GE",
}
_INTRINSIC_ALIASES = {"fabs": "abs", "power": "pow", "round": "nearbyint", "rint": "nearbyint"}


def typed_constant(dtype: DType, origin: Origin, value: Value) -> Expr:
    """`T.float32(0.5)`, `T.float32("inf")`, `T.int64(3)`."""
    if isinstance(value, str) and dtype.is_float and value.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        value = float(value)
    if is_number(value) and dtype.is_float:
        return build.const(value, dtype, origin)
    if is_number(value) and dtype.is_integer and not dtype.lowest <= value <= dtype.highest:
        raise fault(
            origin,
            "dtype-mismatch",
            f"{value} does not fit in {dtype}, which holds {dtype.lowest} to {dtype.highest}.",
            "Use a wider type.",
        )
    return as_expr(value, origin, dtype)


def invert(origin: Origin, value: Value) -> Expr:
    expr = as_expr(value, origin)
    if expr.dtype.kind == "bool":
        return logical_not(origin, expr)
    return apply_binary(e.BitXor, expr, build.const(-1, expr.dtype, origin), origin)


def logical_not(origin: Origin, value: Value) -> Expr:
    return build.logical_not(as_condition(value, origin)).replace(origin=origin)


def _binary(operator: type[e.Binary], origin: Origin, a: Value, b: Value, *more: Value) -> Expr:
    first = apply_binary(operator, a, b, origin)
    return reduce(lambda left, right: apply_binary(operator, left, right, origin), more, first)


def _intrinsic(name: str, origin: Origin, *args: Value) -> Expr:
    if len(args) != INTRINSICS[name].arity:
        message = f"`T.{name}` takes {INTRINSICS[name].arity} argument(s), but has {len(args)} here."
        raise fault(origin, "syntax", message, "Give it one value for each argument.")
    return apply_intrinsic(name, list(args), origin)


def _extern(origin: Origin, result: Value, *args: Value) -> Expr:
    """Of C's functions, only those that are intrinsics anyway can be called."""
    symbol, dtype = result, find_dtype(result) if isinstance(result, str) else None
    if dtype and args:  # newer prints put the result's type first
        symbol, args = args[0], args[1:]
    name = function_called(str(symbol))
    if name is None or len(args := args[:1] if symbol == "llvm.ctlz" else args) != ARITIES[name]:
        raise unsupported(origin, f"calling the external function `{symbol}`", "Use one of TVMScript's math functions.")
    return as_expr(BUILTINS[f"T.{name}"](origin, *args), origin, dtype)


def _cast_node(origin: Origin, dtype: Value, value: Value) -> Expr:
    target, expr = as_dtype(dtype, origin), as_expr(value, origin)
    if isinstance(expr, e.IntConst | e.FloatConst) and target.lanes == 1 and expr.dtype is not target:
        return e.Cast(expr, dtype=target, origin=origin)
    return _cast(origin, expr, target)


def _cast(origin: Origin, value: Value, dtype: Value) -> Expr:
    target = as_dtype(dtype, origin)
    if isinstance(value, Expr) and target.lanes == 1:
        target = target.with_lanes(value.dtype.lanes)
    result = as_expr(value, origin, target)
    return result if result is value else result.replace(origin=origin)


def _reinterpret(origin: Origin, dtype: Value, value: Value) -> Expr:
    if not isinstance(dtype, str):  # old prints put the value first
        dtype, value = value, dtype
    target, expr = as_dtype(dtype, origin), as_expr(value, origin)
    if target.bits * target.lanes != expr.dtype.bits * expr.dtype.lanes or (target.bits == 1) != (expr.dtype.bits == 1):
        raise unsupported(origin, f"reinterpreting {expr.dtype} as {target}", "Use two types of the same width.")
    if target.lanes != expr.dtype.lanes:
        return regroup_bits(expr, target, origin)
    return expr if target is expr.dtype else e.Reinterpret(expr, dtype=target, origin=origin)


def _limit(sign: int, origin: Origin, dtype: Value) -> Expr:
    target = as_dtype(dtype, origin)
    if target.is_float:
        return build.const(sign * largest_float(target.scalar.name), target, origin)
    return build.const(target.highest if sign > 0 else target.lowest, target, origin)


def _ceildiv(origin: Origin, a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int) and b:
        return (a + b - 1) // b
    dividend, divisor = meet([as_integer(side, origin, "An operand of `T.ceildiv`") for side in (a, b)], origin)
    return build.ceildiv(dividend, divisor).replace(origin=origin) if build.int_value(divisor) != 1 else dividend


def lane_count(value: Value, origin: Origin) -> int:
    lanes = value.value if isinstance(value, e.IntConst) else value
    if not isinstance(lanes, int) or not 1 <= lanes <= MAX_LANES:
        raise unsupported(origin, "this number of lanes", f"Use a constant from 1 to {MAX_LANES}.")
    return lanes


def _ramp(origin: Origin, base: Value, stride: Value, lanes: Value) -> Expr:
    start, step = meet([as_integer(part, origin, "A ramp's base or stride") for part in (base, stride)], origin)
    return build.ramp(start, step, lane_count(lanes, origin))


def _broadcast(origin: Origin, value: Value, lanes: Value) -> Expr:
    expr = as_expr(value, origin)
    return as_expr(expr, origin, expr.dtype.with_lanes(lane_count(lanes, origin)))


def _position(value: Value, origin: Origin) -> int:
    if type(value) is not int or value < 0:
        raise fault(origin, "syntax", "A position is needed here.", "Write a whole number, counting from 0.")
    return value


def _argument_is(origin: Origin, index: Value, dtype: Value, ndim: Value = None, memory: Value = None) -> Expr:
    rank = None if ndim is None else _position(ndim, origin)
    if memory not in (None, "host", "device"):
        raise fault(origin, "syntax", "There is no such memory.", 'Write `memory="host"` or `memory="device"`.')
    return e.ArgumentIs(_position(index, origin), as_dtype(dtype, origin), rank, memory, dtype=BOOL, origin=origin)


def _argument_size(origin: Origin, index: Value, axis: Value) -> Expr:
    return e.ArgumentSize(_position(index, origin), _position(axis, origin), dtype=INT64, origin=origin)


def _python_float(origin: Origin, value: Value) -> Value:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise fault(origin, "syntax", "`float(...)` takes a constant.", 'Write `T.Cast("float32", ...)`.') from None


def _python_int(origin: Origin, value: Value) -> int:
    number = value.value if isinstance(value, e.IntConst) else value
    if not is_number(number) or not math.isfinite(number):
        raise fault(origin, "syntax", "`int(...)` takes a constant.", 'Write `T.Cast("int32", ...)`.')
    return int(number)


def _python_length(origin: Origin, items: Value) -> int:
    if not isinstance(items, tuple):
        raise fault(origin, "syntax", "`len(...)` takes a tuple or a list.", "For a buffer, write `A.shape[0]`.")
    return len(items)


def _python_extreme(operator: type[e.Binary], origin: Origin, a: Value, b: Value, *more: Value) -> Value:
    if all(map(is_number, (a, b, *more))):
        return (min if operator is e.Min else max)(a, b, *more)
    return _binary(operator, origin, a, b, *more)


BUILTINS: dict[str, Builtin] = {
    **{f"T.{name}": partial(_binary, node) for node, names in BINARY_NAMES.items() for name in names.split()},
    **{f"T.{name}": partial(_intrinsic, name) for name in INTRINSICS},
    **{f"T.{alias}": partial(_intrinsic, name) for alias, name in _INTRINSIC_ALIASES.items()},
    "T.Cast": _cast_node,
    "T.cast": _cast,
    "T.reinterpret": _reinterpret,
    "T.Select": lambda origin, condition, true_value, false_value: apply_select(
        condition, true_value, false_value, origin, guards=False
    ),
    "T.if_then_else": lambda origin, cond, t, f: apply_select(cond, t, f, origin, guards=True),
    "T.Not": logical_not,
    **dict.fromkeys(["T.BitwiseNot", "T.bitwise_not"], invert),
    **dict.fromkeys(["T.likely", "T.tvm_thread_invariant", "T.ignore_loop_partition"], lambda origin, cond: cond),
    "T.meta_var": lambda origin, value: value,
    "T.ceildiv": _ceildiv,
    "T.min_value": partial(_limit, -1),
    "T.max_value": partial(_limit, 1),
    "T.infinity": lambda origin, dtype: typed_constant(as_dtype(dtype, origin), origin, math.inf),
    **dict.fromkeys(
        ["T.IntImm", "T.FloatImm"], lambda origin, dtype, value: typed_constant(as_dtype(dtype, origin), origin, value)
    ),
    "T.const": lambda origin, value, dtype=None: as_expr(value, origin, dtype and as_dtype(dtype, origin)),
    **dict.fromkeys(["T.Ramp", "T.ramp"], _ramp),
    **dict.fromkeys(["T.Broadcast", "T.broadcast"], _broadcast),
    **COMPOSED,
    **dict.fromkeys(["T.call_extern", "T.call_pure_extern", "T.call_llvm_intrin", "T.call_llvm_pure_intrin"], _extern),
    **dict.fromkeys(["T.tvm_warp_activemask", "T.cuda.__activemask"], lambda origin: build.const(-1, UINT32, origin)),
    "T.arg_count": lambda origin: e.ArgumentCount(dtype=INT32, origin=origin),
    "T.arg_is": _argument_is,
    "T.arg_size": _argument_size,
    "min": partial(_python_extreme, e.Min),
    "max": partial(_python_extreme, e.Max),
    "abs": lambda origin, value: abs(value) if is_number(value) else _intrinsic("abs", origin, value),
    "float": _python_float,
    "int": _python_int,
    "len": _python_length,
}
