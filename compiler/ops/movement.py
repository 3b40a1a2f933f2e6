"""Operators that put a tensor's elements in new places."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.common.counts import counted
from compiler.ir import build
from compiler.ir.expr import Expr
from compiler.ops.arithmetic import amount_as, number_meaning
from compiler.ops.attributes import Amount, Ints, Sizes
from compiler.ops.checks import (
    axes_of,
    axis_of,
    bad_attribute,
    need_choice,
    need_elements,
    need_shape,
    need_sizes,
    need_something_to_read,
    shape_mismatch,
    shaped,
)
from compiler.ops.loops import Index, Loops, Tensor, replaced
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, same_size, shape_text
from compiler.ops.windows import pad_with


@operator("permute_dims", Fusion.INJECTIVE)
def permute_dims(loops: Loops, x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is not None and len(axes) != x.rank:
        raise shape_mismatch(
            loops,
            f"is given {counted(len(axes), 'axis', 'axes')}, but {shaped(x)}",
            f"List its {counted(x.rank, 'axis', 'axes')}.",
        )
    order = list(reversed(range(x.rank))) if axes is None else axes_of(loops, axes, x.rank)
    shape = [x.shape[axis] for axis in order]
    return loops.compute(shape, lambda i: x[[i[order.index(axis)] for axis in range(x.rank)]])


permute_dims.meaning(np.transpose)


@operator("broadcast_to", Fusion.ELEMENTWISE)
def broadcast_to(loops: Loops, x: Tensor, shape: Sizes) -> Tensor:
    need_sizes(loops, shape)
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.rank > len(shape) or not all(build.int_value(old) == 1 or same_size(old, new) for old, new in pairs):
        problem = f"cannot reach shape {shape_text(shape)}, as {shaped(x)}"
        raise shape_mismatch(
            loops, problem, "Counted from the last axis, each old size must equal the new one, or be 1."
        )
    return loops.compute(shape, x.stretched)


broadcast_to.meaning(np.broadcast_to)


def _choose(at: Expr, starts: Sequence[Expr], element: Callable[[int], Expr], first: int = 0) -> Expr:
    """The element of the piece that `at` falls in, found by halving, so that many pieces nest only a little."""
    if len(starts) == 1:
        return element(first)
    half = len(starts) // 2
    lower, upper = _choose(at, starts[:half], element, first), _choose(at, starts[half:], element, first + half)
    return build.select(build.less(at, starts[half]), lower, upper, guards=True)


@operator("concat", Fusion.INJECTIVE)
def concat(loops: Loops, tensors: list[Tensor], axis: int = 0) -> Tensor:
    need_elements(loops, "anything", *tensors)
    first, axis = tensors[0], axis_of(loops, axis, tensors[0].rank)
    for other in tensors[1:]:
        own = other.shape[axis] if other.rank == first.rank else first.shape[axis]
        need_shape(loops, other, replaced(first.shape, axis, own), f"that of {first.label} but for axis {axis}")
    lengths = [polynomial(tensor.shape[axis]) for tensor in tensors]
    *starts, total = (as_size(place, loops.origin) for place in accumulate(lengths, initial=Polynomial.of(0)))

    def element(i: Index) -> Expr:
        return _choose(
            i[axis], starts, lambda piece: tensors[piece][replaced(i, axis, build.sub(i[axis], starts[piece]))]
        )

    return loops.compute(replaced(first.shape, axis, total), element)


concat.meaning(np.concatenate)


@operator("stack", Fusion.INJECTIVE)
def stack(loops: Loops, tensors: list[Tensor], axis: int = 0) -> Tensor:
    need_elements(loops, "anything", *tensors)
    first, axis = tensors[0], axis_of(loops, axis, tensors[0].rank + 1)
    for other in tensors[1:]:
        need_shape(loops, other, first.shape, f"that of {first.label}")
    starts = [loops.size(place) for place in range(len(tensors))]
    shape = [*first.shape[:axis], loops.size(len(tensors)), *first.shape[axis:]]
    return loops.compute(
        shape, lambda i: _choose(i[axis], starts, lambda piece: tensors[piece][i[:axis] + i[axis + 1 :]])
    )


stack.meaning(np.stack)


@operator("flip", Fusion.INJECTIVE)
def flip(loops: Loops, data: Tensor, axis: int) -> Tensor:
    axis = axis_of(loops, axis, data.rank)
    last = as_size(polynomial(data.shape[axis]) - 1, loops.origin)
    return loops.compute(data.shape, lambda i: data[replaced(i, axis, build.sub(last, i[axis]))])


flip.meaning(np.flip)


def _reflected(at: Expr, size: Expr) -> Expr:
    last = build.sub(size, 1)
    folded = build.floormod(at, build.maximum(build.mul(last, 2), 1))
    return build.minimum(folded, build.sub(build.mul(last, 2), folded))


def _mirrored(at: Expr, size: Expr) -> Expr:
    """Unlike a reflection, it repeats the edge."""
    period = build.mul(size, 2)
    folded = build.floormod(at, period)
    return build.minimum(folded, build.sub(build.sub(period, 1), folded))


_PAD_MODES: dict[str, tuple[Callable[[Expr, Expr], Expr], Any]] = {  # where a place reads from, and NumPy's word
    "reflect": (_reflected, "reflect"),
    "symmetric": (_mirrored, "symmetric"),
    "replicate": (lambda at, size: build.minimum(build.maximum(at, 0), build.sub(size, 1)), "edge"),
    "circular": (build.floormod, "wrap"),
}


@operator("nn.pad", Fusion.INJECTIVE)
def pad(loops: Loops, data: Tensor, pad_width: Ints, pad_mode: str = "constant", pad_value: Amount = 0.0) -> Tensor:
    """A negative width crops."""
    need_choice(loops, "pad_mode", pad_mode, ["constant", *_PAD_MODES])
    if len(pad_width) != 2 * data.rank:
        fix = f"Give {2 * data.rank} amounts: before and after axis 0, then axis 1, and so on."
        raise bad_attribute(loops, f"cannot use `pad_width={list(pad_width)}`, as {shaped(data)}", fix)
    widths = list(zip(data.shape, pad_width[::2], pad_width[1::2], strict=True))
    shape = [as_size(polynomial(size) + before + after, loops.origin) for size, before, after in widths]
    need_sizes(loops, shape)
    if pad_mode == "constant":
        return pad_with(loops, data, pad_width[::2], shape, amount_as(loops, pad_value, data.dtype), "pad")
    if any(build.int_value(size) == 0 and (before or after) for size, before, after in widths):
        raise shape_mismatch(loops, f"has no elements to repeat, as {shaped(data)}", 'Use `pad_mode="constant"`.')
    for size in (size for size, before, after in widths if before or after):
        need_something_to_read(loops, size, shape)
    source = _PAD_MODES[pad_mode][0]

    def element(i: Index) -> Expr:
        places = zip(i, widths, strict=True)
        return data[[source(build.sub(at, start), size) if start or end else at for at, (size, start, end) in places]]

    return loops.compute(shape, element)


@pad.meaning
def _pad_meaning(data: Array, pad_width: Ints, pad_mode: str, pad_value: float) -> Any:
    if not pad_width:
        return data
    widths = np.reshape(pad_width, (-1, 2))
    added, cropped = np.maximum(widths, 0), np.maximum(-widths, 0)
    if pad_mode == "constant":
        padded = np.pad(data, added, constant_values=number_meaning(pad_value, data.dtype))
    else:
        padded = np.pad(data, added, _PAD_MODES[pad_mode][1])
    return padded[*(slice(start, size - end) for size, (start, end) in zip(padded.shape, cropped, strict=True))]
