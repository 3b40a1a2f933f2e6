"""Operators that make a tensor, or fill one."""

from __future__ import annotations

import numpy as np

from compiler.frontends.graph.builder import Size
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Value
from compiler.frontends.pytorch.operators.converter import converts
from compiler.frontends.pytorch.operators.scalars import as_position
from compiler.ir.dtype import FLOAT32, DType

_MAX_STEPS = 1 << 20


@converts("full")
def full(aten: Aten, size: list[Size], fill_value: Value, dtype: DType | None = None) -> Tensor:
    value = aten.cast(fill_value, dtype)
    return aten.call("full", value, shape=aten.sizes(size)) if size else value


@converts("full_like", "fill")
def full_like(aten: Aten, x: Tensor, fill_value: Value, dtype: DType | None = None) -> Tensor:
    return full(aten, list(aten.shape(x)), fill_value, dtype or aten.dtype(x))


@converts("new_full")
def new_full(aten: Aten, x: Tensor, size: list[Size], fill_value: Value, dtype: DType | None = None) -> Tensor:
    return full(aten, size, fill_value, dtype or aten.dtype(x))


def _declare_fill(name: str, value: int) -> None:
    @converts(name)
    def filled(aten: Aten, size: list[Size], dtype: DType | None = None) -> Tensor:
        return full(aten, size, value, dtype or FLOAT32)

    @converts(f"{name}_like")
    def filled_like(aten: Aten, x: Tensor, dtype: DType | None = None) -> Tensor:
        return full_like(aten, x, value, dtype)

    @converts(f"new_{name}")
    def new_filled(aten: Aten, x: Tensor, size: list[Size], dtype: DType | None = None) -> Tensor:
        return new_full(aten, x, size, value, dtype)


_declare_fill("zeros", 0)
_declare_fill("ones", 1)
_declare_fill("empty", 0)


@converts("empty_permuted", "empty_strided")
def empty_in_layout(aten: Aten, size: list[Size], order: list[Size], dtype: DType | None = None) -> Tensor:
    return full(aten, size, 0, dtype or FLOAT32)


@converts("zero")
def zero(aten: Aten, x: Tensor) -> Tensor:
    return full_like(aten, x, 0)


@converts("copy")
def copy(aten: Aten, x: Tensor, src: Value, non_blocking: bool = False) -> Tensor:
    return aten.broadcast(aten.cast(src, aten.dtype(x)), aten.shape(x))


@converts("scalar_tensor")
def scalar_tensor(aten: Aten, s: Value, dtype: DType | None = None) -> Tensor:
    return aten.cast(s, dtype or FLOAT32)


def _bound(aten: Aten, value: Value) -> Size | float:
    if not isinstance(value, Tensor):
        return value
    if (known := aten.if_constant(value)) is None:
        if not aten.dtype(value).is_integer:
            raise aten.refuse("a range whose bounds are floats that depend on data")
        return as_position(aten, value)
    return float(known.item()) if aten.dtype(value).is_float else int(known.item())


@converts("arange")
def arange(aten: Aten, start: Value, end: Value | None = None, step: Value = 1, dtype: DType | None = None) -> Tensor:
    first, last, stride = (_bound(aten, each) for each in ((0, start, step) if end is None else (start, end, step)))
    if dtype and dtype.is_integer and any(isinstance(each, float) and each % 1 for each in (first, last, stride)):
        raise aten.refuse(f"a range of {dtype} whose bounds or step have a fraction", "Give whole numbers.")
    return aten.call("arange", start=first, end=last, step=stride, dtype=dtype)


@converts("linspace")
def linspace(aten: Aten, start: float, end: float, steps: int, dtype: DType | None = None) -> Tensor:
    if steps > _MAX_STEPS:
        raise aten.refuse(f"`linspace` of more than {_MAX_STEPS:,} steps", "Scale a `torch.arange`.")
    if dtype and dtype.is_integer:
        start, end = int(start), int(end)
    # Each half is counted from its own end, which decides how integers are rounded.
    at, step = np.arange(steps), (end - start) / max(steps - 1, 1)
    values = np.where(at < max(steps // 2, 1), start + step * at, end - step * at[::-1])
    return aten.constant(values.astype((dtype or FLOAT32).name), "linspace")


@converts("eye")
def eye(aten: Aten, n: Size, m: Size | None = None, dtype: DType | None = None) -> Tensor:
    rows, columns = aten.reshape(arange(aten, n), [n, 1]), arange(aten, n if m is None else m)
    return aten.cast(aten.call("equal", rows, columns), dtype or FLOAT32)
