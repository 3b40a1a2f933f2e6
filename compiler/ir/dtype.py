"""Element types. There is one object for each, so they compare with `is`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from compiler.common.number_types import ADDED_TYPES, FLOAT8_TYPES

Kind = Literal["int", "uint", "float", "bool", "handle"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DType:
    name: str
    kind: Kind
    bits: int
    lanes: int
    lowest: int  # of an integer or a bool
    highest: int
    is_integer: bool
    is_float: bool
    is_emulated: bool  # processors lack it, so generated code holds its bits and computes in a wider type

    def __repr__(self) -> str:
        return self.name

    @property
    def is_bool(self) -> bool:
        return self.kind == "bool"

    @property
    def is_half(self) -> bool:
        """Whether it is float16 or bfloat16."""
        return self.is_float and self.bits == 16

    @property
    def is_for_storage(self) -> bool:
        """A float of 8 bits and a type of 4 can be moved and converted, but they have no arithmetic."""
        return self.is_emulated and self.bits <= 8

    @property
    def scalar(self) -> DType:
        return self.with_lanes(1)

    @property
    def bytes(self) -> int:
        """What one element takes in memory. A bool takes a whole byte, and so does a type of 4 bits."""
        return max(self.bits // 8, 1) * self.lanes

    def with_lanes(self, lanes: int) -> DType:
        return self if lanes == self.lanes else _intern(self.kind, self.bits, lanes, self.name.partition("x")[0])

    def holds(self, value: int) -> bool:
        return self.lowest <= value <= self.highest

    def wrap(self, value: int) -> int:
        """What is left of an integer at this width."""
        return (value - self.lowest) % (1 << self.bits) + self.lowest


_interned: dict[tuple[str, int], DType] = {}


def _intern(kind: Kind, bits: int, lanes: int = 1, scalar: str = "") -> DType:
    key = (scalar := scalar or f"{kind}{bits}", lanes)
    if key not in _interned:
        name = f"{scalar}x{lanes}" if lanes > 1 else scalar
        lowest = -(1 << bits - 1) if kind == "int" else 0
        highest, is_integer, is_float = lowest + (1 << bits) - 1, kind in ("int", "uint"), kind == "float"
        _interned[key] = DType(name, kind, bits, lanes, lowest, highest, is_integer, is_float, scalar in ADDED_TYPES)
    return _interned[key]


BOOL = _intern("bool", 1, scalar="bool")
HANDLE = _intern("handle", 64, scalar="handle")
INT8, INT16, INT32, INT64 = (_intern("int", bits) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (_intern("uint", bits) for bits in (8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (_intern("float", bits) for bits in (16, 32, 64))
BFLOAT16 = _intern("float", 16, scalar="bfloat16")
FLOAT8_E4M3, FLOAT8_E4M3_UZ, FLOAT8_E5M2, FLOAT8_E5M2_UZ, FLOAT8_E8M0 = (
    _intern("float", 8, scalar=name) for name in FLOAT8_TYPES
)
INT4, UINT4, FLOAT4 = _intern("int", 4), _intern("uint", 4), _intern("float", 4, scalar="float4_e2m1fn")

SCALAR_TYPES = {dtype.name: dtype for dtype in _interned.values()}
MAX_LANES = 64


def find_dtype(name: str) -> DType | None:
    """The type that a name such as "int8" or "float32x4" stands for."""
    scalar, separator, lanes = name.partition("x")
    dtype = BOOL if scalar == "uint1" else SCALAR_TYPES.get(scalar)
    if dtype is None or not separator:
        return dtype
    return dtype.with_lanes(int(lanes)) if lanes in map(str, range(1, MAX_LANES + 1)) else None


def promote(left: DType, right: DType) -> DType:
    """The type in which two operands meet: a float wins over an integer, then the wider, then the unsigned.

    Of two floats of one width, such as float16 and bfloat16, neither holds the other's numbers. They meet in float32.
    """
    winner = max(left, right, key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "uint"))
    if left.is_float and right.is_float and left.bits == right.bits and left.scalar is not right.scalar:
        winner = FLOAT32
    return winner.with_lanes(max(left.lanes, right.lanes))
