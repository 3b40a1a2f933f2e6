"""Conversions to and from the types that only store numbers."""

from __future__ import annotations

from compiler.common.number_types import largest_float
from compiler.frontends.graph.builder import Builder
from compiler.ir.dtype import FLOAT32, INT8, DType
from compiler.ir.graph import Operand


def computable(builder: Builder, x: Operand) -> Operand:
    """The same numbers in a type that has arithmetic."""
    dtype = builder.dtype(x)
    return builder.cast(x, FLOAT32 if dtype.is_float else INT8) if dtype.is_for_storage else x


def within_range(builder: Builder, x: Operand, dtype: DType) -> Operand:
    """Makes a cast to a narrow float saturate. By itself, `astype` gives infinity or NaN for what is too large."""
    if builder.dtype(x) is dtype:
        return x
    largest = largest_float(dtype.name)
    return builder.call("clip", builder.cast(x, FLOAT32), min=-largest, max=largest)
