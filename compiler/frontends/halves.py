"""Frameworks work out an operator on float16 in float32, and round once. A step on the way may be beyond float16."""

from __future__ import annotations

from compiler.ir.dtype import FLOAT16, FLOAT32, DType


def wider_type(dtype: DType) -> DType | None:
    """The `out_dtype` of a product that a factor or a bias may bring back into range. None leaves it as it is."""
    return FLOAT32 if dtype is FLOAT16 else None
