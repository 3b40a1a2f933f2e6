"""OpenCL C's spellings: types, literals, and the names that a program's own must keep clear of."""

from __future__ import annotations

import math
import re

from compiler.codegen.opencl.helpers import HELPER_KINDS
from compiler.ir.dtype import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType
from compiler.ir.expr import FloatConst, IntConst
from compiler.ir.intrinsics import INTRINSICS
from compiler.ir.printer.expressions import number
from compiler.ir.writer import Names

VECTOR_WIDTHS = (2, 3, 4, 8, 16)

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_SUFFIXES = {INT32: "", UINT32: "u", INT64: "L", UINT64: "UL"}
_WORDS = """
    asm auto break case complex const constant continue default do else enum extern false for generic global goto if
    imaginary inline kernel linux local main pipe private read_only read_write register restrict return signed sizeof
    static struct switch true typedef typeof uniform union unix unsigned vec_step void volatile while write_only
    barrier fabs fmod max min rint round
    INFINITY INTTYPE MAXFLOAT MAX_KERNEL_ARGS MAX_KERNEL_NAME_LENGTH MAX_WORK_DIM NAN NULL
"""
_RESERVED = {*_WORDS.split(), *INTRINSICS}
_PATTERNS = re.compile(
    r"(bool|u?char|u?short|u?int|u?long|ulonglong|half|float|double|quad)(\d+(x\d+)?)?"
    r"|\w+_t|(as|atomic|cl|convert|get|memory|vload|vstore)_\w+|v(load|store)\d+"
    r"|(ATOMIC|CL|CLK|FLT|DBL|HALF|FP|HUGE|IMG|POCL|LLVM|CLANG|SPIR)_\w+"
    r"|[A-Z]+_(MAX|MIN|BIT)|M_(E|PI|LOG|LN|SQRT|[12]_)\w*"
)

# A variable may hide one of these functions, but a kernel may not be another of that name.
_FUNCTIONS = """
    abs_diff add_sat all any bitselect cbrt clamp cross ctz degrees distance dot enqueue_kernel fdim fma fmax fmin
    fract frexp hadd ilogb isequal isgreater isgreaterequal isless islessequal islessgreater isnormal isnotequal
    isordered isunordered ldexp length lgamma lgamma_r logb mad mad24 mad_hi mad_sat maxmag memcpy memmove memset minmag
    mix modf mul24 mul_hi nan nextafter normalize pown powr prefetch printf radians remainder remquo rhadd rootn rotate
    select shuffle shuffle2 sign signbit sincos smoothstep step sub_sat tgamma upsample
    acospi asinpi atanpi atan2pi cospi sinpi tanpi mem_fence read_mem_fence write_mem_fence wait_group_events
    fast_distance fast_length fast_normalize
"""
_HELPER = re.compile(f"({'|'.join(HELPER_KINDS)})_[a-z]+\\d*")
LONGEST_KERNEL_NAME = 200  # drivers name files after kernels


def c_names() -> Names:
    return Names((), _clean)


def kernel_name(hint: str) -> str:
    """One that any driver accepts, with room for a number after it."""
    stem = re.sub(r"[^A-Za-z0-9_]", "u", hint).lstrip("_")[: LONGEST_KERNEL_NAME - 20]
    return f"{stem}_kernel" if stem[:1].isalpha() and can_name_kernel(f"{stem}_kernel") else f"f{stem}_kernel"


def can_name_kernel(name: str) -> bool:
    if name.startswith("__") or len(name.encode()) > LONGEST_KERNEL_NAME or name in _FUNCTIONS.split():
        return False
    return "_kernel" in name or not (name in _RESERVED or _PATTERNS.fullmatch(name) or _HELPER.fullmatch(name))


def _clean(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "u", name)
    if not name[:1].isalpha():
        name = f"v{name}"
    is_taken = name in _RESERVED or name.startswith(HELPER_KINDS) or _PATTERNS.fullmatch(name)
    return f"{name}_" if is_taken else name


def value_type(dtype: DType) -> str:
    """A float16 is held in a float, rounded after each operation, so that no device needs cl_khr_fp16."""
    if dtype.is_float:
        scalar = "double" if dtype.bits == 64 else "float"
    else:
        scalar = "bool" if dtype.kind == "bool" else "u" * (dtype.kind == "uint") + _INTEGERS[dtype.bits]
    return scalar + (str(dtype.lanes) if dtype.lanes > 1 else "")


def element_type(dtype: DType) -> str:
    return "half" if dtype is FLOAT16 else "uchar" if dtype.kind == "bool" else value_type(dtype)


def has_vector_type(dtype: DType) -> bool:
    """Other vectors are handled a lane at a time. OpenCL has none of bools, and its comparisons give -1 for true."""
    return dtype.lanes in VECTOR_WIDTHS and dtype.kind != "bool" and dtype.scalar is not FLOAT16


def literal(constant: IntConst | FloatConst) -> str:
    dtype, value = constant.dtype, constant.value
    if dtype.kind == "bool":
        return "true" if value else "false"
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
