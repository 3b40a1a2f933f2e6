"""Element types. There is one object for each, so they compare with `is`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["int", "uint", "float", "bool", "handle"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DType:
    name: str
    kind: Kind
    bits: int
    lanes: int
    lowest: int  # of an integer or a bool
    highest: int

    def __repr__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_bool(self) -> bool:
        return self.kind == "bool"

    @property
    def scalar(self) -> DType:
        return self.with_lanes(1)

    @property
    def bytes(self) -> int:
        """What one element takes in memory. A bool takes a whole byte."""
        return max(self.bits // 8, 1) * self.lanes

    def with_lanes(self, lanes: int) -> DType:
        return self if lanes == self.lanes else _intern(self.kind, self.bits, lanes)

    def holds(self, value: int) -> bool:
        return self.lowest <= value <= self.highest

    def wrap(self, value: int) -> int:
        """What is left of an integer at this width."""
        return (value - self.lowest) % (1 << self.bits) + self.lowest


_interned: dict[tuple[Kind, int, int], DType] = {}


def _intern(kind: Kind, bits: int, lanes: int = 1) -> DType:
    key = (kind, bits, lanes)
    if key not in _interned:
        name = kind if kind in ("bool", "handle") else f"{kind}{bits}"
        lowest = -(1 << bits - 1) if kind == "int" else 0
        name += f"x{lanes}" if lanes > 1 else ""
        _interned[key] = DType(name, kind, bits, lanes, lowest, lowest + (1 << bits) - 1)
    return _interned[key]


BOOL = _intern("bool", 1)
HANDLE = _intern("handle", 64)
INT8, INT16, INT32, INT64 = (_intern("int", bits) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (_intern("uint", bits) for bits in (8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (_intern("float", bits) for bits in (16, 32, 64))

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
    """The type in which two operands meet: a float wins over an integer, then the wider, then the unsigned."""
    winner = max(left, right, key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "uint"))
    return winner.with_lanes(max(left.lanes, right.lanes))
