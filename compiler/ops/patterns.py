"""Operators that repeat a tensor, or mark places in one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Binary, Expr, GreaterEqual, LessEqual
from compiler.ops.attributes import Sizes
from compiler.ops.checks import axis_of, need_elements, need_rank, need_sizes
from compiler.ops.loops import Index, Loops, Tensor, replaced
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, split_index, volume


@operator("tile", Fusion.INJECTIVE)
def tile(loops: Loops, data: Tensor, repeats: Sizes) -> Tensor:
    need_sizes(loops, repeats)
    ones = (loops.size(1),) * abs(data.rank - len(repeats))
    sizes, counts = (ones + data.shape, repeats) if data.rank < len(repeats) else (data.shape, ones + repeats)
    shape = [as_size(volume(pair), loops.origin) for pair in zip(sizes, counts, strict=True)]

    def element(i: Index) -> Expr:
        axes = zip(i, sizes, counts, strict=True)
        plain = [(at, size, build.int_value(count) == 1 or build.int_value(size) == 0) for at, size, count in axes]
        return data.stretched([at if is_plain else build.floormod(at, size) for at, size, is_plain in plain])

    return loops.compute(shape, element)


tile.meaning(np.tile)


@operator("repeat", Fusion.INJECTIVE)
def repeat(loops: Loops, data: Tensor, repeats: int, axis: int | None = None) -> Tensor:
    need_sizes(loops, [loops.size(repeats)])
    divisor = max(repeats, 1)
    if axis is None:
        flat = [as_size(volume(data.shape) * repeats, loops.origin)]
        return loops.compute(flat, lambda i: data[split_index(build.floordiv(i[0], divisor), data.shape, loops.origin)])
    along = axis_of(loops, axis, data.rank)
    shape = replaced(data.shape, along, as_size(polynomial(data.shape[along]) * repeats, loops.origin))
    return loops.compute(shape, lambda i: data[replaced(i, along, build.floordiv(i[along], divisor))])


repeat.meaning(np.repeat)


def _declare_triangle(name: str, keeps: type[Binary], meaning: Callable[..., Any]) -> None:
    @operator(name, Fusion.ELEMENTWISE)
    def triangle(loops: Loops, x: Tensor, k: int = 0) -> Tensor:
        need_rank(loops, x, 2, or_more=True)
        return loops.compute(x.shape, lambda i: build.select(build.binary(keeps, build.sub(i[-1], i[-2]), k), x[i], 0))

    @triangle.meaning
    def triangle_meaning(x: Array, k: int) -> Array:
        is_kept = meaning(np.ones(x.shape[-2:], bool), min(max(k, -x.shape[-2]), x.shape[-1]))
        return np.where(is_kept, x, x.dtype.type(0))


_declare_triangle("tril", LessEqual, np.tril)
_declare_triangle("triu", GreaterEqual, np.triu)


@operator("one_hot", Fusion.INJECTIVE)
def one_hot(loops: Loops, indices: Tensor, on_value: Tensor, off_value: Tensor, depth: int, axis: int = -1) -> Tensor:
    need_elements(loops, "integers", indices)
    need_elements(loops, "anything", on_value, off_value)
    for value in (on_value, off_value):
        need_rank(loops, value, 0)
    axis = axis_of(loops, axis, indices.rank + 1)
    need_sizes(loops, shape := [*indices.shape[:axis], loops.size(depth), *indices.shape[axis:]])

    def element(i: Index) -> Expr:
        is_hot = build.equal(build.cast(indices[i[:axis] + i[axis + 1 :]], INT64), i[axis])
        return build.select(is_hot, on_value[()], off_value[()])

    return loops.compute(shape, element)


@one_hot.meaning
def _one_hot_meaning(indices: Array, on_value: Array, off_value: Array, depth: int, axis: int) -> Array:
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth), on_value, off_value), -1, axis)
