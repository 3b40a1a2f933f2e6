"""Operators that collapse axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.common.number_types import is_float
from compiler.ir import build
from compiler.ir.dtype import INT64, UINT64
from compiler.ir.expr import Add, Binary, Expr, Max, Min, Mul, Or
from compiler.ops.arithmetic import divide
from compiler.ops.attributes import Ints
from compiler.ops.checks import axes_of, need_elements, need_something_to_read, shape_mismatch, shaped
from compiler.ops.loops import Index, Loops, Tensor, widened
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import flat_index


class Collapse:
    """Some axes of a tensor that are reduced, and the others, which are kept."""

    def __init__(self, loops: Loops, tensor: Tensor, axes: Sequence[int] | None, keepdims: bool = False) -> None:
        self.loops, self.tensor, self.keepdims = loops, tensor, keepdims
        self.axes = sorted(axes_of(loops, range(tensor.rank) if axes is None else axes, tensor.rank))
        self.extents = [tensor.shape[axis] for axis in self.axes]
        self.shape = self.kept(tensor.shape, loops.size(1))

    def kept(self, whole: Sequence[Expr], unit: Expr | None = None) -> Index:
        """What is left of the tensor's shape, or of an index into it."""
        if self.keepdims:
            return tuple((unit or self.loops.size(0)) if axis in self.axes else at for axis, at in enumerate(whole))
        return tuple(at for axis, at in enumerate(whole) if axis not in self.axes)

    def element(self, i: Index, k: Index) -> Expr:
        """The tensor's element at step `k` of the reduction for the result at `i`."""
        spatial = iter(at for axis, at in enumerate(i) if not (self.keepdims and axis in self.axes))
        reduced = dict(zip(self.axes, k, strict=True))
        return self.tensor[[reduced.get(axis) or next(spatial) for axis in range(self.tensor.rank)]]

    def reduce(self, combine: type[Binary], name: str, term: Callable[[Expr, Index], Expr]) -> Tensor:
        """Combines `term(element, i)` for the result at `i`, in the working type."""
        return self.loops.reduce(
            combine, self.shape, self.extents, lambda i, k: term(widened(self.element(i, k)), i), name
        )

    def average(self, name: str, term: Callable[[Expr, Index], Expr]) -> Callable[[Index], Expr]:
        total = self.reduce(Add, name, lambda x, i: summand(term(x, i)))
        return lambda i: share(total[i], build.product(self.extents, self.loops.origin))

    def moments(self) -> tuple[Callable[[Index], Expr], Callable[[Index], Expr]]:
        """The mean and the variance. Subtracting the mean first keeps the digits that E[x²] - E[x]² would lose."""
        mean = self.average("total", lambda x, i: x)
        return mean, self.average("squares", lambda x, i: square(build.sub(x, mean(i))))


def summand(x: Expr) -> Expr:
    """A term of an average. The total of small integers may overflow their type, though their average never does."""
    return build.cast(x, INT64) if x.dtype.is_integer and x.dtype is not UINT64 else widened(x)


def share(total: Expr, count: Expr) -> Expr:
    """An average. That of integers is rounded toward zero, and is 0 if there are none."""
    return divide(total, build.cast(count if total.dtype.is_float else build.maximum(count, 1), total.dtype))


def square(x: Expr) -> Expr:
    return build.mul(x, x)


def exact(x: Array) -> Array:
    return x.astype(float) if is_float(x.dtype) else x


def _declare_fold(name: str, combine: type[Binary], meaning: Callable[..., Any]) -> None:
    @operator(name, Fusion.REDUCTION)
    def fold(loops: Loops, x: Tensor, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
        need_elements(loops, "numbers", x)
        over = Collapse(loops, x, axis, keepdims)
        if combine in (Max, Min):
            return loops.reduce(combine, over.shape, over.extents, over.element)
        return loops.accumulate(combine, over.shape, over.extents, lambda i, k: widened(over.element(i, k)), x.dtype)

    fold.meaning(lambda x, axis, keepdims: meaning(exact(x), axis=axis, keepdims=keepdims))


def range_meaning(dtype: np.dtype[Any]) -> tuple[float, float]:
    return (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


_declare_fold("sum", Add, np.sum)
_declare_fold("prod", Mul, np.prod)
_declare_fold("max", Max, lambda x, **how: np.max(x, initial=range_meaning(x.dtype)[0], **how))
_declare_fold("min", Min, lambda x, **how: np.min(x, initial=range_meaning(x.dtype)[1], **how))


def mean_meaning(x: Array, axis: Ints | None, keepdims: bool = True) -> Any:
    """Unlike `np.mean`, it gives the NaN of an empty axis without a warning."""
    count = np.sum(np.broadcast_to(1.0, x.shape), axis, keepdims=keepdims)
    return share_meaning(np.sum(exact(x), axis, keepdims=keepdims), count)


def share_meaning(total: Any, count: Any) -> Any:
    if is_float(total.dtype):
        return total / count
    whole = np.maximum(count, 1).astype(total.dtype)
    return (total - np.fmod(total, whole)) // whole


def variance_meaning(x: Array, axis: Ints | None, keepdims: bool = True) -> Any:
    return mean_meaning((x - mean_meaning(x, axis)) ** 2, axis, keepdims)


def _declare_statistic(
    name: str, fusion: Fusion, formula: Callable[[Expr, Expr], Expr], meaning: Callable[..., Any]
) -> None:
    @operator(name, fusion)
    def statistic(loops: Loops, x: Tensor, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
        need_elements(loops, "numbers" if name == "mean" else "floats", x)
        over = Collapse(loops, x, axis, keepdims)
        mean, variance = over.moments()
        return loops.compute(over.shape, lambda i: build.cast(formula(mean(i), variance(i)), x.dtype))

    statistic.meaning(meaning)


_declare_statistic("mean", Fusion.REDUCTION, lambda mean, variance: mean, mean_meaning)
_declare_statistic("variance", Fusion.ANCHOR, lambda mean, variance: variance, variance_meaning)
_declare_statistic(
    "std",
    Fusion.ANCHOR,
    lambda mean, variance: build.call("sqrt", variance),
    lambda x, axis, keepdims: np.sqrt(variance_meaning(x, axis, keepdims)),
)


def _declare_search(name: str, combine: type[Binary], meaning: Callable[..., Any]) -> None:
    @operator(name, Fusion.ANCHOR)
    def search(loops: Loops, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """Finds the best value, and then the first place that holds it. Either step may run in any order."""
        need_elements(loops, "numbers", x)
        over = Collapse(loops, x, None if axis is None else [axis], keepdims)
        if any(build.int_value(extent) == 0 for extent in over.extents):
            raise shape_mismatch(loops, f"has nothing to choose from: {shaped(x)}", "Search an axis that is not empty.")
        for extent in over.extents:
            need_something_to_read(loops, extent, over.shape)
        best = loops.reduce(combine, over.shape, over.extents, over.element, "best")

        def position_if_best(i: Index, k: Index) -> Expr:
            value = over.element(i, k)
            is_best = build.equal(value, best[i])
            if x.dtype.is_float:  # a NaN wins, as in NumPy
                is_best = build.binary(Or, is_best, build.call("isnan", value))
            position = build.cast(flat_index(k, over.extents, loops.origin), INT64)
            return build.select(is_best, position, loops.const(INT64.highest, INT64))

        return loops.reduce(Min, over.shape, over.extents, position_if_best)

    search.meaning(lambda x, axis, keepdims: meaning(x, axis=axis, keepdims=keepdims))


_declare_search("argmax", Max, np.argmax)
_declare_search("argmin", Min, np.argmin)
