"""OpenCL C's spellings of types, literals and a program's own names."""

from __future__ import annotations

import math
import re

from compiler.codegen.emulation import bits_of, bits_type
from compiler.codegen.opencl.helpers import HELPER_KINDS
from compiler.ir.dtype import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType
from compiler.ir.expr import FloatConst, IntConst
from compiler.ir.printer.expressions import number
from compiler.ir.writer import Names
from compiler.targets.opencl_c import OPENCL_C

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_SUFFIXES = {INT32: "", UINT32: "u", INT64: "L", UINT64: "UL"}
_HELPER = re.compile(f"({'|'.join(HELPER_KINDS)})_[a-z]+\\d*(_e\\dm\\d[a-z]*)?")


def c_names() -> Names:
    return Names((), _clean)


def can_name_kernel(name: str) -> bool:
    """The helpers that we write have names too."""
    return OPENCL_C.can_name_kernel(name) and ("_kernel" in name or not _HELPER.fullmatch(name))


def _clean(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "u", name)
    if not name[:1].isalpha():
        name = f"v{name}"
    is_taken = OPENCL_C.is_reserved(name) or name.startswith(HELPER_KINDS)
    return f"{name}_" if is_taken else name


def value_type(dtype: DType) -> str:
    """A float16 is held in a float, rounded after each operation, so that no device needs cl_khr_fp16."""
    if dtype.is_emulated:
        return value_type(bits_type(dtype))
    if dtype.is_float:
        scalar = "double" if dtype.bits == 64 else "float"
    else:
        scalar = "bool" if dtype.kind == "bool" else "u" * (dtype.kind == "uint") + _INTEGERS[dtype.bits]
    return scalar + (str(dtype.lanes) if dtype.lanes > 1 else "")


def element_type(dtype: DType) -> str:
    return "half" if dtype is FLOAT16 else "uchar" if dtype.kind == "bool" else value_type(dtype)


def has_vector_type(dtype: DType) -> bool:
    """Other vectors are handled a lane at a time. OpenCL has none of bools, and its comparisons give -1 for true."""
    is_native = not (dtype.is_bool or dtype.is_emulated or dtype.scalar is FLOAT16)
    return is_native and dtype.lanes in OPENCL_C.vector_widths


def literal(constant: IntConst | FloatConst) -> str:
    dtype, value = constant.dtype, constant.value
    if dtype.kind == "bool":
        return "true" if value else "false"
    if dtype.is_emulated:
        return f"({value_type(dtype)}){bits_of(value, dtype):#x} /* {number(constant)} */"
    if dtype.is_float and not math.isfinite(value):
        name = "NAN" if math.isnan(value) else "INFINITY"
        return ("-" if value < 0 else "") + (f"(double){name}" if dtype is FLOAT64 else name)
    if dtype.is_float:
        return number(constant) if dtype is FLOAT64 else f"{number(constant.replace(dtype=FLOAT32))}f"
    if dtype not in _SUFFIXES:
        return f"({value_type(dtype)}){value}"
    if value == dtype.lowest < 0:  # C would negate a literal that is one too large
        return f"{value_type(dtype).upper()}_MIN"
    return f"{value}{_SUFFIXES[dtype]}"
