"""How LLVM spells our types and constants."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from compiler.codegen.emulation import bits_of, bits_type
from compiler.ir.dtype import BOOL, UINT8, DType

_FLOAT_TYPES = {16: "half", 32: "float", 64: "double"}


class Value(NamedTuple):
    """An operand. It prints with its type, as in `i32 %n`; `text` is the bare `%n`."""

    dtype: DType
    text: str
    number: float | None = None  # of a constant: what every lane holds

    def __str__(self) -> str:
        return f"{llvm_type(self.dtype)} {self.text}"


def llvm_type(dtype: DType) -> str:
    if dtype.lanes > 1:
        return f"<{dtype.lanes} x {llvm_type(dtype.scalar)}>"
    if dtype.kind == "handle":
        return "ptr"
    if dtype.is_emulated:
        return llvm_type(bits_type(dtype))
    return _FLOAT_TYPES[dtype.bits] if dtype.is_float else f"i{dtype.bits}"


def type_suffix(dtype: DType) -> str:
    """The type as it appears in an intrinsic's name, such as the `v4f32` of `llvm.sqrt.v4f32`."""
    lanes = f"v{dtype.lanes}" if dtype.lanes > 1 else ""
    return f"{lanes}{'f' if dtype.is_float else 'i'}{dtype.bits}"


def in_memory(dtype: DType) -> DType:
    """A bool is one bit in a register and one byte in memory."""
    return UINT8.with_lanes(dtype.lanes) if dtype.scalar is BOOL else dtype


def constant(number: float, dtype: DType) -> Value:
    """The number in every lane. A float must already be rounded to the type."""
    if dtype.lanes > 1:
        return Value(dtype, f"splat ({constant(number, dtype.scalar)})", number)
    if dtype is BOOL:
        return Value(dtype, "true" if number else "false", number)
    if dtype.is_emulated:
        return Value(dtype, str(bits_of(number, dtype)), number)
    return Value(dtype, _float_text(float(number)) if dtype.is_float else str(int(number)), number)


def _float_text(number: float) -> str:
    if not math.isfinite(number):
        return "0x" + struct.pack(">d", number).hex().upper()
    digits, separator, exponent = repr(number).partition("e")
    return (digits if "." in digits else digits + ".0") + separator + exponent


def string_constant(text: str) -> str:
    """The type and value of a C string."""
    encoded = text.replace("\0", " ").encode(errors="replace") + b"\0"
    escaped = "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in encoded)
    return f'[{len(encoded)} x i8] c"{escaped}"'
