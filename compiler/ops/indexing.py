"""Operators that read or write the places that another tensor lists. A negative index counts from the end.

A gather with `from_end=False` takes a negative index for a mistake, as it does any other that is outside its axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.common.counts import counted
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64
from compiler.ir.expr import Add, Binary, Expr, Max, Min, Mul
from compiler.ops.checks import (
    axis_of,
    need_choice,
    need_elements,
    need_rank,
    need_shape,
    need_something_to_read,
    shape_mismatch,
    shaped,
)
from compiler.ops.loops import Index, Loops, Tensor, replaced
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, is_never_negative, larger, same_shape

_REDUCTIONS: dict[str, tuple[type[Binary], np.ufunc]] = {
    "add": (Add, np.add),
    "mul": (Mul, np.multiply),
    "max": (Max, np.maximum),
    "min": (Min, np.minimum),
}


def _place(index: Expr, size: Expr) -> Expr:
    """Wrapping round serves negative indices, and keeps a wrong one from reaching other memory."""
    never_zero = as_size(larger(polynomial(size), Polynomial.of(1), size.origin), size.origin)
    return build.floormod(index if index.dtype is INT32 else build.cast(index, INT64), never_zero)


def _places_meaning(indices: Array, size: int, from_end: bool) -> Array:
    if (outside := indices[(indices < (-size if from_end else 0)) | (indices >= size)]).size:
        raise IndexError(f"index {outside[0]} is outside an axis of size {size}")
    return indices.astype(np.int64)


def _along(loops: Loops, data: Tensor, indices: Tensor, axis: int) -> Callable[[Index], Index]:
    """Where in the data each index points: to its own place, but for one axis."""
    need_elements(loops, "integers", indices)
    need_rank(loops, indices, data.rank)
    for other, (size, used) in enumerate(zip(data.shape, indices.shape, strict=True)):
        if other != axis and not is_never_negative(polynomial(size) - polynomial(used)):
            problem = f"may run off axis {other}, as {shaped(data)} and {shaped(indices)}"
            raise shape_mismatch(loops, problem, f"Make the indices no larger than the data, but for axis {axis}.")
    need_something_to_read(loops, data.shape[axis], indices.shape)
    return lambda i: replaced(i, axis, _place(indices[i], data.shape[axis]))


def _along_meaning(data: Array, indices: Array, axis: int, from_end: bool = True) -> tuple[Array, ...]:
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = _places_meaning(indices, data.shape[axis], from_end)
    return tuple(grid)


def _listed(loops: Loops, data: Tensor, indices: Tensor, batch: int) -> tuple[Index, Callable[[Index], Index]]:
    """The shape of the slices that the rows of `indices` point to, and where in the data each element of them is."""
    need_elements(loops, "integers", indices)
    need_rank(loops, indices, 1, or_more=True)
    count, rows = build.int_value(indices.shape[-1]), indices.rank - 1
    if count is None or not 0 <= batch <= rows or not 0 < count <= data.rank - batch:
        problem = f"needs one index for each of some leading axes, but {shaped(data)} and {shaped(indices)}"
        raise shape_mismatch(loops, problem, "End the indices' shape in a number from 1 to the rank less batch axes.")
    if not same_shape(data.shape[:batch], indices.shape[:batch]):
        problem = f"has {counted(batch, 'batch axis', 'batch axes')}, but {shaped(data)} and {shaped(indices)}"
        raise shape_mismatch(loops, problem, "Give both the same leading sizes.")

    def place(i: Index) -> Index:
        chosen = (_place(indices[*i[:rows], loops.size(at)], data.shape[batch + at]) for at in range(count))
        return (*i[:batch], *chosen, *i[rows:])

    shape = indices.shape[:-1] + data.shape[batch + count :]
    for size in data.shape[batch : batch + count]:
        need_something_to_read(loops, size, shape)
    return shape, place


def _listed_meaning(data: Array, indices: Array, batch: int = 0, from_end: bool = True) -> tuple[Array, ...]:
    chosen = (_places_meaning(indices[..., at], data.shape[batch + at], from_end) for at in range(indices.shape[-1]))
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch], *chosen)


@operator("gather_elements", Fusion.INJECTIVE)
def gather_elements(loops: Loops, data: Tensor, indices: Tensor, axis: int = 0, from_end: bool = True) -> Tensor:
    place = _along(loops, data, indices, axis_of(loops, axis, data.rank))
    return loops.compute(indices.shape, lambda i: data[place(i)])


gather_elements.meaning(lambda data, indices, axis, from_end: data[_along_meaning(data, indices, axis, from_end)])


@operator("gather_nd", Fusion.INJECTIVE)
def gather_nd(loops: Loops, data: Tensor, indices: Tensor, batch_dims: int = 0, from_end: bool = True) -> Tensor:
    shape, place = _listed(loops, data, indices, batch_dims)
    return loops.compute(shape, lambda i: data[place(i)])


gather_nd.meaning(lambda data, indices, batch, from_end: data[_listed_meaning(data, indices, batch, from_end)])


def _scatter(
    loops: Loops, data: Tensor, updates: Tensor, reduction: str, place: Callable[[Index], Index], ordered: Sequence[int]
) -> Tensor:
    need_choice(loops, "reduction", reduction, ["update", *_REDUCTIONS])
    need_elements(loops, "anything" if reduction == "update" else "numbers", data, updates)

    def step(result: Tensor, k: Index) -> tuple[Index, Expr]:
        if reduction == "update":
            return place(k), updates[k]
        return place(k), build.binary(_REDUCTIONS[reduction][0], result[place(k)], updates[k])

    return loops.update(data.shape, lambda i: data[i], updates.shape, ordered, step)


def _scatter_meaning(data: Array, places: Any, updates: Array, reduction: str) -> Array:
    result = data.copy()
    if reduction == "update":
        result[places] = np.ascontiguousarray(updates).reshape(updates.shape)  # so that the last of repeats stays
    else:
        _REDUCTIONS[reduction][1].at(result, places, updates)
    return result


@operator("scatter_elements", Fusion.OPAQUE)
def scatter_elements(
    loops: Loops, data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "update"
) -> Tensor:
    axis = axis_of(loops, axis, data.rank)
    need_shape(loops, updates, indices.shape, f"that of {indices.label}")
    return _scatter(loops, data, updates, reduction, _along(loops, data, indices, axis), [axis])


@scatter_elements.meaning
def _scatter_elements_meaning(data: Array, indices: Array, updates: Array, axis: int, reduction: str) -> Array:
    return _scatter_meaning(data, _along_meaning(data, indices.copy(), axis), updates, reduction)


@operator("scatter_nd", Fusion.OPAQUE)
def scatter_nd(loops: Loops, data: Tensor, indices: Tensor, updates: Tensor, reduction: str = "update") -> Tensor:
    shape, place = _listed(loops, data, indices, 0)
    need_shape(loops, updates, shape, f"a slice for each row of {indices.label}")
    return _scatter(loops, data, updates, reduction, place, range(indices.rank - 1))


@scatter_nd.meaning
def _scatter_nd_meaning(data: Array, indices: Array, updates: Array, reduction: str) -> Array:
    return _scatter_meaning(data, _listed_meaning(data, indices.copy()), updates, reduction)
