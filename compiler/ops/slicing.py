"""Operators that pick some of a tensor's elements."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64
from compiler.ir.expr import And, Expr, LessEqual
from compiler.ops.attributes import Ints, Sizes
from compiler.ops.checks import (
    axes_of,
    axis_of,
    bad_attribute,
    need_at_least,
    need_choice,
    need_elements,
    need_rank,
    need_something_to_read,
)
from compiler.ops.loops import Index, Loops, Tensor
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, is_never_negative, larger, quotient, smaller

MAX_PARTS = 1024


class _Cut(NamedTuple):
    """The elements `first`, `first + stride`, ... along one axis."""

    first: Expr
    stride: int
    length: Expr


def _cut(loops: Loops, size: Expr, begin: Polynomial, end: Polynomial, stride: int, trusted: bool = False) -> _Cut:
    """Python's slicing: a negative bound counts from the end, and one beyond the axis stops at its edge."""
    origin, whole = loops.origin, polynomial(size)
    lowest = Polynomial.of(0 if stride > 0 else -1)
    highest = whole + lowest

    def place(bound: Polynomial) -> Polynomial:
        if whole.constant is None and abs(bound.constant or 0) >= INT32.highest:  # how exporters write "to the edge"
            return highest if bound.offset > 0 else lowest
        if is_never_negative(-bound - 1):
            return whole + bound if trusted else larger(whole + bound, lowest, origin)
        if trusted or is_never_negative(bound):
            return bound if trusted else smaller(bound, highest, origin)
        is_negative = smaller(larger(-bound, Polynomial.of(0), origin), Polynomial.of(1), origin)  # 1 or 0, at run time
        return smaller(larger(bound + whole * is_negative, lowest, origin), highest, origin)

    first, last = place(begin), place(end)
    distance = last - first if stride > 0 else first - last
    if not trusted or distance.constant is not None:
        distance = larger(distance, Polynomial.of(0), origin)
    length = quotient(distance + abs(stride) - 1, abs(stride), origin)
    return _Cut(as_size(first, origin), stride, as_size(length, origin))


def _sliced(loops: Loops, x: Tensor, cuts: dict[int, _Cut]) -> Tensor:
    def element(i: Index) -> Expr:
        index = list(i)
        for axis, cut in cuts.items():
            distance = build.mul(build.cast(i[axis], x.shape[axis].dtype), abs(cut.stride))
            index[axis] = build.add(distance, cut.first) if cut.stride > 0 else build.sub(cut.first, distance)
        return x[index]

    return loops.compute([cuts[axis].length if axis in cuts else size for axis, size in enumerate(x.shape)], element)


@operator("strided_slice", Fusion.INJECTIVE)
def strided_slice(
    loops: Loops,
    x: Tensor,
    axes: Ints,
    begin: Sizes,
    end: Sizes,
    strides: Ints | None = None,
    assume_inbound: bool = False,
) -> Tensor:
    strides = (1,) * len(axes) if strides is None else strides
    if not len(axes) == len(begin) == len(end) == len(strides) or 0 in strides:
        raise bad_attribute(
            loops, "needs a begin, an end and a stride for each axis", "Give all four, and no stride 0."
        )
    cuts = {}
    for axis, start, stop, stride in zip(axes_of(loops, axes, x.rank), begin, end, strides, strict=True):
        trusted = assume_inbound and not all(build.int_value(each) is not None for each in (x.shape[axis], start, stop))
        cuts[axis] = _cut(loops, x.shape[axis], polynomial(start), polynomial(stop), stride, trusted)
    return _sliced(loops, x, cuts)


@strided_slice.meaning
def _strided_slice_meaning(x: Array, axes: Ints, begin: Ints, end: Ints, strides: Ints | None, _: bool) -> Array:
    index = [slice(None)] * x.ndim
    for position, axis in enumerate(axes):
        index[axis] = slice(begin[position], end[position], strides[position] if strides else 1)
    return x[*index]


@operator("split", Fusion.INJECTIVE)
def split(loops: Loops, x: Tensor, indices_or_sections: int | Ints, axis: int = 0) -> tuple[Tensor, ...]:
    """A list gives the places to cut at. A number gives how many parts, of which the last may be short."""
    axis = axis_of(loops, axis, x.rank)
    whole = polynomial(x.shape[axis])
    if isinstance(indices_or_sections, int):
        if not 1 <= indices_or_sections <= MAX_PARTS:
            raise bad_attribute(loops, f"cannot make {indices_or_sections} parts", f"Ask for 1 to {MAX_PARTS}.")
        part = quotient(whole + indices_or_sections - 1, indices_or_sections, loops.origin)
        places = [part * count for count in range(1, indices_or_sections)]
    else:
        places = [Polynomial.of(place) for place in indices_or_sections]
    bounds = pairwise([Polynomial.of(0), *places, whole])
    return tuple(_sliced(loops, x, {axis: _cut(loops, x.shape[axis], start, stop, 1)}) for start, stop in bounds)


@split.meaning
def _split_meaning(x: Array, indices_or_sections: int | Ints, axis: int) -> tuple[Array, ...]:
    if isinstance(indices_or_sections, int):
        part = -(-x.shape[axis] // indices_or_sections)
        indices_or_sections = tuple(part * count for count in range(1, indices_or_sections))
    return tuple(np.split(x, indices_or_sections, axis))


@operator("take", Fusion.INJECTIVE)
def take(loops: Loops, x: Tensor, indices: Tensor, axis: int | None = None, mode: str = "fast") -> Tensor:
    need_elements(loops, "integers", indices)
    need_choice(loops, "mode", mode, ["fast", "clip", "wrap", "nan"])
    need_elements(loops, "floats" if mode == "nan" else "anything", x)
    if axis is None:
        need_rank(loops, x, 1)
    axis = axis_of(loops, axis or 0, x.rank)
    size, after = x.shape[axis], axis + indices.rank
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    if mode == "fast" and indices.literal and (place := build.int_value(indices.literal)) is not None:
        need_at_least(loops, size, place + 1, f"an element {place}")
    elif mode != "nan":
        need_something_to_read(loops, size, shape)

    def element(i: Index) -> Expr:
        chosen = indices[i[axis:after]]
        chosen = chosen if chosen.dtype is INT32 else build.cast(chosen, INT64)
        if mode == "clip" or (mode == "fast" and not indices.literal):  # a wrong index must not reach other memory
            chosen = build.minimum(build.maximum(chosen, 0), build.sub(size, 1))
        elif mode == "wrap":
            chosen = build.floormod(chosen, size)
        value = x[*i[:axis], chosen, *i[after:]]
        if mode != "nan":
            return value
        is_inside = build.binary(And, build.binary(LessEqual, 0, chosen), build.less(chosen, size))
        return build.select(is_inside, value, math.nan, guards=True)

    return loops.compute(shape, element)


@take.meaning
def _take_meaning(x: Array, indices: Array, axis: int | None, mode: Any) -> Any:
    size, places = x.shape[axis or 0], indices.astype(np.int64)
    if mode == "fast" and (outside := places[(places < 0) | (places >= size)]).size:
        raise IndexError(f"index {outside[0]} is outside an axis of size {size}")
    if mode == "nan":  # one more slice, of NaN, is there to be taken
        extended = np.insert(x, size, np.nan, axis or 0)
        return np.take(extended, np.where((places < 0) | (places >= size), size, places), axis or 0)
    return np.take(x, places, axis or 0, mode="raise" if mode == "fast" else mode)
