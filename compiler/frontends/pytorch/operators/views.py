"""Operators whose result shares its input's memory in PyTorch."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from compiler.frontends.graph.builder import TO_THE_END, Size, terms
from compiler.frontends.graph.movement import cut
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Value
from compiler.frontends.pytorch.operators.converter import Sharing, converts, takes_scalar
from compiler.frontends.pytorch.operators.scalars import as_position, assert_scalar
from compiler.frontends.pytorch.storage import numbered_type
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr, LessEqual, NotEqual
from compiler.ir.printer.expressions import show
from compiler.ops.sizes import is_never_negative, larger, quotient, smaller
from compiler.ops.slicing import MAX_PARTS

ALWAYS, SOMETIMES = Sharing.ALWAYS, Sharing.SOMETIMES


@converts("alias", "detach", "lift_fresh", "resolve_conj", "resolve_neg", "positive", "requires_grad_", shares=ALWAYS)
@converts("contiguous", shares=SOMETIMES)
@converts("clone", "lift_fresh_copy", "alias_copy", "detach_copy")
def same(aten: Aten, x: Tensor, *_: Any) -> Tensor:
    return x


@converts("to", "type_as", shares=SOMETIMES)
@converts("_to_copy")
def to(aten: Aten, x: Tensor, other: Any = None, *rest: Any, dtype: DType | None = None, copy: bool = False) -> Tensor:
    """The second argument is a type, a tensor to take one from, or a device that is followed by a type."""
    other = next(iter(rest), None) if isinstance(other, str) else other
    if isinstance(other, Tensor):
        return aten.cast(x, aten.dtype(other))
    return aten.cast(x, numbered_type(other) if type(other) is int else other if isinstance(other, DType) else dtype)


@converts("view", "_unsafe_view", shares=ALWAYS)
@converts("reshape", shares=SOMETIMES)
@converts("view_copy")
def view(aten: Aten, x: Tensor, size: list[Size]) -> Tensor:
    return aten.reshape(x, size)


@converts("view_as", shares=ALWAYS)
@converts("reshape_as", shares=SOMETIMES)
def view_as(aten: Aten, x: Tensor, other: Tensor) -> Tensor:
    return aten.reshape(x, aten.shape(other))


@converts("flatten", "ravel", shares=SOMETIMES)
def flatten(aten: Aten, x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape, start, end = aten.shape(x), aten.axis(x, start_dim), aten.axis(x, end_dim) + 1
    return aten.reshape(x, [*shape[:start], aten.product(shape[start:end]), *shape[end:]])


@converts("unflatten", shares=ALWAYS)
def unflatten(aten: Aten, x: Tensor, dim: int, sizes: list[Size]) -> Tensor:
    shape, axis = aten.shape(x), aten.axis(x, dim)
    if -1 in sizes:  # worked out here, since another axis may be empty
        others = terms(aten.product(size for size in sizes if size != -1))
        sizes = [aten.formula(quotient(terms(shape[axis]), others, aten.origin)) if n == -1 else n for n in sizes]
    return aten.reshape(x, [*shape[:axis], *sizes, *shape[axis + 1 :]])


@converts("squeeze", shares=ALWAYS)
def squeeze(aten: Aten, x: Tensor, dim: list[int] | None = None) -> Tensor:
    """An axis of another size than 1 is left. Export takes a dynamic size for such a one, so that is checked."""
    axes = range(aten.rank(x)) if dim is None or not aten.rank(x) else [aten.axis(x, each) for each in dim]
    for size in (aten.size(x, axis) for axis in axes):
        if isinstance(size, Expr):
            message = f"`squeeze` keeps an axis of size {show(size)}, which is 1"
            assert_scalar(aten, build.binary(NotEqual, size, 1), message)
    ones = [axis for axis in axes if aten.size(x, axis) == 1]
    return aten.call("squeeze", x, axis=ones) if ones else x


@converts("unsqueeze", shares=ALWAYS)
def unsqueeze(aten: Aten, x: Tensor, dim: int) -> Tensor:
    return aten.call("expand_dims", x, axis=[aten.axis(x, dim, added=1)])


@converts("expand", "broadcast_to", shares=ALWAYS)
def expand(aten: Aten, x: Tensor, size: list[Size], implicit: bool = False) -> Tensor:
    return aten.broadcast(x, [aten.size(x, at) if each == -1 else each for at, each in enumerate(size, -len(size))])


@converts("expand_as", shares=ALWAYS)
def expand_as(aten: Aten, x: Tensor, other: Tensor) -> Tensor:
    return aten.broadcast(x, aten.shape(other))


@converts("permute", shares=ALWAYS)
def permute(aten: Aten, x: Tensor, dims: list[int]) -> Tensor:
    return aten.permute(x, [aten.axis(x, each) for each in dims])


@converts("transpose", "swapaxes", "swapdims", shares=ALWAYS)
def transpose(aten: Aten, x: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = aten.axis(x, dim0), aten.axis(x, dim1)
    return aten.permute(x, [{first: second, second: first}.get(axis, axis) for axis in range(aten.rank(x))])


@converts("t", "numpy_T", shares=ALWAYS)
def reverse_axes(aten: Aten, x: Tensor) -> Tensor:
    return aten.permute(x, range(aten.rank(x))[::-1])


@converts("mT", shares=ALWAYS)
def transpose_matrices(aten: Aten, x: Tensor) -> Tensor:
    return transpose(aten, x, -1, -2) if aten.rank(x) else x


@converts("movedim", "moveaxis", shares=ALWAYS)
@takes_scalar
def movedim(aten: Aten, x: Tensor, source: list[int], destination: list[int]) -> Tensor:
    moves = sorted((aten.axis(x, new), aten.axis(x, old)) for old, new in zip(source, destination, strict=True))
    order = [axis for axis in range(aten.rank(x)) if all(axis != old for _, old in moves)]
    for new, old in moves:
        order.insert(new, old)
    return aten.permute(x, order)


@converts("slice", shares=ALWAYS)
@converts("slice_copy")
def slice_of(
    aten: Aten, x: Tensor, dim: int = 0, start: Value | None = None, end: Value | None = None, step: int = 1
) -> Tensor:
    return aten.slice(
        x, dim, as_position(aten, start or 0), TO_THE_END if end is None else as_position(aten, end), step
    )


@converts("narrow", shares=ALWAYS)
def narrow(aten: Aten, x: Tensor, dim: int, start: Value, length: Size) -> Tensor:
    size, first = aten.size(x, dim), terms(position := as_position(aten, start))
    if isinstance(position, int):
        first += terms(size) * (position < 0)
    elif isinstance(start, Tensor):  # a negative one counts from the end
        first += terms(size) * smaller(larger(-first, terms(0), aten.origin), terms(1), aten.origin)
    room = terms(size) - first - terms(length)
    if min(first.constant or 0, room.constant or 0) < 0:
        raise IndexError(f"index {position} is outside an axis of size {size}")
    for margin in (each for each in (first, room) if not is_never_negative(each)):
        aten.require(build.binary(LessEqual, 0, aten.formula(margin)), "an index must be inside its axis")
    bounds = {"begin": [aten.formula(first)], "end": [aten.formula(first + terms(length))]}
    return aten.call("strided_slice", x, axes=[aten.axis(x, dim)], assume_inbound=True, **bounds)


@converts("select", shares=ALWAYS)
@converts("select_copy")
def select(aten: Aten, x: Tensor, dim: int, index: Value) -> Tensor:
    return aten.call("squeeze", narrow(aten, x, dim, index, 1), axis=[dim])


def _count(aten: Aten, parts: int) -> range:
    if parts > MAX_PARTS:
        raise aten.refuse(f"cutting a tensor into more than {MAX_PARTS} parts")
    return range(parts)


@converts("split", "split_with_sizes", "unsafe_split_with_sizes", shares=ALWAYS)
def split_with_sizes(aten: Aten, x: Tensor, split_sizes: list[Size], dim: int = 0) -> list[Tensor]:
    return cut(aten, x, dim, split_sizes)


@converts("split", "unsafe_split", shares=ALWAYS)
def split(aten: Aten, x: Tensor, split_size: Size, dim: int = 0) -> list[Tensor]:
    whole, part = terms(aten.size(x, dim)), terms(split_size)
    count = aten.static(aten.formula(quotient(whole + part - 1, part, aten.origin)))
    sizes = [split_size for _ in _count(aten, count - 1)]
    return split_with_sizes(aten, x, [*sizes, aten.formula(whole - part * len(sizes))], dim)


@converts("chunk", "unsafe_chunk", shares=ALWAYS)
def chunk(aten: Aten, x: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    part = aten.formula(quotient(terms(aten.size(x, dim)) + chunks - 1, chunks, aten.origin))
    if isinstance(part, int) and part:
        return split(aten, x, part, dim)
    edges = [aten.formula(terms(part) * index) for index in _count(aten, chunks + 1)]
    return [aten.slice(x, dim, start, end) for start, end in pairwise(edges)]


@converts("tensor_split", shares=ALWAYS)
def tensor_split(aten: Aten, x: Tensor, sections: Any, dim: int = 0) -> list[Tensor]:
    if isinstance(sections, list):
        return [aten.slice(x, dim, start, end) for start, end in pairwise([0, *sections, TO_THE_END])]
    if not isinstance(sections, int):
        raise aten.refuse("`tensor_split` at places that a tensor holds", "Give the places as a list.")
    part, longer = divmod(aten.static_size(x, dim), sections)
    return split_with_sizes(aten, x, [part + (index < longer) for index in _count(aten, sections)], dim)


@converts("unbind", shares=ALWAYS)
def unbind(aten: Aten, x: Tensor, dim: int = 0) -> list[Tensor]:
    return [select(aten, x, dim, index) for index in _count(aten, aten.static_size(x, dim))]


def replace_slice(aten: Aten, x: Tensor, part: Tensor, axis: int, start: Size, step: int) -> Tensor:
    """`x` with `part` in the place of its elements `start`, `start + step`, ... along an axis."""
    before, axis = aten.slice(x, axis, 0, start), aten.axis(x, axis)
    first, length = aten.size(before, axis), aten.size(part, axis)
    if step == 1 or length == 0:
        pieces = [before, part, aten.slice(x, axis, aten.formula(terms(first) + terms(length)))]
        pieces = [piece for piece in pieces if aten.size(piece, axis) != 0] or [x]
        return aten.match_cast(aten.join(pieces, axis), aten.shape(x))
    size = aten.static_size(x, axis)
    sources = np.arange(size)
    sources[aten.static(first) :: step][: aten.static(length)] = size + np.arange(aten.static(length))
    return aten.call("take", aten.join([x, part], axis), aten.constant(sources, "sources"), axis=axis)


@converts("slice_scatter")
def slice_scatter(
    aten: Aten, x: Tensor, src: Tensor, dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1
) -> Tensor:
    return replace_slice(aten, x, aten.cast(src, aten.dtype(x)), dim, start or 0, step)


@converts("select_scatter")
def select_scatter(aten: Aten, x: Tensor, src: Tensor, dim: int, index: Size) -> Tensor:
    return slice_scatter(aten, x, unsqueeze(aten, src, aten.axis(x, dim)), dim, index)
