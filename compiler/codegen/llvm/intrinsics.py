"""The functions of `ir/intrinsics.py`: LLVM's own where processors have an instruction, otherwise C's."""

from __future__ import annotations

import math
from collections.abc import Sequence

from compiler.codegen.llvm.arithmetic import cast, from_lanes, lane
from compiler.codegen.llvm.values import Value, constant, type_suffix
from compiler.codegen.llvm.writer import LlvmWriter
from compiler.ir.dtype import BOOL, FLOAT16, FLOAT32

_BUILT_IN = {name: name for name in ("sqrt", "floor", "ceil", "trunc", "nearbyint", "copysign")}
_BUILT_IN |= {"abs": "fabs", "round_away": "round"}
_NO_POISON = constant(0, BOOL)  # asks for an answer for every operand, 0 and the lowest integer included


def call_intrinsic(out: LlvmWriter, name: str, operands: Sequence[Value]) -> Value:
    first, dtype = operands[0], operands[0].dtype
    if not dtype.is_float:
        return _on_integers(out, name, first)
    if dtype.scalar is FLOAT16:  # C has no half-precision functions
        result = call_intrinsic(out, name, [cast(out, each, FLOAT32.with_lanes(dtype.lanes)) for each in operands])
        return cast(out, result, dtype) if result.dtype.is_float else result
    if name == "isnan":
        return out.define(name, BOOL.with_lanes(dtype.lanes), f"fcmp uno {first}, {first.text}")
    if name in ("isinf", "isfinite"):
        magnitude, infinity = call_intrinsic(out, "abs", operands), constant(math.inf, dtype)
        relation = "oeq" if name == "isinf" else "olt"
        return out.define(name, BOOL.with_lanes(dtype.lanes), f"fcmp {relation} {magnitude}, {infinity.text}")
    if name in _BUILT_IN:
        return out.call_pure(name, dtype, f"llvm.{_BUILT_IN[name]}.{type_suffix(dtype)}", *operands)
    function = name + "f" if dtype.scalar is FLOAT32 else name
    results = [
        out.call_pure(name, dtype.scalar, function, *(lane(out, each, index) for each in operands))
        for index in range(dtype.lanes)
    ]
    return from_lanes(out, results)


def _on_integers(out: LlvmWriter, name: str, value: Value) -> Value:
    dtype, suffix = value.dtype, type_suffix(value.dtype)
    match name:
        case "abs":
            return out.call_pure(name, dtype, f"llvm.abs.{suffix}", value, _NO_POISON) if dtype.kind == "int" else value
        case "popcount":
            return out.call_pure(name, dtype, f"llvm.ctpop.{suffix}", value)
        case "clz":
            return out.call_pure(name, dtype, f"llvm.ctlz.{suffix}", value, _NO_POISON)
    raise AssertionError(f"{name} is not defined on {dtype}")
