"""Operators that move or pick elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from compiler.frontends.graph.axes import squeezed
from compiler.frontends.graph.broadcasting import stretched
from compiler.frontends.graph.movement import padded
from compiler.frontends.relay.operators.converter import Relay, converts, hands_on
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64, DType
from compiler.ir.expr import Expr
from compiler.ir.graph import Number, Operand
from compiler.ir.origin import fault
from compiler.ops.attributes import Ints
from compiler.ops.operator import REQUIRED
from compiler.ops.sizes import as_size, quotient, volume

MAX_NEW_AXES = 32

hands_on("concatenate", "tensors", to="concat", axis=0)
hands_on("stack", "tensors", axis=0)
hands_on("reverse", "x", to="flip", axis=REQUIRED)


@converts("reshape")
def reshape(relay: Relay, x: Operand, *, newshape: Ints, allowzero: bool = False, reverse: bool = False) -> Operand:
    """0 copies a size, -1 is inferred, -2 copies all the rest, -3 merges two, and -4 splits one into the next two."""
    step = -1 if reverse else 1
    old, codes = list(relay.shape(x)[::step]), list(newshape[::step])
    new: list[int | Expr] = []
    passed_over: list[Expr] = []  # old sizes that no code copies. With the sizes written out, they settle the -1
    written: list[int] = []

    def take(count: int, among: list[Any]) -> list[Any]:
        if len(among) < count:
            message = f"`newshape={list(newshape)}` does not fit a tensor of rank {relay.rank(x)}."
            raise relay.invalid(message, "Write each size out.")
        return [among.pop(0) for _ in range(count)]

    while codes:
        code = codes.pop(0)
        if code == 0 and not allowzero:
            new += take(1, old)
        elif code == -2:
            new += take(len(old), old)
        elif code == -3:
            new.append(relay.product(take(2, old)))
        elif code == -4:
            whole, parts = volume(take(1, old)), list(map(relay.static, take(2, codes)))
            rest = as_size(quotient(whole, max(*parts, 1), relay.origin), relay.origin)
            new += [rest if part == -1 else part for part in parts]
        else:
            new.append(code)
            written.append(code)
            passed_over += take(min(len(old), 1), old)
    is_plain = all(isinstance(code, int) for code in newshape)  # `dyn.reshape` may give formulas
    if is_plain and written.count(-1) == 1 and volume(relay.shape(x)) == 0 and (others := -math.prod(written)) > 0:
        new[new.index(-1)] = as_size(quotient(volume(passed_over + old), others, relay.origin), relay.origin)
    return relay.call("reshape", x, shape=new[::step])


@converts("contrib_reverse_reshape")
def reverse_reshape(relay: Relay, x: Operand, *, newshape: Ints) -> Operand:
    return reshape(relay, x, newshape=newshape, reverse=True)


@converts("reshape_like")
def reshape_like(
    relay: Relay,
    x: Operand,
    like: Operand,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Operand:
    shape = list(relay.shape(x))
    shape[lhs_begin:lhs_end] = relay.shape(like)[rhs_begin:rhs_end]
    return relay.call("reshape", x, shape=shape)


@converts("squeeze")
def squeeze(relay: Relay, x: Operand, *, axis: Ints | None = None) -> Operand:
    return relay.call("squeeze", x) if axis is None else squeezed(relay, x, axis)


@converts("expand_dims")
def expand_dims(relay: Relay, x: Operand, *, axis: int, num_newaxis: int = 1) -> Operand:
    if not 0 <= num_newaxis <= MAX_NEW_AXES:
        raise relay.invalid(f"This cannot add {num_newaxis} axes.", f"Add 0 to {MAX_NEW_AXES}.")
    first = relay.axis(x, axis, added=1)
    return relay.call("expand_dims", x, axis=range(first, first + num_newaxis))


@converts("transpose")
def transpose(relay: Relay, x: Operand, *, axes: Ints | None = None) -> Operand:
    return relay.call("permute_dims", x, axes=axes or None)


@converts("broadcast_to")
def broadcast_to(relay: Relay, x: Operand, *, shape: Ints, dtype: DType | None = None) -> Operand:
    return relay.call("broadcast_to", stretched(relay, x, relay.sizes(shape)), shape=shape)


@converts("broadcast_to_like")
def broadcast_to_like(relay: Relay, x: Operand, like: Operand) -> Operand:
    shape = list(relay.shape(like))
    for axis in range(-min(relay.rank(x), len(shape)), 0):
        if build.int_value(shape[axis]) is None and build.int_value(relay.shape(x)[axis]) not in (None, 1):
            shape[axis] = relay.shape(x)[axis]
    relay.match_cast(like, shape)
    return relay.call("broadcast_to", stretched(relay, x, shape), shape=shape)


@converts("split")
def split(relay: Relay, x: Operand, *, indices_or_sections: int | Ints, axis: int = 0) -> Operand:
    parts = relay.call("split", x, indices_or_sections=indices_or_sections, axis=axis)
    size = build.int_value(relay.shape(x)[axis])
    if isinstance(indices_or_sections, int) and size and size % indices_or_sections:
        message = f"An axis of size {size} does not split into {indices_or_sections} equal parts."
        raise fault(relay.origin, "shape-mismatch", message, "List the places to cut at instead.")
    return parts


def _need_repeats(relay: Relay, *counts: int) -> None:
    if min(counts, default=1) < 1:
        raise relay.invalid(f"This cannot repeat a tensor {min(counts)} times.", "Repeat it once or more.")


@converts("repeat")
def repeat(relay: Relay, x: Operand, *, repeats: int, axis: int) -> Operand:
    _need_repeats(relay, repeats)
    return relay.call("repeat", x, repeats=repeats, axis=relay.axis(x, axis))


@converts("tile")
def tile(relay: Relay, x: Operand, *, reps: Ints) -> Operand:
    _need_repeats(relay, *reps)
    return relay.call("tile", x, repeats=reps)


@converts("strided_slice")
def strided_slice(
    relay: Relay,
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
    relay.need_choice("slice_mode", slice_mode, ("end", "size"))
    strides = () if slice_mode == "size" else strides
    strides += (1,) * (len(axes) - len(strides))
    begin += tuple(0 if stride > 0 else -1 for stride in strides[len(begin) :])
    if slice_mode == "size":
        pairs = zip(begin, end, strict=False)
        end = tuple(INT64.highest if size < 0 or start < 0 <= start + size else start + size for start, size in pairs)
    end += tuple(INT64.highest if stride > 0 else 0 for stride in strides[len(end) :])
    return relay.call("strided_slice", x, axes=axes, begin=begin, end=end, strides=strides)


@converts("slice_like")
def slice_like(relay: Relay, x: Operand, like: Operand, *, axes: Ints | None = None) -> Operand:
    cut = [relay.axis(x, axis) for axis in axes] if axes else range(min(relay.rank(x), relay.rank(like)))
    ends = [relay.size(like, axis) for axis in cut]
    return relay.call("strided_slice", x, axes=cut, begin=[0] * len(cut), end=ends)


@converts("take")
def take(
    relay: Relay, x: Operand, indices: Operand, *, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Operand:
    if batch_dims:
        raise relay.refuse("`take` with `batch_dims`", "Take from each batch on its own.")
    return relay.call("take", relay.call("flatten", x) if axis is None else x, indices, axis=axis or 0, mode=mode)


@converts("shape_of")
def shape_of(relay: Relay, x: Operand, *, dtype: DType = INT32) -> Operand:
    if None in (sizes := [build.int_value(size) for size in relay.shape(x)]):
        return relay.cast(relay.call("shape_to_tensor", expr=relay.shape(x)), dtype)
    return relay.constant(np.array(sizes, np.int64).astype(dtype.name), "shape")


@converts("nn.pad")
def pad(
    relay: Relay,
    x: Operand,
    value: Operand | None = None,
    *,
    pad_width: Any,
    pad_mode: str = "constant",
    pad_value: float = 0.0,
) -> Operand:
    """The value was an attribute until TVM 0.8."""
    if not isinstance(pad_width, tuple) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pad_width):
        raise relay.invalid("`pad_width` is a list of pairs.", "Give `[before, after]` for each axis.")
    mode, widths = "replicate" if pad_mode == "edge" else pad_mode, [side for pair in pad_width for side in pair]
    if value is not None and not isinstance(value, Number):
        relay.need_rank(value, 0)
        return padded(relay, x, widths, mode, value)
    fill = relay.literal(value) if value else pad_value
    return padded(relay, x, widths, mode, int(fill) if relay.dtype(x).is_integer and np.isfinite(fill) else fill)
