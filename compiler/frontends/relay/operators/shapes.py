"""Operators that move or pick elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.broadcasting import stretched
from compiler.frontends.relay.operators.converter import (
    axis_of,
    bad_attribute,
    converts,
    literal,
    need_rank,
    static_size,
)
from compiler.ir import build
from compiler.ir.dtype import BOOL, INT32, INT64, DType
from compiler.ir.expr import Expr
from compiler.ir.graph import Number, Operand
from compiler.ir.origin import fault, unsupported
from compiler.ops.attributes import Ints
from compiler.ops.sizes import as_size, quotient, volume

MAX_NEW_AXES = 32


@converts("reshape")
def reshape(builder: Builder, x: Operand, *, newshape: Ints, allowzero: bool = False, reverse: bool = False) -> Operand:
    """0 copies a size, -1 is inferred, -2 copies all the rest, -3 merges two, and -4 splits one into the next two."""
    step = -1 if reverse else 1
    old, codes = list(builder.shape(x)[::step]), list(newshape[::step])
    new: list[int | Expr] = []
    passed_over: list[Expr] = []  # old sizes that no code copies. With the sizes written out, they settle the -1
    written: list[int] = []

    def take(count: int, among: list[Any]) -> list[Any]:
        if len(among) < count:
            message = f"`newshape={list(newshape)}` does not fit a tensor of rank {builder.rank(x)}."
            raise bad_attribute(builder, message, "Write each size out.")
        return [among.pop(0) for _ in range(count)]

    while codes:
        code = codes.pop(0)
        if code == 0 and not allowzero:
            new += take(1, old)
        elif code == -2:
            new += take(len(old), old)
        elif code == -3:
            new.append(builder.product(take(2, old)))
        elif code == -4:
            whole, parts = volume(take(1, old)), take(2, codes)
            rest = as_size(quotient(whole, max(*parts, 1), builder.origin), builder.origin)
            new += [rest if part == -1 else part for part in parts]
        else:
            new.append(code)
            written.append(code)
            passed_over += take(min(len(old), 1), old)
    if written.count(-1) == 1 and volume(builder.shape(x)) == 0 and (others := -math.prod(written)) > 0:
        new[new.index(-1)] = as_size(quotient(volume(passed_over + old), others, builder.origin), builder.origin)
    return builder.call("reshape", x, shape=new[::step])


@converts("contrib_reverse_reshape")
def reverse_reshape(builder: Builder, x: Operand, *, newshape: Ints) -> Operand:
    return reshape(builder, x, newshape=newshape, reverse=True)


@converts("reshape_like")
def reshape_like(
    builder: Builder,
    x: Operand,
    like: Operand,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Operand:
    shape = list(builder.shape(x))
    shape[lhs_begin:lhs_end] = builder.shape(like)[rhs_begin:rhs_end]
    return builder.call("reshape", x, shape=shape)


@converts("squeeze")
def squeeze(builder: Builder, x: Operand, *, axis: Ints | None = None) -> Operand:
    shape, axes = builder.shape(x), {axis_of(builder, each, builder.rank(x)) for each in axis or ()}
    ones = (1 if at in axes and build.int_value(size) is None else size for at, size in enumerate(shape))
    return builder.call("squeeze", builder.match_cast(x, builder.sizes(ones)), axis=axis)


@converts("expand_dims")
def expand_dims(builder: Builder, x: Operand, *, axis: int, num_newaxis: int = 1) -> Operand:
    if not 0 <= num_newaxis <= MAX_NEW_AXES:
        raise bad_attribute(builder, f"This cannot add {num_newaxis} axes.", f"Add 0 to {MAX_NEW_AXES}.")
    first = axis_of(builder, axis, builder.rank(x) + 1)
    return builder.call("expand_dims", x, axis=range(first, first + num_newaxis))


@converts("transpose")
def transpose(builder: Builder, x: Operand, *, axes: Ints | None = None) -> Operand:
    return builder.call("permute_dims", x, axes=axes or None)


@converts("broadcast_to")
def broadcast_to(builder: Builder, x: Operand, *, shape: Ints, dtype: DType | None = None) -> Operand:
    return builder.call("broadcast_to", stretched(builder, x, builder.sizes(shape)), shape=shape)


@converts("broadcast_to_like")
def broadcast_to_like(builder: Builder, x: Operand, like: Operand) -> Operand:
    shape = list(builder.shape(like))
    for axis in range(-min(builder.rank(x), len(shape)), 0):
        if build.int_value(shape[axis]) is None and build.int_value(builder.shape(x)[axis]) not in (None, 1):
            shape[axis] = builder.shape(x)[axis]
    builder.match_cast(like, shape)
    return builder.call("broadcast_to", stretched(builder, x, shape), shape=shape)


@converts("concatenate")
def concatenate(builder: Builder, tensors: Operand, *, axis: int = 0) -> Operand:
    return builder.call("concat", tensors, axis=axis)


@converts("stack")
def stack(builder: Builder, tensors: Operand, *, axis: int = 0) -> Operand:
    return builder.call("stack", tensors, axis=axis)


@converts("split")
def split(builder: Builder, x: Operand, *, indices_or_sections: int | Ints, axis: int = 0) -> Operand:
    parts = builder.call("split", x, indices_or_sections=indices_or_sections, axis=axis)
    size = build.int_value(builder.shape(x)[axis])
    if isinstance(indices_or_sections, int) and size and size % indices_or_sections:
        message = f"An axis of size {size} does not split into {indices_or_sections} equal parts."
        raise fault(builder.origin, "shape-mismatch", message, "List the places to cut at instead.")
    return parts


@converts("reverse")
def reverse(builder: Builder, x: Operand, *, axis: int) -> Operand:
    return builder.call("flip", x, axis=axis)


def repeated(builder: Builder, x: Operand, counts: Sequence[int], each_element: bool) -> Operand:
    """Repeats along every axis, either each element or the whole, by broadcasting along new axes beside the old."""
    if min(counts, default=1) < 1:
        raise bad_attribute(builder, f"This cannot repeat a tensor {min(counts)} times.", "Repeat it once or more.")
    groups = [
        [size] if count == 1 else builder.sizes([size, count] if each_element else [count, size])
        for size, count in zip(builder.shape(x), counts, strict=True)
    ]
    wide = [axis for axis, count in enumerate(counts) if count > 1]
    spaced = builder.call("expand_dims", x, axis=[axis + earlier + each_element for earlier, axis in enumerate(wide)])
    copies = builder.call("broadcast_to", spaced, shape=[size for group in groups for size in group])
    return builder.call("reshape", copies, shape=[builder.product(group) for group in groups])


@converts("repeat")
def repeat(builder: Builder, x: Operand, *, repeats: int, axis: int) -> Operand:
    rank = builder.rank(x)
    return repeated(builder, x, [repeats if at == axis_of(builder, axis, rank) else 1 for at in range(rank)], True)


@converts("tile")
def tile(builder: Builder, x: Operand, *, reps: Ints) -> Operand:
    if (missing := len(reps) - builder.rank(x)) > 0:
        x = expand_dims(builder, x, axis=0, num_newaxis=missing)
    return repeated(builder, x, (1,) * -missing + reps, False)


@converts("strided_slice")
def strided_slice(
    builder: Builder,
    x: Operand,
    *,
    begin: Ints,
    end: Ints,
    strides: Ints = (),
    slice_mode: str = "end",
    axes: Ints | None = None,
) -> Operand:
    """The lists may differ in length. What one lacks is the whole axis, but a backward slice then ends at 0."""
    axes = axes or tuple(range(max(len(begin), len(end), len(strides))))
    if slice_mode not in ("end", "size"):
        raise bad_attribute(builder, f'There is no `slice_mode="{slice_mode}"`.', 'Use "end" or "size".')
    strides = () if slice_mode == "size" else strides
    strides += (1,) * (len(axes) - len(strides))
    begin += tuple(0 if stride > 0 else -1 for stride in strides[len(begin) :])
    if slice_mode == "size":
        pairs = zip(begin, end, strict=False)
        end = tuple(INT64.highest if size < 0 or start < 0 <= start + size else start + size for start, size in pairs)
    end += tuple(INT64.highest if stride > 0 else 0 for stride in strides[len(end) :])
    return builder.call("strided_slice", x, axes=axes, begin=begin, end=end, strides=strides)


@converts("slice_like")
def slice_like(builder: Builder, x: Operand, like: Operand, *, axes: Ints | None = None) -> Operand:
    rank, sizes = builder.rank(x), builder.shape(like)
    cut = [axis_of(builder, axis, rank) for axis in axes] if axes else range(min(rank, len(sizes)))
    ends = [sizes[axis_of(builder, axis, len(sizes))] for axis in cut]
    return builder.call("strided_slice", x, axes=cut, begin=[0] * len(cut), end=ends)


@converts("take")
def take(
    builder: Builder, x: Operand, indices: Operand, *, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Operand:
    if batch_dims:
        raise unsupported(builder.origin, "`take` with `batch_dims`", "Take from each batch on its own.")
    return builder.call("take", builder.call("flatten", x) if axis is None else x, indices, axis=axis or 0, mode=mode)


@converts("shape_of")
def shape_of(builder: Builder, x: Operand, *, dtype: DType = INT32) -> Operand:
    sizes = [static_size(builder, x, axis) for axis in range(builder.rank(x))]
    return builder.constant(np.array(sizes, np.int64).astype(dtype.name), "shape")


@converts("nn.pad")
def pad(
    builder: Builder,
    x: Operand,
    value: Operand | None = None,
    *,
    pad_width: Any,
    pad_mode: str = "constant",
    pad_value: float = 0.0,
) -> Operand:
    """The value was an attribute until TVM 0.8."""
    if not isinstance(pad_width, tuple) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pad_width):
        raise bad_attribute(builder, "`pad_width` is a list of pairs.", "Give `[before, after]` for each axis.")
    mode, widths = "replicate" if pad_mode == "edge" else pad_mode, [side for pair in pad_width for side in pair]
    if isinstance(value, Number):
        pad_value = literal(builder, value)
    if builder.dtype(x).is_integer and np.isfinite(pad_value):
        pad_value = int(pad_value)
    padded = builder.call("nn.pad", x, pad_width=widths, pad_mode=mode, pad_value=pad_value)
    if value is None or isinstance(value, Number) or mode != "constant":
        return padded
    need_rank(builder, value, 0)
    inside = builder.call("nn.pad", builder.call("ones_like", x, dtype=BOOL), pad_width=widths, pad_value=0)
    return builder.call("where", inside, padded, builder.call("astype", value, dtype=builder.dtype(x)))
