"""Padding, cutting, scattering, and moving blocks of pixels between an image's channels and its area."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from compiler.frontends.graph.builder import Builder, Size, terms
from compiler.ir.dtype import BOOL, INT32
from compiler.ir.graph import Operand
from compiler.ops.loops import replaced
from compiler.ops.sizes import as_size, quotient

# Capitals count blocks, and small letters count within a block.
DEPTH_ORDERS = {"DCR": "hwC", "CRD": "Chw"}


def padded(
    builder: Builder, x: Operand, widths: Sequence[int], mode: str, value: Operand | float, crops_first: bool = False
) -> Operand:
    """The widths go before and after axis 0, and so on. A negative one crops, by default what has been padded."""
    if crops_first and min(widths) < 0:
        x = builder.call("nn.pad", x, pad_width=[min(width, 0) for width in widths])
        widths = [max(width, 0) for width in widths]
    number = 0.0 if isinstance(value, Operand) else value
    result = builder.call("nn.pad", x, pad_width=widths, pad_mode=mode, pad_value=number)
    if mode != "constant" or not isinstance(value, Operand):
        return result
    inside = builder.call("nn.pad", builder.call("ones", shape=builder.shape(x), dtype=BOOL), pad_width=widths)
    return builder.call("where", inside, result, builder.cast(builder.reshape(value, []), builder.dtype(x)))


def cut(builder: Builder, x: Operand, axis: int, lengths: Sequence[Size]) -> list[Operand]:
    """One slice for each length, so that each fuses with its own readers."""
    axis, places = builder.axis(x, axis), list(accumulate(map(terms, lengths), initial=terms(0)))
    bounds = [as_size(place, builder.origin) for place in places]
    if (places[-1] - terms(builder.size(x, axis))).constant or any((terms(each).constant or 0) < 0 for each in lengths):
        raise builder.invalid(f"The lengths of the parts do not add up to the size of axis {axis}.", "Correct them.")
    x = builder.match_cast(x, replaced(builder.shape(x), axis, bounds[-1]))
    is_symbolic = any(place.constant is None for place in places)
    return [
        builder.call("strided_slice", x, axes=[axis], begin=[start], end=[stop], assume_inbound=is_symbolic)
        for start, stop in pairwise(bounds)
    ]


def scattered(builder: Builder, operator: str, x: Operand, indices: Operand, updates: Operand, **how: Any) -> Operand:
    """Bools are added and multiplied as integers."""
    if not builder.dtype(x).is_bool or how["reduction"] == "update":
        return builder.call(operator, x, indices, updates, **how)
    counts = builder.call(operator, builder.cast(x, INT32), indices, builder.cast(updates, INT32), **how)
    return builder.cast(counts, BOOL)


def in_order(builder: Builder, x: Operand, layout: str, wanted: str) -> Operand:
    """The letters name the last axes. Any before them stay as they are."""
    batch = builder.rank(x) - len(layout)
    return builder.permute(x, [*range(batch), *(batch + layout.index(letter) for letter in wanted)])


def regrouped(builder: Builder, x: Operand, old: list[str], new: list[str], factors: Mapping[str, int]) -> Operand:
    """Each string is an axis, and its letters are its factors, outermost first. `factors` sizes all but one of each."""
    batch, sizes = builder.shape(x)[: -len(old)], dict[str, Size](factors)
    for axis, group in enumerate(old, start=builder.rank(x) - len(old)):
        block, others = math.prod(factors.get(letter, 1) for letter in group), set(group) - set(factors)
        whole = builder.size(x, axis) if others else builder.static_size(x, axis)
        if block < 1 or (isinstance(whole, int) and (whole % block if others else whole != block)):
            raise builder.invalid(f"Axis {axis} does not divide into blocks of {block}.", "Use a divisor of it.")
        sizes |= dict.fromkeys(others, builder.formula(quotient(terms(whole), block, builder.origin)))
    apart = builder.reshape(x, [*batch, *(sizes[letter] for letter in "".join(old))])
    moved = in_order(builder, apart, "".join(old), "".join(new))
    return builder.reshape(moved, [*batch, *(builder.product(sizes[letter] for letter in group) for group in new)])


def blocks_moved(builder: Builder, x: Operand, block: int, layout: str, mode: str, *, to_space: bool) -> Operand:
    """Depth to space, or space to depth. The mode is one of `DEPTH_ORDERS`."""
    deep = [axis.replace("C", DEPTH_ORDERS[mode]) for axis in layout]
    wide = [axis + axis.lower() if axis in "HW" else axis for axis in layout]
    old, new = (deep, wide) if to_space else (wide, deep)
    return regrouped(builder, x, old, new, {"h": block, "w": block})
