"""Operators and casts, with exactly the meaning that `ir/expr.py` gives them.

LLVM leaves several cases undefined that we define: overflow (so nothing here is `nsw`), division by zero, shifts by
the width or more, and floats that do not fit an integer.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.codegen.llvm.values import Value, constant, llvm_type, type_suffix
from compiler.codegen.llvm.writer import LlvmWriter
from compiler.ir import expr as ir
from compiler.ir.dtype import BOOL, FLOAT16, FLOAT32, DType

# For each operator: what its result is called, and its instruction for floats, signed and unsigned integers.
_INSTRUCTIONS: dict[type[ir.Binary], tuple[str, str, str, str]] = {
    ir.Add: ("sum", "fadd", "add", "add"),
    ir.Sub: ("difference", "fsub", "sub", "sub"),
    ir.Mul: ("product", "fmul", "mul", "mul"),
    ir.Div: ("quotient", "fdiv", "sdiv", "udiv"),
    ir.Mod: ("remainder", "frem", "srem", "urem"),
    ir.Min: ("min", "llvm.minimum", "llvm.smin", "llvm.umin"),
    ir.Max: ("max", "llvm.maximum", "llvm.smax", "llvm.umax"),
    ir.BitAnd: ("bits", "", "and", "and"),
    ir.BitOr: ("bits", "", "or", "or"),
    ir.BitXor: ("bits", "", "xor", "xor"),
    ir.ShiftLeft: ("shifted", "", "shl", "shl"),
    ir.ShiftRight: ("shifted", "", "ashr", "lshr"),
    ir.And: ("both", "", "and", "and"),
    ir.Or: ("either", "", "or", "or"),
    ir.Equal: ("equal", "fcmp oeq", "icmp eq", "icmp eq"),
    ir.NotEqual: ("unequal", "fcmp une", "icmp ne", "icmp ne"),
    ir.Less: ("less", "fcmp olt", "icmp slt", "icmp ult"),
    ir.LessEqual: ("at_most", "fcmp ole", "icmp sle", "icmp ule"),
    ir.Greater: ("greater", "fcmp ogt", "icmp sgt", "icmp ugt"),
    ir.GreaterEqual: ("at_least", "fcmp oge", "icmp sge", "icmp uge"),
}


def binary(out: LlvmWriter, operator: type[ir.Binary], left: Value, right: Value) -> Value:
    if operator in (ir.Div, ir.Mod, ir.FloorDiv, ir.FloorMod) and not left.dtype.is_float:
        return _divide_integers(out, operator, left, right)
    if operator in (ir.ShiftLeft, ir.ShiftRight):
        right = _shift_count(out, right)
    return instruction(out, operator, left, right)


def instruction(out: LlvmWriter, operator: type[ir.Binary], left: Value, right: Value | int, name: str = "") -> Value:
    """The one instruction behind an operator, with no guard around it."""
    dtype = left.dtype
    if not isinstance(right, Value):
        right = constant(right, dtype)
    usual_name, for_floats, for_signed, for_unsigned = _INSTRUCTIONS[operator]
    opcode = {"float": for_floats, "int": for_signed}.get(dtype.kind, for_unsigned)
    if dtype.lanes > 1 and opcode in ("fadd", "fsub", "fmul"):
        opcode += " contract"  # a product and a sum may then be one instruction, as they may in OpenCL C
    if dtype.lanes > 1 and opcode in ("llvm.minimum", "llvm.maximum"):  # these order -0 and 0 too, at twice the cost
        wins = instruction(out, ir.Less if operator is ir.Min else ir.Greater, left, right)
        is_nan = instruction(out, ir.NotEqual, left, left, "is_nan")
        return select(out, is_nan, left, select(out, wins, left, right), name or usual_name)
    if opcode.startswith("llvm."):
        return out.call_pure(name or usual_name, dtype, f"{opcode}.{type_suffix(dtype)}", left, right)
    result = BOOL.with_lanes(dtype.lanes) if issubclass(operator, ir.Compare) else dtype
    return out.define(name or usual_name, result, f"{opcode} {left}, {right.text}")


def select(out: LlvmWriter, condition: Value, when_true: Value, when_false: Value, name: str = "chosen") -> Value:
    return out.define(name, when_true.dtype, f"select {condition}, {when_true}, {when_false}")


def negate(out: LlvmWriter, value: Value) -> Value:
    if value.dtype.is_float:
        return out.define("negated", value.dtype, f"fneg {value}")
    return instruction(out, ir.Sub, constant(0, value.dtype), value, "negated")


def _shift_count(out: LlvmWriter, count: Value) -> Value:
    if count.number is not None:
        return constant(count.number % count.dtype.bits, count.dtype)
    return instruction(out, ir.BitAnd, count, count.dtype.bits - 1, "count")


def _divide_integers(out: LlvmWriter, operator: type[ir.Binary], dividend: Value, divisor: Value) -> Value:
    """Processors trap on `x / 0` and on `lowest / -1`, so those two divisors are replaced by 1.

    That leaves the remainder 0. For both of them the quotient is `x * divisor`: 0, and `-x` wrapped.
    """
    if divisor.number is not None and divisor.number not in (0, -1):
        return _divide(out, operator, dividend, divisor)
    out.comment("dividing by 0 gives 0, and no division may trap")
    traps = instruction(out, ir.Equal, divisor, 0, "by_zero")
    if divisor.dtype.kind == "int":
        traps = instruction(out, ir.Or, traps, instruction(out, ir.Equal, divisor, -1, "by_minus_one"), "may_trap")
    result = _divide(out, operator, dividend, select(out, traps, constant(1, divisor.dtype), divisor, "divisor"))
    if operator in (ir.Mod, ir.FloorMod):
        return result
    return select(out, traps, instruction(out, ir.Mul, dividend, divisor), result, "quotient")


def _divide(out: LlvmWriter, operator: type[ir.Binary], dividend: Value, divisor: Value) -> Value:
    wants_quotient = operator in (ir.Div, ir.FloorDiv)
    if operator in (ir.Div, ir.Mod) or dividend.dtype.kind != "int":
        return instruction(out, ir.Div if wants_quotient else ir.Mod, dividend, divisor)
    # The instruction rounds toward zero. It has rounded up if it leaves a remainder whose sign is not the divisor's.
    remainder = instruction(out, ir.Mod, dividend, divisor)
    inexact = instruction(out, ir.NotEqual, remainder, 0, "inexact")
    signs_differ = instruction(out, ir.Less, instruction(out, ir.BitXor, remainder, divisor), 0, "signs_differ")
    rounded_up = instruction(out, ir.And, inexact, signs_differ, "rounded_up")
    if wants_quotient:
        quotient = instruction(out, ir.Div, dividend, divisor)
        return select(out, rounded_up, instruction(out, ir.Sub, quotient, 1), quotient, "floor_quotient")
    return select(out, rounded_up, instruction(out, ir.Add, remainder, divisor), remainder, "floor_remainder")


def cast(out: LlvmWriter, value: Value, dtype: DType, name: str = "") -> Value:
    source = value.dtype
    name = name or f"as_{dtype.scalar.name}"
    if source is dtype:
        return value
    if dtype.scalar is BOOL:
        return instruction(out, ir.NotEqual, value, 0, name)
    if source.is_float and dtype.is_integer:
        if source.scalar is FLOAT16:
            value = cast(out, value, FLOAT32.with_lanes(source.lanes))
        opcode = "fptosi" if dtype.kind == "int" else "fptoui"
        return out.call_pure(name, dtype, f"llvm.{opcode}.sat.{type_suffix(dtype)}.{type_suffix(value.dtype)}", value)
    if source.is_float:
        opcode = "fpext" if dtype.bits > source.bits else "fptrunc"
    elif dtype.is_float:
        opcode = "sitofp" if source.kind == "int" else "uitofp"
    elif value.number is not None:
        return constant(dtype.wrap(int(value.number)), dtype)
    elif dtype.bits == source.bits:
        return Value(dtype, value.text)  # LLVM's integers have no sign; its instructions do
    elif dtype.bits < source.bits:
        opcode = "trunc"
    else:
        opcode = "sext" if source.kind == "int" else "zext"
    return out.define(name, dtype, f"{opcode} {value} to {llvm_type(dtype)}")


def lane(out: LlvmWriter, vector: Value, index: int) -> Value:
    if vector.number is not None:
        return constant(vector.number, vector.dtype.scalar)
    if vector.dtype.lanes == 1:
        return vector
    return out.define(f"lane{index}", vector.dtype.scalar, f"extractelement {vector}, i32 {index}")


def from_lanes(out: LlvmWriter, lanes: Sequence[Value]) -> Value:
    if len(lanes) == 1:
        return lanes[0]
    vector = Value(lanes[0].dtype.with_lanes(len(lanes)), "poison")
    for index, value in enumerate(lanes):
        vector = out.define("vector", vector.dtype, f"insertelement {vector}, {value}, i32 {index}")
    return vector


def broadcast(out: LlvmWriter, value: Value, lanes: int) -> Value:
    dtype = value.dtype.with_lanes(lanes)
    if dtype is value.dtype:
        return value
    if value.number is not None:
        return constant(value.number, dtype)
    unset = Value(dtype, "poison")
    first = out.define("first_lane", dtype, f"insertelement {unset}, {value}, i32 0")
    return out.define("broadcast", dtype, f"shufflevector {first}, {unset}, <{lanes} x i32> zeroinitializer")


def ramp(out: LlvmWriter, base: Value, stride: Value, lanes: int) -> Value:
    steps = ", ".join(str(constant(index, base.dtype)) for index in range(lanes))
    offsets = Value(base.dtype.with_lanes(lanes), f"<{steps}>")
    if stride.number != 1:
        offsets = instruction(out, ir.Mul, offsets, broadcast(out, stride, lanes), "offsets")
    return instruction(out, ir.Add, broadcast(out, base, lanes), offsets, "ramp")
