"""A window sliding over a padded image: what convolution and pooling have in common."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.expr import Expr, LessEqual
from compiler.ir.origin import unsupported
from compiler.ir.printer.expressions import show
from compiler.ops.attributes import Ints
from compiler.ops.checks import bad_attribute, need_rank, shape_mismatch, shaped
from compiler.ops.loops import Index, Loops, Tensor
from compiler.ops.sizes import as_size, is_never_negative, larger, quotient, smaller

SPATIAL = {1: "W", 2: "HW", 3: "DHW"}  # a layout's letters for the axes that a window slides along

Item = TypeVar("Item")


class Layout:
    """The order of a tensor's axes, such as "NHWC", set against the standard order, such as "NCHW"."""

    def __init__(self, loops: Loops, letters: str, standard: str) -> None:
        if sorted(letters) != sorted(standard):
            raise unsupported(
                loops.origin, f'the layout "{letters}"', f'Use the letters of "{standard}", in any order.'
            )
        self.letters, self.standard = letters, standard

    def to_standard(self, items: Sequence[Item]) -> list[Item]:
        return [items[self.letters.index(letter)] for letter in self.standard]

    def from_standard(self, items: Sequence[Item]) -> list[Item]:
        return [items[self.standard.index(letter)] for letter in self.letters]


def image_layouts(loops: Loops, data: Tensor, rank: int, layout: str, out_layout: str | None) -> tuple[Layout, Layout]:
    need_rank(loops, data, rank + 2)
    standard = "NC" + SPATIAL[rank]
    return Layout(loops, layout, standard), Layout(loops, out_layout or layout, standard)


class WindowAxis(NamedTuple):
    """How the window moves along one axis."""

    size: Expr  # of the image, before padding
    taps: Expr
    stride: int
    dilation: int
    before: int
    after: int  # the padding that was asked for
    padded: Expr  # the size with that padding, and with any more that `ceil_mode` needs
    steps: Expr

    def position(self, step: Expr, tap: Expr) -> Expr:
        """Where a tap falls in the padded image."""
        step, tap = build.cast(step, self.padded.dtype), build.cast(tap, self.padded.dtype)
        return build.add(build.mul(step, self.stride), build.mul(tap, self.dilation))


def per_axis(loops: Loops, name: str, values: Ints, rank: int) -> Ints:
    if len(values) not in (1, rank) or min(values) < 1:
        raise bad_attribute(loops, f"cannot use `{name}={list(values)}`", f"Give one positive number, or {rank}.")
    return values * (rank // len(values))


def per_side(loops: Loops, padding: Ints, rank: int) -> Ints:
    if len(padding) not in (1, rank, 2 * rank) or min(padding) < 0:
        fix = (
            f"Give one amount, or {rank} for both ends of each axis, or {2 * rank}: all the starts, then all the ends."
        )
        raise bad_attribute(loops, f"cannot use `padding={list(padding)}`", fix)
    return padding * (2 * rank // len(padding))


def plan_slides(
    loops: Loops,
    data: Tensor,
    layout: Layout,
    window: Sequence[Expr],
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool = False,
    keep_outside: bool = False,
) -> list[WindowAxis]:
    rank, origin = len(window), loops.origin
    padding = per_side(loops, padding, rank)
    strides, dilation = per_axis(loops, "strides", strides, rank), per_axis(loops, "dilation", dilation, rank)
    slides = []
    for axis, size in enumerate(layout.to_standard(data.shape)[2:]):
        before, after, stride = padding[axis], padding[rank + axis], strides[axis]
        padded = polynomial(size) + before + after
        span = (polynomial(window[axis]) - 1) * dilation[axis] + 1
        if ((padded - span + (stride - 1) * ceil_mode).constant or 0) < 0:
            sizes = f"{show(as_size(span, origin))} wide, but {shaped(data)}"
            fix = f'Use a smaller window or more padding, and check that the layout is "{layout.letters}".'
            raise shape_mismatch(loops, f"has a window that is {sizes}", fix)
        steps = quotient(padded - span + stride, stride, origin)
        if ceil_mode:
            # One more window covers what is left over. Then the last is dropped, if it starts beyond the image.
            steps = quotient(padded - span + 2 * stride - 1, stride, origin)
            if not keep_outside and ((span - after - stride).constant or 0) < 0:
                starts = quotient(polynomial(size) + before + stride - 1, stride, origin)
                steps = smaller(steps, larger(steps - 1, starts, origin), origin)
            padded += Polynomial.of(stride - 1)
        geometry = (stride, dilation[axis], before, after)
        slides.append(WindowAxis(size, window[axis], *geometry, as_size(padded, origin), as_size(steps, origin)))
    return slides


def pad_with(loops: Loops, data: Tensor, before: Sequence[int], shape: Sequence[Expr], fill: Expr, name: str) -> Tensor:
    """A tensor of this shape that holds `data`, so many places in along each axis, and `fill` around it."""

    def element(i: Index) -> Expr:
        inside = []
        for at, start, size, whole in zip(i, before, data.shape, shape, strict=True):
            end = polynomial(size) + start
            inside.append(build.binary(LessEqual, start, at) if start > 0 else None)
            reaches_the_edge = is_never_negative(end - polynomial(whole))
            inside.append(None if reaches_the_edge else build.less(at, as_size(end, loops.origin)))
        value = data[[build.sub(at, start) for at, start in zip(i, before, strict=True)]]
        condition = build.conjunction(inside)
        return value if condition is None else build.select(condition, value, fill, guards=True)

    return loops.compute(shape, element, name)


def padded_image(loops: Loops, data: Tensor, layout: Layout, slides: Sequence[WindowAxis], fill: float) -> Tensor:
    if all(polynomial(slide.padded) == polynomial(slide.size) for slide in slides):
        return data
    before = layout.from_standard([0, 0, *(slide.before for slide in slides)])
    shape = layout.from_standard([*layout.to_standard(data.shape)[:2], *(slide.padded for slide in slides)])
    return pad_with(loops, data, before, shape, loops.const(fill, data.dtype), "padded")


def relayout_meaning(array: Array, old: str, new: str) -> Array:
    return np.einsum(f"{old}->{new}", array)  # type: ignore[no-any-return]


def taps_meaning(
    image: Array,
    window: Ints,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    fills: tuple[float, float],
    ceil_mode: bool = False,
    keep_outside: bool = False,
) -> Iterator[tuple[Ints, Array]]:
    """For each tap of the window, what it sees at every step. `fills` is for the padding, and for what lies beyond."""
    rank = image.ndim - 2
    window, strides, dilation = (np.resize(each, rank).tolist() for each in (window, strides, dilation))
    before, after = np.resize(padding, (2, rank)).tolist()
    padded = np.pad(image, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fills[0])
    starts = []
    for axis in range(rank):
        room = padded.shape[2 + axis] - (window[axis] - 1) * dilation[axis] - 1
        starts.append(list(range(0, room + (strides[axis] if ceil_mode else 1), strides[axis])))
        if not starts[axis]:
            raise ValueError("the window is larger than the padded image")
        if ceil_mode and not keep_outside and starts[axis][-1] >= before[axis] + image.shape[2 + axis]:
            starts[axis].pop()
    padded = np.pad(padded, [(0, 0), (0, 0), *((0, stride) for stride in strides)], constant_values=fills[1])
    for tap in itertools.product(*map(range, window)):
        offsets = [at * gap for at, gap in zip(tap, dilation, strict=True)]
        cuts = [slice(at, at + len(each) * step, step) for at, each, step in zip(offsets, starts, strides, strict=True)]
        yield tap, padded[:, :, *cuts]
