"""Reading the arguments of a packed function, each of which describes its own type and shape."""

from __future__ import annotations

from compiler.codegen.llvm.abi import ELEMENT_TYPES, SCALAR_RANK
from compiler.codegen.llvm.arithmetic import instruction
from compiler.codegen.llvm.values import Value, llvm_type
from compiler.codegen.llvm.writer import Line, Writer
from compiler.ir.dtype import BOOL, HANDLE, INT32, INT64
from compiler.ir.expr import And, ArgumentIs, ArgumentSize

ARGUMENTS = Value(HANDLE, "%arguments")
ARGUMENT_COUNT = Value(INT32, "%argument_count")

_FIELDS = {"data": HANDLE, "shape": HANDLE, "rank": INT32, "dtype": INT32}


def argument_type() -> Line:
    fields = ", ".join(llvm_type(dtype) for dtype in _FIELDS.values())
    return Line(f"%Argument = type {{ {fields} }}", comment=", ".join(_FIELDS))


def read_field(out: Writer, index: int, field: str, name: str = "") -> Value:
    position, dtype = list(_FIELDS).index(field), _FIELDS[field]
    code = f"getelementptr %Argument, {ARGUMENTS}, i32 {index}, i32 {position}"
    address = out.define(f"arg{index}.{field}.at", HANDLE, code)
    return out.define(name or f"arg{index}.{field}", dtype, f"load {llvm_type(dtype)}, {address}")


def argument_is(out: Writer, test: ArgumentIs) -> Value:
    def field_is(field: str, wanted: int, meaning: str) -> Value:
        found = read_field(out, test.index, field)
        return out.define(f"arg{test.index}.{field}.ok", BOOL, f"icmp eq {found}, {wanted}", meaning)

    dtype_ok = field_is("dtype", ELEMENT_TYPES.index(test.element.name), test.element.name)
    rank_ok = field_is("rank", SCALAR_RANK, "a scalar") if test.rank is None else field_is("rank", test.rank, "")
    return instruction(out, And, dtype_ok, rank_ok, f"arg{test.index}.ok")


def argument_size(out: Writer, size: ArgumentSize) -> Value:
    name = f"arg{size.index}.size{size.axis}"
    address = read_field(out, size.index, "shape")
    if size.axis:
        address = out.define(f"{name}.at", HANDLE, f"getelementptr i64, {address}, i32 {size.axis}")
    return out.define(name, INT64, f"load i64, {address}")
