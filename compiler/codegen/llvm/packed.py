"""Writing and reading the arguments of a packed function, each of which describes its own type and shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from compiler.codegen.llvm.arithmetic import instruction
from compiler.codegen.llvm.runtime_calls import NULL
from compiler.codegen.llvm.values import Value, constant, llvm_type
from compiler.codegen.llvm.writer import LlvmLine, LlvmWriter
from compiler.ir.dtype import BOOL, HANDLE, INT32, INT64, DType
from compiler.ir.expr import And, ArgumentIs, ArgumentSize
from compiler.targets.host_abi import ELEMENT_TYPES, SCALAR_RANK, MemoryKind

ARGUMENTS = Value(HANDLE, "%arguments")
ARGUMENT_COUNT = Value(INT32, "%argument_count")

_FIELDS = {"data": HANDLE, "shape": HANDLE, "rank": INT32, "dtype": INT32, "memory": INT32}


class Description(NamedTuple):
    data: Value
    shape: list[Value] | None  # None for a scalar
    dtype: DType
    memory: MemoryKind


def argument_type() -> LlvmLine:
    fields = ", ".join(llvm_type(dtype) for dtype in _FIELDS.values())
    return LlvmLine(f"%Argument = type {{ {fields} }}", comment=", ".join(_FIELDS))


def write_arguments(out: LlvmWriter, arguments: Sequence[Description]) -> Value:
    array = out.scratch("described", f"[{len(arguments)} x %Argument]")
    for index, (data, shape, dtype, memory) in enumerate(arguments):
        numbers = (SCALAR_RANK if shape is None else len(shape), ELEMENT_TYPES.index(dtype.name), memory)
        fields = [data, _write_shape(out, shape, index) if shape else NULL, *(constant(n, INT32) for n in numbers)]
        fixed = ", ".join(str(each) if each.text[0] != "%" else "ptr null" for each in fields)
        address = out.define(f"described{index}", HANDLE, f"getelementptr %Argument, {array}, i32 {index}")
        whole = f"{{ {fixed} }}"
        for position, each in enumerate(fields):
            if each.text[0] == "%":
                whole = out.define("argument", HANDLE, f"insertvalue %Argument {whole}, {each}, {position}").text
        out.emit(f"store %Argument {whole}, {address}", f"{dtype}, {'a scalar' if shape is None else 'a tensor'}")
    return array


def _write_shape(out: LlvmWriter, shape: Sequence[Value], index: int) -> Value:
    contents = f"[{len(shape)} x i64]"
    if all(size.number is not None for size in shape):
        name = "shape." + "x".join(size.text for size in shape)
        return out.globals.constant(f"{contents} [{', '.join(map(str, shape))}]", name)
    sizes = out.scratch(f"shape{index}", contents)
    for axis, size in enumerate(shape):
        out.emit(f"store {size}, {out.define('size.at', HANDLE, f'getelementptr i64, {sizes}, i32 {axis}')}")
    return sizes


def read_field(out: LlvmWriter, index: int, field: str, name: str = "") -> Value:
    position, dtype = list(_FIELDS).index(field), _FIELDS[field]
    code = f"getelementptr %Argument, {ARGUMENTS}, i32 {index}, i32 {position}"
    address = out.define(f"arg{index}.{field}.at", HANDLE, code)
    return out.define(name or f"arg{index}.{field}", dtype, f"load {llvm_type(dtype)}, {address}")


def argument_is(out: LlvmWriter, test: ArgumentIs) -> Value:
    def field_is(field: str, wanted: int, meaning: str) -> Value:
        found = read_field(out, test.index, field)
        return out.define(f"arg{test.index}.{field}.ok", BOOL, f"icmp eq {found}, {wanted}", meaning)

    dtype_ok = field_is("dtype", ELEMENT_TYPES.index(test.element.name), test.element.name)
    rank_ok = field_is("rank", SCALAR_RANK, "a scalar") if test.rank is None else field_is("rank", test.rank, "")
    both = instruction(out, And, dtype_ok, rank_ok, f"arg{test.index}.ok")
    if test.memory is None:
        return both
    memory_ok = field_is("memory", MemoryKind[test.memory.upper()].value, test.memory)
    return instruction(out, And, both, memory_ok, f"arg{test.index}.ok")


def argument_size(out: LlvmWriter, size: ArgumentSize) -> Value:
    name = f"arg{size.index}.size{size.axis}"
    address = read_field(out, size.index, "shape")
    if size.axis:
        address = out.define(f"{name}.at", HANDLE, f"getelementptr i64, {address}, i32 {size.axis}")
    return out.define(name, INT64, f"load i64, {address}")
