"""Operators in which each element along an axis depends on the one before it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.common.counts import counted
from compiler.common.number_types import is_float
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64, DType
from compiler.ir.expr import And, Expr, Or
from compiler.ops.arithmetic import astype_meaning
from compiler.ops.checks import (
    axis_of,
    bad_attribute,
    need_at_least,
    need_choice,
    need_elements,
    need_sizes,
    shape_mismatch,
    shaped,
)
from compiler.ops.loops import Index, Loops, Tensor, replaced, widened, working_type
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, larger, split_index, volume


def _declare_scan(
    name: str, combine: Callable[[Expr, Expr], Expr], neutral: float, meaning: np.ufunc, *, floats_only: bool = False
) -> None:
    @operator(name, Fusion.OPAQUE)
    def scan(
        loops: Loops, data: Tensor, axis: int | None = None, dtype: DType | None = None, exclusive: bool = False
    ) -> Tensor:
        """With no axis, it runs through all the elements."""
        result = dtype or data.dtype
        if result.is_bool or (floats_only and not result.is_float):
            fix = f'Use `dtype="{"float32" if floats_only else "int32"}"`.'
            raise bad_attribute(loops, f"cannot accumulate in {result}", fix)
        shape = (as_size(volume(data.shape), loops.origin),) if axis is None else data.shape
        along = axis_of(loops, axis or 0, len(shape))

        def term(i: Index) -> Expr:
            element = data[split_index(i[0], data.shape, loops.origin) if axis is None else i]
            return widened(build.cast(element, result))

        def shifted(i: Index) -> Expr:
            before = term(replaced(i, along, build.sub(i[along], 1)))
            return build.select(build.less(0, i[along]), before, neutral, guards=True)

        def step(totals: Tensor, k: Index) -> tuple[Index, Expr]:
            following = replaced(k, along, build.add(k[along], 1))
            return following, combine(totals[k], totals[following])

        steps = as_size(larger(polynomial(shape[along]) - 1, Polynomial.of(0), loops.origin), loops.origin)
        first, extents = shifted if exclusive else term, replaced(shape, along, steps)
        if working_type(result) is result:
            return loops.update(shape, first, extents, [along], step)
        totals = loops.update(shape, first, extents, [along], step, f"{name}_wide")
        return loops.compute(shape, lambda i: build.cast(totals[i], result))

    @scan.meaning
    def scan_meaning(data: Array, axis: int | None, dtype: np.dtype[Any] | None, exclusive: bool) -> Array:
        terms = astype_meaning(data.ravel() if axis is None else data, dtype or data.dtype)
        totals = meaning.accumulate(terms, axis or 0, float if is_float(terms.dtype) else terms.dtype)
        if exclusive:
            totals = np.roll(totals, 1, axis or 0)
            np.moveaxis(totals, axis or 0, 0)[:1] = meaning.identity
        return totals


def _add_logarithms(a: Expr, b: Expr) -> Expr:
    """`log(exp(a) + exp(b))`, with the larger taken out first so that nothing overflows."""
    high, low = build.maximum(a, b), build.minimum(a, b)
    total = build.add(high, build.call("log1p", build.call("exp", build.sub(low, high))))
    return build.select(build.call("isinf", high), high, total)


_declare_scan("cumsum", build.add, 0, np.add)
_declare_scan("cumprod", build.mul, 1, np.multiply)
_declare_scan("logcumsumexp", _add_logarithms, -math.inf, np.logaddexp, floats_only=True)


def _is_below(a: Expr, b: Expr) -> Expr:
    """Less than, where NaN is the largest number, as in NumPy's sort."""
    if not a.dtype.is_float:
        return build.less(a, b)
    only_b_is_nan = build.binary(And, build.call("isnan", b), build.logical_not(build.call("isnan", a)))
    return build.binary(Or, build.less(a, b), only_b_is_nan)


@operator("topk", Fusion.OPAQUE)
def topk(
    loops: Loops,
    data: Tensor,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    largest: bool = True,
    dtype: DType | None = None,
) -> Tensor | tuple[Tensor, ...]:
    need_elements(loops, "numbers", data)
    need_choice(loops, "ret_type", ret_type, ["both", "values", "indices"])
    axis, dtype = axis_of(loops, axis, data.rank), dtype or INT32
    if dtype.kind != "int" or dtype.bits < 32:
        raise bad_attribute(loops, f"cannot give indices of type {dtype}", 'Use "int32" or "int64".')
    size = data.shape[axis]
    if k > (math.inf if (known := build.int_value(size)) is None else known):
        raise shape_mismatch(loops, f"cannot choose {counted(k, 'element')}, as {shaped(data)}", "Use a smaller `k`.")
    need_at_least(loops, size, max(k, 0), f"an axis of at least {counted(k, 'element')}")
    found = _ranked(loops, data, axis, loops.size(k) if k > 0 else size, largest, dtype)
    values = loops.compute(found.shape, lambda i: data[replaced(i, axis, build.maximum(found[i], 0))])
    return (values, found) if ret_type == "both" else values if ret_type == "values" else found


def _ranked(loops: Loops, data: Tensor, axis: int, count: Expr, largest: bool, dtype: DType) -> Tensor:
    """A selection sort that stops after `count` rounds. Each finds the best element behind the last found."""
    shape, size = replaced(data.shape, axis, count), data.shape[axis]

    def step(found: Tensor, at: Index) -> tuple[Index, Expr]:
        i, candidate = at[:-1], build.cast(at[-1], dtype)

        def beats(one: Expr, other: Expr) -> Expr:
            values = data[replaced(i, axis, one)], data[replaced(i, axis, other)]
            return _is_below(*(values[::-1] if largest else values))

        # The last is -1 only if a symbolic size is below `k`.
        last = build.maximum(found[replaced(i, axis, build.sub(i[axis], 1))], 0)
        wins_tie = build.binary(And, build.less(last, candidate), build.logical_not(beats(candidate, last)))
        is_unused = build.binary(Or, build.equal(i[axis], 0), build.binary(Or, beats(last, candidate), wins_tie))
        is_best = build.binary(Or, build.less(found[i], 0), beats(candidate, found[i]))
        return i, build.select(build.binary(And, is_unused, is_best), candidate, found[i])

    return loops.update(shape, lambda i: loops.const(-1, dtype), [*shape, size], [axis, data.rank], step, "places")


@topk.meaning
def _topk_meaning(data: Array, k: int, axis: int, ret_type: str, largest: bool, _: object) -> Any:
    size = data.shape[axis]
    if k > size:
        raise ValueError(f"an axis of size {size} has no {counted(k, 'element')}")
    if largest:  # sorting from the far end keeps equal elements in their order
        order = size - 1 - np.flip(np.argsort(np.flip(data, axis), axis, stable=True), axis)
    else:
        order = np.argsort(data, axis, stable=True)
    places = np.take(order, np.arange(k if k > 0 else size), axis)
    values = np.take_along_axis(data, places, axis)
    return {"both": (values, places), "values": values, "indices": places}[ret_type]


@operator("top_places", Fusion.OPAQUE)
def top_places(loops: Loops, data: Tensor, size: Expr, axis: int = -1, largest: bool = True) -> Tensor:
    """The indices of `topk`, for a `k` that may be symbolic or 0."""
    need_elements(loops, "numbers", data)
    need_sizes(loops, [size])
    axis = axis_of(loops, axis, data.rank)
    need_at_least(loops, data.shape[axis], polynomial(size), "an axis with as many elements as are asked for")
    return _ranked(loops, data, axis, size, largest, INT64)


@top_places.meaning
def _top_places_meaning(data: Array, size: int, axis: int, largest: bool) -> Array:
    return np.take(_topk_meaning(data, size, axis, "indices", largest, None), np.arange(size), axis)


@operator("sort", Fusion.OPAQUE)
def sort(loops: Loops, x: Tensor, axis: int = -1, descending: bool = False) -> Tensor | tuple[Tensor, ...]:
    return topk.define(loops, x, 0, axis, "values", descending)


@operator("argsort", Fusion.OPAQUE)
def argsort(
    loops: Loops, data: Tensor, axis: int = -1, descending: bool = False, dtype: DType = INT32
) -> Tensor | tuple[Tensor, ...]:
    return topk.define(loops, data, 0, axis, "indices", descending, dtype)


sort.meaning(lambda x, axis, descending: _topk_meaning(x, 0, axis, "values", descending, None))
argsort.meaning(lambda data, axis, descending, dtype: _topk_meaning(data, 0, axis, "indices", descending, dtype))
