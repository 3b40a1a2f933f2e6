"""Operators that collapse an axis, scan it or sort it."""

from __future__ import annotations

import math

from compiler.frontends.graph.builder import Size
from compiler.frontends.graph.reductions import log_sum_exp, reduced
from compiler.frontends.pytorch.operators.arithmetic import binary, div, power, sub
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import converts, rounds_once, takes_scalar
from compiler.ir import graph as g
from compiler.ir.dtype import INT64, UINT8, DType


def _axes(aten: Aten, x: Tensor, dim: list[int] | None) -> list[int] | None:
    """An empty list means all of them."""
    return dim if dim and aten.rank(x) else None


def _reduced(aten: Aten, operator: str, x: Tensor, dim: list[int] | None, keepdim: bool) -> Tensor:
    operator = {"sum": "max", "prod": "min"}.get(operator, operator) if aten.dtype(x).is_bool else operator
    return reduced(aten, operator, x, _axes(aten, x, dim), keepdim)


def _accumulated(aten: Aten, x: Tensor, dtype: DType | None) -> Tensor:
    return aten.cast(x, dtype or (None if aten.dtype(x).is_float else INT64))


def _declare_fold(name: str) -> None:
    @converts(name)
    def fold(
        aten: Aten, x: Tensor, dim: list[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None
    ) -> Tensor:
        return _reduced(aten, name, _accumulated(aten, x, dtype), dim, keepdim)


def _declare_scan(name: str) -> None:
    @converts(name)
    @takes_scalar
    def scan(aten: Aten, x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        return aten.call(name, _accumulated(aten, x, dtype), axis=dim)


def _declare_extreme(name: str, logical: str) -> None:
    @converts(f"a{name}")
    def value(aten: Aten, x: Tensor, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
        return _reduced(aten, name, x, dim, keepdim)

    @converts(f"arg{name}")
    @takes_scalar
    def place(aten: Aten, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return aten.call(
            f"arg{name}", aten.cast(x, UINT8 if aten.dtype(x).is_bool else None), axis=dim, keepdims=keepdim
        )

    @converts(name)
    def of_two(aten: Aten, x: Tensor, other: g.Operand | None = None) -> Tensor:
        return value(aten, x) if other is None else binary(aten, f"{name}imum", x, other)

    @converts(name)
    def value_and_place(aten: Aten, x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
        return [value(aten, x, [dim], keepdim), place(aten, x, dim, keepdim)]

    @converts(logical)
    def test(aten: Aten, x: Tensor, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
        result = aten.truth(x) if dim == [] else value(aten, aten.truth(x), dim, keepdim)
        return aten.cast(result, UINT8 if aten.dtype(x) is UINT8 else None)


for _name in ("sum", "prod", "mean"):
    _declare_fold(_name)
_declare_scan("cumsum")
_declare_scan("cumprod")
_declare_extreme("max", "any")
_declare_extreme("min", "all")


def _declare_spread(name: str) -> None:
    @converts(f"{name}_mean")
    def of_all_with_mean(aten: Aten, x: Tensor, unbiased: bool) -> list[Tensor]:
        return with_mean(aten, x, None, unbiased)

    @converts(name)
    def of_all(aten: Aten, x: Tensor, unbiased: bool) -> Tensor:
        return spread(aten, x, None, unbiased)

    @converts(name)
    @rounds_once
    @takes_scalar
    def spread(
        aten: Aten,
        x: Tensor,
        dim: list[int] | None = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: float | None = None,
    ) -> Tensor:
        variance = _reduced(aten, "variance", x, dim, keepdim)
        if lost := (int(unbiased) if correction is None else correction):
            count = aten.product(aten.size(x, axis) for axis in dim or range(aten.rank(x)))
            terms = aten.cast(count, aten.dtype(x))
            freedom = binary(aten, "maximum", sub(aten, terms, lost), 0)
            variance = binary(aten, "multiply", variance, div(aten, terms, freedom))
        return aten.call("sqrt", variance) if name == "std" else variance

    @converts(f"{name}_mean")
    def with_mean(
        aten: Aten,
        x: Tensor,
        dim: list[int] | None = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: float | None = None,
    ) -> list[Tensor]:
        return [spread(aten, x, dim, unbiased, keepdim, correction), _reduced(aten, "mean", x, dim, keepdim)]


_declare_spread("var")
_declare_spread("std")


@converts("logsumexp")
@rounds_once
def logsumexp(aten: Aten, x: Tensor, dim: list[int], keepdim: bool = False) -> Tensor:
    return log_sum_exp(aten, aten.floats(x), _axes(aten, x, dim), keepdim)


@converts("linalg_vector_norm", "norm")
def vector_norm(
    aten: Aten,
    x: Tensor,
    ord: float | None = 2,
    dim: list[int] | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    ord, sizes = 2 if ord is None else ord, aten.call("abs", aten.cast(x, dtype))
    if math.isinf(ord):
        return _reduced(aten, "max" if ord > 0 else "min", sizes, dim, keepdim)
    if ord == 0:
        return _reduced(aten, "sum", aten.cast(aten.truth(sizes), aten.dtype(sizes)), dim, keepdim)
    wide = aten.widened(sizes)
    return aten.cast(
        power(aten, _reduced(aten, "sum", power(aten, wide, ord), dim, keepdim), 1 / ord), aten.dtype(sizes)
    )


@converts("topk")
@takes_scalar
def topk(aten: Aten, x: Tensor, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Tensor]:
    if not isinstance(k, int):
        places = aten.call("top_places", x, size=k, axis=dim, largest=largest)
        return [aten.call("gather_elements", x, places, axis=dim), places]
    results = g.items(aten.call("topk", x, k=k, axis=dim, largest=largest, dtype=INT64))
    return results if k else [aten.slice(each, dim, 0, 0) for each in results]


@converts("sort")
@takes_scalar
def sort(aten: Aten, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Tensor]:
    numbers = aten.cast(x, UINT8 if aten.dtype(x).is_bool else None)
    values, places = g.items(aten.call("topk", numbers, k=0, axis=dim, largest=descending, dtype=INT64))
    return [aten.cast(values, aten.dtype(x)), places]


@converts("argsort")
def argsort(aten: Aten, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Tensor:
    return sort(aten, x, dim, descending)[1]


@converts("diff")
def differences(
    aten: Aten, x: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    if n:
        parts = [each for each in (prepend, x, append) if each is not None]
        x = aten.join([aten.cast(each, aten.common_type(*parts)) for each in parts], aten.axis(x, dim))
    for _ in range(n):
        later, earlier = aten.slice(x, dim, 1), aten.slice(x, dim, 0, -1)
        x = aten.call("not_equal" if aten.dtype(x).is_bool else "subtract", later, earlier)
    return x
